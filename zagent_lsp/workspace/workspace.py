"""The one workspace of a process: what a file holds now, and the only way to change one.

The disk is never written under a buffer that is known of, and changes to one file take turns, across subagents too.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from zagent_lsp.config.store import stamp
from zagent_lsp.config.text import plain_lines
from zagent_lsp.ports.editor import Abilities, Buffer, BufferEvent, Editor
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.diff import with_line_ends
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.standing import Standing, essence

T = TypeVar("T")

ON_LOOP_BYTES = 256 << 10
"""Less than this is handled faster than a thread can be woken."""
ATTEMPTS = 30
CONFIRM_SECONDS = 3
PAUSE_SECONDS = 0.4


class Content(NamedTuple):
    """A file as the user sees it."""

    plain: str
    file: DiskFile | None
    """Where it comes from the disk."""
    standing: Standing | None = None

    @property
    def is_binary(self) -> bool:
        return self.file is not None and self.file.encoding is None


class Changed(NamedTuple):
    before: Content | None
    after: str
    written: bytes | None
    """The bytes, where they went to the disk."""


Rewrite = Callable[[Content | None], str]


class Stuck(ToolError):
    """Only the user can clear the way, so they are told too."""


async def sized(size: int, work: Callable[[], T]) -> T:
    return work() if size <= ON_LOOP_BYTES else await anyio.to_thread.run_sync(work)


class Workspace:
    def __init__(self, roots: Sequence[Path], editor: Editor | None = None) -> None:
        self.roots = roots
        self.editor = editor
        self._standings: dict[Buffer, Standing] = {}
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        if editor:
            editor.watch(self._note)

    @property
    def abilities(self) -> Abilities:
        return self.editor.abilities if self.editor else Abilities()

    def standings(self) -> list[Standing]:
        return list(self._standings.values())

    def standing(self, path: Path) -> Standing | None:
        buffer = self.editor.buffer(path) if self.editor else None
        return self._standings.get(buffer) if buffer else None

    def version_of(self, path: Path) -> object:
        """Changes whenever the content may have. Cheap."""
        buffer = self.editor.buffer(path) if self.editor else None
        return stamp(path), buffer and (buffer.version, id(buffer.text))

    async def read(self, path: Path, name: str) -> Content | None:
        """`path` is real. A clean buffer loses to a newer disk."""
        standing = self.standing(path)
        if standing and standing.state != "behind" and not (standing.garbled and standing.state == "clean"):
            return Content(plain_lines(standing.buffer.text).removeprefix("\ufeff"), None, standing)
        file = await sized((stamp(path) or (0, 0))[1], lambda: disk.load(path, name))
        return Content(file.plain, file, standing) if file else None

    @asynccontextmanager
    async def locked(self, paths: Iterable[Path]) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            for key in sorted({disk.shared_identity(path) or str(path) for path in paths}):
                await held.enter_async_context(self._locks.setdefault(key, anyio.Lock()))
            yield

    async def change(
        self, path: Path, name: str, rewrite: Rewrite, keep: Callable[[Content | None], None], *, via_editor: bool
    ) -> Changed:
        """The caller holds the path's lock.

        `rewrite` runs again if the text moves meanwhile; `keep` runs before each attempt to write.
        """
        via_editor = via_editor or self.abilities.save
        for attempt in range(ATTEMPTS):
            if standing := self.standing(path):
                # Most tries follow a refusal at once: that is when an editor has just reported what it held back.
                changed = await self._change_buffer(standing, name, rewrite, keep, patient=attempt % 4 == 3)
            else:
                changed = await self._change_file(path, name, rewrite, keep, via_editor=via_editor)
            if changed:
                return changed
        raise ToolError(f"{name} kept changing, so it was left as it is. Try again in a moment.")

    async def catch_up(self, standing: Standing) -> bool:
        """Has a clean buffer take the disk's newer text."""

        def caught_up() -> bool:
            return standing.state != "behind" or not self._is_open(standing)

        if self.editor and self.abilities.reload and not caught_up() and await self.editor.reload(standing.buffer):
            await self.editor.wait_until(caught_up, CONFIRM_SECONDS)
        return caught_up()

    def check_editable(self, standing: Standing, name: str) -> None:
        if standing.garbled:
            raise Stuck(
                f"The editor shows {name} in the wrong encoding, and saving would damage it. Reopen it in "
                "the right one, or close it."
            )
        if standing.state == "conflict":
            raise Stuck(
                f"{name} has changed on disk and has unsaved changes in the editor. Save or reload it there first."
            )
        if standing.state == "behind" and standing.stamp and not self.abilities.reload:
            raise Stuck(f"{name} has changed on disk, and the editor still shows the old text. Reload it there first.")

    async def _change_buffer(
        self, standing: Standing, name: str, rewrite: Rewrite, keep: Callable[[Content | None], None], *, patient: bool
    ) -> Changed | None:
        assert self.editor
        buffer = standing.buffer
        self.check_editable(standing, name)
        if standing.stamp and not await self.catch_up(standing):
            raise Stuck(f"{name} has changed on disk, and the editor did not reload it. Reload it there first.")
        # Someone who types without a break outruns every round trip, so wait for a pause.
        for _ in range(10 if patient else 0):
            version = buffer.version
            if not await self.editor.wait_until(lambda: buffer.version != version, PAUSE_SECONDS):  # noqa: B023
                break
        text, mixed = buffer.text, standing.holds_users_text
        before = await self.read(buffer.path, name)
        after = await sized(len(text), lambda: rewrite(before))
        self._check_encodable(standing, after, name)
        if before and after == before.plain:
            return Changed(before, after, None)
        await sized(len(text), lambda: keep(before))
        if buffer.text is not text or not self._is_open(standing):
            return None
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        if not await self.editor.replace(buffer, mark + with_line_ends(text, after)):
            return None
        standing.agent_text, standing.mixed = essence(after), mixed
        return Changed(before, after, None)

    async def _change_file(
        self, path: Path, name: str, rewrite: Rewrite, keep: Callable[[Content | None], None], *, via_editor: bool
    ) -> Changed | None:
        before = await self.read(path, name)
        file = before.file if before and before.file else DiskFile(b"", b"", "utf-8", "")

        def prepare() -> tuple[str, bytes]:
            after = rewrite(before)
            data = file.encode(plain_lines(after), name) if before else after.encode(errors="surrogateescape")
            keep(before)
            return plain_lines(after), data

        after, data = await anyio.to_thread.run_sync(prepare)
        if self.standing(path):
            return None
        if before and data == file.data:
            return Changed(before, after, data)
        try:
            if via_editor and await self._through_editor(path, file if before else None, DiskFile.of(data)):
                return Changed(before, after, data)
            if self.standing(path) or not await anyio.to_thread.run_sync(disk.store, path, data, file.stamp):
                return None
        except OSError as error:
            raise ToolError(f"Cannot write {name}: {error.strerror}. It is unchanged.") from None
        return Changed(before, after, data)

    async def _through_editor(self, path: Path, before: DiskFile | None, after: DiskFile) -> bool:
        plain_file = before is None or (
            before.suits_editor and path.stat().st_nlink == 1 and path.stat().st_mode & 0o200
        )
        if not (self.editor and plain_file and after.suits_editor and (before or "\r" not in after.text)):
            return False
        if stamp(path) != (before.stamp if before else None):
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        if not await self.editor.edit_unopened(path, before.text if before else None, after.text):
            return False
        if standing := self.standing(path):
            standing.agent_text = essence(after.text)
        return True

    def _check_encodable(self, standing: Standing, text: str, name: str) -> None:
        encoding = standing.encoding or "utf-8"
        try:
            text.encode(encoding, "surrogatepass" if encoding.startswith("utf") else "strict")
        except UnicodeEncodeError as error:
            if (character := error.object[error.start]) not in standing.buffer.text:
                raise ToolError(
                    f"{name} is in {standing.encoding}, which has no {character!r}. It is unchanged."
                ) from None

    def _is_open(self, standing: Standing) -> bool:
        return standing.buffer in self._standings

    def _note(self, event: BufferEvent, buffer: Buffer) -> None:
        if event == "closed":
            self._standings.pop(buffer, None)
        else:
            self._standings.setdefault(buffer, Standing(buffer)).note(event)
