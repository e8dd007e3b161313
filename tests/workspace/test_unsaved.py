"""The stored list of a session's unsaved edits. Its fixture never changes: a new format gets a folder of its own."""

import shutil
from pathlib import Path

import pytest

from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.unsaved import UnsavedEdits
from zagent_lsp.workspace.workspace import Workspace


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/unsaved_v1", tmp_path / "session")


async def pending_edits(folder, session_id):
    return await UnsavedEdits(Workspace([]), Snapshots(folder), folder, session_id).pending()


async def test_version_1_opens(folder):
    (edit,) = await pending_edits(folder, "ses_1")
    assert (edit.path, edit.base, edit.text) == (Path("/gone/a.txt"), "one", "ONE\n")
    assert edit.mixed and edit.changes_final_newline


async def test_a_fork_and_a_damaged_list_have_no_edits(folder):
    assert await pending_edits(folder, "ses_fork") == []
    (folder / "unsaved-ses_1.json").write_bytes(b'[{"path": \xff')
    assert await pending_edits(folder, "ses_1") == []
