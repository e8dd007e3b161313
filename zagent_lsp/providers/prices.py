"""Prices and windows from genai-prices.

It takes 0.25 s and 12 MB to load, so only a model that it may know loads it.
"""

import re
from datetime import UTC, datetime
from typing import Any

from zagent_lsp.base.messages import Usage
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.presets import LOCAL, PRESETS

SOLD_MODELS = re.compile(r"gpt|\bo\d|claude|gemini|deepseek|glm|kimi|moonshot|qwen|stral|grok|minimax", re.IGNORECASE)
GPT_5_OR_LATER = re.compile(r"gpt-[5-9](?!\d)")
GPT_INPUT_TOKENS = 272_000
"""The 400,000-token GPT models take no more input than this, and the larger ones charge double above it."""


def may_have_price(endpoint: Endpoint, server: str) -> bool:
    return server not in LOCAL and bool(endpoint.preset or SOLD_MODELS.search(endpoint.model))


class PriceEntry:
    """One model's entry in the price library. Making one blocks while the library loads."""

    def __init__(self, endpoint: Endpoint) -> None:
        from genai_prices.data_snapshot import get_snapshot

        self._found: Any = None
        self._name = endpoint.model.removeprefix("models/")
        preset = endpoint.preset
        seller = (PRESETS[preset].prices or preset) if preset else None
        for provider_id, url in ((None, endpoint.address), (seller, None)):
            try:
                self._found = self._found or get_snapshot().find_provider_model(self._name, None, provider_id, url)
            except LookupError:
                continue

    @property
    def window(self) -> int | None:
        return self._found[1].context_window if self._found else None

    @property
    def input_limit(self) -> int | None:
        """The largest prompt that the model takes at its base price, where that is less than its window."""
        if GPT_5_OR_LATER.search(self._name):
            return GPT_INPUT_TOKENS
        price = self._found[1].get_prices(datetime.now(UTC)).input_mtok if self._found else None
        return min((tier.start for tier in getattr(price, "tiers", ())), default=None)

    def cost(self, usage: Usage) -> float | None:
        if self._found is None:
            return None
        import genai_prices

        provider, model = self._found
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        try:
            return float(model.calc_price(counts, provider).total_price)
        except ValueError:
            return None
