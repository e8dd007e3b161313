"""How long Neovim is held up while 20,000 deltas stream into the plugin's chat. Needs `nvim` on PATH.

A timer asks for a turn on Neovim's main loop every millisecond, and the longest wait between two turns is the figure.
It covers decoding, the plugin and the redraw, with a screen attached and the user in Insert mode. The model sends the
deltas as fast as it can, and the server joins those that come close together, as it always does.
"""

import shutil
import tempfile
import time
from itertools import cycle, islice

from benchmarks.figure import Figure
from tests.support.model_server import ModelServer, delta, stream
from tests.support.neovim import Neovim
from tests.support.scratch import Scratch

DELTAS = 20_000
TARGET_MS = 16
MARKDOWN = (
    "## A heading\n\nSome **bold** words and `code`, in a sentence that is long enough to wrap in the panel.\n\n"
    "- one item\n- another item\n\n```lua\nlocal function add(a, b)\n  return a + b\nend\n```\n\n"
)
REPLIES = {
    "Markdown": ("content", MARKDOWN),
    "one paragraph": ("content", "many words and no line end at all, "),
    "reasoning": ("reasoning_content", "A thought, and then another one.\n"),
}
WATCH = """
local function cpu()
  local used = vim.uv.getrusage()
  return (used.utime.sec + used.stime.sec) * 1e3 + (used.utime.usec + used.stime.usec) / 1e3
end
local wall_then, cpu_then = vim.uv.hrtime(), cpu()
_G.longest, _G.watch = { 0, 0 }, vim.uv.new_timer()
watch:start(1, 1, vim.schedule_wrap(function()
  local wall_now, cpu_now = vim.uv.hrtime(), cpu()
  longest = { math.max(longest[1], (wall_now - wall_then) / 1e6), math.max(longest[2], cpu_now - cpu_then) }
  wall_then, cpu_then = wall_now, cpu_now
end))
"""


def longest_wait(program: str, field: str, text: str) -> tuple[float, float]:
    """In milliseconds: by the clock, and in Neovim's own CPU time."""
    letters = cycle(text)
    deltas = [delta(**{field: "".join(islice(letters, 5))}) for _ in range(DELTAS)]
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        scratch = Scratch(folder)
        scratch.use_model(model.url)
        nvim = Neovim(program, scratch, model).start()
        try:
            nvim.keys(":Zagent<CR>")
            nvim.wait_for("ready")
            model.script(stream(*deltas, delta("stop", content=" The end."), "[DONE]"))
            nvim.lua(WATCH)
            nvim.keys("go<C-s>")
            while not nvim.lua("return events.ZagentTurnCompleted ~= nil"):
                time.sleep(0.02)
            time.sleep(0.2)
            wall, cpu = nvim.lua("watch:close() return longest")
            assert len(nvim.chat) > DELTAS * 5, "the reply did not reach the chat"
        finally:
            nvim.close()
    return wall, cpu


def measure() -> list[Figure]:
    if not (program := shutil.which("nvim")):
        return [Figure("Neovim: longest block", "not measured: nvim is not on PATH", "")]
    figures = []
    for name, (field, text) in REPLIES.items():
        for clock, value in zip(("", ", CPU time"), longest_wait(program, field, text), strict=True):
            title = f"Neovim: longest block during {DELTAS:,} deltas ({name}{clock})"
            figures.append(Figure(title, round(value, 1), "ms", f"≤ {TARGET_MS}", value <= TARGET_MS))
    return figures
