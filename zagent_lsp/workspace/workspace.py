"""The files of a process, as the user sees them: an open buffer's text, or else the disk's. All edits go through here.

The disk is never written under a buffer that is up to date or modified, and changes to one file run one at a time.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.storage import stamp
from zagent_lsp.ports.editor import Buffer, BufferEvent, Capabilities, Editor, Polling
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.buffer_state import AgentEdit, BufferState, normalize_text, plain_text
from zagent_lsp.workspace.diff import with_line_ends
from zagent_lsp.workspace.disk import ON_LOOP_BYTES, DiskFile

logger = logging.getLogger(__name__)

T = TypeVar("T")

ATTEMPTS = 30
CONFIRM_SECONDS = 3
PAUSE_SECONDS = 0.4
REFRESH_SECONDS = 0.5


class Content(NamedTuple):
    """A file as the user sees it."""

    plain: str
    file: DiskFile | None
    """Where it comes from the disk."""
    buffer_state: BufferState | None = None

    @property
    def is_binary(self) -> bool:
        return self.file is not None and self.file.encoding is None


class Changed(NamedTuple):
    before: Content | None
    after: str
    written: bytes | None
    """The file's new bytes, if it was not open."""
    unsaved: AgentEdit | None = None
    """Set if the change waits in a buffer."""


Rewrite = Callable[[Content | None], str]
Prepare = Callable[[Changed], Awaitable[None]]


