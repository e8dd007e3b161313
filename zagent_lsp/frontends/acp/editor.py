"""The client's unsaved text, as the workspace's `Editor`.

ACP has no list of buffers, no versions and no word of a change or a save. All that can be had is a file's text in the
client, so a file is polled before each use and again just before a write. It has a buffer only while the two differ.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio

from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.frontends.acp.client_files import ClientFiles
from zagent_lsp.ports.editor import Buffer, BufferEvent, Capabilities, Diagnostic, Location, Refactoring
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.buffer_state import normalize_text, plain_text
from zagent_lsp.workspace.diff import with_line_ends
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.workspace import UserActionRequiredError, sized

RELOAD_SECONDS = 1.0
"""How long after a change on disk an editor may still show the old text."""
POLL_SECONDS = 0.1
MAX_RECHECKED_FILES = 30


@dataclass(slots=True)
class _FileState:
    """What has been learnt of one file. The stamps are the disk's."""

    saved_digest: int | None = None
    """Of the client's text when it last held nothing unsaved. If it shows that text still, it is merely behind."""
    loaded: Stamp = None
    """The last version that the client is known to have taken in."""
    polled: Stamp = None
    rewritten: Stamp = None
    """The last version that the agent or one of its commands wrote."""


class AcpEditor:
    """Implements the `Editor` and `Polling` ports."""

    def __init__(self, files: ClientFiles) -> None:
        self._files = files
        self._buffers: dict[Path, Buffer] = {}
        self._known: dict[Path, _FileState] = {}
        self._listeners: list[Callable[[BufferEvent, Buffer], None]] = []
        self._to_recheck: list[Path] = []
        self._polling = anyio.Lock()

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities()

    @property
    def saves_edits(self) -> bool:
        return self._files.can_write

    def buffer(self, path: Path) -> Buffer | None:
        return self._buffers.get(path)

    def buffers(self) -> Sequence[Buffer]:
        return list(self._buffers.values())

    def watch(self, listener: Callable[[BufferEvent, Buffer], None]) -> None:
        self._listeners.append(listener)

    def on_turn_started(self) -> None:
        """Since the last turn, the user may have typed in the files that it used."""
        self._files.is_answering = True
        self._to_recheck = [path for path, known in self._known.items() if known.polled][-MAX_RECHECKED_FILES:]

    def on_file_changed(self, path: Path) -> None:
        self._known.setdefault(path, _FileState()).rewritten = stamp(path)

    async def poll(self, path: Path | None) -> None:
        if path:
            await self._poll(path)
            return
        paths, self._to_recheck = dict.fromkeys([*self._to_recheck, *self._buffers]), []
        for polled in paths:
            await self._poll(polled)

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            while not condition():
                await anyio.sleep(POLL_SECONDS)
                await self.poll(None)
        return condition()

    async def replace(self, buffer: Buffer, text: str) -> bool:
        path, before = buffer.path, buffer.text
        known = self._known[path]
        if known.rewritten == stamp(path) != known.loaded:
            raise UserActionRequiredError(
                f"{path.name} has changed on disk, and the editor shows other text that is not saved.",
                "Save or reload it there, so that the agent can edit it.",
            )
        is_allowed = self._files.can_write or await self._files.ask_to_write_under(path)
        # The user may have typed or saved meanwhile.
        shown = await self._poll(path)
        if self.buffer(path) is not buffer or buffer.text is not before:
            return False
        if not is_allowed:
            raise UserActionRequiredError(f"{path.name} has unsaved changes in the editor.", "Save it there first.")
        file = await _load(path)
        if shown is None or file is None:
            raise ToolError(f"The editor did not send the text of {path.name}, so it is unchanged.")
        if not self._files.can_write:
            return await self._write_under(buffer, file, text)
        if not await self._write(path, file, before, text):
            raise ToolError(f"The editor refused to write {path.name}, which has unsaved changes. It is unchanged.")
        return True

    async def edit_unopened(self, path: Path, before: str | None, after: str) -> bool:
        if not (self._files.can_write and self._files.covers(path)):
            return False
        file = await _load(path)
        # A new file has no text to ask for, unless a buffer has outlived an older one.
        shown = (await self._files.read(path) or "") if before is None else await self._poll(path)
        if shown is None or normalize_text(shown) != normalize_text(before or ""):
            return False
        if stamp(path) != (file.stamp if file else None) or (file.text if file else None) != before:
            return False
        mark = "\ufeff" if shown.startswith("\ufeff") else ""
        return await self._write(path, file, shown, mark + with_line_ends(shown, plain_text(after)))

    async def move(self, path: Path, new_path: Path) -> bool:
        return False

    async def delete(self, path: Path) -> bool:
        return False

    async def save(self, path: Path) -> bool:
        return False

    async def reload(self, buffer: Buffer) -> bool:
        return False

    async def diagnostics(self, path: Path | None, wait_seconds: float = 0) -> Sequence[Diagnostic]:
        return ()

    async def navigate(
        self,
        action: Literal["definition", "references", "symbols"],
        path: Path | None,
        at: tuple[int, str] | None,
        query: str | None,
    ) -> Sequence[Location]:
        return ()

    async def rename(self, path: Path, at: tuple[int, str], new_name: str) -> Refactoring:
        raise ToolError("This editor cannot rename a symbol. Use Grep and Edit.")

    async def _write(self, path: Path, file: DiskFile | None, shown: str, text: str) -> bool:
        """Whether the client has taken the text. It may have, and then have failed to save it."""
        is_confirmed = await self._files.write(path, text)
        known = self._known.setdefault(path, _FileState())
        known.loaded = stamp(path)
        if file and known.loaded != file.stamp:
            await _restore_format(path, file)
        now = await self._poll(path)
        return is_confirmed or now not in (None, shown)

    async def _write_under(self, buffer: Buffer, file: DiskFile, text: str) -> bool:
        """The disk gets the user's unsaved text and the edit. The client's text is then out of date, not unsaved."""
        try:
            if not await disk.store(buffer.path, file.encode(plain_text(text), buffer.path.name), file):
                return False
        except OSError as error:
            raise ToolError(f"Cannot write {buffer.path.name}: {error.strerror}. It is unchanged.") from None
        self._known[buffer.path].saved_digest = _digest(buffer.text)
        self._close(buffer.path, text)
        return True

    async def _poll(self, path: Path) -> str | None:
        """Returns the client's text. None if it has none to give, and then what was known of it stands."""
        if not self._files.covers(path):
            return None
        async with self._polling:
            known = self._known[path] = self._known.pop(path, _FileState())
            deadline = anyio.current_time() + RELOAD_SECONDS
            while file := await _load(path):
                if (text := await self._files.read(path)) is None:
                    return None
                is_same = _shows(text, file)
                may_reload = not is_same and known.loaded != file.stamp and _is_recent(file)
                if (may_reload or stamp(path) != file.stamp) and anyio.current_time() < deadline:
                    await anyio.sleep(POLL_SECONDS)
                    continue
                if is_same:
                    known.saved_digest, known.loaded = _digest(text), file.stamp
                if _digest(text) == known.saved_digest:
                    self._close(path, text)
                else:
                    self._show_unsaved(path, text, may_be_save=file.stamp not in (known.polled, known.rewritten))
                known.polled = file.stamp
                return text
            self._close(path, "")
            return None

    def _show_unsaved(self, path: Path, text: str, *, may_be_save: bool) -> None:
        """If both the file and the text have changed, the user has most likely saved and typed on."""
        if (buffer := self._buffers.get(path)) is None:
            buffer = self._buffers[path] = Buffer(path, path.as_uri(), 0, text)
            self._notify("opened", buffer)
        elif buffer.text != text:
            buffer.text, buffer.version = text, buffer.version + 1
            self._notify("saved" if may_be_save else "changed", buffer)

    def _close(self, path: Path, text: str) -> None:
        if buffer := self._buffers.pop(path, None):
            buffer.text = text
            self._notify("closed", buffer)

    def _notify(self, event: BufferEvent, buffer: Buffer) -> None:
        for listener in self._listeners:
            listener(event, buffer)


