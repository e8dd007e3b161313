"""The interfaces to a session's file changes: finding those of commands, taking them back, and reviewing them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from zagent_lsp.api.review import ReviewFile, Selection
from zagent_lsp.ports.facts import FileChange, KeptHunks


class Made(NamedTuple):
    """The agent changed a file."""

    entry_id: str
    turn_id: str | None
    fact: FileChange


class TakenBack(NamedTuple):
    """An undo, a rewind or a reject changed a file."""

    entry_id: str
    changes: tuple[FileChange, ...]
    undone_turns: frozenset[str]


class Redone(NamedTuple):
    """A redo changed a file."""

    entry_id: str
    revert_id: str
    turn_id: str | None
    changes: tuple[FileChange, ...]


FileEvent = Made | TakenBack | Redone | KeptHunks
FileEvents = Mapping[str, Sequence[FileEvent]]
"""By path, what the log says of each file. The lists only grow."""


def by_path(changes: Sequence[FileChange]) -> dict[str, list[FileChange]]:
    grouped: dict[str, list[FileChange]] = {}
    for change in changes:
        grouped.setdefault(change.path, []).append(change)
    return grouped


class Restored(NamedTuple):
    """The outcome of taking changes back."""

    files: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    expired: tuple[str, ...] = ()
    """Those of the conflicts whose earlier content is no longer stored."""
    written: tuple[FileChange, ...] = ()
    """What was done to the files. Taking these back is a redo."""


class Rejection(NamedTuple):
    """How to reject some hunks of one file."""

    file: ReviewFile
    """With those hunks alone."""
    changes: tuple[FileChange, ...]
    """Taking these back rejects them."""
    change_ids: tuple[str, ...]
    """The logged changes of which nothing is left afterwards."""


class Reviewer(Protocol):
    """Works out the unreviewed hunks. It changes neither a file nor the log."""

    async def files(self) -> Sequence[ReviewFile]: ...

    async def plan_keep(self, selection: Selection) -> Sequence[KeptHunks]:
        """Raises `UserError` for a hunk that is not in the list."""

    async def plan_reject(self, selection: Selection) -> tuple[Sequence[Rejection], Sequence[str]]:
        """Also returns the paths with a selected hunk that has to stay. Raises `UserError` as `plan_keep` does."""


class Watch(Protocol):
    """Logs what other programs change in the workspace."""

    def prepare(self) -> None:
        """A program that writes is likely to run soon, so the first snapshot is begun in the background."""

    def watching(
        self, command: str, *, background: bool = False, is_hook: bool = False
    ) -> AbstractAsyncContextManager[None]:
        """Goes around a program that may write. Its changes belong to the turn that is running when this is entered.

        A hook's command may hold a secret, so it stays out of the log.
        """

    def crediting_user(self, command: str) -> AbstractAsyncContextManager[None]:
        """Goes around the user's own command, so that its changes are not taken for those of a background task."""

    async def settle(self) -> None:
        """Logs what the programs that still run have changed so far."""
