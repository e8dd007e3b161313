"""Learns from a rejection what this server wants otherwise. Each lesson is learnt once, so the retries end."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.providers.errors import MENTIONS_OUTPUT, ProviderError
from zagent_lsp.providers.profile import RequestProfile, offered

UNWANTED = (
    r"(?=.*(unsupported|not supported|not support|not permitted|not allowed|unknown|unrecognized|unexpected|extra))"
)
LESSONS = {
    "chat": (
        ("other_max_tokens", rf"{UNWANTED}.*max_(completion_)?tokens"),
        ("no_stream_options", r".*(stream_options|include_usage)"),
        ("no_effort", r".*reasoning[_.]effort"),
        ("always_reasoning", r"(?=.*(passed back|missing|required)).*reasoning_content"),
        ("no_reasoning", rf"{UNWANTED}.*(reasoning|extra_content)"),
        ("borrowed_signature", r".*thought_signature"),
        ("short_ids", r".*(tool.?call.?id.*(must be|length|too long|pattern)|tool_calls\[\d+\]\.id)"),
        ("bridge", r".*role 'user' after role 'tool'"),
        ("alternate", r".*(must alternate|successive user|consecutive)"),
        ("no_images", r".*(image|vision|multimodal|mmproj)"),
        ("text_content", r".*content.*(null|none\b|string|required|missing)"),
    ),
    "responses": (
        ("no_reasoning", r".*(encrypted|reasoning.? item)"),
        ("no_summary", r".*reasoning[ .]summar"),
        ("no_effort", r".*reasoning"),
        ("no_images", r".*(image|vision)"),
    ),
    "anthropic": (
        ("thinking_budget", r".*(adaptive|output_config|effort)"),
        ("no_reasoning", r".*signature"),
        ("no_effort", r".*thinking"),
        ("no_cache_control", r".*cache_control"),
        ("no_images", r".*(image|vision)"),
    ),
}
BAD_SCHEMA = re.compile(r"schema|parameters|function_declarations|\.description", re.IGNORECASE)
TOOL_INDEX = re.compile(r"(?:function_declarations|tools)[.\[](\d{1,4})")
MIN_OUTPUT_TOKENS = 256


def learn(shape: RequestProfile, rejection: ProviderError, tools: Sequence[ToolSpec]) -> RequestProfile | None:
    """The shape to try next, or None if the rejection teaches nothing."""
    if rejection.kind in ("overflow", "output_reserve"):
        lowered = _lower_output(shape, rejection)
        if lowered or rejection.kind == "overflow":
            return lowered
    if rejection.kind not in ("fatal", "output_reserve") and rejection.status != 500:
        return None
    # Validators quote the request back, and what the user wrote must not teach anything.
    said = f"{rejection} {' '.join(re.findall(r'.(?:param|loc).: (.{0,80})', rejection.detail))}"[:2000]
    quirk = _bad_tool(said, offered(tools, shape))
    lessons = (name for name, pattern in LESSONS[shape.api] if re.match(pattern, said, re.IGNORECASE | re.DOTALL))
    untried = (name for name in lessons if name not in shape.quirks and _applies(name, shape, rejection))
    quirk = quirk or next(untried, None)
    return replace(shape, quirks=(*shape.quirks, quirk)) if quirk else None


def _applies(quirk: str, shape: RequestProfile, rejection: ProviderError) -> bool:
    if rejection.status == 500 and quirk not in ("alternate", "no_images"):
        return False
    if quirk == "other_max_tokens":
        return shape.max_tokens is not None
    return shape.effort is not None or quirk not in ("no_effort", "no_summary", "thinking_budget")


def _bad_tool(said: str, tools: Sequence[ToolSpec]) -> str | None:
    if not BAD_SCHEMA.search(said):
        return None
    named = [tool for tool in tools if re.search(rf"\b{re.escape(tool.name)}(?![\w-])", said)]
    named += (tools[int(index)] for index in reversed(TOOL_INDEX.findall(said)) if int(index) < len(tools))
    return next((f"without:{tool.name}" for tool in named if tool.name.startswith("mcp__")), None)


def _lower_output(shape: RequestProfile, rejection: ProviderError) -> RequestProfile | None:
    """Only where the room kept for the reply is the trouble, and not the input."""
    now, window = shape.max_tokens, rejection.window
    if now is None or now <= MIN_OUTPUT_TOKENS:
        return None
    if window:
        free = window - (rejection.prompt_tokens or 0)
        lowered = min(window // 4, free)
        if now <= window // 4 or free < window // 8 or not (MENTIONS_OUTPUT.search(rejection.detail) or now >= window):
            return None
    elif rejection.kind == "output_reserve":
        named = [int(each) for each in re.findall(r"\d{4,7}", str(rejection).replace(",", ""))]
        lowered = max((each for each in named if each < now), default=now // 2)
    else:
        return None
    return replace(shape, max_tokens=max(MIN_OUTPUT_TOKENS, lowered), lowered_from=shape.lowered_from or now)
