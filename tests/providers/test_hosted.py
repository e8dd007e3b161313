"""Whole sessions against a strict mock of each provider, and what each provider needs besides."""

import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.support.hosted import BOUND_THINKING, CLAUDE_MAX_TOKENS, PROVIDERS, images, png, signatures
from tests.support.long_talks import prose, reads
from tests.support.model_server import Raw, Step, fail, say
from zagent_lsp.providers.presets import LOCAL, PRESETS

GLOB = ("Glob", {"pattern": "*"})


async def work(agent, server, thought, prompt="go", calls=(GLOB,)):
    """One turn that thinks, calls tools, thinks again and answers."""
    server.script(Step("Looking.", thought, list(calls)), say("Done.", f"after {thought}"))
    result = await agent.run(prompt)
    assert (result.status, result.error) == ("completed", None)


def thinking_blocks(request):
    return [signature for message in request.body["messages"] for signature in signatures(message)]


def test_every_hosted_provider_has_a_mock():
    assert set(PRESETS) - set(LOCAL) <= set(PROVIDERS)


@pytest.mark.parametrize("name", PROVIDERS)
async def test_a_whole_session(agent, model, scratch, host, name):
    server = host(name, "[context]\nmin_retain_rounds = 1")
    provider, own_model = server.provider, scratch.env["ZAGENT_MODEL"]
    scratch.write("a.png", png(10, 10))

    await work(agent, server, "first", prose(6000), [("Read", {"file_path": "a.png"}), GLOB])
    assert len(images(server.last)) == (1 if provider.takes_images else 0)
    await work(agent, server, "second")
    assert (await agent.session.compact()).state == "completed"
    await work(agent, server, "third")
    await agent.session.configure(model="other")
    await work(agent, model, "foreign")
    await agent.session.configure(model=own_model)
    await work(agent, server, "fourth")
    before = server.last
    await agent.restart()
    await work(agent, server, "fifth")

    assert len(server.broken) == (0 if provider.takes_images else 1) and not server.rejections
    assert server.last.text.startswith(before.text) and b"foreign" not in server.last.raw
    assert agent.seen("usage")[-1].step.cached_tokens > 0
    if provider.reasoning_field:
        assert "after fifth" in "".join(event.text for event in agent.seen("reasoning_delta"))
        assert all(thought in server.last.raw for thought in (b"third", b"fourth", b"fifth"))
    else:
        assert b"signed-" in server.last.raw


async def test_claude_loses_only_the_thinking_that_a_boundary_has_made_stale(agent, scratch, host):
    server = host("anthropic", "[context]\nwindow = 30000\nbackground = false\nmax_output_tokens = 2000")
    steps = [Step("", f"thought {index}", step.calls) for index, step in enumerate(reads(scratch, 12, 7000))]
    server.script(*steps)
    assert (await agent.run()).status == "completed" and agent.seen("microcompact_boundary")
    assert not server.broken and 1 < len(thinking_blocks(server.last)) < len(steps)
    assert b"thought 0" in server.last.raw and b"thought 11" in server.last.raw


async def test_the_mock_refuses_thinking_after_an_edit(agent, host):
    server = host("anthropic")
    await work(agent, server, "first", "the prompt")
    edited = Request(f"{server.url}/messages", server.last.raw.replace(b"the prompt", b"another"), {"x-api-key": "k"})
    with pytest.raises(HTTPError):
        build_opener(ProxyHandler({})).open(edited)
    assert server.broken == [BOUND_THINKING]


async def test_refused_thinking_is_left_out_and_later_thinking_is_not(agent, host):
    server = host("anthropic")
    await work(agent, server, "old")
    server.script(fail(400, BOUND_THINKING.message))
    await work(agent, server, "new")
    await agent.restart()
    await work(agent, server, "newest")
    assert not server.broken and len(thinking_blocks(server.last)) == 3 and b"after old" not in server.last.raw


@pytest.mark.parametrize("finish", ["length", "stop"])
async def test_claude_gets_its_real_cap_and_a_nudge_for_an_empty_reply(agent, host, finish):
    server = host("anthropic")
    server.script(Step(finish=finish), say("the answer"))
    assert (await agent.run()).text == "the answer" and "held no answer" in server.last.text
    assert [request.body["max_tokens"] for request in server.requests] == [CLAUDE_MAX_TOKENS] * 2
    assert (await agent.session.context()).threshold == 800_000 and not agent.seen("model_retry")


@pytest.mark.parametrize("name", ["openai", "deepseek"])
async def test_a_reply_that_was_spent_on_hidden_reasoning_gets_the_nudge(agent, host, name):
    server = host(name)
    server.script(Step(finish="length", usage={"input": 3000, "output": 16_000, "cached": 0}), say("the answer"))
    assert (await agent.run()).text == "the answer" and "held no answer" in server.last.text


