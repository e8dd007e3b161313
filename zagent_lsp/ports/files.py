"""The interface through which the runtime and the tools use files."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from zagent_lsp.api.results import ChangedFile
from zagent_lsp.base.messages import Image
from zagent_lsp.base.value import Value
from zagent_lsp.ports.access import Answer, ApprovalRequest
from zagent_lsp.ports.facts import FileChange

Ask = Callable[[ApprovalRequest], Awaitable[Answer]]


class Reverted(Value):
    files: tuple[str, ...]
    """Those taken back, or that a dry run would take back."""
    conflicts: tuple[str, ...]
    """Those left as they are, because later changes overlap."""

    def describe(self) -> str:
        lines = [f"- Took back {path}" for path in self.files]
        lines += [f"- Left {path} as it is: it has changed since, in the same place" for path in self.conflicts]
        return "\n".join(lines) or "No file was changed."


class Files(Protocol):
    def exists(self, path: Path) -> bool:
        """On disk or as unsaved text in a buffer. Never raises."""

    async def attach(self, path: Path, lines: tuple[int, int] | None = None, *, approved: bool = False) -> str | Image:
        """A file, its lines first to last (from 1), or a folder's listing, as Read gives it.

        Raises `ToolError`, also if the read policy withholds it. `approved` if the user has allowed this read.
        """

    async def external_changes(self) -> Sequence[str]:
        """What changed behind the model's back, and which of its edits missed the disk. Called before every step."""

    async def save(self) -> None:
        """Save the session's edits, and warn the user of any that miss the disk."""

    def on_disk(self, ask: Ask | None = None) -> AbstractAsyncContextManager[Sequence[str]]:
        """Goes around another program that uses the files: saves the session's edits before, reloads buffers after.

        With `ask`, edits that are mixed with the user's text can be saved too, and it yields what the model should
        know of those that were not. Without it, that comes with the next `external_changes`.
        """

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Reverted:
        """Take back `changes`, given in the order they were made, and keep whatever else was written since."""

    async def compare(self, changes: Sequence[FileChange]) -> Sequence[ChangedFile]:
        """Each file as it was before the first of `changes` and after the last."""

    async def find(self, query: str) -> Sequence[str]:
        """Paths for completion, relative to the session's folder, best match first."""

    def forget(self) -> None:
        """The model no longer has what it read: the conversation was cleared or rewound."""
