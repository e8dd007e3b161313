"""The sandbox, with real bubblewrap, against this test's own files and listeners."""

import asyncio
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, until
from tests.support.scratch import need_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")


@pytest.fixture(autouse=True)
def confined(scratch):
    need_program("bwrap")
    scratch.git("init")
    scratch.write(scratch.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
    scratch.write("private/plan", "HIDDEN"), scratch.write(".env", "HIDDEN")
    scratch.configure('[sandbox]\nenabled = true\n[permissions]\ndeny = ["Read(/private)", "Bash(rm *)"]')


async def test_the_workspace_is_writable_without_a_prompt_and_nothing_else(agent, scratch):
    config = scratch.read(".git/config")
    attempts = [
        "touch made",
        "touch ../outside",
        "touch .git/hooks/x",
        "echo x >> .git/config",
        "mv .git moved",
        "echo ../made > .git/commondir",
        "touch .zagent/config.toml",
        "echo > .mcp.json",
    ]
    await agent.use("Bash", command="; ".join(attempts))
    assert (
        sorted(os.listdir(scratch.root)) == [".env", ".git", "made", "private"]
        and not (scratch.folder / "outside").exists()
    )
    assert scratch.read(".git/config") == config and not (scratch.root / ".git/hooks/x").exists() and not agent.asked
    assert not (scratch.root / ".git/commondir").exists()


async def test_denied_paths_are_hidden_and_deny_rules_hold(agent):
    assert "HIDDEN" not in (await agent.use("Bash", command="p=priv; cat ${p}ate/plan $(echo .env)")).output
    assert "deny rule" in (await agent.use("Bash", command="rm x")).output


async def test_neither_a_port_nor_a_socket_can_be_reached(agent, scratch, monkeypatch):
    monkeypatch.chdir(scratch.root)
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(scratch.root / "s"))
        local.listen()
        scratch.write(
            "try.py",
            f"import socket\nprint(socket.socket().connect_ex({port.getsockname()}), "
            "socket.socket(socket.AF_UNIX).connect_ex('s'))",
        )
        codes = (await agent.use("Bash", command=f"{os.path.realpath(sys.executable)} try.py")).output.split()
    assert len(codes) == 2 and all(int(code) for code in codes)


async def test_if_it_cannot_start_commands_ask_even_in_bypass(agent, scratch):
    broken = scratch.write(scratch.folder / "bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1")
    broken.chmod(0o755)
    scratch.env["PATH"] = f"{broken.parent}:{scratch.env['PATH']}"
    await agent.start(mode="bypassPermissions")
    await agent.use("Bash", command="touch M")
    assert "without it" in agent.asked[0].reason and "no namespaces" in agent.warnings


async def succeed(agent, command):
    result = await agent.use("Bash", command=command)
    assert not result.is_error and not agent.asked and not agent.warnings, result.output + agent.warnings
    return result.output


@pytest.mark.parametrize("place", ["top", "subfolder", "worktree"])
async def test_everyday_git_works_and_commits_no_mask(agent, scratch, place):
    folder = "app/" if place == "subfolder" else ""
    for name in (".env.test", "private/tracked", "private/deep/run.sh", "a.txt", ".vscode/settings.json"):
        scratch.write(folder + name, "committed\n")
    (scratch.root / folder / "private/deep/run.sh").chmod(0o755)
    (scratch.root / folder / "private/link").symlink_to("tracked")
    scratch.write("other.txt", "committed\n")
    scratch.git("add", "--", ".", ":!.env", ":!private/plan"), scratch.git("commit", "-m", "one")
    if place == "worktree":
        scratch.git("worktree", "add", "../linked")
    scratch.root = scratch.folder / "linked" if place == "worktree" else scratch.root / folder
    agent.workspace.roots[:] = [scratch.root]
    scratch.write(".env.test", "HIDDEN, and not committed\n"), scratch.write("a [b].key", "HIDDEN")
    scratch.write(".claude/notes.md", "untracked")
    scratch.configure('[sandbox]\nenabled = true\n[permissions]\ndeny = ["Read(private/**)"]')
    before = sorted(os.listdir(scratch.root))

    assert await succeed(agent, "git status --short && ! grep -s HIDDEN $(echo .env* ../.env)") == ""
    await succeed(agent, "echo two > a.txt; echo new > new.txt; git stash -u && test ! -e new.txt && git stash pop")
    await succeed(agent, "git add -A . && git commit -m two && echo three > a.txt && git stash && git stash pop")
    await succeed(agent, "git commit -am three && git reset --hard HEAD~1 && git checkout -b topic")
    await agent.use("Bash", command="git add -f .env.test *.key; git add --renormalize .; git commit -m mask")

    assert scratch.git("diff", "--name-only", "--relative", "HEAD~1").split() == [".env.test", "a.txt", "new.txt"]
    assert scratch.git("log", "--format=%s").split() == ["two", "one"]
    assert scratch.git("show", "HEAD:./.env.test") == "committed\n" and b"HIDDEN" in scratch.read(".env.test")
    assert scratch.git("diff", "--name-status", "HEAD~1", "HEAD").split()[::2] == ["M", "A"]
    assert sorted(os.listdir(scratch.root)) == sorted([*before, "new.txt"])


