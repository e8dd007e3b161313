"""What tools, hooks and extensions are given of their session: the `SessionHandle` port."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.recorder import Recorder, Spawn
from zagent_lsp.agent.restrictions import Restrictions
from zagent_lsp.agent.turn_config import ConfigSource
from zagent_lsp.api.events import Payload
from zagent_lsp.base.messages import Mode
from zagent_lsp.config.settings import Settings
from zagent_lsp.history.store import session_folder
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.ports.facts import Fact, SkillUse
from zagent_lsp.ports.model import Limits
from zagent_lsp.ports.tasks import Tasks


@dataclass(frozen=True, slots=True, eq=False)
class Handle:
    """Forwards to the session's parts, and has no state of its own. The port documents each member."""

    cwd: Path
    tasks: Tasks
    _parent: "Handle | None"
    _recorder: Recorder
    _config: ConfigSource
    _options: SessionOptions
    _models: ModelClient
    _restrictions: Restrictions
    _spawn: Spawn

    @property
    def id(self) -> str:
        return self._recorder.session_id

    @property
    def turn_id(self) -> str | None:
        return self._recorder.root_turn_id

    @property
    def folder(self) -> Path:
        return session_folder(self._recorder.root.history.path)

    @property
    def depth(self) -> int:
        return self._parent.depth + 1 if self._parent else 0

    @property
    def root(self) -> "Handle":
        return self._parent.root if self._parent else self

    @property
    def roots(self) -> tuple[Path, ...]:
        return self._config.current.roots

    @property
    def settings(self) -> Settings:
        return self._config.current.settings

    @property
    def policy(self) -> PermissionPolicy:
        return self._config.current.policy

    @property
    def mode(self) -> Mode:
        return self._options.mode

    @property
    def may_edit(self) -> bool:
        return self.mode != "plan" and not any("Edit" in limit.denied for limit in self._restrictions.active)

    @property
    def limits(self) -> Limits:
        return self._models.limits

    @property
    def window(self) -> int:
        return self._models.budget.window

    @property
    def accepts_images(self) -> bool:
        return self.limits.images

    def publish(self, payload: Payload) -> None:
        self._recorder.publish(payload)

    def record(self, fact: Fact, turn_id: str | None = None) -> None:
        self._recorder.record(fact, turn_id)
        if isinstance(fact, SkillUse):
            self._restrictions.add_skill(fact)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        self._spawn(work)

    async def consult(self, instructions: str, text: str) -> str:
        return await self._models.consult(instructions, text)
