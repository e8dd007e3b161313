"""Sessions over ACP edit a file that has unsaved text, and are cancelled, undone, loaded again and killed."""

import asyncio
import random
from collections import Counter
from itertools import count, cycle

from tests.soak import holdings
from tests.soak.project import SHARED, SOURCE, check_files, lay_out, users_lines
from tests.soak.replies import RandomModel
from tests.soak.run import MARKS, MODELS, SEED, SETTINGS, STEPS, WINDOW
from tests.support.acp_client import AcpClient, AcpError

pytestmark = MARKS

ACP_STEPS = STEPS // 5


class AcpSoak:
    """ACP's writes have no version, so this user types only between turns and while they are asked something."""

    def __init__(self, scratch, model):
        self.scratch, self.server, self.path = scratch, model, scratch.root / SHARED
        self.chance, self.numbers, self.happened = random.Random(SEED), count(10), Counter()
        self.model, self.client, self.typed = RandomModel(model, random.Random(SEED)), AcpClient(scratch), []
        self.client.otherwise = self.answer

    def text(self):
        text = self.client.unsaved.get(self.path) or self.path.read_text(encoding="utf-8")
        assert users_lines(text) == self.typed, "what the user has typed stays"
        return text

    def type_somewhere(self):
        lines = self.text().splitlines(keepends=True)
        lines.insert(self.chance.randrange(len(lines)), f"user{next(self.numbers)} = 'é'\n")
        self.client.unsaved[self.path], self.typed = "".join(lines), users_lines("".join(lines))
        self.happened["type"] += 1

    def save(self):
        if text := self.client.unsaved.pop(self.path, None):
            self.scratch.write(SHARED, text)

    async def answer(self, question):
        self.chance.choice([self.type_somewhere, self.save, self.text])()
        kind = "reject_once" if "touch refused" in str(question) else "allow_once"
        return next(option["optionId"] for option in question["options"] if option["kind"] == kind)

    async def turn(self, *, kill):
        client = self.client
        self.chance.choice([self.type_somewhere, self.save])()
        prompt = self.chance.choices([f"prompt {next(self.numbers)}", "/undo partial", "/redo partial"], [4, 2, 1])[0]
        running = client.prompt(prompt)
        if kill or self.chance.random() < 0.15:
            await asyncio.wait([running], timeout=self.chance.random() * 0.3)
            client.process.kill() if kill else client.cancel()
        (result,) = await asyncio.gather(running, return_exceptions=True)
        if kill:
            await client.close()
            holdings.remove_drafts(self.scratch.folder)
            await client.start()
            await client.open("session/load", sessionId=client.session_id)
        else:
            assert isinstance(result, dict) or (isinstance(result, AcpError) and "unexpected" not in str(result)), (
                result
            )
        self.happened["kill" if kill else result["stopReason"] if isinstance(result, dict) else "failed"] += 1
        self.text()

    async def round(self, steps, model_name, *, kill):
        client, end = self.client, self.model.steps + steps
        client.unsaved.clear()
        lay_out(self.scratch)
        self.typed = users_lines(SOURCE)
        await client.open()
        await client.set_option("model", model_name)
        while self.model.steps < end:
            await self.turn(kill=False)
        if kill:
            await self.turn(kill=True)
        await client.request("session/close", sessionId=client.session_id)
        self.text()
        check_files(self.scratch)
        self.happened["writes"] += len(client.asked("fs/write_text_file"))
        client.received.clear()
        self.server.requests.clear()


async def test_no_typing_is_lost_and_nothing_leaks(scratch, model):
    soak, samples, model.window = AcpSoak(scratch, model), [], WINDOW
    scratch.configure(SETTINGS)
    models, steps = cycle(MODELS), min(100, ACP_STEPS // 3)
    try:
        await soak.client.start()
        while soak.model.steps < ACP_STEPS // 4:
            await soak.round(steps, next(models), kill=True)
        while soak.model.steps < ACP_STEPS or len(samples) < 2:
            await soak.round(steps, next(models), kill=False)
            samples.append(await holdings.holdings_of(soak.client.process.pid))
            holdings.check_no_litter(scratch)
    finally:
        print(soak.model.steps, "steps over ACP:", dict(soak.happened))
        await soak.client.close()
    holdings.check_no_growth(samples)
    await holdings.check_no_orphan(scratch)
