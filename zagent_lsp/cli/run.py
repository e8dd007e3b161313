"""`zagent-lsp run`: one turn in the current folder, with no editor."""

import argparse
import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from zagent_lsp.app.application import App, open_app
from zagent_lsp.cli.progress import Progress
from zagent_lsp.events.payloads import Event, SessionEnded, TurnCompleted
from zagent_lsp.messages import UserError, clean_data
from zagent_lsp.runtime.session import Session
from zagent_lsp.runtime.turn import Turn
from zagent_lsp.workspace.workspace import Workspace


def main(arguments: argparse.Namespace) -> int:
    prompt = " ".join(arguments.prompt)
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    if not prompt.strip():
        raise UserError("The prompt is empty.")
    status = anyio.run(_run, arguments, prompt).status
    return {"completed": 0, "cancelled": 130}.get(status, 1)


async def _run(arguments: argparse.Namespace, prompt: str) -> TurnCompleted:
    progress = Progress()
    turn: Turn | None = None

    def listen(event: Event) -> None:
        # So that the last line is the turn's result.
        if isinstance(event.payload, SessionEnded):
            return
        try:
            if arguments.json:
                sys.stdout.buffer.write(msgspec.json.encode(clean_data(msgspec.to_builtins(event))) + b"\n")
                sys.stdout.buffer.flush()
            else:
                progress.show(event)
        except OSError:
            # Nobody is reading any more.
            if turn:
                loop.call_soon(turn.cancel)

    loop, workspace = asyncio.get_running_loop(), Workspace([Path.cwd()])
    async with open_app(
        workspace=workspace, approver=progress, listen=listen, environ=os.environ, asks_for_trust=False
    ) as app:
        turn = (await _open_session(app, arguments)).start_turn(prompt)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            with suppress(AttributeError, NotImplementedError):
                loop.add_signal_handler(getattr(signal, name), turn.cancel)
        return await turn.result()


async def _open_session(app: App, arguments: argparse.Namespace) -> Session:
    session_id = app.store.latest(app.home) if arguments.latest else arguments.resume
    if session_id is None and arguments.latest:
        raise UserError("There is no session in this folder to continue. Run it without --continue.")
    if session_id is None:
        return await app.new_session(model=arguments.model, mode=arguments.mode)
    session = await app.resume_session(session_id)
    if arguments.model or arguments.mode:
        session.core.configure(arguments.model, arguments.mode)
    return session
