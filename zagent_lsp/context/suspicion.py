"""What a rejection in no known wording says about the window. One says nothing: it may object to anything."""

from zagent_lsp.context.budget import Budget, TokenCount

MIN_ROOM_TOKENS = 2000
"""Tokens beside the fixed part, for a view that is made smaller on suspicion."""


class Suspicion:
    def __init__(self) -> None:
        self.answered = 0
        """The largest request that has been answered since the last such rejection."""
        self._gap = (0, 0)
        """The largest request answered before that rejection, and the one rejected."""

    def smaller(self, load: TokenCount) -> Budget:
        """For the one try with a smaller view: half the conversation, or less if no more is known to pass."""
        half = (load.tokens + load.fixed) // 2
        return Budget(load.tokens, load.tokens, min(half, max(self.answered, load.fixed + MIN_ROOM_TOKENS)))

    def rejected(self, tokens: int) -> int | None:
        """A size that the model does not take, if one limit explains this rejection, the last, and all answers."""
        (answered_before, rejected_before), answered = self._gap, self.answered
        self._gap, self.answered = (answered, tokens), 0
        limit = min(tokens, rejected_before)
        return limit if answered and max(answered, answered_before) < limit else None