class UserActionRequiredError(ToolError):
    """An edit is blocked by something that only the user can fix. The message is for the model."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem} It is unchanged. Only the user can resolve this, and they have been told.")
        self.for_user = f"{problem} {fix}"


async def sized(size: int, work: Callable[[], T]) -> T:
    """Runs `work` on the event loop if its input is small, and in a thread if it is large."""
    return work() if size <= ON_LOOP_BYTES else await anyio.to_thread.run_sync(work)


class Workspace:
    """Reads and writes files through the editor or the disk, and tracks the state of each open buffer."""

    def __init__(self, roots: Sequence[Path], editor: Editor | None = None, polling: Polling | None = None) -> None:
        self.roots = roots
        self.editor = editor
        self._polling = polling
        self.listeners: list[Callable[[BufferEvent, Buffer], None]] = []
        """Called for each event of a buffer, once its state is up to date."""
        self.around_writes: Callable[[Sequence[Path]], AbstractAsyncContextManager[None]] = lambda _: nullcontext()
        """Entered whenever paths are locked, so that the changes of a running command can be told from ours."""
        self._buffer_states: dict[Buffer, BufferState] = {}
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        if editor:
            editor.watch(self._on_buffer_event)

    @property
    def capabilities(self) -> Capabilities:
        return self.editor.capabilities if self.editor else Capabilities()

    @property
    def saves_edits(self) -> bool:
        return self._polling is not None and self._polling.saves_edits

    def buffer_states(self) -> list[BufferState]:
        return list(self._buffer_states.values())

    def buffer_state(self, path: Path) -> BufferState | None:
        buffer = self.editor.buffer(path) if self.editor else None
        return self._buffer_states.get(buffer) if buffer else None

    def version_of(self, path: Path) -> object:
        """Changes whenever the content may have. Cheap."""
        buffer = self.editor.buffer(path) if self.editor else None
        return stamp(path), buffer and (buffer.version, id(buffer.text))

    async def poll(self, path: Path | None) -> None:
        if self._polling:
            await self._polling.poll(path)

    async def refresh(self) -> None:
        """Brings the state of every buffer up to date, those of large files too."""
        await self.poll(None)
        for buffer_state in self.buffer_states():
            await buffer_state.refresh()

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """For a condition on the states of buffers."""
        deadline = anyio.current_time() + seconds
        while self.editor and not condition() and (left := deadline - anyio.current_time()) > 0:
            if not await self.editor.wait_until(condition, min(left, REFRESH_SECONDS)):
                await self.refresh()
        return condition()

    async def read(self, path: Path, name: str) -> Content | None:
        """`path` is real. An unmodified buffer loses to a file that is newer, missing or wrongly decoded."""
        await self.poll(path)
        if buffer_state := self.buffer_state(path):
            state = await buffer_state.refresh()
            shows_file = state == "clean" and buffer_state.on_disk is not None and not buffer_state.garbled
            if shows_file or state in ("dirty", "conflict"):
                return Content(plain_text(buffer_state.buffer.text), None, buffer_state)
        file = await sized((stamp(path) or (0, 0))[1], lambda: disk.load(path, name))
        return Content(file.plain, file, buffer_state) if file else None

    @asynccontextmanager
    async def locked(self, paths: Iterable[Path]) -> AsyncIterator[None]:
        paths = list(paths)
        async with AsyncExitStack() as held:
            for key in sorted({disk.shared_identity(path) or str(path) for path in paths}):
                await held.enter_async_context(self._locks.setdefault(key, anyio.Lock()))
            async with self.around_writes(paths):
                yield

    async def change(
        self, path: Path, name: str, rewrite: Rewrite, prepare: Prepare | None = None, *, via_editor: bool = False
    ) -> Changed:
        """Changes or creates one file. The caller holds the path's lock.

        `rewrite` runs again if the text moves meanwhile. `prepare` runs before each attempt to write, and may refuse.
        """
        via_editor = via_editor or self.capabilities.save or self.saves_edits
        for attempt in range(ATTEMPTS):
            buffer_state = self.buffer_state(path)
            if buffer_state and await self._is_editable(buffer_state, name):
                # Most tries follow a refusal at once: that is when an editor has just reported what it held back.
                changed = await self._change_buffer(
                    buffer_state, name, rewrite, prepare, wait_for_pause=attempt % 4 == 3
                )
            elif buffer_state is self.buffer_state(path):
                changed = await self._change_file(
                    path, name, rewrite, prepare, via_editor=via_editor and not buffer_state
                )
            else:
                continue
            if changed:
                where = "in its buffer" if changed.unsaved else "on disk"
                logger.debug("%s: edited %s, at attempt %d", path, where, attempt + 1)
                return changed
            logger.debug("%s: changed during the edit, which is computed again", path)
        raise ToolError(f"{name} kept changing, so it was left as it is. Try again in a moment.")

    async def reload_if_behind(self, buffer_state: BufferState) -> None:
        """Has an unmodified buffer take the file's newer text, if the editor can reload."""

        def is_reloaded() -> bool:
            return buffer_state.state != "behind" or not self._is_open(buffer_state)

        if self.editor and self.capabilities.reload and await buffer_state.refresh() == "behind":
            logger.debug("%s: the buffer is behind its file", buffer_state.buffer.path)
            if buffer_state.on_disk is not None and await self.editor.reload(buffer_state.buffer):
                await self.wait_until(is_reloaded, CONFIRM_SECONDS)

    async def check_editable(self, buffer_state: BufferState, name: str) -> None:
        await self.poll(buffer_state.buffer.path)
        state = await buffer_state.refresh()
        if not self._is_open(buffer_state):
            return
        if buffer_state.garbled:
            raise UserActionRequiredError(
                f"The editor shows {name} in the wrong encoding, and saving would damage it.",
                "Reopen it in the right one, or close it.",
            )
        if state == "conflict":
            raise UserActionRequiredError(
                f"{name} has changed on disk and has unsaved changes in the editor.",
                "Save or reload it there, so that the agent can edit it.",
            )

    async def _is_editable(self, buffer_state: BufferState, name: str) -> bool:
        """False for a buffer that stays behind its file: the editor would refuse to save it, so the file is edited."""
        await self.reload_if_behind(buffer_state)
        await self.check_editable(buffer_state, name)
        return buffer_state.state != "behind" and self._is_open(buffer_state)

    async def _change_buffer(
        self, buffer_state: BufferState, name: str, rewrite: Rewrite, prepare: Prepare | None, *, wait_for_pause: bool
    ) -> Changed | None:
        assert self.editor
        buffer = buffer_state.buffer
        # Someone who types without a break outruns every round trip, so wait for a pause.
        for _ in range(10 if wait_for_pause else 0):
            version = buffer.version
            if not await self.editor.wait_until(lambda: buffer.version != version, PAUSE_SECONDS):  # noqa: B023
                break
        text, mixed = buffer.text, buffer_state.holds_users_text
        before = await self.read(buffer.path, name)

        def compute() -> tuple[str, str]:
            after = plain_lines(rewrite(before))
            self._check_encodable(buffer_state, after, name)
            return after, ("\ufeff" if text.startswith("\ufeff") else "") + with_line_ends(text, after)

        after, new_text = await sized(len(text), compute)
        if before is None and not normalize_text(after):
            # An empty buffer would stay unmodified, and so no save would create its file.
            return await self._change_file(buffer.path, name, rewrite, prepare, via_editor=False)
        changed = Changed(before, after, None)
        if before and after == before.plain:
            return changed
        if prepare:
            await prepare(changed)
        if buffer.text is not text or not self._is_open(buffer_state) or buffer_state.state in ("behind", "conflict"):
            return None
        if not await self.editor.replace(buffer, new_text):
            return None
        if self.saves_edits and not self._is_open(buffer_state):
            return changed
        return changed._replace(unsaved=buffer_state.note_edit(before.plain if before else "", after, mixed=mixed))

    async def _change_file(
        self, path: Path, name: str, rewrite: Rewrite, prepare: Prepare | None, *, via_editor: bool
    ) -> Changed | None:
        buffer_state = self.buffer_state(path)
        before = await self.read(path, name)
        file = before.file if before else None
        if before and not file:
            return None

        def compute() -> tuple[str, DiskFile, bool]:
            after = rewrite(before)
            new = DiskFile.of(file.encode(plain_lines(after), name) if file else after.encode(errors="surrogateescape"))
            return plain_lines(after), new, via_editor and _round_trips(path, file, new)

        def buffer_is_in_the_way() -> bool:
            return self.buffer_state(path) is not buffer_state or (
                buffer_state is not None and buffer_state.is_modified
            )

        after, new, round_trips = await anyio.to_thread.run_sync(compute)
        changed = Changed(before, after, new.data)
        if file and new.data == file.data:
            return changed
        if prepare:
            await prepare(changed)
        try:
            if round_trips and not buffer_is_in_the_way() and await self._through_editor(path, file, new):
                if opened := self.buffer_state(path):
                    await opened.refresh()
                    return changed._replace(unsaved=opened.note_edit(file.plain if file else "", after, mixed=False))
                return changed
            if buffer_is_in_the_way() or not await disk.store(path, new.data, file):
                return None
        except OSError as error:
            raise ToolError(f"Cannot write {name}: {error.strerror}. It is unchanged.") from None
        return changed

    async def _through_editor(self, path: Path, before: DiskFile | None, after: DiskFile) -> bool:
        if self.editor is None or stamp(path) != (before.stamp if before else None):
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        return await self.editor.edit_unopened(path, before.text if before else None, after.text)

    def _check_encodable(self, buffer_state: BufferState, text: str, name: str) -> None:
        encoding = buffer_state.encoding or "utf-8"
        try:
            text.encode(encoding, "surrogatepass" if encoding.startswith("utf") else "strict")
        except UnicodeEncodeError as error:
            if (character := error.object[error.start]) not in buffer_state.buffer.text:
                raise ToolError(
                    f"{name} is in {buffer_state.encoding}, which has no {character!r}. It is unchanged."
                ) from None

    def _is_open(self, buffer_state: BufferState) -> bool:
        return buffer_state.buffer in self._buffer_states

    def _on_buffer_event(self, event: BufferEvent, buffer: Buffer) -> None:
        if event != "changed":
            logger.debug("%s: %s, at version %d", buffer.path, event, buffer.version)
        if event == "closed":
            self._buffer_states.pop(buffer, None)
        else:
            self._buffer_states.setdefault(buffer, BufferState(buffer)).note(event)
        for listener in self.listeners:
            listener(event, buffer)


def _round_trips(path: Path, before: DiskFile | None, after: DiskFile) -> bool:
    """Whether every editor would open the file, and save exactly the new bytes."""
    if before is None:
        return after.round_trips and "\r" not in after.text
    status = path.stat()
    return before.round_trips and after.round_trips and status.st_nlink == 1 and bool(status.st_mode & 0o200)
