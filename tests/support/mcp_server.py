"""An MCP server written with the SDK. Its arguments: `http PORT`, `sse PORT`, or `many` for 200 tools in pages."""

import os
import sys

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.stdio import stdio_server

server = MCPServer("test", instructions="Prefer add to mental arithmetic.", log_level="CRITICAL")


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> str:
    return f"{a + b} from {os.getpid()}"


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n", format="png")


@server.tool(structured_output=False)
def flood(size: int) -> str:
    return "x" * size


@server.tool()
def broken() -> str:
    raise ValueError("it broke")


@server.tool()
def die() -> str:
    print("last words", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
async def hang(marker: str) -> str:
    try:
        open(f"{marker}.began", "w").close()
        await anyio.sleep_forever()
    finally:
        open(marker, "w").close()


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.session.send_tool_list_changed()
    return "ok"


@server.tool()
async def roots(context: Context) -> str:
    return " ".join(str(root.uri) for root in (await context.session.list_roots()).roots)


@server.tool()
def rows() -> list[dict[str, int]]:
    return [{"id": 41}, {"id": 42}]


@server.resource("notes://today")
def today() -> str:
    return "Ship on Friday."


@server.resource("issue://{number}")
def issue(number: int) -> str:
    return f"Issue {number} is open."


@server.resource("file:///{+path}")
def file(path: str) -> str:
    return "FILE TEXT"


@server.prompt()
def review(file: str, focus: str = "bugs") -> str:
    return f"Review {file} for {focus}."


async def serve_many():
    async def list_tools(_, params):
        start = int(params.cursor or 0) if params else 0
        about = {137: "Converts a currency"}
        tools = [
            types.Tool(name=f"t.{n}", description=about.get(n, "Filler. " * 120), input_schema={"type": "object"})
            for n in range(start, start + 50)
        ]
        return types.ListToolsResult(tools=tools, next_cursor=str(start + 50) if start < 150 else None)

    async def call_tool(_, params):
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=f"{params.name} got {params.arguments}")]
        )

    many = Server("many", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await many.run(*streams, many.create_initialization_options(NotificationOptions()))


if __name__ == "__main__":
    if sys.argv[1:2] in (["http"], ["sse"]):
        server.run(sys.argv[1].replace("http", "streamable-http"), host="127.0.0.1", port=int(sys.argv[2]))
    elif sys.argv[1:] == ["many"]:
        anyio.run(serve_many)
    else:
        print("a banner that is no message", flush=True)
        server.run()
