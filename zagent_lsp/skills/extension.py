"""Skills in a session: a catalogue in the context, and a body only when the model or the user asks for it."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

import anyio.to_thread
import msgspec

from zagent_lsp.api.events import Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import ToolCall
from zagent_lsp.base.search import terms
from zagent_lsp.config import trust
from zagent_lsp.config.settings import Problem, TrustRequest
from zagent_lsp.ports.access import ApprovalRequest, NoAccess
from zagent_lsp.ports.extension import Command, Extension, Note, PromptExpansion, Section
from zagent_lsp.ports.facts import SkillUse
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.skills.expansion import Expansion, expand, expand_rules
from zagent_lsp.skills.formats import Skill
from zagent_lsp.skills.library import Library
from zagent_lsp.skills.trust import missing_trust

CATALOGUE_SHARE = 0.05
"""Of the window."""
MAX_BUNDLED_FILES = 50
MAX_SUGGESTIONS = 8
MAX_OPENING_CALLS = 20


class Load(Arguments):
    name: str
    args: str = ""

    aliases: ClassVar = {"skill": "name", "command": "name", "arguments": "args"}


class Skills(Extension):
    """Offers skills to the model through the Skill tool, and to the user as slash commands.

    A skill's !`command` and `@path` become Bash and Read calls, so rules, hooks and the sandbox hold for them.
    """

    def __init__(self, library: Library, report: Callable[[Iterable[Problem]], None], ask: Ask | None) -> None:
        """`ask` puts a question to the user. It is None where nobody can answer, and in a subagent."""
        self._library, self._report, self._ask = library, report, ask
        self._skills: dict[str, Skill] = {}
        self._aliases: dict[str, Skill] = {}
        self._declined: set[TrustRequest] = set()
        self._pending_calls: list[ToolCall] = []
        self._command_calls: tuple[str, list[ToolCall]] = ("", [])
        """A slash command and its calls, which wait until its prompt has passed the hooks."""
        about = "Load a skill's instructions. Do so first when a task matches one in the list of skills."
        self._tool = TypedTool("Skill", about, Load, self._plan)

    async def prepare(self, session: SessionHandle) -> None:
        found = await self._library.load(("skill", "command", "both"), session.policy.reads)
        self._skills = dict(sorted(found.skills.items()))
        self._aliases = found.skills_by_alias()
        self._report(found.problems)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,) if self._for_model() else ()

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        return [
            Command(name, skill.description[:200], partial(self._run_command, name, skill), skill.argument_hint)
            for name, skill in (self._skills | self._aliases).items()
            if skill.for_user
        ]

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        """Descriptions get shorter, and at last go, as the skills outgrow their share of the window."""
        skills, room = self._for_model(), int(session.window * CATALOGUE_SHARE) * 3
        if not skills or session.limits.text_mode:
            return ()
        for length in (1024, 250, 80):
            text = "\n".join(_entry(skill, length) for skill in skills)
            if len(text.encode()) <= room:
                return (Section("skills", f"Skills, which the Skill tool loads:\n{text}"),)
        names = ", ".join(skill.name for skill in skills)
        listed = names if len(names) <= room else names[:room].rpartition(", ")[0] + ", ..."
        heading = f"{len(skills)} skills. Skill loads one by name, or given other words finds some:"
        return (Section("skills", f"{heading}\n{listed}"),)

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        (command, calls), self._command_calls = self._command_calls, ("", [])
        if text.split(maxsplit=1)[:1] == [command]:
            self._pending_calls += calls
        return ()

    def opening_calls(self, session: SessionHandle) -> Sequence[ToolCall]:
        calls, self._pending_calls = self._pending_calls, []
        return calls

    async def on_turn_end(self, session: SessionHandle) -> None:
        self._pending_calls = []

    def _for_model(self) -> list[Skill]:
        return [skill for skill in self._skills.values() if skill.for_model]

    def _plan(self, arguments: Load, context: CallContext) -> Action:
        name = arguments.name.strip().removeprefix("/")
        skill = self._skills.get(name) or self._aliases.get(name)
        if skill is None:
            raise ToolError(f"There is no skill {name[:80]!r}. The nearest:\n{self._nearest(name[:200])}")
        if not skill.for_model:
            raise ToolError(f"Only the user can start {name}, as /{name}.")

        async def run() -> ToolResult:
            text, calls = await self._load(skill, arguments.args, context.session)
            self._pending_calls += calls
            return ToolResult(text)

        # It runs alone, so that its rules hold for the calls after it.
        return Action(f"Skill {name}", run, Traits(read_only=True), NoAccess(skill.name, skill.aliases))

    def _nearest(self, query: str) -> str:
        words = terms(query)

        def rank(skill: Skill) -> tuple[int, float]:
            text = f"{skill.name} {skill.description}".lower()
            return sum(word in text for word in words), difflib.SequenceMatcher(None, query, skill.name).quick_ratio()

        best = sorted(self._for_model(), key=rank, reverse=True)[:MAX_SUGGESTIONS]
        return "\n".join(_entry(skill, 200) for skill in best)

    async def _run_command(self, name: str, skill: Skill, arguments: str, session: SessionHandle) -> PromptExpansion:
        text, calls = await self._load(skill, arguments, session)
        self._command_calls = (f"/{name}", calls)
        return PromptExpansion(text)

    async def _load(self, skill: Skill, arguments: str, session: SessionHandle) -> tuple[str, list[ToolCall]]:
        folders = skill.folders(self._library.root)
        state = {"CLAUDE_SESSION_ID": session.root.id, "CLAUDE_EFFORT": session.settings.reasoning_effort or "medium"}
        expansion = expand(skill, arguments, folders | state)
        text, calls = expansion.text, _opening_calls(expansion, skill, session)
        if calls:
            text += "\n\nThe commands and the files that this names are run and read for you next."
        if skill.bundled and (files := list(islice(_bundled_files(skill, session.policy.reads), MAX_BUNDLED_FILES))):
            text += f"\n\nThis skill's folder is {skill.path.parent}, with: {', '.join(files)}"
        allowed = skill.allowed and expand_rules(skill.allowed, folders)
        if allowed is not None:
            text += f"\n\nFor the rest of this turn only these tools work: {', '.join(allowed) or 'none'}."
        approved = expand_rules(skill.approved, folders) if await self._is_trusted(skill, session) else ()
        session.record(SkillUse(skill.name, text, allowed, expand_rules(skill.denied, folders), approved))
        return text, calls

    async def _is_trusted(self, skill: Skill, session: SessionHandle) -> bool:
        """Asks at the skill's first use. After a refusal the skill still works, and its calls ask as usual."""
        library = self._library
        request = await anyio.to_thread.run_sync(missing_trust, skill, library.root, library.dirs)
        if request is None or request in self._declined:
            return request is None
        listed = "\n".join(f"- {item}" for item in request.items)
        reason = f"While it is in use, this skill would run these without asking. It needs your trust, once:\n{listed}"
        about: dict[str, object] = {"folder": str(request.root), "items": list(request.items)}
        question = ApprovalRequest("Trust", f"Trust the skill {skill.name}", reason, about, "high")
        if self._ask is None or (await self._ask(question)).decision == "deny":
            self._declined.add(request)
            session.publish(
                Warned(f"The skill {skill.name} is not trusted, so it allows nothing. See `zagent-lsp trust`.")
            )
            return False
        try:
            await anyio.to_thread.run_sync(trust.grant, library.dirs, request)
        except (OSError, UserError) as error:
            session.publish(Warned(f"Your trust in the skill {skill.name} holds for this turn only: {error}"))
        return True


