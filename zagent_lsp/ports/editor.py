"""The editor, as the workspace sees it. Paths are real ones, and nothing here knows LSP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from zagent_lsp.base.value import Value


@dataclass(eq=False, slots=True)
class Buffer:
    """The editor's text of one open file. Only the document store writes to it."""

    path: Path
    uri: str
    version: int
    text: str


class Capabilities(Value):
    save: bool = False
    reload: bool = False
    diagnostics: bool = False
    navigation: bool = False
    rename: bool = False


class Location(Value):
    """A line of a file, counted from 1, and what is there."""

    path: Path
    line: int
    text: str


class Diagnostic(Location):
    """Another language server's diagnostic."""

    severity: Literal["error", "warning", "information", "hint"]


class TextChange(NamedTuple):
    path: Path
    """As the editor names it, with links not resolved."""
    apply: Callable[[str], str]
    """Makes the change to the file's plain text. Raises `ToolError`."""


class FileMove(NamedTuple):
    path: Path
    new_path: Path


Refactoring = Sequence[TextChange | FileMove]
"""What another language server would do, in order."""

BufferEvent = Literal["opened", "changed", "saved", "closed"]


class Polling(Protocol):
    """What an editor that reports no changes has, besides `Editor`."""

    @property
    def saves_edits(self) -> bool:
        """It takes edits to files that are not open too, and saves each edit at once."""

    async def poll(self, path: Path | None) -> None:
        """Brings one file's buffer up to date, or with None, all that it knows of."""


class Editor(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    def buffer(self, path: Path) -> Buffer | None: ...

    def buffers(self) -> Sequence[Buffer]: ...

    def watch(self, listener: Callable[[BufferEvent, Buffer], None]) -> None: ...

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Looks again whenever a buffer changes, and now and then."""

    async def replace(self, buffer: Buffer, text: str) -> bool:
        """Makes the buffer's present text into `text`. False if the user typed first, and it was not applied.

        Raises `ToolError` if the editor refuses or does not confirm.
        """

    async def edit_unopened(self, path: Path, before: str | None, after: str) -> bool:
        """Has the editor open or create the file, and change it. False if it will not."""

    async def move(self, path: Path, new_path: Path) -> bool: ...

    async def delete(self, path: Path) -> bool: ...

    async def save(self, path: Path) -> bool: ...

    async def reload(self, buffer: Buffer) -> bool: ...

    async def diagnostics(self, path: Path | None, wait_seconds: float = 0) -> Sequence[Diagnostic]: ...

    async def navigate(
        self,
        action: Literal["definition", "references", "symbols"],
        path: Path | None,
        at: tuple[int, str] | None,
        query: str | None,
    ) -> Sequence[Location]:
        """`at` is a line's number and its text up to the symbol."""

    async def rename(self, path: Path, at: tuple[int, str], new_name: str) -> Refactoring:
        """Changes nothing yet. Raises `ToolError` with the language server's reason."""
