"""Views in which what the model has yet to answer is itself too large. None may leave a session stuck."""

import dataclasses

import anyio
import pytest

from tests.support.long_talks import prose, reads, settings, talk
from tests.support.model_server import Step, call, fail, hold, say
from zagent_lsp.config.settings import ContextSettings
from zagent_lsp.context.budget import Budget
from zagent_lsp.context.meter import TokenMeter
from zagent_lsp.history.entries import UserEntry
from zagent_lsp.history.view import View
from zagent_lsp.ports.model import Limits


async def test_a_call_larger_than_the_window_is_masked_and_its_result_still_seen(agent, model, scratch):
    settings(scratch, model)
    model.script(call("Write", file_path="big.txt", content=prose(100_000)))
    assert (await agent.run("write it")).status == "completed"
    assert not model.rejections and not model.sent("summary")
    assert "big.txt" in model.last.results[0] and "write it" in model.last.text


@pytest.mark.parametrize("field", ["text", "reasoning"])
async def test_a_reply_larger_than_the_window_is_summarised(agent, model, scratch, field):
    settings(scratch, model)
    model.script(Step(calls=[("Glob", {"pattern": "*"})], **{field: prose(100_000)}))
    assert (await agent.run("look around")).status == "completed"
    assert not model.rejections and "look around" in model.last.text


@pytest.mark.parametrize("beyond", [-30, 3000])
async def test_prompts_that_got_no_answer_do_not_pile_up_past_the_window(agent, model, scratch, beyond):
    settings(scratch, model)
    await talk(agent, model, 2)
    model.script(fail(401, "no"))
    assert (await agent.run("a" * 18_000)).status == "failed"
    second = "b" * (
        3 * (agent.parts.models.budget.ceiling - (await agent.parts.engine.measure()).fixed + beyond) - 18_000
    )
    assert (await agent.run(second)).status == "completed"
    assert not model.rejections and model.last.messages[-1]["content"] == second


async def test_a_prompt_that_the_real_window_cannot_take_is_named_and_the_next_one_works(agent, model, scratch):
    settings(scratch, model, window=128_000, served=16_000)
    error = (await agent.run(prose(100_000))).error
    assert error.code == "context_overflow" and "16,000-token window" in error.message
    assert (await agent.run("never mind")).status == "completed"
    assert len(model.rejections) == 1


@pytest.mark.parametrize("answered", [False, True])
async def test_shortening_the_instructions_that_overfill_the_window_is_the_fix(agent, model, scratch, answered):
    scratch.write("AGENTS.md", prose(80_000))
    if answered:
        await agent.run()
    settings(scratch, model, window=16_000 if answered else 128_000, served=16_000)
    assert "Shorten the project's instructions" in (await agent.run()).error.message
    scratch.write("AGENTS.md", "One rule.")
    assert (await agent.run()).status == "completed" and model.last.text.count("One rule.") == 1


async def test_instructions_that_fit_once_can_be_edited(agent, model, scratch):
    settings(scratch, model)
    for rule in ("Old rule.", "New rule."):
        scratch.write("AGENTS.md", f"{rule}\n{prose(19_000)}")
        assert (await agent.run()).status == "completed"
    assert model.last.text.count(" rule.") == model.last.text.count("New rule.") == 1 and not model.rejections


async def test_catalogues_shrink_for_a_smaller_model(agent, model, scratch):
    scratch.configure("[models.small]\nwindow = 8000")
    for number in range(150):
        scratch.write(f".zagent/skills/s{number}/SKILL.md", f"---\ndescription: {'Filler ' * 16}\n---\n")
    await agent.run()
    await agent.run("/model small")
    assert (await agent.run()).status == "completed" and "150 skills" in model.last.text


async def test_a_prompt_that_was_admitted_fits_beside_what_is_carried(agent, model, scratch):
    settings(scratch, model)
    model.reports_usage = False
    model.always(say(prose(6000)), purpose="summary")
    for index in range(6):
        await agent.run(prose(5000, index))
    report = await agent.session.context()
    await agent.session.compact()
    fixed = (await agent.parts.engine.measure()).fixed
    prompt = "x" * 3 * (int((report.window - 2000) * 0.95) - fixed - 20)
    assert (await agent.run(prompt)).status == "completed"
    assert not model.rejections and model.last.messages[-1]["content"] == prompt


async def test_a_summary_request_shrinks_at_a_rejection_in_any_wording(agent, model, scratch):
    await talk(agent, model, 14, size=12_000)
    model.always(lambda request: fail(400, "nope") if len(request.raw) > 16_000 else say("brief"), purpose="summary")
    assert (await agent.session.compact()).state == "completed"
    sizes = [len(request.raw) for request in model.sent("summary") if len(request.raw) > 16_000]
    assert sizes == sorted(set(sizes), reverse=True)


async def test_a_window_that_a_summary_request_reveals_is_learnt(agent, model, scratch):
    await talk(agent, model, 14, size=12_000)
    model.window = 9000
    result = await agent.session.compact()
    assert result.state == "completed" and result.true_post_compact_token_count < 9000
    assert (await agent.run()).status == "completed" and len(model.rejections) == 1


@pytest.mark.parametrize(
    "wording",
    [
        "`inputs` tokens + `max_new_tokens` must be <= 16000. Given: 17000 `inputs` tokens and 20 `max_new_tokens`",
        "The prompt is too long: shorten it, or max_tokens must be lower",
    ],
)
async def test_an_overflow_that_speaks_of_the_output_limit_is_survived(agent, model, scratch, wording):
    model.script(*reads(scratch, 10), fail(422, wording))
    assert (await agent.run()).status == "completed"
    assert len(model.last.raw) < len(model.sent()[-2].raw)


async def test_a_view_that_grows_while_it_is_counted_is_measured_as_it_ends_up():
    view, loop_token = View([UserEntry("x" * 100_000, id="e1")]), anyio.lowlevel.current_token()

    class Tokenizer:
        exact = True

        def count(self, text):
            if len(text) == 100_000:
                anyio.from_thread.run_sync(view.apply, UserEntry("more", id="e2"), token=loop_token)
            return 1

    count = await TokenMeter(Tokenizer()).measure(view, (), Budget.of(ContextSettings(), Limits(), None))
    assert len(count.sizes) == len(view.items) == 2


async def test_compactions_that_the_user_asks_for_do_not_use_up_those_that_a_step_needs(agent, model, scratch):
    settings(scratch, model, max_attempts=1, background=False)
    await talk(agent, model, 4)
    model.script(first := hold(fail(401, "no")), fail(401, "no"), purpose="summary")
    model.script(Step(prose(100_000), calls=[("Glob", {"pattern": "*"})]))
    async with anyio.create_task_group() as group:
        group.start_soon(agent.session.compact)
        group.start_soon(agent.session.compact)
        await first.reached()
        turn = await agent.begin("go")
        await agent.wait_for("tool_finished")
        first.release()
    assert (await turn.result()).status == "completed" and not model.rejections


async def test_a_provider_that_counts_more_than_we_do_overflows_once(agent, model, scratch):
    steps, overflows = iter(reads(scratch, 20, size=10_000)), []

    def answer(request):
        if (tokens := len(request.raw) // 2) > 20_000:
            overflows.append(tokens)
            return fail(400, f"prompt is too long: {tokens} tokens > 24000 maximum")
        return dataclasses.replace(next(steps, say("done")), usage={"input": tokens, "output": 20, "cached": 0})

    scratch.configure("[context]\nmax_output_tokens = 4000")
    model.always(answer)
    assert (await agent.run()).status == "completed" and len(overflows) == 1
