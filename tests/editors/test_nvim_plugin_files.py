"""The agent's edits in real Neovim: no keystroke is lost, and no byte changes that was not meant to."""

import os
import random
import time

import pytest

from tests.support.model_server import call, calls, hold

pytestmark = pytest.mark.xdist_group("editors")

BYPASS = {"mode": "bypassPermissions"}


def edit(name, old, new):
    return call("Read", file_path=name), call("Edit", file_path=name, old_string=old, new_string=new)


@pytest.mark.parametrize(
    ("handler", "line_end"), [("plugin", "\n"), ("plugin", " "), ("built-in", "\n"), ("built-in", " ")]
)
def test_typing_during_many_edits_loses_and_doubles_nothing(nvim, model, scratch, handler, line_end):
    """The edits fall before and after the cursor: on other lines, or all on the user's own."""
    count, rng = 20, random.Random(handler + line_end)
    slots = [f"slot{n};{line_end}" for n in range(count)]
    before = "".join([*slots[::2], "here:", line_end, *slots[1::2], "end\n"])
    scratch.write("a.txt", before)
    edits = [
        call("Edit", file_path="a.txt", old_string=f"slot{n};", new_string=f"slot{n};+é{line_end}")
        for n in range(count)
    ]
    model.script(call("Read", file_path="a.txt"), parked := hold(edits[0]), *edits[1:])
    nvim.start("a.txt", settings=BYPASS).command("set noautoindent | Zagent ask go")
    nvim.until(parked.arrived.is_set)
    if handler == "built-in":
        nvim.lua("vim.lsp.get_clients()[1].handlers['workspace/applyEdit'] = nil vim.o.cmdheight = 5")
    assert nvim.lua("return vim.lsp.util.buf_versions[vim.fn.bufnr('a.txt')]") == 0
    nvim.keys("/here:/e<CR>a!")
    parked.release()
    typed = "!"
    while not nvim.events("TurnCompleted"):
        typed += (key := rng.choice("abc😀中" + line_end))
        nvim.keys(key)
        time.sleep(rng.choice([0.001, 0.005, 0.02, 0.02, 0.05] * 4 + [0.45] * (handler == "built-in")))

    assert [result["output"] for result in nvim.events("ToolFinished") if result["isError"]] == []
    assert scratch.read("a.txt").decode() == before
    assert nvim.buffer_and_mode == ("a.txt", "i")
    assert nvim.text("a.txt") + "\n" == before.replace(";", f";+é{line_end}").replace("here:", f"here:{typed}")


@pytest.mark.parametrize("handler", ["plugin", "built-in"])
def test_a_key_that_crosses_the_first_edit_of_a_fresh_buffer_is_kept(nvim, scratch, handler):
    scratch.write("a.txt", "one two\n")
    nvim.start("a.txt", settings=BYPASS, autostart=True).wait_for("ready")
    nvim.lua(
        """
        local method, handlers = "workspace/applyEdit", vim.lsp.get_clients()[1].handlers
        local handle = ... == "plugin" and handlers[method] or vim.lsp.handlers[method]
        vim.o.cmdheight = 5
        handlers[method] = function(...)
          handlers[method] = handle
          vim.api.nvim_buf_set_text(vim.fn.bufnr("a.txt"), 0, 0, 0, 0, { "typed " })
          return handle(...)
        end
        """,
        handler,
    )
    nvim.run(*edit("a.txt", "two", "2"))
    assert nvim.text("a.txt") == "typed one 2"


def test_a_selection_and_a_completion_stay_on_their_text_when_lines_come_above_them(nvim, scratch):
    scratch.write("a.txt", "top\n")
    nvim.start("a.txt", settings=BYPASS).command("set completeopt=menuone,noselect")
    for mode, before, after, line in [
        ("V", "V", "cnew", "new"),
        ("v", "wve", "cnew", "one new"),
        ("s", "wve<C-g>", "new", "one new"),
        ("ic", "A o<C-n>", "k", "one two ok"),
        ("ic", "A o<C-n><C-n>", "<BS>ly", "one two only"),
    ]:
        nvim.lua("vim.api.nvim_buf_set_lines(0, 0, -1, true, { 'top', '-', 'one two', '-' }) vim.fn.cursor(3, 1)")
        nvim.keys(before)
        nvim.until(lambda mode=mode: nvim.rpc.api.get_mode()["mode"] == mode)
        nvim.run(*edit("a.txt", "top", "1\n2\n3"))
        nvim.keys(f"{after}<Esc>")
        nvim.until(lambda: nvim.buffer_and_mode[1] == "n")
        assert nvim.text("a.txt") == f"1\n2\n3\n-\n{line}\n-", before


