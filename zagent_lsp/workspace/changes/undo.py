"""Takes changes back by a three-way merge, so that what was written since stays. A file in conflict is left alone.

What an undo writes is recorded as changes too, so a redo is an undo of those.
"""

import logging
import os
import stat
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio.to_thread

from zagent_lsp.api.results import ChangedFile
from zagent_lsp.api.review import FileStatus, change_kind
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import stamp
from zagent_lsp.base.text import clean_text
from zagent_lsp.ports.changes import Restored, by_path
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.buffer_state import AgentEdit
from zagent_lsp.workspace.changes import versions
from zagent_lsp.workspace.changes.store import MissingSnapshotError, Snapshots
from zagent_lsp.workspace.changes.versions import Version, stored_version
from zagent_lsp.workspace.diff import merge, unified
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.workspace import Changed, Content, Workspace, sized

logger = logging.getLogger(__name__)

Announce = Callable[[Path, FileStatus, str], None]


class ConflictError(ToolError):
    """The file has changed since, in a way that the undo would overwrite."""


class Undo:
    """One undo, redo or reject. It collects the records of what it writes."""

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
        self._written: list[FileChange] = []
        self._expired: set[str] = set()

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Restored:
        grouped = by_path(changes)
        conflicts = await self._revert_each(grouped, dry_run=dry_run)
        if not dry_run:
            await anyio.to_thread.run_sync(_remove_new_folders, changes)
            # A new file or folder may have stood where a removed one belongs.
            again = {path: grouped[path] for path in conflicts if _first_removal(grouped[path])}
            conflicts = conflicts.difference(again) | await self._revert_each(again, dry_run=False)
        files = tuple(path for path in grouped if path not in conflicts)
        return Restored(files, tuple(sorted(conflicts)), tuple(sorted(self._expired)), tuple(self._written))

    async def _revert_each(self, grouped: dict[str, list[FileChange]], *, dry_run: bool) -> set[str]:
        """Returns the paths in conflict."""
        conflicts: set[str] = set()
        stranded: dict[str | None, str] = {}
        # Deletions come back first, so that the only copy of a moved file is never the one in our store.
        for path, changes in sorted(grouped.items(), key=lambda item: item[1][0].before is None):
            try:
                origin = stranded.get(changes[0].after) if changes[0].before is None else None
                if origin and not _stand_in_each_others_way(Path(origin), Path(path)):
                    raise ConflictError
                async with self._workspace.locked([Path(path)]):
                    await self._revert(Path(path), changes, dry_run=dry_run)
            except (ToolError, OSError) as error:
                logger.debug("%s: not taken back: %s", path, type(error).__name__)
                conflicts.add(path)
                stranded |= {change.before: path for change in changes if change.after is None}
                if isinstance(error, MissingSnapshotError):
                    self._expired.add(path)
        return conflicts

    async def _revert(self, path: Path, changes: Sequence[FileChange], *, dry_run: bool) -> None:
        workspace, name = self._workspace, self._name(path)
        if path.parent.resolve() != path.parent:
            raise ConflictError
        now, content = await versions.read_present(workspace, path, name)
        wanted = await anyio.to_thread.run_sync(_taken_back, self._snapshots, changes, now)
        mode = _earlier_mode(changes, versions.mode_of(path))
        if wanted and wanted.data is None and wanted.text is not None:
            wanted = await anyio.to_thread.run_sync(_in_earlier_format, self._snapshots, changes, wanted.text, name)
        buffer_state = workspace.buffer_state(path)
        if buffer_state and wanted:
            await workspace.check_editable(buffer_state, name)
        if dry_run:
            return
        if wanted != now:
            if now and not wanted:
                await self._remove(path, now)
            elif now and wanted and await self._needs_new_file(path, now, wanted, changes):
                await self._replace(path, now, wanted, mode)
            elif wanted:
                await self._put(path, wanted, changes, content, mode)
            old, new = now.text if now else None, wanted.text if wanted else None
            diff = await sized(len(old or new or ""), lambda: unified(old, new, name))
            self._announce(path, change_kind(existed=bool(now), exists=bool(wanted)), diff)
        if wanted and wanted.link is None and mode is not None:
            await self._change_mode(path, wanted, mode)

    async def _needs_new_file(self, path: Path, now: Version, wanted: Version, changes: Sequence[FileChange]) -> bool:
        """Whether no edit can make the file `wanted`."""
        # An edit to a hard link that has taken a removed file's place would reach its other names too.
        if now.link is not None or wanted.link is not None or (_first_removal(changes) and disk.shared_identity(path)):
            return True
        buffer_state = self._workspace.buffer_state(path)
        if wanted.data is None or (buffer_state and buffer_state.is_modified):
            return False
        # A command can replace a read-only file. An edit to a buffer changes neither its encoding nor its line ends.
        if not (versions.mode_of(path) or 0) & stat.S_IWUSR:
            return True
        if not buffer_state or buffer_state.state != "clean":
            return False
        return not await anyio.to_thread.run_sync(_saves_as, path, wanted, self._name(path))

    async def _replace(self, path: Path, now: Version, wanted: Version, mode: int | None) -> None:
        """In one step, so that a full disk or a kill leaves one of the two."""
        editor, buffer_state, taken_at = self._workspace.editor, self._workspace.buffer_state(path), stamp(path)
        removal = await _stored(lambda: versions.planned_removal(self._snapshots, path))
        if not removal:
            raise ToolError(f"{self._name(path)} is left as it is, since no copy of it can be kept.")
        content = wanted.data if wanted.link is None else wanted.link
        if content is None or (buffer_state and buffer_state.is_modified):
            raise ConflictError
        if not await disk.replace(path, content, taken_at, mode):
            raise ConflictError
        self._written += removal
        await self._record(lambda: _creation(self._snapshots, path, wanted, 0))
        # Where the text is the same, nothing else tells the editor of the new line ends or encoding.
        if editor and buffer_state and self._workspace.capabilities.reload and now.equals(wanted):
            await editor.reload(buffer_state.buffer)

    async def _put(
        self, path: Path, wanted: Version, changes: Sequence[FileChange], present: Content | None, mode: int | None
    ) -> None:
        new_folders, snapshots = disk.missing_folders(path), self._snapshots
        if wanted.link is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(wanted.link)
            await self._record(lambda: _creation(snapshots, path, wanted, new_folders))
            return
        if wanted.data is None or (present and not present.file):
            changed = await self._edit(path, changes)
        elif await disk.store(path, wanted.data, present.file if present else None, None if present else mode):
            changed = Changed(present, wanted.text or "", wanted.data)
        else:
            raise ConflictError
        await self._record(lambda: versions.planned_change(snapshots, path, changed, new_folders))

    async def _edit(self, path: Path, changes: Sequence[FileChange]) -> Changed:
        """The merge is made again if the user types meanwhile."""

        def rewrite(content: Content | None) -> str:
            version = _taken_back(self._snapshots, changes, versions.version_of(content))
            if version is None or version.text is None:
                raise ConflictError
            return version.text

        changed = await self._workspace.change(path, self._name(path), rewrite)
        if changed.unsaved:
            await self._track(changed.unsaved)
        return changed

    async def _remove(self, path: Path, now: Version) -> None:
        """Its buffer, if it has one, holds nothing that would be lost."""
        editor, buffer_state = self._workspace.editor, self._workspace.buffer_state(path)
        if buffer_state and buffer_state.is_modified:
            record = await _stored(lambda: versions.text_change(self._snapshots, path, now.text, None))
        else:
            record = await _stored(lambda: versions.planned_removal(self._snapshots, path))
        if editor and editor.buffer(path) and not path.is_symlink():
            if not await editor.delete(path):
                raise ConflictError
        else:
            path.unlink()
        self._written += record

    async def _change_mode(self, path: Path, version: Version, mode: int) -> None:
        old_mode = versions.mode_of(path)
        if old_mode is None or old_mode == mode:
            return

        def record() -> FileChange:
            data = (version.text or "").encode(errors="replace") if version.data is None else version.data
            digest, encoding = self._snapshots.put(data, path), versions.FROM_BUFFER if version.data is None else None
            return FileChange(str(path), digest, digest, old_mode, encoding=encoding, new_mode=mode)

        with suppress(OSError):
            path.chmod(mode)
            await self._record(record)

    async def _record(self, store: Callable[[], FileChange]) -> None:
        self._written += await _stored(store)


