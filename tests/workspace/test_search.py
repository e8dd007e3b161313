"""Glob and Grep give the same with ripgrep and without."""

import os
import shutil

import pytest

from tests.support.scratch import need_program


@pytest.fixture(params=["ripgrep", "python"], autouse=True)
def engine(request, scratch):
    if request.param == "ripgrep":
        need_program("rg")
    else:
        scratch.env["PATH"] = os.pathsep.join(
            folder for folder in scratch.env["PATH"].split(os.pathsep) if not shutil.which("rg", path=folder)
        )
    scratch.write(".gitignore", "build/\n*.log\n!keep.log\n")
    scratch.write("src/.gitignore", "gen.py\n")
    for name in (
        "a.py",
        "src/b.py",
        "src/c.ts",
        "src/gen.py",
        "build/d.py",
        "x.log",
        "keep.log",
        ".github/e.yml",
        ".git/f",
        ".env",
    ):
        scratch.write(name, "one\r\nNeedle\r\nthree\r\n")


async def found(agent, tool, **arguments):
    return sorted((await agent.use(tool, **arguments)).output.split("\n"))


async def test_glob_honours_gitignore(agent, scratch):
    assert await found(agent, "Glob", pattern="*.py") == ["a.py", "src/b.py"]
    assert await found(agent, "Glob", pattern="src/**/*.{py,ts}") == ["src/b.py", "src/c.ts"]
    assert await found(agent, "Glob", pattern=f"{scratch.root}/*.log") == ["keep.log"]
    assert await found(agent, "Glob", pattern="*", path="build") == ["build/d.py"]


async def test_grep_honours_gitignore_and_leaves_secrets_out(agent):
    everywhere = [".github/e.yml", "a.py", "keep.log", "src/b.py", "src/c.ts"]
    assert await found(agent, "Grep", pattern="^Needle$") == [f"{name}:2:Needle" for name in everywhere]
    assert await found(
        agent, "Grep", pattern="needle", output_mode="files_with_matches", glob="*.py", **{"-i": True}
    ) == ["a.py", "src/b.py"]
    assert await found(agent, "Grep", pattern="e", output_mode="count", glob="src/*.ts") == ["src/c.ts:3"]
    assert await found(agent, "Grep", pattern="(?<=N)eed", path="a.py", context=1) == [
        "a.py-1-one",
        "a.py-3-three",
        "a.py:2:Needle",
    ]


async def test_grep_reads_other_encodings_and_takes_its_pattern_as_text(agent, scratch):
    for encoding in ("gbk", "utf-16", "utf-8-sig"):
        scratch.write(f"{encoding}.txt", "中文注释 --files\n".encode(encoding))
    expected = [f"{encoding}.txt:1:中文注释 --files" for encoding in ("gbk", "utf-16", "utf-8-sig")]
    assert await found(agent, "Grep", pattern="^中文") == await found(agent, "Grep", pattern="--files") == expected
    assert "within one line" in (await agent.use("Grep", pattern=r"one\s*\nNeedle")).output
    assert "not a valid regular expression" in (await agent.use("Grep", pattern="a(")).output


async def test_a_pattern_that_runs_too_long_is_stopped(agent, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.workspace.grep.PATTERN_TIMEOUT_SECONDS", 0.2)
    scratch.write("slow", "a" * 60 + "!")
    assert "ran too long" in (await agent.use("Grep", pattern=r"^(?=a)(a|aa)+$")).output


async def test_a_read_deny_hides_a_file_from_both(agent, scratch):
    scratch.configure('[permissions]\ndeny = ["Read(src/**)"]')
    assert await found(agent, "Glob", pattern="*.py") == ["a.py"]
    assert await found(agent, "Grep", pattern="Needle", glob="*.py") == ["a.py:2:Needle"]


async def test_unsaved_text_and_other_workspace_folders_are_searched(editor, scratch):
    other = scratch.write("../other/z.py", "Needle\n").resolve()
    await editor.start()
    editor.notify(
        "workspace/didChangeWorkspaceFolders",
        event={"added": [{"uri": other.parent.as_uri(), "name": "o"}], "removed": []},
    )
    editor.open("a.py", "no longer\n")
    editor.open("new.py", "a Needle\n")
    editor.open("build/ignored.py", "Needle\n")
    lines = (await editor.use("Grep", pattern="Needle", glob="*.py"))["output"].split("\n")
    assert sorted(lines) == sorted([f"{other}:1:Needle", "new.py:1:a Needle", "src/b.py:2:Needle"])
    assert "new.py" in (await editor.use("Glob", pattern="*.py"))["output"] and not editor.asked()


@pytest.mark.parametrize("in_repository", [True, False])
async def test_ignore_files_above_count_up_to_the_top_of_the_repository(agent, scratch, in_repository):
    if in_repository:
        scratch.write("../.gitignore", "*.py\n")
    else:
        shutil.rmtree(scratch.root / ".git")
    scratch.write("src/y.log", "")
    assert await found(agent, "Glob", pattern="*.{py,log}", path="src") == ["src/b.py"]