@pytest.mark.parametrize("is_open", [True, False])
def test_files_keep_their_bytes(nvim, scratch, is_open):
    files = {
        "crlf.txt": b"one\r\nold\r\n",
        "bom.txt": b"\xef\xbb\xbfold\ntwo\n",
        "latin.txt": b"caf\xe9\nold\n",
        "utf16.txt": "é\nold\n".encode("utf-16"),
        "mixed.txt": b"one\r\ntwo\nold\nthree\r\n",
        "no end.txt": b"one\nold",
        "odd %#[x] $HOME 中.txt": "😀 old\n".encode(),
    }
    for name, data in files.items():
        scratch.write(name, data)
    nvim.start(settings=BYPASS)
    for name in files if is_open else ():
        nvim.lua("vim.cmd.edit(vim.fn.fnameescape(...)) vim.bo.fixendofline = false", name)
    nvim.run(*(step for name in files for step in edit(name, "old", "new")))
    for name, data in files.items():
        assert scratch.read(name) == data.replace(b"old", b"new").replace(b"o\0l\0d", b"n\0e\0w"), name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_seeded_rewrites_reach_the_disk_exactly(nvim, scratch, encoding):
    """Whole lines come and go at either end, in each 'fileformat'."""
    rng, ends = random.Random(encoding), {"unix.txt": "\n", "dos.txt": "\r\n", "mac.txt": "\r"}
    nvim.start(settings=BYPASS).command("set fileformats=unix,dos,mac")
    nvim.lua(
        "local make, encoding = vim.lsp.protocol.make_client_capabilities, ... "
        "vim.lsp.protocol.make_client_capabilities = function() "
        "return vim.tbl_extend('force', make(), { general = { positionEncodings = { encoding } } }) end",
        encoding,
    )
    for name, end in ends.items():
        scratch.write(name, f"a{end}b{end}")
        nvim.command(f"silent edit {name}")
    nvim.run(*(call("Read", file_path=name) for name in ends))
    for _ in range(8):
        text = "".join(f"{line}\n" for line in rng.choices(["", "", "a", "😀 b", "😀 é"], k=rng.randint(1, 5)))
        nvim.run(calls(*(call("Write", file_path=name, content=text) for name in ends)))
        for name, end in ends.items():
            assert scratch.read(name).decode() == text.replace("\n", end), nvim.events("ToolFinished")[-3:]


def test_returns_within_lines_stay_where_they_are(nvim, scratch):
    scratch.write("macro.vim", b"let @a = 'x\ry'\nold\nlast\n")
    scratch.write("crlf.txt", b"one\r\nold\r\n")
    nvim.start("macro.vim", settings=BYPASS, autostart=True).wait_for("ready")
    nvim.keys(":set fileformats=unix<CR>GA typed<Esc>:silent write<CR>ggA!<Esc>:silent write<CR>")
    results = nvim.run(*edit("macro.vim", "old", "new"), *edit("crlf.txt", "old\n", "new\nmore\n"))
    assert results[0].endswith("\tlast typed")
    assert scratch.read("macro.vim") == b"let @a = 'x\ry'!\nnew\nlast typed\n"
    assert scratch.read("crlf.txt") == b"one\r\nnew\r\nmore\r\n"
    nvim.keys(":silent edit crlf.txt<CR>Ié<Esc>A!<Esc>jotyped<Esc>")
    assert nvim.run(call("Read", file_path="crlf.txt")) == ["1\téone\n2\t!\n3\tnew\n4\ttyped\n5\tmore"]


def test_autocommands_that_change_the_text_on_load_and_on_save_do_no_damage(nvim, scratch):
    scratch.write("a.txt", "one\nold\n")
    scratch.write("b.py", "old\n")
    nvim.start(settings=BYPASS).command("autocmd BufReadPost a.txt call append(0, 'header')")
    nvim.command("autocmd BufWritePre b.py %s/new/formatted/e")
    nvim.run(*edit("a.txt", "old", "new"), *edit("b.py", "old", "new"))
    assert (nvim.text("a.txt"), scratch.read("b.py")) == ("header\none\nnew", b"formatted\n")
    nvim.command("Zagent undo")
    nvim.see("Took back")
    assert (nvim.text("a.txt"), scratch.read("b.py")) == ("header\none\nold", b"old\n")


