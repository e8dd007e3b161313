"""Read-only git commands against Read rules, in a real repository."""

import threading

import pytest

from tests.support.policies import make_policy
from tests.support.scratch import Scratch
from zagent_lsp.permissions import commands, tracked
from zagent_lsp.ports.access import RunsCommand

RULES = ["Read(/private/**)", "Read(gone.txt)"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Three commits: all is added, `gone.txt` goes, `src/a.py` changes. Two files differ since, and in the stash."""
    scratch = Scratch(tmp_path_factory.mktemp("git"))
    scratch.git("init")
    for name in ("src/a.py", "private/ké y.txt", "gone.txt"):
        scratch.write(name, f"text of {name}\n")
    scratch.git("add", "."), scratch.git("commit", "-m", "one")
    scratch.git("rm", "gone.txt"), scratch.git("commit", "-m", "two")
    scratch.write("src/a.py", "text, changed\n")
    scratch.git("commit", "-am", "about private/x and gone.txt")
    scratch.write("src/a.py", "text, again\n"), scratch.write("private/ké y.txt", "text, hidden\n")
    scratch.git("stash"), scratch.git("stash", "apply")
    return scratch


def effect(scratch, command, mode="default", **rules):
    return make_policy(scratch, **rules).judge("Bash", RunsCommand(command), mode).effect


@pytest.mark.parametrize(
    "command",
    [
        "git diff",
        "git diff --stat -p",
        "git diff --check",
        "git diff -- '*.txt'",
        "git diff p*e",
        "git diff HEAD~2 HEAD",
        "git diff HEAD:private stash:private",
        "git -C src diff",
        "cd src && git diff -- :/private",
        "git log -p",
        "git log -2 -U0 --graph --oneline",
        "git show HEAD~1",
        "git show HEAD:src/a.py HEAD~1",
        "cd src && git show 'HEAD:private/ké y.txt'",
        "git show BLOB",
        "git cat-file -p BLOB",
        "git grep text HEAD~2",
        "git stash show -p",
        "bash -c 'git diff'",
    ],
)
def test_what_would_print_a_hidden_file_asks_in_every_mode(repository, command):
    command = command.replace("BLOB", repository.git("rev-parse", "HEAD~2:gone.txt").strip())
    assert effect(repository, command, deny=RULES, allow=["Bash(git *)"]) != "allow"
    assert effect(repository, command, "bypassPermissions", ask=RULES) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "git diff src",
        "git diff -- src/*.py",
        "git diff --stat",
        "git diff --cached",
        "git diff HEAD~1..HEAD",
        "git log --stat",
        "git log -p -n 1",
        "git log -p --follow src/a.py",
        "git show",
        "git show -s HEAD~1",
        "git show HEAD:src/a.py",
        "git grep text HEAD -- src",
        "git blame src/a.py",
    ],
)
def test_what_would_not_needs_no_prompt(repository, command):
    assert effect(repository, command, deny=RULES) == "allow"


def test_a_rule_for_an_untracked_file_costs_no_prompt_unless_git_cannot_say(repository, monkeypatch):
    command = "git diff && git log -p --all && git show HEAD~1"
    assert effect(repository, command, deny=["Read(.env)"]) == "allow"
    monkeypatch.setitem(tracked.NAMES_INSTEAD, "git diff", ("--no-such-option",))
    assert (effect(repository, command), effect(repository, command, deny=["Read(.env)"])) == ("allow", "ask")


def test_judging_runs_no_program_that_the_repository_names(scratch):
    scratch.git("init"), scratch.write("a", "a"), scratch.git("add", "a")
    scratch.git("config", "core.fsmonitor", "touch M #")
    assert effect(scratch, "git diff", deny=RULES) == "ask" and not (scratch.root / "M").exists()


@pytest.mark.parametrize("hooks", ["", "[[hooks.PreToolUse]]\nhooks = [{command = 'true'}]"])
async def test_folders_are_walked_off_the_event_loop(agent, scratch, monkeypatch, hooks):
    threads, walk = set(), commands.walk

    def watched(*arguments, **options):
        threads.add(threading.current_thread())
        return walk(*arguments, **options)

    monkeypatch.setattr(commands, "walk", watched)
    scratch.configure(f'[permissions]\ndeny = ["Read(secret)"]\n{hooks}')
    scratch.write("sub/secret", "x")
    assert (
        "would read a file that the deny rule Read(secret)" in (await agent.use("Bash", command="grep -r x .")).output
    )
    assert threads and threading.current_thread() not in threads
