"""A seeded mix of everything that can happen to a server, checked against the six promises and for leaks.

ZAGENT_SOAK_STEPS=10000 makes the long run, and ZAGENT_SOAK_SEED another one.
"""

import asyncio
import gc
import json
import os
import random
import sys
from collections import Counter
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

import pytest

from tests.support.model_server import Step, call, calls, delta, fail, say, stream, until
from zagent_lsp.agent.handle import Handle

STEPS = int(os.environ.get("ZAGENT_SOAK_STEPS", 400))
SEED = int(os.environ.get("ZAGENT_SOAK_SEED", 1))
WINDOW = 16_000
BOUNDARIES = ("microcompact_boundary", "compact_boundary", "trim", "setup", "rewind", "reset")
SETTINGS = f"""
[context]
window = {WINDOW}
max_attempts = 1
[permissions]
deny = ["Bash(touch ruled*)"]
[mcp_servers.s]
command = '{sys.executable}'
args = ['{Path(__file__).parent / "support/mcp_server.py"}']
"""


class Soak:
    """Runs random actions against one server, and checks the results."""

    def __init__(self, editor):
        self.editor, self.model, self.scratch = editor, editor.model, editor.scratch
        self.chance, self.replies, self.numbers = random.Random(SEED), random.Random(SEED), count()
        self.steps, self.typed, self.prompts, self.log, self.happened = 0, [], [], b"", Counter()

    def one_call(self):
        number = next(self.numbers)
        return self.replies.choice(
            [call("Read", file_path="long")] * 6
            + [call("Edit", file_path="shared", old_string="ANCHOR", new_string=f"agent{number}\nANCHOR")] * 2
            + [call("Bash", command=f"touch {why}{number}") for why in ("ruled", "refused")]
            + [call("Bash", command=f"sleep 0.0{number % 9}; seq {number % 3000}", run_in_background=number % 4 == 0)]
            + [
                call("Grep", pattern="ANCHOR"),
                call("Recall", query="prompt"),
                call("mcp__s__add", a=1, b=2),
                call("Nothing"),
            ]
            + [call("mcp__s__die")] * (number % 20 == 0)
        )

    def reply(self, request):
        self.steps += 1
        odds = self.replies.random()
        if odds < 0.03:
            return self.replies.choice(
                [fail(503, headers={"Retry-After": "0"}), fail(401), stream(delta(content="cut"), then="drop")]
            )
        if odds < (0.2 if request.purpose == "turn" else 0.5):
            return say("An answer. " * self.replies.choice([1, 200]))
        if odds < 0.24:
            return call("Agent", description="d", prompt="p", background=odds < 0.22)
        return calls(*(self.one_call() for _ in range(self.replies.choice([1, 1, 1, 4]))))

    async def start(self):
        editor = self.editor
        editor.notifications["zagent/event"].clear()
        await editor.start()
        editor.open("shared")
        self.typed = [line for line in self.typed if line in editor.text("shared")]
        await editor.ask("session/resume")

    async def turn(self, *, may_kill):
        editor, prompt = self.editor, f"prompt {next(self.numbers)}"
        await editor.session()
        running = asyncio.ensure_future(editor.run(prompt))
        while not (await asyncio.wait([running], timeout=self.chance.random() * 0.08))[0]:
            what = self.chance.choices(
                ["type", "steer", "interrupt", "cancel", "compact", "deafness", "kill"],
                [10, 2, 1, 1, 1, 1, 0.5 * may_kill],
            )[0]
            self.happened[what] += 1
            if what == "kill":
                editor.process.kill()
                running.cancel()
                await editor.close()
                return await self.start()
            await self.disturb(what)
        result = running.result()
        assert result.get("error", {}).get("code") in (None, "auth", "repeated_failure"), result
        self.prompts.append(prompt)
        self.happened[result["status"]] += 1
        if self.chance.random() < 0.05:
            await editor.ask("session/rewind", turnId=result["turnId"], scope="conversation")
        return None

    async def disturb(self, what):
        editor = self.editor
        if what == "type":
            self.typed.append(f"user{next(self.numbers)};")
            editor.type("shared", self.typed[-1], 0)
        elif what in ("steer", "interrupt"):
            await editor.ask("turn/steer", text="and this", interrupt=what == "interrupt")
        elif what == "deafness":
            editor.process.stdout._transport.pause_reading()
            await asyncio.sleep(0.1)
            editor.process.stdout._transport.resume_reading()
        else:
            await editor.ask("turn/cancel" if what == "cancel" else "session/compact")

    def check_turn(self):
        (path,) = self.scratch.home.rglob(f"{self.editor.session_id}.jsonl")
        earlier, self.log = self.log, path.read_bytes()
        assert self.log.startswith(earlier) and all(f'"{prompt}"'.encode() in self.log for prompt in self.prompts), (
            "nothing said is lost"
        )
        assert not self.model.rejections, "every request is valid"
        assert all(self.editor.text("shared").count(line) == 1 for line in self.typed), "the user's text wins"
        assert sorted(os.listdir(self.scratch.root)) == ["long", "shared"], "nothing runs unasked"

    async def check_session(self):
        """Closes it, and opens the next."""
        editor = self.editor
        await editor.ask("session/close")
        events = [event for event in editor.notifications["zagent/event"] if event["sessionId"] == editor.session_id]
        turns = [
            (event["type"], event["turnId"]) for event in events if event["type"] in ("turn_started", "turn_completed")
        ]
        assert [event["sequenceNumber"] for event in events] == list(range(1, len(events) + 1))
        assert turns == [(kind, turn) for _, turn in turns[::2] for kind in ("turn_started", "turn_completed")], (
            "each turn ends once"
        )
        assert not [warning for warning in editor.seen("warning") if "Background work failed" in warning["message"]]
        assert not [result for result in editor.seen("tool_finished") if "unexpectedly" in result["output"]]
        entries = [json.loads(line) for line in self.log.splitlines() if line.endswith(b"}")]
        boundaries = sum(entry["type"] in BOUNDARIES for entry in entries)
        assert sum(not b.raw.startswith(a.raw[:-2]) for a, b in pairwise(self.model.sent())) <= boundaries, (
            "the prefix is stable"
        )
        self.happened.update(
            event["type"]
            for event in events
            if event["type"] in ("compact_boundary", "subagent_spawned", "permission_denied")
        )
        for kept in (self.model.requests, editor.requests, self.prompts, *editor.notifications.values()):
            kept.clear()
        editor.session_id, self.log, self.typed = None, b"", []
        editor.type("shared", "\nANCHOR\n", 0, len(editor.text("shared")))

    async def holdings(self):
        """With no session open. The one child is the watchdog."""
        process = Path(f"/proc/{self.editor.process.pid}")

        def children():
            with suppress(OSError):
                return [pid for listing in process.glob("task/*/children") for pid in listing.read_text().split()]

        def descriptors():
            with suppress(FileNotFoundError):
                return sorted(map(os.readlink, (process / "fd").iterdir()))

        await until(lambda: len(children() or "xx") <= 1)
        # The pipes of a child that has just ended close a moment later.
        earlier, files = None, descriptors()
        while files is None or files != earlier:
            await asyncio.sleep(0.3)
            earlier, files = files, descriptors()
        sockets = sum(target.startswith("socket") for target in files)
        memory = int((process / "status").read_text().split("VmRSS:")[1].split()[0]) // 1024
        return {"descriptors": len(files) - sockets, "sockets": sockets, "MiB": memory}


