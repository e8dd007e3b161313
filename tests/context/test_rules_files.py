"""Claude Code's instruction files beyond the project's own CLAUDE.md: rules, and the files above the repository."""

import json

import pytest

from tests.support.model_server import call
from tests.support.policies import make_policy
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.context.instruction_files import Candidate, InstructionReader, glob_matcher


async def test_rules_and_the_files_above_the_repository_load_from_widest_to_narrowest(agent, model, scratch):
    scratch.git("init")
    names = ["home/.claude/rules/style.md", "CLAUDE.md", "project/CLAUDE.md", "project/.claude/rules/db/sql.md"]
    for number, name in enumerate(names):
        scratch.write(scratch.folder / name, f"<!-- HIDDEN\nnote -->\nText {number}\n```\n<!-- code -->\n```")
    scratch.write("../AGENTS.md", "HIDDEN")
    await agent.run()
    places = [model.last.text.index(f"Text {number}") for number in range(4)]
    assert places == sorted(places) and "HIDDEN" not in model.last.text and "<!-- code -->" in model.last.text


async def test_a_rule_with_paths_loads_when_a_file_matches_and_stays(agent, model, scratch):
    scratch.configure("[context]\nmin_retain_rounds = 0")
    scratch.write(".claude/rules/api.md", '---\npaths:\n  - "web/**/*.{ts,tsx}"\n---\nValidate input.')
    scratch.write("web/.claude/rules/own.md", "---\npaths: api/*.ts\n---\nNested rule.")
    scratch.write(".claude/rules/other.md", "---\npaths: db/**\n---\nHIDDEN")
    scratch.write("a.ts", "x"), scratch.write("web/api/a.ts", "x")
    model.script(call("Read", file_path="a.ts"), call("Read", file_path="web/api/a.ts"))
    await agent.run()
    assert ["Validate input." in request.text for request in model.requests] == [False, False, True]
    await agent.restart()
    await agent.session.compact()
    await agent.run()
    assert [model.last.text.count(text) for text in ("Validate input.", "Nested rule.", "HIDDEN")] == [1, 1, 0]


async def test_rules_pass_the_read_policy_and_a_project_excludes_only_its_own(agent, model, scratch):
    scratch.write(".claude/settings.json", json.dumps({"claudeMdExcludes": ["**/rules/skip.md"]}))
    scratch.write(scratch.home / ".claude/rules/skip.md", "The user's own.")
    scratch.configure('[permissions]\ndeny = ["Read(denied.md)"]')
    for name in (".claude/rules/skip.md", ".claude/rules/denied.md", "../outside/a.md", ".env"):
        scratch.write(name, "HIDDEN")
    rules = scratch.root / ".claude/rules"
    for name, target in {"key.md": scratch.root / ".env", "out": scratch.folder / "outside", "loop": rules}.items():
        (rules / name).symlink_to(target)
    await agent.run()
    assert "The user's own." in model.last.text and "HIDDEN" not in model.last.text
    assert agent.warnings.count("are not loaded") == 3


@pytest.mark.parametrize(
    "paths",
    [
        "**/*.{ts,tsx}, lib",
        '"**/*.{ts,tsx}, lib/**"',
        '["**/*.ts", "**/*.tsx", "./lib/"]',
        "[**/*.{ts,tsx}, /lib/*]",
        "\n- **/*.{ts,tsx} # code\n- lib/**/*",
    ],
)
def test_paths_as_people_write_them(scratch, paths):
    rule = Candidate(scratch.write("rule.md", f"---\npaths: {paths}\n---\nBody"), scratch.root, (scratch.root,), True)
    loaded = InstructionReader(AppDirs.of(scratch.env), make_policy(scratch).reads, ()).read(rule, lambda *_: True)
    names = ["a.ts", "src/.hidden/a.tsx", "lib/a.py", "src/lib/a.py", "a.js"]
    assert (loaded.text, list(filter(glob_matcher(loaded.patterns), names))) == ("Body", names[:3])
