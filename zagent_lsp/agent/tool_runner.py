"""Runs the tool calls of one step as the scheduler allows, and records their results in the model's order."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from zagent_lsp.agent.edit_batch import batches_of
from zagent_lsp.agent.tool_call import ToolCallRun, ToolEnvironment
from zagent_lsp.base.messages import ToolMessage
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.context.meter import characters_within
from zagent_lsp.history.entries import ResultEntry
from zagent_lsp.ports.model import Reply
from zagent_lsp.ports.tool import ToolResult
from zagent_lsp.scheduler import Item, run_scheduled


@dataclass(frozen=True, slots=True)
class ToolRunner:
    """Runs the calls of a reply, and then lets the extensions react to their results."""

    _environment: ToolEnvironment
    _engine: ContextEngine

    async def run(self, reply: Reply) -> Sequence[ToolCallRun]:
        """Every call gets a result in the log, even if this is cancelled."""
        calls = [ToolCallRun(self._environment, call, cut_off=reply.cut_off) for call in reply.message.tool_calls]
        await self._run_and_record(calls, in_text_mode=reply.message.calls_in_text)
        await self._notify_extensions(calls)
        return calls

    async def _run_and_record(self, calls: Sequence[ToolCallRun], *, in_text_mode: bool) -> None:
        recorder, models = self._environment.recorder, self._environment.models
        by_id, unrecorded = {call.call_id: call for call in calls}, deque(calls)
        approvals, session = self._environment.approvals, self._environment.session
        batches = batches_of(calls, approvals, session.cwd) if approvals.support.batches else {}

        def record_finished() -> None:
            while unrecorded and (result := unrecorded[0].result):
                recorder.history.append(_entry_of(unrecorded.popleft(), result, models.budget.result_cap))

        async def run_call(call_id: str) -> None:
            if call_id in batches and all(call.halt is None for call in calls):
                await batches[call_id].decide()
            # In text mode a command checks the edits before it, and would only mislead if one of them was not made.
            if in_text_mode and by_id[call_id].name == "Bash" and any(map(_is_failed_edit, calls)):
                by_id[call_id].abandon()
            elif all(call.halt is None for call in calls):
                await by_id[call_id].run()
                record_finished()

        try:
            items = [Item(call.call_id, call.traits) for call in calls]
            await run_scheduled(items, run_call, session.settings.tools.max_concurrency)
        finally:
            for call in unrecorded:
                call.abandon()
            record_finished()
            recorder.add_notes(dict.fromkeys(note for call in calls for note in call.notes))
            self._engine.cap_batch()

    async def _notify_extensions(self, calls: Sequence[ToolCallRun]) -> None:
        session, recorder = self._environment.session, self._environment.recorder
        paths = [path for call in calls for path in call.paths]
        results = [
            ToolMessage(call.call_id, call.name, call.result.text, call.result.is_error)
            for call in calls
            if call.result
        ]
        # An extension must not urge the model on where the user or a rule has refused.
        refused = any(call.denied for call in calls)
        for extension in self._environment.extensions:
            if paths:
                recorder.add_notes(await extension.on_paths(paths, session))
            if results and not refused:
                recorder.add_notes(await extension.on_results(results, session))


def _is_failed_edit(call: ToolCallRun) -> bool:
    return call.result is not None and call.result.is_error and call.name in ("Write", "Edit", "MultiEdit")


def _entry_of(call: ToolCallRun, result: ToolResult, cap: int) -> ResultEntry:
    return ResultEntry(
        call.call_id,
        call.request.name,
        result.text,
        result.is_error,
        result.images,
        shown=characters_within(result.text, cap),
        title=call.title,
        diff=result.diff,
        denied=call.denied,
        duration_ms=call.duration_ms,
        input=call.changed_input,
        origin="tool",
    )
