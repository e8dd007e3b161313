"""One model call: make room, send the view, stream the reply, record it."""

import re

import anyio

from zagent_lsp.events import payloads as events
from zagent_lsp.history.entries import AssistantEntry, SetupEntry
from zagent_lsp.messages import NO_USAGE, AssistantMessage, clean_text
from zagent_lsp.ports.model import ErrorKind, Model, ModelError, ModelListener, ModelRequest, Purpose, Reply
from zagent_lsp.runtime.core import SessionCore

CALL_MARKUP = re.compile(r"\s*(<tool_call>|<function[= ]|<\|tool_calls?_?|\[TOOL_CALLS\]|<｜tool▁call)")


async def ask_model(core: SessionCore) -> Reply:
    rejections = 0
    while True:
        model = await core.connect()
        try:
            async with core.engine.step():
                return await _call(core, model)
        except ModelError as error:
            rejections += 1
            # A rejection in no known wording earns one try with a smaller view.
            tries = core.settings.context.max_attempts if error.kind == "overflow" else int(error.unexplained)
            if rejections > tries or not await core.engine.recover(error):
                raise


def said_nothing(message: AssistantMessage) -> bool:
    """It only thought, or wrote a call as text where a real one belongs. Quoted markup does not count."""
    return not message.tool_calls and (not message.text.strip() or CALL_MARKUP.match(message.text) is not None)


async def _call(core: SessionCore, model: Model) -> Reply:
    history, specs, listener = core.history, core.specs, _Streamer(core)
    purpose: Purpose = "subagent" if core.parentage else "turn"
    request = ModelRequest(history.view.messages(), specs, purpose, used_call_ids=history.ledger.call_ids)
    try:
        reply = await model.complete(request, listener)
    except (anyio.get_cancelled_exc_class(), ModelError) as error:
        if isinstance(error, ModelError) and error.kind == "overflow" and listener.said:
            listener.retry(1, 0, "overflow", str(error))
        if listener.said.strip():
            partial = AssistantMessage(clean_text(listener.said))
            history.append(AssistantEntry(partial, interrupted=True, origin="model"))
        raise
    setup = history.ledger.setup
    if setup is None or (setup.profile, setup.tools) != (reply.profile, specs):
        history.append(SetupEntry(reply.profile, specs, origin="system"))
    history.append(AssistantEntry(reply.message, reply.usage, origin="model"))
    usage = reply.usage or NO_USAGE
    if reply.usage:
        core.count_usage(usage)
    tokens = max(core.engine.tokens, min(usage.input_tokens, core.window))
    core.publish(events.UsageReported(usage, core.turn_usage, history.ledger.usage, tokens, core.window))
    return reply


class _Streamer(ModelListener):
    def __init__(self, core: SessionCore) -> None:
        self._core = core
        self._texts: list[str] = []

    @property
    def said(self) -> str:
        return "".join(self._texts)

    def text(self, delta: str) -> None:
        self._texts.append(delta)
        self._core.publish(events.TextDelta(delta))

    def reasoning(self, delta: str) -> None:
        self._core.publish(events.ReasoningDelta(delta))

    def retry(self, attempt: int, delay: float, kind: ErrorKind, message: str) -> None:
        self._texts.clear()
        self._core.publish(events.ModelRetry(attempt, int(delay * 1000), kind, message))

    def warning(self, message: str) -> None:
        self._core.publish(events.Warned(message))
