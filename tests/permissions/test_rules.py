"""Paths, modes, prompts and grants."""

import json
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, calls
from tests.support.policies import make_policy
from zagent_lsp.permissions import survey
from zagent_lsp.ports.access import Answer, CallsMcp, Edits, Fetches, Reads, RunsCommand

MODES = ("plan", "default", "acceptEdits", "bypassPermissions")


@pytest.mark.parametrize(
    ("tool", "name", "effects"),
    [
        ("Read", "a.py", "allow allow allow allow"),
        ("Read", ".env.example", "allow allow allow allow"),
        ("Read", "../outside", "ask ask ask allow"),
        ("Read", "sub/.env.local", "ask ask ask allow"),
        ("Read", "id_ed25519", "ask ask ask allow"),
        ("Edit", "a.py", "deny ask allow allow"),
        ("Edit", "../outside", "deny ask ask allow"),
        *(
            ("Edit", name, "deny ask ask allow")
            for name in (".git/hooks/x", ".zagent/config.toml", "sub/.claude/settings.json", ".mcp.json", ".GIT/config")
        ),
    ],
)
def test_modes(scratch, tool, name, effects):
    access = (Reads if tool == "Read" else Edits)((scratch.root / name,))
    assert " ".join(make_policy(scratch).judge(tool, access, mode).effect for mode in MODES) == effects


@pytest.mark.parametrize(
    ("pattern", "denied", "free"),
    [
        ("*.secret", "deep/a.secret", "a.secrets"),
        ("./db/**", "db/x/y", "src/db/x"),
        ("/db", "db/x", "src/db"),
        ("db/", "src/db/x", "dbx"),
        ("~/notes/*", "../home/notes/a", "notes/a"),
        ("/{root}/abs/**", "abs/a", "b"),
        ("{root}/abs/**", "abs/a", "b"),
    ],
)
def test_a_read_deny_covers_its_pattern_and_blocks_edits_too(scratch, pattern, denied, free):
    policy = make_policy(
        scratch, deny=[f"Read({pattern.format(root=scratch.root.as_posix())})"], allow=["Read", "Edit"]
    )
    for kind, tool in ((Reads, "Read"), (Edits, "Write")):
        effects = [
            policy.judge(tool, kind((scratch.root / name,)), "bypassPermissions").effect for name in (denied, free)
        ]
        assert effects == ["deny", "allow"]


def test_deny_beats_ask_beats_allow_for_every_kind_of_tool(scratch):
    policy = make_policy(
        scratch,
        allow=["WebFetch(domain:*.example.com)", "mcp__db", "Bash(git *)"],
        ask=["Bash(git push *)", "mcp__db__drop"],
        deny=["WebFetch(domain:bad.example.com)", "mcp__evil__*"],
    )
    fetches = [
        ("WebFetch", Fetches(f"https://{host}/"))
        for host in ("a.example.com", "BAD.example.com.", "example.com.evil.test")
    ]
    mcp = [
        (f"mcp__{server}__{name}", CallsMcp(server))
        for server, name in (("db", "read"), ("db", "drop"), ("evil", "x"), ("dbx", "x"))
    ]
    effects = [policy.judge(*call, "default").effect for call in (*fetches, *mcp, ("Bash", RunsCommand("git push")))]
    assert effects == ["allow", "deny", "ask", "allow", "ask", "deny", "ask", "ask"]


@pytest.mark.parametrize("rule", ["Bash(rm *", "bash(rm *)", "Bash()", "(rm)", "Bash rm"])
def test_a_broken_rule_is_named_and_never_widens(scratch, rule):
    scratch.configure(f"[permissions]\nallow = ['Bash(rm x)']\ndeny = [\n  {rule!r},\n]")
    policy = make_policy(scratch)
    assert policy.judge("Bash", RunsCommand("rm x"), "bypassPermissions").effect == "ask"
    assert f"config.toml:4: the rule `{rule}`" in str(policy.problems[0])
    scratch.configure("")
    assert make_policy(scratch, allow=[rule]).judge("Bash", RunsCommand("rm x"), "default").effect == "ask"


pieces = st.sampled_from(
    [
        *"Bash Read Edit WebFetch mcp__ ( ( ) ) * ** / ./ [ ] [! \\ ~ .. ! # : a a/ - ?".split(),
        " ",
        "\0",
        "\n",
        "a" * 300,
    ]
)