def _entry(skill: Skill, length: int) -> str:
    return f"- {skill.name}: {skill.description[:length]}" if skill.is_described else f"- {skill.name}"


def _opening_calls(expansion: Expansion, skill: Skill, session: SessionHandle) -> list[ToolCall]:
    """A mention is looked for in the session's folder, and then beside the skill."""
    calls = [("Bash", {"command": command}) for command in expansion.commands]
    for name in expansion.mentions[: 10 * MAX_OPENING_CALLS]:
        paths = (folder / os.path.expanduser(name) for folder in (session.cwd, skill.path.parent))
        if name.strip("./") and (path := next(filter(os.path.exists, paths), None)):
            calls.append(("Read", {"file_path": str(path)}))
    if len(calls) > MAX_OPENING_CALLS:
        session.publish(Warned(f"Only the first {MAX_OPENING_CALLS} commands and files of {skill.name} are loaded."))
    return [
        ToolCall(new_id("call"), tool, msgspec.json.encode(arguments).decode())
        for tool, arguments in calls[:MAX_OPENING_CALLS]
    ]


def _bundled_files(skill: Skill, policy: ReadPolicy) -> Iterator[str]:
    """A skill is often a clone, so its `.git` and its dependencies are passed over."""
    top = skill.path.parent
    for at, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "node_modules", "__pycache__")))
        paths = (Path(at, name).relative_to(top).as_posix() for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path != skill.path.name and policy.visibility(top / path).shows_name)
