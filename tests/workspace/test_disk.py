"""Edits to files on disk change the bytes that they mean to, and no others."""

import os
import sys

import pytest

from tests.support.model_server import call, calls

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and pipes")
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc"),
        (b"a\r\nb\nc\rd\n", "b\n", "B\nx\n", b"a\r\nB\nx\nc\rd\n"),
        (b"a\r\nb\r\n", "a\r\nb", "c\r\nd", b"c\r\nd\r\n"),
        (BOM + b"x=1\r\n", "x=1", "x=2", BOM + b"x=2\r\n"),
        (b"n=1\n# na\xefve\n", "n=1", "n=2", b"n=2\n# na\xefve\n"),
        (b"# na\xefve caf\xe9\n", "naïve", "crème", b"# cr\xe8me caf\xe9\n"),
        (b"say \x93hi\x94\n", "“hi”", "“ho”", b"say \x93ho\x94\n"),
        ("# 中文\nx=1\n".encode("gbk"), "x=1", "x=1 # 注释", "# 中文\nx=1 # 注释\n".encode("gbk")),
        ("# 表示\n".encode("cp932"), "表示\n", "表示\n# こんにちは\n", "# 表示\n# こんにちは\n".encode("cp932")),
        ("# 這是繁體中文的說明\n".encode("big5"), "說明", "註解", "# 這是繁體中文的註解\n".encode("big5")),
        ("# 안녕하세요 반갑습니다\n".encode("cp949"), "안녕", "감사", "# 감사하세요 반갑습니다\n".encode("cp949")),
        (
            "# Привет, это комментарий к коду\n".encode("cp1251"),
            "Привет",
            "Пока",
            "# Пока, это комментарий к коду\n".encode("cp1251"),
        ),
        ("# coding: euc-jp\n# 表示\n".encode("euc_jp"), "表示", "日本", "# coding: euc-jp\n# 日本\n".encode("euc_jp")),
        ("a\r\n😀\r\n".encode("utf-16"), "a", "é", "é\r\n😀\r\n".encode("utf-16")),
        ("中文注释在这里 ".encode() + b"\xff\nx=1\n", "x=1", "x=2", "中文注释在这里 ".encode() + b"\xff\nx=2\n"),
        (b"t:\n\techo a\n", "    echo a", "    echo b\n    echo c", b"t:\n\techo b\n\techo c\n"),
        (
            b"if a:\n    b  \n    c\n",
            "if a:\n  b\n  c\n",
            "if a:\n  b\n  if d:\n    e\n",
            b"if a:\n    b  \n    if d:\n        e\n",
        ),
        (b"    if a:\n        b\n", "if a:\n    b", "if a:\n    c\n    d", b"    if a:\n        c\n        d\n"),
        (b"x  =  1\ny\n", "x = 1\n", "", b"y\n"),
        (b"one\ntwo\n", "1\tone\n2\ttwo", "1\tone\n2\t2", b"one\n2\n"),
        (b"\tx = 1\n\tx = 10\n", "    x = 1", "    x = 2", b"\tx = 2\n\tx = 10\n"),
        (b"{\n\t{\n\t}\n}\n", "}\n}  \n", "}\n}\nmore\n", b"{\n\t{\n\t}\n}\nmore\n"),
        (b"#!/bin/python\n# coding: gbk\nx\n", "x", "中", "#!/bin/python\n# coding: gbk\n中\n".encode("gbk")),
        (b"# coding: gbk\nx\n", "gbk\nx", "utf-8\n中", "# coding: utf-8\n中\n".encode()),
        (b"send('charset=gbk')\nx\n", "x", "中", "send('charset=gbk')\n中\n".encode()),
    ],
    ids=range(25),
)
async def test_an_edit_keeps_all_else(agent, scratch, before, old, new, after):
    scratch.write("f", before)
    result = await agent.use("Edit", file_path="f", old_string=old, new_string=new)
    assert scratch.read("f") == after, result.output
    await agent.session.undo()
    assert scratch.read("f") == before


@pytest.mark.parametrize(
    ("before", "old", "new", "error_text"),
    [
        ("# 中文\nx=1\n".encode("gbk"), "x=1", "😀", "gbk, which has no '😀'"),
        (b"\xff\xfea\x00\x00\xd8b\x00", "a", "c", "would damage it"),
        (b"\x00\x01\x02a", "a", "b", "binary"),
        (b"a\nb\na\n", "a", "c", "matches 2 places (lines 1, 3)"),
        (b"aaa", "aa", "b", "matches 2 places"),
        (b"\tx = 1\n  x = 1\n", "x  = 1", "y", "matches 2 places"),
        (b"def go(a):\n\treturn a + 1\n", "    return a + 2", "", "2\t→return a + 1"),
        (b"text", "", "new", "old_string is empty"),
        (b"max  = 10\n", "x = 1", "x = 2", "not found"),
        (b"1\tfig\n2\tpear\n", "1\tpear", "1\tplum", "not found"),
        (b"a " * 200_000, "a  " * 5000 + "b", "", "not found"),
        ("# 表示\n".encode("cp932"), "表示", "表示¢", "cp932, which has no '¢'"),
    ],
    ids=range(12),
)
async def test_what_cannot_be_done_is_refused_before_anyone_is_asked(agent, scratch, before, old, new, error_text):
    scratch.write("f", before)
    assert error_text in (await agent.use("Edit", file_path="f", old_string=old, new_string=new)).output
    assert scratch.read("f") == before and not agent.asked


