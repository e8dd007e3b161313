"""How a window is shared out. It is pure arithmetic, and holds every share that the context engine goes by."""

from collections.abc import Sequence

from zagent_lsp.base.value import Value
from zagent_lsp.config.settings import ContextSettings
from zagent_lsp.ports.model import Limits

DEFAULT_WINDOW = 128_000
DEFAULT_RESERVE = 4096

RIGID_SHARE = 0.95
"""The share of the ceiling for what cannot shrink. The rest is for the summary that a compaction leaves."""

WINDOW_OF_REJECTED_SIZE = 0.9
"""The share of a rejected request's size that becomes the window, if the error names none."""

# Shares of the threshold.
ONE_RESULT = 0.25
ONE_BATCH = 0.4
TOKENIZER_FROM = 0.85

MAX_RESULT_TOKENS = 25_000
"""However large the window is."""

# Shares of the room: what the threshold leaves beside the sections and the tool schemas.
AFTER_MASKING = 0.25
MASKING_IS_ENOUGH = 0.6
MIN_GAIN = 0.1
KEPT_ROUNDS = 0.35
KEPT_STEPS = 0.15
CARRIED_MESSAGES = 0.2
CARRIED_SKILLS = 0.1
SUMMARY = 0.15
EARLIEST_SUMMARY = 0.55
USUAL_SUMMARY = 0.85

CARRIED_OF_SPARE = 0.25
"""The summary, and each kind of carried fact, may take this share of the room that a very large prompt leaves."""


class Budget(Value):
    """The token limits that follow from a model's window."""

    window: int
    ceiling: int
    """The largest request that leaves room for the reply."""
    threshold: int

    @classmethod
    def of(cls, settings: ContextSettings, limits: Limits, learnt_window: int | None) -> "Budget":
        window = settings.window or limits.window or DEFAULT_WINDOW
        window = min(window, learnt_window or window)
        reserve = limits.max_output_tokens or settings.max_output_tokens or min(DEFAULT_RESERVE, window // 8)
        ceiling = window - min(reserve, window // 2)
        return cls(window, ceiling, min(int(window * settings.compact_threshold), ceiling))

    @property
    def rigid_limit(self) -> int:
        """The most that the fixed part and the messages that must be sent whole may take."""
        return int(self.ceiling * RIGID_SHARE)

    @property
    def result_cap(self) -> int:
        return min(int(self.threshold * ONE_RESULT), MAX_RESULT_TOKENS)

    @property
    def batch_cap(self) -> int:
        return int(self.threshold * ONE_BATCH)


class TokenCount(Value):
    """The size of a view, in tokens."""

    fixed: int
    """Sections and tool schemas, which no compaction can shrink."""
    compacted: int
    sizes: Sequence[int]
    """Of each item."""
    tokens: int
    """The estimate: the larger of our count and what the provider's last report implies."""

    @property
    def messages(self) -> int:
        return self.compacted + sum(self.sizes)

    @property
    def counted(self) -> int:
        return self.fixed + self.messages

    @property
    def weight(self) -> float:
        """What one counted token of the conversation weighs, if all that we undercount lies there."""
        return max(1.0, (self.tokens - self.fixed) / max(1, self.messages))

    def share(self, budget: Budget, fraction: float) -> int:
        return int(max(0, budget.threshold - self.fixed) * fraction)


def fair_limit(sizes: Sequence[int], total: int) -> int | None:
    """The largest limit for each size at which they add up to `total`, or None if they need none."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - index)):
            return max(0, share)
        total -= size
    return None