async def _load(path: Path) -> DiskFile | None:
    """None for whatever is not a text file that can be read."""
    with suppress(ToolError):
        file = await sized((stamp(path) or (0, 0))[1], lambda: disk.load(path, path.name))
        return file if file and file.encoding else None
    return None


async def _restore_format(path: Path, before: DiskFile) -> None:
    """Puts back the encoding, byte order mark and line ends, if the client's save has changed them."""
    # Any other encoding is a guess at the same bytes, and a wrong guess must not be converted.
    if (saved := await _load(path)) and before.text and saved.encoding in ("utf-8", before.encoding):
        with suppress(ToolError, OSError):
            if (wanted := before.encode(saved.plain, path.name)) != saved.data:
                await disk.store(path, wanted, saved)


def _shows(text: str, file: DiskFile) -> bool:
    """Whether the client's text is the file's. A client may read a file that is not UTF-8 in the wrong encoding."""
    shown, stored = normalize_text(text), normalize_text(file.text)
    if shown == stored:
        return True
    if file.data[len(file.mark) :].decode(errors="replace") == file.text:
        return False
    return "\ufffd" in shown or "\0" in shown or shown.encode("ascii", "ignore") == stored.encode("ascii", "ignore")


def _is_recent(file: DiskFile) -> bool:
    return file.stamp is not None and abs(time.time() - file.stamp[0] / 1e9) < RELOAD_SECONDS


def _digest(text: str) -> int:
    return hash(normalize_text(text))
