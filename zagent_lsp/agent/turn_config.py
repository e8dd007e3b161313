"""The settings, rules and roots that hold for one turn, and where they come from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from zagent_lsp.config.settings import Settings
from zagent_lsp.permissions.policy import PermissionPolicy


@dataclass(frozen=True, slots=True)
class TurnConfig:
    """All that follows from one reading of the settings. It holds for a whole turn."""

    settings: Settings
    policy: PermissionPolicy
    roots: tuple[Path, ...]


class ConfigSource(Protocol):
    @property
    def current(self) -> TurnConfig:
        """Stays the same object until `reload` finds a change."""

    def reload(self) -> None: ...

    def report_problems(self) -> None:
        """Warns of what is wrong in the settings, once for each problem."""


class TrustPrompt(Protocol):
    async def ask_if_needed(self, on_trusted: Callable[[], None]) -> None:
        """Asks about a project's untrusted settings. It waits for the answer only if no turn could run without it."""
