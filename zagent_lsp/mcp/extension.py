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
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.search import Index
from zagent_lsp.base.text import clean_data
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.hub import ServerPool, describe
from zagent_lsp.mcp.names import tool_alias
from zagent_lsp.mcp.server import Server
from zagent_lsp.mcp.tools import McpTool, content_of
from zagent_lsp.ports.extension import Command, Extension, LocalReply, PromptExpansion, Section, split_arguments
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
        mcp_servers: ServerPool,
        root: Path,
        settings: Callable[[], Sequence[McpServerSetting]],
        environment: Callable[[McpServerSetting], Mapping[str, str]],
    ) -> None:
        self._pool, self._root, self._settings, self._environment = mcp_servers, root, settings, environment
        self._servers: list[Server] = []
        self._tools: dict[str, McpTool] = {}
        self._size = 0
        self._deferred = self._holding = False
        self._warned: set[str] = set()
        self._search_tools: Sequence[Tool] = (
            TypedTool("McpSearch", "Find tools of the MCP servers, with their schemas.", McpSearch, self._search),
            TypedTool("McpCall", "Call a tool that McpSearch found.", McpCall, _unknown_tool),
        )

    def start(self, session: SessionHandle) -> None:
        wanted = sorted(self._settings(), key=lambda setting: setting.name)
        self._use([self._pool.acquire(setting, self._root, self._environment(setting)) for setting in wanted])
        if wanted and not self._holding:
            self._holding = True
            session.spawn(self._hold)

    async def prepare(self, session: SessionHandle) -> None:
        for server in self._servers:
            server.revive()
            server.wait_deadline = server.wait_deadline or anyio.current_time() + self._pool.startup_wait
        for server in self._servers:
            with anyio.CancelScope(deadline=server.wait_deadline or 0):
                await server.settled.wait()
            await server.await_lists()
            if server.error:
                how = "is running, but had an error" if server.state == "ready" else "failed"
                self._warn(session, server, f"{how}: {server.error}. /mcp shows its state")
            elif server.state == "connecting":
                self._warn(session, server, f"is still starting, and {self._pool.if_late}")
        known = {id(tool.listed): tool for tool in self._tools.values()}
        tools = [
            known.get(id(listed)) or McpTool(server, listed) for server in self._servers for listed in server.tools
        ]
        if tools != list(self._tools.values()):
            self._tools = {tool.spec.name: tool for tool in tools}
            specs = clean_data(msgspec.to_builtins([tool.spec for tool in tools]))
            self._size = len(msgspec.json.encode(specs)) // 3
        self._deferred = len(tools) > MAX_OFFERED_TOOLS or self._size > session.window * WINDOW_SHARE

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._search_tools if self._deferred else list(self._tools.values())

    def redirect(self, name: str, arguments: dict[str, Any]) -> tuple[Tool, dict[str, Any]] | None:
        if not self._deferred:
            late = self._late_tool(name)
            return (late, arguments) if late else None
        if name == "McpCall" and str(arguments.get("name")) in self._tools:
            if unknown := sorted(arguments.keys() - {"name", "arguments", *COMMENTARY}):
                raise ToolError(f"McpCall does not take `{unknown[0][:80]}`. Put the tool's own in `arguments`.")
            name, given = arguments["name"], arguments.get("arguments") or {}
            try:
                arguments = msgspec.convert(msgspec.json.decode(given) if isinstance(given, str) else given, dict)
            except (msgspec.MsgspecError, RecursionError) as error:
                raise ToolError(f"`arguments` must be a JSON object: {error}.") from None
        return (self._tools[name], arguments) if name in self._tools else None

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        prompts = [
            Command(
                tool_alias(server.setting.name, prompt.name),
                " ".join((prompt.description or f"A prompt of {server.setting.name}").split())[:200],
                partial(_send_prompt, server, prompt),
                " ".join(
                    argument.name if argument.required else f"[{argument.name}]" for argument in prompt.arguments or ()
                ),
            )
            for server in self._servers
            for prompt in server.prompts
        ]
        return [
            Command("mcp", "Show the MCP servers, or restart those that failed", self._status, "[restart]"),
            *prompts,
        ]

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
        return (Section("mcp", "\n".join(lines)),)

    async def _hold(self) -> None:
        """Lives as long as the session."""
        try:
            await anyio.sleep_forever()
        finally:
            self._use([])

    def _late_tool(self, name: str) -> McpTool | None:
        """A model may know a tool from an earlier run, whose server became ready only during this turn."""
        if name in self._tools or not name.startswith("mcp__"):
            return None
        for server in self._servers:
            for listed in server.tools:
                if tool_alias(server.setting.name, listed.name) == name:
                    return McpTool(server, listed)
        return None

    def _warn(self, session: SessionHandle, server: Server, what: str) -> None:
        message = f"The MCP server {server.setting.name} {what}."
        if not session.depth and message not in self._warned:
            self._warned.add(message)
            session.publish(Warned(message))

    def _use(self, servers: list[Server]) -> None:
        for server in self._servers:
            self._pool.release(server)
        self._servers = servers

    async def _status(self, arguments: str, session: SessionHandle) -> LocalReply:
        for server in self._servers if arguments == "restart" else ():
            server.revive(now=True)
        lines = [f"- {describe(server)}" for server in self._servers]
        cost = f"The tools' schemas take about {self._size:,} tokens"
        if self._deferred:
            cost += ", so the model gets a search over them instead"
        return LocalReply(
            "\n".join([*lines, "", f"{cost}."]) if lines else "No MCP server is set up, or none is trusted yet."
        )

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


async def _send_prompt(server: Server, prompt: Any, arguments: str, _: SessionHandle) -> PromptExpansion:
    """The words go to the prompt's arguments in order, and the last takes all that are left."""
    names = [argument.name for argument in prompt.arguments or ()]
    words, last = split_arguments(arguments), len(names) - 1
    given = [*words[:last], " ".join(words[last:])]
    values = {name: value for name, value in zip(names, given, strict=False) if value}
    if missing := [
        argument.name for argument in prompt.arguments or () if argument.required and argument.name not in values
    ]:
        raise UserError(f"The prompt {prompt.name} needs: {', '.join(missing)}.")
    result = await server.request(lambda client: client.get_prompt(prompt.name, values))
    return PromptExpansion(content_of((message.content for message in result.messages), images=False)[0])
