"""The set-ups in docs/neovim.md, run as they are written, and the help file against the code."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.neovim import PLUGIN
from tests.support.terminal import with_server_on_path

pytestmark = pytest.mark.xdist_group("editors")

PACK, LAZY, BY_PATH, OPTIONS, STATUS = re.findall(
    r"```lua\n(.*?)```", (Path(__file__).parents[2] / "docs/neovim.md").read_text(), re.DOTALL
)
AS_LAZY_CALLS_IT = f"""
local spec = (function() {LAZY} end)()
vim.api.nvim_create_autocmd("VimEnter", {{ callback = function()
  spec.config({{ dir = spec.url }}, spec.opts)
end }})
"""


@pytest.mark.parametrize("setup", [PACK + OPTIONS + STATUS, AS_LAZY_CALLS_IT, BY_PATH], ids=["pack", "lazy", "path"])
def test_a_documented_set_up_gives_the_command_help_and_health(nvim, scratch, setup):
    clone = scratch.folder / "zagent-lsp"
    shutil.copytree(PLUGIN, clone / "editors/nvim")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        scratch.git("-C", str(clone), *arguments)
    scratch.write(scratch.home / ".config/nvim/init.lua", setup.replace("/path/to/zagent-lsp", str(clone)))
    scratch.env = with_server_on_path(scratch.env)
    nvim.launch("--cmd", "set cmdheight=12 | lua vim.fn.confirm = function() return 1 end")

    nvim.until(lambda: nvim.lua("return vim.v.vim_did_enter") == 1)
    nvim.command("Zagent ask hello")
    nvim.until(lambda: "done" in nvim.chat)
    nvim.command("help zagent-keys")
    assert nvim.buffer_and_mode[0] == "zagent.txt"
    nvim.command("checkhealth zagent")
    nvim.until(lambda: "finds no problem" in nvim.text("health://"))
    assert "WARNING" not in nvim.text("health://")


def test_the_help_names_every_subcommand_option_key_and_highlight(nvim):
    nvim.start().lua("require('zagent').app()")
    words = (PLUGIN / "doc/zagent.txt").read_text()
    for name in nvim.lua("return vim.fn.getcompletion('Zagent ', 'cmdline')"):
        assert re.search(rf"^:\S*Zagent\S* {name}\b", words, re.MULTILINE), name
        assert nvim.lua("return require('zagent.actions')[...] ~= nil", name)
    for name in nvim.lua("return vim.tbl_keys((require('zagent').config()))"):
        assert f"\n{name}\t" in words
    for name, key in nvim.lua("return require('zagent').config().keys").items():
        assert re.search(rf"\n  {name}\t+{re.escape(key)}\t", words), name
    assert all(name in words for name in nvim.lua("return vim.fn.getcompletion('Zagent', 'highlight')"))
