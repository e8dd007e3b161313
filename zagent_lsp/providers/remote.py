"""A model at an endpoint: one whole reply for each request, through retries, or an error that says what to do."""

import asyncio
import hashlib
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
    Profile,
    Reply,
    ToolsUnsupportedError,
)
from zagent_lsp.providers.anthropic import DEFAULT_MAX_TOKENS
from zagent_lsp.providers.connection import Connection
from zagent_lsp.providers.discovery import HOW_TO_RAISE, ServerInfo, discover, server_warnings, text_mode_notice
from zagent_lsp.providers.endpoint import LOCAL, Endpoint
from zagent_lsp.providers.errors import MAX_MESSAGE_CHARACTERS, ProviderError
from zagent_lsp.providers.prices import PriceEntry, may_have_price
from zagent_lsp.providers.profile import RequestProfile, SerializationCache
from zagent_lsp.providers.quirks import learn
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.render import WIRES, render_body
from zagent_lsp.providers.runaway import RunawayError, RunawayWatch
from zagent_lsp.providers.stream import read_stream

FIRST_DELAY, MAX_DELAY_SECONDS = 0.5, 30.0
MAX_RETRY_AFTER_SECONDS = 300
SLOW_SECONDS = 30
NO_TOOLS = re.compile(r"does not support tools|tools param requires --jinja|--enable-auto-tool-choice")
"""How Ollama, llama.cpp and vLLM refuse tool schemas."""
PRESET_QUIRKS = {
    "openai": ("max_completion_tokens",),
    "azure": ("max_completion_tokens",),
    "mistral": ("short_ids", "bridge"),
}
LOST_FEATURES = {"no_images": "images", "no_effort": "reasoning effort"}
"""The quirks that cost the user something, and what."""
TRUNCATED_BELOW = 1 / 9
"""Tokens for each character sent, a CJK one counting as two. No tokenizer gives fewer."""