@given(st.lists(pieces, max_size=9).map("".join), st.sampled_from(["Read", "Edit", "Bash"]))
def test_no_rule_crashes_and_no_deny_rule_allows(scratch, text, tool):
    if not (scratch.root / "a").is_symlink():
        (scratch.root / "a").symlink_to("a")
    for rule in (text, f"{tool}({text})"):
        for effect in ("allow", "deny"):
            policy = make_policy(scratch, **{effect: [rule]})
            accesses = (
                ("Edit", Edits((scratch.root / "a",))),
                ("Bash", RunsCommand("a")),
                ("Bash", RunsCommand(f"grep -r x {'a' * 300} ..")),
                ("Read", Reads((scratch.folder / "a",))),
            )
            verdicts = [policy.judge(*call, "default").effect for call in accesses]
            assert effect == "allow" or "allow" not in verdicts


@pytest.mark.parametrize(
    ("pattern", "allowed", "not_allowed"),
    [
        ("/src/*", "src/a", "src/a/b"),
        ("src/**/*.py", "src/a.py", "lib/src/a.py"),
        ("*.md", "docs/a.md", "a.mdx"),
        ("build/", "x/build/a", "x/build"),
        ("/v[0-9]/[!_]?", "v1/ab", "v1/_b"),
        ("/\\[id\\]/\\*", "[id]/*", "i/a"),
    ],
)
def test_an_allow_rule_covers_its_pattern_and_no_more(scratch, pattern, allowed, not_allowed):
    policy = make_policy(scratch, allow=[f"Edit({pattern})"])
    effects = [policy.judge("Edit", Edits((scratch.root / name,)), "default").effect for name in (allowed, not_allowed)]
    assert effects == ["allow", "ask"]


@pytest.mark.parametrize("pattern", ["secret[", "[z-a]", "[[:digit:]]", "secrets\\"])
def test_a_path_pattern_that_cannot_be_read_asks(scratch, pattern):
    policy = make_policy(scratch, deny=[f"Read({pattern})"])
    assert policy.problems and policy.judge("Read", Reads((scratch.root / "a",)), "default").effect == "ask"


async def test_no_pattern_of_an_untrusted_project_stalls_the_server(agent, scratch):
    hooks = {"PreToolUse": [{"matcher": "(" * 30 + ".*" + ")*" * 30 + "!", "hooks": [{"type": "prompt"}]}]}
    rules = {"deny": [f"Read({'*a' * 30}*[b])", f"Read({'**/a/' * 30}[b])"]}
    scratch.write(".claude/settings.json", json.dumps({"permissions": rules, "hooks": hooks}))
    assert (await agent.use("Read", file_path=str(scratch.write("a/" * 60 + "a" * 200, "text")))).output == "1\ttext"


@pytest.mark.parametrize("exists", [True, False])
async def test_a_link_is_judged_and_shown_by_where_it_leads(agent, scratch, exists):
    scratch.configure('mode = "acceptEdits"\n[permissions]\nallow = ["Edit(/out/**)"]')
    outside = scratch.folder / "outside"
    outside.mkdir() if exists else None
    (scratch.root / "out").symlink_to(outside)
    agent.answer = "deny"
    await agent.use("Write", file_path="out/x", content="x")
    assert (
        str(outside / "x") in agent.asked[0].reason
        and agent.asked[0].risk_level == "high"
        and not (outside / "x").exists()
    )


async def test_a_denial_with_feedback_reaches_the_model_and_the_turn_goes_on(agent, model):
    agent.answer = Answer("deny", "use the Makefile")
    await agent.use("Bash", command="gcc a.c")
    kinds = [event.type for event in agent.events if event.type.startswith("permission")]
    assert "use the Makefile" in model.last.results[0] and kinds == [
        "permission_requested",
        "permission_resolved",
        "permission_denied",
    ]


@pytest.mark.parametrize(("decision", "prompts"), [("allow", 3), ("allowSession", 2), ("allowAlways", 1)])
async def test_how_long_an_answer_holds(agent, model, scratch, decision, prompts):
    agent.answer = decision
    model.script(calls(call("Bash", command="mkdir -p a 2>&1 | tail -5"), call("Bash", command="mkdir -pv b")))
    await agent.run()
    await agent.start(mode="default")
    await agent.use("Bash", command="mkdir c")
    assert len(agent.asked) == prompts and sorted(path.name for path in scratch.root.iterdir()) == ["a", "b", "c"]


