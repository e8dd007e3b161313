"""One run of a shell command that has been allowed, in the sandbox or outside it."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack

import anyio
import anyio.to_thread

from zagent_lsp.api.events import Warned
from zagent_lsp.api.wording import display_name
from zagent_lsp.base.text import clean_text, list_names
from zagent_lsp.ports.access import RunsCommand
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.process.environment import ShellContext, project_programs
from zagent_lsp.process.output import Output
from zagent_lsp.process.run import stream
from zagent_lsp.process.sandbox import Sandbox
from zagent_lsp.process.sandbox_watch import Watch

WATCH_INTERVAL_SECONDS = 5
MAX_NAMED_PATHS = 10
LEFTOVERS = "Processes that it left running were ended. To keep one, set run_in_background and leave out the `&`."
REPORT_LEFTOVERS = 'note=$1; shift; "$@"; code=$?; kill -0 -1 2>/dev/null && printf "\\n[%s]\\n" "$note"; exit $code'
"""We cannot see the sandbox's processes, so a shell inside it looks. Signal 0 only asks whether there are any."""
LOOKS_AT_PATH = re.compile(r"\b(which|type|command -[vV])\s|\$\{?(PATH|VIRTUAL_ENV)\b")


class CommandRun:
    """Runs the command, and collects what the model should be told besides its output."""

    def __init__(
        self, access: RunsCommand, session: SessionHandle, shell: ShellContext, program: str, sandbox: Sandbox | None
    ) -> None:
        self._access, self._session, self._shell, self._sandbox = access, session, shell, sandbox
        self._program, self._cwd = program, access.cwd or session.cwd
        self.notes: list[str] = []

    async def run(self, output: Output, seconds: float | None) -> int | None:
        """Returns the exit code, or None after a time-out."""
        if not os.path.isdir(self._cwd):
            raise ToolError(f"The folder {self._cwd} does not exist, so nothing was run.")
        argv = [self._program, "-c", "--", self._access.command]
        if self._access.system_only and LOOKS_AT_PATH.search(self._access.command):
            self._note_project_programs()
        if self._sandbox:
            return await self._run_confined(self._sandbox, argv, output, seconds)
        return await self._stream(argv, output, seconds)

    async def _stream(self, argv: Sequence[str], output: Output, seconds: float | None) -> int | None:
        env = self._shell.system_environment() if self._access.system_only else self._shell.project_environment()
        on_leftovers = None if self._sandbox else lambda: self.notes.append(LEFTOVERS)
        return await stream(
            argv, cwd=self._cwd, env=env, timeout=seconds, stdout=output.write, on_leftovers=on_leftovers
        )

    async def _run_confined(
        self, sandbox: Sandbox, argv: Sequence[str], output: Output, seconds: float | None
    ) -> int | None:
        session, stack = self._session, ExitStack()

        def prepare() -> tuple[Watch, list[str]]:
            guarded = session.policy.guarded_paths()
            watch = Watch(guarded, self._shell.system_environment())
            return watch, stack.enter_context(
                sandbox.confine(self._shell, session.settings.sandbox, guarded, self._cwd)
            )

        watch, confined = await anyio.to_thread.run_sync(prepare)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._keep_watching, watch)
                code = await self._stream(
                    [*confined, "/bin/sh", "-c", REPORT_LEFTOVERS, "sh", LEFTOVERS, *argv], output, seconds
                )
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(stack.close)
                await self._report_new_paths(watch)
        return code

    async def _keep_watching(self, watch: Watch) -> None:
        while True:
            await anyio.sleep(WATCH_INTERVAL_SECONDS)
            with anyio.CancelScope(shield=True):
                await self._report_new_paths(watch)

    async def _report_new_paths(self, watch: Watch) -> None:
        policy = self._session.policy
        if paths := await anyio.to_thread.run_sync(lambda: watch.new_paths(policy.guarded_paths())):
            names = list_names(paths, MAX_NAMED_PATHS, lambda path: display_name(path, self._session.cwd))
            what = f"Protected files appeared while a sandboxed command ran: {names}."
            advice = (
                "Check them: a deny rule covers them, or a shell, git or an editor may run them outside the sandbox."
            )
            self._session.publish(Warned(clean_text(f"{what} {advice}")))
            self.notes.append(f"{what} The user has been told.")

    def _note_project_programs(self) -> None:
        """`which pytest` would otherwise tell the model that the project has none."""
        if folders := project_programs(self._session.cwd):
            words = dict.fromkeys(re.findall(r"\w[\w.+-]*", self._access.command))
            found = [folder / word for word in words for folder in folders if os.path.isfile(folder / word)]
            names = ", ".join(display_name(path, self._session.cwd) for path in found or folders)
            self.notes.append(f"Read-only commands run without the project's PATH. Other commands find first: {names}")
