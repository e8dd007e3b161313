"""One file's unreviewed changes, as a fold over what the log says of it and then over its present text.

Nothing is kept per keystroke: the user's edits are whatever differs from the text that the log last saw. So the result
is the same after a restart and in a fork, and a hunk that an editor's undo removes comes back with its redo.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from zagent_lsp.ports.changes import FileEvent, Made, Redone, TakenBack
from zagent_lsp.ports.facts import FileChange, KeptHunks
from zagent_lsp.workspace.changes import hunks
from zagent_lsp.workspace.changes.hunks import PendingHunk, lines_of
from zagent_lsp.workspace.changes.store import MissingSnapshotError, Snapshots
from zagent_lsp.workspace.changes.user_edits import follow_user
from zagent_lsp.workspace.changes.versions import Version, stored_version

MAX_REMEMBERED_REVERTS = 20
"""A redo of an earlier one counts as a new change of its turn."""

Committed = Callable[[str | None], Version | None]
"""The file's content in a commit."""


@dataclass(frozen=True, slots=True)
class Unreviewed:
    """The changes to one file that the user has neither kept nor rejected."""

    original: Version | None
    """The file before the first of them. None is no file."""
    latest: Version | None
    """The file that `hunks` refers to."""
    head: str | None
    """The commit that was checked out when it last changed."""
    hunks: tuple[PendingHunk, ...] = ()
    is_text: bool = True
    """False once it has been a binary file or a link. It is then reviewed as a whole."""
    changes: tuple[FileChange, ...] = ()
    """All that led from `original` to `latest`, but for the user's own edits."""
    change_ids: tuple[str, ...] = ()
    """The agent's entries among them, since the user last kept a hunk."""
    turn_ids: tuple[str, ...] = ()
    has_user_edits: bool = False
    differs_outside_lines: bool = False
    """They changed its line ends, its encoding or its final newline, and none of its lines."""

    @property
    def lines(self) -> list[str]:
        return _lines(self.latest)

    @property
    def modes(self) -> tuple[int, int] | None:
        """Before and after, if they differ."""
        changes = [(c.mode, c.new_mode) for c in self.changes if c.mode is not None and c.new_mode is not None]
        return (changes[0][0], changes[-1][1]) if changes and changes[0][0] != changes[-1][1] else None

    @property
    def is_empty(self) -> bool:
        if self.hunks or self.modes or self.differs_outside_lines:
            return False
        if not self.is_text:
            return self.original == self.latest
        # Only an empty file can be created or deleted without a hunk.
        return (self.original is None) == (self.latest is None) or bool(self.lines)

    def after_user(self, now: Version | None) -> "Unreviewed | None":
        """None if the user has deleted or replaced the file, which leaves nothing of the agent's."""
        if now is None or self.latest is None:
            return self if now is self.latest else None
        if not self.is_text or now.text is None:
            return self if now.equals(self.latest) else None
        if now.text == self.latest.text:
            return self
        remaining = follow_user(self.hunks, self.lines, _lines(now))
        followed = replace(self, latest=now, hunks=tuple(remaining), has_user_edits=True)
        return None if followed.is_empty else followed

    def after_commit(self, head: str | None, committed: Committed) -> "Unreviewed | None":
        """A hunk that has been committed counts as kept.

        One that only restores what was committed before does not: that is how `git checkout` drops the user's work.
        """
        if head == self.head:
            return self
        if (in_commit := committed(head)) == committed(self.head):
            return replace(self, head=head)
        if in_commit is None or self.latest is None:
            return None if in_commit is self.latest else replace(self, head=head)
        if in_commit.equals(self.latest) or self.latest.link is not None:
            return None
        remaining = hunks.not_in(_lines(in_commit), self.hunks, self.lines)
        followed = replace(self, head=head)
        return followed if len(remaining) == len(self.hunks) else followed.with_hunks(remaining)

    def with_hunks(self, remaining: Sequence[PendingHunk]) -> "Unreviewed | None":
        """The others are kept."""
        return replace(self, hunks=tuple(remaining), change_ids=()) if remaining else None


