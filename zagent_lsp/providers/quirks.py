"""Works out from a server's error how to change the request, and tries one change after another."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice

from zagent_lsp.base.messages import AssistantMessage, ToolSpec
from zagent_lsp.providers.errors import ABOUT_IMAGES, MENTIONS_OUTPUT, ProviderError
from zagent_lsp.providers.images import PlacedImage, placed_images, total_bytes
from zagent_lsp.providers.lessons import Lesson
from zagent_lsp.providers.profile import RequestProfile, digest, offered_tools
from zagent_lsp.providers.render import RenderedRequest
from zagent_lsp.providers.thinking import last_reasoning

UNWANTED = (
    r"(?=.*(unsupported|not supported|not support|not permitted|not allowed|unknown|unrecognized|unexpected|extra))"
)
QUIRK_PATTERNS = {
    "chat": (
        ("other_max_tokens", rf"{UNWANTED}.*max_(completion_)?tokens"),
        ("no_stream_options", r".*(stream_options|include_usage)"),
        ("effort_none", r".*tools with reasoning_effort"),
        ("no_effort", r".*(reasoning[_.]effort|does not support thinking)"),
        ("always_reasoning", r"(?=.*(passed back|missing|required)).*reasoning_content"),
        ("no_reasoning", rf"{UNWANTED}.*(reasoning|extra_content)"),
        ("borrowed_signature", r".*thought_signature"),
        ("short_ids", r".*(tool.?call.?id.*(must be|length|too long|pattern)|tool_calls\[\d+\]\.id)"),
        ("bridge", r".*role 'user' after role 'tool'"),
        ("alternate", r".*(must alternate|successive user|consecutive)"),
        ("text_content", r".*content.*(null|none\b|string|required|missing)"),
    ),
    "responses": (
        ("no_reasoning", r".*(encrypted|reasoning.? item)"),
        ("no_summary", r".*reasoning[ .]summar"),
        ("no_effort", r".*reasoning"),
        ("no_summary", r".*reasoning"),
    ),
    "anthropic": (
        ("thinking_budget", r".*(adaptive|output_config(?!\.effort))"),
        ("no_reasoning", r".*signature"),
        ("no_effort", r".*(thinking|effort)"),
        ("no_cache_control", r".*cache_control"),
    ),
}
OPTIONAL_FIELDS = {
    "tool_stream": "tool_stream",
    "cache_control": "cache_control",
    "prompt_cache_key": "prompt_cache_key",
    "thinking_display": r"\bdisplay\b",
    "thinks_by_default": "adaptive",
}
"""The quirks that only add a field, and how a server that refuses the field names it."""
BAD_SIGNATURE = re.compile(r"(invalid|corrupted).{0,12}signature|encrypted.content.*(verified|decrypted)", re.I)
BAD_SCHEMA = re.compile(r"schema|parameters|function_declarations|\.description", re.IGNORECASE)
RICH_SCHEMA = re.compile(r"schema|grammar|function_declarations|(tools|function)\S*\.parameters", re.IGNORECASE)
TOOL_INDEX = re.compile(r"(?:function_declarations|tools)[.\[](\d{1,4})")
TEXT_ONLY = re.compile(
    r"(not|n't) support (image|vision|multimodal)(?! (format|type|size))|not a (multimodal|vision)|mmproj|"
    r"(image|vision)( inputs?|_url|s)? (is|are) (not|only) supported|unknown variant .image_url|"
    r"allowed values: \['text'\]|that support image input|unexpected item type in content|at most 0 image",
    re.IGNORECASE,
)
IMAGE_COUNT = re.compile(r"(?:at most|up to) (\d{1,4}) image|images (?:>|exceeds[a-z ]*) (\d{1,4})\b", re.IGNORECASE)
IMPLIED_IMAGE_COUNTS = {"many-image requests": 20, "only supports one image": 1}
"""Anthropic takes only small images once there are more than 20. Some of Ollama's models take one."""
MIN_OUTPUT_TOKENS = 256
MIN_AFFORDABLE_TOKENS = 1024
MAX_IMAGE_GUESSES = 8
MAX_CHANGES = 24


