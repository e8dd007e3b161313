"""The turn loop: how turns end, steering, and calls that go wrong."""

import re
import time

import pytest

from tests.support.model_server import Step, call, calls, fail, hold, say, until
from zagent_lsp.agent.repeats import DURATION
from zagent_lsp.api.results import AttachedFile
from zagent_lsp.base.errors import UserError


async def test_a_turn_reports_its_text_and_usage_in_order(agent, model):
    model.script(say("Hello there", reasoning="hmm", usage={"input": 900, "output": 7, "cached": 100}))
    result = await agent.run("Hi")
    kinds = list(dict.fromkeys(event.type for event in agent.events))
    assert kinds == [
        "session_started",
        "turn_started",
        "turn_input_received",
        "reasoning_delta",
        "text_delta",
        "usage",
        "turn_completed",
    ]
    assert "".join(delta.text for delta in agent.seen("text_delta")) == result.text == "Hello there"
    assert (result.usage.input_tokens, result.usage.output_tokens, result.usage.cached_tokens) == (900, 7, 100)
    assert agent.session.state == "ready"
    assert model.last.messages[-1] == {"role": "user", "content": "Hi"}


async def test_many_deltas_reach_the_client_in_few_batches(agent, model):
    model.script(say("x" * 20_000, pieces=20_000))
    await agent.run()
    deltas = agent.seen("text_delta")
    assert deltas[0].text == "x" and sum(len(delta.text) for delta in deltas) == 20_000 and len(deltas) < 2000


@pytest.mark.parametrize(
    ("name", "arguments", "error_text"),
    [
        ("Write", '{"file_path": "a"}', "content"),
        ("Write", "", "file_path"),
        ("Write", "null", "file_path"),
        ("Write", "[]", "must be a JSON object"),
        ("Write", '{"file_path": "a", "content": "hel', "not valid JSON"),
        ("Write", '{"file_path": "a", "content": null}', "content"),
        ("Write", '{"file_path": "a\\u0000", "content": ""}', "not a path"),
        ("Edit", '{"file_path": "a", "old_string": "keep"}', "new_string"),
        ("Read", '{"file_path": 5}', "str"),
        ("Read", "[" * 5000, "not valid JSON"),
        ("Bash", '{"command": "ls", "timeout": NaN}', "timeout"),
        ("write_file", "{}", "no tool named"),
    ],
)
async def test_a_broken_call_is_an_error_result(agent, model, scratch, name, arguments, error_text):
    scratch.write("a", "keep")
    model.script(Step(calls=[(name, arguments)]))
    assert (await agent.run()).status == "completed"
    assert error_text in model.last.results[0] and agent.seen("tool_finished")[0].is_error
    assert scratch.read("a") == b"keep" and not agent.asked


async def test_steering_enters_after_the_batchs_results(agent, model):
    agent.answer = None
    model.script(calls(call("Bash", command="touch a"), call("Glob", pattern="*")))
    turn = await agent.begin("go")
    await agent.wait_for("permission_requested")
    pending = agent.session.steer("also this", turn.id).pending_input_id
    agent.answer = "allow"
    await turn.result()
    assert [message["role"] for message in model.last.messages][-4:] == ["assistant", "tool", "tool", "user"]
    assert agent.seen("turn_steer_drained")[0].pending_input_id == pending


async def test_steering_is_rejected_with_a_reason(agent, model):
    model.script(held := hold())
    turn = await agent.begin("go")
    await held.reached()
    steer = agent.session.steer
    assert steer("x", "turn_other").rejected == "expected_turn_mismatch"
    assert steer(" \n").rejected == "empty_input"
    assert steer("x" * 300_000).rejected == "input_too_large"
    held.release()
    await turn.result()
    assert steer("x").rejected == "no_active_turn"


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
async def test_queued_text_is_handed_back(agent, model, ending):
    model.script(held := hold(fail(401, "bad key")))
    turn = await agent.begin("go")
    await held.reached()
    agent.session.steer("my words")
    agent.session.cancel() if ending == "cancelled" else held.release()
    assert (await turn.result()).status == ending
    assert [(event.text, event.reason) for event in agent.seen("turn_steer_discarded")] == [("my words", ending)]
    await agent.run("next")
    assert "my words" not in model.last.text


