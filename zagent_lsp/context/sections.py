"""The built-in sections, their order, and how a change reaches the model without breaking the prefix."""

import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path

from zagent_lsp.context.prompting import prompt
from zagent_lsp.history.entries import NoteEntry
from zagent_lsp.ports.extension import Extension, Section
from zagent_lsp.ports.session import SessionHandle

STYLES = ("concise", "explanatory")
TEXT_MODE_GUIDANCE = "text mode"


def in_order(sections: Iterable[Section]) -> tuple[Section, ...]:
    """System before meta_user, and in each stable before dynamic; otherwise as given."""
    filled = (section for section in sections if section.text)
    return tuple(sorted(filled, key=lambda section: (section.target != "system", section.cache != "stable")))


def is_for_text_mode(sections: Iterable[Section]) -> bool:
    return any(section.name == TEXT_MODE_GUIDANCE for section in sections)


def changes(sent: Mapping[str, str], sections: Sequence[Section], *, complete: bool) -> list[NoteEntry]:
    """Notes for the tail. Only a `complete` list of sections shows that one is gone."""
    now = {section.name: section.text for section in sections}
    if complete:
        now |= {name: "" for name in sent if name not in now}
    changed = {name: text for name, text in now.items() if sent.get(name, "") != text}
    return [NoteEntry(name, text, section=True, origin="system") for name, text in changed.items()]


class Guidance(Extension):
    """Who the agent is and where it works. All of it is cheap enough to check at every step."""

    refresh = "step"

    def __init__(self, roots: Callable[[], Sequence[Path]], role: str = "") -> None:
        """`role` is a subagent's own prompt."""
        self._roots = roots
        self._role = role

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        style = session.settings.output_style
        facts = [f"Working folder: {session.cwd}", f"System: {platform.system()}", f"Date: {date.today()}"]
        if others := [str(root) for root in self._roots() if root != session.cwd]:
            facts.insert(1, f"Other workspace folders: {', '.join(others)}")
        role = Section("role", self._role, "system")
        output_style = Section("output style", prompt(f"style_{style}") if style in STYLES else style, "system")
        environment = Section("environment", "\n".join(facts), "system", "dynamic")
        if session.limits.text_mode:
            # Of the modes, only plan changes what such a model should write.
            restriction = prompt("mode_read_only") if session.mode == "plan" else ""
            return (
                Section(TEXT_MODE_GUIDANCE, prompt("text_mode"), "system"),
                role,
                output_style,
                Section("mode", restriction, "system", "dynamic"),
                environment,
                Section("example prompt", prompt("text_mode_example_prompt"), "example_prompt"),
                Section("example reply", prompt("text_mode_example_reply"), "example_reply"),
            )
        mode = "read_only" if self._role and session.mode == "plan" else session.mode
        return (
            Section("guidance", prompt("guidance"), "system"),
            role,
            output_style,
            Section("context management", prompt("context_management"), "system"),
            Section("mode", prompt(f"mode_{mode}"), "system", "dynamic"),
            environment,
        )
