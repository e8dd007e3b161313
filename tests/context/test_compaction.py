"""Compaction as the model and the editor see it."""

import itertools
import random

import anyio
import pytest

from tests.support.long_talks import prose, reads, settings, talk
from tests.support.model_server import Step, call, calls, fail, hold, say, until

RULE = "Never add a dependency."


def breaks(requests):
    return sum(not after.raw.startswith(before.raw[:-2]) for before, after in itertools.pairwise(requests))


def states(agent):
    return [
        event.payload.state
        for event in agent.events
        if event.type in ("compact_started", "compact_completed", "compact_failed")
    ]


@pytest.mark.parametrize("options", [{}, {"microcompact": False}, {"microcompact": False, "background": False}])
async def test_a_long_turn_keeps_its_instructions_and_shows_every_result(agent, model, scratch, options):
    settings(scratch, model, **options)
    scratch.write("AGENTS.md", "Never touch db/.")
    model.script(*reads(scratch, 60))
    assert (await agent.run(f"Read them all. {RULE}")).status == "completed"
    sent = model.sent()
    assert not model.rejections
    assert all(RULE in request.text and "Never touch db/." in request.text for request in sent)
    assert all(f"MARK{index}!" in sent[index + 1].results[-1] for index in range(60))
    boundaries = len(agent.seen("compact_boundary") + agent.seen("microcompact_boundary"))
    assert 0 < breaks(sent) <= boundaries <= 25
    assert bool(agent.seen("microcompact_boundary")) == options.get("microcompact", True)


async def test_a_window_smaller_than_the_setting_is_learnt_from_one_error(agent, model, scratch):
    settings(scratch, model, window=128_000, served=16_000)
    model.script(*reads(scratch, 50))
    assert (await agent.run()).status == "completed"
    await agent.restart()
    assert len(model.rejections) == 1 and (await agent.session.context()).window == 16_000
    assert agent.seen("compact_completed")[0].trigger == "reactive"


async def test_the_last_rounds_stay_word_for_word_and_the_result_says_so(agent, model, scratch):
    await talk(agent, model, 13, 200)
    result = await agent.session.compact("keep the API notes")
    await agent.run("next")
    users = [entry for entry in agent.session.entries if entry.origin == "user"]
    assert (result.state, result.trigger, result.summarized_message_count, result.kept_message_count) == (
        "completed",
        "manual",
        6,
        20,
    )
    assert result.preserved_segment.first_id == users[3].id and not result.will_retrigger_next_turn
    assert result.post_compact_token_count < result.pre_compact_token_count < result.true_post_compact_token_count
    assert len(result.summary_message_ids) == len(result.attachment_message_ids) == 1
    assert "answer 2 " not in model.last.text and "answer 3 " in model.last.text and "question 0" in model.last.text
    (summary,) = model.sent("summary")
    assert "keep the API notes" in summary.text and summary.messages[:-1] == model.sent()[-2].messages[:7]


async def test_a_short_conversation_has_nothing_to_gain(agent, model):
    await agent.run()
    assert (await agent.session.compact()).state == "skipped" and not model.sent("summary")


async def test_carried_facts_outlive_two_careless_summaries(agent, model, scratch):
    scratch.configure("mode = 'bypassPermissions'\n[context]\nmin_retain_rounds = 0")
    scratch.write(".zagent/skills/ship/SKILL.md", "---\ndescription: Ships\n---\nTag before you push.")
    todo = call("TodoWrite", todos=[{"content": "add tests", "status": "in_progress"}])
    model.script(calls(todo, call("Write", file_path="new.py", content="x\n"), call("Skill", name="ship")))
    model.script(call("Bash", command="sleep 60", run_in_background=True))
    await agent.run(RULE)
    for prompt in ("second", "third"):
        assert (await agent.session.compact()).state == "completed"
        await agent.run(prompt)
    assert model.last.text.count('<context name="summary">') == 1 and not model.last.results
    assert all(
        fact in model.last.text
        for fact in (RULE, "second", "[~] add tests", "new.py", "Tag before you push.", "sleep 60")
    )


BAD_SUMMARIES = [call("Read", file_path="x"), say(""), Step("half", finish="length"), fail(500, "down"), hold()]


@pytest.mark.parametrize("summary", BAD_SUMMARIES)
async def test_a_failed_summary_leaves_the_view_as_it_was(agent, model, scratch, summary):
    settings(scratch, model, min_retain_rounds=0, summary_timeout=0.3, max_attempts=2)
    model.always(summary, "summary")
    await talk(agent, model, 2, 500)
    assert (await agent.session.compact()).state == "failed"
    await agent.run()
    assert states(agent) == ["started", "retrying", "failed"] and breaks(model.sent()) == 0


