"""apply_patch: its format, who gets it, and its way through rules, hooks and undo."""

import difflib
import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.model_server import call
from zagent_lsp.base.patches import MAX_PATCH_CHARACTERS, PatchError, parse_patch, render_patch
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.tools.apply_patch import is_trained_on_patches
from zagent_lsp.workspace.patching import apply_hunks

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TWINS = "class A:\n def f():\n  x\nclass B:\n def f():\n  x\n"


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch"


def updated(text, hunks):
    return apply_hunks(text, parse_patch(patch(f"*** Update File: a\n{hunks}"))[0].hunks)


@pytest.fixture
def patcher(agent, scratch, model):
    scratch.use_model(model.url, "gpt-5.2")
    return agent


@pytest.mark.parametrize(
    ("text", "hunks", "expected"),
    [
        ("a\nb", "-b\n+c", "a\nc"),
        ("a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n", "a\n\nc\n"),
        (TWINS, "@@ class B:\n@@ def f\n-  x\n+  y", TWINS[:-2] + "y\n"),
        (TWINS, "@@ class B:\n class B:\n+ z", TWINS.replace("B:\n", "B:\n z\n")),
        ("a\nb\na\n", "-a\n+c\n*** End of File", "a\nb\nc\n"),
        ("a\nb\n", "@@\n+c", "a\nb\nc\n"),
        ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
        ("a\nb\nc\n", "@@\n-c\n+3\n\n@@\n-a\n+1", "1\nb\n3\n"),
        ("a\nb\nc\n", "@@\n-a\n b\n@@\n b\n-c", "b\n"),
        ("\t“a” \nb\n", ' "a"\n-b\n+c', "\t“a” \nc\n"),
        ("*** End Patch\na\n", " *** End Patch\n-a", "*** End Patch\n"),
    ],
)
def test_hunks_apply(text, hunks, expected):
    assert updated(text, hunks) == expected


@pytest.mark.parametrize(
    ("hunks", "message"),
    [
        ("-  x\n+  y", "several places"),
        ("-  z", "not found"),
        ("@@ class B:\n-class A:", "not found"),
        ("@@\n-class A:\n@@\n-class A:", "Two hunks"),
        ("class A:", "Line 3"),
        (" class A:", "changes nothing"),
    ],
)
def test_an_unclear_hunk_is_refused(hunks, message):
    with pytest.raises((ToolError, PatchError), match=message):
        updated(TWINS, hunks)


@pytest.mark.parametrize("wrapper", ["\n{}\n", "<<EOF\n{}\nEOF\n", "apply_patch <<'END'\n{}\nEND", "```diff\n{}\n```"])
def test_a_wrapper_and_crlf_are_ignored(wrapper):
    (added,) = parse_patch(wrapper.format(patch("*** Add File: a b\n+one\n+")).replace("\n", "\r\n"))
    assert (added.path, added.content) == ("a b", "one\n\n")


def test_a_cut_off_or_huge_patch_is_refused():
    with pytest.raises(PatchError, match="last line"):
        parse_patch("*** Begin Patch\n*** Add File: a\n+one")
    with pytest.raises(PatchError, match="smaller"):
        parse_patch("+" * (MAX_PATCH_CHARACTERS + 1))


LINES = st.lists(st.integers(0, 30).map("line {}\n".format), unique=True, min_size=1)


@given(LINES, LINES, st.integers(1, 3))
def test_the_diff_of_two_texts_makes_one_into_the_other(old, new, context):
    assume(old != new)
    assert updated("".join(old), "".join(list(difflib.unified_diff(old, new, n=context))[2:])) == "".join(new)


PIECES = "*** Update File: a|*** Add File: b|*** Delete File:|*** Move to: c|*** End of File|@@|@@ a| a|-a|+b|-||x"


@given(st.lists(st.sampled_from(PIECES.split("|"))), st.text("a\n", max_size=8))
def test_any_patch_applies_or_is_refused(lines, text):
    with suppress(PatchError, ToolError):
        for part in parse_patch(patch("\n".join(["*** Update File: a", *lines]))):
            growth = sum(len(hunk.new_lines) - len(hunk.old_lines) for hunk in part.hunks)
            assert abs(len(apply_hunks(text, part.hunks).splitlines()) - len(text.splitlines()) - growth) <= 1


@given(st.lists(st.sampled_from([*PIECES.split("|"), "@@ a @@ @@", " *** Add File: x", "*** Delete File: d"])))
def test_a_patch_that_is_written_out_again_reads_the_same(lines):
    try:
        patches = parse_patch(patch("\n".join(["*** Update File: a", "-a", *lines])))
    except PatchError:
        return
    assert parse_patch(render_patch(patches)) == patches


def test_which_models_are_trained_on_patches():
    trained = "gpt-5 openai/gpt-5.2 GPT-5.1-codex-max gpt-6 codex-mini-latest openai.gpt-5.4"
    others = "gpt-4.1 gpt-4o gpt-35-turbo openai/gpt-oss-120b gpt-oss:20b o3 claude-opus-5 gpt-6b minigpt-5"
    assert list(filter(is_trained_on_patches, f"{trained} {others}".split())) == trained.split()


