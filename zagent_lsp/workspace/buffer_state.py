"""Tracks how each open buffer compares with its file, and which unsaved edit of the agent's it holds.

LSP has no dirty flag, so both are compared with the base: the file's text when they last agreed.
"""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import anyio.to_thread

from zagent_lsp.base.decoding import MULTIBYTE, plain_lines
from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.disk import ON_LOOP_BYTES, DiskFile, load

logger = logging.getLogger(__name__)

State = Literal["clean", "dirty", "behind", "conflict"]
Event = Literal["edited", "reverted", "file changed", "file restored", "synced"]
"""The buffer left its base or came back to it; the file did (a deletion counts); or the two agree again."""

# fmt: off
EVENTS: tuple[Event, ...] = (
                 "edited",   "reverted", "file changed", "file restored", "synced")
TRANSITIONS: dict[State, tuple[State, ...]] = {
    "clean":    ("dirty",    "clean",    "behind",       "clean",         "clean"),
    "dirty":    ("dirty",    "clean",    "conflict",     "dirty",         "clean"),  # The only state that is saved.
    "behind":   ("conflict", "behind",   "behind",       "clean",         "clean"),  # The file counts, not the buffer.
    "conflict": ("conflict", "behind",   "conflict",     "dirty",         "clean"),  # Edits are refused.
}
# fmt: on


def plain_text(text: str) -> str:
    """The text with LF line ends and no byte order mark."""
    return plain_lines(text).removeprefix("\ufeff")


def normalize_text(text: str) -> str:
    """The text without what editors disagree on: the byte order mark, the kind of line end and the final newline."""
    return plain_text(text).removesuffix("\n")


@dataclass(eq=False, slots=True)
class AgentEdit:
    """All that the agent has changed in one buffer since it was last saved."""

    path: Path
    base: str | None
    """The file's text without the edit. None if there was no file."""
    text: str
    """The buffer's text after the agent's latest change."""
    mixed: bool = False
    """The buffer held the user's unsaved text too."""
    changes_final_newline: bool = False
    save_declined: bool = False
    saved: bool = False

    def equal(self, first: str | None, second: str | None) -> bool:
        """Compares plain texts. The final newline counts only if the edit changed it."""
        if self.changes_final_newline:
            return (first or "") == (second or "")
        return _equal(first, second)

    def is_in(self, text: str | None) -> bool:
        """Whether `text` has the lines that the edit added and lacks those it removed, whatever else has changed."""
        if self.equal(text, self.text):
            return True
        if text is None or self.equal(text, self.base):
            return False
        base, edited, now = (Counter(filter(str.strip, t.split("\n"))) for t in (self.base or "", self.text, text))
        added, removed = edited - base, base - edited
        return all(now[line] > base[line] for line in added) and all(now[line] < base[line] for line in removed)


class _DiskText(NamedTuple):
    """A file, decoded as the editor seems to decode it."""

    text: str | None
    encoding: str | None
    garbled: bool = False


