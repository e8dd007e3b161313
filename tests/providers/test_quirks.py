"""The ways in which "compatible" servers differ, one at a time."""

import itertools
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.history.damage import damaged_bytes, damaged_value
from tests.support import wires
from tests.support.model_server import Raw, Step, call, delta, fail, hold, say, stream
from zagent_lsp.history.entries import AssistantEntry
from zagent_lsp.history.log import decode_line, encode_line
from zagent_lsp.ports.model import ModelListener
from zagent_lsp.providers.errors import ProviderError, classify
from zagent_lsp.providers.reader import SseParser, as_dict
from zagent_lsp.providers.render import WIRES, render_request

pytestmark = pytest.mark.usefixtures("quick_retries")
END = delta("stop")


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def read(chunks, api="chat"):
    events, reader = SseParser(), WIRES[api].reader(ModelListener())
    for chunk in chunks:
        for event in events.feed(chunk if isinstance(chunk, bytes) else wires.event(chunk)):
            if event:
                reader.handle_event(as_dict(event))
    return reader.message("source", ()), reader.usage


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([piece("A", '{"p":1}', id="a"), piece("A", '{"p":', id="b"), piece(None, "2}")], ['A{"p":1}', 'A{"p":2}']),
        ([piece("A", {"p": 1}, id="a", index=0), piece("B", {"p": 1}, id="b", index=0)], ['A{"p":1}', 'B{"p":1}']),
        ([piece("A", "{}", id="a", index=1)], ["A{}"]),
        ([piece("A<|é|> b" + "c" * 90, "{}", id="a")], ["A______b" + "c" * 56 + "{}"]),
        ([piece("A", '{"p":1}', id="", index=0), piece("A", '{"p":2}', id="", index=0)], ['A{"p":1}', 'A{"p":2}']),
        (
            [piece("A", '{"p"', id="a", index=0), piece("", ":", id="", index=0), piece(None, "1}", id=None, index=0)],
            ['A{"p":1}'],
        ),
        ([piece("A", '{"p"', id="a", index=0), piece("A", ":1}", id="a", index=0)], ['A{"p":1}']),
        ([piece("A", '{"p"', id="a", index=0), piece(None, ":1}", id="fresh", index=0)], ['A{"p":1}']),
        (
            [piece("A", '{"p":1}', id="r:0", index=0), piece("A", '{"p":2}', id="r:0", index=1)],
            ['A{"p":1}', 'A{"p":2}'],
        ),
        ([piece("A", '{"p":1}', id="a", index=0), piece("A", '{"p":1}', id="a", index=1)], ['A{"p":1}']),
        (
            [
                piece("A", "{", id="a", index=0),
                piece("B", "{", id="b", index=1),
                piece(None, "}", index=0),
                piece(None, "}", index=1),
            ],
            ["A{}", "B{}"],
        ),
        ([piece("A", "{}", id="a", index=0), piece(None, '{"p":1}', index=0)], ['A{"p":1}']),
    ],
)
def test_tool_call_deltas(chunks, expected):
    message, _ = read([*chunks, END])
    ids = [tool_call.id for tool_call in message.tool_calls]
    assert (
        [tool_call.name + tool_call.arguments for tool_call in message.tool_calls] == expected
        and all(ids)
        and len(set(ids)) == len(ids)
    )


def test_odd_chunks_keep_text_and_usage():
    last = {
        "choices": [
            {"delta": {"content": "b"}, "finish_reason": "eos", "usage": {"prompt_tokens": 9, "cached_tokens": 4}}
        ]
    }
    halves = [
        b'data: {"choices":[{"delta":{"content":"\\ud83d"}}]}\n',
        b'data:{"choices":[{"delta":{"content":"\\ude00"}}]}\r\n',
    ]
    parts = delta(content=[{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "a"}])
    message, usage = read([{"choices": []}, {"choices": [{}]}, {"choices": None}, b": ping\n\n", parts, *halves, last])
    assert (message.text, message.reasoning, usage.input_tokens, usage.cached_tokens) == ("a😀b", "hm", 9, 4)


@given(st.integers(1, 30))
def test_leading_think_tags_are_reasoning(count):
    message, _ = read(
        [*(delta(content=text) for text in wires.pieces("\n<think>a < b</think>Use <think>.", count)), END]
    )
    assert (message.reasoning, message.text) == ("a < b", "Use <think>.")


words = st.text('ab é😀\u2028\x85\n"\\', min_size=1)


