"""The Bash tool: its arguments, what it asks permission for, and the result that the model gets."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from zagent_lsp.api.events import Warned
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.access import RunsCommand
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.login import LoginPath
from zagent_lsp.process.output import OUTPUT_FOLDER, Output, delete_old_output
from zagent_lsp.process.sandbox import Sandbox
from zagent_lsp.tools.command_run import CommandRun
from zagent_lsp.tools.task_tools import task_tools, unit_hint

DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS = 120_000, 3_600_000
MAX_COMMAND_BYTES = 100_000
"""Linux takes 128 KiB in one argument."""
MAX_OUTPUT_CHARACTERS = 30_000
CHARACTERS_PER_TOKEN = 4
NOT_FOUND_EXIT_CODE = 127
DESCRIPTION = (
    "Run a bash command, such as tests, a build or git. Each starts afresh in the working folder, with no stdin or "
    "terminal. The project's .venv/bin and node_modules/.bin are on PATH. Plain read-only commands (ls, cat, rg, find, "
    "git status/diff/log) run unasked. Long output is cut in the middle. For a server or watcher, set "
    "run_in_background; `&` jobs end with the command."
)
PATH_HINT = (
    "If the program is installed, it is not on this PATH: give its full path, or ask the user to set PATH under "
    "[shell.env] in zagent's settings or to start the editor from a terminal."
)
SANDBOX_HINT = "It ran in the sandbox: only the workspace can be written, its settings cannot, and secrets are hidden."


class Bash(Arguments):
    aliases: ClassVar = {
        "cmd": "command",
        "timeout_ms": "timeout",
        "is_background": "run_in_background",
        "background": "run_in_background",
        **dict.fromkeys(("cwd", "directory", "dir_path", "working_directory"), "workdir"),
        **dict.fromkeys(("dangerouslyDisableSandbox", "with_escalated_permissions"), "disable_sandbox"),
    }

    command: str
    timeout: Annotated[float, Meta(ge=0, description="Milliseconds; default 120000")] = 0
    run_in_background: bool = False
    workdir: Annotated[str, UNLISTED] = ""
    max_output_tokens: Annotated[int, Meta(ge=0), UNLISTED] = 0
    disable_sandbox: Annotated[bool, UNLISTED] = False
    sandbox_permissions: Annotated[str, UNLISTED] = "use_default"
    login: Annotated[bool, UNLISTED] = True
    """Whether to add the login shell's PATH."""


class BashTool(TypedTool[Bash]):
    """Also takes a command as a list of words. Rules, hooks and the user see the line that it stands for."""

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        lines = {key: _command_line(arguments[key]) for key in ("command", "cmd") if key in arguments}
        return super().plan({**arguments, **lines}, context)


