"""Each change that we make to pygls, with the fault that it answers. When stock pygls passes, drop the change."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call
from tests.support.raw_client import Wire, frame

LIST = "zagent/session/list"
COMMANDS = {
    "ours": [sys.executable, "-m", "zagent_lsp"],
    "stock": [sys.executable, Path(__file__).parents[2] / "support/stock_pygls.py"],
}


def answer_to(wire, data):
    """None if it has not been answered by the time that many later requests have."""
    wire.send(data)
    for marker in range(1, 200):
        wire.send({"id": marker, "method": LIST, "params": {}})
        for answer in iter(wire.next, None):
            if answer.get("id") == "probe":
                return answer
            if answer.get("id") == marker:
                break
    return None


def is_answered(message, header="Content-Length"):
    # The line end lets a server that has passed over this frame find the next.
    body = json.dumps({"jsonrpc": "2.0", "id": "probe", **message}).encode() + b"\r\n"
    return lambda wire, _: answer_to(wire, frame(body, header)) is not None


def an_error_has_no_traceback(wire, _):
    return "data" not in wire.answer({"id": 1, "method": LIST, "params": {"cursor": "junk"}})["error"]


def a_form_feed_ends_no_line(wire, root):
    document = {"uri": (root / "a.py").as_uri()}
    opened = document | {"version": 1, "languageId": "python", "text": "a\fb\n# zagent: \n"}
    end = {"line": 1, "character": 10}
    change = {"range": {"start": end, "end": end}, "text": "go"}
    wire.send({"method": "textDocument/didOpen", "params": {"textDocument": opened}})
    changed = {"textDocument": document | {"version": 2}, "contentChanges": [change]}
    wire.send({"method": "textDocument/didChange", "params": changed})
    return bool(
        wire.answer({"id": 1, "method": "textDocument/codeLens", "params": {"textDocument": document}})["result"]
    )


def cancelled_turn(wire):
    """The question that was open when the turn was cancelled, and all that came from then to the turn's answer."""
    session = wire.answer({"id": 1, "method": "zagent/session/new", "params": {}})["result"]
    wire.send({"id": "turn", "method": "zagent/turn/run", "params": session | {"text": "go"}})
    question = next(
        message for message in iter(wire.next, None) if message.get("method") == "window/showMessageRequest"
    )
    wire.send({"method": "$/cancelRequest", "params": {"id": "turn"}})
    messages = [wire.next()]
    while messages[-1].get("id") != "turn":
        messages.append(wire.next())
    return question, messages


def a_cancel_leaves_a_shield_whole(wire, _):
    return cancelled_turn(wire)[1][-1].get("result", {}).get("status") == "cancelled"


def the_client_hears_that_a_question_is_withdrawn(wire, _):
    question, messages = cancelled_turn(wire)
    return {"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": question["id"]}} in messages


PROBES = {
    "no params": is_answered({"method": LIST}),
    "invalid typed params": is_answered({"method": "textDocument/codeLens", "params": {}}),
    "an extra field": is_answered({"method": LIST, "params": {}, "extra": 1}),
    "a nested jsonrpc key": is_answered({"method": LIST, "params": {"x": {"jsonrpc": "2.0"}}}),
    "a header in lower case": is_answered({"method": LIST, "params": {}}, "content-length"),
    "a traceback": an_error_has_no_traceback,
    "a form feed": a_form_feed_ends_no_line,
    "a cancel": a_cancel_leaves_a_shield_whole,
    "a withdrawn question": the_client_hears_that_a_question_is_withdrawn,
}


@pytest.mark.parametrize("server", COMMANDS)
@pytest.mark.parametrize("probe", PROBES)
def test_our_server_passes_and_stock_pygls_fails(scratch, model, server, probe):
    model.script(call("Bash", command="mkdir new"))
    with subprocess.Popen(COMMANDS[server], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=scratch.env) as process:
        try:
            wire = Wire(process)
            wire.answer(
                {"id": 0, "method": "initialize", "params": {"rootUri": scratch.root.as_uri(), "capabilities": {}}}
            )
            assert PROBES[probe](wire, scratch.root) == (server == "ours")
        finally:
            process.kill()
