"""One contract, for all three APIs."""

import json
from itertools import permutations

import pytest

from tests.support import wires
from tests.support.model_server import Raw, Step, call, calls, delta, fail, hold, say, until

APIS = ["chat", "responses", "anthropic"]
PNG = b"\x89PNG\r\n\x1a\n\0\0"


@pytest.fixture(autouse=True)
def tables(scratch, model, quick_retries):
    table = '[models.{0}]\napi = "{0}"\nbase_url = "{1}"\napi_key_env = "OPENAI_API_KEY"\nreasoning_effort = "high"\n'
    scratch.configure("".join(table.format(api, model.url) for api in APIS))


@pytest.fixture(params=APIS)
async def api(request, agent):
    await agent.start(model=request.param)
    return request.param


async def test_text_calls_usage_and_images(api, agent, model, scratch):
    scratch.write("a.png", PNG)
    usage = {"input": 3000, "output": 20, "cached": 1000}
    model.script(
        calls(call("Read", file_path="a.png"), call("Glob", pattern="*"), text="Looking"),
        say("It is\u2028a dot.", usage=usage),
    )
    result = await agent.run("What is @a.png?")
    step = agent.seen("usage")[-1].step
    assert (result.text, model.last.api, model.last.results[1]) == ("It is\u2028a dot.", api, "a.png")
    assert (step.input_tokens, step.output_tokens, step.cached_tokens, step.cost) == (3000, 20, 1000, None)
    assert model.last.raw.count(b"iVBORw0KGgoAAA==") == 2
    assert scratch.env["OPENAI_API_KEY"] in model.last.headers["x-api-key" if api == "anthropic" else "authorization"]


async def test_reasoning_streams_and_goes_back_after_a_restart(api, agent, model):
    model.script(Step(reasoning="let me see", calls=[("Glob", {"pattern": "*"})]))
    await agent.run()
    await agent.restart()
    await agent.run()
    echo = {
        "chat": b'"reasoning_content":"let me see"',
        "responses": b'"sealed:let me see"',
        "anthropic": b'"signed:let me see"',
    }
    assert "".join(event.text for event in agent.seen("reasoning_delta")) == "let me see"
    assert echo[api] in model.last.raw and b'"high"' in model.last.raw


async def test_every_past_request_can_be_rebuilt_exactly(api, agent, model, scratch):
    model.script(Step("a", "b", [("Glob", {"pattern": "*"})]))
    await agent.run("one")
    second = await agent.run("two")
    await agent.session.rewind(second.turn_id, "conversation")
    await agent.run("three")
    for step in (2, 4):
        assert (
            scratch.cli("sessions", "request", agent.session.id, str(step)).stdout.encode()
            == model.requests[step - 1].raw
        )


@pytest.mark.parametrize("then", ["drop", "end"])
async def test_a_cut_stream_runs_nothing_and_is_tried_again(api, agent, model, scratch, then):
    whole = wires.EVENTS[api](say("partial"), [("c", "Write", json.dumps({"file_path": "M", "content": "x"}))], None)
    cut = max(
        index
        for index, event in enumerate(whole)
        if "file_path" in str(event) and "content" not in str(event).replace("content_block", "")
    )
    model.script(Raw(chunks=whole[: cut + 1], then=then), say("whole"))
    assert (await agent.run()).text == "whole" and not agent.seen("tool_started")
    assert agent.seen("model_retry")[0].reason == "transient" and "partial" not in str(agent.session.entries)


async def test_a_connection_that_breaks_after_the_reply_has_finished_costs_no_retry(agent, model):
    model.script(Raw(chunks=[delta(content="whole"), delta("stop")], then="drop"))
    assert (await agent.run()).text == "whole" and not agent.seen("model_retry")


async def test_a_call_cut_off_by_the_output_limit_is_not_run(api, agent, model, scratch):
    model.script(Step(calls=[("Write", '{"file_path": "M", "content": "hel')], finish="length"))
    await agent.run()
    assert "output limit" in model.last.results[0] and not (scratch.root / "M").exists()


async def test_an_empty_answer_is_never_a_success(api, agent, model):
    model.always(say(""))
    assert ("no answer" if api == "anthropic" else "empty reply") in (await agent.run()).error.message


async def test_retry_after_is_honoured_and_the_wait_can_be_cancelled(api, agent, model):
    model.script(fail(503), fail(429, "Too many tokens per day, please wait", {"Retry-After": "200"}))
    turn = await agent.begin("go")
    retry = await agent.wait_for("model_retry", 2)
    agent.session.cancel()
    assert (retry.reason, retry.delay_ms, (await turn.result()).status) == ("rate_limit", 200_000, "cancelled")
    assert not agent.seen("compact_started")


async def test_a_refused_key_is_explained_and_never_shown(api, agent, model, scratch):
    key = scratch.env["OPENAI_API_KEY"]
    model.script(fail(401, f"Incorrect API key provided: {key}"))
    error = (await agent.run()).error
    assert error.code == "auth" and "OPENAI_API_KEY" in error.message and len(model.requests) == 1
    assert key not in str(agent.events) and key.encode() not in agent.history.path.read_bytes()


async def test_a_cancel_closes_the_connection(api, agent, model):
    model.script(held := hold(after="So"))
    await agent.begin("go")
    await agent.wait_for("text_delta")
    agent.session.cancel()
    await until(held.hung_up.is_set)


@pytest.mark.parametrize(("first", "second"), list(permutations(APIS, 2)))
async def test_changing_api_in_mid_session_keeps_a_valid_history(agent, model, first, second):
    await agent.start(model=first)
    model.script(Step(reasoning="private", calls=[("Glob", {"pattern": "*"}), ("Glob", "{broken")]))
    await agent.run()
    await agent.session.configure(model=second)
    assert (await agent.run()).status == "completed"
    assert model.last.api == second and len(model.last.results) == 2 and b"private" not in model.last.raw


async def test_anthropic_gets_at_most_four_cache_breakpoints_by_the_hints(agent, model, scratch):
    scratch.write("AGENTS.md", "rule")
    await agent.start(model="anthropic")
    model.script(*[call("Glob", pattern="*")] * 3)
    await agent.run()
    body = model.last.body
    marked = [block["text"][:25] for block in body["system"] if "cache_control" in block]
    assert marked == ["The conversation has no l"] and model.last.raw.count(b"cache_control") == 4
    assert (
        "cache_control" in body["messages"][0]["content"][0] and "cache_control" in body["messages"][-1]["content"][-1]
    )


async def test_responses_is_stateless_and_not_strict(agent, model):
    await agent.start(model="responses")
    await agent.run()
    body = model.last.body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"]) and not any(
        tool["strict"] for tool in body["tools"]
    )


async def test_an_older_claude_gets_a_thinking_budget(agent, model):
    await agent.start(model="anthropic")
    model.script(fail(400, "adaptive thinking is not supported on this model"))
    await agent.run()
    assert (
        model.last.body["thinking"] == {"type": "enabled", "budget_tokens": 12_000}
        and "output_config" not in model.last.body
    )