class ShellTools(Extension):
    """Bash and the tools for background tasks."""

    def __init__(
        self, shell: Callable[[], ShellContext], sandbox: Sandbox, login_path: LoginPath, watch: Watch
    ) -> None:
        self._shell, self._sandbox, self._login_path, self._watch = shell, sandbox, login_path, watch
        self._warned = False
        self._last_found: tuple[ShellContext, str] | None = None
        self._tools: Sequence[Tool] = (BashTool("Bash", DESCRIPTION, Bash, self._bash), *task_tools())

    async def prepare(self, session: SessionHandle) -> None:
        if session.settings.sandbox.enabled:
            await self._sandbox.probe(self._shell().system_environment())
            if self._sandbox.failure and not self._warned and not session.depth:
                self._warned = True
                session.publish(Warned(f"The sandbox cannot start, so commands ask first: {self._sandbox.failure}"))

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._tools

    def _bash(self, arguments: Bash, context: CallContext) -> Action:
        session = context.session
        sandbox = self._sandbox if session.settings.sandbox.enabled and self._sandbox.failure is None else None
        access = self._access(arguments, session, confined=sandbox is not None)
        asked_limit = arguments.max_output_tokens * CHARACTERS_PER_TOKEN or MAX_OUTPUT_CHARACTERS
        limit = min(MAX_OUTPUT_CHARACTERS, asked_limit, context.result_limit - 700)
        task_id, summary = new_id("shell"), " ".join(arguments.command.split())

        writes = not session.policy.writes_nothing(access)

        def output(live: Callable[[str], None] | None) -> Output:
            spill_bytes = int(session.settings.shell.max_output_mb * (1 << 20))
            return Output(session.folder / OUTPUT_FOLDER / f"{task_id}.txt", spill_bytes, live)

        async def execute(kept: Output, timeout_ms: float) -> tuple[int | None, list[str]]:
            shell = await self._login_path.add_to(self._shell()) if arguments.login else self._shell()
            command = CommandRun(access, session, shell, self._program_of(shell), sandbox)
            code = await command.run(kept, timeout_ms / 1000 or None)
            if code == NOT_FOUND_EXIT_CODE:
                command.notes.append(PATH_HINT)
            if sandbox and code != 0:
                command.notes.append(SANDBOX_HINT)
            return code, command.notes

        async def run() -> ToolResult:
            kept, timeout_ms = output(context.output), min(arguments.timeout or DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS)
            code, notes = await execute(kept, timeout_ms)
            text = kept.read(limit).rstrip()
            await delete_old_output(kept, session.folder)
            if code != 0:
                notes.insert(0, _ending(code, timeout_ms))
            response = {"stdout": text, "stderr": "", "exit_code": code, "interrupted": code is None}
            lines = [text, *(f"[{note}]" for note in notes)]
            return ToolResult("\n".join(filter(None, lines)), code != 0, response=response)

        async def start() -> ToolResult:
            kept = output(None)

            async def work() -> str:
                async with self._watch.watching(summary, background=True) if writes else nullcontext():
                    code, notes = await execute(kept, arguments.timeout)
                await delete_old_output(kept, session.folder)
                return " ".join([f"{_ending(code, arguments.timeout)}. TaskOutput has its output.", *notes])

            session.tasks.start(task_id, summary[:100], work, lambda: kept.read(limit))
            return ToolResult(f"Started in the background as task {task_id}. You will be told when it ends.")

        title = f"Bash {summary[:200]}" + (f" (in {arguments.workdir[:100]})" if access.cwd else "")
        if arguments.run_in_background:
            return Action(title, start, Traits(), access, uses_disk=True)
        traits = Traits(side_effect_scope="external" if writes else "none")
        return Action(title, run, traits, access, uses_disk=True, writes_files=writes)

    def _program_of(self, shell: ShellContext) -> str:
        """The search resolves every folder on PATH, so it is repeated only when the context changes."""
        if self._last_found is None or self._last_found[0] != shell:
            self._last_found = (shell, shell.program())
        return self._last_found[1]

    def _access(self, arguments: Bash, session: SessionHandle, *, confined: bool) -> RunsCommand:
        command, settings = arguments.command, session.settings.sandbox
        if not command.strip() or "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"The command must be text of at most {MAX_COMMAND_BYTES:,} bytes. Write a long script to a file."
            )
        if confined and (arguments.disable_sandbox or arguments.sandbox_permissions != "use_default"):
            raise ToolError(
                "Only the user can turn the sandbox off, so nothing was run. Send the command without "
                "dangerouslyDisableSandbox, with_escalated_permissions or sandbox_permissions, or ask the user."
            )
        home_relative = re.sub(r"^~(?=/|$)", lambda _: self._shell().home.as_posix(), arguments.workdir)
        cwd = real_path(session.cwd / home_relative)
        access = RunsCommand(
            command,
            sandboxed=confined and not settings.network,
            unconfined=settings.enabled and not confined,
            cwd=None if cwd == session.cwd.resolve() else cwd,
        )
        # Where every command may run, none depends on the read-only list.
        system_only = session.mode != "bypassPermissions" and session.policy.is_read_only(access)
        return replace(access, system_only=system_only)


def _command_line(command: object) -> object:
    match command:
        case ["bash" | "sh" | "/bin/bash" | "/bin/sh", "-c" | "-lc", str(script)]:
            return script
        case list(words) if all(isinstance(word, str | int | float) for word in words):
            return shlex.join(map(str, words))
        case _:
            return command


def _ending(code: int | None, timeout_ms: float) -> str:
    if code is None:
        advice = unit_hint(timeout_ms) or "raise timeout, or set run_in_background"
        return f"Timed out after {timeout_ms / 1000:g} s and was ended; {advice}"
    return f"Exit code {code}" if code >= 0 else f"Ended by signal {-code}"
