"""`doctor --live`: proves a model with a few small, real requests. They hold nothing of the user's."""

import base64
import random
import struct
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple

import anyio
from msgspec.structs import replace

from zagent_lsp.api.results import Finding
from zagent_lsp.base.messages import (
    NO_USAGE,
    Image,
    Message,
    SystemMessage,
    SystemPart,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from zagent_lsp.ports.model import ErrorKind, ModelError, ModelListener, ModelRequest, Reply, ToolsUnsupportedError
from zagent_lsp.providers.catalogue import Providers
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.presets import LOCAL
from zagent_lsp.providers.remote import RemoteModel

HOSTED_REPLY_TOKENS = 2048
LOCAL_REPLY_TOKENS = 768
"""Room for a short thought. A small model may ramble up to the limit, and on a CPU that takes minutes."""
MAX_RETRIES = 1
HOSTED_PREFIX_LINES = 500
"""About 5,000 tokens: providers cache no prefix below a minimum, which is up to 4,096."""
LOCAL_PREFIX_LINES = 20
CACHE_DELAY_SECONDS = 3.0
"""Some providers take a moment to fill their cache."""
SYSTEM = "You are answering a connection test. Answer in as few words as you can."
COLOURS = {"red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
IMAGE_SIDE = 128
LOOK_UP = ToolSpec(
    "get_code",
    "Returns the code of a door.",
    {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
)


class Outcome(NamedTuple):
    level: Literal["ok", "note", "problem"]
    text: str
    hint: str = ""


async def check_live(providers: Providers, endpoint: Endpoint) -> AsyncIterator[Finding]:
    """One finding for each check, then what had to be adapted, and the cost."""
    limit = LOCAL_REPLY_TOKENS if endpoint.preset in LOCAL else HOSTED_REPLY_TOKENS
    output = min(endpoint.max_output_tokens or limit, limit)
    table = replace(endpoint.table, max_retries=min(endpoint.table.max_retries, MAX_RETRIES))
    model = providers.throwaway(replace(endpoint, max_output_tokens=output, table=table))
    probe = Probe(model)
    checks = {"stream": probe.stream, "tools": probe.tool_call, "image": probe.image, "cache": probe.cache}
    try:
        for name, check in checks.items():
            try:
                outcome = await check()
            except ModelError as error:
                outcome = Outcome("problem", str(error))
            yield Finding("live", f"{name}: {outcome.text}", outcome.level, outcome.hint)
            if not probe.replies:
                yield Finding("live", "the other checks were skipped", "note")
                return
    finally:
        await model.connection.aclose()
    for lesson in model.lessons:
        yield Finding("live", f"{model.name} {lesson.describe()}", "note")
    usage = probe.usage
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    yield Finding(
        "live", f"{probe.replies} requests, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"
    )


class Probe:
    """The checks. Each is a short conversation of its own."""

    def __init__(self, model: RemoteModel) -> None:
        self.replies = 0
        self.usage = NO_USAGE
        self._model = model

    async def stream(self) -> Outcome:
        await self._model.limits()
        timer = StreamTimer()
        reply = await self._ask([UserMessage("Count from one to ten, in words.")], listener=timer)
        if not reply.message.text.strip():
            return Outcome("problem", f"the reply held no text{_cut_off(reply)}")
        if timer.pieces < 2:
            return Outcome("note", "the reply came in one piece", "A proxy in between may be buffering it.")
        thinking = ", with thinking" if reply.message.reasoning else ""
        return Outcome("ok", f"{timer.pieces} pieces{thinking}, the first after {timer.first_seconds:.1f} s")

    async def tool_call(self) -> Outcome:
        in_text_mode = Outcome("note", "this model works in text mode, so no tool was offered")
        if (await self._model.limits()).text_mode:
            return in_text_mode
        question = UserMessage(f"Call {LOOK_UP.name} for the front door, then tell me its code.")
        try:
            reply = await self._ask([question], [LOOK_UP])
        except ToolsUnsupportedError:
            return in_text_mode
        calls = reply.message.tool_calls
        if not any(call.name == LOOK_UP.name for call in calls):
            hint = 'Turn on tool calling in the server, or set tool_calls = "text" in the table of this model.'
            return Outcome("problem", f"the model did not call the tool{_cut_off(reply)}", hint)
        code = str(random.randrange(1000, 10_000))
        results = [ToolMessage(call.id, call.name, f"The code is {code}.") for call in calls]
        answer = await self._ask([question, reply.message, *results], [LOOK_UP])
        if code not in answer.message.text:
            return Outcome("problem", f"the model called the tool, but did not use its result{_cut_off(answer)}")
        return Outcome("ok", "the model called the tool and used its result")

    async def image(self) -> Outcome:
        if not (await self._model.limits()).images:
            return Outcome("note", "this model takes no images, so none was sent")
        colour = random.choice(list(COLOURS))
        reply = await self._ask([UserMessage("Name the colour of this image.", (_plain_png(COLOURS[colour]),))])
        if not (await self._model.limits()).images or any(lesson.kind == "images" for lesson in self._model.lessons):
            return Outcome("note", "the server refused the image", "Sessions go on without images.")
        if colour not in reply.message.text.lower():
            hint = "If it cannot see images, set images = false in the table of this model."
            return Outcome("problem", f"the model did not name the colour of a {colour} image{_cut_off(reply)}", hint)
        return Outcome("ok", f"the model saw that it was {colour}")

    async def cache(self) -> Outcome:
        is_local = (await self._model.limits()).is_local
        rooms = range(LOCAL_PREFIX_LINES if is_local else HOSTED_PREFIX_LINES)
        notes = "".join(f"\nRoom {room} has {random.randrange(10, 100)} chairs." for room in rooms)
        messages: list[Message] = [UserMessage("Say OK.")]
        reply = await self._ask(messages, notes=notes)
        for delay in (0, CACHE_DELAY_SECONDS):
            await anyio.sleep(delay)
            messages += [reply.message, UserMessage("Say it again.")]
            reply = await self._ask(messages, notes=notes)
            if reply.usage is None:
                return Outcome("note", "the server reports no usage, so a hit cannot be seen")
            if cached := reply.usage.cached_tokens:
                total = max(cached, reply.usage.input_tokens)
                return Outcome("ok", f"{cached:,} of {total:,} tokens ({cached / total:.0%}) came from the cache")
        hint = "" if is_local else "Each step may be charged for the whole conversation."
        return Outcome("note", "the server reported no hit for a repeated prefix", hint)

    async def _ask(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        notes: str = "",
        listener: ModelListener | None = None,
    ) -> Reply:
        request = ModelRequest([SystemMessage((SystemPart(SYSTEM + notes),)), *messages], tools, "doctor")
        reply = await self._model.complete(request, listener or ModelListener())
        self.replies += 1
        self.usage += reply.usage or NO_USAGE
        return reply


class StreamTimer(ModelListener):
    """Counts the pieces of a reply, and times the first."""

    def __init__(self) -> None:
        self.pieces = 0
        self.first_seconds = 0.0
        self._began = time.monotonic()

    def text(self, delta: str) -> None:
        if not self.pieces:
            self.first_seconds = time.monotonic() - self._began
        self.pieces += 1

    def reasoning(self, delta: str) -> None:
        self.text(delta)

    def retry(self, attempt: int, delay: float, kind: ErrorKind, message: str) -> None:
        self.pieces, self._began = 0, time.monotonic() + delay


def _cut_off(reply: Reply) -> str:
    return " before the check's output limit" if reply.cut_off else ""


def _plain_png(colour: tuple[int, int, int]) -> Image:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", IMAGE_SIDE, IMAGE_SIDE, 8, 2, 0, 0, 0)  # 8-bit RGB
    pixels = zlib.compress((b"\0" + bytes(colour) * IMAGE_SIDE) * IMAGE_SIDE)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return Image("image/png", base64.b64encode(png).decode())
