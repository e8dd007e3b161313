"""Several sessions work on one file while the user types, reviews and disturbs them, and the server is killed."""

import asyncio
import math
import random
from collections import Counter
from itertools import count

from tests.soak import holdings
from tests.soak.chat import Chat
from tests.soak.project import SHARED
from tests.soak.replies import RandomModel
from tests.soak.run import MARKS, MODELS, SEED, SETTINGS, STEPS, WINDOW
from tests.soak.user import User
from tests.support.lsp_client import PLUGIN
from tests.support.peer import RpcError

pytestmark = MARKS

ANY_TIME = {"type": 12, "save": 5, "keep": 2, "reject": 3}
DURING_A_TURN = ANY_TIME | {"inline": 3, "steer": 2, "interrupt": 1, "cancel": 0.5, "compact": 0.5, "stall": 0.5}
BETWEEN_TURNS = ANY_TIME | {"undo": 15, "redo": 12, "rewind": 5, "reopen": 4}
REFUSALS = (-32602, -32803)
COUNTED_EVENTS = ("compact_boundary", "subagent_spawned", "permission_denied", "file_changed")


class Soak:
    """A round opens one chat for each kind of model, runs turns in them, and closes them."""

    def __init__(self, scratch, model):
        self.chance, self.numbers, self.happened = random.Random(SEED), count(), Counter()
        self.model = RandomModel(model, random.Random(SEED))
        self.user = User(scratch, model, random.Random(SEED))
        self.user.on_transcript = self.on_transcript
        self.user.handlers["zagent/permission/request"] = lambda asked: {
            "decision": "deny" if "touch refused" in str(asked["input"]) else "allow"
        }
        self.chats, self.inline_sessions, self.pending = {}, set(), []
        self.has_questions, self.kill_at = False, math.inf

    async def restart(self, *, has_questions):
        self.has_questions = has_questions
        await self.user.start(PLUGIN | {"questions": has_questions})
        await asyncio.gather(*self.pending, return_exceptions=True)
        self.user.notifications["zagent/event"].clear()
        self.inline_sessions, self.pending = set(), []
        for chat in self.chats.values():
            await chat.ask("session/resume")
            await chat.subscribe()

    async def round(self, steps, *, may_kill):
        user, end = self.user, self.model.steps + steps
        self.kill_at = self.model.steps + self.chance.randrange(steps) if may_kill else math.inf
        user.start_over()
        for name in MODELS:
            session_id = (await user.request("zagent/session/new", model=name))["sessionId"]
            self.chats[session_id] = chat = Chat(user, name, session_id)
            await chat.subscribe()
        while self.model.steps < end:
            await self.turns()
            for _ in range(self.chance.randrange(4)):
                await self.do_one_of(BETWEEN_TURNS)
            await self.finish_pending()
            user.check_buffer()
            assert not user.model.rejections, "every request is valid"
            for chat in self.chats.values():
                chat.check_log()
        await self.close_chats()
        print(self.model.steps, "steps", flush=True)

    async def turns(self):
        chats = self.chance.sample(list(self.chats.values()), self.chance.choice([1, 2, 3]))
        running = [asyncio.create_task(chat.run(f"prompt {next(self.numbers)}")) for chat in chats]
        first_step, actions = self.model.steps, 0
        while (await asyncio.wait(running, timeout=self.chance.random() * 0.04))[1]:
            if self.model.steps > self.kill_at:
                self.happened["kill"], self.kill_at = self.happened["kill"] + 1, math.inf
                self.user.peer.process.kill()
                self.pending += running
                await self.restart(has_questions=not self.has_questions)
                return holdings.remove_drafts(self.user.scratch.folder)
            # The user keeps pace with the steps, so that a slow machine gets the same mix.
            if actions <= 1.5 * (self.model.steps - first_step):
                actions += 1
                await self.do_one_of(DURING_A_TURN)
        return self.happened.update(task.result() for task in running)

    async def do_one_of(self, weights):
        user, chat = self.user, self.chance.choice(list(self.chats.values()))
        (what,) = self.chance.choices(list(weights), weights.values())
        turn_id = self.chance.choice(chat.turn_ids[-3:] or [None])
        self.happened[what] += 1
        match what:
            case "type":
                user.type_somewhere()
            case "save":
                user.save_all()
            case "reopen":
                user.save_all()
                user.shut(SHARED)
            case "stall":
                user.peer.reading.clear()
                await asyncio.sleep(0.1)
                user.peer.reading.set()
            case "inline":
                self.meanwhile(what, user.edit_inline())
            case "keep" | "reject":
                session_id = self.chance.choice([chat.session_id, chat.session_id, *sorted(self.inline_sessions)[:1]])
                self.meanwhile(what, self.review(what, session_id))
            case "steer" | "interrupt":
                await chat.ask("turn/steer", text="and this", interrupt=what == "interrupt")
            case "cancel" | "redo":
                self.meanwhile(what, chat.ask(f"turn/{what}"))
            case "compact":
                self.meanwhile(what, chat.ask("session/compact"))
            case "undo":
                self.meanwhile(what, chat.ask("turn/undo", turnId=turn_id))
            case "rewind":
                scope = self.chance.choice(["conversation", "files", "both"])
                self.meanwhile(what, chat.ask("session/rewind", turnId=turn_id, scope=scope))

    def meanwhile(self, what, answer):
        """The user goes on before the answer comes. It may be a refusal, as when a hunk has changed since."""

        async def wait():
            try:
                result = await answer or {}
            except RpcError as error:
                assert error.code in REFUSALS, error
                return
            self.happened[f"{what} that took effect"] += bool(result.get("files") or result.get("changed"))
            if what == "inline":
                assert result.get("error", {}).get("code") != "internal", result
                self.inline_sessions.add(result["sessionId"])

        self.pending.append(asyncio.create_task(wait()))

    async def finish_pending(self):
        while self.pending:
            await asyncio.wait_for(self.pending.pop(), 60)

    async def review(self, what, session_id):
        files = (await self.user.request("zagent/review/list", sessionId=session_id))["files"]
        # Naming a hunk that holds the user's typing is how they ask for that typing to go.
        ids = [hunk["id"] for file in files for hunk in file["hunks"] if not hunk.get("edited")]
        some = self.chance.sample(ids, min(len(ids), 2)) if self.chance.random() < 0.7 else None
        return await self.user.request(f"zagent/review/{what}", sessionId=session_id, hunkIds=some)

    def on_transcript(self, changed):
        chat = self.chats[changed["sessionId"]]
        if chat.view:
            chat.view.apply(changed)
        added = [change["item"] for change in changed["changes"] if change["op"] == "add"]
        for question in (item for item in added if item["kind"] == "question" and self.has_questions):
            answer = {"optionId": "deny" if "touch refused" in str(question) else "allow"}
            if question.get("canExclude"):
                self.happened["batch"] += 1
                answer["exclude"] = [diff["path"] for diff in question["diffs"][: self.chance.randrange(2)]]
            self.meanwhile("answer", chat.ask("question/answer", questionId=question["id"], **answer))

    async def close_chats(self):
        user = self.user
        for chat in self.chats.values():
            await chat.ask("review/reject")
            await chat.ask("session/close")
        await self.finish_pending()
        for session_id in self.inline_sessions:
            await user.request("zagent/review/reject", sessionId=session_id)
            await user.request("zagent/session/close", sessionId=session_id)
        user.check_buffer()
        user.check_disk()
        for chat in self.chats.values():
            chat.check_closed()
        assert not [warning for warning in user.seen("warning") if "Background work failed" in warning["message"]]
        assert not [result for result in user.seen("tool_finished") if "unexpectedly" in result["output"]]
        self.happened.update({kind: len(user.seen(kind)) for kind in COUNTED_EVENTS})
        self.happened.update(result["toolName"] for result in user.seen("tool_finished") if result.get("diff"))
        self.chats, self.inline_sessions = {}, set()
        user.model.requests.clear()


async def test_the_promises_hold_and_nothing_leaks(scratch, model):
    soak, samples, model.window = Soak(scratch, model), [], WINDOW
    scratch.configure(SETTINGS)
    try:
        await soak.restart(has_questions=False)
        while soak.model.steps < min(500, STEPS // 4):
            await soak.round(min(250, STEPS // 4), may_kill=True)
        # Only a process that lives on can show a leak.
        await soak.restart(has_questions=True)
        while soak.model.steps < STEPS or len(samples) < 2:
            await soak.round(min(250, STEPS // 4), may_kill=False)
            samples.append(await holdings.holdings_of(soak.user.peer.process.pid))
            holdings.check_no_litter(scratch)
            holdings.check_store(scratch)
    finally:
        print(soak.model.steps, "steps:", dict(+soak.happened))
        await soak.user.close()
    holdings.check_no_growth(samples)
    await holdings.check_no_orphan(scratch)