class RemoteModel:
    """The `Model` that is reached over HTTP. It retries, and adapts its requests to what the server accepts."""

    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str], notices: Sequence[str] = ()) -> None:
        self.endpoint = endpoint
        self.name = endpoint.label
        self.source = hashlib.sha256(f"{endpoint.api} {endpoint.address} {endpoint.model}".encode()).hexdigest()[:12]
        self.notices = list(notices)
        self.connection = Connection(endpoint, environ)
        self.server_info: ServerInfo | None = None
        self._wire = WIRES[endpoint.api]
        self._serialized: SerializationCache[Any] = SerializationCache()
        self._price_entry: PriceEntry | None = None
        self._discovering = anyio.Lock()
        self._warned_of_truncation = self._rediscovered = False
        output = endpoint.max_output_tokens or (DEFAULT_MAX_TOKENS if endpoint.api == "anthropic" else None)
        quirks = PRESET_QUIRKS.get(endpoint.preset, ())
        if endpoint.table.images is False:
            quirks += ("no_images",)
        self._profile = RequestProfile(
            endpoint.api, endpoint.model, self.source, output, None, endpoint.effort, endpoint.table.extra_body, quirks
        )
        self._profile = replace(self._profile, text_mode=endpoint.table.tool_calls == "text")

    async def limits(self) -> Limits:
        if self.server_info is None:
            await self._discover()
        server_info, table = self.server_info or ServerInfo(), self.endpoint.table
        window = table.window or server_info.window or (self._price_entry.window if self._price_entry else None)
        images = table.images or (server_info.images is not False and "no_images" not in self._profile.quirks)
        return Limits(
            window,
            self._profile.max_tokens,
            images,
            server_info.single_slot,
            label=self.name,
            model_id=self.endpoint.model,
            text_mode=self._profile.text_mode,
            is_local=self.endpoint.is_loopback or server_info.server in LOCAL,
            warms_up=server_info.runs_model_itself and self.endpoint.is_private,
        )

    def adopt(self, profile: Profile) -> None:
        try:
            logged, now = msgspec.convert(profile, RequestProfile), self._profile
        except msgspec.ValidationError:
            return
        if logged.source == now.source:
            quirks = dict.fromkeys((*logged.quirks, *now.quirks))
            if self.endpoint.table.images:
                quirks.pop("no_images", None)
            self._profile = replace(now, quirks=tuple(quirks))
            if logged.lowered_from and logged.lowered_from == now.max_tokens:
                self._profile = replace(self._profile, max_tokens=logged.max_tokens, lowered_from=logged.lowered_from)

    async def complete(self, request: ModelRequest, listener: ModelListener) -> Reply:
        await self.connection.open()
        retries = 0
        while True:
            profile = self._profile
            reader = self._wire.reader(RunawayWatch(listener) if profile.text_mode else listener)
            try:
                return await self._attempt(profile, reader, request, listener)
            except ProviderError as error:
                reason = self.endpoint.redact(str(error))[:MAX_MESSAGE_CHARACTERS]
                if self.endpoint.table.tool_calls == "auto" and not profile.text_mode and NO_TOOLS.search(reason):
                    self._profile = replace(self._profile, text_mode=True)
                    listener.warning(text_mode_notice(self.name))
                    raise ToolsUnsupportedError("fatal", reason) from None
                if self._learn(profile, error, request, listener):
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
            await anyio.sleep(delay)

    async def warm_up(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        # A template needs a user's message at the end. All before it is what the real request will begin with.
        prompt = [*messages, UserMessage(".")]
        profile = replace(self._profile, max_tokens=1, extra_body=_without_output_limit(self._profile.extra_body))
        with suppress(ProviderError, UserError):
            await self.connection.open()
            response = self.connection.post(
                self._wire.path, render_body(profile, prompt, tools, self._serialized), "warmup"
            )
            reader = self._wire.reader(ModelListener())
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=lambda: None)

    async def _attempt(
        self, profile: RequestProfile, reader: Reader, request: ModelRequest, listener: ModelListener
    ) -> Reply:
        content = render_body(profile, request.messages, request.tools, self._serialized)
        slow = asyncio.create_task(self._warn_when_slow(listener))
        try:
            response = self.connection.post(self._wire.path, content, request.purpose)
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=slow.cancel)
            message = reader.message(profile.source, request.used_call_ids)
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
        await self._check_window(request, len(content), usage, listener)
        return Reply(message, usage, msgspec.json.decode(msgspec.json.encode(profile)), reader.cut_off)

    async def _warn_when_slow(self, listener: ModelListener) -> None:
        await asyncio.sleep(SLOW_SECONDS)
        listener.warning(f"Still waiting for {self.name} to answer ({SLOW_SECONDS} s so far).")

    def _learn(
        self, tried: RequestProfile, error: ProviderError, request: ModelRequest, listener: ModelListener
    ) -> bool:
        learnt = learn(tried, error, request.tools)
        if learnt is None:
            return False
        quirk = learnt.quirks[-1] if learnt.quirks != tried.quirks else ""
        if quirk == "no_images" and not any(getattr(message, "images", ()) for message in request.messages):
            return False
        if self._profile is tried:
            self._profile = learnt
            if error.window and self.server_info:
                self.server_info = replace(self.server_info, window=error.window)
            if quirk.startswith("without:"):
                tool = quirk.removeprefix("without:")
                listener.warning(f"{self.name} rejects the schema of {tool}, so that tool is left out.")
            elif quirk in LOST_FEATURES:
                listener.warning(f"{self.name} takes no {LOST_FEATURES[quirk]}; going on without.")
        return True

    def _delay(self, error: ProviderError, retries: int) -> float | None:
        limit = min(self.endpoint.table.max_retries, error.max_retries or 1 << 30)
        if error.kind not in ("transient", "rate_limit") or retries >= limit:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= MAX_RETRY_AFTER_SECONDS else None
        return min(MAX_DELAY_SECONDS, FIRST_DELAY * float(2 ** min(retries, 10))) * random.uniform(0.8, 1.2)

    def _failure(self, error: ProviderError, reason: str) -> ModelError:
        endpoint = self.endpoint
        key = (
            f"Check the key in {endpoint.key_variable}."
            if endpoint.key
            else f"No key was sent: set {endpoint.key_variable or 'api_key_env in the table of this model'}."
        )
        wait = f"in {minutes:.0f} minutes" if (minutes := (error.retry_after or 0) / 60) > 1 else "later"
        hints = {
            "auth": f"The key was refused. {key}",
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

    async def _discover(self) -> None:
        async with self._discovering:
            if self.server_info is None:
                server_info = await discover(self.endpoint, self.connection)
                if may_have_price(self.endpoint, server_info.server):
                    self._price_entry = await anyio.to_thread.run_sync(
                        PriceEntry, self.endpoint, abandon_on_cancel=True
                    )
                self.notices += server_warnings(server_info, self.name, self.endpoint.table.tool_calls)
                if server_info.tools is False and self.endpoint.table.tool_calls == "auto":
                    self._profile = replace(self._profile, text_mode=True)
                self.server_info = server_info

    async def _check_window(
        self, request: ModelRequest, body_bytes: int, usage: Usage | None, listener: ModelListener
    ) -> None:
        server_info = self.server_info or ServerInfo()
        # These load a model on first use, and only then say what window it has.
        if server_info.server in ("ollama", "lmstudio") and server_info.window is None and not self._rediscovered:
            self._rediscovered = True
            self.server_info = await discover(self.endpoint, self.connection)
            for note in server_warnings(replace(self.server_info, tools=None), self.name):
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