@given(
    st.sampled_from(list(WIRES)),
    words,
    words,
    st.lists(words, max_size=3),
    st.integers(1, 9),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.data(),
)
def test_however_a_stream_is_cut_the_message_is_the_same(api, text, reasoning, values, count, line_end, data):
    named = [
        (f"id{index}", "Tool", json.dumps({"value": value}, ensure_ascii=False)) for index, value in enumerate(values)
    ]
    whole = b"".join(
        map(wires.event, wires.EVENTS[api](Step(f"x{text}", reasoning, pieces=count), named, None))
    ).replace(b"\n", line_end)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=20))), len(whole)]
    message, _ = read([whole[start:end] for start, end in itertools.pairwise(cuts)], api)
    assert (message.text, message.reasoning) == (f"x{text}", reasoning)
    assert [(tool_call.id, tool_call.name, tool_call.arguments) for tool_call in message.tool_calls] == named


@pytest.mark.parametrize("api", WIRES)
def test_a_stream_damaged_at_random_is_a_classified_error_or_a_reply_that_the_log_keeps_exactly(api):
    named, usage = [("a", "Tool", '{"p": 1}'), ("b", "Tool", "{}")], {"input": 9, "output": 2, "cached": 1}
    events, chance, replies = wires.EVENTS[api](Step("<think>a</think>b", "hm"), named, usage), random.Random(0), 0
    events[:0] = [delta(reasoning_details=[{"type": "t", "text": "a"}], extra_content={"a": 1})] * 2 * (api == "chat")
    profile = {"api": api, "model": "m", "source": "source"}
    for _ in range(500):
        changed = (b"data: %b\n\n" % json.dumps(damaged_value(event, chance, 0.03)).encode() for event in events)
        try:
            message, usage = read([damaged_bytes(b"".join(changed), chance)], api)
        except ProviderError as error:
            assert error.kind in ("transient", "fatal")
        else:
            logged = decode_line(encode_line(AssistantEntry(message, usage))).message
            assert json.loads(sent := render_request(profile, [message], ()))
            assert sent == render_request(profile, [logged], ())
            replies += 1
    assert 100 < replies < 500


LENGTH = "This model's maximum context length is 8192 tokens. However, "
ERRORS = [
    (
        400,
        LENGTH + "your messages resulted in 9000 tokens. Please reduce the length of the messages.",
        "overflow",
        8192,
    ),
    (
        400,
        "Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 300000 tokens.",
        "overflow",
        272_000,
    ),
    (
        None,
        {
            "type": "error",
            "code": "context_length_exceeded",
            "message": "Your input exceeds the context window of this model.",
        },
        "overflow",
        None,
    ),
    (400, "prompt is too long: 210000 tokens > 200000 maximum", "overflow", 200_000),
    (
        400,
        "input length and `max_tokens` exceed context limit: 190000 + 16000 > 200000, decrease input length",
        "overflow",
        200_000,
    ),
    (413, "Prompt is too long", "overflow", None),
    (400, {"error": {"code": "1261", "message": "Prompt exceeds max length"}}, "overflow", None),
    (400, {"error": {"code": "1210", "message": "tokens in request more than max tokens allowed"}}, "overflow", None),
    (400, {"object": "error", "message": LENGTH + "you requested 9000 tokens", "code": 400}, "overflow", 8192),
    (
        400,
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "overflow",
        8192,
    ),
    (
        500,
        {"error": {"code": 500, "message": "the request exceeds the available context size.", "n_ctx": 4096}},
        "overflow",
        4096,
    ),
    (
        400,
        "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded "
        "with context length of only 4096 tokens",
        "overflow",
        4096,
    ),
    (
        400,
        '"The number of tokens to keep from the initial prompt is greater than the context length."',
        "overflow",
        None,
    ),
    (None, {"error": "Context size has been exceeded"}, "overflow", None),
    (
        400,
        [
            {
                "error": {
                    "message": "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576)."
                }
            }
        ],
        "overflow",
        1_048_576,
    ),
    (
        400,
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": json.dumps({"error": {"message": LENGTH}})},
            }
        },
        "overflow",
        8192,
    ),
    (
        400,
        "max_tokens is too large: 32768. This model supports at most 16384 completion tokens",
        "output_reserve",
        None,
    ),
    (400, "Throttling error: Too many tokens, please wait before trying again.", "rate_limit", None),
    (
        413,
        {"error": {"code": "rate_limit_exceeded", "message": "Request too large for tokens per minute"}},
        "fatal",
        None,
    ),
    (429, {"error": {"code": "insufficient_quota", "message": "You exceeded your current quota"}}, "quota", None),
    (400, "Invalid request: Your request exceeded model token limit: 262144 (requested: 265424)", "overflow", 262_144),
    (400, "the prompt is longer than the context length currently available to the model", "overflow", None),
    (400, LENGTH + "your prompt contains 90000 characters (more than 81920 characters", "overflow", 8192),
    (400, "max_tokens=64000 cannot be greater than max_model_len=8192.", "output_reserve", None),
    (400, "The image exceeds the maximum size limit", "fatal", None),
    (402, "Insufficient Balance", "quota", None),
    (400, "API key not valid. Please pass a valid API key.", "auth", None),
    (529, "Overloaded", "transient", None),
    (502, "<html><h1>Bad Gateway</h1></html>", "transient", None),
    (404, "The model does not exist", "fatal", None),
    (400, "This model's maximum context length is 32k tokens", "overflow", 32_000),
    (400, "The context window of 1.5M tokens is exceeded", "overflow", None),
    (422, {"detail": [{"msg": "Extra inputs are not permitted", "input": "I add a rate limit"}]}, "fatal", None),
    (400, "[{'msg': 'Field required', 'input': {'content': 'a context window of 900'}}]", "fatal", None),
]


