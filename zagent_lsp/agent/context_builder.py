"""What the model is told besides the conversation: the extensions' sections, and what SessionStart hooks add."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.sections import changes, in_order, is_for_text_mode
from zagent_lsp.history.entries import ContextEntry
from zagent_lsp.hooks.runner import Hooks
from zagent_lsp.ports.extension import Extension, Section
from zagent_lsp.ports.session import SessionHandle


@dataclass
class ContextBuilder:
    """Keeps the sections in the view up to date without changing the prefix that has been sent."""

    _session: SessionHandle
    _recorder: Recorder
    _extensions: Extensions
    _models: ModelClient
    _hooks: Hooks
    _sections: dict[Extension, Sequence[Section]] = field(default_factory=dict)

    async def snapshot(self) -> tuple[Section, ...]:
        """All sections as they are now, in order."""
        self._sections = {extension: await extension.sections(self._session) for extension in self._extensions}
        return self._ordered_sections()

    async def refresh(self, *, new_turn: bool) -> None:
        """Logs the snapshot while nothing has been sent; from then on, a change goes to the tail."""
        history = self._recorder.history
        if self._needs_snapshot():
            sections = await self.snapshot()
            # A prompt may have entered meanwhile, with a snapshot of its own.
            if sections != history.view.sections and self._needs_snapshot():
                history.append(ContextEntry(sections, origin="system"))
            return
        known, self._sections = self._sections, {}
        for extension in self._extensions:
            due = extension not in known or extension.refresh == "step" or (new_turn and extension.refresh == "turn")
            self._sections[extension] = await extension.sections(self._session) if due else known[extension]
        for entry in changes(history.view.told, self._ordered_sections(), complete=new_turn):
            self._recorder.add_note_entry(entry)

    async def run_start_hooks(self, source: str) -> Sequence[str]:
        """Returns the ids of the entries that the hooks added."""
        return self._recorder.add_hook_context("SessionStart", await self._hooks.session_start(source))

    def _needs_snapshot(self) -> bool:
        view, models = self._recorder.history.view, self._models
        if not view.sections or is_for_text_mode(view.sections) != models.limits.text_mode:
            return True
        return view.is_blank and not models.warm_up.has_warmed(models.model)

    def _ordered_sections(self) -> tuple[Section, ...]:
        return in_order(
            replace(section, name=clean_text(section.name), text=clean_text(section.text))
            for sections in self._sections.values()
            for section in sections
        )
