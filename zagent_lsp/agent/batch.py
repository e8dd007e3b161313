"""The tool calls of one step. They run as the scheduler allows, and are recorded in the model's order."""

from collections import deque
from collections.abc import Sequence

from zagent_lsp.agent.core import SessionCore
from zagent_lsp.agent.tool_call import ToolCallRun
from zagent_lsp.base.messages import ToolMessage
from zagent_lsp.context.meter import characters_within
from zagent_lsp.history.entries import ResultEntry
from zagent_lsp.ports.model import Reply
from zagent_lsp.ports.tool import ToolResult
from zagent_lsp.scheduler import Item, run_scheduled


async def run_batch(core: SessionCore, reply: Reply) -> Sequence[ToolCallRun]:
    calls = {each.id: ToolCallRun(core, each, cut_off=reply.cut_off) for each in reply.message.tool_calls}
    unrecorded = deque(calls.values())

    def record_finished() -> None:
        while unrecorded and (result := unrecorded[0].result):
            core.history.append(_entry_of(unrecorded.popleft(), result, core.budget.result_cap))

    async def run(call_id: str) -> None:
        # In text mode a command checks the edits before it, and would only mislead if one of them was not made.
        if reply.message.calls_in_text and calls[call_id].name == "Bash" and any(map(_is_failed_edit, calls.values())):
            calls[call_id].abandon()
        elif all(call.halt is None for call in calls.values()):
            await calls[call_id].run()
            record_finished()

    try:
        items = [Item(call.call_id, call.traits) for call in calls.values()]
        await run_scheduled(items, run, core.settings.tools.max_concurrency)
    finally:
        for call in unrecorded:
            call.abandon()
        record_finished()
        core.tell(dict.fromkeys(note for call in calls.values() for note in call.notes))
        core.engine.cap_batch()
    paths = [path for call in calls.values() for path in call.paths]
    results = [
        ToolMessage(call.call_id, call.name, call.result.text, call.result.is_error)
        for call in calls.values()
        if call.result
    ]
    # What the user or a rule has refused is not for an extension to urge on.
    refused = any(call.denied for call in calls.values())
    for extension in core.kit.extensions:
        core.tell(await extension.on_paths(paths, core) if paths else ())
        core.tell(await extension.on_results(results, core) if results and not refused else ())
    return list(calls.values())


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
        origin="tool",
    )
