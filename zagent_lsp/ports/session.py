"""What a session lends to its tools and extensions."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Protocol

from zagent_lsp.api.events import Payload
from zagent_lsp.base.messages import Mode
from zagent_lsp.config.settings import Settings
from zagent_lsp.ports.access import Policy
from zagent_lsp.ports.facts import Fact
from zagent_lsp.ports.model import Limits
from zagent_lsp.ports.tasks import Tasks


class SessionHandle(Protocol):
    """A session as its tools, hooks and extensions see it. They cannot start, steer or end a turn."""

    @property
    def id(self) -> str: ...

    @property
    def turn_id(self) -> str | None:
        """The user's turn that file changes now belong to. A subagent's is the turn that started it."""

    @property
    def cwd(self) -> Path: ...

    @property
    def roots(self) -> Sequence[Path]:
        """The folders that the session works in, besides `cwd`. They may include it."""

    @property
    def folder(self) -> Path:
        """Private to this session and outside the workspace. Made by its first user; deleted with the session."""

    @property
    def depth(self) -> int:
        """0 for the user's own session, 1 for its subagents, and so on."""

    @property
    def root(self) -> "SessionHandle":
        """The user's own session: this one, or the one that its subagents belong to."""

    @property
    def mode(self) -> Mode: ...

    @property
    def may_edit(self) -> bool:
        """False in plan mode, and while a command or a skill has ruled out editing."""

    @property
    def settings(self) -> Settings: ...

    @property
    def window(self) -> int: ...

    @property
    def accepts_images(self) -> bool: ...

    @property
    def limits(self) -> Limits:
        """What is known of the session's model."""

    @property
    def tasks(self) -> Tasks: ...

    @property
    def policy(self) -> Policy: ...

    def publish(self, payload: Payload) -> None: ...

    def record(self, fact: Fact, turn_id: str | None = None) -> None:
        """Append to the log. `turn_id` is for a background task's changes, which belong to the turn that began it."""

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run in the background until the session closes. A failure becomes a warning."""

    async def consult(self, instructions: str, text: str) -> str:
        """One model call outside the conversation, for memory. Raises `ModelError`, also for a cut-off reply."""
