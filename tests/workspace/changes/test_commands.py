"""What commands, hooks, background tasks and MCP calls change is recorded, and can be undone byte for byte."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, until
from tests.support.trees import state_of
from zagent_lsp.api.review import Selection
from zagent_lsp.base.errors import UserError
from zagent_lsp.workspace.changes import command_changes, copies, recording, tree

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and a POSIX shell")

LINES = "".join(f"line {number}\n" for number in range(10))
WAITS = "touch ../started; until [ -e ../go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def bypass(scratch):
    scratch.configure('mode = "bypassPermissions"')


@pytest.fixture
def borrowing(monkeypatch):
    """As in a large repository."""
    monkeypatch.setattr(copies, "MIN_BORROWED_FILES", 0)


def commit_all(scratch):
    scratch.git("init", "-q")
    scratch.git("add", "-A")
    scratch.git("commit", "-qm", "all")
    # git trusts a file's stamp only if the index is newer.
    index = scratch.root / ".git/index"
    os.utime(index, (index.stat().st_atime, index.stat().st_mtime + 1))


async def bash(agent, command):
    result = await agent.use("Bash", command=command)
    assert not result.is_error, result.output


async def changed(agent):
    return {
        Path(file.path).relative_to(agent.scratch.root).as_posix(): file.status for file in await agent.session.review()
    }


@pytest.mark.parametrize("repository", ["none", "copied", "borrowed"])
async def test_all_that_a_command_does_is_listed_undone_redone_and_rejected(agent, scratch, monkeypatch, repository):
    scratch.write(".gitattributes", "* text=auto\n")
    for name, content in {
        "edited": LINES,
        "crlf": "a\r\nb\r\n",
        "mixed": "a\r\nb\nc",
        "gbk": "中文的内容\n".encode("gbk"),
        "binary": b"\0\1\2",
        "dir/sub/moved": "moved\n",
        "script": "#!/bin/sh\n",
        "becomes a link": "x\n",
        "becomes a folder": "x\n",
        "dirty": "committed\n",
    }.items():
        scratch.write(name, content)
    scratch.write("private", "key\n").chmod(0o600)
    scratch.write("locked", "old\n").chmod(0o444)
    (scratch.root / "link").symlink_to("edited")
    if repository == "borrowed":
        monkeypatch.setattr(copies, "MIN_BORROWED_FILES", 0)
    if repository != "none":
        commit_all(scratch)
    scratch.write("dirty", "uncommitted\n"), scratch.write("untracked", "mine\n")
    before = state_of(scratch.root)
    await bash(
        agent,
        """echo more | tee -a edited crlf mixed gbk binary dirty; rm private untracked; mv dir other; chmod +x script
        echo new > new.txt; chmod 400 new.txt; mv -f new.txt locked
        ln -sfn crlf link; ln -sf edited 'becomes a link'; rm 'becomes a folder'; mkdir -p 'becomes a folder' new/deep
        echo x > 'becomes a folder/x'; : > new/deep/empty; echo secret > new/key; chmod 600 new/key""",
    )
    after = state_of(scratch.root)
    modified = ["edited", "crlf", "mixed", "gbk", "binary", "dirty", "script", "locked", "link", "becomes a link"]
    listed = (
        dict.fromkeys(modified, "modified")
        | dict.fromkeys(["private", "untracked", "dir/sub/moved", "becomes a folder"], "deleted")
        | dict.fromkeys(["other/sub/moved", "becomes a folder/x", "new/deep/empty", "new/key"], "created")
    )
    assert await changed(agent) == listed and len(agent.seen("file_changed")) == len(listed)
    await agent.restart()
    for take_back in (agent.session.undo, lambda: agent.session.reject(Selection())):
        assert not (await take_back()).conflicts and state_of(scratch.root) == before and not await changed(agent)
        assert not (await agent.session.redo()).conflicts and state_of(scratch.root) == after
        assert await changed(agent) == listed
    await agent.session.rewind(agent.session.turn_ids[0], "both")
    assert state_of(scratch.root) == before


@pytest.mark.usefixtures("borrowing")
@pytest.mark.parametrize("scope", ["--local", "--global"])
async def test_the_repository_is_never_written_and_none_of_its_programs_runs(agent, scratch, scope):
    scratch.write(".gitattributes", "secret filter=upper\n")
    scratch.write("secret", "lower\n"), scratch.write("plain", "text\n")
    scratch.git("init", "-q")
    ran = scratch.folder / "ran"
    scratch.git("config", scope, "filter.upper.clean", f"touch {ran}; tr a-z A-Z")
    scratch.git("config", scope, "filter.upper.smudge", f"touch {ran}; tr A-Z a-z")
    commit_all(scratch)
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        scratch.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {ran}\n").chmod(0o755)
    scratch.git("config", scope, "core.fsmonitor", f"touch {ran};:")
    ran.unlink()
    before = state_of(scratch.root, skipped=())
    stamps = {path: path.stat().st_mtime_ns for path in (scratch.root / ".git").rglob("*")}
    await bash(agent, "echo changed | tee secret plain")
    assert len(await changed(agent)) == 2 and not (await agent.session.undo()).conflicts
    assert state_of(scratch.root, skipped=()) == before and not ran.exists()
    assert stamps == {path: path.stat().st_mtime_ns for path in (scratch.root / ".git").rglob("*")}


@pytest.mark.usefixtures("borrowing")
async def test_pruning_the_repository_loses_nothing(agent, scratch):
    for name in ("early", "late", "kept"):
        scratch.write(name, f"{name}\n")
    commit_all(scratch)
    before = state_of(scratch.root)
    await bash(agent, "echo changed > early")
    scratch.git("rm", "-qf", "--cached", "early", "late")
    scratch.git("commit", "-q", "--amend", "-m", "less")
    scratch.git("reflog", "expire", "--expire=now", "--all")
    scratch.git("gc", "-q", "--prune=now")
    await bash(agent, "rm late kept")
    await agent.session.rewind(agent.session.turn_ids[0], "files")
    assert state_of(scratch.root) == before


@pytest.mark.usefixtures("borrowing")
async def test_files_in_a_nested_repository_with_no_commit_are_covered(agent, scratch):
    scratch.write("top", "top\n")
    commit_all(scratch)
    scratch.write("nested/inner", "inner\n")
    scratch.git("init", "-q", "nested")
    before = state_of(scratch.root)
    await bash(agent, "echo changed | tee top nested/inner")
    assert len((await agent.session.undo()).files) == 2 and state_of(scratch.root) == before


async def test_what_is_not_covered_is_named_and_never_deleted(agent, scratch, monkeypatch):
    monkeypatch.setattr(copies, "MAX_FILE_BYTES", 100), monkeypatch.setattr(recording, "MAX_FILE_BYTES", 100)
    scratch.write(".gitignore", ".env\n*.log\nbuild/\ndata/\n")
    for name in (".env", "a.log", "build/out", "data/rows", "f"):
        scratch.write(name, f"{name}\n")
    scratch.write("large", "x" * 101)
    commit_all(scratch)
    await bash(agent, "mv .env env.bak; mv build built; echo x | tee -a a.log large f; : > .gitignore; git add f")
    await bash(agent, "true; touch f")
    undone = await agent.session.undo()
    assert sorted(Path(path).name for path in undone.files) == [".gitignore", "f"]
    assert [gap.partition(":")[0] for gap in undone.not_covered[:4]] == [
        ".env, a.log, build, built",
        "large",
        "env.bak",
        ".git",
    ]
    assert "outside the workspace" in undone.not_covered[4]
    assert (scratch.read("env.bak"), scratch.read("built/out"), scratch.read("data/rows")) == (
        b".env\n",
        b"build/out\n",
        b"data/rows\n",
    )


@pytest.mark.parametrize("reason", ["home", "size"])
async def test_a_home_folder_or_a_huge_tree_is_declined_with_one_notice(agent, scratch, monkeypatch, reason):
    if reason == "home":
        scratch.env |= {"HOME": str(scratch.root)}
    else:
        monkeypatch.setattr(tree, "MAX_FILES", 2)
    for name in "abc":
        scratch.write(name, "old\n")
    await bash(agent, "echo new > a")
    await bash(agent, "echo new > b")
    assert agent.warnings.count("cannot be reviewed or undone") == 1
    with pytest.raises(UserError, match=r"nothing to undo.*which is not watched"):
        await agent.session.undo()


async def test_a_read_only_command_starts_no_scan(agent, scratch, monkeypatch):
    scans = []
    monkeypatch.setattr(tree.Tree, "scan", lambda *_: scans.append(1) or [])
    await bash(agent, "ls -l | wc -l")
    assert not scans
    await bash(agent, "touch f")
    assert scans


async def test_the_changes_of_a_cancelled_command_are_recorded(agent, model, scratch):
    model.script(call("Bash", command=f"echo x > made; {WAITS}"))
    turn = await agent.begin("go")
    await until((scratch.folder / "started").exists)
    turn.cancel()
    await turn.result()
    assert await changed(agent) == {"made": "created"}


async def test_a_background_task_s_changes_belong_to_the_turn_that_started_it(agent, model, scratch):
    scratch.write("f", LINES)
    await agent.use("Bash", command=f"echo early > early; {WAITS}; echo late >> f", run_in_background=True)
    await until((scratch.folder / "started").exists)
    await agent.use("Edit", file_path="f", old_string="line 1", new_string="edited")
    (scratch.folder / "go").touch()
    await until(lambda: not agent.session.running_tasks)
    first, _ = agent.session.turn_ids
    assert len((await agent.session.undo(first)).files) == 2
    assert scratch.read("f").decode() == LINES.replace("line 1", "edited") and not (scratch.root / "early").exists()


async def test_a_background_task_is_watched_only_for_a_while(agent, scratch, monkeypatch):
    monkeypatch.setattr(command_changes, "MAX_BACKGROUND_SECONDS", 0)
    await agent.use("Bash", command=WAITS, run_in_background=True)
    await until(
        lambda: any(getattr(getattr(entry, "fact", None), "gap", "") == "background" for entry in agent.session.entries)
    )
    scratch.write("mine", "written in another program\n")
    await agent.session.stop_tasks()
    with pytest.raises(UserError, match="after its first minutes"):
        await agent.session.undo()


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"])
async def test_what_a_hook_changes_is_undone_with_the_turn(agent, scratch, event):
    hooks = {event: [{"hooks": [{"type": "command", "command": "echo hooked >> f; echo hooked > other"}]}]}
    scratch.write(".claude/settings.json", json.dumps({"hooks": hooks}))
    scratch.write("f", LINES)
    await agent.trust()
    before = state_of(scratch.root)
    await agent.use("Edit", file_path="f", old_string="line 1", new_string="edited")
    assert await changed(agent) == {"f": "modified", "other": "created"}
    await agent.session.undo()
    assert state_of(scratch.root) == before


async def test_what_an_mcp_call_changes_is_undone(agent, scratch):
    scratch.write("f", "main\n")
    commit_all(scratch)
    scratch.git("switch", "-qc", "other")
    scratch.write("f", "other\n")
    scratch.git("commit", "-qam", "other")
    scratch.git("switch", "-q", "-")
    server = {"command": sys.executable, "args": ["-m", "mcp_server_git"]}
    scratch.write(".mcp.json", json.dumps({"mcpServers": {"git": server}}))
    await agent.trust()
    await agent.run()
    while "mcp__git__git_checkout" not in agent.model.last.tools:
        await asyncio.sleep(0.5)
        await agent.run()
    await agent.use("mcp__git__git_checkout", repo_path=str(scratch.root), branch_name="other")
    assert scratch.read("f") == b"other\n" and (await agent.session.undo()).files and scratch.read("f") == b"main\n"


async def test_another_session_s_work_during_a_command_stays_its_own(agent, model, scratch):
    scratch.write("f", LINES)
    model.script(call("Bash", command=f"echo before >> f; {WAITS}; echo after > mine"))
    first, turn = await agent.start(), await agent.begin("go")
    await until((scratch.folder / "started").exists)
    await agent.start(mode="bypassPermissions")
    await agent.use("Edit", file_path="f", old_string="line 1", new_string="theirs")
    await bash(agent, "echo theirs > theirs")
    (scratch.folder / "go").touch()
    await turn.result()
    assert sorted(Path(path).name for path in (await first.undo()).files) == ["f", "mine"]
    assert scratch.read("f").decode() == LINES.replace("line 1", "theirs")
    assert await changed(agent) == {"f": "modified", "theirs": "created"}


async def test_what_the_user_types_and_saves_during_a_command_stays_theirs(editor, model, scratch):
    for name in ("saved", "both", "unsaved"):
        scratch.write(name, LINES)
    await editor.start()
    for name in ("saved", "both", "unsaved"):
        editor.open(name)
    model.script(call("Bash", command=f"echo first >> both; {WAITS}; echo last >> both"))
    await editor.session()
    turn = asyncio.ensure_future(editor.run())
    await until((scratch.folder / "started").exists)
    editor.reload("both")
    await editor.ask("review/list")
    # The editor has written this file before it reports the typing.
    scratch.write("both", f"mine\n{editor.text('both')}")
    for name in ("saved", "both", "unsaved"):
        editor.type(name, "mine\n", 0)
    editor.save("saved")
    editor.notify("textDocument/didSave", textDocument={"uri": editor.uri("both")})
    await editor.ask("review/list")
    (scratch.folder / "go").touch()
    await turn
    (file,) = (await editor.ask("review/list"))["files"]
    assert [hunk["after"] for hunk in file["hunks"]] == ["first\nlast\n"]
    await editor.ask("turn/undo")
    assert {editor.text(name) for name in ("saved", "both", "unsaved")} == {f"mine\n{LINES}"}
    assert scratch.read("both") == scratch.read("saved") == f"mine\n{LINES}".encode()


async def test_the_model_is_told_nothing_of_files_that_it_may_not_read(agent, model, scratch):
    scratch.configure(
        'mode = "bypassPermissions"\n[permissions]\ndeny = ["Read(**/vault*)"]\n[context]\nmin_retain_rounds = 0'
    )
    (
        scratch.write("vault-canary", "canary one\n"),
        scratch.write(".env", "KEY=canary two\n"),
        scratch.write("f", "open text\n"),
    )
    scratch.write("rewrite.sh", 'for name in vault-* .env f; do echo changed > "$name"; done\n')
    await bash(agent, "sh rewrite.sh")
    await agent.run("/diff")
    assert len((await agent.session.reject(Selection())).files) == 3
    await agent.session.redo()
    await agent.session.undo()
    await agent.run()
    assert "-open text" in model.last.text and ".env" in model.last.text and "canary" not in model.last.text
    await agent.session.compact()
    await agent.run()
    assert "canary" not in model.last.text