class Fold:
    """Follows the events of one file. `state` is None while it has nothing to review."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.state: Unreviewed | None = None
        self.count = 0
        """Of the events that it has taken."""
        self._snapshots = snapshots
        self._before_reverts: dict[str, Unreviewed | None] = {}
        """By entry, the state before each revert that no other change has followed. A redo returns to it."""

    def pending(self, events: Sequence[FileEvent]) -> Sequence[FileEvent]:
        """The events that `advance` will read. What came before the whole file was kept does not matter."""
        for index in range(len(events) - 1, self.count - 1, -1):
            if isinstance(event := events[index], KeptHunks) and event.text is None:
                return events[index:]
        return events[self.count :]

    def advance(self, events: Sequence[FileEvent], committed: Committed) -> None:
        for event in self.pending(events):
            try:
                self.state = self._next(event, committed)
            except MissingSnapshotError:
                self.state = None
        self.count = len(events)

    def _next(self, event: FileEvent, committed: Committed) -> Unreviewed | None:
        state = self.state
        match event:
            case Made():
                self._before_reverts.clear()
                return self._after_agent(state, event, committed)
            case TakenBack():
                self._before_reverts[event.entry_id] = state
                if len(self._before_reverts) > MAX_REMEMBERED_REVERTS:
                    del self._before_reverts[next(iter(self._before_reverts))]
                return state and self._after_revert(state, event)
            case Redone() if event.revert_id == next(reversed(self._before_reverts), None):
                return self._before_reverts.pop(event.revert_id)
            case Redone():
                self._before_reverts.clear()
                for change in event.changes:
                    state = self._after_agent(state, Made(event.entry_id, event.turn_id, change), committed)
                return state
            case KeptHunks():
                self._before_reverts.clear()
                return state and self._after_keep(state, event)

    def _after_agent(self, state: Unreviewed | None, made: Made, committed: Committed) -> Unreviewed | None:
        change, turn_id = made.fact, made.turn_id or ""
        before, after = self._sides(change)
        state = state and state.after_user(before)
        state = (state and state.after_commit(change.head, committed)) or Unreviewed(before, before, change.head)
        state = _after_change(state, change, after, f"{made.entry_id} {change.path}", turn_id)
        turn_ids = (*(turn for turn in state.turn_ids if turn != turn_id), turn_id)
        state = replace(state, change_ids=(*state.change_ids, made.entry_id), turn_ids=turn_ids)
        return None if state.is_empty else state

    def _after_revert(self, state: Unreviewed, event: TakenBack) -> Unreviewed | None:
        for change in event.changes:
            before, after = self._sides(change)
            if (followed := state.after_user(before)) is None:
                return None
            # A file that is removed to be written anew keeps its hunks in between.
            is_replaced = after is None and change is not event.changes[-1]
            turn_id = followed.turn_ids[-1] if is_replaced else None
            state = _after_change(followed, change, after, f"{event.entry_id} {change.path}", turn_id)
        turn_ids = tuple(turn for turn in state.turn_ids if turn not in event.undone_turns)
        state = replace(state, hunks=tuple(hunks.without_turns(state.hunks, event.undone_turns)), turn_ids=turn_ids)
        return state if turn_ids and not state.is_empty else None

    def _after_keep(self, state: Unreviewed, kept: KeptHunks) -> Unreviewed | None:
        if kept.text is None:
            return None
        followed = state.after_user(Version(self._snapshots.get(kept.text).decode(errors="replace")))
        lines = set(kept.lines)
        return followed and followed.with_hunks([h for h in followed.hunks if (h.start, h.end) not in lines])

    def _sides(self, change: FileChange) -> tuple[Version | None, Version | None]:
        return (
            stored_version(self._snapshots, change, change.before),
            stored_version(self._snapshots, change, change.after),
        )


def _after_change(
    state: Unreviewed, change: FileChange, after: Version | None, seed: str, turn_id: str | None
) -> Unreviewed:
    original = state.original
    is_text = state.is_text and all(version is None or version.text is not None for version in (original, after))
    followed = hunks.follow_agent(state.hunks, state.lines, _lines(after), seed, turn_id) if is_text else []
    differs = bool(is_text and original and after and original.equals(after) and not _is_identical(original, after))
    return replace(
        state,
        latest=after,
        hunks=tuple(followed),
        is_text=is_text,
        changes=(*state.changes, change),
        differs_outside_lines=differs,
    )


def _is_identical(first: Version, second: Version) -> bool:
    return first.text == second.text and (first.data is None or second.data is None or first.data == second.data)


def _lines(version: Version | None) -> list[str]:
    return lines_of(version.text if version else None)
