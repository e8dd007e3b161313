"""Turns in which one thing arrives in the middle of another."""

import asyncio
import json

import anyio
import msgspec
import pytest

from tests.support.long_talks import talk
from tests.support.model_server import call, calls, delta, fail, hold, say, stream, until
from zagent_lsp.agent.attachments import Attacher
from zagent_lsp.base.errors import UserError
from zagent_lsp.history.entries import ResultEntry


def hook(scratch, event, command, more=""):
    scratch.configure(
        f'[hooks]\n{event} = [{{hooks = [{{type = "command", command = {json.dumps(command)}}}]}}]\n{more}'
    )


@pytest.mark.parametrize("text", ["/help", "/nosuchcommand", "withdrawn"])
async def test_an_interrupt_that_brings_no_message_still_makes_a_valid_request(agent, model, text):
    model.script(hold(after="half a thought"), say("the rest"))
    turn = await agent.begin("go")
    await agent.wait_for("text_delta")
    pending = agent.session.steer(text, interrupt=True).pending_input_id
    if text == "withdrawn":
        assert agent.session.withdraw(pending)
    result = await turn.result()
    assert (result.status, result.text, model.rejections) == ("completed", "the rest", [])


async def test_a_cancelled_turn_reports_what_the_model_had_said(agent, model):
    model.script(hold(after="half a thought"))
    turn = await agent.begin("go")
    await agent.wait_for("text_delta")
    agent.session.cancel()
    assert (await turn.result()).text == "half a thought"


async def test_a_command_sent_during_the_last_step_does_not_skip_the_stop_hooks(agent, model, scratch):
    hook(scratch, "Stop", "echo ran >> stops")
    model.script(held := hold())
    turn = await agent.begin("go")
    await held.reached()
    agent.session.steer("/mode")
    held.release()
    await turn.result()
    assert scratch.read("stops").split() == [b"ran"]


async def test_a_call_to_a_tool_that_a_rule_hides_is_a_denial_for_hooks_too(agent, scratch):
    hook(scratch, "PostToolUseFailure", "cat > heard", '[permissions]\ndeny = ["Bash"]')
    assert (await agent.use("Bash", command="touch M")).is_error
    assert json.loads(scratch.read("heard"))["cause"] == "denied"


async def test_the_log_tells_a_denial_from_a_failure(agent, scratch):
    scratch.configure('[permissions]\ndeny = ["Read(a)"]')
    for name in "ab":
        assert (await agent.use("Read", file_path=name)).is_error
    results = [entry for entry in agent.history.entries if isinstance(entry, ResultEntry)]
    assert [entry.denied for entry in results] == [True, False]


async def test_steering_that_cannot_fit_is_rejected_at_once_in_any_script(agent, model, scratch):
    scratch.configure("[context]\nwindow = 32000")
    model.script(held := hold())
    await agent.begin("go")
    await held.reached()
    assert agent.session.steer("汉" * 45_000).rejected == "input_too_large"


@pytest.mark.parametrize("message", ["nope", "Unknown parameter: stream_options"])
async def test_text_before_a_rejection_is_withdrawn_when_the_step_is_tried_again(agent, model, message):
    for _ in range(3):
        model.script(say("word " * 2000))
        await agent.run()
    model.script(stream(delta(content="false start"), {"error": {"code": 400, "message": message}}), say("answer"))
    assert (await agent.run()).text == "answer"
    assert agent.seen("model_retry") and not model.rejections and "false start" not in model.last.text


async def test_a_call_written_as_text_after_a_preface_earns_the_nudge(agent, model):
    model.script(say('I will read it.\n<tool_call>\n{"name": "Read"}\n</tool_call>\n'), call("Glob", pattern="*"))
    assert (await agent.run()).text == "done" and len(model.sent()) == 3


async def test_a_new_sessions_context_counts_its_instructions(agent, scratch):
    scratch.write("AGENTS.md", "A rule.\n" * 1000)
    before = (await (await agent.start()).context()).tokens
    await agent.run("hi")
    assert (await agent.session.context()).tokens - before < 100