@pytest.mark.parametrize(("status", "body", "kind", "window"), ERRORS, ids=range(len(ERRORS)))
def test_errors_are_classified(status, body, kind, window):
    error = classify(status, body)
    assert (error.kind, error.window) == (kind, window)


@pytest.mark.parametrize("value", ["soon", "²", "Mon, 1 Jan 2020 00:00:99999999999999999999999 GMT"])
def test_a_retry_after_that_cannot_be_read_is_passed_over(value):
    assert classify(429, "", {"retry-after": value}).retry_after is None


def assistants(request):
    return [message for message in request.messages if message["role"] == "assistant"]


def pairs(request):
    roles = [message["role"] for message in request.messages]
    return set(itertools.pairwise(roles))


DEMANDS = [
    (
        lambda r: "max_tokens" in r.body,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    ),
    (
        lambda r: "stream_options" in r.body,
        {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]},
    ),
    (lambda r: "reasoning_effort" in r.body, "Unrecognized request argument supplied: reasoning_effort"),
    (lambda r: "reasoning_effort" in r.body, '"smollm" does not support thinking'),
    (lambda r: b"reasoning_content" in r.raw, "property 'reasoning_content' is unsupported"),
    (
        lambda r: any(
            not re.fullmatch(r"[a-zA-Z0-9]{9}", message.get("tool_call_id", "a" * 9)) for message in r.messages
        ),
        "Tool call id was X but must be a-z, A-Z, 0-9, with a length of 9.",
    ),
    (lambda r: ("tool", "user") in pairs(r), "Unexpected role 'user' after role 'tool'"),
    (lambda r: ("user", "user") in pairs(r), "Conversation roles must alternate user/assistant"),
    (lambda r: b"image_url" in r.raw, "Invalid content type. image_url is only supported by certain models."),
    (
        lambda r: any(message["content"] is None for message in r.messages),
        "messages[3].content must be a string, not null",
    ),
    (
        lambda r: any(
            "extra_content" not in message["tool_calls"][0] for message in assistants(r) if "tool_calls" in message
        ),
        [{"error": {"message": "Function call is missing a thought_signature in functionCall parts."}}],
    ),
    (lambda r: r.body["max_tokens"] > 8192, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
    (
        lambda r: r.body["max_tokens"] > 29_000,
        "This model's maximum context length is 32768 tokens. However, you requested 35768 tokens (3000 "
        "in the messages, 32768 in the completion).",
    ),
    (
        lambda r: r.body["max_tokens"] > 29_000,
        "This model's maximum context length is 32768 tokens. However, you requested 32768 output tokens "
        "and your prompt contains at least 1 input tokens.",
    ),
]


@pytest.mark.parametrize(("objects", "refusal"), DEMANDS, ids=range(len(DEMANDS)))
async def test_a_rejection_is_learnt_from_once_and_remembered_after_a_restart(agent, model, scratch, objects, refusal):
    scratch.configure('reasoning_effort = "low"\n[context]\nmax_output_tokens = 32768')
    scratch.write("a.png", b"\x89PNG\r\n\x1a\n\0\0"), scratch.write("AGENTS.md", "rule")
    replies = iter([Step(reasoning="hm", calls=[("Read", {"file_path": "a.png"})]), say("one"), say("two")])
    model.always(lambda request: fail(400, refusal) if objects(request) else next(replies))
    assert (await agent.run()).text == "one"
    await agent.restart()
    assert (await agent.run()).text == "two"
    assert (
        sum(map(objects, model.requests)) == 1
        and not agent.seen("compact_started")
        and "temperature" not in model.last.body
    )


