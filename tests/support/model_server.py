"""A scripted model on loopback. It speaks all three APIs, and rejects what real providers reject."""

import json
import re
import select
import socket
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import anyio

from tests.support import wires

SUMMARY = "## Goal\nWork continues."


@dataclass
class Step:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments: a dict, or text as it is to be sent."""
    finish: str = "stop"
    usage: dict | None = None
    pieces: int = 2


@dataclass
class Raw:
    """Bytes for the wire: a stream of `chunks` (dicts become events), or one `body`."""

    status: int = 200
    body: object = None
    chunks: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)
    then: str = "end"
    """end, drop (close the socket in mid-stream) or stall."""
    pause: float = 0
    """Seconds before each chunk."""


class Held:
    """Streams `after`, then parks until it is released or the client hangs up."""

    def __init__(self, step, after=""):
        self.step, self.after = step, after
        self.arrived, self.released, self.hung_up = threading.Event(), threading.Event(), threading.Event()

    async def reached(self):
        await until(self.arrived.is_set)

    def release(self):
        self.released.set()


def say(text, reasoning="", **options):
    return Step(text, reasoning, **options)


def call(name, /, **arguments):
    return Step(calls=[(name, arguments)])


def calls(*steps, text=""):
    return Step(text, calls=[pair for step in steps for pair in step.calls])


def fail(status, message="", headers=None):
    return Raw(
        status, message if not isinstance(message, str) else {"error": {"message": message}}, headers=headers or {}
    )


def stream(*chunks, then="end"):
    return Raw(chunks=list(chunks), then=then)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def hold(step=None, after=""):
    return Held(step or say("done"), after)


async def until(condition, seconds=30):
    with anyio.fail_after(seconds):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value


@dataclass
class Recorded:
    path: str
    headers: dict
    raw: bytes
    arrived: float = 0
    answered: float = 0

    def __post_init__(self):
        self.body = json.loads(self.raw)
        self.purpose = self.headers.get("x-zagent-purpose", "turn")
        self.api = {"responses": "responses", "messages": "anthropic"}.get(
            self.path.split("?")[0].split("/")[-1], "chat"
        )
        self.messages = wires.as_chat(self.api, self.body)
        self.tools = [tool.get("function", tool).get("name") for tool in self.body.get("tools", ())]

    @property
    def text(self):
        return "\n".join(wires.text_of(message) for message in self.messages)

    @property
    def results(self):
        return [wires.text_of(message) for message in self.messages if message["role"] == "tool"]


class ModelServer:
    """An HTTP server that answers each request with the next scripted step, and records what it was sent."""

    def __init__(self, window=None, keep=True, strict=True):
        self.window, self._strict = window, strict
        self.requests, self.rejections = [], []
        self.documents = {}
        """What other paths answer, such as /v1/models. A path with its query is looked up first."""
        self.reports_usage = True
        self._keep = keep
        self._queued, self._always = defaultdict(deque), {"summary": say(SUMMARY), "memory": say("{}")}
        self._ids, self._lock, self._closed = count(1), threading.Lock(), threading.Event()
        self._last = b""
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.http.request_queue_size, self.http.owner, self.http.block_on_close = 128, self, False
        self.http.handle_error = lambda *_: None
        self.http.server_bind()
        self.http.server_activate()
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.http.shutdown()
        self.http.server_close()

    def script(self, *steps, purpose="turn"):
        """A step may be a function of the request."""
        self._queued[purpose].extend(steps)

    def always(self, step, purpose="turn"):
        self._always[purpose] = step

    def sent(self, purpose="turn"):
        return [request for request in self.requests if request.purpose == purpose]

    @property
    def last(self):
        return self.sent()[-1]

    def choose(self, request):
        with self._lock:
            self.requests.append(request)
            if not self._keep:
                del self.requests[:-1]
            if refusal := (self._strict and _invalid(request)) or self._overflow(request):
                self.rejections.append(refusal)
                return fail(400, refusal)
            queue = self._queued[request.purpose]
            step = queue.popleft() if queue else self._always.get(request.purpose, say("done"))
        return step(request) if callable(step) else step

    def events(self, request, step):
        shared = len(self._last) - 2 if request.raw.startswith(self._last[:-2]) and self._last else 0
        self._last = request.raw
        usage = step.usage or {"input": len(request.raw) // 4, "output": len(step.text) // 4 + 5, "cached": shared // 4}
        named = [
            (f"call_{next(self._ids)}", name, given if isinstance(given, str) else json.dumps(given))
            for name, given in step.calls
        ]
        return wires.EVENTS[request.api](step, named, usage if self.reports_usage else None)

    def _overflow(self, request):
        tokens = len(request.raw) // 4
        if self.window and tokens > self.window:
            return (
                f"This model's maximum context length is {self.window} tokens. However, your messages "
                f"resulted in {tokens} tokens."
            )
        return None


def _invalid(request):
    roles = [message["role"] for message in request.messages]
    if "system" in roles[1:] or "developer" in roles:
        return "System message must be at the beginning."
    if "user" not in roles or roles[-1] == "assistant":
        return "No user query found in messages."
    if len(set(request.tools)) < len(request.tools) or not all(
        re.fullmatch(r"[\w-]{1,64}", n, re.ASCII) for n in request.tools
    ):
        return "Invalid tool name."
    waiting, seen = set(), set()
    for message in request.messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        if not message.get("content") and not message.get("tool_calls"):
            return "A message is empty."
        for tool_call in message.get("tool_calls", ()):
            if tool_call["id"] in seen or not isinstance(json.loads(tool_call["function"]["arguments"]), dict):
                return "A tool call has a repeated id, or arguments that are no object."
            seen.add(tool_call["id"])
            waiting.add(tool_call["id"])
    return "An assistant message with 'tool_calls' must be followed by tool messages." if waiting else None


class _Handler(BaseHTTPRequestHandler):
    """Answers one HTTP request with the script's next step."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        documents = self.server.owner.documents
        document = documents.get(self.path) or documents.get(self.path.split("?")[0])
        self._send(document if isinstance(document, Raw) else Raw(200 if document else 404, document or {}))

    def do_POST(self):
        owner, raw = self.server.owner, self.rfile.read(int(self.headers["Content-Length"]))
        arrived = time.perf_counter()
        if self.path.startswith("/api/"):
            return self.do_GET()
        request = Recorded(self.path, {name.lower(): value for name, value in self.headers.items()}, raw, arrived)
        step = owner.choose(request)
        if isinstance(step, Held):
            if step.after:
                self._begin(Raw())
                self._chunks(owner.events(request, say(step.after, pieces=1))[: wires.OPENING[request.api]])
            step.arrived.set()
            if not self._park(step.released):
                return step.hung_up.set()
            if step.after:
                return self._chunks([*owner.events(request, step.step), b""])
            step = step.step
        reply = Raw(chunks=owner.events(request, step)) if isinstance(step, Step) else step
        request.answered = time.perf_counter()
        return self._send(reply)

    def _park(self, released):
        while not (released.is_set() or self.server.owner._closed.is_set()):
            if select.select([self.connection], [], [], 0.002)[0]:
                self.close_connection = True
                return False
        return released.is_set()

    def _send(self, raw):
        if raw.body is not None:
            body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
            self._begin(raw, {"Content-Type": "application/json", "Content-Length": len(body)})
            self.wfile.write(body)
            return
        self._begin(raw)
        for chunk in raw.chunks if raw.pause else ():
            time.sleep(raw.pause)
            self._chunks([chunk])
        self._chunks([*(() if raw.pause else raw.chunks), *([b""] if raw.then == "end" else [])])
        if raw.then == "stall":
            self._park(threading.Event())
        elif raw.then == "drop":
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    def _begin(self, raw, headers=None):
        self.send_response(raw.status)
        for name, value in (
            (headers or {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}) | raw.headers
        ).items():
            self.send_header(name, value)
        self.end_headers()

    def _chunks(self, chunks):
        encoded = (chunk if isinstance(chunk, bytes) else wires.event(chunk) for chunk in chunks)
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in encoded))
