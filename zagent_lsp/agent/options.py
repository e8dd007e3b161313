"""The mode, the model and the reasoning effort of a session: what the user chose, or else what the settings say."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_config import ConfigSource
from zagent_lsp.api.events import SessionConfigured
from zagent_lsp.base.messages import EffortChoice, Mode
from zagent_lsp.base.paths import real_path
from zagent_lsp.history.entries import SettingsEntry


class SessionOptions:
    """Reads them from the log, and announces a change. A subagent is always in its parent's mode."""

    def __init__(self, recorder: Recorder, config: ConfigSource, parent: "SessionOptions | None") -> None:
        self._recorder, self._config, self._parent = recorder, config, parent
        self._announced = SessionConfigured(self.mode, self.model_name)
        self._root: SessionOptions = parent._root if parent else self
        self._turn_that_accepts_edits: str | None = None
        self._left_out: frozenset[Path] = frozenset()
        """The files that the user left out of the batch with which they accepted that turn's edits."""
        self.mode_listeners: list[Callable[[], None]] = parent.mode_listeners if parent else []
        """Called when `mode` or `edit_mode` may have changed."""

    @property
    def mode(self) -> Mode:
        if self._parent:
            return self._parent.mode
        return self._recorder.history.state.mode or self._config.current.settings.mode

    def edit_mode(self, paths: Sequence[Path]) -> Mode:
        """The mode that an edit of these files or folders is judged in."""
        turn_id = self._recorder.root.turn_id
        is_accepted = turn_id is not None and turn_id == self._root._turn_that_accepts_edits
        if any(file.is_relative_to(os.path.realpath(path)) for file in self._root._left_out for path in paths):
            return self.mode
        return "acceptEdits" if is_accepted and self.mode == "default" else self.mode

    @property
    def model_name(self) -> str | None:
        return self._recorder.history.state.model or self._config.current.settings.model

    def choose(self, model: str | None = None, mode: Mode | None = None) -> None:
        self._recorder.history.append(SettingsEntry(model, mode, origin="user"))
        if mode:
            self._turn_that_accepts_edits = None
        self._announce()

    def accept_edits_in_this_turn(self, left_out: Sequence[str]) -> None:
        """It holds for subagents too, until the user's turn ends or they choose a mode."""
        root, turn_id = self._root, self._recorder.root.turn_id
        earlier = root._left_out if root._turn_that_accepts_edits == turn_id else frozenset()
        root._left_out = earlier | {real_path(path) for path in left_out}
        root._turn_that_accepts_edits = turn_id
        self._notify()

    @property
    def effort(self) -> EffortChoice:
        return self._recorder.root.history.state.effort or "default"

    def choose_effort(self, effort: EffortChoice) -> None:
        self._recorder.history.append(SettingsEntry(effort=effort, origin="user"))
        self._announce()

    def announce_if_changed(self) -> None:
        if self._announced != SessionConfigured(self.mode, self.model_name):
            self._announce()

    def _announce(self) -> None:
        self._announced = SessionConfigured(self.mode, self.model_name)
        self._recorder.publish(self._announced)
        self._notify()

    def _notify(self) -> None:
        for listener in self.mode_listeners:
            listener()
