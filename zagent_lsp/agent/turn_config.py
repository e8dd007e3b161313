"""What the composition root supplies to a session."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from zagent_lsp.api.events import PermissionRequested
from zagent_lsp.base.value import Value
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.tokenizer import Tokenizer
from zagent_lsp.hooks.runner import Hooks
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.ports.access import Answer
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.model import Model

CONVERSATION_TOOLS = frozenset({"TodoWrite", "Recall", "ExitPlanMode", "SendMessage"})
"""Tools that reach nothing outside the conversation. A list of allowed tools need not name them."""


@dataclass(frozen=True, slots=True)
class TurnConfig:
    """All that follows from one reading of the settings. It holds for a whole turn."""

    settings: Settings
    policy: PermissionPolicy
    hooks: Hooks
    extensions: Sequence[Extension]


class Supplier(Protocol):
    """Serves one session."""

    @property
    def files(self) -> Files: ...

    @property
    def grants(self) -> Grants: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    def kit(self) -> TurnConfig:
        """The same object for as long as no setting changes."""

    def report_problems(self) -> None:
        """Warns, once each, of what is wrong in the settings."""

    async def seek_trust(self) -> None:
        """Asks about a project's untrusted settings. It waits for the answer only if no turn could run without it."""

    async def model(self, name: str | None, settings: Settings) -> Model: ...

    async def models(self, settings: Settings) -> tuple[str, ...]: ...

    async def ask(self, request: PermissionRequested) -> Answer: ...


class Restriction(Value):
    """Permission rules by which a skill or an agent type narrows the tools. They never allow anything."""

    owner: str
    allowed: tuple[str, ...] | None = None
    denied: tuple[str, ...] = ()
    read_only: bool = False
