"""One model call: make room, send the view, stream the reply, record it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api import events
from zagent_lsp.base.messages import NO_USAGE, AssistantMessage, Usage
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.engine import ContextEngine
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
from zagent_lsp.ports.session import SessionHandle


class Response(NamedTuple):
    reply: Reply
    notes: Sequence[Note]
    """Why a part of a reply in text mode was not acted on."""


@dataclass(frozen=True, slots=True)
class ModelCaller:
    """Gets the model's next reply. If the provider finds the request too large, it shrinks the view and tries again."""

    _session: SessionHandle
    _recorder: Recorder
    _models: ModelClient
    _extensions: Extensions
    _context: ContextBuilder
    _engine: ContextEngine

    async def query(self, on_cut_short: Callable[[str], None]) -> Response:
        """`on_cut_short` is given the text of a reply that is logged unfinished."""
        if calls := tuple(call for extension in self._extensions for call in extension.opening_calls(self._session)):
            message = AssistantMessage(tool_calls=calls)
            self._recorder.history.append(AssistantEntry(message, origin="system"))
            return Response(Reply(message, None, {}), ())
        rejections = 0
        while True:
            model = await self._models.connect()
            await self._models.warm_up.wait(model)
            try:
                async with self._engine.step():
                    return await self._call(model, on_cut_short)
            except ToolsUnsupportedError:
                await self._switch_to_text_mode()
            except ModelError as error:
                rejections += 1
                if rejections > self._allowed_retries(error) or not await self._engine.recover(error):
                    raise

    def _allowed_retries(self, error: ModelError) -> int:
        """An unexplained rejection may be an overflow too, so it is retried once with a smaller view."""
        if error.kind == "overflow":
            return self._session.settings.context.max_attempts
        return 1 if error.unexplained else 0

    async def _switch_to_text_mode(self) -> None:
        await self._models.connect()
        await self._extensions.prepare()
        await self._context.refresh(new_turn=True)

    async def _call(self, model: Model, on_cut_short: Callable[[str], None]) -> Response:
        history, specs, listener = self._recorder.history, self._extensions.specs, _Streamer(self._recorder)
        purpose: Purpose = "subagent" if self._session.depth else "turn"
        request = ModelRequest(history.view.messages(), specs, purpose, used_call_ids=history.state.call_ids)
        try:
            reply, notes = await self._interpret(await model.complete(request, listener))
        except (anyio.get_cancelled_exc_class(), ModelError) as error:
            # These may be tried again, and a request cannot end on the model's own words.
            if isinstance(error, ModelError) and (error.kind == "overflow" or error.unexplained) and listener.said:
                listener.retry(1, 0, error.kind, str(error))
            if listener.said.strip():
                partial = AssistantMessage(clean_text(listener.said))
                history.append(AssistantEntry(partial, interrupted=True, origin="model"))
                on_cut_short(partial.text)
            raise
        setup = history.state.setup
        if setup is None or (setup.profile, setup.tools) != (reply.profile, specs):
            history.append(SetupEntry(reply.profile, specs, origin="system"))
        history.append(AssistantEntry(reply.message, reply.usage, origin="model"))
        if reply.usage:
            self._recorder.count_usage(reply.usage)
        self._report_usage(reply.usage or NO_USAGE)
        return Response(reply, notes)

    async def _interpret(self, reply: Reply) -> Response:
        """In text mode, reads the tool calls from the reply's text."""
        if not reply.message.tool_calls:
            for extension in self._extensions:
                if found := await extension.interpret(reply, self._session):
                    message = replace(reply.message, tool_calls=found.calls, calls_in_text=True)
                    return Response(replace(reply, message=message), found.notes)
        return Response(reply, ())

    def _report_usage(self, usage: Usage) -> None:
        recorder, window = self._recorder, self._session.window
        tokens = max(self._engine.tokens, min(usage.input_tokens, window))
        recorder.publish(events.UsageReported(usage, recorder.turn_usage, recorder.history.state.usage, tokens, window))


class _Streamer(ModelListener):
    """Publishes a reply as it arrives, and keeps its text in case it is cut short."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._texts: list[str] = []

    @property
    def said(self) -> str:
        return "".join(self._texts)

    def text(self, delta: str) -> None:
        self._texts.append(delta)
        self._recorder.publish(events.TextDelta(delta))

    def reasoning(self, delta: str) -> None:
        self._recorder.publish(events.ReasoningDelta(delta))

    def retry(self, attempt: int, delay: float, kind: ErrorKind, message: str) -> None:
        self._texts.clear()
        self._recorder.publish(events.ModelRetry(attempt, int(delay * 1000), kind, message))

    def warning(self, message: str) -> None:
        self._recorder.warn(message)