async def test_a_patch_applies_whole_or_not_at_all(patcher, model, scratch):
    scratch.write("a.py", b"\xef\xbb\xbfa = 1\r\n")
    scratch.write("old", "old\n")
    body = "*** Add File: new/b\n+b\n*** Delete File: old\n*** Update File: a.py\n*** Move to: c.py\n-a = {}\n+a = ("
    failed = await patcher.use("apply_patch", input=patch(body.format(2)))
    assert "In a.py: The hunk was not found" in failed.output
    assert not (scratch.root / "new").exists()
    assert not {"Edit", "MultiEdit"} & set(model.last.tools)
    assert "use Edit" not in json.dumps(model.last.body)
    done = await patcher.use("apply_patch", input=patch(body.format(1)))
    assert done.output.startswith("Created new/b (+1 -0 lines).\nDeleted old\nMoved a.py to c.py\nEdited c.py (+1 -1")
    assert "syntax error" in done.output
    assert scratch.read("c.py") == b"\xef\xbb\xbfa = (\r\n"
    await patcher.run("/undo")
    assert (scratch.read("a.py"), scratch.read("old")) == (b"\xef\xbb\xbfa = 1\r\n", b"old\n")


async def test_rules_guards_and_edit_hooks_cover_each_file(patcher, scratch):
    def hook(matcher, name):
        return [{"matcher": matcher, "hooks": [{"command": sys.executable, "args": [str(EXAMPLES / name)]}]}]

    hooks = {"PreToolUse": hook("Edit", "guard_path.py"), "PostToolUse": hook("Edit|Write", "format_after_edit.py")}
    scratch.write(".claude/settings.json", json.dumps({"hooks": hooks, "permissions": {"deny": ["Edit(locked)"]}}))
    for name in ("a.py", "old.py", "migrations/1.py"):
        scratch.write(name, "a = 1\n")
    await patcher.trust()
    good = "*** Update File: a.py\n-a = 1\n+a=2\n*** Add File: b.py\n+b=1\n"
    for bad, reason in [
        ("*** Delete File: migrations/1.py", "Migrations are generated"),
        ("*** Update File: old.py\n*** Move to: locked", "Permission denied"),
        ("*** Add File: old.py\n+b = 1", "have not read it"),
    ]:
        assert reason in (await patcher.use("apply_patch", input=patch(good + bad))).output
        assert scratch.read("a.py") == b"a = 1\n"
    await patcher.use("apply_patch", input=patch(good + "*** Delete File: old.py"))
    assert (scratch.read("a.py"), scratch.read("b.py")) == (b"a = 2\n", b"b = 1\n")
    assert {run.exit_code for run in patcher.seen("hook_run_finished")[-5:]} == {0}


@pytest.mark.parametrize(("name", "setting", "tool"), [("gpt-5", "replace", "Edit"), ("mock", "patch", "apply_patch")])
async def test_the_setting_overrules_the_model(agent, model, scratch, name, setting, tool):
    scratch.use_model(model.url, name)
    scratch.configure(f'[tools]\nedit_format = "{setting}"')
    await agent.run()
    assert {"Edit", "apply_patch"} & set(model.last.tools) == {tool}


OPERATIONS = {
    "Delete": "*** Delete File: a.py",
    "Move": "*** Update File: a.py\n*** Move to: b.py",
    "Write": "*** Add File: b.py\n+b",
}


@pytest.mark.parametrize("effect", ["deny", "ask"])
@pytest.mark.parametrize("tool", OPERATIONS)
async def test_a_rule_for_a_whole_tool_covers_a_patch_that_does_its_work(patcher, scratch, tool, effect):
    scratch.configure(f'[permissions]\n{effect} = ["{tool}"]')
    scratch.write("a.py", "a\n")
    patcher.answer = "deny"
    await patcher.start(mode="bypassPermissions")
    assert "Permission denied" in (await patcher.use("apply_patch", input=patch(OPERATIONS[tool]))).output
    assert [tool in request.reason for request in patcher.asked] == ([True] if effect == "ask" else [])
    assert not (await patcher.use("apply_patch", input=patch("*** Update File: a.py\n-a\n+c"))).is_error
    assert [path.name for path in scratch.root.iterdir()] == ["a.py"]


async def test_a_rule_for_write_covers_an_edit_that_creates_a_file(agent, scratch):
    scratch.configure('[permissions]\ndeny = ["Write"]')
    assert "deny rule Write" in (await agent.use("Edit", file_path="a", old_string="", new_string="a")).output


@pytest.mark.parametrize("limit", ["tools: Read, Edit", "disallowedTools: Delete"])
async def test_a_subagent_without_delete_cannot_delete_with_a_patch(patcher, model, scratch, limit):
    scratch.write(".claude/agents/fixer.md", f"---\nname: fixer\ndescription: Fixes.\n{limit}\n---\nFix.")
    scratch.write("a.py", "a\n")
    bodies = (OPERATIONS["Delete"], "*** Update File: a.py\n-a\n+c")
    model.script(*(call("apply_patch", input=patch(body)) for body in bodies), purpose="subagent")
    await patcher.use("Agent", description="Fix", prompt="Fix", subagent_type="fixer")
    assert scratch.read("a.py") == b"c\n"