class BufferState:
    """One open buffer and its file.

    A small file is read as soon as it is seen to have changed. A large one is read only by `refresh`, in a thread.
    """

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.base: str | None = None
        self.on_disk: str | None = None
        """The file's plain text. None if there is no file."""
        self.encoding: str | None = None
        """What the editor seems to read the file as."""
        self.garbled = False
        """The editor could not decode the file, and would save the damage."""
        self.edit: AgentEdit | None = None
        self._state: State = "clean"
        self._stamp: Stamp = None
        self._base_is_assumed = False
        self._maybe_reloaded: str | None = None
        """The buffer's first new text since a large file changed, until that file is read."""
        self._before_edit: str | None = None
        self._just_detached: AgentEdit | None = None

    @property
    def state(self) -> State:
        self._update()
        return self._state

    @property
    def is_modified(self) -> bool:
        return self.state in ("dirty", "conflict")

    @property
    def holds_users_text(self) -> bool:
        if not self.is_modified:
            return False
        return (
            self.edit is None or self.edit.mixed or normalize_text(self.edit.text) != normalize_text(self.buffer.text)
        )

    async def refresh(self) -> State:
        """The state, for a file of any size."""
        while _is_large(now := stamp(self.buffer.path)) and (now != self._stamp or self._base_is_assumed):
            known = self._stamp
            disk_text = await anyio.to_thread.run_sync(self._read, self.buffer.text)
            if self._stamp == known:
                self._set_disk_text(now, disk_text)
                break
        return self.state

    def note(self, event: BufferEvent) -> None:
        """The editor has opened, changed or saved the buffer."""
        if event == "changed":
            self._just_detached = None
            # Most keystrokes cost one `stat`: comparing can wait until someone asks.
            file_changed = stamp(self.buffer.path) != self._stamp
            if file_changed and self._maybe_reloaded is None:
                self._maybe_reloaded = self.buffer.text
            if file_changed or self.edit or self._state in ("behind", "conflict"):
                self._update()
            return
        self._stamp, self._base_is_assumed, self._maybe_reloaded = stamp(self.buffer.path), True, None
        self.base = self.on_disk = plain_text(self.buffer.text)
        if not _is_large(self._stamp):
            self._set_disk_text(self._stamp, self._read(self.buffer.text))
        self._apply("synced")
        if edit := self.edit or self._just_detached:
            self._on_save(edit)

    def note_edit(self, before: str, after: str, *, mixed: bool) -> AgentEdit:
        """The agent has changed the buffer from one plain text to another."""
        edit = self.edit = self.edit or AgentEdit(self.buffer.path, self.base, after)
        edit.text, edit.mixed, self._before_edit = after, mixed, before
        edit.changes_final_newline ^= bool(before) and before.endswith("\n") != after.endswith("\n")
        self._update()
        return edit

    def adopt(self, edit: AgentEdit) -> AgentEdit:
        """Takes up an edit from before the buffer was opened. Returns the edit that now stands for it."""
        if self.edit is None:
            # If the file has changed meanwhile, this is a conflict: a save would overwrite that change.
            self.edit, self.base = edit, edit.base
        return self.edit

    def _on_save(self, edit: AgentEdit) -> None:
        was_under_way = self.on_disk == self._before_edit and not edit.equal(self.on_disk, plain_text(self.buffer.text))
        if edit is self.edit and was_under_way:
            # This save began before the latest change, which still waits for one.
            edit.base = self.base
            return
        edit.saved = edit.equal(edit.text, edit.base) or not edit.equal(self.on_disk, edit.base)
        self.edit = self._just_detached = self._before_edit = None

    def _update(self) -> None:
        if (now := stamp(self.buffer.path)) != self._stamp and not _is_large(now):
            self._set_disk_text(now, self._read(self.buffer.text))
        text, equal = plain_text(self.buffer.text), self.edit.equal if self.edit else _equal
        if equal(text, self.on_disk):
            self.base = self.on_disk
            self._apply("synced")
        else:
            self._apply("reverted" if equal(text, self.base) else "edited")
            self._apply("file restored" if _same_file_text(self.on_disk, self.base) else "file changed")
        if self.edit and self._state in ("clean", "behind"):
            self.edit.saved = self.edit.is_in(self.on_disk)
            # A format-on-save can show on disk before the editor reports the save.
            self._just_detached, self.edit, self._before_edit = self.edit, None, None

    def _apply(self, event: Event) -> None:
        before, self._state = self._state, TRANSITIONS[self._state][EVENTS.index(event)]
        if self._state != before:
            logger.debug("%s: %s -> %s (%s)", self.buffer.path, before, self._state, event)

    def _set_disk_text(self, taken_at: Stamp, disk_text: _DiskText | None) -> None:
        is_base = self._base_is_assumed and taken_at == self._stamp
        self._stamp, self._base_is_assumed = taken_at, False
        if disk_text:
            self.on_disk, self.encoding, self.garbled = disk_text
        elif not is_base:
            self.on_disk = None
        shown, self._maybe_reloaded = self._maybe_reloaded, None
        if is_base or (shown is not None and _equal(plain_text(shown), self.on_disk)):
            self.base = self.on_disk

    def _read(self, shown: str) -> _DiskText | None:
        """None if the file is there and cannot be read."""
        try:
            file = load(self.buffer.path, "")
        except ToolError:
            return None
        return (
            _decode_like_editor(file, normalize_text(shown), self.encoding) if file else _DiskText(None, self.encoding)
        )


def _is_large(file_stamp: Stamp) -> bool:
    return file_stamp is not None and file_stamp[1] > ON_LOOP_BYTES


def _equal(first: str | None, second: str | None) -> bool:
    """Compares plain texts, the final newline aside. An empty buffer equals a missing file."""
    return first == second or (first or "").removesuffix("\n") == (second or "").removesuffix("\n")


def _same_file_text(first: str | None, second: str | None) -> bool:
    return (first is None) == (second is None) and _equal(first, second)


def _decode_like_editor(file: DiskFile, shown: str, last_encoding: str | None) -> _DiskText:
    if file.mark or file.data.isascii() or normalize_text(file.text) == shown:
        return _DiskText(plain_text(file.text), file.encoding)
    if "\ufffd" in shown and "\ufffd" not in file.text:
        return _DiskText(plain_text(file.data.decode(errors="replace")), last_encoding, garbled=True)
    for encoding in filter(None, (last_encoding, "latin-1", "cp1252", "cp1251", *MULTIBYTE)):
        with suppress(UnicodeError):
            if normalize_text(text := file.data.decode(encoding)) == shown:
                return _DiskText(plain_text(text), encoding)
    if last_encoding and file.encoding != "utf-8":
        return _DiskText(plain_text(file.data.decode(last_encoding, "replace")), last_encoding)
    return _DiskText(plain_text(file.text), last_encoding)
