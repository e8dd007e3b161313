"""What a rejection teaches is as narrow as its evidence, and ends."""

import base64
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.hosted import images, longest_sides, png
from tests.support.long_talks import talk
from tests.support.model_server import Raw, call, calls, fail
from zagent_lsp.base.messages import AssistantMessage, Image, ToolSpec, UserMessage
from zagent_lsp.history.history import past_steps
from zagent_lsp.history.log import read_log
from zagent_lsp.providers.images import limit_images, placed_images
from zagent_lsp.providers.lessons import Lesson, Record, apply_lessons
from zagent_lsp.providers.profile import RequestProfile, digest
from zagent_lsp.providers.render import render_request

PROFILE = RequestProfile("chat", "m", "source")


async def look_at(agent, server, *pictures):
    """One turn, in which the model reads these images at once."""
    names = [f"{len(agent.events)}-{index}.png" for index in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        agent.scratch.write(name, picture)
    server.script(calls(*(call("Read", file_path=name) for name in names)))
    result = await agent.run()
    assert result.status == "completed", result


def refuse(model, condition, refusal):
    """Returns the requests that were refused."""
    refused, choose = [], model.choose

    def choose_or_refuse(request):
        if not condition(request):
            return choose(request)
        refused.append(request)
        return refusal

    model.choose = choose_or_refuse
    return refused


def lessons_file(scratch):
    return scratch.home / ".cache/zagent/lessons.json"


def let_pass(scratch, seconds):
    records = json.loads(lessons_file(scratch).read_bytes())
    aged = [record | {"expires": record["expires"] - seconds} for record in records]
    lessons_file(scratch).write_text(json.dumps(aged))


async def test_one_bad_image_is_left_out_alone(agent, host):
    server = host("anthropic")
    await look_at(agent, server, png(10, 10))
    await look_at(agent, server, png(20, 20, 900), png(1280, 9000), png(30, 30))
    assert longest_sides(server.last) == [10, 20, 30] and "the server refused it" in server.last.text
    assert "refused one image" in agent.warnings
    refusals = len(server.broken)
    await agent.restart()
    await look_at(agent, server, png(40, 40))
    assert longest_sides(server.last) == [10, 20, 30, 40] and len(server.broken) == refusals
    rebuilt = agent.scratch.cli("sessions", "request", agent.session.id, "6").stdout
    assert rebuilt.encode() == server.last.raw


async def test_a_400_in_unknown_words_is_tried_once_without_its_images(agent, model):
    refused = refuse(model, images, fail(400, "Code 20015."))
    await look_at(agent, model, png(1, 1), png(2, 2))
    assert (await agent.run()).status == "completed" and len(refused) == 1
    await look_at(agent, model, png(3, 3))
    assert len(refused) == 2


async def test_a_change_that_does_not_help_is_not_kept(agent, model, scratch):
    await look_at(agent, model, png(1, 1))
    model.script(*[fail(400, "content is required")] * 3)
    assert (await agent.run()).status == "failed"
    assert (await agent.run()).status == "completed" and images(model.last) and not lessons_file(scratch).exists()


@pytest.mark.parametrize(
    "refusal",
    [
        fail(413, {"error": {"type": "request_too_large", "message": "Request exceeds the maximum size"}}),
        Raw(413, b"<html><h1>413 Request Entity Too Large</h1></html>"),
        fail(413, "Prompt is too long"),
    ],
)
async def test_a_limit_in_bytes_drops_old_images_and_teaches_no_window(agent, model, refusal):
    model.reports_usage = False
    refused = refuse(model, lambda request: len(request.raw) > 1_000_000, refusal)
    for side in range(1, 13):
        await look_at(agent, model, png(side, side, 100_000))
        assert longest_sides(model.last)[-1] == side
    assert len(refused) == 1 and 1 not in longest_sides(model.last) and not agent.seen("compact_started")
    assert (await agent.session.context()).window == 128_000


async def test_one_image_over_a_limit_in_bytes_does_not_keep_smaller_ones_out(agent, model):
    model.reports_usage = False
    refused = refuse(model, lambda request: len(request.raw) > 500_000, fail(413, "Payload too large"))
    await look_at(agent, model, png(1, 1, 600_000))
    await look_at(agent, model, png(2, 2, 100_000), png(3, 3, 100_000))
    assert longest_sides(model.last) == [2, 3] and len(refused) == 1


async def test_a_limit_in_bytes_with_no_images_is_retried_smaller_and_teaches_no_window(agent, model):
    await talk(agent, model, 4, 9000)
    model.script(fail(413, {"error": {"type": "request_too_large", "message": "Request too large"}}))
    assert (await agent.run()).status == "completed" and (await agent.session.context()).window == 128_000


@pytest.mark.parametrize(
    ("limit", "status", "message"),
    [
        (3, 400, "Too many images provided.  This model supports up to 3 images"),
        (2, 400, "At most 2 image(s) may be provided in one prompt. (parameter=image)"),
        (1, 500, "this model only supports one image while more than one image requested"),
    ],
    ids=["groq", "vllm", "ollama"],
)
async def test_a_limit_on_the_number_of_images_keeps_the_newest(agent, model, limit, status, message):
    refused = refuse(model, lambda request: len(images(request)) > limit, fail(status, message))
    for side in range(1, 6):
        await look_at(agent, model, png(side, side))
        assert longest_sides(model.last)[-1] == side
    assert len(refused) == 1


@given(st.lists(st.integers(0, 5), max_size=25), st.integers(1, 8))
def test_limited_images_fit_and_one_that_has_gone_stays_gone(counts, limit):
    profile, messages, gone = RequestProfile("chat", "m", "source", max_images=limit), [], set()
    for step, count in enumerate(counts):
        new = [Image("image/png", base64.b64encode(bytes([step, index])).decode()) for index in range(count)]
        messages += [AssistantMessage("next"), UserMessage("look", tuple(new))]
        sent = {placed.image for placed in placed_images(limit_images(profile, messages))}
        assert len(sent) <= limit and set(new[-limit:]) <= sent and not sent & gone
        gone = {placed.image for placed in placed_images(messages)} - sent


async def test_low_credit_limits_replies_for_ten_minutes(agent, model, scratch):
    message = (
        "This request requires more credits, or fewer max_tokens. You requested up to 65536 tokens, but can only "
        "afford {}. To increase, visit https://openrouter.ai/settings/credits"
    )
    model.script(fail(402, message.format(30104)))
    assert (await agent.run()).status == "completed" and 16_000 < model.last.body["max_tokens"] <= 30104
    assert "little credit" in agent.warnings
    let_pass(scratch, 601)
    assert (await agent.run()).status == "completed" and "max_tokens" not in model.last.body
    model.script(fail(402, message.format(12)))
    assert (await agent.run()).error.code == "quota"


async def learn_a_window(agent, model):
    await talk(agent, model, 2, 2000)
    model.script(fail(400, "This model's maximum context length is 20000 tokens."))
    await agent.run()
    assert (await agent.session.context()).window == 20_000


async def test_doctor_shows_a_lesson_and_clears_it_in_a_running_session(agent, model, scratch):
    await learn_a_window(agent, model)
    shown = scratch.cli("doctor").stdout
    assert "mock takes only about 20,000 tokens (until" in shown and "20,000 tokens (learnt)" in shown
    cleared = scratch.cli("doctor", "--forget").stdout
    assert "forgotten: 1." in cleared and "20,000" not in cleared
    await agent.run()
    assert (await agent.session.context()).window == 128_000


@pytest.mark.parametrize("change", ["none", "a day", "settings", "server", "damage"])
async def test_a_lesson_lasts_until_its_cause_may_have_gone(agent, model, scratch, change):
    await learn_a_window(agent, model)
    await agent.close()
    match change:
        case "a day":
            let_pass(scratch, 24 * 3600)
        case "settings":
            scratch.configure("[models.mock]\nwindow = 128000")
        case "server":
            model.documents["/v1/models"] = {"data": [{"id": "mock", "max_model_len": 128_000}]}
        case "damage":
            lessons_file(scratch).write_bytes(b'[{"lesson": \xff')
    await agent.restart()
    await agent.run()
    assert (await agent.session.context()).window == (20_000 if change == "none" else 128_000)


async def test_a_lesson_that_cannot_be_saved_still_holds(agent, model, scratch):
    scratch.write(lessons_file(scratch) / "in-the-way", "")
    refused = refuse(model, lambda request: "stream_options" in request.body, fail(400, "No stream_options."))
    assert [(await agent.run()).status for _ in range(2)] == ["completed"] * 2 and len(refused) == 1


def test_a_refused_tool_comes_back_when_its_schema_changes():
    bad, fixed = ToolSpec("mcp__a__b", "", {"type": "?"}), ToolSpec("mcp__a__b", "", {"type": "object"})
    lessons = [Lesson("tool", bad.name, digests=(digest(bad),))]
    assert apply_lessons(PROFILE, lessons, [bad]).quirks == ("without:mcp__a__b",)
    assert apply_lessons(PROFILE, lessons, [fixed]) == PROFILE


def test_stored_lessons_open_and_a_log_with_lessons_and_bound_thinking_gives_the_very_same_request():
    folder = Path(__file__).parents[1] / "fixtures/v1-lessons"
    (record,) = msgspec.json.decode((folder / "lessons.json").read_bytes(), type=list[Record])
    _, entries, damaged = read_log(folder / "session.jsonl")
    steps = [
        (setup, render_request(setup.profile, view.messages(), setup.tools)) for setup, view in past_steps(entries)
    ]
    setup, body = steps[-1]
    assert not damaged and body == (folder / "last_request.json").read_bytes()
    assert tuple(setup.profile["refusedImages"]) == record.lesson.digests
