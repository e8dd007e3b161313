"""When to summarise: early enough to be done before the threshold, and not again soon after a failure."""

import time

SMOOTHING = 0.3
MARGIN = 1.5
MAX_STEP_SECONDS = 30
"""A longer gap is the user thinking, not the pace of the work."""
FIRST_PAUSE_STEPS, MAX_PAUSE_STEPS = 4, 64


class GrowthEstimator:
    """Estimates how fast the view grows, so that a background summary can start in time."""

    def __init__(self) -> None:
        self.tokens = 0
        self.summary_seconds = 10.0
        """A guess, until one has been timed."""
        self._growth = 0.0
        self._step_seconds = 0.0
        self._last_step = 0.0

    @property
    def lead(self) -> float:
        """How many tokens the view will grow by while a summary is written."""
        return self._growth * (1 + MARGIN * self.summary_seconds / max(self._step_seconds, 0.001))

    def step(self, tokens: int) -> None:
        now = time.monotonic()
        if self.tokens and tokens > self.tokens:
            self._growth = _blend(self._growth, tokens - self.tokens)
            self._step_seconds = _blend(self._step_seconds, min(now - self._last_step, MAX_STEP_SECONDS))
        self.tokens, self._last_step = tokens, now

    def exclude_wait(self, seconds: float) -> None:
        self._last_step += seconds


def _blend(average: float, value: float) -> float:
    return average + SMOOTHING * (value - average) if average else value


class Backoff:
    """Pauses compaction after a failure, for a number of steps that doubles with each failure in a row."""

    def __init__(self) -> None:
        self._pause = 0
        self._left = 0
        self._ask_again = True

    @property
    def active(self) -> bool:
        return self._left > 0

    def step(self) -> None:
        self._left = max(0, self._left - 1)

    def fail(self, *, ask_again: bool) -> None:
        self._left = self._pause = min(MAX_PAUSE_STEPS, self._pause * 2 or FIRST_PAUSE_STEPS)
        self._ask_again = ask_again

    def succeed(self) -> None:
        self._left = self._pause = 0

    def attempts(self, usual: int) -> int:
        """For a compaction that cannot be put off. A summary that hung or was cancelled is not asked for again."""
        if not self.active:
            return usual
        return 1 if self._ask_again else 0