async def test_claudes_blocks_go_back_in_their_order(agent, host):
    server = host("anthropic")
    content = [
        {"type": "text", "text": "One."},
        {"type": "tool_use", "id": "a", "name": "Glob", "input": {"pattern": "*"}},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "text", "text": "Two."},
        {"type": "tool_use", "id": "b", "name": "Glob", "input": {"pattern": "?"}},
    ]
    server.script(Raw(body={"type": "message", "content": content, "stop_reason": "tool_use"}))
    await agent.run()
    assert server.last.body["messages"][1]["content"] == content


async def test_responses_keeps_each_phase_and_reports_cache_writes(agent, host):
    server = host("openai")

    def message(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    reasoning = {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed", "summary": []}
    output = [message("Looking.", "commentary"), reasoning, message("Found.", "final_answer")]
    usage = {"input_tokens": 3000, "output_tokens": 9, "input_tokens_details": {"cache_write_tokens": 2000}}
    events = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(output)]
    server.script(Raw(chunks=[*events, {"type": "response.completed", "response": {"usage": usage}}]))
    first = await agent.run()
    await agent.restart()
    await agent.run()
    assert (first.text, first.usage.cache_write_tokens) == ("Looking.\n\nFound.", 2000)
    assert server.last.body["input"][1:4] == [
        {"role": "assistant", "content": "Looking.", "phase": "commentary"},
        reasoning,
        {"role": "assistant", "content": "Found.", "phase": "final_answer"},
    ]
    assert len({request.body["prompt_cache_key"] for request in server.requests}) == 1


async def test_mistrals_thinking_goes_back_as_a_chunk(agent, host):
    server = host("mistral")
    await work(agent, server, "hm")
    (reply,) = [message for message in server.last.messages if "tool_calls" in message]
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    assert reply["content"] == [thinking, {"type": "text", "text": "Looking."}]


@pytest.mark.parametrize(
    ("name", "field", "refusal"),
    [
        ("zai", b'"tool_stream":true', "tool_stream is not supported"),
        ("openrouter", b'"cache_control":{"type":"ephemeral"}', "Unknown parameter: cache_control"),
        ("azure", b'"prompt_cache_key"', "Unknown parameter: 'prompt_cache_key'."),
        ("azure", b'"summary":"auto"', "Your organization must be verified to generate reasoning summaries."),
        ("anthropic", b'"display":"summarized"', "thinking.adaptive.display: Extra inputs are not permitted"),
    ],
)
async def test_an_optional_field_is_sent_until_it_is_refused(agent, host, name, field, refusal):
    server = host(name)
    server.always(lambda request: fail(400, refusal) if field in request.raw else say("done"))
    assert [(await agent.run()).status for _ in range(2)] == ["completed"] * 2
    assert [field in request.raw for request in server.requests] == [True, False, False]


async def test_a_gateway_that_has_only_chat_for_gpt_gets_tools_without_reasoning(agent, model):
    rule = PROVIDERS["openai"].rules[0]
    model.always(lambda request: fail(400, rule.message) if rule.is_broken_by(request) else say("done"))
    assert (await agent.run()).status == "completed" and 'api = "responses"' in agent.warnings


async def test_qwens_limit_for_a_minute_is_waited_out(agent, host):
    server = host("qwen")
    link = "https://help.aliyun.com/zh/model-studio/error-code#token-limit"
    message = f"You exceeded your current quota, please check your plan and billing details. For details, see: {link}"
    server.script(fail(429, {"error": {"message": message, "code": "insufficient_quota"}}))
    await agent.begin("go")
    retry = await agent.wait_for("model_retry")
    assert (retry.reason, retry.delay_ms) == ("rate_limit", 15_000)


@pytest.mark.parametrize(
    ("provider", "name", "settings", "window"),
    [
        ("gemini", "models/gemini-3.8-flash", "", 1_000_000),
        ("gemini", "gemini-3.1-pro-preview", "", 200_000),
        ("azure", "gpt-5.4-mini", "", 272_000),
        ("openai", "gpt-6.1-terra", "", 272_000),
        ("openai", "gpt-6.1-terra", "[context]\nwindow = 900000", 900_000),
        ("openrouter", "openai/gpt-6.1-terra", "", 272_000),
    ],
)
async def test_the_window_ends_where_input_is_capped_or_dearer(agent, scratch, host, provider, name, settings, window):
    host(provider, settings)
    scratch.env["ZAGENT_MODEL"] = f"{provider}/{name}"
    cost = (await agent.run()).usage.cost
    assert (await agent.session.context()).window == window and (provider == "openrouter" or cost > 0)


async def test_a_slow_list_reaches_the_picker_with_names_that_work(agent, host):
    server = host("gemini")
    listing = {"data": [{"id": "models/gemini-4-argon"}, {"id": "models/gemini-embedding-2"}]}
    server.documents["/v1/models"] = Raw(chunks=[json.dumps(listing).encode()], pause=2)
    await agent.start()
    assert (await agent.session.configure()).models == ("gemini/gemini-3.8-flash", "other", "gemini/gemini-4-argon")
