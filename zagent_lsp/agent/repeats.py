"""Notices a model that goes round in circles, with failing calls or with calls that work and get it nowhere."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from zagent_lsp.agent.tool_call import ToolCallRun
from zagent_lsp.ports.tool import COMMENTARY

WARN_AFTER, STOP_AFTER = 3, 5
DURATION = re.compile(r"(?=[\dd])(?:(?<!\d)\d+\.\d+ ?m?s\b|\b\d+ ?ms\b|duration_ms:? [\d.]+)")
"""Test runners print how long they took, which would make every run look new.

It runs over every result: the lookahead halves its cost, and the lookbehind keeps it linear in a run of digits.
"""
WAITS = re.compile(r"\bsleep\s")


class Repeats(NamedTuple):
    """How often the most repeated call of a step has now been made."""

    failed: int
    """With nothing changed in between that could help it."""
    unchanged: int
    """With the same result, and with no new call or result in between."""


class RepeatTracker:
    """Counts repeated calls over the steps of one turn."""

    def __init__(self) -> None:
        self._failures: Counter[int] = Counter()
        self._known_outcomes: set[int] = set()
        self._since_new_outcome: Counter[int] = Counter()

    def reset(self) -> None:
        self._failures.clear()
        self._known_outcomes.clear()
        self._since_new_outcome.clear()

    def count(self, calls: Sequence[ToolCallRun]) -> Repeats:
        calls = [call for call in calls if not _is_polling(call)]
        return Repeats(self._count_failures(calls), self._count_unchanged(calls))

    def _count_failures(self, calls: Sequence[ToolCallRun]) -> int:
        failed = {_identity(call) for call in calls if call.result and call.result.is_error}
        worked = [call for call in calls if call.result and not call.result.is_error]
        # Reading the file again between two tries of the same edit is still the same loop.
        if any(not call.traits.read_only for call in worked):
            self._failures.clear()
        for call in worked:
            self._failures.pop(_identity(call), None)
        self._failures.update(failed)
        return max((self._failures[identity] for identity in failed), default=0)

    def _count_unchanged(self, calls: Sequence[ToolCallRun]) -> int:
        """A cycle of any length brings no new outcome, so each of its calls is counted once a round."""
        outcomes = {hash((_identity(call), DURATION.sub("", call.result.text))) for call in calls if call.result}
        if not outcomes <= self._known_outcomes:
            self._known_outcomes |= outcomes
            self._since_new_outcome.clear()
        self._since_new_outcome.update(outcomes)
        return max((self._since_new_outcome[outcome] for outcome in outcomes), default=0)


def _arguments(call: ToolCallRun) -> dict[str, Any]:
    try:
        return msgspec.json.decode(call.request.arguments, type=dict[str, Any])
    except (msgspec.MsgspecError, RecursionError):
        return {"unreadable": call.request.arguments}


def _identity(call: ToolCallRun) -> int:
    """The order of the arguments and the model's commentary make no difference."""
    arguments = {key: value for key, value in _arguments(call).items() if key not in COMMENTARY}
    return hash((call.name, msgspec.json.encode(arguments, order="sorted")))


def _is_polling(call: ToolCallRun) -> bool:
    """Waiting for something is no loop."""
    if call.name == "Bash":
        return WAITS.search(call.request.arguments) is not None
    task = call.session.tasks.get(str(_arguments(call).get("task_id", "")))
    return task is not None and task.outcome is None
