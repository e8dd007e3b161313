"""Code actions, lenses, hover and diagnostics in the user's own files."""

from functools import partial

import pytest

from tests.support.model_server import call, until
from tests.support.plain_user import PlainUser
from zagent_lsp.frontends.lsp.plain.actions import for_comment
from zagent_lsp.ports.editor import Buffer

SOURCE = "def add(a, b):\n    return a - b\n\n# zagent: add a docstring\n"


@pytest.fixture
async def user(editor, scratch):
    scratch.write("a.py", SOURCE)
    await editor.start(None)
    editor.open("a.py")
    return PlainUser(editor)


async def test_nothing_is_offered_where_there_is_nothing_to_do(user, scratch):
    assert await user.titles("a.py", 4) == await user.titles("a.py", 4, 5) == []
    assert await user.titles("a.py", 0, 20, only=["source.organizeImports"]) == []
    assert await user.hover("a.py", 0) is None
    assert await user.request("codeLens", "unopened.py") == []
    assert not (scratch.root / ".zagent").exists()


async def test_a_selection_is_explained_from_the_unsaved_buffer_or_added_to_the_draft(user, editor, model):
    editor.type("a.py", "unsaved_", 4)
    assert len(await user.titles("a.py", 0, 30)) == 3
    await user.pick("Explain", "a.py", 0, 30)
    await editor.wait_for("turn_completed")
    (shown,) = editor.asked("window/showDocument")
    user.uri = shown["uri"]
    await user.pick("Add to the chat", "a.py", 0, 5)

    assert model.last.text.count("def unsaved_add") == 1
    assert "add a docstring" not in model.last.text
    assert shown["takeFocus"] is False
    await user.sees("Explain this code.\n\n@a.py:1-2")
    await until(lambda: user.draft == "@a.py:1-1")


async def test_the_diagnostics_of_another_server_are_fixed(user, editor, model):
    where = {"start": {"line": 1, "character": 4}, "end": {"line": 1, "character": 9}}
    await user.pick("Fix these", "a.py", 20, diagnostics=[{"range": where, "message": "Wrong\nsign", "data": [1]}])
    await editor.wait_for("turn_completed")
    assert "- line 2: Wrong sign" in model.last.text
    assert "return a - b" in model.last.text


async def test_a_comment_runs_by_lens_or_action(user, editor, model):
    (lens,) = await user.request("codeLens", "a.py")
    (action,) = await user.actions("a.py", len(SOURCE) - 3)
    assert (lens["range"]["start"]["line"], lens["command"]) == (3, action["command"])
    await user.pick("Run", "a.py", len(SOURCE) - 3)
    await editor.wait_for("turn_completed")
    assert "line 4 asks, then remove the comment: add a docstring" in model.last.text


@pytest.mark.parametrize(
    ("line", "task"),
    [
        ("x = 1  #zagent: do it ", "do it"),
        ("// zagent: do it", "do it"),
        ("-- zagent: do it", "do it"),
        (";; zagent: do it", "do it"),
        ("{/* zagent: do it */}", "do it"),
        (" * zagent: do it", "do it"),
        ("(* zagent: do it *)", "do it"),
        ("<!-- zagent: do it -->", "do it"),
        ('" zagent: do it', "do it"),
        ("# zagent:  ", None),
        ("/* zagent: */", None),
        ('    "zagent: a message",', None),
        ("zagent: a key in YAML", None),
    ],
)
def test_which_comments_are_tasks(tmp_path, line, task):
    offer = for_comment(Buffer(tmp_path / "a", "file:///a", 1, line), 0, line)
    assert (offer and offer.arguments[0].rpartition(": ")[2]) == task


async def test_hover_names_the_prompt_and_its_turn_can_be_undone_after_a_restart(user, editor, model):
    await user.open_chat()
    edit = call("Edit", file_path="a.py", old_string="a - b", new_string="a + b")
    model.script(call("Read", file_path="a.py"), edit)
    await user.turn("Fix the sign")
    editor.type("a.py", "import os\n", 0)
    assert "Fix the sign" in await user.hover("a.py", 2)
    assert await user.hover("a.py", 1) is None
    editor.save("a.py")
    await editor.close()
    await editor.start(None)
    editor.open("a.py")
    editor.open(user.uri)
    while not await user.hover("a.py", 2):
        pass

    await user.pick("Undo that turn", "a.py", 30)

    await user.is_told("Took back")
    assert editor.text("a.py") == f"import os\n{SOURCE}"
    assert await user.hover("a.py", 2) is None


async def test_a_line_that_the_user_also_has_is_not_claimed(user, editor, model):
    await user.open_chat()
    edit = call("Edit", file_path="a.py", old_string="# zagent", new_string="def sub(a, b):\n    return a - b\n#")
    model.script(call("Read", file_path="a.py"), edit)
    await user.turn("Add sub")
    assert [bool(await user.hover("a.py", line)) for line in (1, 4)] == [False, True]


async def test_settings_get_diagnostics_as_they_are_typed(user, editor, scratch):
    for name, good, bad, line, named in [
        (".zagent/config.toml", "\ufeff[context]\r\nwindow = 9000\r\n", "windwo = 1\r\n", 2, "windwo"),
        (".zagent/config.toml", "[permissions]\n", 'deny = ["Bash(rm"]\n', 1, "Bash(rm"),
        (".zagent/config.toml", "[hooks]\n", "PreToolUs = []\n", 1, "PreToolUs"),
        ("../home/.config/zagent/config.toml", 'mode = "plan"\n', "model =\n", 1, ""),
        (".claude/settings.json", "{}\n", "}", 1, ""),
    ]:
        uri = editor.open((scratch.root / name).resolve(), good)
        editor.type(uri, bad)
        (fault,) = await until(partial(user.diagnostics, uri))
        assert (fault["range"]["start"]["line"], named in fault["message"]) == (line, True), fault
        editor.type(uri, "", len(good), len(good + bad))
        await until(lambda uri=uri: not user.diagnostics(uri))
        editor.shut(uri)


async def test_skills_and_agents_get_diagnostics_and_other_files_none(user, editor):
    broken, ours = "---\nname: [\n---\nBody\n", (".zagent/skills/a/SKILL.md", ".zagent/agents/a.md")
    for name in ("README.md", "config.toml", *ours):
        editor.open(name, broken)
    await until(lambda: all(map(user.diagnostics, ours)))
    assert user.diagnostics("README.md") == user.diagnostics("config.toml") == []
    editor.shut(ours[0])
    await until(lambda: not user.diagnostics(ours[0]))
