"""Ways to fill a small window."""

import json
import random

from tests.support.model_server import call, say

WORDS = "alpha beta gamma delta epsilon zeta theta kappa lambda omega".split()


def prose(size, seed=0):
    chance = random.Random(seed)
    return "\n".join(" ".join(chance.choices(WORDS, k=12)) for _ in range(size // 70))


def settings(scratch, model, window=16_000, served=None, **more):
    model.window = served or window
    scratch.configure(
        "[context]\n" + "\n".join(f"{key} = {json.dumps(value)}" for key, value in {"window": window, **more}.items())
    )


def reads(scratch, count, size=4000):
    for index in range(count):
        scratch.write(f"f{index}", f"MARK{index}!\n{prose(size, index)}")
    return [call("Read", file_path=f"f{index}") for index in range(count)]


async def talk(agent, model, rounds, size=3000):
    for index in range(rounds):
        model.script(say(f"answer {index} {prose(size, index)}"))
        assert (await agent.run(f"question {index}")).status == "completed"