def test_new_and_unopened_files_are_saved_and_can_be_undone_with_u(nvim, scratch):
    scratch.write("old.txt", "one\r\ntwo\r\n")
    nvim.start(settings=BYPASS)
    nvim.command("autocmd BufReadPost *.py call setline(1, 'a template')")
    contents = {"deep/new.py": "a = 1\n\n", "blank.txt": "\n", "empty.txt": "", "bare.txt": "x"}
    writes = [call("Write", file_path=name, content=content) for name, content in contents.items()]
    nvim.run(*writes, *edit("old.txt", "two\n", "two\nthree\n"))
    assert {name: scratch.read(name).decode() for name in contents} == contents
    assert scratch.read("old.txt") == b"one\r\ntwo\r\nthree\r\n"
    assert nvim.lua("return #vim.fn.getbufinfo({ bufmodified = 1, buflisted = 1 })") == 0
    nvim.command("buffer old.txt | silent undo")
    assert nvim.text("old.txt") == "one\ntwo"


def test_the_agents_edit_is_an_undo_step_apart_from_the_users_typing(nvim, scratch):
    scratch.write("a.txt", "old\n")
    nvim.start("a.txt", settings=BYPASS).keys("obefore")
    nvim.run(*edit("a.txt", "old", "new"))
    nvim.keys(" after<Esc>u")
    nvim.until(lambda: nvim.text("a.txt") == "new\nbefore")
    nvim.keys("u")
    nvim.until(lambda: nvim.text("a.txt") == "old\nbefore")


def test_move_and_delete_keep_windows_and_unsaved_text_and_are_undone(nvim, scratch):
    for name in ("pkg/a.txt", "b.txt", "dirty.txt"):
        scratch.write(name, f"{name}\n")
    nvim.start("-o", "pkg/a.txt", "b.txt", "dirty.txt", settings=BYPASS)
    nvim.lua("vim.fn.setbufline('dirty.txt', 2, 'mine')")
    results = nvim.run(
        call("Move", file_path="pkg", new_path="lib/pkg"),
        *edit("lib/pkg/a.txt", "pkg/a", "moved"),
        call("Delete", file_path="b.txt"),
        call("Delete", file_path="dirty.txt"),
    )
    assert "unsaved" in results[-1]
    assert nvim.lua("return vim.tbl_map(vim.fn.bufname, vim.fn.tabpagebuflist())")[:3] == [
        "lib/pkg/a.txt",
        "",
        "dirty.txt",
    ]
    assert (scratch.read("lib/pkg/a.txt"), nvim.text("dirty.txt")) == (b"moved.txt\n", "dirty.txt\nmine")
    assert not (scratch.root / "b.txt").exists()
    assert not (scratch.root / "pkg").exists()

    nvim.command("Zagent undo")
    nvim.see("Took back")
    assert (scratch.read("pkg/a.txt"), scratch.read("b.txt")) == (b"pkg/a.txt\n", b"b.txt\n")
    assert not (scratch.root / "lib/pkg/a.txt").exists()


def test_a_file_that_is_open_through_a_link_is_itself_moved(nvim, scratch):
    scratch.write("real.txt", "text\n")
    (scratch.root / "link.txt").symlink_to("real.txt")
    nvim.start("link.txt", settings=BYPASS).run(call("Move", file_path="real.txt", new_path="moved.txt"))
    assert not nvim.events("ToolFinished")[0]["isError"]
    assert (scratch.root / "link.txt").is_symlink()
    assert not (scratch.root / "moved.txt").is_symlink()
    nvim.run(*edit("moved.txt", "text", "new"))
    assert (nvim.text("moved.txt"), scratch.read("moved.txt")) == ("new", b"new\n")


@pytest.mark.parametrize("autoread", ["autoread", "noautoread"])
def test_what_a_command_wrote_is_reloaded_without_a_prompt(nvim, scratch, autoread):
    scratch.write("a.txt", "first\n")
    nvim.start("a.txt", settings=BYPASS).command(f"set {autoread}")
    nvim.run(call("Bash", command="echo second text > a.txt"))
    assert nvim.text("a.txt") == "second text"
    nvim.run(*edit("a.txt", "second", "third"))
    assert (nvim.text("a.txt"), scratch.read("a.txt")) == ("third text", b"third text\n")


def test_a_touched_file_a_swap_file_and_a_broken_autocommand_raise_no_prompt(nvim, model, scratch):
    path = scratch.write("a.txt", "old\n")
    scratch.write("held.txt", "old\n")
    other = type(nvim)(nvim.program, scratch, model).start("held.txt")
    try:
        other.command("preserve")
        nvim.start("a.txt", settings=BYPASS)
        nvim.command("autocmd BufWritePost *.txt NoSuchCommand")
        os.utime(path, (1, 1))
        nvim.run(*edit("a.txt", "old", "new"), *edit("held.txt", "old", "new"))
    finally:
        other.close()
    assert (scratch.read("a.txt"), scratch.read("held.txt")) == (b"new\n", b"new\n")


