"""A real Neovim with the plugin and a screen, driven over its RPC as a user would drive it."""

import shutil
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path

import pynvim

PLUGIN = Path(__file__).parents[2] / "editors/nvim"
SERVER = [sys.executable, "-m", "zagent_lsp"]
SETUP = """
local plugin, options = ...
vim.opt.runtimepath:append(plugin)
_G.notices, _G.events, _G.picks, _G.offered = {}, {}, {}, {}
vim.notify = function(message) table.insert(notices, message) end
vim.ui.select = function(items, given, done)
  local wanted = table.remove(picks, 1)
  table.insert(offered, vim.tbl_map(given.format_item or tostring, items))
  for index, label in ipairs(offered[#offered]) do
    if wanted and label:find(wanted, 1, true) then return done(items[index], index) end
  end
  done()
end
vim.api.nvim_create_autocmd("User", { pattern = "Zagent*", callback = function(event)
  events[event.match] = events[event.match] or {}
  table.insert(events[event.match], event.data.payload or event.data)
end })
require("zagent").setup(options)
"""
SCREEN = """
vim.cmd.redraw()
local rows = {}
for row = 1, vim.o.lines do
  local cells = {}
  for column = 1, vim.o.columns do cells[column] = vim.fn.screenstring(row, column) end
  rows[row] = table.concat(cells)
end
return table.concat(rows, "\\n")
"""


class Neovim:
    """An embedded Neovim in a scratch project, with helpers that type keys and wait for the screen."""

    def __init__(self, program, scratch, model):
        self.program, self.scratch, self.model = program, scratch, model
        self.rpc = None

    def launch(self, *arguments):
        # The plugin works in the nearest repository, which must not be one above the scratch folder.
        self.scratch.git("init")
        variables = [f"{name}={value}" for name, value in self.scratch.env.items()]
        command = [shutil.which("env"), "-i", *variables, self.program, "--embed", "-i", "NONE"]
        with chdir(self.scratch.root):
            self.rpc = pynvim.attach("child", argv=[*command, *arguments])
        self.rpc.ui_attach(160, 45, ext_linegrid=True)
        return self

    def start(self, *files, **options):
        self.launch("--clean", *files)
        self.lua(SETUP, str(PLUGIN), {"cmd": SERVER} | options)
        return self

    def close(self):
        """No test may leave a Lua error behind."""
        if self.rpc:
            self.rpc.input("<Esc>")
            messages = self.rpc.command_output("messages")
            with suppress(EOFError):
                self.rpc.quit()
            self.rpc.close()
            assert "stack traceback" not in messages, messages

    def lua(self, code, *arguments):
        assert not self.rpc.api.get_mode()["blocking"], "Neovim waits at a prompt"
        return self.rpc.exec_lua(code, *arguments)

    def command(self, line):
        self.lua("vim.cmd(...)", line)

    def keys(self, keys):
        self.rpc.input(keys)

    def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"{self.screen}\n{self.notices}"
            time.sleep(0.01)
        return value

    def see(self, words):
        self.until(lambda: words in self.screen)

    def see_notification(self, words):
        self.until(lambda: words in self.notices)

    def wait_for(self, state):
        self.until(lambda: self.state["state"] == state)

    def events(self, name):
        return self.lua("return events[...] or {}", f"Zagent{name}")

    def run(self, *steps, prompt="go"):
        """A whole turn. Returns the results of its tool calls, as the model got them."""
        self.model.script(*steps)
        turns, calls = len(self.events("TurnCompleted")), len(self.events("ToolFinished"))
        self.command(f"Zagent ask {prompt}")
        self.until(lambda: len(self.events("TurnCompleted")) > turns)
        self.wait_for("ready")
        assert self.events("TurnCompleted")[-1]["status"] == "completed", self.screen
        return [result["output"] for result in self.events("ToolFinished")[calls:]]

    def answer(self, keys):
        """A key counts only once the question has been up for a moment."""
        self.until(lambda: self.lua("return require('zagent').app().questions:is_seen()"))
        self.keys(keys)

    def pick(self, *labels):
        self.lua("picks = ...", labels)

    def text(self, name):
        name = name if "://" in name else str(self.scratch.root / name)
        lines = next((buffer[:] for buffer in self.rpc.buffers if buffer.name == name), [])
        return "\n".join(lines)

    @property
    def chat(self):
        return self.text("zagent://chat")

    @property
    def draft(self):
        return self.text("zagent://prompt")

    @property
    def screen(self):
        return self.lua(SCREEN)

    @property
    def state(self):
        return self.lua("return require('zagent').state()")

    @property
    def notices(self):
        return "\n".join(self.lua("return _G.notices or {}"))

    @property
    def buffer_and_mode(self):
        """The current buffer and the mode."""
        return tuple(self.lua("return { vim.fn.expand('%:t'), vim.fn.mode() }"))
