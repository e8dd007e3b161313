"""The MCP servers of one process. Sessions share them, and each ends with the last session that uses it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from zagent_lsp.api.results import Finding
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.names import alias_prefix, plain_names
from zagent_lsp.mcp.oauth import login_for
from zagent_lsp.mcp.server import Server, ServerSpec
from zagent_lsp.ports.mcp import McpNames

logger = logging.getLogger(__name__)

DIAGNOSIS_SECONDS = 15
STARTUP_WAIT_SECONDS = 1.8


class ServerPool:
    """Starts MCP servers on demand, and counts the sessions that use each one."""

    def __init__(self, group: TaskGroup, environ: Mapping[str, str]) -> None:
        """`environ` is the user's own, which says where tokens are kept and which browser to open."""
        self.startup_wait = STARTUP_WAIT_SECONDS
        """How long a turn waits for a server that is starting."""
        self.if_late = "joins a later turn. /mcp shows its state"
        """What the user is told of a slower one. A front end with only one turn sets both."""
        self._group, self._environ = group, environ
        self._servers: list[Server] = []

    def acquire(self, spec: ServerSpec, environment: Mapping[str, str]) -> Server:
        server = next((known for known in self._servers if known.spec == spec), None)
        if server is None:
            self._servers.append(server := Server(spec, environment, login_for(spec.setting, self._environ)))
            self._group.start_soon(server.run)
        server.users += 1
        return server

    def release(self, server: Server) -> None:
        server.users -= 1
        if not server.users:
            self._servers.remove(server)
            logger.debug("MCP %s: closed, since no session uses it", server.setting.name)
            server.lifetime.cancel()

    def plain_names(self, alias: str) -> McpNames:
        """How rules and hooks may name the tool that the model knows as `alias`, and its server."""
        for server in self._servers:
            name = server.setting.name
            if alias.startswith(prefix := alias_prefix(name)):
                tool = server.tool_names.get(alias, alias.removeprefix(prefix))
                return McpNames(plain_names(name, tool), plain_names(name))
        return McpNames()


async def diagnose_servers(
    pool: ServerPool,
    settings: Sequence[McpServerSetting],
    project: Path,
    environment: Callable[[McpServerSetting], Mapping[str, str]],
) -> list[Finding]:
    servers = [pool.acquire(ServerSpec(setting, project, (project,)), environment(setting)) for setting in settings]
    with anyio.move_on_after(DIAGNOSIS_SECONDS):
        for server in servers:
            await server.settled.wait()
    findings = [_finding(server) for server in servers]
    for server in servers:
        pool.release(server)
    return findings


def _finding(server: Server) -> Finding:
    if server.needs_login:
        return Finding("mcp", server.describe(), "problem")
    if server.state != "ready":
        return Finding("mcp", server.describe(), "problem", f"Check it in {server.setting.source}.")
    return Finding("mcp", server.describe())
