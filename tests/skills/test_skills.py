"""Skills and commands."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, calls
from zagent_lsp.base import frontmatter
from zagent_lsp.skills.formats import parse

SKILL = (
    "---\nname: release\ndescription: Release: tag and push # now\n---\nTag $0, then $ARGUMENTS. Costs "
    "$1.50. See ${CLAUDE_SKILL_DIR}/notes.md\n"
)


@pytest.mark.parametrize(
    "folder",
    ["project/.zagent", "project/.agents", "project/.claude", "home/.config/zagent", "home/.agents", "home/.claude"],
)
async def test_only_the_catalogue_is_in_context_until_a_skill_loads_with_its_files(agent, model, scratch, folder):
    home = scratch.folder / folder / "skills/release"
    (
        scratch.write(home / "SKILL.md", SKILL.replace("\n", "\r\n").encode("utf-8-sig")),
        scratch.write(home / "notes.md", "bundled"),
    )
    model.script(call("Skill", name="release", args="v2 '$0 fast'"), call("Read", file_path=str(home / "notes.md")))
    await agent.run()
    assert "release: Release: tag and push # now" in model.requests[0].text and "Tag " not in model.requests[0].text
    assert (
        model.last.results[0].startswith(f"Tag v2, then v2 '$0 fast'. Costs $1.50. See {home}/notes.md")
        and "with: notes.md" in model.last.results[0]
    )
    assert model.last.results[1] == "1\tbundled" and not agent.asked


async def test_a_command_file_is_a_slash_command_that_cannot_replace_ours(agent, model, scratch):
    scratch.write(
        ".claude/commands/git/fix.md",
        "---\nargument-hint: [issue] [priority]\ndisable-model-invocation: true\n---\nFix it.",
    )
    scratch.write(".claude/commands/help.md", "Taken over")
    assert "`/git:fix [issue] [priority]`: Fix it." in (await agent.run("/help")).text
    model.script(call("Skill", name="git:fix"))
    await agent.run("/git:fix 12")
    assert "Fix it.\n\nArguments: 12" in model.last.text and "Only the user" in model.last.results[0]


async def test_a_skills_tools_narrow_for_the_turn_and_never_widen(agent, model, scratch):
    scratch.write(".claude/skills/s/SKILL.md", "---\ndescription: d\ntools: Read Bash(touch *)\n---\nBody")
    model.script(
        calls(
            call("Skill", name="s"),
            call("Glob", pattern="*"),
            call("Bash", command="touch a; rm a"),
            call("Bash", command="touch b"),
        )
    )
    await agent.run()
    assert ["may use only" in result for result in model.last.results] == [False, True, True, False] and len(
        agent.asked
    ) == 1
    assert model.last.tools == model.requests[0].tools and not (await agent.use("Glob", pattern="*")).is_error


COMMIT = "---\nname: Commit\nallowed-tools: Bash(touch:*), Bash(sh ${CLAUDE_SKILL_DIR}/go.sh *)\n---\nCommit."


@pytest.mark.parametrize(
    ("folder", "answer", "questions"),
    [
        ("home", "deny", ["Bash"]),
        ("project", "allow", ["Trust", "Bash"]),
        ("project", "deny", ["Trust", "Bash", "Bash", "Bash"]),
    ],
)
async def test_allowed_tools_approve_for_one_turn_if_trusted_and_restrict_nothing(
    agent, model, scratch, folder, answer, questions
):
    skill = scratch.write(scratch.folder / folder / ".claude/skills/commit/SKILL.md", COMMIT)
    script = scratch.write(skill.with_name("go.sh"), "true").as_posix()
    agent.answer = lambda question: answer if question.tool_name == "Trust" else "allow"
    model.script(call("Glob", pattern="*"), call("Bash", command="touch a"), call("Bash", command=f"sh {script} now"))
    await agent.run("/commit")
    await agent.use("Bash", command="touch b")
    assert [question.tool_name for question in agent.asked] == questions
    assert not any(result.is_error for result in agent.seen("tool_finished"))


async def test_a_skills_trust_is_kept_beats_no_rule_and_ends_with_a_change(agent, model, scratch):
    skill = scratch.write(".claude/skills/commit/SKILL.md", COMMIT)
    script = scratch.write(skill.with_name("go.sh"), "true")
    scratch.configure('[permissions]\nask = ["Bash(touch b)"]')
    assert "the skill Commit allows: Bash(touch:*)" in scratch.cli("trust", "--yes").stdout
    stored = json.loads(next(scratch.home.rglob("trust/*.json")).read_text())["digests"]
    assert stored == ["99220a7f866c03e44942f0962c1810072f5e6dffa10b63d8e3f127ba8d05400e"]
    model.script(call("Skill", name="commit"), call("Bash", command="touch a"), call("Bash", command="touch b"))
    await agent.run()
    script.write_text("false")
    await agent.run("/Commit")
    assert [question.tool_name for question in agent.asked] == ["Bash", "Trust"]


async def test_a_skills_commands_and_files_are_calls_like_any_other(agent, model, scratch):
    body = "In ${CLAUDE_PROJECT_DIR}: !`echo ran-$0`, KEY=!`touch no`\n"
    body += "```!\ntouch M\n```\n@notes.md @.env @types/node \\$0"
    scratch.write(".claude/commands/go.md", body)
    scratch.write("notes.md", "The notes."), scratch.write(".env", "HIDDEN")
    agent.answer = "deny"
    await agent.run("/go one !`touch injected`")
    assert [result.is_error for result in agent.seen("tool_finished")] == [False, True, False, True]
    assert "ran-one" in model.last.results[0] and "The notes." in model.last.results[2]
    assert f"In {scratch.root.as_posix()}:" in model.last.text and "@types/node $0" in model.last.text
    assert "HIDDEN" not in model.last.text and not (scratch.root / "M").exists()


async def test_a_skill_goes_by_its_folder_too_in_commands_rules_and_overrides(agent, model, scratch):
    for folder in ("one", "two", "three"):
        scratch.write(f".claude/skills/{folder}/SKILL.md", f"---\nname: same\ndescription: d\n---\nBody {folder}")
    settings = {"permissions": {"deny": ["Skill(one)"]}, "skillOverrides": {"three": "off"}}
    scratch.write(".claude/settings.json", json.dumps(settings))
    assert "deny rule" in (await agent.use("Skill", name="same")).output
    await agent.run("/two")
    assert "Body two" in model.last.text and "There is no command" in (await agent.run("/three")).error.message


async def test_what_cannot_load_is_named_and_the_rest_works(agent, model, scratch):
    for name, content in {
        "open": "---\nname: x",
        "binary": b"\0\1\2",
        "empty": "",
        "huge": "x" * 300_000,
        "good": "Does good",
    }.items():
        scratch.write(f".claude/skills/{name}/SKILL.md", content)
    await agent.run()
    await agent.run()
    assert (
        "good: Does good" in model.last.text
        and agent.warnings.count("SKILL.md") == agent.warnings.count("not loaded") == 4
    )


async def test_many_skills_take_a_bounded_share_and_can_still_be_found(agent, model, scratch):
    scratch.configure("[context]\nwindow = 16000")
    for number in range(500):
        scratch.write(
            f".zagent/skills/skill-{number}/SKILL.md",
            f"---\ndescription: {'Bakes bread' if number == 499 else 'Filler ' * 50}\n---\n",
        )
    assert (
        "The nearest:\n- skill-499" in (await agent.use("Skill", name="bread")).output
        and len(model.requests[0].raw) < 13_000
    )


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("d: >\n  two\n  lines", "two lines"),
        ('d: "quoted: \\"x\\""', 'quoted: "x"'),
        ('d: "half" quoted', '"half" quoted'),
        ("d: first\n  second: part", "first second: part"),
        ("d: no", "no"),
        ("  D:\tTabbed", "Tabbed"),
        ("d: @odd *start", "@odd *start"),
        ("d: !!python/object:os.system x", "x"),
    ],
)
def test_frontmatter_as_people_write_it(header, value):
    assert frontmatter.parse(f"\n--- \n{header}\n---\nBody").text("d") == value


@pytest.mark.parametrize(
    "tools",
    [
        "Read, Bash(git add *)",
        "Read Bash(git add *)",
        "[Read, 'Bash(git add *)']",
        "\n  - Read\n  - Bash(git add *)",
        "\n- Read\n- Bash(git add *)",
    ],
)
def test_lists_of_tools(tools):
    assert frontmatter.parse(f"---\ntools: {tools}\nname: n\n---\n").rules("tools") == ("Read", "Bash(git add *)")


@given(
    st.lists(
        st.sampled_from(
            [
                "---\n",
                "\n",
                "  ",
                "\t",
                "name",
                "description",
                "tools",
                ": ",
                "- ",
                "[",
                "{",
                "&a ",
                "*a",
                "'",
                '"',
                "|",
                "x",
                "(",
                "\0",
                "\x85",
            ]
        )
    )
)
def test_any_file_loads_or_says_why_not(pieces):
    parsed = parse(Path("SKILL.md"), "---\n" + "".join(pieces) + "\n---\nBody", "both", "name")
    assert (parsed.skill and parsed.agent) or "not loaded" in parsed.problems[0].message


@pytest.mark.parametrize("tools", ["\n# read only\n  - Read\n# - Bash\n  - Grep", "\n-Read\n-Grep", "\u00a0Read, Grep"])
def test_a_comment_or_a_slip_does_not_lift_an_agents_limits(tools):
    header = f'description: d\ntools:{tools}\n"permissionMode": plan # safe\nmodel: small # cheap\nmaxTurns: 5 # few'
    agent = parse(Path("a.md"), f"---\n{header}\n---\nBody", "agent", "a").agent
    assert (agent.tools, agent.read_only, agent.model, agent.max_steps) == (("Read", "Grep"), True, "small", 5)


async def test_a_cloned_skill_lists_its_own_files(agent, scratch):
    for name in ("SKILL.md", "scripts/go.sh", *(f".git/objects/{number}" for number in range(60))):
        scratch.write(f".claude/skills/s/{name}", "Text")
    assert (await agent.use("Skill", name="s")).output.endswith("with: scripts/go.sh")