async def _stored(store: Callable[[], FileChange]) -> list[FileChange]:
    """Nothing if the disk is full. That must not stop an undo, which then cannot be redone."""
    try:
        return [await anyio.to_thread.run_sync(store)]
    except (UserError, OSError) as error:
        logger.warning("An undo cannot be recorded: %s", error)
        return []


def _creation(snapshots: Snapshots, path: Path, made: Version, new_folders: int) -> FileChange:
    digest = snapshots.put(made.data or b"", path) if made.link is None else snapshots.put(os.fsencode(made.link))
    return FileChange(str(path), None, digest, link=made.link, new_folders=new_folders)


def _taken_back(snapshots: Snapshots, changes: Sequence[FileChange], now: Version | None) -> Version | None:
    # The user may have put the file back, or an undo that was killed before it was logged.
    original = stored_version(snapshots, changes[0], changes[0].before)
    if now == original:
        return now
    wanted = now
    try:
        for change in reversed(changes):
            if change.before != change.after:
                before, after = (stored_version(snapshots, change, digest) for digest in (change.before, change.after))
                wanted = _step_back(before, after, wanted)
    except ConflictError:
        # Of a buffer only the text is known.
        if now and original and now.data is None and now.equals(original):
            return now
        raise
    return wanted


def _step_back(before: Version | None, after: Version | None, now: Version | None) -> Version | None:
    """`now`, less the change from `before` to `after`. None is no file."""
    if before is None:
        if now and after and not now.equals(after):
            raise ConflictError
        return None if after else now
    if after is None:
        if now and not now.equals(before):
            raise ConflictError
        return now or before
    if now is None:
        raise ConflictError
    if (now.text, now.link) == (after.text, after.link) and now.data in (None, after.data):
        return before
    if now.text is None or before.text is None or after.text is None:
        raise ConflictError
    # An editor may have added the final newline when it saved.
    added = "\n" if now.text.endswith("\n") and not after.text.endswith("\n") else ""
    base, earlier = (text if text.endswith("\n") or not text else text + added for text in (after.text, before.text))
    if (merged := merge(base, now.text, earlier)) is None:
        raise ConflictError
    return Version(merged)


