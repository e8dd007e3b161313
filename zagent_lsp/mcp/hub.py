"""The servers of one process. Sessions in one project share them, and each ends with the last session that uses it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from zagent_lsp.api.results import Finding
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.server import Server

DIAGNOSIS_SECONDS = 15
STARTUP_WAIT_SECONDS = 1.8


class ServerPool:
    """Starts MCP servers on demand, and counts the sessions that use each one."""

    def __init__(self, group: TaskGroup) -> None:
        self.startup_wait = STARTUP_WAIT_SECONDS
        """How long a turn waits for a server that is starting."""
        self.if_late = "joins a later turn. /mcp shows its state"
        """What the user is told of a slower one. A front end with only one turn sets both."""
        self._group = group
        self._servers: list[Server] = []

    def acquire(self, setting: McpServerSetting, cwd: Path, environment: Mapping[str, str]) -> Server:
        server = next((known for known in self._servers if (known.setting, known.cwd) == (setting, cwd)), None)
        if server is None:
            self._servers.append(server := Server(setting, cwd, environment))
            self._group.start_soon(server.run)
        server.users += 1
        return server

    def release(self, server: Server) -> None:
        server.users -= 1
        if not server.users:
            self._servers.remove(server)
            server.lifetime.cancel()


def describe(server: Server) -> str:
    text = f"{server.setting.name}: {server.state}"
    if server.state == "ready":
        text += f", {len(server.tools)} tools, {len(server.prompts)} prompts"
    if server.error:
        text += f": {server.error}" if server.state == "failed" else f"; last error: {server.error}"
    return text


async def diagnose(
    mcp_servers: ServerPool,
    settings: Sequence[McpServerSetting],
    cwd: Path,
    environment: Callable[[McpServerSetting], Mapping[str, str]],
) -> list[Finding]:
    servers = [mcp_servers.acquire(setting, cwd, environment(setting)) for setting in settings]
    with anyio.move_on_after(DIAGNOSIS_SECONDS):
        for server in servers:
            await server.settled.wait()
    findings = [
        Finding("mcp", describe(server))
        if server.state == "ready"
        else Finding("mcp", describe(server), "problem", f"Check it in {server.setting.source}.")
        for server in servers
    ]
    for server in servers:
        mcp_servers.release(server)
    return findings
