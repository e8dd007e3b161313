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
from zagent_lsp.providers.discovery import HOW_TO_RAISE, ServerInfo, advice, discover, text_mode_notice
from zagent_lsp.providers.endpoint import LOCAL, Endpoint
from zagent_lsp.providers.errors import MAX_MESSAGE_CHARACTERS, ProviderError
from zagent_lsp.providers.prices import Listing, may_be_listed
from zagent_lsp.providers.profile import RequestProfile, SerializationCache
from zagent_lsp.providers.quirks import learn
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.render import WIRES, render_body
from zagent_lsp.providers.runaway import RunawayError, RunawayWatch
from zagent_lsp.providers.stream import read_stream

FIRST_DELAY, MAX_DELAY_CHARACTERS = 0.5, 30.0
MAX_RETRY_AFTER_SECONDS = 300
SLOW_SECONDS = 30
NO_TOOLS = re.compile(r"does not support tools|tools param requires --jinja|--enable-auto-tool-choice")
"""How Ollama, llama.cpp and vLLM refuse tool schemas."""
PRESET_QUIRKS = {
    "openai": ("max_completion_tokens",),
    "azure": ("max_completion_tokens",),
    "mistral": ("short_ids", "bridge"),
}
LOSSES = {"no_images": "images", "no_effort": "reasoning effort"}
"""The quirks that cost the user something, and what."""
TRUNCATED_BELOW = 1 / 9
"""Tokens for each character sent, a CJK one counting as two. No tokenizer is so thrifty."""