async def test_requests_that_a_close_overtakes_are_refused_plainly(agent):
    await agent.run()
    await agent.app.close_session(agent.session.id)
    for request in (agent.session.compact, lambda: agent.session.configure(mode="plan")):
        with anyio.fail_after(10), pytest.raises(UserError, match="closed"):
            await request()


async def test_a_tool_that_breaks_while_planning_costs_only_that_call(agent, model, monkeypatch):
    await agent.run()
    monkeypatch.setattr(type(agent.parts.extensions.tools["Glob"]), "plan", lambda *_: {}["oops"])
    assert "oops" in (await agent.use("Glob", pattern="*")).output


async def test_a_summary_waits_for_as_long_as_a_rate_limit_asks(agent, model, scratch):
    scratch.configure("[context]\nmax_attempts = 1")
    await talk(agent, model, 4)
    model.script(fail(429, "Slow down", {"Retry-After": "0.05"}), purpose="summary")
    assert (await agent.session.compact()).state == "completed"


async def test_pages_of_history_are_bounded_whatever_fills_them_and_the_same_once_closed(agent, model, scratch):
    for index in range(3):
        await agent.use("Write", file_path=f"f{index}", content="x" * 900_000)

    async def pages(cursor=None):
        entries, cursor = await agent.app.history(agent.session.id, cursor)
        return [entries, *(await pages(cursor) if cursor else ())]

    while_open = await pages()
    await agent.app.close_session(agent.session.id)
    assert [[entry.id for entry in page] for page in await pages()] == [
        [entry.id for entry in page] for page in while_open
    ]
    assert sum(map(len, while_open)) == len(agent.session.entries)
    assert all(len(msgspec.json.encode(page)) < 2_100_000 for page in while_open)


async def test_a_retry_keeps_the_limits_of_the_failed_turns_skill(agent, model, scratch):
    scratch.write(".claude/skills/look/SKILL.md", "---\ndescription: d\ntools: Read\n---\nOnly look.")
    model.script(fail(401, "Bad key"), call("Bash", command="touch M"))
    assert (await agent.run("/look")).status == "failed"
    await agent.session.retry()
    await agent.wait_for("turn_completed", 2)
    assert "may use only" in model.last.results[0] and not (scratch.root / "M").exists()
    assert not (await agent.use("Glob", pattern="*")).is_error


async def test_a_prompt_that_an_internal_error_stopped_is_the_one_that_is_retried(agent, model, monkeypatch):
    await agent.run("first")
    with monkeypatch.context() as patch:
        patch.setattr(Attacher, "attach", lambda *_: {}["oops"])
        assert (await agent.run("second")).error.code == "internal"
    await agent.session.retry()
    await agent.wait_for("turn_completed", 3)
    assert model.last.messages[-1]["content"] == "second"


async def test_a_cancelled_request_does_not_use_up_the_start_hooks(agent, model, scratch):
    await agent.run()
    hook(scratch, "SessionStart", "while [ ! -e released ]; do sleep 0.05; done; echo from the hook")
    request = asyncio.create_task(agent.session.commands())
    await until(lambda: request.done() or agent.seen("hook_run_started"))
    request.cancel()
    await asyncio.wait([request])
    scratch.write("released", "")
    await agent.run()
    assert "from the hook" in model.last.text


async def test_a_cancel_in_the_middle_of_the_redo_command_leaves_it_whole_and_undoable(agent, model, scratch):
    def cancel_at_the_first_file(event):
        if event.type == "file_changed":
            agent.session.cancel()

    model.script(calls(*(call("Write", file_path=name, content="x") for name in "abc")))
    written = await agent.run()
    await agent.run("/undo")
    agent.parts.recorder._bus.observers.append(cancel_at_the_first_file)
    await agent.run("/redo")
    assert agent.seen("cancel") and [name for name in "abc" if (scratch.root / name).exists()] == list("abc")
    assert agent.session.undoable_turn_ids == [written.turn_id]
