"""An MCP server written without the SDK, with the slips that such servers make. With `http` it prints its port."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OBJECT = {"type": "object"}
SCHEMAS = {
    "echo": OBJECT,
    "grow": OBJECT | {"properties": {"name": {"type": "string", "pattern": "[a-z]+"}}},
    "empty": {},
    "either": {"anyOf": [OBJECT | {"properties": {name: {"type": "string"}}} for name in "ab"]},
    "loose": OBJECT | {"properties": {"any": True, "list": {"type": "array"}}, "required": None},
    "null": None,
    "odd": OBJECT | {"$schema": 7, "required": [True], "properties": {"none": {"type": "array", "prefixItems": []}}},
}
tools = [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]
tools += [{"name": "bare", "description": "half \ud83d"}, {"description": "It has no name."}]


def answer(request):
    """The messages to send. `echo` answers with the JSON that it is given."""
    params, before = request.get("params") or {}, []
    match request.get("method"), params.get("name"):
        case "initialize", _:
            offers = {"tools": {"listChanged": True}, "prompts": {}}
            about = {"name": "plain", "version": "1"}
            body = {"result": {"protocolVersion": "2025-03-26", "capabilities": offers, "serverInfo": about}}
        case "tools/list", _:
            time.sleep(0.1)
            body = {"result": {"tools": tools}}
        case "tools/call", "grow":
            tools.append({"name": "grown", "inputSchema": OBJECT})
            before = [{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}]
            body = {"result": {"content": []}}
        case "tools/call", _:
            body = json.loads(params["arguments"]["body"])
        case _:
            body = {"error": {"code": -32603, "message": "not written yet"}}
    return [*before, {"jsonrpc": "2.0", "id": request["id"], **body}] if "id" in request else []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200 if messages else 202)
        self.send_header("Content-Type", "text/event-stream" if self.path == "/events" else "application/json")
        self.end_headers()
        for text in map(json.dumps, messages[-1:]):
            self.wfile.write((f"data: {text}\n\n" if self.path == "/events" else text).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    for line in sys.stdin:
        for message in answer(json.loads(line)):
            print(json.dumps(message), flush=True)