class Negotiation:
    """The changes that are on trial for one request. They count as learnt only once the server has answered it."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self.lessons: dict[Lesson, str] = {}
        """Each with the error that suggested it."""
        self._tools = tools
        self._tried: list[Lesson] = []
        self._image_guesses: list[Lesson] = []

    def adapt(self, sent: RenderedRequest, error: ProviderError) -> bool:
        """Takes up the next change that the error suggests. False if there is none."""
        lesson = next((lesson for lesson in self._suggestions(sent, error) if lesson not in self._tried), None)
        if lesson is None or len(self._tried) >= MAX_CHANGES:
            return False
        if self._tried and self._was_useless(self._tried[-1], lesson, error):
            del self.lessons[self._tried[-1]]
        if error.window:
            self.lessons[Lesson("window", limit=error.window)] = str(error)
        self._tried.append(lesson)
        self.lessons[lesson] = str(error)
        return True

    def _was_useless(self, last: Lesson, next_lesson: Lesson, error: ProviderError) -> bool:
        if last.kind == next_lesson.kind and last.kind not in ("quirk", "no_quirk"):
            # Each bad tool is a fault of its own, while a new limit or guess replaces the last.
            return last.kind != "tool"
        return self.lessons[last] == str(error)

    def _suggestions(self, sent: RenderedRequest, error: ProviderError) -> Iterator[Lesson]:
        """The likeliest and narrowest first."""
        profile = sent.profile
        yield from _output_limits(profile, error)
        images = [] if "no_images" in profile.quirks else list(placed_images(sent.messages))
        if error.too_many_bytes and total_bytes(images) > len(sent.body) // 4:
            # One image alone is refused as such. Of several, the oldest go.
            if len(images) == 1:
                yield Lesson("images", digests=(images[0].digest,))
            else:
                yield Lesson("image_bytes", limit=total_bytes(images) * 3 // 4)
        if error.kind not in ("fatal", "output_reserve") and error.status != 500:
            return
        # Validators quote the request back, and what the user wrote must not teach anything.
        reason = f"{error} {' '.join(re.findall(r'.(?:param|loc).: (.{0,80})', error.detail))}"[:2000]
        yield from _image_limits(images, error)
        yield from _schema_changes(reason, profile, self._tools)
        if error.status != 500:
            if BAD_SIGNATURE.search(reason) and (last := last_reasoning(profile, sent.messages)):
                yield Lesson("reasoning", digests=(last,))
            refused = (quirk for quirk, field in OPTIONAL_FIELDS.items() if re.search(field, reason))
            yield from (Lesson("no_quirk", quirk) for quirk in refused if quirk in profile.quirks)
        for quirk, pattern in QUIRK_PATTERNS[profile.api]:
            if _applies(quirk, profile, error) and re.match(pattern, reason, re.IGNORECASE | re.DOTALL):
                yield Lesson("quirk", quirk)
        names_images = bool(ABOUT_IMAGES.search(str(error)))
        if images and (names_images or error.status in (400, 413, 415, 422)):
            self._image_guesses = self._image_guesses or _guess_bad_images(sent, images, one_by_one=names_images)
            yield from self._image_guesses


def _applies(quirk: str, profile: RequestProfile, error: ProviderError) -> bool:
    if quirk in profile.quirks or (error.status == 500 and quirk != "alternate"):
        return False
    if quirk == "other_max_tokens":
        return profile.max_tokens is not None
    return profile.effort is not None or quirk not in ("no_effort", "thinking_budget")


def _schema_changes(reason: str, profile: RequestProfile, tools: Sequence[ToolSpec]) -> Iterator[Lesson]:
    """Our own schemas are plain already, so only those of MCP tools can be too rich for the server."""
    from_mcp = {tool.name: tool for tool in tools if tool.name.startswith("mcp__")}
    if from_mcp and "plain_schemas" not in profile.quirks and RICH_SCHEMA.search(reason):
        yield Lesson("quirk", "plain_schemas")
    if BAD_SCHEMA.search(reason):
        offered = [tool.name for tool in offered_tools(tools, profile)]
        named = [name for name in offered if re.search(rf"\b{re.escape(name)}(?![\w-])", reason)]
        named += (offered[int(index)] for index in reversed(TOOL_INDEX.findall(reason)) if int(index) < len(offered))
        yield from (Lesson("tool", name, digests=(digest(from_mcp[name]),)) for name in named if name in from_mcp)


def _image_limits(images: Sequence[PlacedImage], error: ProviderError) -> Iterator[Lesson]:
    """For errors that say what the server cannot take."""
    message = str(error)
    if images and TEXT_ONLY.search(message):
        yield Lesson("quirk", "no_images")
    counts = [count for phrase, count in IMPLIED_IMAGE_COUNTS.items() if phrase in message]
    counts += (int(found[1] or found[2]) for found in IMAGE_COUNT.finditer(message))
    yield from (Lesson("image_count", limit=count) for count in counts if 0 < count < len(images))


def _guess_bad_images(sent: RenderedRequest, images: Sequence[PlacedImage], *, one_by_one: bool) -> list[Lesson]:
    """Ever larger sets of images to leave out, beginning with those that this model has not accepted before."""
    replies = [
        index
        for index, message in enumerate(sent.messages)
        if isinstance(message, AssistantMessage) and message.source == sent.profile.source
    ]
    largest_first = sorted(images, key=lambda placed: -len(placed.image.data))
    everything = tuple(dict.fromkeys(placed.digest for placed in largest_first))
    accepted = {placed.digest for placed in images if placed.message_index < max(replies, default=-1)}
    suspects = tuple(image for image in everything if image not in accepted) or everything
    subsets = chain.from_iterable(combinations(suspects, size) for size in range(1, len(suspects)))
    guesses = [*islice(subsets, MAX_IMAGE_GUESSES if one_by_one else 0), suspects, everything]
    return [Lesson("images", digests=digests) for digests in guesses]


def _output_limits(profile: RequestProfile, error: ProviderError) -> Iterator[Lesson]:
    """Only where the room kept for the reply is the trouble, and not the input."""
    now, window = profile.max_tokens, error.window
    if error.affordable_tokens and error.affordable_tokens >= MIN_AFFORDABLE_TOKENS:
        # Less than is affordable, so that the next steps pass too as the credit falls.
        limit = error.affordable_tokens * 3 // 4
        if now is None or limit < now:
            yield Lesson("credit", limit=limit)
    if error.kind not in ("overflow", "output_reserve") or now is None or now <= MIN_OUTPUT_TOKENS:
        return
    if window:
        free = window - (error.prompt_tokens or 0)
        if now > window // 4 and free >= window // 8 and (MENTIONS_OUTPUT.search(error.detail) or now >= window):
            yield Lesson("output", limit=max(MIN_OUTPUT_TOKENS, min(window // 4, free)))
    elif error.kind == "output_reserve":
        named = [int(digits) for digits in re.findall(r"\d{4,7}", str(error).replace(",", ""))]
        lowered = max((figure for figure in named if figure < now), default=now // 2)
        yield Lesson("output", limit=max(MIN_OUTPUT_TOKENS, lowered))
