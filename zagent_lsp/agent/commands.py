"""Slash commands: those that every session has, and those of its extensions."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import get_args

from zagent_lsp.agent.checkpoints import Checkpoints
from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.permissions_command import run_permissions_command
from zagent_lsp.agent.review import SessionReview
from zagent_lsp.agent.task_command import run_tasks_command
from zagent_lsp.api.results import CommandSummary, RewindScope
from zagent_lsp.api.wording import one_line
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import EffortChoice, Mode
from zagent_lsp.context.breakdown import describe_report
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.history.entries import UserEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.view import active_branch
from zagent_lsp.ports.extension import Command, LocalReply
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.session import SessionHandle

COMMAND = re.compile(r"\s*/([\w][\w:.-]*)(?:\s+(.*))?", re.DOTALL)
MAX_LISTED_PROMPTS = 10


@dataclass(frozen=True, slots=True)
class Commands:
    """Finds the command that a message names, and implements the built-in ones."""

    _session: Handle
    _history: History
    _options: SessionOptions
    _models: ModelClient
    _files: Files
    _extensions: Extensions
    _context: ContextBuilder
    _engine: ContextEngine
    _checkpoints: Checkpoints
    _review: SessionReview

    def summaries(self) -> list[CommandSummary]:
        commands = self._by_name().values()
        return [CommandSummary(command.name, command.description, command.argument_hint) for command in commands]

    def parse(self, text: str) -> tuple[Command, str] | None:
        """The command and its arguments, or None for an ordinary message. Raises `UserError` for a misspelt name."""
        if not (match := COMMAND.fullmatch(text)):
            return None
        name, arguments = match[1], match[2] or ""
        if command := self._by_name().get(name):
            return command, arguments.strip()
        # "/tmp is full" is a sentence; "/compcat" alone is a slip.
        if not arguments and not self._files.exists(self._session.cwd / text.strip()):
            raise UserError(f"There is no command /{name[:80]}. /help lists the commands.")
        return None

    def _by_name(self) -> dict[str, Command]:
        built_in = (
            _local("help", self._help, "List the commands"),
            _local("compact", self._compact, "Summarise the conversation now", "[instructions]"),
            _local("context", self._show_context, "Show what fills the context window"),
            _local("clear", self._clear, "Start afresh; the log keeps everything"),
            _local("undo", self._undo, "Take back the last turn's file changes", "[preview|partial]"),
            _local(
                "rewind", self._rewind, "Go back to before an earlier prompt", "[N] [conversation|files|both] [partial]"
            ),
            _local("mode", self._mode, "Show or change the permission mode", "[mode]"),
            _local("model", self._model, "Show or change the model", "[name]"),
        )
        # A user may have had a skill or a command of one of these names before zagent-lsp did.
        replaceable = (
            _local("redo", self._redo, "Take back the last undo, reject or rewind of files", "[preview|partial]"),
            _local("diff", self._diff, "Show the changes that you have not reviewed"),
            _local("effort", self._effort, "Show or change how much the model reasons", "[effort]"),
            _local("tasks", self._tasks, "List or stop the background tasks", "[stop N|all]"),
            _local("permissions", self._permissions, "List or revoke what you have allowed", "[revoke N|RULE|all]"),
        )
        of_extensions = (command for extension in self._extensions for command in extension.commands(self._session))
        commands: dict[str, Command] = {}
        for command in (*built_in, *of_extensions, *replaceable):
            commands.setdefault(command.name, command)
        return commands

    async def _help(self, _: str) -> str:
        lines = []
        for command in self._by_name().values():
            usage = f"/{command.name} {command.argument_hint}".strip()
            lines.append(f"- `{usage}`: {command.description}")
        mentions = "`@path` attaches a file, and `@path:10-20` some of its lines."
        return "\n".join([*lines, "", f"{mentions} In a chat, `!command` runs your own shell command."])

    async def _compact(self, instructions: str) -> str:
        await self._models.connect()
        await self._context.refresh(new_turn=False)
        result = await self._engine.compact(instructions or None)
        if result.state != "completed":
            return f"Compaction {result.state}: {result.reason.rstrip('.')}. The conversation is as it was."
        before, after = result.request_tokens
        return f"Compacted {result.summarized_message_count} messages: {before:,} tokens are now {after:,}."

    async def _show_context(self, _: str) -> str:
        await self._models.try_to_connect()
        await self._context.refresh(new_turn=False)
        return describe_report(await self._engine.report())

    async def _clear(self, _: str) -> str:
        await self._checkpoints.clear()
        await self._context.refresh(new_turn=True)
        await self._context.run_start_hooks("clear")
        return "The conversation is cleared. The log keeps all of it."

    async def _undo(self, how: str) -> str:
        if how not in ("", "preview", "partial"):
            raise UserError("/undo takes nothing, `preview` or `partial`. For an earlier turn, use /rewind.")
        preview = await self._checkpoints.undo(None, dry_run=True)
        if how == "preview":
            return preview.describe_preview()
        if preview.is_partial and how != "partial":
            return f"{preview.describe_preview()}\n\n`/undo partial` takes back what it can."
        return (await self._checkpoints.undo(preview.turn_id, dry_run=False)).describe_undo()

    async def _redo(self, how: str) -> str:
        if how not in ("", "preview", "partial"):
            raise UserError("/redo takes nothing, `preview` or `partial`.")
        preview = await self._checkpoints.redo(dry_run=True)
        if how == "preview":
            return preview.describe_redo_preview()
        if preview.is_partial and how != "partial":
            return f"{preview.describe_redo_preview()}\n\n`/redo partial` redoes what it can."
        return (await self._checkpoints.redo(dry_run=False)).describe_redo()

    async def _diff(self, _: str) -> str:
        return await self._review.describe()

    async def _tasks(self, arguments: str) -> str:
        return await run_tasks_command(self._session.tasks, self._history.state, arguments)

    async def _permissions(self, arguments: str) -> str:
        policy = self._session.policy
        return await run_permissions_command(policy.grants, policy.configured_rules, arguments)

    async def _rewind(self, arguments: str) -> str:
        entries = reversed(active_branch(self._history.entries))
        prompts = [entry for entry in entries if isinstance(entry, UserEntry) and entry.origin == "user"]
        if not prompts:
            raise UserError("There is no prompt to go back to.")
        words = [word for word in arguments.split() if word != "partial"]
        by_number = {str(number): prompt for number, prompt in enumerate(prompts, 1)}
        scopes: dict[str, RewindScope] = {scope: scope for scope in get_args(RewindScope)}
        prompt = by_number.get(words[0].lstrip("0")) if words else None
        scope = scopes.get(words[1] if len(words) > 1 else "both")
        if prompt is None or scope is None:
            listed = enumerate(prompts[:MAX_LISTED_PROMPTS], 1)
            lines = [f"{number}. {one_line(entry.text, 80)}" for number, entry in listed]
            return "\n".join(["`/rewind N [conversation|files|both]` goes back to before prompt N:", "", *lines])
        preview = await self._checkpoints.rewind(prompt.turn_id or "", scope, dry_run=True)
        if preview.conflicts and (preview.files or scope == "both") and "partial" not in arguments.split():
            command = f"/rewind {words[0]} {scope} partial"
            return f"{preview.describe_rewind_preview()}\n\n`{command}` goes back as far as it can."
        reverted = await self._checkpoints.rewind(prompt.turn_id or "", scope, dry_run=False)
        return f"Rewound to before: {one_line(prompt.text, 200)}\n\n{reverted.describe()}"

    async def _mode(self, name: str) -> str:
        modes: dict[str, Mode] = {mode.lower(): mode for mode in get_args(Mode)}
        if name and name.lower() not in modes:
            raise UserError(f"There is no mode {name[:80]!r}. The modes are: {', '.join(modes.values())}.")
        if name:
            self._options.choose(mode=modes[name.lower()])
        return f"The mode is {self._options.mode}. The modes are: {', '.join(modes.values())}."

    async def _effort(self, name: str) -> str:
        efforts: dict[str, EffortChoice] = {effort: effort for effort in get_args(EffortChoice)}
        if name and name.lower() not in efforts:
            raise UserError(f"There is no effort {name[:80]!r}. The efforts are: {', '.join(efforts)}.")
        if name:
            self._options.choose_effort(efforts[name.lower()])
        return f"The reasoning effort is {self._options.effort}. The efforts are: {', '.join(efforts)}."

    async def _model(self, name: str) -> str:
        if name:
            await self._models.open(name)
            self._options.choose(model=name)
            return f"The model is now {name}."
        choices = ", ".join(await self._models.choices()) or "none found"
        return f"The model is {self._options.model_name or 'not set'}. On offer: {choices}."


def _local(name: str, run: Callable[[str], Awaitable[str]], description: str, hint: str = "") -> Command:
    """A command that answers the user itself."""

    async def answer(arguments: str, _: SessionHandle) -> LocalReply:
        return LocalReply(await run(arguments))

    return Command(name, description, answer, hint)
