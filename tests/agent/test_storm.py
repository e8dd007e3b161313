"""Seeded storms of everything that a client can do, at any moment, in a small window."""

import random
from contextlib import suppress

import anyio
import pytest

from tests.support.long_talks import prose, reads, settings
from tests.support.model_server import Raw, Step, call, calls, delta, fail, say
from zagent_lsp.base.errors import UserError
from zagent_lsp.history.log import read_log
from zagent_lsp.history.view import project

COMMANDS = ["/compact", "/clear", "/context", "/help", "/rewind 1 conversation", "/nosuch"]


def script(model, chance, scratch):
    files = reads(scratch, 6, size=9000)

    def step(_):
        return chance.choice(
            [
                *files,
                calls(*chance.sample(files, 4)),
                call("Write", file_path=f"new{chance.random()}", content=prose(chance.choice([500, 70_000]))),
                Step(prose(chance.choice([100, 60_000])), calls=[("Glob", {"pattern": "*"})]),
                say(prose(chance.choice([100, 9000]))),
                say("done"),
                Raw(chunks=[delta(content="slow "), delta(content="words"), delta("stop")], pause=0.01),
                fail(401, "no"),
            ]
        )

    slow = Raw(chunks=[delta(content="slow "), delta(content="summary"), delta("stop")], pause=0.02)
    model.always(step)
    model.always(lambda _: chance.choice([slow, slow, say(prose(4000)), fail(401, "no")]), purpose="summary")


async def act(session, chance, turns):
    text = chance.choice([*COMMANDS, "more", "again", prose(3000), prose(20_000), prose(30_000)])
    match chance.choice(["run"] * 5 + ["steer"] * 3 + ["withdraw", "cancel", "compact", "context", "rewind"]):
        case "run":
            turns.append(session.start_turn(text))
        case "steer":
            session.steer(text, interrupt=chance.random() < 0.5)
        case "withdraw":
            session.withdraw(session.steer(text, interrupt=True).pending_input_id)
        case "cancel":
            session.cancel()
        case "compact":
            with anyio.move_on_after(chance.choice([0.01, 30])):
                await session.compact()
        case "context":
            await session.context()
        case "rewind" if turns:
            await session.rewind(chance.choice(turns).id, "conversation")


@pytest.mark.parametrize("seed", range(2))
async def test_every_request_is_valid_every_turn_ends_once_and_the_session_stays_usable(
    agent, model, scratch, caplog, seed
):
    chance, turns = random.Random(seed), []
    settings(scratch, model)
    script(model, random.Random(seed), scratch)
    session = await agent.start()
    await agent.run()

    async def client():
        with suppress(UserError):
            await act(session, chance, turns)

    with anyio.fail_after(60):
        async with anyio.create_task_group() as group:
            for _ in range(120):
                group.start_soon(client)
                await anyio.sleep(chance.choice([0, 0, 0.002, 0.01, 0.04]))
            session.cancel()
        results = [await turn.result() for turn in turns]
    model.always(say("fine"))
    assert (await agent.run("last")).error is None
    assert not model.rejections and not caplog.records
    assert agent.seen("turn_completed")[1:-1] == results
    errors = [
        result.error for result in results if result.error and result.error.code in ("internal", "context_overflow")
    ]
    assert not errors, errors[0].message
    settled = agent.seen("turn_steer_drained") + agent.seen("turn_steer_discarded")
    queued = agent.seen("turn_steer_queued")
    assert sorted(event.pending_input_id for event in settled) == sorted(event.pending_input_id for event in queued)
    await agent.close()
    history = agent.history
    assert project(read_log(history.path).entries).messages() == history.view.messages()