@pytest.mark.timeout(180 + STEPS)
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_the_promises_hold_and_nothing_leaks(editor, model, scratch):
    soak, model.window = Soak(editor), WINDOW
    scratch.configure(SETTINGS)
    scratch.write("long", "a line of some length, to fill the window\n" * 120), scratch.write("shared", "\nANCHOR\n")
    editor.handlers["zagent/permission/request"] = lambda asked: {
        "decision": "deny" if "refused" in str(asked["input"]) else "allow"
    }
    for purpose in ("turn", "subagent"):
        model.always(soak.reply, purpose)
    model.always(
        lambda _: soak.replies.choice([say("A summary."), say("A summary."), fail(500), Step("cut", finish="length")]),
        "summary",
    )
    await soak.start()
    holdings = []
    while soak.steps < STEPS:
        session_ends = soak.steps + min(250, STEPS // 4)
        while soak.steps < session_ends:
            await soak.turn(may_kill=soak.steps < STEPS // 4)
            soak.check_turn()
        await soak.check_session()
        if soak.steps > STEPS // 3:
            holdings.append(await soak.holdings())
    first, last = holdings[0], holdings[-1]
    print(soak.steps, "steps;", dict(soak.happened), first, last)
    assert last["descriptors"] == first["descriptors"] and last["sockets"] < 20 and last["MiB"] < first["MiB"] + 20


@pytest.fixture
def only_explicit_collections():
    gc.disable()
    yield
    gc.enable()


async def test_a_closed_session_leaves_no_task_and_no_object(agent, model, scratch, only_explicit_collections):
    def living():
        return sum(type(alive) is Handle and alive.cwd == scratch.root for alive in gc.get_objects())

    scratch.configure('mode = "bypassPermissions"')
    await agent.use("Agent", description="d", prompt="p")
    await until(lambda: living() == 1)
    await agent.app.close_session(agent.session.id)
    agent.session = None
    await until(lambda: not living())
    before = len(asyncio.all_tasks())
    model.script(
        calls(
            call("Agent", description="d", prompt="p", background=True),
            call("Bash", command="sleep 60", run_in_background=True),
        )
    )
    await agent.run()
    await agent.app.close_session(agent.session.id)
    agent.session = None
    await until(lambda: not living() and len(asyncio.all_tasks()) <= before)
