"""The two sides of a logged `FileChange`: how they are put in the store, and read back as text, bytes or a link."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base.decoding import read_bytes
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.workspace.buffer_state import normalize_text
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.disk import MAX_FILE_BYTES, DiskFile
from zagent_lsp.workspace.workspace import Changed, Content, Workspace

FROM_BUFFER = "buffer"
"""As a `FileChange`'s encoding: both contents are plain text in UTF-8, as from a buffer, and not the file's bytes."""


class Version(NamedTuple):
    """What a file held at one time."""

    text: str | None
    """With LF line ends. None for a binary file or a link."""
    data: bytes | None = None
    """The exact bytes, where they are known."""
    link: str | None = None

    @classmethod
    def of_bytes(cls, data: bytes) -> "Version":
        file = DiskFile.of(data)
        return cls(file.plain if file.encoding else None, data)

    def equals(self, other: "Version") -> bool:
        """Texts are compared without their line ends and final newline."""
        if self.text is None or other.text is None:
            return (self.data, self.link) == (other.data, other.link)
        return normalize_text(self.text) == normalize_text(other.text)


def stored_version(snapshots: Snapshots, change: FileChange, digest: str | None) -> Version | None:
    """`digest` is the change's `before` or `after`. None is no file. Raises `MissingSnapshotError`."""
    if digest is None:
        return None
    if change.link is not None:
        return Version(None, link=change.link)
    data = snapshots.get(digest)
    return Version(data.decode(errors="replace")) if change.encoding == FROM_BUFFER else Version.of_bytes(data)


def version_of(content: Content | None) -> Version | None:
    if content is None:
        return None
    return Version(None if content.is_binary else content.plain, content.file.data if content.file else None)


async def read_present(workspace: Workspace, path: Path, name: str) -> tuple[Version | None, Content | None]:
    """The file as the user sees it now. A link is not followed, and a folder is no file."""
    if path.is_symlink():
        return Version(None, link=os.readlink(path)), None
    content = None if path.is_dir() else await workspace.read(path, name)
    return version_of(content), content


def mode_of(path: Path) -> int | None:
    try:
        return stat.S_IMODE(path.lstat().st_mode)
    except OSError:
        return None


def text_change(snapshots: Snapshots, path: Path, before: str | None, after: str | None) -> FileChange:
    old, new = (
        None if text is None else snapshots.put(text.encode(errors="replace"), path) for text in (before, after)
    )
    return FileChange(str(path), old, new, encoding=FROM_BUFFER)


def planned_change(snapshots: Snapshots, path: Path, planned: Changed, new_folders: int) -> FileChange:
    """Stores both sides of an edit that is about to be made."""
    before = planned.before
    if planned.written is None:
        change = text_change(snapshots, path, before.plain if before else None, planned.after)
        return FileChange(str(path), change.before, change.after, encoding=FROM_BUFFER, new_folders=new_folders)
    old = snapshots.put(before.file.data, path) if before and before.file else None
    return FileChange(str(path), old, snapshots.put(planned.written, path), new_folders=new_folders)


def planned_removal(snapshots: Snapshots, path: Path) -> FileChange:
    """Stores a file or link that is about to be removed. Raises `UserError` for a file that is too large."""
    if path.is_symlink():
        return FileChange(str(path), snapshots.put(os.fsencode(link := os.readlink(path))), None, link=link)
    return FileChange(str(path), snapshots.put(read_bytes(path, MAX_FILE_BYTES), path), None, mode_of(path))
