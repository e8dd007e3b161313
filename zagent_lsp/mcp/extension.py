"""MCP in a session. The tools are fixed at the start of each turn, so a late server joins at the next."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import anyio
import anyio.to_thread
import msgspec
from msgspec import Meta

from zagent_lsp.api.events import Warned
from zagent_lsp.base.search import Index
from zagent_lsp.base.text import clean_data
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.commands import USAGE, manage, offer_login, prompt_commands
from zagent_lsp.mcp.names import plain_names, tool_alias
from zagent_lsp.mcp.pool import ServerPool
from zagent_lsp.mcp.resources import attach_resources, complete_resources
from zagent_lsp.mcp.server import Server, ServerSpec
from zagent_lsp.mcp.tools import McpTool
from zagent_lsp.ports.extension import Command, Extension, Note, Section
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import (
    COMMENTARY,
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    TypedTool,
)

WINDOW_SHARE = 0.2
MAX_OFFERED_TOOLS = 100
"""OpenAI takes 128 tools in all."""
DEFAULT_SEARCH_RESULTS = 5
MAX_INSTRUCTIONS_CHARACTERS = 1500


class McpSearch(Arguments):
    query: str
    max_results: Annotated[int, Meta(ge=1, le=50), UNLISTED] = DEFAULT_SEARCH_RESULTS

    aliases: ClassVar = {"limit": "max_results"}


class McpCall(Arguments):
    name: str
    arguments: Annotated[str, Meta(description="A JSON object")] = "{}"


class Mcp(Extension):
    """Offers the tools, prompts and instructions of a session's MCP servers."""

    def __init__(
        self,
        pool: ServerPool,
        project: Path,
        settings: Callable[[], Sequence[McpServerSetting]],
        environment: Callable[[McpServerSetting], Mapping[str, str]],
        ask: Ask | None,
    ) -> None:
        """`ask` puts a question to the user. It is None where nobody can answer, and in a subagent."""
        self._pool, self._project, self._settings, self._environment = pool, project, settings, environment
        self._ask = ask
        self._on_login_needed: Callable[[Server], None] | None = None
        self._login_offered: set[Server] = set()
        self._servers: list[Server] = []
        self._tools: dict[str, McpTool] = {}
        self._schema_tokens = 0
        self._deferred = self._holding = False
        self._warned: set[str] = set()
        self._search_tools: Sequence[Tool] = (
            TypedTool("McpSearch", "Find tools of the MCP servers, with their schemas.", McpSearch, self._search),
            TypedTool("McpCall", "Call a tool that McpSearch found.", McpCall, _unknown_tool),
        )

    def start(self, session: SessionHandle) -> None:
        if self._ask and self._on_login_needed is None:
            self._on_login_needed = partial(self._offer_login, self._ask, session)
        wanted = sorted(self._settings(), key=lambda setting: setting.name)
        roots = tuple(dict.fromkeys([session.cwd, *session.roots]))
        specs = (ServerSpec(setting, self._project, roots) for setting in wanted)
        self._use([self._pool.acquire(spec, self._environment(spec.setting)) for spec in specs])
        if wanted and not self._holding:
            self._holding = True
            session.spawn(self._hold)

    async def prepare(self, session: SessionHandle) -> None:
        for server in self._servers:
            await server.notice_login()
            server.revive()
            server.wait_deadline = server.wait_deadline or anyio.current_time() + self._pool.startup_wait
        for server in self._servers:
            with anyio.CancelScope(deadline=server.wait_deadline or 0):
                await server.settled.wait()
            await server.await_lists()
            self._report_state(server, session)
        known = {id(tool.listed): tool for tool in self._tools.values()}
        tools = [
            known.get(id(listed)) or McpTool(server, listed) for server in self._servers for listed in server.tools
        ]
        if tools != list(self._tools.values()):
            self._tools = {tool.spec.name: tool for tool in tools}
            specs = clean_data(msgspec.to_builtins([tool.spec for tool in tools]))
            self._schema_tokens = len(msgspec.json.encode(specs)) // 3
        self._deferred = len(tools) > MAX_OFFERED_TOOLS or self._schema_tokens > session.window * WINDOW_SHARE

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._search_tools if self._deferred else list(self._tools.values())

    def redirect(self, name: str, arguments: dict[str, Any]) -> tuple[Tool, dict[str, Any]] | None:
        if self._deferred and name == "McpCall" and (tool := self._find(str(arguments.get("name")))):
            if unknown := sorted(arguments.keys() - {"name", "arguments", *COMMENTARY}):
                raise ToolError(f"McpCall does not take `{unknown[0][:80]}`. Put the tool's own in `arguments`.")
            given = arguments.get("arguments") or {}
            try:
                return tool, msgspec.convert(msgspec.json.decode(given) if isinstance(given, str) else given, dict)
            except (msgspec.MsgspecError, RecursionError) as error:
                raise ToolError(f"`arguments` must be a JSON object: {error}.") from None
        is_offered = name in self._tools and not self._deferred
        return (tool, arguments) if not is_offered and (tool := self._find(name)) else None

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        cost = f"The tools' schemas take about {self._schema_tokens:,} tokens"
        cost += ", so the model gets a search over them instead." if self._deferred else "."
        about = "Show the MCP servers and their resources, restart them, or log in"
        return [Command("mcp", about, partial(manage, self._servers, cost), USAGE), *prompt_commands(self._servers)]

    def mentions(self, query: str, session: SessionHandle) -> Sequence[str]:
        return complete_resources(query, self._servers, session)

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        """A subagent's prompt is written by a model, so a mention in it attaches nothing."""
        return () if session.depth else await attach_resources(text, self._servers, session)

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if session.limits.text_mode:
            return ()
        present = [server for server in self._servers if any(tool.server is server for tool in self._tools.values())]
        lines = [
            f"{server.setting.name}: {server.instructions[:MAX_INSTRUCTIONS_CHARACTERS]}"
            for server in present
            if server.instructions
        ]
        if self._deferred:
            counts = ", ".join(f"{server.setting.name} ({len(server.tools)} tools)" for server in present)
            lines.insert(0, f"Find the tools of these MCP servers with McpSearch: {counts}.")
        if locked := [server.setting.name for server in self._servers if server.needs_login]:
            lines.append(f"These MCP servers wait for the user to log in (/mcp login NAME): {', '.join(locked)}.")
        return (Section("mcp", "\n".join(lines)),)

    async def _hold(self) -> None:
        """Releases the servers when the session closes, which cancels this task."""
        try:
            await anyio.sleep_forever()
        finally:
            self._use([])

    def _find(self, name: str) -> McpTool | None:
        """The tool with this alias or plain name, even if its server became ready only during this turn."""
        if name in self._tools or not name.startswith("mcp__"):
            return self._tools.get(name)
        for server in self._servers:
            owner = server.setting.name
            for listed in server.tools:
                if name in (tool_alias(owner, listed.name), *plain_names(owner, listed.name)):
                    return McpTool(server, listed)
        return None

    def _offer_login(self, ask: Ask, session: SessionHandle, server: Server) -> None:
        self._login_offered.add(server)
        session.spawn(partial(offer_login, server, ask, session))

    def _report_state(self, server: Server, session: SessionHandle) -> None:
        name = server.setting.name
        if server.needs_login:
            text = "" if server in self._login_offered else server.describe()
        elif server.error:
            how = "is running, but had an error" if server.state == "ready" else "failed"
            text = f"{name} {how}: {server.error}. /mcp shows its state."
        else:
            text = f"{name} is still starting, and {self._pool.if_late}." if server.state == "connecting" else ""
        if text and not session.depth and text not in self._warned:
            self._warned.add(text)
            session.publish(Warned(f"The MCP server {text}"))

    def _use(self, servers: list[Server]) -> None:
        if listener := self._on_login_needed:
            for server in self._servers:
                server.login_listeners.remove(listener)
            for server in servers:
                server.login_listeners.append(listener)
        for server in self._servers:
            self._pool.release(server)
        self._servers = servers

    def _search(self, arguments: McpSearch, context: CallContext) -> Action:
        tools = {name: tool for name, tool in self._tools.items() if not context.session.policy.hides(name)}

        def search() -> str:
            index = Index()
            index.add((name, f"{name} {tool.listed.name} {tool.spec.description}") for name, tool in tools.items())
            named = map(str.strip, arguments.query.removeprefix("select:").split(","))
            names = [name for name in named if name in tools] or index.search(arguments.query, arguments.max_results)
            index.close()
            return "\n".join(json.dumps(msgspec.to_builtins(tools[name].spec), ensure_ascii=False) for name in names)

        async def run() -> ToolResult:
            return ToolResult(
                await anyio.to_thread.run_sync(search) or "No tool matches. Try other words, or a server's name."
            )

        return Action(f"McpSearch {arguments.query[:100]}", run)


def _unknown_tool(arguments: McpCall, _: CallContext) -> Action:
    raise ToolError(f"There is no MCP tool {arguments.name[:80]!r}. Find it with McpSearch.")
