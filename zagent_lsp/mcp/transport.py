"""Connects to a server. The SDK speaks the protocol; a stdio server is started here, like all our other children."""

import importlib
import logging
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from zagent_lsp.base.errors import UserError
from zagent_lsp.config.plugins import make_data_folder
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.oauth import Login
from zagent_lsp.mcp.sanitize import MAX_MESSAGE_BYTES, read_message
from zagent_lsp.process.run import Sink, drain, started

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 0.3
PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, anyio.IncompleteRead, OSError)


@asynccontextmanager
async def open_transport(
    setting: McpServerSetting,
    cwd: Path,
    environment: Mapping[str, str],
    login: Login | None,
    stderr: Sink,
    on_exit: Callable[[str], None],
) -> AsyncIterator[Any]:
    """Yields what the SDK's client takes. The SDK loads while a stdio server boots."""
    if setting.transport != "stdio":
        await _load_sdk("mcp.client.sse", "mcp.client.oauth")
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        from zagent_lsp.mcp.http import open_client

        auth = await login.auth() if login else None
        if setting.transport == "sse":
            yield sse_client(setting.url, setting.headers, auth=auth, httpx_client_factory=open_client)
            return
        async with await anyio.to_thread.run_sync(open_client, setting.headers, None, auth) as http:
            yield streamable_http_client(setting.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)
        return
    env = {**environment, "CLAUDE_PROJECT_DIR": str(cwd), **dict(setting.plugin_env), **setting.env}
    make_data_folder(setting.plugin_env)
    command = os.path.expanduser(setting.command)
    program = shutil.which(cwd / command if os.path.dirname(command) else command, path=env.get("PATH"))
    if program is None:
        raise UserError(
            f"the program {setting.command!r} was not found. Install it, or correct `command` in {setting.source}"
        )
    async with (
        started([str(program), *setting.args], cwd=cwd, env=env, stdin=True) as process,
        anyio.create_task_group() as group,
    ):
        group.start_soon(drain, process.stderr, stderr)
        group.start_soon(_watch_exit, setting.name, process, on_exit)
        try:
            await _load_sdk("mcp.client.sse")
            yield _pipes(process, on_exit)
        finally:
            group.cancel_scope.cancel()
            with anyio.move_on_after(SHUTDOWN_SECONDS, shield=True), suppress(*PIPE_ERRORS):
                assert process.stdin
                await process.stdin.aclose()
                await process.wait()


async def _load_sdk(*modules: str) -> None:
    for module in modules:
        await anyio.to_thread.run_sync(importlib.import_module, module, abandon_on_cancel=True)


async def _watch_exit(name: str, process: Process, on_exit: Callable[[str], None]) -> None:
    code = await process.wait()
    logger.debug("MCP %s: exited with code %d", name, code)
    # Its last output is still in the pipes.
    await anyio.sleep(0.05)
    on_exit(f"it exited with code {code}")


@asynccontextmanager
async def _pipes(process: Process, on_exit: Callable[[str], None]) -> AsyncIterator[Any]:
    incoming, received = anyio.create_memory_object_stream[Any]()
    outgoing, to_send = anyio.create_memory_object_stream[Any]()
    async with received, outgoing, anyio.create_task_group() as group:
        group.start_soon(_read, process, incoming, on_exit)
        group.start_soon(_write, process, to_send)
        yield received, outgoing
        group.cancel_scope.cancel()


async def _read(process: Process, incoming: MemoryObjectSendStream[Any], on_exit: Callable[[str], None]) -> None:
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    assert process.stdout
    lines = BufferedByteReceiveStream(process.stdout)
    with incoming, suppress(*PIPE_ERRORS):
        try:
            while True:
                if message := await read_message(await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)):
                    with suppress(ValueError):
                        await incoming.send(SessionMessage(jsonrpc_message_adapter.validate_python(message)))
                await anyio.lowlevel.checkpoint()
        except anyio.DelimiterNotFound:
            on_exit(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MB")


async def _write(process: Process, to_send: MemoryObjectReceiveStream[Any]) -> None:
    assert process.stdin
    with to_send, suppress(*PIPE_ERRORS):
        async for outgoing in to_send:
            line = outgoing.message.model_dump_json(by_alias=True, exclude_unset=True)
            await process.stdin.send(line.encode() + b"\n")