@pytest.mark.parametrize("summary", BAD_SUMMARIES)
async def test_with_no_summary_to_be_had_the_carried_facts_keep_a_turn_going(agent, model, scratch, summary):
    settings(scratch, model, microcompact=False, summary_timeout=0.2, max_attempts=1)
    model.always(summary, "summary")
    model.script(*reads(scratch, 30))
    assert (await agent.run(RULE)).status == "completed"
    assert not model.rejections and RULE in model.last.text and len(model.sent("summary")) < 12


async def test_a_history_too_long_for_one_summary_request_goes_in_pieces(agent, model, scratch):
    await talk(agent, model, 12, 7000)
    settings(scratch, model, window=128_000, served=8000, min_retain_rounds=1)
    assert (await agent.session.compact()).state == "completed"
    accepted = [request for request in model.sent("summary") if len(request.raw) // 4 <= 8000]
    percentages = [report.percentage for report in agent.seen("compact_progress")]
    assert len(accepted) > 2 and all(
        any(f"answer {index} " in request.text for request in accepted) for index in range(11)
    )
    assert percentages == sorted(percentages) and len(set(percentages)) > 3


async def test_a_background_summary_does_not_hold_up_the_turn(agent, model, scratch):
    settings(scratch, model, window=32_000, microcompact=False)
    model.script(held := hold(say("SUMMED UP")), purpose="summary")
    model.script(*reads(scratch, 14), parked := hold(call("Glob", pattern="none")))
    turn = await agent.begin(RULE)
    await parked.reached()
    assert held.arrived.is_set() and agent.seen("compact_started")[0].background
    held.release()
    await until(lambda: agent.seen("compact_progress")[-1].percentage == 95)
    parked.release()
    await turn.result()
    assert "SUMMED UP" in model.last.text and "MARK13!" in model.last.text and "MARK0!" not in model.last.text


async def test_a_server_with_one_slot_gets_no_background_summary(agent, model, scratch):
    model.documents["/v1/models"] = {"data": [{"id": "mock", "owned_by": "llamacpp"}]}
    model.documents["/props"] = {"total_slots": 1}
    settings(scratch, model, microcompact=False)
    model.script(*reads(scratch, 15))
    await agent.run()
    assert {event.background for event in agent.seen("compact_started")} == {False}


async def test_stale_usage_does_not_compact_for_ever(agent, model, scratch):
    settings(scratch, model)
    await talk(agent, model, 2, 2000)
    model.script(say("big", usage={"input": 15_200, "output": 5, "cached": 0}))
    for _ in range(4):
        await agent.run()
    assert states(agent) == ["started", "completed"]


@pytest.mark.parametrize(("then", "compacts"), [("first", True), ("second", False)])
async def test_usage_counts_only_for_the_model_that_reported_it(agent, model, scratch, then, compacts):
    settings(scratch, model)
    scratch.env["ZAGENT_MODEL"] = "first"
    await talk(agent, model, 2, 2000)
    model.script(say("big", usage={"input": 15_200, "output": 5, "cached": 0}))
    await agent.run()
    scratch.env["ZAGENT_MODEL"] = then
    await agent.restart()
    await agent.run()
    assert (model.last.body["model"], bool(states(agent))) == (then, compacts)


async def test_an_impossible_usage_report_is_ignored(agent, model, scratch):
    settings(scratch, model)
    model.always(say("ok", usage={"input": 9_000_000, "output": 5, "cached": 0}))
    for _ in range(3):
        await agent.run()
    assert not states(agent)


async def test_a_fixed_part_that_overfills_the_window_is_named(agent, model, scratch):
    settings(scratch, model, window=8000)
    scratch.write("AGENTS.md", prose(40_000))
    result = await agent.run()
    assert (
        result.status == "failed"
        and "room for 7,000: project instructions" in result.error.message
        and not model.requests
    )


@pytest.mark.parametrize(
    "prompt", ["汉" * 45_000, " " * 1_000_000 + "x", "<|endoftext|>" * 20_000], ids=["han", "spaces", "special"]
)
async def test_a_prompt_too_large_is_refused_with_the_numbers_and_stays_out(agent, model, scratch, prompt):
    settings(scratch, model, window=32_000)
    assert "the 32,000-token window has room for" in (await agent.run(prompt)).error.message
    assert (await agent.run("short")).status == "completed" and len(model.last.raw) < 10_000


async def test_results_and_batches_are_capped_and_the_rest_is_reachable(agent, model, scratch):
    settings(scratch, model)
    scratch.write("line", "x" * 1_000_000 + "NEEDLE" + "y" * 1000)
    model.script(
        calls(*reads(scratch, 20, 10_000)), calls(call("Read", file_path="line"), call("Grep", pattern="NEEDLE"))
    )
    await agent.run()
    assert not model.rejections and all(
        f"MARK{index}!" in result for index, result in enumerate(model.sent()[1].results)
    )
    assert "NEEDLE" in model.last.results[-1]
    entry_id = model.sent()[1].results[0].split("Recall ")[1].split()[0]
    assert prose(10_000, 0).split("\n")[60] in (await agent.use("Recall", entry_id=entry_id)).output


async def test_masked_results_and_arguments_come_back_by_id_and_by_search(agent, model, scratch):
    settings(scratch, model)
    model.script(
        call("Write", file_path="notes", content=f"数据库连接池的大小是十六。\n{prose(3000)}"), *reads(scratch, 14)
    )
    await agent.run()
    assert "连接池" not in model.last.text and model.last.results[1].startswith("[masked: Recall e")
    assert "MARK0!" in (await agent.use("Recall", entry_id=model.last.results[1].split()[-1].rstrip("]"))).output
    assert "大小是十六" in (await agent.use("Recall", query="连接池")).output
    assert "MARK3!" in (await agent.use("Recall", query='MARK3 " OR * (')).output


async def test_commands_sent_during_a_turn_run_at_the_next_step(agent, model, scratch):
    settings(scratch, model, min_retain_rounds=1)
    await talk(agent, model, 2)
    model.script(held := hold(call("Glob", pattern="*")), say("went on"))
    turn = await agent.begin("work")
    await held.reached()
    agent.session.steer("/compact keep the API notes")
    agent.session.steer("/context")
    held.release()
    assert (await turn.result()).text == "went on"
    assert "keep the API notes" in model.sent("summary")[0].text and "/compact" not in model.last.text
    assert "tool schemas" in "".join(event.text for event in agent.seen("text_delta"))


async def test_a_compaction_while_a_tool_waits_leaves_its_call_and_result_together(agent, model, scratch):
    settings(scratch, model, min_retain_rounds=0)
    await talk(agent, model, 2)
    agent.answer = None
    model.script(calls(call("Glob", pattern="*"), call("Bash", command="touch M")))
    turn = await agent.begin("go")
    await agent.wait_for("permission_requested")
    assert [(await agent.session.compact()).state for _ in range(2)] == ["completed", "skipped"]
    agent.answer = "allow"
    await turn.result()
    assert [message["role"] for message in model.last.messages] == ["system", "user", "assistant", "tool", "tool"]


async def test_clear_empties_the_view_and_not_the_log(agent, model):
    await agent.run("old words")
    model.script(held := hold(call("Glob", pattern="*")))
    turn = await agent.begin("more")
    await held.reached()
    agent.session.steer("/clear")
    held.release()
    assert (await turn.result()).status == "completed"
    await agent.run("fresh")
    assert [message["role"] for message in model.last.messages] == ["system", "user"]
    assert any(getattr(entry, "text", "") == "old words" for entry in agent.session.entries)


async def test_the_context_report_adds_up_and_counts_cache_hits(agent, model):
    await talk(agent, model, 3)
    report = await agent.session.context()
    assert (
        sum(report.parts.values()) == report.tokens and {"system", "tools", "user", "assistant"} <= report.parts.keys()
    )
    assert report.threshold == 102_400 and report.cache_stats.last_call_hit
    assert 0 < report.cache_stats.cached_messages < report.cache_stats.total_messages == 7


@pytest.mark.parametrize("seed", range(12))
async def test_whatever_happens_each_request_is_valid_fits_and_has_the_newest_message(agent, model, scratch, seed):
    chance = random.Random(seed)
    window = chance.choice([8000, 12_000, 24_000])
    options = {name: chance.random() < 0.6 for name in ("microcompact", "background")}
    settings(
        scratch,
        model,
        window,
        min_retain_rounds=chance.choice([0, 1, 10]),
        max_attempts=1,
        summary_timeout=0.2,
        **options,
    )
    model.always(lambda _: chance.choice([*BAD_SUMMARIES[:4], say("ok"), say("ok"), say(prose(30_000))]), "summary")
    files = reads(scratch, 4, 300) + [
        call("Read", file_path=str(scratch.write(f"big{size}", prose(size)))) for size in (5000, 90_000)
    ]
    log, plan = b"", random.Random(seed)
    for number in range(12):
        model.script(
            *(
                calls(*plan.choices(files, k=plan.randint(1, 5)), text=prose(plan.choice([0, 3000])))
                for _ in range(plan.randint(0, 5))
            )
        )
        prompt, before = f"prompt {number}\n{prose(plan.choice([0, 0, window // 2]), number)}", len(model.sent())
        assert (await agent.run(prompt)).status == "completed"
        assert all(prompt in request.text for request in model.sent()[before:])
        with anyio.move_on_after(plan.choice([0, 0, 5])):
            await agent.session.compact()
        if plan.random() < 0.2:
            await agent.restart()
        earlier, log = log, agent.history.path.read_bytes()
        assert log.startswith(earlier)
    assert not model.rejections
