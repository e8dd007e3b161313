"""An MCP tool as one of ours, and an MCP answer as text and images."""

import base64
import json
from collections.abc import Iterable, Mapping
from typing import Any

from zagent_lsp.base.messages import Image, ToolSpec
from zagent_lsp.base.schemas import repair
from zagent_lsp.base.text import clean_text
from zagent_lsp.mcp.names import server_alias, tool_alias
from zagent_lsp.mcp.server import Server
from zagent_lsp.ports.access import CallsMcp
from zagent_lsp.ports.tool import Action, CallContext, ToolError, ToolResult, Traits
from zagent_lsp.workspace.pages import image_of, is_image

MAX_DESCRIPTION_CHARACTERS = 2000
MAX_IMAGES = 4


class McpTool:
    """One tool of an MCP server, behind our `Tool` protocol."""

    def __init__(self, server: Server, listed: Any) -> None:
        self.server, self.listed = server, listed
        about = clean_text(listed.description or listed.title or listed.name)[:MAX_DESCRIPTION_CHARACTERS]
        self.spec = ToolSpec(tool_alias(server.setting.name, listed.name), about, repair(listed.input_schema))

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        name, hints = self.server.setting.name, self.listed.annotations
        read_only = bool(hints and hints.read_only_hint)

        async def run() -> ToolResult:
            result = await self.server.request(lambda client: client.call_tool(self.listed.name, dict(arguments)))
            text, images = content_of(result.content, images=context.session.accepts_images)
            if not text and result.structured_content is not None:
                text = json.dumps(result.structured_content, ensure_ascii=False)
            return ToolResult(text, bool(result.is_error), images)

        traits = Traits(True, False, True, "workspace") if read_only else Traits()
        return Action(
            f"{name}: {self.listed.name}", run, traits, CallsMcp(server_alias(name), read_only), uses_disk=True
        )


def content_of(blocks: Iterable[Any], *, images: bool) -> tuple[str, tuple[Image, ...]]:
    texts: list[str] = []
    pictures: list[Image] = []
    for block in blocks:
        part = block.resource if block.type == "resource" else block
        data, kind = getattr(part, "data", None) or getattr(part, "blob", None), getattr(part, "mime_type", None)
        if isinstance(text := getattr(part, "text", None), str):
            texts.append(text)
        elif data and images and len(pictures) < MAX_IMAGES and (picture := _picture(data)):
            pictures.append(picture)
            texts.append(f"[image {len(pictures)}]")
        else:
            texts.append(f"[{kind or block.type}, not shown] {getattr(part, 'uri', '')}".strip())
    return "\n".join(texts), tuple(pictures)


def _picture(encoded: str) -> Image | None:
    """By its bytes, whatever it is declared to be: a provider that refuses one image is sent no more."""
    try:
        data = base64.b64decode(encoded.rpartition("base64,")[2])
        return image_of(data, "The image") if is_image(data) else None
    except (ValueError, ToolError):
        return None
