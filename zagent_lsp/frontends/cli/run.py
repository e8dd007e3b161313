"""`zagent-lsp run`: one turn in the current folder, with no editor."""

import argparse
import asyncio
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import msgspec

from zagent_lsp.agent.session import Session, TurnHandle
from zagent_lsp.api.events import Event, TurnCompleted
from zagent_lsp.api.results import AttachedText, Attachment
from zagent_lsp.api.transcript import TranscriptChanged
from zagent_lsp.app.application import App, open_app
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import clean_data
from zagent_lsp.frontends.cli import questions, stdin
from zagent_lsp.frontends.cli.progress import Progress
from zagent_lsp.frontends.pipes import on_exit_signal
from zagent_lsp.workspace.workspace import Workspace

MCP_WAIT = "ZAGENT_MCP_WAIT"
TIDYING_SECONDS = 60
PIPE_NAME = "stdin"


def main(arguments: argparse.Namespace) -> int:
    prompt, progress = " ".join(arguments.prompt), Progress()
    if from_stdin := prompt == "-":
        prompt = stdin.read_prompt()
    if not (prompt.strip() or arguments.retry):
        raise UserError("The prompt is empty.")
    attachments = () if from_stdin or arguments.retry else _piped_attachments(progress)
    status = anyio.run(_run, arguments, prompt, attachments, progress).status
    return {"completed": 0, "cancelled": 130}.get(status, 1)


def _piped_attachments(progress: Progress) -> Sequence[Attachment]:
    text = stdin.read_piped(_seconds_in(stdin.WAIT_VARIABLE), lambda warning: progress.note(warning, "yellow"))
    return (AttachedText(PIPE_NAME, text),) if text.strip() else ()


def _seconds_in(variable: str) -> float | None:
    seconds = os.environ.get(variable, "").strip()
    if seconds and not re.fullmatch(r"\d{1,6}(\.\d+)?", seconds):
        raise UserError(f"{variable} must be a number of seconds, such as 30.")
    return float(seconds) if seconds else None


async def _run(
    arguments: argparse.Namespace, prompt: str, attachments: Sequence[Attachment], progress: Progress
) -> TurnCompleted:
    turn: TurnHandle | None = None
    over = False

    def on_event(event: Event) -> None:
        nonlocal over
        # So that the last line is the turn's result.
        if arguments.json and not over:
            with cancelling_if_unread():
                sys.stdout.buffer.write(msgspec.json.encode(clean_data(msgspec.to_builtins(event))) + b"\n")
                sys.stdout.buffer.flush()
        over = over or isinstance(event.payload, TurnCompleted)

    def on_changes(changed: TranscriptChanged) -> None:
        if not over:
            with cancelling_if_unread():
                progress.show(changed)

    @contextmanager
    def cancelling_if_unread() -> Iterator[None]:
        try:
            yield
        except OSError:
            if turn:
                loop.call_soon(turn.cancel)

    loop, workspace = asyncio.get_running_loop(), Workspace([Path.cwd()])
    async with open_app(
        workspace=workspace,
        approver=progress,
        listen=on_event,
        environ=os.environ,
        asks_for_trust=False,
        question_support=questions.question_support,
    ) as app:
        app.set_mcp_wait(_seconds_in(MCP_WAIT), _late_server_hint)
        session = await _open_session(app, arguments)
        if not arguments.json:
            progress.start(await session.transcript.subscribe(on_changes))
        turn = await session.retry() if arguments.retry else session.start_turn(prompt, attachments)
        on_exit_signal(turn.cancel)
        result = await turn.result()
        # The turn's result stands, even if nobody is reading any more.
        with suppress(OSError):
            if not arguments.json:
                progress.finish(result, session.id)
                if result.status == "failed" and not prompt.startswith("/"):
                    progress.note(f"To try again: zagent-lsp run --retry --resume {session.id}", "dim")
            if result.status != "cancelled":
                if session.was_shortened(result.turn_id, PIPE_NAME):
                    progress.note("stdin did not fit the model's window, so the model saw only part of it.", "yellow")
                await _finish_background_work(session, progress)
        return result


def _late_server_hint(seconds: float) -> str:
    """There is no later turn for a slow server to join."""
    return f"this run goes without its tools. To wait longer than {seconds:g} s, set {MCP_WAIT}=SECONDS"


async def _finish_background_work(session: Session, progress: Progress) -> None:
    """In an editor, this work would go on after the turn."""
    for task in session.running_tasks:
        progress.note(f"Stopping {task.id} ({task.description}), which is still running.", "yellow")
    await session.stop_tasks()
    for finished in session.housekeeping:
        with anyio.move_on_after(TIDYING_SECONDS) as waiting:
            on_exit_signal(waiting.cancel)
            progress.note("Tidying the memory. Ctrl-C skips that.", "dim")
            await finished.wait()


async def _open_session(app: App, arguments: argparse.Namespace) -> Session:
    goes_on = arguments.latest or arguments.retry
    session_id = app.latest_session_id() if goes_on and arguments.resume is None else arguments.resume
    if session_id is None and arguments.retry:
        raise UserError("There is no session in this folder, so there is nothing to retry.")
    if session_id is None and arguments.latest:
        raise UserError("There is no session in this folder to continue. Run it without --continue.")
    if session_id is None:
        return await app.new_session(model=arguments.model, mode=arguments.mode)
    session = await app.resume_session(session_id)
    if arguments.model or arguments.mode:
        session.choose(arguments.model, arguments.mode)
    return session
