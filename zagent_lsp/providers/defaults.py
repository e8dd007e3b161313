"""The profile that a model starts with: from its settings, its provider's preset and what its server reports."""

import re

from zagent_lsp.providers.discovery import ServerInfo
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.presets import PRESETS
from zagent_lsp.providers.profile import RequestProfile

# The Messages API demands `max_tokens`. These stand in where the server does not list the model's own limit.
CLAUDE_MAX_TOKENS = 64_000
OTHER_MAX_TOKENS = 16_000
THINKS_BY_DEFAULT = re.compile(r"claude-[a-z]+-[5-9](?!\d)")


def default_profile(endpoint: Endpoint, source: str, server: ServerInfo) -> RequestProfile:
    table, max_tokens = endpoint.table, endpoint.max_output_tokens
    if endpoint.api == "anthropic" and max_tokens is None:
        max_tokens = server.max_output_tokens or (CLAUDE_MAX_TOKENS if _is_claude(endpoint) else OTHER_MAX_TOKENS)
    return RequestProfile(
        endpoint.api,
        endpoint.model,
        source,
        max_tokens=max_tokens,
        effort=endpoint.effort,
        extra_body=table.extra_body,
        quirks=_quirks(endpoint, server),
        text_mode=table.tool_calls == "text" or (table.tool_calls == "auto" and server.tools is False),
    )


def _quirks(endpoint: Endpoint, server: ServerInfo) -> tuple[str, ...]:
    is_claude, is_messages_api = _is_claude(endpoint), endpoint.api == "anthropic"
    images = server.images if endpoint.table.images is None else endpoint.table.images
    conditions = {
        "no_images": images is False,
        "bound_reasoning": is_claude,
        "cache_control": is_claude and endpoint.preset == "openrouter" and not is_messages_api,
        "thinking_display": is_claude and is_messages_api,
        "thinks_by_default": is_messages_api and THINKS_BY_DEFAULT.search(endpoint.model) is not None,
        "thinking_budget": is_messages_api and server.adaptive_thinking is False,
        "reasoning_summary": endpoint.api == "responses",
    }
    known = PRESETS[endpoint.preset].quirks if endpoint.preset else ()
    return (*known, *(quirk for quirk, holds in conditions.items() if holds))


def _is_claude(endpoint: Endpoint) -> bool:
    return "claude" in endpoint.model.lower()
