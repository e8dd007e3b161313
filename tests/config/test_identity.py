"""A project is the same under each of its names, and what version 1 stored under any of them is found."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs, project_key
from zagent_lsp.config.identity import identity_of
from zagent_lsp.config.load import load_configuration
from zagent_lsp.history.store import Store
from zagent_lsp.permissions.grants import Grants

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Making links needs a privilege")

STORED = Path(__file__).parents[1] / "fixtures/v1-names"
"""Version 1 wrote it, in one session each in `link`, `weblink` and `feature`. Only `feature` was trusted."""
MADE_IN = Path("/tmp/v1-names")
FACTS = ("the port is 8080", "the pages use pnpm", "releases are on Fridays")


@pytest.fixture
def dirs(scratch):
    """`project` with a subfolder `web`, a link to each, and the worktree `feature`."""
    scratch.write("web/a.txt", "a\n")
    scratch.write(".zagent/config.toml", 'output_style = "Be terse."\n')
    for arguments in ("init -q", "add .", "commit -qm Start", "worktree add -q ../feature"):
        scratch.git(*arguments.split())
    (scratch.folder / "link").symlink_to("project")
    (scratch.folder / "weblink").symlink_to("project/web")
    return AppDirs.of(scratch.env)


@pytest.fixture
def stored(scratch, dirs):
    for path in sorted(shutil.copytree(STORED, dirs.data).rglob("*"), reverse=True):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(bytes(MADE_IN), bytes(scratch.folder)))
        for name in ("project", "project/web", "link", "weblink", "feature"):
            if path.stem == project_key(MADE_IN / name):
                path.rename(path.with_stem(project_key(scratch.folder / name)))
                break


async def open_in(agent, folder):
    agent.workspace.roots = [folder]
    await agent.start(cwd=folder)


def titles(dirs, folder):
    return sorted(session.title.split(".")[0] for session in Store(dirs).page([folder]).sessions)


def is_trusted(dirs, folder):
    return load_configuration(folder, dirs, {}).untrusted is None


async def test_a_link_to_a_subfolder_gets_the_rules_and_instructions_of_its_repository(agent, model, scratch, dirs):
    scratch.write(".zagent/config.toml", '[permissions]\ndeny = ["Read(/web/a.txt)"]')
    scratch.write("AGENTS.md", "Rule of the top.")
    scratch.write("web/AGENTS.md", "Rule of web.")
    scratch.write("web/deep/AGENTS.md", "Rule of deep.")
    await open_in(agent, scratch.folder / "weblink")
    assert "Permission denied" in (await agent.use("Read", file_path="a.txt")).output
    await agent.use("Read", file_path=str(scratch.write("web/deep/b.txt", "b")))
    assert [model.last.text.count(f"Rule of {name}.") for name in ("the top", "web", "deep")] == [1, 1, 1]


@pytest.mark.parametrize("name", ["link", "feature"])
async def test_what_is_stored_under_one_name_holds_under_another(agent, model, scratch, dirs, name):
    agent.answer = "allowAlways"
    await open_in(agent, scratch.folder / name)
    await agent.run("First. Remember that the port is 8080.")
    await agent.use("Bash", command="mkdir one")
    assert {request.tool_name for request in agent.asked} == {"Trust", "Bash"}
    await agent.close()

    agent.asked.clear()
    await open_in(agent, scratch.root)
    assert not (await agent.use("Bash", command="mkdir two")).is_error and not agent.asked
    assert "the port is 8080" in model.last.text and "Be terse." in model.last.text
    assert titles(dirs, scratch.root) == titles(dirs, scratch.folder / name) == ["First", "go"]


async def test_what_version_1_stored_under_other_names_is_found(agent, model, scratch, dirs, stored):
    assert titles(dirs, scratch.root) == ["Opened as feature", "Opened as link"]
    assert titles(dirs, scratch.root / "web") == ["Opened as weblink"]
    assert set(Grants(dirs, scratch.root).rules()) == {"Bash(mkdir *)", "Bash(rmdir made)"}
    assert Grants(dirs, scratch.root / "web").rules() == ("Bash(touch *)",)
    await agent.run()
    assert all(text in model.last.text for text in (*FACTS, "Be terse.")) and not agent.asked

    await agent.use("Memory", action="forget", text="pnpm")
    await agent.close()
    await open_in(agent, scratch.folder / "weblink")
    await agent.run()
    assert [fact in model.last.text for fact in FACTS] == [True, False, True]


def test_revoking_trust_covers_every_name(scratch, dirs, stored):
    assert is_trusted(dirs, scratch.root)
    trust.revoke(dirs, scratch.root)
    assert not is_trusted(dirs, scratch.root) and not is_trusted(dirs, scratch.folder / "feature")


def test_a_worktree_with_other_settings_needs_trust_of_its_own(scratch, dirs, stored):
    scratch.write("../feature/.zagent/config.toml", '[permissions]\nallow = ["Bash"]')
    assert is_trusted(dirs, scratch.root) and not is_trusted(dirs, scratch.folder / "feature")


def test_continuing_never_moves_to_another_worktree(scratch, dirs, stored):
    store = Store(dirs)
    for folder, name in ((scratch.root, "link"), (scratch.folder / "feature", "feature")):
        assert store.find(store.latest(folder)).parent.name.startswith(name)


async def test_a_worktree_does_not_get_the_main_checkouts_instructions(agent, model, scratch, dirs):
    scratch.git("worktree", "add", "-q", "inner")
    scratch.write("AGENTS.md", "Rule of main.")
    scratch.write("inner/AGENTS.md", "Rule of inner.")
    await agent.start(cwd=scratch.root / "inner")
    await agent.use("Read", file_path="web/a.txt")
    assert "Rule of inner." in model.last.text and "Rule of main." not in model.last.text


def test_only_a_folder_that_the_repository_knows_counts_as_its_worktree(scratch, dirs):
    assert identity_of(scratch.folder / "feature/web") == scratch.root / "web"
    copy = shutil.copytree(scratch.folder / "feature", scratch.folder / "copy")
    assert identity_of(copy) == copy


def test_case_does_not_count_where_the_disk_ignores_it(scratch, monkeypatch):
    if not (scratch.folder / "PROJECT").exists():
        assert identity_of(scratch.write("../PROJECT/a", "").parent) == scratch.folder / "PROJECT"
        # From here on, play such a disk.
        monkeypatch.setattr(os.path, "lexists", lambda path: Path(path).name.lower() == "home")
    assert identity_of(scratch.folder / "Home") == scratch.home
