"""The mode and the model of a session: what the user chose, or else what the settings say."""

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_config import ConfigSource
from zagent_lsp.api.events import SessionConfigured
from zagent_lsp.base.messages import Mode
from zagent_lsp.history.entries import SettingsEntry


class SessionOptions:
    """Reads both from the log, and announces when either changes. A subagent is always in its parent's mode."""

    def __init__(self, recorder: Recorder, config: ConfigSource, parent: "SessionOptions | None") -> None:
        self._recorder, self._config, self._parent = recorder, config, parent
        self._announced = SessionConfigured(self.mode, self.model_name)

    @property
    def mode(self) -> Mode:
        if self._parent:
            return self._parent.mode
        return self._recorder.history.state.mode or self._config.current.settings.mode

    @property
    def model_name(self) -> str | None:
        return self._recorder.history.state.model or self._config.current.settings.model

    def choose(self, model: str | None = None, mode: Mode | None = None) -> None:
        self._recorder.history.append(SettingsEntry(model, mode, origin="user"))
        self._announce()

    def announce_if_changed(self) -> None:
        if self._announced != SessionConfigured(self.mode, self.model_name):
            self._announce()

    def _announce(self) -> None:
        self._announced = SessionConfigured(self.mode, self.model_name)
        self._recorder.publish(self._announced)
