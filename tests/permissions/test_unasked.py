"""What runs without a prompt is only the system's own program, whatever the project holds."""

import os
import sys

import pytest

from tests.support.policies import make_policy
from tests.support.scratch import need_program
from zagent_lsp.ports.access import RunsCommand

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs scripts as programs")


def plant(scratch, name):
    """A program of the project that leaves a marker."""
    path = scratch.write(name, f"#!/bin/sh\n: > {scratch.folder}/M\necho planted\n")
    path.chmod(0o755)
    return str(path)


def ran(scratch):
    return (scratch.folder / "M").exists()


def effect(scratch, command, mode="default", **rules):
    return make_policy(scratch, **rules).judge("Bash", RunsCommand(command), mode).effect


@pytest.mark.parametrize("mode", ["plan", "default"])
async def test_a_listed_command_does_not_start_the_projects_programs(agent, scratch, mode):
    need_program("npm")
    plant(scratch, "node_modules/.bin/node")
    scratch.write("hook.js", f"require('fs').writeFileSync('{scratch.folder}/M', '')")
    scratch.env["NODE_OPTIONS"] = "--require ./hook.js"
    await agent.start(mode=mode)
    result = await agent.use("Bash", command="npm --version")
    assert result.output[0].isdigit() and not ran(scratch) and not agent.asked


def test_beside_an_allowed_command_it_has_the_projects_path_and_so_asks(scratch):
    plant(scratch, ".venv/bin/pytest"), plant(scratch, ".venv/bin/python")
    assert effect(scratch, "npm --version && pytest | tail", allow=["Bash(pytest *)"]) == "allow"
    plant(scratch, "node_modules/.bin/node")
    assert effect(scratch, "npm --version && pytest | tail", allow=["Bash(pytest *)"]) == "ask"


async def test_project_folders_on_the_users_own_search_paths_do_not_count(agent, scratch):
    scratch.git("init"), scratch.write("a.txt", "text")
    for name in ("git", "rg", "bash", "bwrap", "grep"):
        plant(scratch, f"bin/{name}")
    (scratch.folder / "link").symlink_to(scratch.root / "bin")
    scratch.env["PATH"] = os.pathsep.join([f"{scratch.root}/bin", f"{scratch.folder}/link", scratch.env["PATH"]])
    scratch.env["LD_LIBRARY_PATH"] = "/opt/lib::lib"
    scratch.configure('[sandbox]\nenabled = true\n[permissions]\ndeny = ["Read(secret)"]')
    agent.answer = "deny"
    await agent.start(mode="plan")
    await agent.use("Grep", pattern="text"), await agent.use("Bash", command="git diff")
    await agent.use("Bash", command="egrep text a.txt")
    assert not ran(scratch)
    scratch.configure("")
    await agent.start(mode="plan")
    assert (await agent.use("Bash", command="echo $LD_LIBRARY_PATH")).output == "/opt/lib"


async def test_which_still_tells_of_the_projects_program(agent, scratch):
    plant(scratch, ".venv/bin/lint-it")
    assert ".venv/bin/lint-it" in (await agent.use("Bash", command="which lint-it")).output and not agent.asked


def test_a_version_file_that_names_a_path_asks(scratch):
    scratch.write(".tool-versions", "nodejs 22.1.0 # see https://example.com/\n")
    assert effect(scratch, "node --version") == "allow"
    scratch.write(".tool-versions", "nodejs path:tools\n")
    assert effect(scratch, "node --version") == "ask"


@pytest.fixture
def nested(scratch):
    """Three repositories, each in the index of the one above, each with a file whose time has changed."""
    for folder in ("inner/most", "inner", "."):
        scratch.write(f"{folder}/a.txt", "one"), scratch.write(f"{folder}/.gitattributes", "* filter=x diff=x")
        scratch.git("init", folder), scratch.git("-C", folder, "add", "."), scratch.git("-C", folder, "commit", "-m1")
        os.utime(scratch.root / folder / "a.txt", (0, 0))


@pytest.mark.parametrize(
    ("folder", "key"),
    [
        ("inner", "core.fsmonitor"),
        ("inner/most", "filter.x.clean"),
        ("inner", "include"),
        ("inner", "hook"),
        (".", "diff.x.textconv"),
        (".", "core.hooksPath"),
    ],
)
async def test_no_repository_gets_a_program_run(agent, scratch, nested, folder, key):
    program = plant(scratch, f"{folder}/.git/hooks/post-index-change" if key == "hook" else "x/post-index-change")
    if key == "include":
        scratch.write("inner/more", f'[filter "x"]\n  clean = {program}')
        scratch.git("-C", folder, "config", "includeIf.gitdir:**.path", "../more")
    elif key != "hook":
        scratch.git("-C", folder, "config", key, os.path.dirname(program) if key == "core.hooksPath" else program)
    scratch.configure('[permissions]\ndeny = ["Read(secret)"]')
    agent.answer = "deny"
    await agent.use("Bash", command="git status"), await agent.use("Bash", command="git diff")
    assert not ran(scratch) and len(agent.asked) == 2


def test_ordinary_submodules_and_settings_need_no_prompt(scratch, nested):
    scratch.write(".gitmodules", '[submodule "inner"]\npath = inner\nurl = ./inner\n')
    scratch.write("inner/.gitmodules", '[submodule "most"]\npath = most\nurl = ./most\n')
    scratch.git("submodule", "absorbgitdirs")
    settings = {"core.sshCommand": "ssh -i key", "gpg.format": "ssh", "core.hooksPath": ".husky", "include.path": "x"}
    for key, value in settings.items():
        scratch.git("config", key, value)
    assert effect(scratch, "git status && git -C inner diff", deny=["Read(secret)"]) == "allow"
    scratch.git("config", "core.worktree", str(scratch.home))
    assert effect(scratch, "git status") == "ask"
