"""The interface through which the runtime and the tools use files."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from zagent_lsp.api.results import ChangedFile
from zagent_lsp.base.messages import Image
from zagent_lsp.base.value import Value
from zagent_lsp.ports.access import Answer, ApprovalRequest
from zagent_lsp.ports.changes import Restored
from zagent_lsp.ports.facts import FileChange

Ask = Callable[[ApprovalRequest], Awaitable[Answer]]

MAX_DESCRIBED_FILES = 50


class Reverted(Value):
    """The outcome of an undo, a rewind, a redo, a keep or a reject."""

    files: tuple[str, ...]
    """Those that it applied to, or that a dry run would."""
    conflicts: tuple[str, ...]
    """Those left as they are, because later changes overlap."""
    expired: tuple[str, ...] = ()
    """Those of the conflicts whose snapshot is no longer stored."""
    turn_id: str | None = None
    """The turn that is taken back, or restored."""
    prompt: str = ""
    """The start of that turn's prompt."""
    not_covered: tuple[str, ...] = ()
    """In words, what the turn's commands did that stays as it is."""

    @property
    def is_partial(self) -> bool:
        return bool(self.files and self.conflicts)

    @property
    def turn_name(self) -> str:
        return f"the turn “{self.prompt}”" if self.prompt else "the turn"

    def describe_undo(self) -> str:
        return f"{'Undid' if self.files else 'Could not undo'} {self.turn_name}:\n\n{self.describe()}"

    def describe_redo(self) -> str:
        return (
            f"{'Redid' if self.files else 'Could not redo'} {self.turn_name}:\n\n{self.describe('Redid the change to')}"
        )

    def describe_preview(self) -> str:
        """For a dry run."""
        return self._preview(f"{self.turn_name} can be undone", "Can take back")

    def describe_redo_preview(self) -> str:
        return self._preview("what was taken back can be redone", "Can redo the change to")

    def describe_rewind_preview(self) -> str:
        return self._preview(f"what changed since {self.turn_name} began can be taken back", "Can take back")

    def describe(self, verb: str = "Took back") -> str:
        lines = [f"- {verb} {path}" for path in self.files[:MAX_DESCRIBED_FILES]]
        if len(self.files) > MAX_DESCRIBED_FILES:
            lines.append(f"- {verb} {len(self.files) - MAX_DESCRIBED_FILES:,} more files")
        for path in self.conflicts:
            reason = "its snapshot has expired" if path in self.expired else "it has changed since, in the same place"
            lines.append(f"- Left {path} as it is: {reason}")
        lines = lines or ["No file was changed."]
        return "\n".join(lines + [f"- Not covered: {gap}" for gap in self.not_covered])

    def _preview(self, claim: str, verb: str) -> str:
        extent = "Only part of" if self.is_partial else "All of" if self.files else "None of"
        return f"{extent} {claim}. Nothing has been changed.\n\n{self.describe(verb)}"


class Files(Protocol):
    def name(self, path: Path) -> str:
        """For people and for the model: relative to the session's folder, if it lies there."""

    def may_quote(self, path: Path) -> bool:
        """Whether the read policy lets the model have the file's text."""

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

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Restored:
        """Take back `changes`, given in the order they were made, and keep whatever else was written since."""

    async def compare(self, changes: Sequence[FileChange]) -> Sequence[ChangedFile]:
        """Each file as it was before the first of `changes` and after the last."""

    async def find(self, query: str) -> Sequence[str]:
        """Paths for completion, relative to the session's folder, best match first."""

    def forget(self) -> None:
        """The model no longer has what it read: the conversation was cleared or rewound."""
