"""One model call: make room, send the view, stream the reply, record it."""

import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from zagent_lsp.agent.core import SessionCore
from zagent_lsp.api import events
from zagent_lsp.base.messages import NO_USAGE, AssistantMessage
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.entries import AssistantEntry, SetupEntry
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.model import (
    ErrorKind,
    Model,
    ModelError,
    ModelListener,
    ModelRequest,
    Purpose,
    Reply,
    ToolsUnsupportedError,
)

CALL_MARKUP = re.compile(r"\s*(<tool_call>|<function[= ]|<\|tool_calls?_?|\[TOOL_CALLS\]|<｜tool▁call)")
CLOSING_CALL = re.compile(r"^(<tool_call>|<function[= ])", re.MULTILINE)
JSON_CALL = re.compile(r'\[?\s*\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters)"\s*:.*[}\]]', re.DOTALL)
CALL_ENDS = ("</tool_call>", "</function>")


class Response(NamedTuple):
    reply: Reply
    notes: Sequence[Note]
    """Why a part of a reply in text mode was not acted on."""


async def ask_model(core: SessionCore, cut_short: Callable[[str], None]) -> Response:
    """`cut_short` is given the text of a reply that is logged unfinished."""
    if calls := tuple(call for extension in core.kit.extensions for call in extension.opening_calls(core)):
        message = AssistantMessage(tool_calls=calls)
        core.history.append(AssistantEntry(message, origin="system"))
        return Response(Reply(message, None, {}), ())
    rejections = 0
    while True:
        model = await core.connect()
        await core.warm_up.wait(model)
        try:
            async with core.engine.step():
                return await _call(core, model, cut_short)
        except ToolsUnsupportedError:
            await core.connect()
            await core.equip()
            await core.refresh_sections(new_turn=True)
        except ModelError as error:
            rejections += 1
            # A rejection in no known wording earns one try with a smaller view.
            tries = core.settings.context.max_attempts if error.kind == "overflow" else int(error.unexplained)
            if rejections > tries or not await core.engine.recover(error):
                raise


def said_nothing(message: AssistantMessage, tools: Container[str]) -> bool:
    """It only thought, or wrote a call as text where a real one belongs. Quoted markup does not count."""
    if message.tool_calls:
        return False
    text = message.text.strip()
    if bare := JSON_CALL.fullmatch(text):
        return bare[1] in tools
    ends_in_call = text.endswith(CALL_ENDS) and CLOSING_CALL.search(text) is not None
    return not text or ends_in_call or CALL_MARKUP.match(text) is not None


async def _call(core: SessionCore, model: Model, cut_short: Callable[[str], None]) -> Response:
    history, specs, listener = core.history, core.specs, _Streamer(core)
    purpose: Purpose = "subagent" if core.subagent else "turn"
    request = ModelRequest(history.view.messages(), specs, purpose, used_call_ids=history.state.call_ids)
    try:
        reply, notes = await _interpret(core, await model.complete(request, listener))
    except (anyio.get_cancelled_exc_class(), ModelError) as error:
        # These may be tried again, and a request cannot end on the model's own words.
        if isinstance(error, ModelError) and (error.kind == "overflow" or error.unexplained) and listener.said:
            listener.retry(1, 0, error.kind, str(error))
        if listener.said.strip():
            partial = AssistantMessage(clean_text(listener.said))
            history.append(AssistantEntry(partial, interrupted=True, origin="model"))
            cut_short(partial.text)
        raise
    setup = history.state.setup
    if setup is None or (setup.profile, setup.tools) != (reply.profile, specs):
        history.append(SetupEntry(reply.profile, specs, origin="system"))
    history.append(AssistantEntry(reply.message, reply.usage, origin="model"))
    usage = reply.usage or NO_USAGE
    if reply.usage:
        core.count_usage(usage)
    tokens = max(core.engine.tokens, min(usage.input_tokens, core.window))
    core.publish(events.UsageReported(usage, core.turn_usage, history.state.usage, tokens, core.window))
    return Response(reply, notes)


async def _interpret(core: SessionCore, reply: Reply) -> Response:
    if not reply.message.tool_calls:
        for extension in core.kit.extensions:
            if found := await extension.interpret(reply, core):
                message = replace(reply.message, tool_calls=found.calls, calls_in_text=True)
                return Response(replace(reply, message=message), found.notes)
    return Response(reply, ())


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
