"""Whatever comes in on stdin, each request gets one answer and the server stays up."""

import json
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import say
from zagent_lsp.lsp.stdio import Frames


def frame(message, header="Content-Length"):
    body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
    return f"{header}: {len(body)}\r\n\r\n".encode() + body


class Wire:
    def __init__(self, process):
        self.process, self._frames, self._waiting = process, Frames(), []

    def send(self, data):
        self.process.stdin.write(data if isinstance(data, bytes) else frame(data))
        self.process.stdin.flush()

    def answer(self, data=b""):
        self.send(data)
        while True:
            while not self._waiting:
                chunk = self.process.stdout.read1()
                assert chunk, "the server has gone"
                self._waiting += self._frames.feed(chunk)
            if "method" not in (message := json.loads(self._waiting.pop(0))):
                return message

    def initialize(self, root):
        return self.answer(
            {"id": 0, "method": "initialize", "params": {"rootUri": root.as_uri(), "capabilities": {"window": 5}}}
        )


@pytest.fixture
def wire(scratch, model):
    with subprocess.Popen(
        [sys.executable, "-m", "zagent_lsp", "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=scratch.env
    ) as process:
        yield Wire(process)
        process.kill()


def request(method, params):
    return frame({"id": 1, "method": method, "params": params})


BAD = [
    (request("zagent/editor/focus", {}), -32601, "is a notification"),
    (frame(b"{not json"), -32700, "Cannot read"),
    (frame(b"[" * 100_000), -32700, "Cannot read"),
    (b"Content-Length: many\r\n\r\n", -32700, "Content-Length"),
    (b"Content-Length: 999999999999\r\n\r\n{}", -32700, "over the limit"),
    (frame(b"[1]"), -32600, "an object"),
    (frame({"id": {}, "method": "x"}), -32600, "an object"),
    (request("initialize", {}), -32600, "already"),
    (request("zagent/nothing", {}), -32601, "no method"),
    (request("zagent/turn/run", None), -32602, "sessionId"),
    (request("zagent/turn/run", {"sessionId": "s", "text": 5}), -32602, "$.text"),
    (
        request("zagent/turn/run", {"sessionId": "s", "text": "\ud83d", "x": {"jsonrpc": "2.0"}}),
        -32602,
        "Unknown session",
    ),
    (request("zagent/session/new", {"mode": "yolo"}), -32602, "yolo"),
    (request("zagent/session/new", ["x"]), -32602, "object"),
    (request("zagent/session/new", {"cwd": "/no/such"}), -32803, "not a folder"),
    (request("zagent/session/list", {"cursor": "junk"}), -32803, "cursor"),
    (request("textDocument/hover", {}), -32602, "position"),
    (request("workspace/executeCommand", {"command": "zagent.ask", "arguments": [5]}), -32602, "str"),
]


def test_bad_input_gets_a_clear_error_and_the_server_stays_up(wire, scratch):
    assert wire.answer(request("zagent/session/list", {}))["error"]["code"] == -32002
    wire.initialize(scratch.root)
    for data, code, words in BAD:
        error = wire.answer(data)["error"]
        assert (error["code"], words in error["message"], "data" in error) == (code, True, False), (data[:80], error)
    wire.send({"method": "textDocument/didChange", "params": {"textDocument": 5}})
    wire.send({"id": "never asked", "result": None})
    assert wire.answer(frame({"id": "a", "method": "zagent/session/new", "extra": 1}, "content-length"))["result"][
        "sessionId"
    ]
    assert wire.answer({"id": 2, "method": "shutdown"}) == {"jsonrpc": "2.0", "id": 2, "result": None}
    wire.send({"method": "exit"})
    assert wire.process.wait(30) == 0


def test_a_client_that_stops_reading_blocks_nothing(wire, model, scratch):
    wire.initialize(scratch.root)
    sessions = [wire.answer(request("zagent/session/new", {}))["result"]["sessionId"] for _ in range(2)]
    model.script(say("x" * 300_000))
    for number, session_id in enumerate(sessions, 1):
        wire.send(request("zagent/turn/run", {"sessionId": session_id, "text": "go"}))
        (log,), deadline = scratch.home.rglob(f"{session_id}.jsonl"), time.monotonic() + 60
        while b"turn_completed" not in log.read_bytes():
            assert time.monotonic() < deadline, f"turn {number} did not end"
            time.sleep(0.02)
    assert [len(wire.answer()["result"]["text"]) for _ in sessions] == [300_000, 4]


bodies = st.lists(st.binary(max_size=40), max_size=5)


@given(bodies, st.binary(max_size=40).filter(lambda junk: b"\n" not in junk), st.integers(1, 50))
def test_frames_survive_any_cut_and_leading_junk(messages, junk, size):
    data, frames = junk + b"".join(map(frame, messages)), Frames()
    assert [each for start in range(0, len(data), size) for each in frames.feed(data[start : start + size])] == messages


@pytest.mark.skipif(sys.platform == "win32", reason="Only stdin is watched there.")
def test_the_server_ends_with_its_editor_though_stdin_stays_open(wire, scratch):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as editor:
        wire.answer(request("initialize", {"processId": editor.pid, "rootUri": scratch.root.as_uri()}))
        assert "result" in wire.answer(request("zagent/session/list", {}))
    assert wire.process.wait(30) == 1
