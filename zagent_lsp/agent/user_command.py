"""`!command`: the user's own shell command. It runs unasked, so only text that the user typed may ever get here."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api import events
from zagent_lsp.api.wording import one_line
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.history.entries import CommandEntry, CommandOutputEntry
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.output import OUTPUT_FOLDER, Output, delete_old_output
from zagent_lsp.process.run import stream

NOTE_NAME = "a command that the user ran"
MAX_OUTPUT_CHARACTERS = 19_000
LEFTOVERS = "Processes that it left running were ended"
MAX_COMMAND_BYTES = 100_000


def check_user_command(text: str) -> None:
    if "\0" in text or len(text.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise BadArgument(f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes. Put a long script in a file.")


@dataclass(frozen=True, slots=True)
class UserCommands:
    """Runs them with no rule, hook, sandbox or time limit, and gives the model their output as a note."""

    _session: SessionHandle
    _recorder: Recorder
    _files: Files
    _watch: Watch
    _engine: ContextEngine
    _shell: Callable[[], Awaitable[ShellContext]]

    def log(self, text: str, origin: Literal["user", "steering"]) -> None:
        self._recorder.history.append(CommandEntry(text, "", shell=True, origin=origin))

    async def run(self, text: str) -> None:
        """If it is cancelled, its output so far is kept."""
        session, command, call_id = self._session, text[1:].strip(), new_id("user")
        title = f"Bash {one_line(command, 200)}"
        spill_bytes = int(session.settings.shell.max_output_mb * (1 << 20))
        output = Output(
            session.folder / OUTPUT_FOLDER / f"{call_id}.txt",
            spill_bytes,
            lambda piece: session.publish(events.ToolOutput(call_id, clean_text(piece))),
        )
        session.publish(events.ToolStarted(call_id, "Bash", title, {"command": command}, by_user=True))
        began, problem, notes = time.monotonic(), "Stopped by the user", list[str]()
        try:
            problem = await self._execute(command, output, notes)
        finally:
            lines = [output.read(MAX_OUTPUT_CHARACTERS).rstrip(), *(f"[{note}]" for note in (problem, *notes) if note)]
            result, elapsed = clean_text("\n".join(filter(None, lines))), int((time.monotonic() - began) * 1000)
            session.publish(events.ToolFinished(call_id, "Bash", bool(problem), result, elapsed))
            self._recorder.history.append(
                CommandOutputEntry(
                    NOTE_NAME,
                    f"$ {command}\n{result}",
                    tool_call_id=call_id,
                    command=command,
                    title=title,
                    is_error=bool(problem),
                    duration_ms=elapsed,
                    origin="user",
                )
            )
            self._engine.cap_batch()
            await delete_old_output(output, session.folder)

    async def _execute(self, command: str, output: Output, notes: list[str]) -> str:
        """Returns what went wrong, if anything."""
        try:
            shell = await self._shell()
            async with self._files.on_disk(), self._watch.crediting_user(command):
                await self._recorder.history.sync()
                code = await stream(
                    [shell.program(), "-c", "--", command],
                    cwd=self._session.cwd,
                    env=shell.project_environment(),
                    timeout=None,
                    stdout=output.write,
                    on_leftovers=lambda: notes.append(LEFTOVERS),
                )
        except (UserError, OSError) as error:
            return f"It could not be run: {error}"
        return "" if not code else f"Exit code {code}" if code > 0 else f"Ended by signal {-code}"
