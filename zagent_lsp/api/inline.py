"""The outcome of an inline edit. It goes over the protocol as it is."""

from zagent_lsp.api.events import TurnError, TurnStatus
from zagent_lsp.api.review import ReviewRange
from zagent_lsp.base.value import Value


class InlineResult(Value):
    session_id: str
    """The inline session, whose review has the hunks."""
    turn_id: str
    status: TurnStatus
    changed: bool = False
    range: ReviewRange | None = None
    """If it changed the file, the lines that now stand in place of the selection."""
    message: str | None = None
    """Plain text to show: a reply that had no code, the reason of a failure, or a remark on the change."""
    error: TurnError | None = None
