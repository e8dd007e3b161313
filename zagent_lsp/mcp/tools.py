"""Presents a tool of an MCP server as one of ours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import anyio.to_thread

from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.base.schemas import repair
from zagent_lsp.base.text import clean_text
from zagent_lsp.mcp.names import server_alias, tool_alias
from zagent_lsp.mcp.results import tool_result
from zagent_lsp.mcp.server import Server
from zagent_lsp.ports.access import CallsMcp
from zagent_lsp.ports.tool import Action, CallContext, ToolResult, Traits

MAX_DESCRIPTION_CHARACTERS = 2000
READ_ONLY = Traits(read_only=True, concurrent_safe=True, side_effect_scope="workspace")


class McpTool:
    """One tool of an MCP server, behind our `Tool` protocol."""

    def __init__(self, server: Server, listed: Any) -> None:
        self.server, self.listed = server, listed
        about = clean_text(listed.description or listed.title or listed.name)[:MAX_DESCRIPTION_CHARACTERS]
        self.spec = ToolSpec(tool_alias(server.setting.name, listed.name), about, repair(listed.input_schema))

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        server, tool, hints = self.server.setting.name, self.listed.name, self.listed.annotations
        read_only = bool(hints and hints.read_only_hint)

        async def run() -> ToolResult:
            result = await self.server.request(f"tool {tool}", lambda client: client.call_tool(tool, dict(arguments)))
            return await anyio.to_thread.run_sync(partial(tool_result, result, images=context.session.accepts_images))

        traits = READ_ONLY if read_only else Traits()
        access = CallsMcp(server_alias(server), read_only)
        return Action(f"{server}: {tool}", run, traits, access, uses_disk=True, writes_files=not read_only)