class RemoteModel:
    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str], notices: Sequence[str] = ()) -> None:
        self.endpoint = endpoint
        self.name = endpoint.label
        self.source = hashlib.sha256(f"{endpoint.api} {endpoint.address} {endpoint.model}".encode()).hexdigest()[:12]
        self.notices = list(notices)
        self.connection = Connection(endpoint, environ)
        self.served: ServerInfo | None = None
        self._wire = WIRES[endpoint.api]
        self._once: SerializationCache[Any] = SerializationCache()
        self._listing: Listing | None = None
        self._discovering = anyio.Lock()
        self._warned_of_truncation = self._looked_again = False
        output = endpoint.max_output_tokens or (DEFAULT_MAX_TOKENS if endpoint.api == "anthropic" else None)
        quirks = PRESET_QUIRKS.get(endpoint.preset, ()) + ("no_images",) * (endpoint.table.images is False)
        self._profile = RequestProfile(
            endpoint.api, endpoint.model, self.source, output, None, endpoint.effort, endpoint.table.extra_body, quirks
        )
        self._profile = replace(self._profile, text_mode=endpoint.table.tool_calls == "text")

    async def limits(self) -> Limits:
        if self.served is None:
            await self._discover()
        served, table = self.served or ServerInfo(), self.endpoint.table
        window = table.window or served.window or (self._listing.window if self._listing else None)
        images = table.images or (served.images is not False and "no_images" not in self._profile.quirks)
        return Limits(
            window,
            self._profile.max_tokens,
            images,
            served.single_slot,
            label=self.name,
            model_id=self.endpoint.model,
            text_mode=self._profile.text_mode,
            is_local=self.endpoint.is_loopback or served.server in LOCAL,
            warms_up=served.runs_model_itself and self.endpoint.is_private,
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
            shape = self._profile
            reader = self._wire.reader(RunawayWatch(listener) if shape.text_mode else listener)
            try:
                return await self._attempt(shape, reader, request, listener)
            except ProviderError as rejection:
                said = self.endpoint.redact(str(rejection))[:MAX_MESSAGE_CHARACTERS]
                if self.endpoint.table.tool_calls == "auto" and not shape.text_mode and NO_TOOLS.search(said):
                    self._profile = replace(self._profile, text_mode=True)
                    listener.warning(text_mode_notice(self.name))
                    raise ToolsUnsupportedError("fatal", said) from None
                if self._learn(shape, rejection, request, listener):
                    if reader.has_spoken:
                        listener.retry(retries + 1, 0, rejection.kind, said)
                    continue
                # A caller that makes its own attempts would spend them all before the provider is ready.
                told_to_wait = rejection.kind == "rate_limit" and rejection.retry_after
                delay = self._delay(rejection, retries) if request.retry or told_to_wait else None
                if delay is None:
                    raise self._failure(rejection, said) from None
                retries += 1
                listener.retry(retries, delay, rejection.kind, said)
            await anyio.sleep(delay)

    async def warm_up(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        # A template needs a user's message at the end. All before it is what the real request will begin with.
        prompt = [*messages, UserMessage(".")]
        shape = replace(self._profile, max_tokens=1, extra_body=_without_output_limit(self._profile.extra_body))
        with suppress(ProviderError, UserError):
            await self.connection.open()
            response = self.connection.post(self._wire.path, render_body(shape, prompt, tools, self._once), "warmup")
            reader = self._wire.reader(ModelListener())
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=lambda: None)

    async def _attempt(
        self, shape: RequestProfile, reader: Reader, request: ModelRequest, listener: ModelListener
    ) -> Reply:
        content = render_body(shape, request.messages, request.tools, self._once)
        slow = asyncio.create_task(self._warn_when_slow(listener))
        try:
            response = self.connection.post(self._wire.path, content, request.purpose)
            await read_stream(response, reader, self.endpoint.table.timeouts, on_first_event=slow.cancel)
            message = reader.message(shape.source, request.used_call_ids)
        except RunawayError as runaway:
            listener.warning(f"{self.name} began to repeat itself, so its reply was stopped there.")
            message = AssistantMessage(runaway.text, source=shape.source)
        except RecursionError:
            raise ProviderError("fatal", "The reply is nested too deeply to be real.") from None
        finally:
            slow.cancel()
        usage = reader.usage
        if usage and usage.cost is None and self._listing:
            usage = replace(usage, cost=self._listing.cost(usage))
        await self._check_window(request, len(content), usage, listener)
        return Reply(message, usage, msgspec.json.decode(msgspec.json.encode(shape)), reader.cut_off)

    async def _warn_when_slow(self, listener: ModelListener) -> None:
        await asyncio.sleep(SLOW_SECONDS)
        listener.warning(f"Still waiting for {self.name} to answer ({SLOW_SECONDS} s so far).")

    def _learn(
        self, tried: RequestProfile, rejection: ProviderError, request: ModelRequest, listener: ModelListener
    ) -> bool:
        better = learn(tried, rejection, request.tools)
        if better is None:
            return False
        quirk = better.quirks[-1] if better.quirks != tried.quirks else ""
        if quirk == "no_images" and not any(getattr(each, "images", ()) for each in request.messages):
            return False
        if self._profile is tried:
            self._profile = better
            if rejection.window and self.served:
                self.served = replace(self.served, window=rejection.window)
            if quirk.startswith("without:"):
                tool = quirk.removeprefix("without:")
                listener.warning(f"{self.name} rejects the schema of {tool}, so that tool is left out.")
            elif quirk in LOSSES:
                listener.warning(f"{self.name} takes no {LOSSES[quirk]}; going on without.")
        return True

    def _delay(self, rejection: ProviderError, retries: int) -> float | None:
        most = min(self.endpoint.table.max_retries, rejection.most_retries or 1 << 30)
        if rejection.kind not in ("transient", "rate_limit") or retries >= most:
            return None
        if rejection.retry_after is not None:
            return rejection.retry_after if rejection.retry_after <= MAX_RETRY_AFTER_SECONDS else None
        return min(MAX_DELAY_CHARACTERS, FIRST_DELAY * float(2 ** min(retries, 10))) * random.uniform(0.8, 1.2)

    def _failure(self, rejection: ProviderError, said: str) -> ModelError:
        endpoint = self.endpoint
        key = (
            f"Check the key in {endpoint.key_variable}."
            if endpoint.key
            else f"No key was sent: set {endpoint.key_variable or 'api_key_env in the table of this model'}."
        )
        wait = f"in {minutes:.0f} minutes" if (minutes := (rejection.retry_after or 0) / 60) > 1 else "later"
        hints = {
            "auth": f"The key was refused. {key}",
            "quota": "Check the account's credit and limits, or choose another model.",
            "rate_limit": f"Try again {wait}, or choose another model.",
            "output_reserve": "Lower max_output_tokens.",
        }
        hint = hints.get(rejection.kind, "")
        if rejection.status == 404 or 300 <= (rejection.status or 0) < 400:
            hint = f"Check the model's name ({endpoint.model}) and the base URL, which usually ends in /v1."
        elif rejection.status == 413 and rejection.kind == "fatal":
            hint = "Set context.window below this provider's limit for one request."
        elif NO_TOOLS.search(said):
            hint = 'Set tool_calls = "text" in the table of this model, or choose one that can call tools.'
        status = f" (HTTP {rejection.status})" if rejection.status else ""
        return ModelError(
            rejection.kind,
            f"{self.name} at {endpoint.address}{status}: {said.rstrip('.')}. {hint}".strip(),
            window=rejection.window,
            prompt_tokens=rejection.prompt_tokens,
            unexplained=rejection.unexplained,
        )

    async def _discover(self) -> None:
        async with self._discovering:
            if self.served is None:
                served = await discover(self.endpoint, self.connection)
                if may_be_listed(self.endpoint, served.server):
                    self._listing = await anyio.to_thread.run_sync(Listing, self.endpoint, abandon_on_cancel=True)
                self.notices += advice(served, self.name, self.endpoint.table.tool_calls)
                if served.tools is False and self.endpoint.table.tool_calls == "auto":
                    self._profile = replace(self._profile, text_mode=True)
                self.served = served

    async def _check_window(
        self, request: ModelRequest, body_bytes: int, usage: Usage | None, listener: ModelListener
    ) -> None:
        served = self.served or ServerInfo()
        # These load a model on first use, and only then say what window it has.
        if served.server in ("ollama", "lmstudio") and served.window is None and not self._looked_again:
            self._looked_again = True
            self.served = await discover(self.endpoint, self.connection)
            for note in advice(replace(self.served, tools=None), self.name):
                listener.warning(note)
        if not usage or usage.input_tokens < 1000 or self._warned_of_truncation:
            return
        read = usage.input_tokens + usage.cached_tokens
        # The body is never shorter than its text, so its size spares nearly every step the count.
        if read < body_bytes * TRUNCATED_BELOW:
            characters = sum(_width(each.text) for each in request.messages)
            if read < characters * TRUNCATED_BELOW:
                self._warned_of_truncation = True
                listener.warning(
                    f"{self.name} read only {usage.input_tokens:,} of about {characters // 4:,} tokens: the server "
                    f"truncates the prompt in silence. {HOW_TO_RAISE[served.server]}"
                )


def _without_output_limit(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
    return {name: value for name, value in extra_body.items() if name not in limits}


def _width(text: str) -> int:
    return len(text) if text.isascii() else (len(text) + len(text.encode(errors="replace"))) // 2
