"""The one place that gets a session ready for a turn: trust, settings, the model, the tools, SessionStart hooks."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_config import ConfigSource, TrustPrompt, TurnConfig
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.hooks.runner import Hooks


@dataclass
class TurnPreparer:
    """Takes up whatever has changed since the last turn. Nothing changes again until the turn is over."""

    _recorder: Recorder
    _config: ConfigSource
    _trust: TrustPrompt
    _options: SessionOptions
    _models: ModelClient
    _extensions: Extensions
    _hooks: Hooks
    _context: ContextBuilder
    _engine: ContextEngine
    _start_source: str | None
    """What to tell the SessionStart hooks. None once they have run, and for a subagent."""
    _applied: TurnConfig | None = None
    _lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))

    async def prepare_session(self, on_connected: Callable[[], None]) -> None:
        async with self._lock:
            await self._prepare(discover=True, on_connected=on_connected)
            await self._run_start_hooks()
            # This only fills the extensions' caches. The snapshot is logged with the first prompt.
            if not self._recorder.history.view.sections:
                await self._context.snapshot()

    async def prepare_turn(self) -> None:
        async with self._lock:
            await self._prepare(discover=False)
            await self._run_start_hooks()

    async def prepare_if_idle(self) -> None:
        """For a request between turns that needs the model or the tools, such as the list of commands.

        It leaves SessionStart hooks to the next turn: they run only once, and a client may cancel its request.
        """
        if self._is_idle:
            async with self._lock:
                if self._is_idle:
                    await self._prepare(discover=True)

    def reload_if_idle(self) -> None:
        if self._is_idle:
            self._reload()

    async def warm_up(self) -> None:
        """Has a local model read the context while the user types. With a turn under way, that is too late."""
        models, history = self._models, self._recorder.history
        if models.model and models.limits.warms_up and self._is_idle:
            await self._context.refresh(new_turn=False)
            if (await self._engine.measure()).tokens <= models.budget.threshold and self._is_idle:
                await models.warm_up.run(models.model, history.view.messages(), self._extensions.specs)

    async def _prepare(self, *, discover: bool, on_connected: Callable[[], None] = lambda: None) -> None:
        """`discover` looks for a local server if no model is named. A turn leaves that to its prompt."""
        await self._trust.ask_if_needed(self.reload_if_idle)
        self._reload()
        # Which tools fit depends on the model.
        if discover or self._options.model_name:
            await self._models.try_to_connect()
        on_connected()
        await self._extensions.prepare()

    async def _run_start_hooks(self) -> None:
        """Not always at the start: a project's hooks may be trusted later."""
        if (source := self._start_source) and self._hooks.wants("SessionStart"):
            self._start_source = None
            await self._context.run_start_hooks(source)

    def _reload(self) -> None:
        self._config.reload()
        if self._config.current is not self._applied:
            self._applied = self._config.current
            self._config.report_problems()
            self._options.announce_if_changed()
            self._extensions.start()

    @property
    def _is_idle(self) -> bool:
        return self._recorder.turn_id is None
