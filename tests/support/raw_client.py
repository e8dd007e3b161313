"""Raw JSON-RPC frames to and from a server's process, for messages that no real client would send."""

import json

from zagent_lsp.frontends.lsp.stdio import Frames


def frame(message, header="Content-Length"):
    body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
    return f"{header}: {len(body)}\r\n\r\n".encode() + body


class Wire:
    def __init__(self, process):
        self.process, self._frames, self._waiting = process, Frames(), []

    def send(self, data):
        self.process.stdin.write(data if isinstance(data, bytes) else frame(data))
        self.process.stdin.flush()

    def next(self):
        while not self._waiting:
            chunk = self.process.stdout.read1()
            assert chunk, "the server has gone"
            self._waiting += self._frames.feed(chunk)
        return json.loads(self._waiting.pop(0))

    def answer(self, data=b""):
        self.send(data)
        return next(message for message in iter(self.next, None) if "method" not in message)

    def initialize(self, root):
        return self.answer(
            {"id": 0, "method": "initialize", "params": {"rootUri": root.as_uri(), "capabilities": {"window": 5}}}
        )
