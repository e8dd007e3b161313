"""Sessions as a list of chats shows them. These values go over the protocol as they are."""

from typing import Literal

from zagent_lsp.api.events import TurnStatus
from zagent_lsp.base.value import Value

OpenState = Literal["idle", "running", "waiting"]


class SessionSummary(Value):
    """One row of the list. From `state` on, the fields are only for a session that is open in this server."""

    session_id: str
    title: str
    updated_at: str
    blank: bool = False
    """It holds no prompt, so a list of past chats may leave it out."""
    state: OpenState | None = None
    task_count: int = 0
    unseen: TurnStatus | None = None
    label: str = ""


class SessionPage(Value):
    sessions: tuple[SessionSummary, ...]
    cursor: str | None = None


class Alert(Value):
    """What to tell a user who is not looking at the chat."""

    kind: Literal["waiting", "finished", "failed"]
    message: str


class SessionActivity(Value):
    """What a session is doing. The params of `zagent/session/state`."""

    session_id: str
    title: str
    state: Literal[OpenState, "closed"]
    """`waiting` means that a question needs the user."""
    task_count: int = 0
    """The background tasks that run."""
    unseen: TurnStatus | None = None
    """How its last turn ended, if that was after the client left it."""
    label: str = ""
    """The above in words, to stand beside the title. Empty if there is nothing to say."""
    alert: Alert | None = None
    """Only on the change that caused it."""
