"""`zagent-lsp acp`: the Agent Client Protocol, on stdin and stdout."""

import argparse
import os
import sys
from typing import cast

import acp
import anyio
from acp.agent.connection import AgentSideConnection

from zagent_lsp.api.events import Event
from zagent_lsp.app.application import open_app
from zagent_lsp.frontends.acp.agent import Agent
from zagent_lsp.frontends.acp.client import Client, Writes
from zagent_lsp.frontends.acp.transport import Lines, Transport
from zagent_lsp.frontends.pipes import MAX_BACKLOG_BYTES, Pipes, exit_soon_regardless, on_exit_signal
from zagent_lsp.workspace.workspace import Workspace


def main(arguments: argparse.Namespace) -> int:
    if sys.stdin and sys.stdin.isatty():
        print("zagent-lsp is waiting for an ACP client on stdin. See `zagent-lsp setup zed`.", file=sys.stderr)
    pipes = Pipes(Lines().feed)
    try:
        anyio.run(_serve, pipes, arguments.writes)
    finally:
        pipes.close()
    return 0


async def _serve(pipes: Pipes, writes: Writes) -> None:
    """Until the client goes away. Leaving the app then ends the turns, and all that they have started."""

    def listen(event: Event) -> None:
        agent.on_event(event)
        # Updates are never dropped, so what makes them has to stop.
        if pipes.backlog > MAX_BACKLOG_BYTES and event.turn_id and (session := app.sessions.get(event.session_id)):
            session.cancel()

    async with anyio.create_task_group() as group:
        transport = Transport(pipes)
        client = Client(transport, writes)
        agent = Agent(client, group)
        workspace = Workspace([], agent.editor, polling=agent.editor)
        async with open_app(
            workspace=workspace,
            approver=agent,
            listen=listen,
            environ=os.environ,
            question_support=lambda _: client.question_support,
        ) as app:
            app.ask_for_trust_in_turns()
            app.activity_listeners.append(agent.on_activity)
            agent.app, transport.on_result = app, agent.on_result
            # The SDK's `Agent` also has the unstable methods. It answers those that ours lacks with an error.
            client.connection = AgentSideConnection(cast(acp.Agent, agent), transport)
            with anyio.CancelScope() as serving:
                on_exit_signal(serving.cancel)
                await transport.pump()
            exit_soon_regardless()
            # The requests that we wait for now fail, so that no turn waits for an answer while it winds down.
            await transport.close()
        await client.connection.close()
        group.cancel_scope.cancel()