def test_the_final_newline_is_added_and_removed(nvim, scratch):
    scratch.write("a.txt", "one\ntwo")
    nvim.start("a.txt", settings=BYPASS)
    for old, new in [("two", "two\n"), ("two\n", "two"), ("two", "2\n"), ("2\n", "2\n3\n")]:
        nvim.run(*edit("a.txt", old, new))
        assert scratch.read("a.txt").decode() == f"one\n{new}"
    assert not nvim.events("Warning")


def test_a_file_that_is_deleted_or_created_by_a_command_can_be_written(nvim, scratch):
    first, other = (call("Write", file_path="t.py", content=text) for text in ("a = 1\n", "b = 2\n"))
    remove, show = call("Bash", command="rm t.py"), call("Bash", command="cat t.py")
    results = nvim.start("new.txt", settings=BYPASS).run(first, remove, first, show, remove, other, show)
    assert (results[3::3], nvim.text("t.py")) == (["a = 1", "b = 2"], "b = 2")
    nvim.run(call("Bash", command="echo old > new.txt"), *edit("new.txt", "old", "new"))
    assert (scratch.read("new.txt"), nvim.text("new.txt")) == (b"new\n", "new")


def test_a_buffer_that_was_outdated_before_the_server_started_is_not_taken_for_typing(nvim, scratch):
    scratch.write("a.txt", "old\n")
    nvim.start("a.txt", settings=BYPASS)
    scratch.write("a.txt", "old\nfrom a checkout\n")
    nvim.run(*edit("a.txt", "old", "new"))
    assert scratch.read("a.txt") == b"new\nfrom a checkout\n"


def test_a_read_only_buffer_is_left_alone(nvim, scratch):
    scratch.write("a.txt", "old\n")
    results = nvim.start("-R", "a.txt", settings=BYPASS).run(*edit("a.txt", "old", "new"))
    assert "read-only" in results[1]
    assert (nvim.text("a.txt"), scratch.read("a.txt")) == ("old", b"old\n")


def test_renamed_reopened_and_binary_buffers_are_followed(nvim, scratch):
    scratch.write("a.txt", "old\n")
    scratch.write("blob.bin", b"\xff\xfe\x80\0\xc3\n")
    nvim.start("a.txt", settings=BYPASS, autostart=True).wait_for("ready")
    nvim.command("silent split ++bin blob.bin | close | silent saveas b.txt")
    nvim.run(*edit("b.txt", "old", "new"))
    nvim.command("silent edit!")
    nvim.run(*edit("b.txt", "new", "newer"))
    nvim.command("enew | call setline(1, 'never saved') | silent file c.txt")
    assert "never saved" in nvim.run(call("Read", file_path="c.txt"))[0]
    assert (scratch.read("a.txt"), scratch.read("b.txt")) == (b"old\n", b"newer\n")


def test_a_dollar_sign_in_a_name_is_no_variable(nvim, scratch):
    scratch.write("routes/$LANG.tsx", "route\n")
    scratch.write("$LANG/a.txt", "a\n")
    nvim.start("-o", "routes/$LANG.tsx", "$LANG/a.txt", settings=BYPASS).command("Zagent add")
    nvim.until(lambda: nvim.draft == "@routes/$LANG.tsx ")
    nvim.run(call("Move", file_path="routes", new_path="pages"), call("Delete", file_path="$LANG"))
    assert nvim.text("pages/$LANG.tsx") == "route"
    assert not (scratch.root / "$LANG").exists()


def test_a_move_or_a_delete_is_reported_as_refused_only_if_the_disk_is_unchanged(nvim, model, scratch):
    paths = [scratch.write(name, "text\n") for name in ("a.txt", "b.txt")]
    steps = call("Move", file_path="a.txt", new_path="moved.txt"), call("Delete", file_path="b.txt")
    model.script(parked := hold(calls(*steps)))
    nvim.start("-o", "a.txt", "b.txt", settings=BYPASS).keys(":Zagent ask go<CR>q:")
    nvim.until(lambda: nvim.lua("return vim.fn.getcmdwintype()"))
    parked.release()
    nvim.until(lambda: nvim.events("TurnCompleted"))
    assert [result["isError"] for result in nvim.events("ToolFinished")] == [True, True]
    assert all(path.exists() for path in paths)

    nvim.keys(":q<CR>")
    nvim.until(lambda: not nvim.lua("return vim.fn.getcmdwintype()"))
    nvim.wait_for("ready")
    nvim.command("autocmd BufReadPost *.txt NoSuchCommand")
    assert nvim.run(*steps) == ["Moved a.txt to moved.txt", "Deleted b.txt"]
    assert nvim.text("moved.txt") == "text"