async def test_an_interrupt_stops_the_step_and_goes_on_with_the_input(agent, model):
    model.script(held := hold(after="I will delete"), say("Fine."))
    turn = await agent.begin("go")
    await agent.wait_for("text_delta")
    agent.session.steer("no, stop that", interrupt=True)
    result = await turn.result()
    await until(held.hung_up.is_set)
    assert (result.status, result.text) == ("completed", "Fine.")
    assert [message["content"] for message in model.last.messages[-2:]] == ["I will delete", "no, stop that"]
    assert [event.type for event in agent.events if event.type in ("interrupt", "resume")] == ["interrupt", "resume"]


async def test_a_cancel_at_a_prompt_withdraws_it_and_pairs_every_call(agent, model, scratch):
    agent.answer = None
    model.script(calls(call("Glob", pattern="*"), call("Bash", command="touch M"), call("Bash", command="touch N")))
    turn = await agent.begin("go")
    await agent.wait_for("permission_requested")
    agent.session.cancel()
    assert (await turn.result()).status == "cancelled"
    await agent.run("again")
    assert model.last.results == ["No files match.", "Cancelled before it ran.", "Cancelled before it ran."]
    assert agent.seen("permission_resolved")[0].withdrawn and not list(scratch.root.iterdir())
    assert len(agent.seen("tool_started")) == len(agent.seen("tool_finished")) == 3


async def test_a_cancel_before_the_turn_has_begun_still_ends_it_once(agent):
    turn = await agent.begin("go")
    agent.session.cancel()
    agent.session.cancel()
    assert (await turn.result()).status == "cancelled"
    assert (await agent.run()).status == "completed" and len(agent.seen("turn_completed")) == 2


async def test_the_step_limit_ends_a_turn(agent, model, scratch):
    scratch.configure("[tools]\nmax_steps = 3")
    model.always(call("Glob", pattern="*"))
    result = await agent.run()
    assert (result.status, result.error.code, len(model.requests)) == ("limit", "max_steps", 3)


async def test_the_same_failing_call_ends_a_turn_even_with_reads_between(agent, model, scratch):
    scratch.write("a", "text")
    model.script(*[call("Edit", file_path="a", old_string="absent", new_string="x"), call("Read", file_path="a")] * 10)
    result = await agent.run()
    assert (result.status, result.error.code, len(model.requests)) == ("limit", "repeated_failure", 9)
    assert "failed 3 times" in model.last.text


@pytest.mark.parametrize(
    "cycle",
    [
        [call("Read", file_path="a")],
        [call("Read", file_path="a"), call("Glob", pattern="*"), call("Grep", pattern="text")],
        [call("Bash", command="echo passed in 0.$RANDOM s")],
        [
            call("Edit", file_path="a", old_string="text", new_string="other"),
            call("Edit", file_path="a", old_string="other", new_string="text"),
        ],
    ],
    ids=["one call", "three calls", "a timed command", "an edit and its reverse"],
)
async def test_calls_that_work_and_bring_nothing_new_get_a_note_and_then_a_stop(agent, model, scratch, cycle):
    scratch.write("a", "text")
    model.script(*cycle * 30)
    result = await agent.run()
    assert (result.status, result.error.code) == ("limit", "repeated_call")
    assert len(model.requests) <= 6 * len(cycle) + 1
    assert "same result 3 times" in model.last.text


def test_a_long_run_of_digits_in_a_result_does_not_stall_the_loop():
    digits, began = "7" * 30_000, time.process_time()
    assert DURATION.sub("", f"{digits} in 12.5s") == f"{digits} in "
    assert time.process_time() - began < 0.5


async def test_the_same_test_run_between_new_edits_is_no_loop(agent, model, scratch):
    for number in range(8):
        model.script(call("Write", file_path=f"{number}.txt", content="x"), call("Bash", command="echo same"))
    assert (await agent.run()).status == "completed" and "same result" not in model.last.text


async def test_polling_a_running_task_is_no_loop(agent, model):
    def poll(request):
        return call("TaskOutput", task_id=re.search(r"shell_\w+", request.text)[0])

    model.script(call("Bash", command="sleep 60", run_in_background=True), *[poll] * 10)
    assert (await agent.run()).status == "completed" and "same result" not in model.last.text


