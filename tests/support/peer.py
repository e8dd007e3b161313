"""One end of a JSON-RPC connection to a child process, for tests that check the wire itself, or stall it."""

import asyncio
import json
from contextlib import suppress
from itertools import count

from tests.support.lsp_client import Editor
from tests.support.raw_client import frame

MAX_LINE_BYTES = 2**20


class RpcError(Exception):
    def __init__(self, code, message, data=None):
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.data = code, message, data


class Peer:
    """Speaks LSP's frames, or one message a line. `serve(method, params)` answers requests and takes notifications."""

    def __init__(self, process, serve, by_line):
        self.process, self._serve, self._by_line = process, serve, by_line
        self.reading = asyncio.Event()
        """Clear it to stop taking the child's messages."""
        self.reading.set()
        self._ids, self._waiting = count(1), {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, command, scratch, serve, *, by_line=False):
        pipe, limit = asyncio.subprocess.PIPE, MAX_LINE_BYTES if by_line else 1024
        with open(scratch.folder / "stderr.log", "ab") as errors:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=errors, env=scratch.env, cwd=scratch.folder, limit=limit
            )
        return cls(process, serve, by_line)

    def request(self, method, params):
        """Sent at once, so that requests and notifications keep their order. `last_id` is then its id."""
        self.last_id, answer = next(self._ids), asyncio.get_running_loop().create_future()
        self._waiting[self.last_id] = answer
        self._send(id=self.last_id, method=method, params=params)
        if self._reader.done():
            self._fail_waiting(ConnectionError("The child has gone."))
        return answer

    def notify(self, method, params):
        self._send(method=method, params=params)

    async def close(self):
        """Raises what `serve` has raised, if anything."""
        self.reading.set()
        self.process.stdin.close()
        try:
            await asyncio.wait_for(asyncio.gather(self._reader, self.process.wait()), 30)
        finally:
            with suppress(ProcessLookupError):
                self.process.kill()

    def _send(self, **message):
        if not self.process.stdin.is_closing():
            line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
            self.process.stdin.write(line if self._by_line else frame(message))

    async def _next(self):
        output = self.process.stdout
        if self._by_line:
            return json.loads(await output.readuntil(b"\n"))
        headers = dict(line.split(b": ") for line in (await output.readuntil(b"\r\n\r\n")).strip().splitlines())
        return json.loads(await output.readexactly(int(headers[b"Content-Length"])))

    async def _read(self):
        try:
            while await self.reading.wait():
                self._take(await self._next())
        except asyncio.IncompleteReadError:
            self._fail_waiting(ConnectionError("The child has gone."))
        except Exception as error:
            self._fail_waiting(error)
            raise

    def _take(self, message):
        if "method" not in message:
            if not (answer := self._waiting.pop(message["id"])).cancelled():
                error = message.get("error")
                answer.set_exception(RpcError(**error)) if error else answer.set_result(message["result"])
            return
        result = self._serve(message["method"], message.get("params"))
        if "id" in message:
            self._send(id=message["id"], result=result)

    def _fail_waiting(self, error):
        while self._waiting:
            if not (answer := self._waiting.popitem()[1]).cancelled():
                answer.set_exception(error)


class PeerEditor(Editor):
    """`Editor`'s buffers and answers on a `Peer`. A request that it has no handler for fails the test."""

    peer = None

    async def connect(self, python, features):
        self.encoding = "utf-16"
        self.peer = await Peer.start([python, "-m", "zagent_lsp"], self.scratch, self.serve)
        capabilities = {"window": {"workDoneProgress": True}, "experimental": {"zagent": features}}
        root = self.scratch.root.as_uri()
        self.initialize_result = await self.request("initialize", rootUri=root, capabilities=capabilities)
        self.notify("initialized")
        return self

    async def close(self):
        if self.peer:
            await self.peer.close()
        self.peer, self.buffers = None, {}

    def request(self, method, **params):
        return self.peer.request(method, params)

    def notify(self, method, **params):
        self.peer.notify(method, params)

    def serve(self, method, params):
        if method in self.handlers:
            self.requests.append((method, params))
            return self.handlers[method](params)
        assert method in self.notifications or method.startswith("$/") or method == "zagent/session/state", method
        return self.notifications.setdefault(method, []).append(params)
