"""Moves and deletes files and folders. Open buffers follow, and one with unsaved text is never closed."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import BufferState
from zagent_lsp.workspace.changes.versions import planned_removal
from zagent_lsp.workspace.diff import MAX_APPROVAL_CHARACTERS, rename_diff, unified, unified_for_approval
from zagent_lsp.workspace.disk import missing_folders
from zagent_lsp.workspace.files import SessionFiles, run_shielded
from zagent_lsp.workspace.workspace import sized

MAX_FILES = 1000
MAX_BYTES = 100 << 20
TYPING_DELAY_SECONDS = 0.3
"""An editor reports typing a moment late."""


def resolve_parent(given: Path) -> Path:
    """The real path, except that a final link is not followed: it is the link that is moved or deleted."""
    return Path(os.path.realpath(given.parent), given.name) if given.name != ".." else real_path(given)


async def preview(files: SessionFiles, path: Path, new_path: Path | None) -> str:
    """The diff to approve. The deletion of a folder, or of a binary or huge file, shows names only."""
    return await _diff(files, path, new_path, unified_for_approval)


async def _diff(files: SessionFiles, path: Path, new_path: Path | None, render: Callable[[str, None, str], str]) -> str:
    await files.workspace.poll(path)
    await files.workspace.refresh()
    members = await anyio.to_thread.run_sync(_members, files, path, new_path)
    refuse_unsaved(files, path)
    if new_path:
        return rename_diff(files.name(path), files.name(new_path))
    if members == [path] and not path.is_symlink():
        content = await files.workspace.read(path, files.name(path))
        if content and not content.is_binary and len(content.plain) < MAX_APPROVAL_CHARACTERS // 3:
            return await sized(len(content.plain), lambda: render(content.plain, None, files.name(path)))
    return "".join(f"--- a/{files.name(member)}\n+++ /dev/null\n" for member in members)


async def relocate(
    files: SessionFiles, path: Path, new_path: Path | None, journal: list[FileChange] | None = None
) -> str:
    """Deletes it if there is no `new_path`. Returns the diff, and adds the undo records to `journal`."""
    if _open_below(files, path):
        await anyio.sleep(TYPING_DELAY_SECONDS)
    diff = await _diff(files, path, new_path, unified)
    for buffer_state in _open_below(files, path):
        await files.saving.save(buffer_state)
    members = await anyio.to_thread.run_sync(_members, files, path, new_path)
    async with files.changing([*members, new_path or path], journal) as made:
        changes = await anyio.to_thread.run_sync(lambda: [_removal(files, member) for member in members])
        new_folders = missing_folders(new_path) if new_path else 0

        async def move_or_delete() -> None:
            try:
                await _move_or_delete(files, path, new_path)
            finally:
                gone = [change for change in changes if not os.path.lexists(change.path)]
                for change in gone:
                    files.reads.drop(Path(change.path))
                files.record(_with_arrivals(gone, path, new_path, new_folders), made)

        await run_shielded(move_or_delete)
    if new_path:
        files.announce(new_path, "moved", "", path)
    else:
        files.announce(path, "deleted", diff)
    return diff


def _with_arrivals(removals: list[FileChange], path: Path, new_path: Path | None, new_folders: int) -> list[FileChange]:
    """A move is recorded as each file's removal, and its arrival at the new place."""
    changes = []
    for removal in removals:
        changes.append(removal)
        if new_path:
            inside = Path(removal.path).relative_to(path)
            made = new_folders + len(inside.parts)
            changes.append(
                replace(
                    removal, path=str(new_path / inside), before=None, after=removal.before, mode=None, new_folders=made
                )
            )
    return changes


def _changes_case_only(path: Path, new_path: Path) -> bool:
    """On a disk that ignores case, the new name finds the file itself."""
    return str(new_path).lower() == str(path).lower() and new_path.name not in os.listdir(new_path.parent)


def _members(files: SessionFiles, path: Path, new_path: Path | None) -> list[Path]:
    name = files.name(path)
    if not os.path.lexists(path):
        raise ToolError(f"{name} does not exist on disk.")
    if any(root.is_relative_to(path) for root in files.roots):
        raise ToolError(f"{name} holds the workspace itself.")
    if new_path and (new_path.is_relative_to(path) or files.exists(new_path) or new_path.is_symlink()):
        if not _changes_case_only(path, new_path):
            raise ToolError(f"{files.name(new_path)} already exists, or lies inside {name}. Give the full new path.")
    if path.is_symlink() or not path.is_dir():
        return [path]
    members: list[Path] = []
    for parent, folders, names in os.walk(path):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        members += (Path(parent, name) for name in names + links)
        if len(members) > MAX_FILES or ".git" in folders:
            raise ToolError(
                f"{name} holds a repository or over {MAX_FILES:,} files, too much to keep for undo. Use Bash."
            )
    if sum(member.lstat().st_size for member in members) > MAX_BYTES:
        raise ToolError(f"{name} holds over {MAX_BYTES >> 20} MB, too much to keep for undo. Use Bash.")
    return members


def _removal(files: SessionFiles, path: Path) -> FileChange:
    try:
        return replace(planned_removal(files.snapshots, path), head=files.commits.head_of(path.parent))
    except ToolError:
        raise
    except UserError as error:
        raise ToolError(f"{files.name(path)} cannot be kept for undo: {error}. Use Bash.") from None


def _open_below(files: SessionFiles, path: Path) -> list[BufferState]:
    return [
        buffer_state
        for buffer_state in files.workspace.buffer_states()
        if buffer_state.buffer.path.is_relative_to(path)
    ]


def refuse_unsaved(files: SessionFiles, path: Path, *, including_agent_edits: bool = False) -> None:
    for buffer_state in _open_below(files, path):
        cannot_save = including_agent_edits or not files.workspace.capabilities.save
        if buffer_state.holds_users_text or (cannot_save and buffer_state.is_modified):
            name = files.name(buffer_state.buffer.path)
            raise ToolError(f"{name} has unsaved text in the editor. Ask the user to save or close it.")


async def _move_or_delete(files: SessionFiles, path: Path, new_path: Path | None) -> None:
    editor = files.workspace.editor
    refuse_unsaved(files, path, including_agent_edits=True)
    if new_path:
        new_path.parent.mkdir(parents=True, exist_ok=True)
    if editor and _open_below(files, path):
        if not await (editor.move(path, new_path) if new_path else editor.delete(path)):
            raise ToolError(
                f"{files.name(path)} is open, and the editor would not move or delete it. Ask the user to close it."
            )
    elif new_path:
        await anyio.to_thread.run_sync(shutil.move, path, new_path)
    elif path.is_dir() and not path.is_symlink():
        await anyio.to_thread.run_sync(shutil.rmtree, path)
    else:
        path.unlink()
