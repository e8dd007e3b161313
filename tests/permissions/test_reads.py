"""The read policy, and the shell commands that read files which they do not name."""

import logging
import sys

import pytest

from tests.support.policies import make_policy
from tests.support.scratch import need_program
from zagent_lsp.ports.access import Edits, Reads, RunsCommand
from zagent_lsp.ports.reads import Visibility

NAMES = "a.py .env .env.example .env.test private/a review/a review/.env ../other/a ../shared/a ../shared/.env".split()


def effect(scratch, command, **rules):
    return make_policy(scratch, **rules).judge("Bash", RunsCommand(command), "default").effect


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"deny": ["Read(private/**)"], "ask": ["Read(review/**)"], "allow": ["Read(.env.test)", "Read(../shared/**)"]},
        {"deny": ["Read"]},
        {"ask": ["Read"]},
        {"allow": ["Read"]},
    ],
)
def test_every_form_of_the_check_agrees_with_the_verdict_of_a_read(scratch, rules):
    policy = make_policy(scratch, **rules)
    for path in (scratch.write(name, "text").resolve() for name in NAMES):
        verdict, visibility = policy.judge("Read", Reads((path,)), "default"), policy.reads.visibility(path)
        assert visibility.shows_text == (verdict.effect == "allow") == policy.reads.text_filter()(str(path)), path
        assert visibility.shows_name == (verdict.effect != "deny") == bool(policy.reads.visible_names([str(path)]))


def test_permission_for_a_folder_answers_only_the_question_that_was_asked(scratch):
    reads = make_policy(scratch, ask=["Read(review)", "Read(*.draft)"], deny=["Read(*.no)"]).reads
    folder = scratch.root / "review"
    found = [reads.visibility(folder / name, approved=[folder]) for name in ("a", "a.draft", ".env", "a.no")]
    assert found == [Visibility.OPEN, Visibility.ASK_RULE, Visibility.SECRET, Visibility.DENIED]
    assert reads.visibility(folder / "a", chosen=[folder]) is Visibility.ASK_RULE
    assert reads.visibility(folder / "a.no", approved=[folder / "a.no"]) is Visibility.DENIED


async def test_a_bare_ask_rule_for_read_still_loads_the_instructions_and_searches(agent, model, scratch):
    scratch.configure('[permissions]\nask = ["Read"]')
    scratch.write("AGENTS.md", "Be brief.")
    assert "AGENTS.md:1" in (await agent.use("Grep", pattern="brief")).output and len(agent.asked) == 1
    assert "Be brief." in model.sent()[0].text


def test_git_asks_before_it_prints_a_tracked_credential_file(scratch):
    scratch.git("init"), scratch.write(".env.test", "KEY=\n"), scratch.write("a.py", "a\n")
    scratch.git("add", "."), scratch.git("commit", "-m", "one")
    scratch.write("a.py", "b\n")
    assert effect(scratch, "git diff && git grep b -- a.py && git log --stat") == "allow"
    scratch.write(".env.test", "KEY=filled in\n")
    blob = scratch.git("rev-parse", "HEAD:.env.test").strip()
    for command in ("git diff", "git log -p", "git grep KEY", "git diff --no-patch -p", f"git cat-file -p {blob}"):
        assert effect(scratch, command) == effect(scratch, command, allow=["Bash(git *)"]) == "ask", command
    assert effect(scratch, "git diff a.py") == effect(scratch, "git diff", allow=["Read(.env.test)"]) == "allow"


def test_git_asks_before_it_prints_the_rest_of_the_repository(scratch):
    scratch.git("init"), scratch.write("web/a", "a\n"), scratch.write("api/a", "a\n"), scratch.git("add", ".")
    scratch.write("web/a", "b\n"), scratch.write("api/a", "b\n")
    scratch.root /= "web"
    effects = [effect(scratch, command) for command in ("git diff", "git diff .", "git grep b", "git status")]
    assert effects == ["ask", "allow", "allow", "allow"]
    assert effect(scratch, "git diff", allow=["Bash(git diff *)"]) == "allow"


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://me@example.invalid/a.git", "allow"),
        ("ssh://git@example.invalid:22/a.git", "allow"),
        ("https://me:password@example.invalid/a.git", "ask"),
        (f"https://{'t' * 40}@example.invalid/a.git", "ask"),
    ],
)
def test_a_token_in_the_address_of_a_remote_is_a_secret(scratch, address, expected):
    scratch.git("init"), scratch.git("remote", "add", "origin", address)
    assert {effect(scratch, command) for command in ("git remote -v", "cat .git/config", "grep -r url .")} == {expected}
    assert effect(scratch, "git remote") == "allow"


