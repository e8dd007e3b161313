"""What the context engine needs from the session that it serves."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from zagent_lsp.api.events import Payload
from zagent_lsp.base.messages import ToolSpec, Usage
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.budget import Budget
from zagent_lsp.history.history import History
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.model import Limits, Model
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.tasks import Tasks


class ContextHost(Protocol):
    @property
    def history(self) -> History: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def budget(self) -> Budget: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    @property
    def tasks(self) -> Tasks: ...

    @property
    def reads(self) -> ReadPolicy: ...

    def publish(self, payload: Payload) -> None: ...

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None: ...

    def spend(self, usage: Usage) -> None: ...

    def learn_window(self, window: int) -> None: ...

    async def summary_model(self) -> Model: ...

    async def snapshot(self) -> tuple[Section, ...]:
        """All sections as they are now, in order."""

    async def after_compaction(self) -> Sequence[str]:
        """Runs the SessionStart hooks, and returns the ids of the entries that they added."""
