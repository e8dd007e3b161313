"""The interface through which the runtime and the tools use files."""

from collections.abc import Awaitable, Callable, Sequence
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


class Files(Protocol):
    def exists(self, path: Path) -> bool:
        """On disk or as unsaved text in a buffer. Never raises."""

    async def attach(self, path: Path, lines: tuple[int, int] | None = None, *, approved: bool = False) -> str | Image:
        """A file, its lines first to last (from 1), or a folder's listing, as Read gives it.

        Raises `ToolError`, also if the read policy withholds it. `approved` if the user has allowed this read.
        """

    async def external_changes(self) -> Sequence[str]:
        """What changed behind the model's back, and which of its edits missed the disk. Called before every step."""

    async def before_disk_use(self, ask: Ask | None) -> Sequence[str]:
        """Save the session's edits, and warn the user of any that miss the disk.

        With `ask`, edits that are mixed with the user's text can be saved too, and what the model should know is
        returned. Without it, that comes with the next `external_changes`.
        """

    async def after_disk_use(self) -> None:
        """Let clean buffers follow what another program wrote."""

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Reverted:
        """Take back `changes`, given in the order they were made, and keep whatever else was written since."""

    async def compare(self, changes: Sequence[FileChange]) -> Sequence[ChangedFile]:
        """Each file as it was before the first of `changes` and after the last."""

    async def find(self, query: str) -> Sequence[str]:
        """Paths for completion, relative to the session's folder, best match first."""

    def forget(self) -> None:
        """The model no longer has what it read: the conversation was cleared or rewound."""
