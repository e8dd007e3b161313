"""`zagent-lsp` with no command: the language server, on stdin and stdout."""

import argparse
import os
import sys
from collections.abc import Mapping

import anyio

from zagent_lsp.frontends.lsp import handlers, methods
from zagent_lsp.frontends.lsp.server import Server
from zagent_lsp.frontends.lsp.stdio import Stdio
from zagent_lsp.frontends.pipes import exit_soon_regardless, on_exit_signal


def main(_: argparse.Namespace) -> int:
    if sys.stdin and sys.stdin.isatty():
        print("zagent-lsp is waiting for an editor on stdin. Try `zagent-lsp demo`, or --help.", file=sys.stderr)
    stdio = Stdio()
    try:
        return anyio.run(_serve, stdio)
    finally:
        stdio.close()


def create_server(stdio: Stdio, environ: Mapping[str, str]) -> Server:
    server = Server(stdio, environ)
    handlers.register_lifecycle(server)
    handlers.register_documents(server)
    handlers.register_plain_features(server)
    methods.register_sessions(server)
    methods.register_conversation(server)
    return server


async def _serve(stdio: Stdio) -> int:
    server = create_server(stdio, os.environ)
    on_exit_signal(server.request_exit)

    async def end_regardless() -> None:
        await server.exit_requested.wait()
        exit_soon_regardless()

    async with anyio.create_task_group() as group:
        group.start_soon(end_regardless)
        code = await server.run()
        group.cancel_scope.cancel()
    return code
