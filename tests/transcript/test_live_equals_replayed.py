"""Whatever happens in a session, a subscriber ends up with the list that the log alone gives.

ZAGENT_FUZZ_ROUNDS makes a longer run.
"""

import logging
import os
import random
from contextlib import suppress

import anyio
import pytest

from tests.support.chat_view import ChatView, as_json
from tests.support.model_server import Step, call, calls, delta, fail, say, stream, until
from zagent_lsp.api.results import AttachedFile, AttachedText
from zagent_lsp.base.errors import UserError
from zagent_lsp.history.log import read_log
from zagent_lsp.ports.access import Answer, QuestionSupport
from zagent_lsp.transcript.fold import Fold

ROUNDS = int(os.environ.get("ZAGENT_FUZZ_ROUNDS", 4))
SETTINGS = """
[[hooks.UserPromptSubmit]]
hooks = [{command = "grep -q secret && exit 2; echo from the hook"}]
[[hooks.PostToolUse]]
matcher = "Write"
hooks = [{command = "exit 1"}]
[context]
min_retain_rounds = 1
"""
COMMANDS = ["/help", "/compact", "/clear", "/undo", "/rewind 1", "/rewind 2 files", "/mode default", "/nope"]
SHELL_COMMANDS = ["!echo one; sleep 0.05; echo two", "!seq 20000; false"]


class Script:
    """The model's side. It runs in the server's threads, so it has its own generator."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def step(self, _):
        chance = self.chance
        words = " ".join(chance.choices(["a", "é😀", "\n", "word"], k=chance.choice([1, 5, 1500])))
        return chance.choice(
            [
                say(f"Done: {words}", chance.choice(["", "hmm"]), pieces=5),
                say("Done."),
                say("Done."),
                *[calls(*(self.call() for _ in range(chance.randint(1, 3))), text=chance.choice(["", words]))] * 4,
                stream(delta(content="withdrawn"), then="drop"),
                fail(chance.choice([500, 401])),
            ]
        )

    def subagent_step(self, _):
        return self.chance.choice([say("Report."), say("Report."), self.call(), call("SendMessage", text="Hello")])

    def call(self):
        chance = self.chance
        name, status = f"{chance.choice('ab')}.txt", chance.choice(["pending", "completed"])
        return chance.choice(
            [
                call("Read", file_path=name),
                call("Write", file_path=f"new{chance.randrange(99)}.txt", content=f"{chance.random()}\n"),
                call("Write", file_path=f"new{chance.randrange(99)}.txt", content="x\n"),
                call("Bash", command="sh -c 'echo one; sleep 0.05; echo two'"),
                call("Bash", cmd="echo an alias"),
                call("TodoWrite", todos=[{"content": "Task", "status": status}]),
                call("Agent", description="help", prompt="Help.", background=chance.random() < 0.4),
                call("AskUserQuestion", questions=[{"question": "Which?", "options": ["a", "b"]}]),
                call("NoSuchTool"),
                Step(calls=[("Read", "{not json")]),
            ]
        )


async def disturb(session, views, chance):
    """What a user may do while a turn runs."""
    while session.active_turn_id:
        await anyio.sleep(chance.random() * 0.08)
        match chance.randrange(12):
            case 0:
                session.cancel()
            case 1 | 2:
                text = chance.choice(["Also this.", "Also that.", "a secret", *COMMANDS])
                session.steer(text, interrupt=chance.random() < 0.3)
            case 3 if queued := views[0].status["queued"]:
                session.withdraw(queued[0]["pendingInputId"])
            case 4 if len(views) < 4:
                views.append(await ChatView.of(session))
            case 5:
                session.choose(mode=chance.choice(["default", "default", "acceptEdits", "plan"]))
            case 6:
                await session.send(chance.choice(SHELL_COMMANDS), typed=True, interrupt=chance.random() < 0.3)


async def act(agent, views, chance):
    session = agent.session
    turn_ids = [item["turnId"] for item in views[0].of_kind("turnEnd")]
    match chance.randrange(14):
        case 0 if turn_ids:
            await session.rewind(chance.choice(turn_ids), chance.choice(["conversation", "files", "both"]))
        case 1:
            await session.undo()
        case 2:
            await session.compact()
        case 3:
            await session.send(chance.choice([*COMMANDS, "a secret"]))
        case 4:
            await session.retry()
        case 5:
            await session.send(chance.choice(SHELL_COMMANDS), typed=True)
        case _:
            attachments = [AttachedFile(agent.scratch.root / "a.txt", (1, 1)), AttachedText("note", "Text.")]
            await session.send("Go on with @b.txt", chance.sample(attachments, chance.randrange(3)))
    await disturb(session, views, chance)


@pytest.mark.parametrize("seed", range(ROUNDS))
async def test_a_live_session_and_its_log_give_the_same_items(agent, model, scratch, quick_retries, caplog, seed):
    chance, script = random.Random(seed), Script(seed)
    scratch.configure(SETTINGS)
    scratch.write("a.txt", "one\n"), scratch.write("b.txt", "two\n")
    model.always(script.step), model.always(script.subagent_step, "subagent")
    agent.support = QuestionSupport(batches=seed % 2 == 0, choices=seed % 2 == 0)
    in_part = Answer("allow", "Mind this.", exclude=tuple(str(scratch.root / f"new{n}.txt") for n in range(50)))
    agent.answer = lambda _: chance.choice(["allow", "allow", "allowTurn", in_part, "deny", None])
    await agent.start()

    for _ in range(2):
        session = agent.session
        views = [await ChatView.of(session)]
        for _ in range(6):
            with suppress(UserError):
                await act(agent, views, chance)
        await until(lambda view=views[0]: not view.status["tasks"])
        assert not agent.app.activity_of(session.id).label

        (log,) = scratch.home.rglob(f"{session.id}.jsonl")
        replayed = as_json([item for item in Fold(scratch.root, read_log(log).entries).slots.items if item])
        for view in views:
            view.fetch_older(session)
            assert view.items == replayed
        await agent.restart()
        resumed = await ChatView.of(agent.session)
        assert resumed.items == replayed
        assert resumed.status == {key: value for key, value in views[0].status.items() if key != "context"}

    assert [record.exc_text or record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
