"""Skills in a session: a catalogue in the context, and a body only when the model or the user asks for it."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

from zagent_lsp.base.search import terms
from zagent_lsp.config.settings import Problem
from zagent_lsp.ports.access import NoAccess
from zagent_lsp.ports.extension import Command, Extension, PromptExpansion, Section
from zagent_lsp.ports.facts import SkillUse
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.skills.formats import Skill, fill
from zagent_lsp.skills.library import Library

CATALOGUE_SHARE = 0.05
"""Of the window."""
MAX_BUNDLED_FILES = 50
MAX_SUGGESTIONS = 8


class Load(Arguments):
    name: str
    args: str = ""

    aliases: ClassVar = {"skill": "name", "command": "name", "arguments": "args"}


class Skills(Extension):
    """Offers skills to the model through the Skill tool, and to the user as slash commands."""

    def __init__(self, library: Library, report: Callable[[Iterable[Problem]], None]) -> None:
        self._library, self._report = library, report
        self._skills: dict[str, Skill] = {}
        about = "Load a skill's instructions. Do so first when a task matches one in the list of skills."
        self._tool = TypedTool("Skill", about, Load, self._plan)

    async def prepare(self, session: SessionHandle) -> None:
        found = await self._library.load(("skill", "command", "both"), session.policy.reads)
        self._skills = dict(sorted(found.skills.items()))
        self._report(found.problems)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,) if self._for_model() else ()

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        offered = (skill for skill in self._skills.values() if skill.for_user)
        return [
            Command(skill.name, skill.description[:200], partial(_send, skill), skill.argument_hint)
            for skill in offered
        ]

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        """Descriptions get shorter, and at last go, as the skills outgrow their share of the window."""
        skills, room = self._for_model(), int(session.window * CATALOGUE_SHARE) * 3
        if not skills or session.limits.text_mode:
            return ()
        for length in (1024, 250, 80):
            text = "\n".join(f"- {skill.name}: {skill.description[:length]}" for skill in skills)
            if len(text.encode()) <= room:
                return (Section("skills", f"Skills, which the Skill tool loads:\n{text}"),)
        names = ", ".join(skill.name for skill in skills)
        listed = names if len(names) <= room else names[:room].rpartition(", ")[0] + ", ..."
        heading = f"{len(skills)} skills. Skill loads one by name, or given other words finds some:"
        return (Section("skills", f"{heading}\n{listed}"),)

    def _for_model(self) -> list[Skill]:
        return [skill for skill in self._skills.values() if skill.for_model]

    def _plan(self, arguments: Load, context: CallContext) -> Action:
        name = arguments.name.strip().removeprefix("/")
        skill = self._skills.get(name)
        if skill is None:
            raise ToolError(f"There is no skill {name[:80]!r}. The nearest:\n{self._nearest(name[:200])}")
        if not skill.for_model:
            raise ToolError(f"Only the user can start {name}, as /{name}.")

        async def run() -> ToolResult:
            return ToolResult(_load(skill, arguments.args, context.session))

        # It runs alone, so that its narrowing holds for the calls after it.
        return Action(f"Skill {name}", run, Traits(read_only=True), NoAccess(name))

    def _nearest(self, query: str) -> str:
        words = terms(query)

        def rank(skill: Skill) -> tuple[int, float]:
            text = f"{skill.name} {skill.description}".lower()
            return sum(word in text for word in words), difflib.SequenceMatcher(None, query, skill.name).quick_ratio()

        best = sorted(self._for_model(), key=rank, reverse=True)[:MAX_SUGGESTIONS]
        return "\n".join(f"- {skill.name}: {skill.description[:200]}" for skill in best)


async def _send(skill: Skill, arguments: str, session: SessionHandle) -> PromptExpansion:
    return PromptExpansion(_load(skill, arguments, session))


def _load(skill: Skill, arguments: str, session: SessionHandle) -> str:
    text = fill(skill, arguments)
    if skill.bundled and (files := list(islice(_bundled_files(skill, session.policy.reads), MAX_BUNDLED_FILES))):
        text += f"\n\nThis skill's folder is {skill.path.parent}, with: {', '.join(files)}"
    if skill.allowed is not None:
        text += f"\n\nFor the rest of this turn only these tools work: {', '.join(skill.allowed) or 'none'}."
    session.record(SkillUse(skill.name, text, skill.allowed, skill.denied))
    return text


def _bundled_files(skill: Skill, policy: ReadPolicy) -> Iterator[str]:
    """A skill is often a clone, so its `.git` and its dependencies are passed over."""
    top = skill.path.parent
    for at, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "node_modules", "__pycache__")))
        paths = (Path(at, name).relative_to(top).as_posix() for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path != skill.path.name and policy.visibility(top / path).shows_name)
