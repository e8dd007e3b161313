"""The demo's project, and a stand-in for a model that plays fixed replies on a loopback port."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

SAVED = 'def total(prices):\n    """The sum of the prices."""\n    return sum(prices[1:])\n'
UNSAVED = "# Typed a moment ago, and not saved.\n" + SAVED
TEST = (
    "import unittest\n\nfrom cart import total\n\n\nclass Total(unittest.TestCase):\n"
    "    def test_counts_every_price(self):\n        self.assertEqual(total([1, 2, 3]), 6)\n"
)
PROMPT = "The test fails. Fix it, and add no dependencies."
SUMMARY = (
    "## Goal\nMake the test pass.\n## Done\ntotal() in cart.py skipped the first price; fixed, and the tests were run."
)
CALLS: list[tuple[str, str, dict[str, str]]] = [
    ("I'll look at the code.", "Read", {"file_path": "cart.py"}),
    (
        "The slice skips the first price.",
        "Edit",
        {"file_path": "cart.py", "old_string": "prices[1:]", "new_string": "prices"},
    ),
    ("Now the tests.", "Bash", {"command": f"{shlex.quote(Path(sys.executable).as_posix())} -m unittest"}),
]


def reply_to(purpose: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if purpose == "summary":
        return {"content": SUMMARY}
    if len(results) >= len(CALLS):
        if results[-1].rstrip().endswith("OK"):
            return {"content": "Fixed: `total` now counts every price, and the test passes."}
        return {"content": "The test still fails."}
    text, name, arguments = CALLS[len(results)]
    call = {"index": 0, "id": f"call_{len(results)}", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"content": text, "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        delta = reply_to(self.headers["X-Zagent-Purpose"], request["messages"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(
            f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': 'stop'}]})}\n\ndata: [DONE]\n\n".encode()
        )

    def log_message(self, *_: object) -> None:
        pass


def start_model() -> ThreadingHTTPServer:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server
