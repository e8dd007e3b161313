"""Puts into words what an undo of some turns cannot take back."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from zagent_lsp.api.wording import inline_code
from zagent_lsp.history.entries import Entry, FactEntry
from zagent_lsp.ports.facts import Gap, NotCovered

MAX_NAMED_PATHS = 8
REASONS: dict[Gap, str] = {
    "ignored": "{}: ignored by git",
    "too_large": "{}: over the size limit for a file",
    "too_many": "{}: too much was changed at once",
    "no_copy": "{}: no copy could be kept",
    "moved_in": "{}: moved in from where no copy is kept",
    "case": "{}: the new case of the name",
    "git": "{}: git's own state, such as commits, branches and the index",
    "declined": "whatever commands changed in {}, which is not watched",
    "background": "whatever a background task changed after its first minutes",
    "cut_off": "whatever {} changed: the session was cut off while that ran",
    "turned_off": "whatever commands changed, since snapshots.commands is off",
    "unseen": "whatever commands changed outside the workspace, or deep inside an ignored folder",
}


def not_covered(entries: Iterable[Entry], turn_ids: Collection[str], name: Callable[[Path], str]) -> tuple[str, ...]:
    """A later turn that was cut off counts too: it may have no logged change, and so an undo passes over it."""
    gaps: dict[Gap, list[NotCovered]] = {}
    has_begun = False
    for entry in entries:
        has_begun = has_begun or entry.turn_id in turn_ids
        match entry:
            case FactEntry(fact=NotCovered() as fact) if entry.turn_id in turn_ids or (
                has_begun and fact.gap == "cut_off"
            ):
                gaps.setdefault(fact.gap, []).append(fact)
    return tuple(reason.format(_names(gaps[gap], name)) for gap, reason in REASONS.items() if gap in gaps)


def _names(facts: Collection[NotCovered], name: Callable[[Path], str]) -> str:
    if commands := [inline_code(fact.command) if fact.command else "a hook" for fact in facts if fact.gap == "cut_off"]:
        return ", ".join(list(dict.fromkeys(commands))[-MAX_NAMED_PATHS:])
    paths = sorted({path for fact in facts for path in fact.paths})
    names = [path if (shown := name(Path(path))) == "." else shown for path in paths[:MAX_NAMED_PATHS]]
    more = len(paths) - len(names) + sum(fact.count - len(fact.paths) for fact in facts)
    return ", ".join(names) + (f" and {more:,} more" if more else "")
