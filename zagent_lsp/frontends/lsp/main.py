"""`zagent-lsp` with no command: the language server, on stdin and stdout."""

import argparse
import asyncio
import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

import anyio

from zagent_lsp.frontends.lsp import handlers, methods, review_methods
from zagent_lsp.frontends.lsp.server import Server
from zagent_lsp.frontends.lsp.stdio import Stdio

LAST_SECONDS = 8
"""However the closing goes, the process ends this long after its editor."""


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
    review_methods.register_review(server)
    return server


async def _serve(stdio: Stdio) -> int:
    loop, server = asyncio.get_running_loop(), create_server(stdio, os.environ)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        with suppress(AttributeError, NotImplementedError):
            loop.add_signal_handler(getattr(signal, name), server.request_exit)

    async def end_regardless() -> None:
        await server.exit_requested.wait()
        timer = threading.Timer(LAST_SECONDS, os._exit, [1])
        timer.daemon = True
        timer.start()

    async with anyio.create_task_group() as group:
        group.start_soon(end_regardless)
        code = await server.run()
        group.cancel_scope.cancel()
    return code
