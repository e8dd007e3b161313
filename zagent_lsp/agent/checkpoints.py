"""Rewind and undo. Each is one more entry in the log: nothing is erased."""

from collections.abc import Sequence
from typing import Literal

from zagent_lsp.agent.core import SessionCore
from zagent_lsp.api.events import RewindTriggered, TodosChanged
from zagent_lsp.api.results import ChangedFile, RewindScope
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.history.entries import RevertEntry, RewindEntry, entry_number
from zagent_lsp.history.state import Change
from zagent_lsp.history.view import active_branch
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.files import Reverted


async def rewind(core: SessionCore, turn_id: str, scope: RewindScope, *, dry_run: bool) -> Reverted:
    """Back to before that turn."""
    first = entry_number(_first_entry(core, turn_id))
    if scope != "files" and all(entry.turn_id != turn_id for entry in active_branch(core.history.entries)):
        raise UserError(f"Turn {turn_id} has already been rewound.")
    if not dry_run:
        await core.stop_subagents()
    since = [each for each in _unreverted(core) if entry_number(each.entry_id) >= first and scope != "conversation"]
    reverted = await _revert(core, since, dry_run=dry_run)
    if dry_run:
        return reverted
    if scope != "files":
        await core.engine.stop_compacting()
        core.history.append(RewindEntry(turn_id, origin="user"))
        core.inbox.follow_rewind()
        forget(core)
    _announce(core, turn_id, scope, reverted)
    return reverted


async def undo(core: SessionCore, turn_id: str | None, *, dry_run: bool) -> Reverted:
    """Takes back one turn's file changes; with no id, those of the last turn that has any."""
    buffer_state = _unreverted(core)
    turn_id = turn_id or next((each.turn_id for each in reversed(buffer_state) if each.turn_id), None)
    if turn_id is None:
        raise UserError("There is nothing to undo: no turn of this session has file changes that still stand.")
    _first_entry(core, turn_id)
    reverted = await _revert(core, [each for each in buffer_state if each.turn_id == turn_id], dry_run=dry_run)
    if not dry_run:
        _announce(core, turn_id, "undo", reverted)
    return reverted


async def changes(core: SessionCore, turn_id: str) -> Sequence[ChangedFile]:
    _first_entry(core, turn_id)
    return await core.files.compare([each.fact for each in core.history.state.changes if each.turn_id == turn_id])


def forget(core: SessionCore) -> None:
    """The conversation has lost its end, or all of itself."""
    core.files.forget()
    core.cross_boundary()
    core.publish(TodosChanged(core.history.view.carried.todos))


def _first_entry(core: SessionCore, turn_id: str) -> str:
    if turn_id not in core.history.state.turns:
        raise BadArgument(f"Unknown turn {turn_id[:80]!r}. The session's history has the ids of its turns.")
    return core.history.state.turns[turn_id]


def _unreverted(core: SessionCore) -> list[Change]:
    state = core.history.state
    return [each for each in state.changes if each.entry_id not in state.reverted]


async def _revert(core: SessionCore, chosen: Sequence[Change], *, dry_run: bool) -> Reverted:
    if not chosen:
        return Reverted((), ())
    reverted = await core.files.revert([each.fact for each in chosen], dry_run=dry_run)
    if not dry_run and (done := tuple(each.entry_id for each in chosen if each.fact.path not in reverted.conflicts)):
        core.history.append(RevertEntry(done, origin="user"))
        await core.files.before_disk_use(None)
    return reverted


def _announce(core: SessionCore, turn_id: str, scope: RewindScope | Literal["undo"], reverted: Reverted) -> None:
    if reverted.files and scope != "both":
        listed = ", ".join(reverted.files)
        core.tell([Note("undo", f"The user took back your changes to these files: {listed}", "editor")])
    core.publish(RewindTriggered(turn_id, scope, reverted.files, reverted.conflicts))
