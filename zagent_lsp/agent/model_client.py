"""A session's connection to its model, and what is known of that model's limits."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, get_args

from msgspec.structs import replace

from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_config import ConfigSource
from zagent_lsp.agent.warm_up import WarmUp
from zagent_lsp.api.results import Choices
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Mode, SystemMessage, SystemPart, UserMessage
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.budget import Budget
from zagent_lsp.context.meter import TokenMeter
from zagent_lsp.history.entries import WindowEntry
from zagent_lsp.ports.model import Limits, Model, ModelError, ModelListener, ModelRequest


class ModelCatalogue(Protocol):
    async def open(self, name: str | None, settings: Settings) -> Model:
        """With no name, it looks for a local server. Raises `UserError` for a model that is not set up."""

    async def choices(self, settings: Settings) -> tuple[str, ...]: ...


@dataclass
class ModelClient:
    """Opens the model that the session has chosen. `model` and `limits` are as of the last `connect`."""

    _catalogue: ModelCatalogue
    _config: ConfigSource
    _options: SessionOptions
    _recorder: Recorder
    _meter: TokenMeter
    model: Model | None = None
    limits: Limits = field(default_factory=Limits)
    warm_up: WarmUp = field(default_factory=WarmUp)

    @property
    def budget(self) -> Budget:
        return Budget.of(self._settings.context, self.limits, self.model.learnt_window if self.model else None)

    async def connect(self) -> Model:
        """Raises `UserError` if no model is set up."""
        model = await self._catalogue.open(self._options.model_name, self._with_chosen_effort())
        self.limits = await model.limits()
        if model is not self.model and self._recorder is self._recorder.root:
            for notice in model.notices:
                self._recorder.warn(notice)
        self.model = model
        self._meter.use_model(model.source)
        return model

    async def try_to_connect(self) -> None:
        """For what can do without a model. The next prompt will say what is wrong."""
        with suppress(UserError, ModelError):
            await self.connect()

    async def open(self, name: str | None) -> Model:
        return await self._catalogue.open(name, self._settings)

    async def choices(self) -> tuple[str, ...]:
        return await self._catalogue.choices(self._settings)

    async def describe_choices(self) -> Choices:
        """For a picker. The model in use is listed even if the catalogue does not know it."""
        name = self._options.model_name or (self.model.name if self.model else None)
        names = dict.fromkeys([*await self.choices(), *([name] if name else [])])
        return Choices(name, self._options.mode, tuple(names), get_args(Mode))

    async def summary_model(self) -> Model:
        name = self._settings.summary_model
        return await (self.open(name) if name else self.connect())

    async def consult(self, instructions: str, text: str) -> str:
        """Makes one model call outside the conversation."""
        messages = (SystemMessage((SystemPart(instructions),)), UserMessage(text))
        model = await self.summary_model()
        reply = await model.complete(ModelRequest(messages, (), "memory"), ModelListener())
        if reply.usage:
            self._recorder.spend(reply.usage)
        if reply.cut_off:
            raise ModelError("fatal", "The reply was cut off by the output limit.")
        return reply.message.text

    def learn_window(self, window: int) -> None:
        if self.model and 0 < window < self.budget.window:
            self.model.learn_window(window)
            self._recorder.root.history.append(WindowEntry(self.model.name, window, origin="system"))
            self._recorder.warn(
                f"{self.model.name} takes only about {window:,} tokens; that is now the window. "
                "`zagent-lsp doctor --forget` resets it."
            )

    def _with_chosen_effort(self) -> Settings:
        """The session's choice wins over a model's own table too."""
        if (effort := self._options.effort) == "default":
            return self._settings
        models = {name: replace(table, reasoning_effort=None) for name, table in self._settings.models.items()}
        return replace(self._settings, reasoning_effort=effort, models=models)

    @property
    def _settings(self) -> Settings:
        return self._config.current.settings
