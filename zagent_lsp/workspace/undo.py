"""Takes changes back by a three-way merge, so that what was written since stays. A file in conflict is left alone."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import anyio.to_thread

from zagent_lsp.api.results import ChangedFile
from zagent_lsp.base.text import clean_text
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.files import Reverted
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.buffer_state import AgentEdit, normalize_text
from zagent_lsp.workspace.diff import merge, unified
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.snapshots import FROM_BUFFER, Snapshots
from zagent_lsp.workspace.workspace import Content, Workspace, sized

Announce = Callable[[Path, Literal["created", "modified", "deleted"], str], None]


class Conflict(ToolError):
    pass


class Version(NamedTuple):
    text: str | None
    """None for a binary file or a link."""
    data: bytes | None = None
    """The very bytes, where they are known."""
    link: str | None = None

    def equals(self, other: "Version") -> bool:
        if self.text is None or other.text is None:
            return (self.data, self.link) == (other.data, other.link)
        return normalize_text(self.text) == normalize_text(other.text)


def _version(snapshots: Snapshots, change: FileChange, digest: str | None) -> Version | None:
    if digest is None:
        return None
    if change.link is not None:
        return Version(None, link=change.link)
    data = snapshots.get(digest)
    if change.encoding == FROM_BUFFER:
        return Version(data.decode(errors="replace"))
    file = DiskFile.of(data)
    return Version(file.plain if file.encoding else None, data)


def _present(content: Content | None) -> Version | None:
    if content is None:
        return None
    return Version(None if content.is_binary else content.plain, content.file.data if content.file else None)


def _taken_back(snapshots: Snapshots, changes: Sequence[FileChange], now: Version | None) -> Version | None:
    for change in reversed(changes):
        now = _step_back(_version(snapshots, change, change.before), _version(snapshots, change, change.after), now)
    return now


def _step_back(before: Version | None, after: Version | None, now: Version | None) -> Version | None:
    """`now`, less the change from `before` to `after`. None is no file."""
    if before is None:
        if now and after and not now.equals(after):
            raise Conflict
        return None if after else now
    if after is None:
        if now and not now.equals(before):
            raise Conflict
        return now or before
    if now is None:
        raise Conflict
    if now.equals(after) and now.data == after.data:
        return before
    if now.text is None or before.text is None or after.text is None:
        raise Conflict
    # An editor may have added the final newline when it saved.
    added = "\n" if now.text.endswith("\n") and not after.text.endswith("\n") else ""
    if (merged := merge(after.text + added, now.text, before.text + added)) is None:
        raise Conflict
    return Version(merged)


def _as_it_was_saved(snapshots: Snapshots, changes: Sequence[FileChange], text: str, name: str) -> Version:
    """The text of a file that was removed, in the encoding and line ends that it had then."""
    removed = next((change.before for change in changes if change.after is None), None)
    return Version(text, DiskFile.of(snapshots.get(removed)).encode(text, name) if removed else None)


def _saves_as(path: Path, wanted: Version, name: str) -> bool:
    """Whether the file that is there now would have the wanted bytes, once it had the wanted text."""
    with suppress(ToolError):
        file = disk.load(path, name)
        return bool(file and wanted.text is not None and file.encode(wanted.text, name) == wanted.data)
    return False


def _remove_new_folders(changes: Sequence[FileChange]) -> None:
    """Those that are empty again."""
    made = {folder for change in changes for folder in Path(change.path).parents[: change.new_folders]}
    for folder in sorted(made, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _by_path(changes: Sequence[FileChange]) -> dict[str, list[FileChange]]:
    grouped: dict[str, list[FileChange]] = {}
    for change in changes:
        grouped.setdefault(change.path, []).append(change)
    return grouped


def compare(snapshots: Snapshots, changes: Sequence[FileChange], name: Callable[[Path], str]) -> list[ChangedFile]:
    compared = []
    for path, history in _by_path(changes).items():
        with suppress(OSError):
            ends = (
                _version(snapshots, history[0], history[0].before),
                _version(snapshots, history[-1], history[-1].after),
            )
            before, after = (clean_text(version.text or "") if version else None for version in ends)
            if ends[0] != ends[1]:
                compared.append(ChangedFile(path, before, after, unified(before, after, name(Path(path)))))
    return compared


class Undo:
    def __init__(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        name: Callable[[Path], str],
        announce: Announce,
        track: Callable[[AgentEdit], Awaitable[None]],
    ) -> None:
        """`track` is told of each change that waits in a buffer."""
        self._track = track
        self._workspace, self._snapshots, self._name, self._announce = workspace, snapshots, name, announce

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Reverted:
        grouped = _by_path(changes)
        conflicts = await self._revert_each(grouped, dry_run=dry_run)
        if not dry_run:
            await anyio.to_thread.run_sync(_remove_new_folders, changes)
            # A new file or folder may have stood where a removed one belongs.
            again = {path: grouped[path] for path in conflicts if any(change.after is None for change in grouped[path])}
            conflicts = conflicts.difference(again) | await self._revert_each(again, dry_run=False)
        return Reverted(tuple(path for path in grouped if path not in conflicts), tuple(sorted(conflicts)))

    async def _revert_each(self, grouped: dict[str, list[FileChange]], *, dry_run: bool) -> set[str]:
        """Returns the paths in conflict."""
        conflicts: set[str] = set()
        stranded: set[str | None] = set()
        # Deletions come back first, so that the only copy of a moved file is never the one in our store.
        for path, changes in sorted(grouped.items(), key=lambda item: item[1][0].before is None):
            try:
                if changes[0].before is None and changes[0].after in stranded:
                    raise Conflict
                async with self._workspace.locked([Path(path)]):
                    await self._revert(Path(path), changes, dry_run=dry_run)
            except (ToolError, OSError):
                conflicts.add(path)
                stranded.update(change.before for change in changes if change.after is None)
        return conflicts

    async def _revert(self, path: Path, changes: Sequence[FileChange], *, dry_run: bool) -> None:
        workspace, name = self._workspace, self._name(path)
        if path.parent.resolve() != path.parent:
            raise Conflict
        content = None if path.is_symlink() else await workspace.read(path, name)
        now = Version(None, link=os.readlink(path)) if path.is_symlink() else _present(content)
        wanted = await anyio.to_thread.run_sync(_taken_back, self._snapshots, changes, now)
        # Only a removal records a mode. A file that has taken the place since has its own mode and encoding.
        mode = next((change.mode for change in changes if change.mode is not None), None)
        if (now is None or mode is not None) and wanted and wanted.data is None and wanted.text is not None:
            wanted = await anyio.to_thread.run_sync(_as_it_was_saved, self._snapshots, changes, wanted.text, name)
        buffer_state = workspace.buffer_state(path)
        if buffer_state and wanted:
            await workspace.check_editable(buffer_state, name)
        if dry_run:
            return
        if wanted != now:
            if now and await self._has_to_go(path, now, wanted, replaced=mode is not None):
                await self._remove(path)
                content = None
            if wanted:
                await self._put(path, wanted, changes, content, mode)
            old, new = now.text if now else None, wanted.text if wanted else None
            diff = await sized(len(old or new or ""), lambda: unified(old, new, name))
            self._announce(path, "deleted" if wanted is None else "modified" if now else "created", diff)
        if wanted and wanted.link is None and mode is not None:
            with suppress(OSError):
                path.chmod(mode)

    async def _has_to_go(self, path: Path, now: Version, wanted: Version | None, *, replaced: bool) -> bool:
        """No edit turns a link into a file, or gives a buffer the encoding of the file that it has replaced."""
        if wanted is None or wanted.link is not None or now.link is not None:
            return True
        buffer_state = self._workspace.buffer_state(path)
        if not (replaced and buffer_state and wanted.data is not None):
            return False
        fits = await anyio.to_thread.run_sync(_saves_as, path, wanted, self._name(path))
        return not fits and buffer_state.state == "clean"

    async def _put(
        self, path: Path, wanted: Version, changes: Sequence[FileChange], present: Content | None, mode: int | None
    ) -> None:
        def rewrite(content: Content | None) -> str:
            version = _taken_back(self._snapshots, changes, _present(content))
            if version is None or version.text is None:
                raise Conflict
            return version.text

        if wanted.link is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(wanted.link)
        elif wanted.data is None or (present and not present.file):
            if unsaved := (await self._workspace.change(path, self._name(path), rewrite)).unsaved:
                await self._track(unsaved)
        elif not await disk.store(path, wanted.data, present.file if present else None, mode):
            raise Conflict

    async def _remove(self, path: Path) -> None:
        """Its buffer, if it has one, holds nothing that would be lost."""
        editor = self._workspace.editor
        if editor and editor.buffer(path) and not path.is_symlink():
            if not await editor.delete(path):
                raise Conflict
        else:
            path.unlink()