async def test_an_overwrite_needs_a_fresh_read_and_an_edit_does_not(agent, model, scratch):
    scratch.write("f", BOM + b"one\r\ntwo\r\n")
    assert "have not read it" in (await agent.use("Write", file_path="f", content="new\n")).output
    assert (await agent.use("Read", file_path="f")).output == "1\tone\n2\ttwo"
    scratch.write("f", BOM + b"ONE\r\ntwo\r\n")
    assert not (await agent.use("Edit", file_path="f", old_string="two", new_string="2")).is_error
    assert "-one\n+ONE" in model.last.text
    assert "changed since" in (await agent.use("Write", file_path="f", content="new\n")).output
    await agent.use("Read", file_path="f")
    await agent.use("Write", file_path="f", content="new\n")
    assert scratch.read("f") == BOM + b"new\r\n"


async def test_several_edits_apply_together_or_not_at_all(agent, scratch):
    scratch.write("f", "a b a")
    every = {"old_string": "a", "new_string": "c", "replace_all": True}
    failed = await agent.use("MultiEdit", file_path="f", edits=[every, {"old_string": "zzz", "new_string": ""}])
    assert "Edit 2 of 2" in failed.output and scratch.read("f") == b"a b a"
    await agent.use("MultiEdit", file_path="f", edits=[every, {"old_string": "c b", "new_string": "d"}])
    assert scratch.read("f") == b"d c"


@posix
async def test_links_and_modes_survive_and_parallel_edits_lose_nothing(agent, model, scratch):
    real = scratch.write("real", "p\nq\n")
    real.chmod(0o755)
    (scratch.root / "soft").symlink_to("real")
    os.link(scratch.write("other", "x"), scratch.root / "hard")
    edits = [
        call("Edit", file_path=name, old_string=old, new_string=old.upper())
        for name, old in (("real", "p"), ("soft", "q"), ("hard", "x"))
    ]
    model.script(calls(*edits, call("Read", file_path="soft")))
    await agent.run()
    assert model.last.results[-1] == "1\tP\n2\tQ" and scratch.read("other") == b"X"
    assert (scratch.root / "soft").is_symlink() and real.stat().st_mode & 0o777 == 0o755
    assert sorted(os.listdir(scratch.root)) == ["hard", "other", "real", "soft"]


@posix
async def test_limits_are_refused_with_the_reason(agent, scratch):
    os.mkfifo(scratch.root / "pipe")
    with scratch.write("huge", "").open("wb") as file:
        file.truncate(21 << 20)
    scratch.write("locked", "a").chmod(0o444)
    assert "a pipe" in (await agent.use("Read", file_path="pipe")).output
    assert "not a file or a folder" in (await agent.use("Grep", pattern="a", path="pipe")).output
    assert "the limit is" in (await agent.use("Read", file_path="huge")).output
    assert "read-only" in (await agent.use("Edit", file_path="locked", old_string="a", new_string="b")).output


async def test_read_pages_shows_images_and_names_other_files(agent, model, scratch):
    scratch.write("long.txt", "".join(f"line {number}\n" for number in range(1, 3001)))
    scratch.write("a.png", b"\x89PNG\r\n\x1a\n\0\0")
    scratch.write("a.bin", b"\0\1\2")
    assert (await agent.use("Read", file_path="long.txt")).output.endswith(
        "[Lines 1-2000 of 3,000. Read on with offset=2001.]"
    )
    assert (await agent.use("Read", file_path="long.txt", offset="3000", limit=5)).output == "3000\tline 3000"
    assert (await agent.use("Read", file_path="a.bin")).output == "a.bin is a binary file (3 bytes)."
    assert "In that folder: long.txt" in (await agent.use("Read", file_path="lng.txt")).output
    await agent.use("Read", file_path="a.png")
    assert b"data:image/png;base64," in model.last.raw


@posix
async def test_edits_through_two_hard_links_take_turns(agent, model, scratch):
    os.link(scratch.write("a", "".join(f"<{n}>\n" for n in range(30)) + "filler\n" * 20_000), scratch.root / "b")
    edits = [call("Edit", file_path="ab"[n % 2], old_string=f"<{n}>", new_string=f"done {n}") for n in range(30)]
    scratch.configure('mode = "acceptEdits"')
    model.script(calls(*edits, call("Read", file_path="a", offset=30, limit=1)))
    await agent.run()
    assert scratch.read("a").count(b"done") == 30 and model.last.results[-1].startswith("30\tdone 29")