async def test_a_git_file_cannot_open_another_repository_for_writing(agent, scratch):
    scratch.git("init", "../other")
    shutil.rmtree(scratch.root / ".git")
    scratch.write(".git", f"gitdir: {scratch.folder}/other/.git")
    await agent.use("Bash", command="touch ../other/.git/M")
    assert not (scratch.folder / "other/.git/M").exists()


async def test_pytest_and_npm_work(agent, scratch):
    need_program("npm")
    scratch.write("test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'a').touch()\n")
    scratch.write("package.json", '{"scripts": {"test": "node -p 6*7"}, "dependencies": {"b": "file:b"}}')
    scratch.write("b/package.json", '{"name": "b", "version": "1.0.0"}'), scratch.write(".npmrc", "audit=false\n")
    python = Path(os.path.realpath(sys.prefix), "bin/python")
    scratch.configure(f'[sandbox]\nenabled = true\nwritable = ["{python.parent.parent}"]')
    assert "1 passed" in await succeed(agent, f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -B -m pytest -q")
    assert (await succeed(agent, "npm install --offline && npm test && cat $(echo .npmrc)")).endswith("42\naudit=false")


async def test_what_others_run_and_what_a_rule_denies_stays_read_only(agent, scratch):
    scratch.git("init", "nested"), scratch.git("init", "--bare", ".git/modules/libs/a")
    scratch.git("config", "core.hooksPath", "tools/hooks")
    scratch.write("submodule/.git", "gitdir: ../.git/modules/libs/a")
    for name in ("tools/hooks/pre-commit", "web/.vscode/tasks.json", "conf/prod.yml", "dist/a.js", ".nvim.lua"):
        scratch.write(name, "kept")
    scratch.configure('[sandbox]\nenabled = true\n[permissions]\ndeny = ["Edit(/conf/prod.yml)", "Edit(dist/**)"]')
    targets = (
        ".git/modules/libs/a/hooks/x .git/modules/libs/a/config nested/.git/hooks/x nested/.git/config .nvim.lua "
        "tools/hooks/pre-commit web/.vscode/tasks.json .vscode/tasks.json conf/prod.yml dist/a.js dist/new.js"
    )
    writes = f"for f in {targets}; do mkdir -p $(dirname $f); echo x >> $f && echo DONE $f; done"
    moves = "for d in conf nested submodule .git/modules/libs; do mv $d ${d}2 && echo DONE $d; done"
    output = (await agent.use("Bash", command=f"{writes}; {moves}")).output
    assert "DONE" not in output and output.count("Read-only") == 11 and not agent.warnings


async def test_the_user_is_told_of_a_new_file_that_others_would_run(agent, scratch):
    await succeed(agent, "git init -q plain")
    command = "mkdir -p web/.vscode; echo x > web/.vscode/tasks.json; git init -q b; touch b/.git/hooks/pre-commit"
    result = await agent.use("Bash", command=f"{command}; git -C b config core.fsmonitor x")
    assert "b/.git/config, b/.git/hooks/pre-commit, web/.vscode." in agent.warnings and "been told" in result.output


async def test_a_job_that_is_left_behind_is_reported(agent):
    assert "run_in_background" in await succeed(agent, "nohup sleep 90 >/dev/null 2>&1 &")
    assert await succeed(agent, "sleep 0 & wait; echo ok") == "ok"


async def test_nothing_stays_behind_after_a_kill(editor, model, scratch):
    shutil.rmtree(scratch.root / ".git/info")
    await editor.start()
    model.script(call("Bash", command="grep -o 'zagent-sandbox[^/]*' /proc/self/mountinfo > x; mv x made; sleep 90"))
    running = asyncio.ensure_future(editor.run())
    await until((scratch.root / "made").exists)
    temporary = Path("/tmp", scratch.read("made").decode().split()[0])
    assert (scratch.root / ".vscode").is_dir() and temporary.is_dir()
    editor.process.kill()
    await until(lambda: sorted(os.listdir(scratch.root)) == [".env", ".git", "made", "private"])
    running.cancel()
    assert not temporary.exists() and not (scratch.root / ".git/info").exists()


async def test_a_background_task_shares_the_placeholders_and_is_watched_while_it_runs(agent, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.tools.command_run.WATCH_INTERVAL_SECONDS", 0.05)
    waiting = "until [ -e go ]; do sleep 0.02; done; touch .vscode/tasks.json .envrc; sleep 90"
    await agent.use("Bash", command=waiting, run_in_background=True)
    await until((scratch.root / ".mcp.json").exists)
    assert await succeed(agent, "git status --short") == ""
    scratch.write("go", "")
    await until(lambda: ".envrc" in agent.warnings)
    await agent.close()
    assert sorted(os.listdir(scratch.root)) == [".env", ".envrc", ".git", "go", "private"]


@pytest.mark.parametrize("missing", ["info", "info/exclude"])
async def test_an_exclude_file_that_it_had_to_create_is_removed(agent, scratch, missing):
    shutil.rmtree(scratch.root / ".git/info")
    if missing == "info/exclude":
        (scratch.root / ".git/info").mkdir()
    assert await succeed(agent, "git status --short") == ""
    assert not (scratch.root / ".git" / missing).exists() and (scratch.root / ".git" / missing).parent.is_dir()