async def test_a_denied_tool_is_not_offered_and_a_denied_file_not_attached(agent, model, scratch):
    scratch.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["WebFetch", "Read(plans.txt)"]}}))
    scratch.write("plans.txt", "HIDDEN"), scratch.write(".env", "HIDDEN")
    agent.answer = "deny"
    await agent.run("see @plans.txt and @.env")
    assert "WebFetch" not in model.last.tools and "HIDDEN" not in model.last.text and len(agent.asked) == 1


async def test_a_folder_cannot_be_moved_to_get_at_a_denied_file(agent, scratch):
    scratch.configure('mode = "acceptEdits"\n[permissions]\ndeny = ["Read(/conf/prod.yml)"]')
    scratch.write("conf/prod.yml", "x")
    assert "Permission denied" in (await agent.use("Move", file_path="conf", new_path="open")).output


WINDOW = """
import anyio, os, sys
from pathlib import Path
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.memory.locations import memory_folders
from zagent_lsp.permissions.grants import Grants
async def main():
    dirs = AppDirs.of(os.environ)
    for number in range(50):
        await Grants(dirs, Path.cwd()).add(f"Bash(w{sys.argv[1]}-{number})", always=True)
        memory_folders(dirs, Path.cwd())["project"].add(f"fact {sys.argv[1]}-{number}")
anyio.run(main)
"""


def test_four_windows_save_rules_and_memories_at_once_and_lose_none(scratch):
    windows = [
        subprocess.Popen([sys.executable, "-c", WINDOW, str(number)], cwd=scratch.root, env=scratch.env)
        for number in range(4)
    ]
    assert [window.wait(120) for window in windows] == [0] * 4
    (grants,) = scratch.home.rglob("grants/*.json")
    memories = [
        line
        for file in scratch.home.rglob("*.md")
        for line in file.read_text().split("\n")
        if line.startswith("- fact")
    ]
    assert len(json.loads(grants.read_text())["allow"]) == len(set(memories)) == len(memories) == 200


@pytest.mark.parametrize("name", [".env", "../outside", "private/notes"])
@pytest.mark.parametrize("mode", ["default", "acceptEdits"])
async def test_an_edit_that_fails_does_not_show_a_file_that_a_read_would_ask_for(agent, scratch, name, mode):
    scratch.configure(f'mode = "{mode}"\n[permissions]\nask = ["Read(private/**)"]')
    scratch.write(name, "API_KEY=hidden\n")
    agent.answer = "deny"
    result = await agent.use("Edit", file_path=name, old_string="API_KEY=x", new_string="")
    assert "hidden" not in result.output and len(agent.asked) == 1


@pytest.mark.parametrize(
    ("names", "effect"),
    [
        (["plain", "other"], "allow"),
        (["package"], "ask"),
        (["keys"], "ask"),
        (["plain", ".vscode"], "ask"),
        (["plain", "guarded"], "deny"),
    ],
)
def test_a_folder_is_judged_by_what_it_holds_and_where_that_lands(scratch, names, effect):
    for name in ("plain/tasks.json", "package/.claude/settings.json", "keys/.env"):
        scratch.write(name, "{}")
    policy = make_policy(scratch, deny=["Edit(/guarded/*.json)"])
    access = Edits(tuple(scratch.root / name for name in names))
    assert policy.judge("Move" if names[1:] else "Delete", access, "acceptEdits").effect == effect


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
async def test_a_search_goes_where_its_path_leads_when_it_is_judged(agent, model, scratch):
    scratch.configure('mode = "acceptEdits"')
    (scratch.root / "link").symlink_to(scratch.write("../elsewhere/f", "hidden\n").parent)
    model.script(calls(call("Delete", file_path="link"), call("Grep", pattern="hid", path="link")))
    await agent.run()
    assert "hidden" not in model.last.results[1]


@pytest.mark.parametrize("tool", ["MultiEdit", "apply_patch", "NotebookEdit"])
def test_whatever_names_edit_covers_its_other_forms(scratch, tool):
    access = Edits((scratch.root / "src/a.py",))
    for effect in ("allow", "ask", "deny"):
        mode = "default" if effect == "allow" else "bypassPermissions"
        for rule in ("Edit", "Edit(/src/**)", "Write(/src/**)"):
            assert make_policy(scratch, **{effect: [rule]}).judge(tool, access, mode).effect == effect
    policy = make_policy(scratch, deny=["Edit"])
    assert policy.hides(tool) and policy.names_tool(["Edit"], tool) and not policy.names_tool(["Read"], tool)
    assert policy.covers(["Edit"], tool, access) and policy.touches(["Edit"], tool, access)