def test_ripgrep_is_judged_by_the_files_that_it_would_open(scratch):
    need_program("rg")
    scratch.git("init"), scratch.write(".gitignore", "node_modules\n")
    for name in ("a.py", ".env", ".env.sh", "node_modules/tls/test.key"):
        scratch.write(name, "text")
    for command in ("rg text", "rg -n -g '*.{py,ts}' text", "rg --json -e text -g '!*.md' .", "rg -l -tpy a"):
        assert effect(scratch, command) == "allow", command
    for command in (
        "rg -u text",
        "rg -t sh text",
        "rg --type=all text",
        "rg --hidden text",
        "rg -g '.e*' text",
        "rg text node_modules/tls",
    ):
        assert effect(scratch, command) == "ask", command
    scratch.write(".gitignore", "node_modules\n!.env\n")
    assert effect(scratch, "rg text") == "ask"


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_an_allow_rule_for_a_program_does_not_cover_a_link_to_a_secret(scratch):
    (scratch.root / "notes").symlink_to(scratch.write(".env", "KEY=1"))
    assert effect(scratch, "cat notes", allow=["Bash(cat *)"]) == "ask"


def test_permission_to_edit_a_secret_does_not_move_it_into_view(scratch):
    policy, old = make_policy(scratch, allow=["Edit(.env)", "Edit(.env.bak)"]), scratch.write(".env", "KEY=1")
    moves = [(old, scratch.root / name) for name in ("notes.txt", ".env.bak")]
    assert [policy.judge("Move", Edits(move, moves=(move,)), "acceptEdits").effect for move in moves] == [
        "ask",
        "allow",
    ]


def test_the_gravest_reason_is_never_cut_from_a_question(scratch):
    paths = (*(scratch.root / f"{number}.py" for number in range(20)), scratch.root / ".bashrc")
    reason = make_policy(scratch, ask=["apply_patch"]).judge("apply_patch", Edits(paths), "default").reason
    assert ".bashrc decides what runs" in reason and "13 more reasons" in reason and "ask rule" in reason


async def test_verdicts_are_logged_with_their_source_and_without_the_command(agent, scratch, caplog):
    settings = scratch.configure('[permissions]\nallow = ["Bash(make TOKEN=hunter2)"]\ndeny = ["Bash(rm *)"]')
    agent.answer = "deny"
    with caplog.at_level(logging.DEBUG, "zagent_lsp.permissions"):
        for command in ("make TOKEN=hunter2", "rm hunter2", "touch hunter2"):
            await agent.use("Bash", command=command)
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("zagent_lsp.permissions")]
    assert list(dict.fromkeys(logged)) == [
        f"Bash in default mode: allow ({settings}:2)",
        f"Bash in default mode: deny ({settings}:3)",
        "Bash in default mode: ask (no rule)",
    ]


@pytest.mark.parametrize(
    ("command", "folder", "rules", "warning"),
    [
        ("make && make install", None, {}, None),
        ("make && cat .env", None, {}, ".env may hold secrets"),
        ("make", "web", {}, "It starts in web"),
        ("make", "web", {"allow": ["Bash(make)"], "ask": ["Bash"]}, "It starts in web"),
        ("cat .env", None, {"ask": ["Bash"]}, ".env may hold secrets"),
    ],
)
def test_a_reason_is_routine_only_if_it_adds_nothing_to_the_command(scratch, command, folder, rules, warning):
    access = RunsCommand(command, cwd=folder and scratch.root / folder)
    verdict = make_policy(scratch, **rules).judge("Bash", access, "default")
    assert verdict.effect == "ask" and verdict.routine == (warning is None) and (warning or "") in verdict.reason
