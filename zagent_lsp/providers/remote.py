"""A model at an endpoint: one whole reply for each request, through retries, or an error that says what to do."""

import asyncio
import hashlib
import logging
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import anyio
import anyio.to_thread
import msgspec
from msgspec.structs import replace

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import AssistantMessage, Message, ToolSpec, Usage, UserMessage
from zagent_lsp.ports.model import (
    Limits,
    ModelError,
    ModelListener,
    ModelRequest,
    Reply,
    ToolsUnsupportedError,
)
from zagent_lsp.providers.connection import Connection
from zagent_lsp.providers.defaults import default_profile
from zagent_lsp.providers.discovery import HOW_TO_RAISE, ServerInfo, discover, server_warnings
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.errors import MAX_MESSAGE_CHARACTERS, ProviderError
from zagent_lsp.providers.lessons import Lesson, LessonStore, apply_lessons
from zagent_lsp.providers.presets import LOCAL
from zagent_lsp.providers.prices import PriceEntry, may_have_price
from zagent_lsp.providers.profile import RequestProfile, SerializationCache, digest
from zagent_lsp.providers.quirks import Negotiation
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.render import WIRES, RenderedRequest, render
from zagent_lsp.providers.runaway import RunawayError, RunawayWatch
from zagent_lsp.providers.stream import read_stream
from zagent_lsp.providers.thinking import stamped

logger = logging.getLogger(__name__)

FIRST_DELAY, MAX_DELAY_SECONDS = 0.5, 30.0
MAX_RETRY_AFTER_SECONDS = 300
SLOW_SECONDS = 30
NO_TOOLS = re.compile(r"does not support tools|tools param requires --jinja|--enable-auto-tool-choice")
"""How Ollama, llama.cpp and vLLM refuse tool schemas."""
MAX_RESERVED_TOKENS = 16_000
"""Of the window, for a reply whose limit the user has not set. Few replies come near a model's own limit."""
TRUNCATED_BELOW = 1 / 9
"""Tokens for each character sent, a CJK one counting as two. No tokenizer gives fewer."""


