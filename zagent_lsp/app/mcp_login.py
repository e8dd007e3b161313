"""Logs in to an MCP server, or out of it, with no session."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.load import load_configuration
from zagent_lsp.mcp.oauth import Login as Login
from zagent_lsp.mcp.oauth import login_for
from zagent_lsp.mcp.server import Server, ServerSpec


async def log_in(name: str, cwd: Path, environ: Mapping[str, str], flow: Callable[[Login], Awaitable[object]]) -> str:
    """Connects first, to learn what the server asks for, and again afterwards. Returns the server's new state."""
    server = _server(name, cwd, environ)
    login = server.require_login()
    async with _running(server):
        await server.settled.wait()
        await flow(login)
        server.reconnect()
        await server.settled.wait()
    if server.state != "ready":
        raise UserError(f"You are logged in, but the MCP server {name} still fails: {server.error}.")
    return server.describe()


async def log_out(name: str, cwd: Path, environ: Mapping[str, str]) -> str:
    return await _server(name, cwd, environ).log_out()


def _server(name: str, cwd: Path, environ: Mapping[str, str]) -> Server:
    dirs = AppDirs.of(environ)
    root = project_root(cwd, dirs.home)
    configuration = load_configuration(root, dirs, environ)
    for setting in configuration.mcp_servers:
        if setting.name == name:
            return Server(ServerSpec(setting, root, (cwd,)), {}, login_for(setting, environ))
    known = ", ".join(setting.name for setting in configuration.mcp_servers) or "none"
    hint = " Some settings here are not trusted yet: see `zagent-lsp trust`." if configuration.untrusted else ""
    raise UserError(f"No MCP server in use here is named {name!r}. In use: {known}.{hint}")


@asynccontextmanager
async def _running(server: Server) -> AsyncIterator[None]:
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(server.run)
            yield
            server.lifetime.cancel()
    except* UserError as errors:
        raise errors.exceptions[0] from None
