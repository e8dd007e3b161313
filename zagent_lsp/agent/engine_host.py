"""What the context engine is given of its session: the `ContextHost` port."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api.events import Payload
from zagent_lsp.base.messages import ToolSpec, Usage
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.budget import Budget
from zagent_lsp.history.history import History
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.model import Limits, Model
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tasks import Tasks


@dataclass(frozen=True, slots=True)
class EngineHost:
    """Forwards to the session's parts, and has no state of its own."""

    _session: SessionHandle
    _recorder: Recorder
    _models: ModelClient
    _extensions: Extensions
    _context: ContextBuilder

    @property
    def history(self) -> History:
        return self._recorder.history

    @property
    def settings(self) -> Settings:
        return self._session.settings

    @property
    def budget(self) -> Budget:
        return self._models.budget

    @property
    def limits(self) -> Limits:
        return self._models.limits

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return self._extensions.specs

    @property
    def tasks(self) -> Tasks:
        return self._session.tasks

    @property
    def reads(self) -> ReadPolicy:
        return self._session.policy.reads

    def publish(self, payload: Payload) -> None:
        self._recorder.publish(payload)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        self._session.spawn(work)

    def spend(self, usage: Usage) -> None:
        self._recorder.spend(usage)

    def learn_window(self, window: int) -> None:
        self._models.learn_window(window)

    async def summary_model(self) -> Model:
        return await self._models.summary_model()

    async def snapshot(self) -> tuple[Section, ...]:
        return await self._context.snapshot()

    async def after_compaction(self) -> Sequence[str]:
        self._extensions.cross_boundary()
        return await self._context.run_start_hooks("compact")
