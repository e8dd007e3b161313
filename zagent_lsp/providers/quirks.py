"""Works out from a server's error how to change the request. Each quirk is tried once, so the retries end."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.providers.errors import MENTIONS_OUTPUT, ProviderError
from zagent_lsp.providers.profile import RequestProfile, offered_tools

UNWANTED = (
    r"(?=.*(unsupported|not supported|not support|not permitted|not allowed|unknown|unrecognized|unexpected|extra))"
)
QUIRK_PATTERNS = {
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
RICH_SCHEMA = re.compile(r"schema|grammar|function_declarations|(tools|function)\S*\.parameters", re.IGNORECASE)
TOOL_INDEX = re.compile(r"(?:function_declarations|tools)[.\[](\d{1,4})")
MIN_OUTPUT_TOKENS = 256


def learn(profile: RequestProfile, error: ProviderError, tools: Sequence[ToolSpec]) -> RequestProfile | None:
    """The profile to try next, or None if the error suggests no change."""
    if error.kind in ("overflow", "output_reserve"):
        lowered = _lower_output(profile, error)
        if lowered or error.kind == "overflow":
            return lowered
    if error.kind not in ("fatal", "output_reserve") and error.status != 500:
        return None
    # Validators quote the request back, and what the user wrote must not teach anything.
    reason = f"{error} {' '.join(re.findall(r'.(?:param|loc).: (.{0,80})', error.detail))}"[:2000]
    quirk = _plain_schemas(reason, profile, tools) or _bad_tool(reason, offered_tools(tools, profile))
    matching = (
        name for name, pattern in QUIRK_PATTERNS[profile.api] if re.match(pattern, reason, re.IGNORECASE | re.DOTALL)
    )
    untried = (name for name in matching if name not in profile.quirks and _applies(name, profile, error))
    quirk = quirk or next(untried, None)
    return replace(profile, quirks=(*profile.quirks, quirk)) if quirk else None


def _applies(quirk: str, profile: RequestProfile, error: ProviderError) -> bool:
    if error.status == 500 and quirk not in ("alternate", "no_images"):
        return False
    if quirk == "other_max_tokens":
        return profile.max_tokens is not None
    return profile.effort is not None or quirk not in ("no_effort", "no_summary", "thinking_budget")


def _plain_schemas(reason: str, profile: RequestProfile, tools: Sequence[ToolSpec]) -> str | None:
    """Our own schemas are plain already, so only those of MCP tools can be too rich for the server."""
    is_untried = "plain_schemas" not in profile.quirks and any(tool.name.startswith("mcp__") for tool in tools)
    return "plain_schemas" if is_untried and RICH_SCHEMA.search(reason) else None


def _bad_tool(reason: str, tools: Sequence[ToolSpec]) -> str | None:
    if not BAD_SCHEMA.search(reason):
        return None
    named = [tool for tool in tools if re.search(rf"\b{re.escape(tool.name)}(?![\w-])", reason)]
    named += (tools[int(index)] for index in reversed(TOOL_INDEX.findall(reason)) if int(index) < len(tools))
    return next((f"without:{tool.name}" for tool in named if tool.name.startswith("mcp__")), None)


def _lower_output(profile: RequestProfile, error: ProviderError) -> RequestProfile | None:
    """Only where the room kept for the reply is the trouble, and not the input."""
    now, window = profile.max_tokens, error.window
    if now is None or now <= MIN_OUTPUT_TOKENS:
        return None
    if window:
        free = window - (error.prompt_tokens or 0)
        lowered = min(window // 4, free)
        if now <= window // 4 or free < window // 8 or not (MENTIONS_OUTPUT.search(error.detail) or now >= window):
            return None
    elif error.kind == "output_reserve":
        named = [int(digits) for digits in re.findall(r"\d{4,7}", str(error).replace(",", ""))]
        lowered = max((figure for figure in named if figure < now), default=now // 2)
    else:
        return None
    return replace(profile, max_tokens=max(MIN_OUTPUT_TOKENS, lowered), lowered_from=profile.lowered_from or now)
