"""A provider rejects the view: in each wording that is known, in none, and for reasons other than its size."""

import json

import pytest

from tests.support.long_talks import prose, reads, talk
from tests.support.model_server import Raw, delta, fail, hold, say, stream

pytestmark = pytest.mark.usefixtures("quick_retries")
WINDOW = 12_000
LENGTH = "This model's maximum context length is {w} tokens"
NAMING_THE_WINDOW = [
    "Input tokens exceed the configured limit of {w} tokens. Your messages resulted in {n} tokens.",
    "prompt is too long: {n} tokens > {w} maximum",
    "input length and `max_tokens` exceed context limit: {n} + 1000 > {w}, decrease input length or `max_tokens`",
    LENGTH + ". However, you requested {n} tokens ({n} in the messages, 1000 in the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: 1000. " + LENGTH + " and your request has {n} input tokens.",
    LENGTH + ". However, you requested 1000 output tokens and your prompt contains at least 11001 input tokens.",
    "This endpoint's maximum context length is {w} tokens. However, you requested about {n} tokens (9000 of text "
    "input, 2000 of tool input, 1000 in the output).",
    "request ({n} tokens) exceeds the available context size ({w} tokens), try increasing it",
    "The input token count ({n}) exceeds the maximum number of tokens allowed ({w}).",
]
NAMING_NONE = [
    fail(413, "Prompt is too long"),
    fail(400, {"error": {"code": "1261", "message": "Prompt exceeds max length"}}),
    Raw(body={"error": "Context size has been exceeded"}),
    stream(delta("model_context_window_exceeded")),
]
UNKNOWN = [fail(400, "nope"), Raw(413, b"<html>413</html>"), stream("[DONE]")]


def serve(model, rejection, steps=()):
    """Returns the bodies of the turn's requests that were too large."""
    steps, rejected = iter(steps), set()

    def answer(request):
        if (tokens := len(request.raw) // 4) <= WINDOW:
            return next(steps, say("done")) if request.purpose == "turn" else say("brief")
        if request.purpose == "turn":
            rejected.add(request.raw)
        return fail(400, rejection.format(w=WINDOW, n=tokens)) if isinstance(rejection, str) else rejection

    model.always(answer), model.always(answer, "summary")
    return rejected


@pytest.mark.parametrize("rejection", NAMING_THE_WINDOW + NAMING_NONE, ids=range(13))
async def test_a_known_wording_overflows_once(agent, model, scratch, rejection):
    scratch.configure("[context]\nmax_output_tokens = 1000")
    rejected = serve(model, rejection, reads(scratch, 20))
    assert (await agent.run()).status == "completed" and len(rejected) == 1
    assert ((await agent.session.context()).window == WINDOW) == isinstance(rejection, str)


@pytest.mark.parametrize(("count", "size"), [(40, 4000), (8, 70_000)])
@pytest.mark.parametrize("rejection", UNKNOWN, ids=range(3))
async def test_an_unknown_wording_is_retried_smaller_and_teaches_no_window(
    agent, model, scratch, rejection, count, size
):
    rejected = serve(model, rejection, reads(scratch, count, size))
    assert (await agent.run("Never add a dependency.")).status == "completed"
    assert rejected and "Never add a dependency." in model.last.text
    assert (await agent.session.context()).window == 128_000


async def test_the_smaller_try_is_smaller_where_the_users_own_messages_fill_the_view(agent, model):
    serve(model, UNKNOWN[0])
    assert {(await agent.run(prose(7000, seed))).status for seed in range(8)} == {"completed"}
    assert agent.seen("compact_completed")[0].pre_compact_token_count < 2 * WINDOW


async def test_there_is_one_smaller_try(agent, model):
    await talk(agent, model, 3, 9000)
    model.always(UNKNOWN[0])
    assert (await agent.run()).status == "failed" and len(model.sent()) == 3 + 2


@pytest.mark.parametrize(
    ("rejection", "tries_a_summary"),
    [
        *((error, True) for error in UNKNOWN),
        (fail(400, "mokc is not a valid model ID"), False),
        (fail(400, json.dumps({"code": "content_filter"})), False),
    ],
    ids=range(5),
)
async def test_a_server_that_rejects_everything_costs_no_conversation(agent, model, rejection, tries_a_summary):
    await talk(agent, model, 4, 9000)
    before = model.last
    model.always(rejection), model.always(rejection, "summary")
    assert (await agent.run()).status == "failed" and bool(model.sent("summary")) == tries_a_summary
    model.always(say("back"))
    await agent.run()
    assert model.last.raw.startswith(before.raw[:-2])


async def test_a_cancelled_try_costs_no_conversation(agent, model):
    await talk(agent, model, 4, 9000)
    model.script(UNKNOWN[0])
    model.script(held := hold(), purpose="summary")
    turn = await agent.begin("go")
    await held.reached()
    agent.session.cancel_compaction(agent.seen("compact_started")[0].compaction_id)
    assert (await turn.result()).status == "failed" and not agent.seen("compact_boundary")
