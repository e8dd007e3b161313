"""The tests of this folder share one window, and each starts a chat of its own."""

import pytest

from tests.editors.vscode.window import open_window


@pytest.fixture(scope="package")
def window(tmp_path_factory):
    """It closes before other tests run: Playwright occupies the thread's event loop."""
    with open_window(tmp_path_factory.mktemp("vscode")) as window:
        yield window


@pytest.fixture
def code(window, tmp_path):
    try:
        window.new_chat()
        yield window
    finally:
        window.page.screenshot(path=tmp_path / "end.png")
    assert window.model.rejections == []