async def test_the_prompt_comes_after_the_notes_of_what_changed_meanwhile(agent, model, scratch):
    scratch.write("a", "one\n")
    await agent.use("Read", file_path="a")
    scratch.write("a", "one\ntwo\n")
    await agent.run("the request")
    assert "+two" in model.last.messages[-2]["content"] and model.last.messages[-1]["content"] == "the request"


@pytest.mark.parametrize(
    "reply",
    [
        say("", reasoning="<tool_call><function=Read>"),
        say("<tool_call>{}</tool_call>"),
        say('{"name": "Read", "arguments": {"file_path": "a"}}'),
    ],
)
async def test_a_call_written_as_text_earns_one_nudge(agent, model, reply):
    model.always(reply)
    result = await agent.run()
    assert (result.status, result.error.code, len(model.requests)) == ("failed", "no_answer", 2)
    assert not agent.seen("tool_started")


@pytest.mark.parametrize("text", ["Qwen writes `<tool_call>` around calls.", '{"name": "deploy", "arguments": {}}'])
async def test_quoted_call_markup_is_an_answer(agent, model, text):
    model.script(say(text))
    assert (await agent.run()).status == "completed" and len(model.requests) == 1


async def test_commands_need_no_model_and_a_prompt_says_how_to_set_one_up(agent, scratch):
    del scratch.env["OPENAI_BASE_URL"], scratch.env["ZAGENT_MODEL"]
    assert "/compact" in (await agent.run("/help")).text
    assert "of 128,000 tokens" in (await agent.run("/context")).text
    assert "no command /compcat" in (await agent.run("/compcat")).error.message
    message = (await agent.run("hello")).error.message
    assert message.startswith("No model is set up") and message.count("\n") == 2


async def test_a_sentence_that_starts_with_a_slash_is_a_prompt(agent, model):
    await agent.run("/tmp is full, why?")
    assert model.last.messages[-1]["content"] == "/tmp is full, why?"


async def test_an_empty_prompt_cannot_start(agent):
    with pytest.raises(UserError, match="empty"):
        await agent.begin("  ")


async def test_mentions_attach_files_lines_and_folders_and_nothing_else(agent, model, scratch):
    scratch.write("src/a b.py", "first\n")
    scratch.write("c.py", "one\ntwo\nthree\n")
    await agent.run('看看@c.py:2-2，and @"src/a b.py", @src. Mail me@c.py; use @staticmethod')
    attached = [note.name for note in agent.seen("context_added")]
    assert attached == ["attached: c.py", "attached: src/a b.py", "attached: src"]
    assert "2\ttwo" in model.last.text and "three" not in model.last.text


async def test_half_a_surrogate_pair_poisons_nothing(agent, model, scratch):
    (scratch.root / "bad\udcff.txt").write_text("a\u2028b")
    model.script(call("Glob", pattern="*"), Step(calls=[("Grep", '{"pattern": "a|\\ud83d"}')]))
    assert (await agent.run("hi \ud83d")).status == "completed"
    await agent.restart()
    assert (await agent.run()).status == "completed" and "bad\ufffd.txt" in model.last.text


async def test_a_file_whose_name_is_not_utf_8_can_be_attached(agent, model, scratch):
    (path := scratch.root / "bad\udcff.txt").write_text("its text")
    assert (await agent.run("look", [AttachedFile(path)])).status == "completed"
    assert [note.name for note in agent.seen("context_added")] == ["attached: bad\ufffd.txt"]
    assert "its text" in model.last.text


async def test_an_approved_plan_switches_the_mode_and_the_turn_goes_on(agent, model, scratch):
    await agent.start(mode="plan")
    write = call("Write", file_path="a", content="x")
    model.script(write, call("ExitPlanMode", plan="Write a"), write)
    await agent.run()
    assert "plan mode changes nothing" in model.last.results[0]
    assert [request.tool_name for request in agent.asked] == ["ExitPlanMode", "Write"]
    assert agent.session.mode == "default" and scratch.read("a") == b"x" and "Mode: default" in model.last.text
