"""Bash, and the two tools for background tasks, which serve subagents as well."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import anyio
import anyio.to_thread
from msgspec import Meta

from zagent_lsp.events.payloads import Warned
from zagent_lsp.messages import new_id
from zagent_lsp.ports.access import RunsCommand
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tasks import Task
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.process.output import Output, sweep
from zagent_lsp.process.run import stream
from zagent_lsp.process.sandbox import Sandbox

DEFAULT_MS, LONGEST_MS = 120_000, 3_600_000
LONGEST_COMMAND = 100_000
"""Bytes. Linux takes 128 KiB in one argument."""
LONGEST_OUTPUT = 30_000
OUTPUT_FOLDER = "output"


class Bash(Arguments):
    command: str
    timeout: Annotated[float, Meta(ge=0, description="Milliseconds; default 120000")] = 0
    run_in_background: bool = False


class TaskOutput(Arguments):
    task_id: str
    timeout: Annotated[float, Meta(ge=0, description="Milliseconds to wait for its end")] = 0


class TaskStop(Arguments):
    task_id: str


class ShellTools(Extension):
    def __init__(
        self,
        shell: Callable[[], str],
        environment: Callable[[], Mapping[str, str]],
        roots: Callable[[], Sequence[Path]],
        sandbox: Sandbox,
    ) -> None:
        self._shell, self._environment, self._roots, self._sandbox = shell, environment, roots, sandbox
        self._warned = False
        self._tools: Sequence[Tool] = (
            TypedTool(
                "Bash",
                "Run a bash command, such as tests, a build or git. Each starts afresh in the working folder, with no "
                "stdin or terminal. Long output is cut in the middle. For a server or watcher, set run_in_background.",
                Bash,
                self._bash,
            ),
            TypedTool("TaskOutput", "A background task's state and new output.", TaskOutput, _task_output),
            TypedTool("TaskStop", "End a background task.", TaskStop, _task_stop),
        )

    async def prepare(self, session: SessionHandle) -> None:
        if session.settings.sandbox.enabled:
            await self._sandbox.probe()
            if self._sandbox.failure and not self._warned and not session.depth:
                self._warned = True
                session.publish(Warned(f"The sandbox cannot start, so commands ask first: {self._sandbox.failure}"))

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._tools

    def _bash(self, arguments: Bash, context: CallContext) -> Action:
        session, command = context.session, arguments.command
        if not command.strip() or "\0" in command or len(command.encode()) > LONGEST_COMMAND:
            raise ToolError(
                f"The command must be text of at most {LONGEST_COMMAND:,} bytes. Write a long script to a file."
            )
        settings = session.settings.sandbox
        confined = settings.enabled and self._sandbox.failure is None
        limit = min(LONGEST_OUTPUT, context.result_limit - 300)
        task_id = new_id("shell")

        def output(live: Callable[[str], None] | None) -> Output:
            return Output(
                session.folder / OUTPUT_FOLDER / f"{task_id}.txt",
                int(session.settings.shell.max_output_mb * (1 << 20)),
                live,
            )

        async def run() -> ToolResult:
            seconds = min(arguments.timeout or DEFAULT_MS, LONGEST_MS) / 1000
            kept = output(context.output)
            code = await self._execute(command, session, kept, seconds, confined=confined)
            text = kept.read(limit).rstrip()
            await _make_room(kept, session)
            ending = "" if code == 0 else f"[{_ending(code, seconds)}]"
            if confined and code != 0:
                ending += " [It ran in the sandbox: only the workspace can be written.]"
            response = {"stdout": text, "stderr": "", "exit_code": code, "interrupted": code is None}
            return ToolResult("\n".join(filter(None, [text, ending])), code != 0, response=response)

        async def start() -> ToolResult:
            kept, seconds = output(None), arguments.timeout / 1000 or None

            async def work() -> str:
                code = await self._execute(command, session, kept, seconds, confined=confined)
                await _make_room(kept, session)
                return f"{_ending(code, seconds)}. TaskOutput has its output."

            session.tasks.start(task_id, " ".join(command.split())[:100], work, lambda: kept.read(limit))
            return ToolResult(f"Started in the background as task {task_id}. You will be told when it ends.")

        access = RunsCommand(
            command, sandboxed=confined and not settings.network, unconfined=settings.enabled and not confined
        )
        title = f"Bash {' '.join(command.split())[:200]}"
        return Action(title, start if arguments.run_in_background else run, Traits(), access, uses_disk=True)

    async def _execute(
        self, command: str, session: SessionHandle, output: Output, seconds: float | None, *, confined: bool
    ) -> int | None:
        argv = [self._shell(), "-c", "--", command]
        with ExitStack() as stack:
            if confined:
                guard = session.guard
                hidden, read_only = await anyio.to_thread.run_sync(
                    lambda: (guard.denied_paths(), guard.read_only_paths())
                )
                wrapping = self._sandbox.wrap(
                    argv,
                    session.settings.sandbox,
                    cwd=session.cwd,
                    roots=self._roots(),
                    read_only=read_only,
                    hidden=hidden,
                )
                argv = stack.enter_context(wrapping)
            return await stream(argv, cwd=session.cwd, env=self._environment(), timeout=seconds, stdout=output.write)


async def _make_room(output: Output, session: SessionHandle) -> None:
    if output.has_file:
        every = session.folder.parent.glob(f"*/{OUTPUT_FOLDER}")
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(sweep, session.folder / OUTPUT_FOLDER, every)


def _ending(code: int | None, seconds: float | None) -> str:
    if code is None:
        return f"Timed out after {seconds:g} s and was ended; raise timeout, or set run_in_background"
    return f"Exit code {code}" if code >= 0 else f"Ended by signal {-code}"


def _task(task_id: str, context: CallContext) -> Task:
    tasks = context.session.tasks
    if task := tasks.get(task_id):
        return task
    running = ", ".join(each.id for each in tasks.running()) or "none"
    raise ToolError(f"There is no task {task_id[:80]!r}; tasks do not outlive a restart. Running: {running}.")


def _task_output(arguments: TaskOutput, context: CallContext) -> Action:
    async def run() -> ToolResult:
        task = _task(arguments.task_id, context)
        with anyio.move_on_after(min(arguments.timeout, LONGEST_MS) / 1000):
            await task.wait()
        return ToolResult(f"[{task.outcome or 'Still running'}]\n{task.read()}".rstrip())

    return Action(f"TaskOutput {arguments.task_id[:80]}", run)


def _task_stop(arguments: TaskStop, context: CallContext) -> Action:
    async def run() -> ToolResult:
        task = _task(arguments.task_id, context)
        await context.session.tasks.stop(task.id)
        return ToolResult(f"[{task.outcome}]\n{task.read()}".rstrip())

    return Action(f"TaskStop {arguments.task_id[:80]}", run, Traits())