class RemoteModel:
    """The `Model` that is reached over HTTP. It retries, and adapts its requests to what the server accepts."""

    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str], store: LessonStore) -> None:
        self.endpoint = endpoint
        self.name = endpoint.label
        self.source = hashlib.sha256(f"{endpoint.api} {endpoint.address} {endpoint.model}".encode()).hexdigest()[:12]
        self.notices: list[str] = []
        self.connection = Connection(endpoint, environ)
        self._store = store
        self._wire = WIRES[endpoint.api]
        self._serialized: SerializationCache[Any] = SerializationCache()
        self._price_entry: PriceEntry | None = None
        self._discovering = anyio.Lock()
        self._is_discovered = self._rediscovered = self._warned_of_truncation = False
        self._set_server_info(ServerInfo())

    @property
    def lessons(self) -> list[Lesson]:
        """Those that hold now."""
        records = self._store.records
        return [record.lesson for record in records if (record.source, record.basis) == (self.source, self._basis)]

    @property
    def learnt_window(self) -> int | None:
        return min((lesson.limit for lesson in self.lessons if lesson.kind == "window"), default=None)

    @property
    def input_limit(self) -> int | None:
        return self._price_entry.input_limit if self._price_entry else None

    def learn_window(self, window: int) -> None:
        self._learn(Lesson("window", limit=window), "A request was too long.")

    async def limits(self) -> Limits:
        await self._refresh()
        server, profile = self._server_info, self._profile()
        reserved = profile.max_tokens
        if reserved and not self.endpoint.max_output_tokens:
            reserved = min(reserved, MAX_RESERVED_TOKENS)
        return Limits(
            self.endpoint.table.window or self._default_window(),
            reserved,
            images="no_images" not in profile.quirks,
            single_slot=server.single_slot,
            label=self.name,
            model_id=self.endpoint.model,
            text_mode=profile.text_mode,
            is_local=self.endpoint.is_loopback or server.server in LOCAL,
            warms_up=server.runs_model_itself and self.endpoint.is_private,
        )

    async def complete(self, request: ModelRequest, listener: ModelListener) -> Reply:
        await self.connection.open()
        await self._refresh()
        negotiation, retries = Negotiation(request.tools), 0
        while True:
            profile = apply_lessons(self._profile(request.tools), negotiation.lessons, request.tools)
            rendered = render(profile, request.messages, request.tools, self._serialized)
            reader = self._wire.reader(RunawayWatch(listener) if profile.text_mode else listener)
            try:
                reply = await self._attempt(rendered, reader, request, listener)
            except ProviderError as error:
                logger.debug("%s: %s error, HTTP %s", self.name, error.kind, error.status)
                reason = self._redact(str(error))
                if self.endpoint.table.tool_calls == "auto" and not profile.text_mode and NO_TOOLS.search(reason):
                    await self._keep({Lesson("text"): reason}, listener)
                    raise ToolsUnsupportedError("fatal", reason) from None
                if negotiation.adapt(rendered, error):
                    if reader.has_output:
                        listener.retry(retries + 1, 0, error.kind, reason)
                    continue
                # A caller that makes its own attempts would spend them all before the provider is ready.
                has_retry_after = error.kind == "rate_limit" and error.retry_after
                delay = self._delay(error, retries) if request.retry or has_retry_after else None
                if delay is None:
                    raise self._failure(error, reason) from None
                retries += 1
                listener.retry(retries, delay, error.kind, reason)
            else:
                await self._keep(negotiation.lessons, listener)
                return reply
            await anyio.sleep(delay)

    async def warm_up(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        # A template needs a user's message at the end. All before it is what the real request will begin with.
        prompt = [*messages, UserMessage(".")]
        profile = self._profile(tools)
        profile = replace(profile, max_tokens=1, extra_body=_without_output_limit(profile.extra_body))
        with suppress(ProviderError, UserError):
            await self.connection.open()
            body = render(profile, prompt, tools, self._serialized).body
            response = self.connection.post(self._wire.path, body, "warmup")
            reader = self._wire.reader(ModelListener())
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=lambda: None)

    def _profile(self, tools: Sequence[ToolSpec] = ()) -> RequestProfile:
        return apply_lessons(self._default_profile, self.lessons, tools)

    def _default_window(self) -> int | None:
        window = self._server_info.window or (self._price_entry.window if self._price_entry else None)
        return min(filter(None, (window, self.input_limit)), default=None)

    async def _attempt(
        self, rendered: RenderedRequest, reader: Reader, request: ModelRequest, listener: ModelListener
    ) -> Reply:
        profile, size = rendered.profile, len(rendered.body)
        logger.debug("%s: %s request of %d bytes, quirks %s", self.name, request.purpose, size, profile.quirks)
        slow = asyncio.create_task(self._warn_when_slow(listener))
        try:
            response = self.connection.post(self._wire.path, rendered.body, request.purpose)
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=slow.cancel)
            message = stamped(reader.message(profile.source, request.used_call_ids), rendered.prefix)
        except RunawayError as runaway:
            listener.warning(f"{self.name} began to repeat itself, so its reply was stopped there.")
            message = AssistantMessage(runaway.text, source=profile.source)
        except RecursionError:
            raise ProviderError("fatal", "The reply is nested too deeply to be real.") from None
        finally:
            slow.cancel()
        usage = reader.usage
        if usage and usage.cost is None and self._price_entry:
            usage = replace(usage, cost=self._price_entry.cost(usage))
        logger.debug("%s: reply with %d calls, cut off: %s, %s", self.name, len(reader.calls), reader.cut_off, usage)
        await self._check_window(request, size, usage, listener)
        return Reply(message, usage, msgspec.json.decode(msgspec.json.encode(profile)), reader.cut_off)

    async def _warn_when_slow(self, listener: ModelListener) -> None:
        await asyncio.sleep(SLOW_SECONDS)
        listener.warning(f"Still waiting for {self.name}, which has taken over {SLOW_SECONDS} s to answer.")

    async def _keep(self, lessons: Mapping[Lesson, str], listener: ModelListener) -> None:
        """Stores the changes that made a request pass, and tells the user of those that cost something."""
        for lesson, reason in lessons.items():
            if lesson not in self.lessons:
                self._learn(lesson, self._redact(reason))
                if lesson.is_loss:
                    listener.warning(f"{self.name} {lesson.describe()}.")
        await self._store.sync()

    def _learn(self, lesson: Lesson, reason: str) -> None:
        self._store.add(lesson, model=self.name, source=self.source, basis=self._basis, reason=reason)

    def _redact(self, message: str) -> str:
        return self.endpoint.redact(message)[:MAX_MESSAGE_CHARACTERS]

    def _delay(self, error: ProviderError, retries: int) -> float | None:
        limit = min(self.endpoint.table.max_retries, error.max_retries or 1 << 30)
        if error.kind not in ("transient", "rate_limit") or retries >= limit:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= MAX_RETRY_AFTER_SECONDS else None
        return min(MAX_DELAY_SECONDS, FIRST_DELAY * float(2 ** min(retries, 10))) * random.uniform(0.8, 1.2)

    def _failure(self, error: ProviderError, reason: str) -> ModelError:
        endpoint = self.endpoint
        wait = f"in {minutes:.0f} minutes" if (minutes := (error.retry_after or 0) / 60) > 1 else "later"
        hints = {
            "auth": f"The key was refused. {endpoint.key_hint}",
            "quota": "Check the account's credit and limits, or choose another model.",
            "rate_limit": f"Try again {wait}, or choose another model.",
            "output_reserve": "Lower max_output_tokens.",
        }
        hint = hints.get(error.kind, "")
        if error.status == 404 or 300 <= (error.status or 0) < 400:
            hint = f"Check the model's name ({endpoint.model}) and the base URL, which usually ends in /v1."
        elif error.status == 413 and error.kind == "fatal":
            hint = "Set context.window below this provider's limit for one request."
        elif NO_TOOLS.search(reason):
            hint = 'Set tool_calls = "text" in the table of this model, or choose one that can call tools.'
        status = f" (HTTP {error.status})" if error.status else ""
        return ModelError(
            error.kind,
            f"{self.name} at {endpoint.address}{status}: {reason.rstrip('.')}. {hint}".strip(),
            window=error.window,
            prompt_tokens=error.prompt_tokens,
            unexplained=error.unexplained,
        )

    async def _refresh(self) -> None:
        if not self._is_discovered:
            await self._discover()
        await self._store.sync()

    async def _discover(self) -> None:
        async with self._discovering:
            if not self._is_discovered:
                server = await discover(self.endpoint, self.connection)
                if may_have_price(self.endpoint, server.server):
                    self._price_entry = await anyio.to_thread.run_sync(
                        PriceEntry, self.endpoint, abandon_on_cancel=True
                    )
                self.notices += server_warnings(server, self.name, self.endpoint.table.tool_calls)
                self._set_server_info(server)
                self._is_discovered = True
                logger.debug("%s at %s: %s", self.name, self.endpoint.address, server)

    def _set_server_info(self, server: ServerInfo) -> None:
        self._server_info = server
        self._default_profile = default_profile(self.endpoint, self.source, server)
        self._basis = digest([self._default_profile, self.endpoint.table, server.window, server.tools])

    async def _check_window(
        self, request: ModelRequest, body_bytes: int, usage: Usage | None, listener: ModelListener
    ) -> None:
        server_info = self._server_info
        # These may load a model on first use, and only then say what window it has.
        if server_info.server in ("ollama", "lmstudio", "llamacpp") and not (server_info.window or self._rediscovered):
            self._rediscovered = True
            self._set_server_info(await discover(self.endpoint, self.connection))
            for note in server_warnings(replace(self._server_info, tools=None), self.name):
                listener.warning(note)
        if not usage or usage.input_tokens < 1000 or self._warned_of_truncation:
            return
        read = usage.input_tokens + usage.cached_tokens
        # The body is never shorter than its text, so its size spares nearly every step the count.
        if read < body_bytes * TRUNCATED_BELOW:
            characters = sum(_width(message.text) for message in request.messages)
            if read < characters * TRUNCATED_BELOW:
                self._warned_of_truncation = True
                listener.warning(
                    f"{self.name} read only {usage.input_tokens:,} of about {characters // 4:,} tokens: the server "
                    f"truncates the prompt in silence. {HOW_TO_RAISE[server_info.server]}"
                )


def _without_output_limit(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
    return {name: value for name, value in extra_body.items() if name not in limits}


def _width(text: str) -> int:
    return len(text) if text.isascii() else (len(text) + len(text.encode(errors="replace"))) // 2