def _stand_in_each_others_way(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _earlier_mode(changes: Sequence[FileChange], present: int | None) -> int | None:
    """The mode before the changes. One that the user has set since stays."""
    mode = present
    for change in reversed(changes):
        if change.mode is not None and (change.after is None or change.new_mode == mode):
            mode = change.mode
    return mode


def _first_removal(changes: Sequence[FileChange]) -> FileChange | None:
    return next((change for change in changes if change.after is None), None)


def _in_earlier_format(snapshots: Snapshots, changes: Sequence[FileChange], text: str, name: str) -> Version:
    """`text`, with the file's earlier encoding and line ends if the changes removed it or converted it."""
    for change in changes:
        if change.before and change.after is None:
            return Version(text, DiskFile.of(snapshots.get(change.before)).encode(text, name))
        if change.before and change.after and change.encoding != versions.FROM_BUFFER:
            before, after = (DiskFile.of(snapshots.get(digest)) for digest in (change.before, change.after))
            has_lines = "\n" in before.text and "\n" in after.text
            if before.mark != after.mark or (has_lines and ("\r" in before.text) != ("\r" in after.text)):
                return Version(text, before.encode(text, name))
    return Version(text)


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


def compare(snapshots: Snapshots, changes: Sequence[FileChange], name: Callable[[Path], str]) -> list[ChangedFile]:
    """Each file as it was before the first of `changes` and after the last."""
    compared = []
    for path, history in by_path(changes).items():
        first, last = history[0], history[-1]
        with suppress(MissingSnapshotError):
            ends = (stored_version(snapshots, first, first.before), stored_version(snapshots, last, last.after))
            before, after = (clean_text(version.text or "") if version else None for version in ends)
            if ends[0] != ends[1] or any(change.new_mode is not None for change in history):
                compared.append(ChangedFile(path, before, after, unified(before, after, name(Path(path)))))
    return compared