async def test_reasoning_content_is_on_every_assistant_message_once_the_provider_has_sent_it(agent, model):
    model.script(say("plain"), Step(reasoning="hm", calls=[("Glob", {"pattern": "*"})]), say("plain"))
    for _ in range(3):
        await agent.run()
    assert [message["reasoning_content"] for message in assistants(model.last)] == ["", "hm", ""]


async def test_signatures_and_details_are_replayed_in_place_and_repeated_ids_told_apart(agent, model):
    signed = piece("Glob", '{"pattern":"*"}', id="Glob:0", extra_content={"vertex": {"thought_signature": "S"}})
    details = [
        delta(reasoning=text, reasoning_details=[{"type": "reasoning.text", "index": 0, "text": text}]) for text in "ab"
    ]
    model.script(*[stream(*details, signed, END)] * 2)
    await agent.run()
    await agent.restart()
    await agent.run()
    first, second, _ = assistants(model.last)
    assert first["tool_calls"][0]["extra_content"] == {"vertex": {"thought_signature": "S"}}
    assert (first["reasoning"], first["reasoning_details"][0]["text"]) == ("ab", "ab")
    assert first["tool_calls"][0]["id"] == "Glob:0" != second["tool_calls"][0]["id"]


@pytest.mark.parametrize(
    "bad",
    [
        stream(delta(content="x"), {"choices": [], "error": {"code": 502, "message": "busy"}}),
        stream(delta("error", content="x")),
        stream(delta(content="x"), b"event: error\n", {"message": "busy", "code": 500}, "[DONE]"),
        stream(delta(content="x"), b"data: {not json\n\n", END, "[DONE]"),
        stream(delta(content="x"), then="stall"),
        stream(then="stall"),
    ],
)
async def test_a_stream_that_fails_or_goes_silent_is_tried_again(agent, model, scratch, bad):
    scratch.configure("[models.mock.timeouts]\nidle = 0.2\nfirst_byte = 1")
    model.script(bad)
    assert (await agent.run()).text == "done" and agent.seen("model_retry")


@pytest.mark.parametrize("depth", [*range(100, 1000, 70), 5000])
async def test_a_deeply_nested_reply_is_kept_or_refused_and_the_session_goes_on(agent, model, scratch, depth):
    scratch.configure("[models.mock]\nmax_retries = 0")
    nested = json.dumps(delta(content="a", extra_content="?")).replace('"?"', '{"a":' * depth + "1" + "}" * depth)
    model.script(stream(f"data: {nested}\n\n".encode(), END))
    error = (await agent.run()).error
    assert error is None or error.code in ("fatal", "transient")
    await agent.restart()
    assert (await agent.run()).text == "done"


async def test_a_slow_first_byte_is_not_held_to_the_time_out_for_silence(agent, model, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.providers.remote.SLOW_SECONDS", 0.5)
    scratch.configure("[models.mock.timeouts]\nidle = 0.3")
    model.script(held := hold(say("late")))
    turn = await agent.begin("go")
    assert "Still waiting" in (await agent.wait_for("warning")).message
    held.release()
    assert (await turn.result()).text == "late" and not agent.seen("model_retry")


async def test_a_server_that_wants_the_older_name_of_the_output_limit_gets_it(agent, model, scratch):
    scratch.env |= {"ZAGENT_MODEL": "azure/llama", "AZURE_OPENAI_API_KEY": "dummy", "AZURE_BASE_URL": model.url}
    scratch.configure("[context]\nmax_output_tokens = 900")
    refusal = {"loc": ["body", "max_completion_tokens"], "msg": "Extra inputs are not permitted", "input": 900}
    model.script(fail(422, {"detail": [refusal]}))
    await agent.run()
    assert [[key for key in request.body if "max" in key] for request in model.requests] == [
        ["max_completion_tokens"],
        ["max_tokens"],
    ]


async def test_a_server_that_does_not_stream_works_and_a_web_page_is_named(agent, model):
    model.script(
        Raw(body={"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]}),
        Raw(body=b"<html>Log in</html>"),
    )
    assert (await agent.run()).text == "whole"
    assert "Check the base URL" in (await agent.run()).error.message


async def test_overflow_as_a_finish_reason_compacts(agent, model):
    await agent.run("one")
    model.script(stream(delta("model_context_window_exceeded")))
    assert (await agent.run("two")).status == "completed" and agent.seen("compact_completed")[0].trigger == "reactive"


async def test_silent_truncation_is_warned_of(agent, model):
    model.script(say("ok", usage={"input": 2050, "output": 2, "cached": 0}), call("Glob", pattern="*"))
    await agent.run("word " * 8000)
    assert "truncates the prompt" in agent.warnings and "OLLAMA_CONTEXT_LENGTH" in agent.warnings
    assert (await agent.session.context()).tokens > 10_000
