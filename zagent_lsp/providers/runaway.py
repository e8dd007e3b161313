"""Notices a reply that has begun to repeat itself. Small models do, and would go on until the window is full."""

from zagent_lsp.ports.model import ModelListener

PROBE_CHARACTERS = 40
MAX_PERIOD_CHARACTERS = 2000
MIN_LOOP_CHARACTERS = 300
MIN_REPEATS = 3


class RunawayError(Exception):
    """Ends the stream. `text` is the reply up to the end of the repeated passage's first copy."""

    def __init__(self, text: str) -> None:
        super().__init__("The reply repeats itself.")
        self.text = text


def before_repetition(text: str) -> str | None:
    """None unless the text ends in the same passage three times over. Code may repeat itself, so it does not count."""
    start = max(0, len(text) - MAX_PERIOD_CHARACTERS - PROBE_CHARACTERS)
    earlier = text.rfind(text[-PROBE_CHARACTERS:], start, len(text) - 1)
    period = len(text) - PROBE_CHARACTERS - earlier
    length = max(period * MIN_REPEATS, MIN_LOOP_CHARACTERS)
    if earlier < 0 or length > len(text) or text[-length:-period] != text[period - length :]:
        return None
    if text.count("```") % 2:
        return None
    # Whole copies are dropped, so the text ends at the same point of the passage: outside any block.
    while text[-period:] == text[-2 * period : -period]:
        text = text[:-period]
    return text


class RunawayWatch(ModelListener):
    """Passes one reply's deltas on to another listener, and raises `RunawayError` when it loops."""

    def __init__(self, listener: ModelListener) -> None:
        self._listener = listener
        self._text = ""
        self._checked_length = 0

    def text(self, delta: str) -> None:
        self._listener.text(delta)
        self._text += delta
        if len(self._text) >= self._checked_length + PROBE_CHARACTERS:
            self._checked_length = len(self._text)
            if (kept := before_repetition(self._text)) is not None:
                raise RunawayError(kept)

    def reasoning(self, delta: str) -> None:
        self._listener.reasoning(delta)
