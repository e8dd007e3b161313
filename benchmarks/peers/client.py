"""One turn over LSP from a process of its own, as an editor would run it. It decodes every message and shows none."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def request(server: subprocess.Popen[bytes], method: str, **params: Any) -> Any:
    send(server, id=method, method=method, params=params)
    while True:
        length = int(server.stdout.readline().partition(b":")[2])
        server.stdout.readline()
        message = json.loads(server.stdout.read(length))
        if message.get("id") == method:
            return message["result"]


def send(server: subprocess.Popen[bytes], **message: Any) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    server.stdin.flush()


def main(prompt: str, *options: str) -> None:
    with subprocess.Popen(
        [sys.executable, "-m", "zagent_lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        features = {"permission": True, "save": True, "reload": True}
        request(server, "initialize", rootUri=Path.cwd().as_uri(), capabilities={"experimental": {"zagent": features}})
        send(server, method="initialized", params={})
        session = request(server, "zagent/session/new", mode="bypassPermissions")
        if "--after-enter" in options:
            sys.stdin.readline()
        request(server, "zagent/turn/run", text=prompt, **session)


if __name__ == "__main__":
    main(*sys.argv[1:])