@pytest.mark.parametrize(
    ("second", "effect"), [("src/b.py", "allow"), ("b.py", "ask"), ("src/.env", "ask"), ("src/kept/b.py", "deny")]
)
def test_a_patch_is_judged_file_by_file(scratch, second, effect):
    policy = make_policy(scratch, allow=["Edit(/src/**)"], deny=["apply_patch(/src/kept/**)"])
    access = Edits((scratch.root / "src/a.py", scratch.root / second))
    assert policy.judge("apply_patch", access, "default").effect == effect and not policy.problems


CREDENTIALS = (
    ".aws/credentials .npmrc web/.pypirc .docker/config.json .kube/config .ssh/work .config/gh/hosts.yml prod.env "
    ".cargo/credentials.toml terraform.tfstate service-account-1.json client_secret_x.json .ENV.production tls.pem "
    ".envrc .env-prod .env_local .netrc~ #.env# server.key.bak credentials.json.old app-firebase-adminsdk-1.json"
)
TEMPLATES = (
    ".env.local.example .env.sample example.env .env.template .ssh/work.pub cert.pem config.json credentials.py "
    ".envrc.example .env-example .env.example.bak .environment.yml notes.txt~"
)


def test_credential_files_ask_and_their_templates_do_not(scratch):
    policy = make_policy(scratch)
    names = f"{CREDENTIALS} {TEMPLATES}".split()
    paths = {name: scratch.write(f"{number}/{name}", "_authToken=x") for number, name in enumerate(names)}
    hidden = policy.guarded_paths().hidden
    for name, path in paths.items():
        asks = [
            policy.judge("Read", Reads((path,)), "acceptEdits").effect == "ask",
            policy.judge(
                "Bash", RunsCommand(f"cat '{path.relative_to(scratch.root).as_posix()}'"), "acceptEdits"
            ).effect
            == "ask",
            not policy.reads.visibility(path).shows_text,
            not policy.reads.text_filter()(str(path)),
            path in hidden,
        ]
        assert asks == [name in CREDENTIALS.split()] * 5, name


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_files_that_a_shell_git_or_an_editor_runs_ask_before_an_edit(scratch):
    scratch.root = scratch.home
    scratch.env["PATH"] = f"{scratch.home}/bin:{scratch.env['PATH']}"
    scratch.git("init"), scratch.git("config", "core.hooksPath", "ci"), scratch.git("config", "include.path", "../more")
    (scratch.home / ".zshrc").symlink_to("dotfiles/zshrc")
    (scratch.home / ".git/hooks/pre-push").symlink_to("../../push.sh")
    asking = (
        ".bashrc .profile .gitconfig .config/fish/config.fish .config/nvim/init.lua dotfiles/zshrc bin/ls "
        "ci/pre-commit more push.sh a/.pre-commit-config.yaml a/.idea/workspace.xml a/.dir-locals.el a/b.code-workspace"
    ).split()
    policy = make_policy(scratch, allow=["Edit"])
    names = [*asking, "notes.md", "a/profile.py", "a/bin/tool", ".gitignore"]
    assert [
        n for n in names if policy.judge("Write", Edits((scratch.home / n,)), "acceptEdits").effect == "ask"
    ] == asking


def test_a_later_survey_sees_what_has_changed(scratch, monkeypatch):
    monkeypatch.setattr(survey, "CLOCK_RESOLUTION_NS", 20_000_000)
    policy, first = make_policy(scratch, deny=["Read(*.secret)"]), scratch.write("a/b/one.secret", "")
    time.sleep(0.05)
    assert first in policy.guarded_paths().hidden and first in policy.guarded_paths().hidden
    later = {scratch.write("a/b/.env", ""), scratch.write("a/b/c/two.secret", "")}
    assert {first, *later} <= policy.guarded_paths().hidden


@pytest.mark.parametrize("mode", ["default", "bypassPermissions"])
def test_no_call_reads_the_tokens_of_mcp_servers(scratch, mode):
    tokens = scratch.write(scratch.home / ".local/share/zagent/credentials/oauth.sqlite3", "token")
    policy = make_policy(scratch, allow=["Read", "Bash"])
    assert policy.judge("Read", Reads((tokens,)), mode).effect == "deny"
    assert policy.judge("Bash", RunsCommand(f"cat {tokens.as_posix()}"), mode).effect == "deny"
    assert not policy.reads.visibility(tokens, approved=[tokens]).shows_text
