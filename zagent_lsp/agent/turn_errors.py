"""Why a turn stopped short of completing, as the status and error code that clients see."""

import logging

from zagent_lsp.agent.intake import BlockedByHook
from zagent_lsp.api.events import TurnError, TurnStatus
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.engine import WindowError
from zagent_lsp.history.log import LogError
from zagent_lsp.ports.model import ModelError

logger = logging.getLogger(__name__)


class TurnAborted(Exception):
    """The turn stops short of completing."""

    def __init__(self, status: TurnStatus, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.error = status, TurnError(code, clean_text(message))


def explain(failure: Exception) -> TurnAborted:
    match failure:
        case TurnAborted():
            return failure
        case ExceptionGroup():
            return explain(failure.exceptions[0])
        case BlockedByHook():
            return TurnAborted("blocked", "hook", str(failure))
        case WindowError() | ModelError(kind="overflow"):
            return TurnAborted("failed", "context_overflow", str(failure))
        case ModelError():
            return TurnAborted("failed", failure.kind, str(failure))
        case LogError():
            return TurnAborted("failed", "storage", str(failure))
        case UserError():
            return TurnAborted("failed", "refused", str(failure))
        case _:
            logger.error("The turn failed", exc_info=failure)
            return TurnAborted("failed", "internal", f"zagent-lsp met an internal error: {failure!r}")
