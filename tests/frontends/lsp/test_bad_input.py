"""Whatever comes in on stdin, each request gets one answer and the server stays up."""

import json
import os
import random
import re
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import say
from tests.support.raw_client import Wire, frame
from zagent_lsp.frontends.lsp.schema import protocol_schema
from zagent_lsp.frontends.lsp.stdio import Frames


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
    (request("zagent/turn/run", {"sessionId": "s", "text": "", "attachments": [{"data": "aGk="}]}), -32602, "PNG"),
    (request("zagent/session/new", {"mode": "yolo"}), -32602, "yolo"),
    (request("zagent/session/new", ["x"]), -32602, "object"),
    (request("zagent/session/new", {"cwd": "/no/such"}), -32602, "not a folder"),
    (request("zagent/session/list", {"cursor": "junk"}), -32602, "cursor"),
    (request("zagent/session/history", {"sessionId": "s", "cursor": "junk"}), -32602, "cursor"),
    (request("workspace/executeCommand", {"command": "zagent.ask"}), -32602, "takes the text"),
    (request("workspace/executeCommand", {"command": "zagent.allow"}), -32803, "No request"),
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
    assert [
        frame for start in range(0, len(data), size) for frame in frames.feed(data[start : start + size])
    ] == messages


scraps = st.sampled_from([b"Content-Length", b":", b" ", b"\r\n", b"\n", b"\r", b"2", b"-1", b"9" * 30, b"{}", b"\xff"])


@given(st.lists(scraps, max_size=30).map(b"".join), st.integers(1, 20))
def test_frames_find_their_way_back_after_any_damage(damage, size):
    data, frames = damage + frame(b"last") * 20, Frames()
    found = [frame for start in range(0, len(data), size) for frame in frames.feed(data[start : start + size])]
    claimed = re.findall(rb"Length *: *(\d{3,18})\b", damage)
    assert claimed or found[-1] == b"last"


def values_for(schema, definitions, chance, depth=0):
    """Mostly what the schema asks for, so that the odd part gets past the first check."""
    odd = [None, True, -1, 2**70, 1e308, "", " ", "\0", "\ud83d", "../..", "/", "file:", "file://[", "x" * 5000, [], {}]
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if depth and chance.random() < 0.15:
        return chance.choice(odd)
    if options := schema.get("anyOf"):
        return values_for(chance.choice(options), definitions, chance, depth)
    match schema.get("type"):
        case "object":
            fields = [name for name in schema["properties"] if name in schema["required"] or chance.random() < 0.6]
            return {name: values_for(schema["properties"][name], definitions, chance, depth + 1) for name in fields}
        case "array":
            return [values_for(schema["items"], definitions, chance, depth + 1) for _ in range(chance.randrange(3))]
        case "string":
            return chance.choice([value for value in odd if isinstance(value, str)] + ["/help", "@a#L0-9", "a", "0"])
        case "integer":
            return chance.choice([0, 1, -1, 2**62])
        case "boolean":
            return chance.random() < 0.5
    return chance.choice(schema.get("enum", [None]))


def test_no_params_cause_an_internal_error(wire, scratch):
    """ZAGENT_FUZZ_ROUNDS makes a longer run."""
    chance, schema = random.Random(1), protocol_schema()
    scratch.write("a", "text\n")
    wire.initialize(scratch.root)
    for _ in range(int(os.environ.get("ZAGENT_FUZZ_ROUNDS", 10))):
        session = wire.answer(request("zagent/session/new", {}))["result"]
        turn = wire.answer(request("zagent/turn/run", session | {"text": "go"}))["result"]
        opened = [session]
        for method in chance.choices(sorted(set(schema["clientRequests"]) - {"zagent/session/close"}), k=40):
            params = values_for(schema["clientRequests"][method]["params"], schema["$defs"], chance)
            params |= {
                key: real[key] for key, real in (("sessionId", session), ("turnId", turn)) if chance.random() < 0.8
            }
            answer = wire.answer(request(method, params))
            assert "internal error" not in json.dumps(answer), (method, params)
            opened += [answer["result"]] if list(answer.get("result") or ()) == ["sessionId"] else []
        for reference in opened:
            wire.answer(request("zagent/session/close", reference))


def test_the_server_ends_with_its_editor_though_stdin_stays_open(wire, scratch):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as editor:
        wire.answer(request("initialize", {"processId": editor.pid, "rootUri": scratch.root.as_uri()}))
        assert "result" in wire.answer(request("zagent/session/list", {}))
    assert wire.process.wait(30) == 1
