"""How long code actions and hover take while a turn streams into the chat file."""

import asyncio
import statistics
import tempfile
import time

from benchmarks.figure import Figure
from tests.support import wires
from tests.support.lsp_client import Editor
from tests.support.model_server import ModelServer, call, delta, hold, stream
from tests.support.plain_user import PlainUser
from tests.support.scratch import Scratch

TARGET_MS = 10
DELTAS, LINES, TURNS = 20_000, 5000, 8
PAUSE_SECONDS = 0.005
MIDDLE = {"line": LINES // 2, "character": 0}


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        scratch = Scratch(folder)
        scratch.use_model(model.url)
        timings = asyncio.run(_time_requests(scratch, model))
    figures = []
    for name, seconds in timings.items():
        for which, value in (("median", statistics.median(seconds)), ("p95", statistics.quantiles(seconds, n=20)[-1])):
            label = f"{name} while {DELTAS:,} deltas stream in, {which}"
            figures.append(Figure(label, round(value * 1000, 1), "ms", f"≤ {TARGET_MS}", value * 1000 <= TARGET_MS))
    return figures


async def _time_requests(scratch: Scratch, model: ModelServer) -> dict[str, list[float]]:
    editor = await Editor(scratch, model).start(None)
    try:
        user = await _user_with_an_edited_file(editor)
        where = {"range": {"start": MIDDLE, "end": MIDDLE | {"character": 9}}, "context": {"diagnostics": []}}
        requests = {"Code actions": ("codeAction", where), "Hover": ("hover", {"position": MIDDLE})}
        timings: dict[str, list[float]] = {name: [] for name in requests}
        # Encoded beforehand, or the model's thread would hold up the client that does the timing.
        burst = wires.event(delta(content="word ")) * DELTAS
        for _ in range(TURNS):
            model.script(held := hold(stream(burst, delta("stop"), "[DONE]")))
            turn = asyncio.ensure_future(user.turn("Talk"))
            await held.reached()
            held.release()
            while not turn.done():
                for name, (method, params) in requests.items():
                    began = time.perf_counter()
                    assert await user.request(method, "big.py", **params)
                    timings[name].append(time.perf_counter() - began)
                    await asyncio.sleep(PAUSE_SECONDS)
            assert turn.result()["status"] == "completed"
        return timings
    finally:
        await editor.close()


async def _user_with_an_edited_file(editor: Editor) -> PlainUser:
    """The agent has written the middle line, so both requests have something to say about it."""
    editor.scratch.configure("[context]\nwindow = 1000000")
    editor.scratch.write("big.py", "".join(f"value_{number} = {number}\n" for number in range(LINES)))
    editor.open("big.py")
    edit = call("Edit", file_path="big.py", old_string=f"value_{LINES // 2} =", new_string="middle =")
    editor.model.script(call("Read", file_path="big.py", offset=LINES // 2, limit=5), edit)
    user = await PlainUser(editor).open_chat()
    await user.turn("Rename it")
    return user
