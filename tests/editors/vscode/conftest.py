"""The tests of this folder share one window, and each starts a chat of its own."""

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.window import open_window


@pytest.fixture(scope="package")
def window(tmp_path_factory):
    """It closes before other tests run: Playwright occupies the thread's event loop."""
    with open_window(tmp_path_factory.mktemp("vscode")) as window:
        yield window


@pytest.fixture
def code(window, tmp_path):
    try:
        if window.to_review.is_visible():
            window.command("zagent: Keep All Changes")
            expect(window.to_review).to_be_hidden()
        window.new_chat()
        yield window
    finally:
        window.page.screenshot(path=tmp_path / "end.png")
    assert window.model.rejections == []
