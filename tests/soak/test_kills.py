"""Commands and patches wreck a project, and undo, redo and reject take it back and forth exactly, across kills too."""

import asyncio
import random
from collections import Counter

from tests.soak import holdings
from tests.soak.run import MARKS, SEED, STEPS
from tests.soak.user import User
from tests.support.model_server import call, until
from tests.support.trees import state_of

pytestmark = MARKS

COUNT = 24
CONTENTS = (b"one\ntwo\n", b"\xef\xbb\xbfone\r\ntwo\r\n", b"one\ncaf\xe9", bytes(range(256)), b"one\r\ntwo\nthree\r")
COMMANDS = (
    "rm {name}",
    "mv {name} {name}.moved",
    "echo new > {name}",
    # An open file is written by its editor, which would not bring mixed line ends back at a redo.
    "tail -n 1 {name} >> {name}",
    "chmod 755 {name}",
    "tr -d '\\r' < {name} > {name}.new && mv {name}.new {name}",
    "echo more >> {name} && chmod 444 {name}",
    "ln -sf elsewhere {name}",
    "mkdir {name}.d && cp {name} {name}.d/copy",
)
PATCHES = ("Delete File: {name}", "Update File: {name}\n-one\n+1", "Update File: {name}\n*** Move to: {name}.moved")
PLANS = (
    ["turn/undo", "turn/redo", "review/reject", "turn/redo", "turn/undo killed"],
    ["snapshot killed"],
    ["turn/undo", "turn/redo killed", "turn/undo"],
    ["review/reject killed", "turn/undo"],
)


def files_of(root):
    """Folders are not recorded, so an empty one may stay."""
    return {name: state for name, state in state_of(root).items() if not (root / name).is_dir()}


class Wrecker:
    def __init__(self, scratch, model):
        self.scratch, self.model, self.chance = scratch, model, random.Random(SEED)
        self.user, self.happened = User(scratch, model, self.chance), Counter()

    def lay_out(self):
        """Returns the steps of a turn that changes every file."""
        for uri in list(self.user.buffers):
            self.user.shut(uri)
        for name in files_of(self.scratch.root):
            (self.scratch.root / name).unlink()
        commands, patches = [], []
        for number in range(COUNT):
            name, content = f"folder{number % 3}/f{self.chance.getrandbits(24)}", self.chance.choice(CONTENTS)
            self.scratch.write(name, content + name.encode() + b"\r\n" * content.endswith(b"\r\n"))
            if content in CONTENTS[:2] and self.chance.random() < 0.5:
                self.user.open(name)
            if content in CONTENTS[:2] and self.chance.random() < 0.3:
                patches.append("*** " + self.chance.choice(PATCHES).format(name=name))
            else:
                commands.append(self.chance.choice(COMMANDS).format(name=name))
        patch = "\n".join(["*** Begin Patch", *patches, "*** Add File: added\n+text", "*** End Patch"])
        return [call("apply_patch", input=patch), call("Bash", command="; ".join([*commands, "echo finished"]))]

    async def kill_at(self, event, running):
        """A random moment after the next such event. Says whether the request was cut off."""
        user, known = self.user, len(self.user.seen(event)) + self.chance.randrange(8) * (event == "file_changed")
        await until(lambda: len(user.seen(event)) > known or running.done())
        await asyncio.sleep(self.chance.random() * 0.004)
        user.peer.process.kill()
        (answer,) = await asyncio.gather(running, return_exceptions=True)
        await holdings.check_no_orphan(self.scratch)
        holdings.remove_drafts(self.scratch.home)
        await user.start()
        await user.ask("session/resume")
        return isinstance(answer, ConnectionError)

    async def take_back(self, method, wanted, *, killed):
        """After a kill the user asks again, if there is anything left to do."""
        user = self.user
        running = user.request(f"zagent/{method}", sessionId=user.session_id)
        if killed:
            self.happened[f"kill in {method}"] += await self.kill_at("file_changed", running)
            running = user.request(f"zagent/{method}", sessionId=user.session_id)
        (outcome,) = await asyncio.gather(running, return_exceptions=True)
        user.save_all()
        assert files_of(self.scratch.root).items() ^ wanted.items() == set(), f"{method} is exact"
        assert (killed and "There is nothing to" in str(outcome)) or outcome["conflicts"] == []
        self.happened[method] += 1

    async def episode(self, plan):
        user, root = self.user, self.scratch.root
        self.model.script(*self.lay_out())
        before = files_of(root)
        await user.session(model="gpt-5", mode="bypassPermissions")
        running = user.request("zagent/turn/run", sessionId=user.session_id, text="Wreck it")
        if plan == ["snapshot killed"]:
            self.happened["kill in snapshot"] += await self.kill_at("tool_output", running)
            after, outcome = files_of(root), await user.ask("turn/undo")
            user.save_all()
            left = {name: state for name, state in files_of(root).items() if before.get(name) != state}
            assert left.items() <= after.items(), "an undo writes only what was there before"
            is_named = any("cut off" in gap for gap in outcome["notCovered"])
            assert files_of(root) == before or is_named, "what an undo cannot cover is named"
        else:
            assert (await running)["status"] == "completed"
            assert not [result for result in user.seen("tool_finished") if result["isError"]]
            after = files_of(root)
            for action in plan:
                method = action.removesuffix(" killed")
                await self.take_back(method, after if method == "turn/redo" else before, killed=method != action)
        await user.ask("session/close")
        holdings.check_no_litter(self.scratch)
        user.notifications["zagent/event"].clear()
        self.model.requests.clear()


async def test_undo_is_exact_whenever_the_server_is_killed(scratch, model):
    wrecker = Wrecker(scratch, model)
    try:
        await wrecker.user.start()
        for number in range(max(2, STEPS // 100)):
            await wrecker.episode(PLANS[number % len(PLANS)])
    finally:
        print(dict(wrecker.happened))
        await wrecker.user.close()
