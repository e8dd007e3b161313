"""Review in an editor with no plugin: hints, code actions, hover and commands."""

from tests.support.model_server import call, calls, until
from tests.support.plain_user import PlainUser

LINES = "".join(f"line {number}\n" for number in range(10))


async def test_hunks_are_hints_that_can_be_kept_rejected_and_redone_after_a_restart(editor, model, scratch):
    scratch.write("f", LINES), scratch.write("g", "old\n")
    await editor.start(features={"save": True, "reload": True}, options={"mode": "bypassPermissions"})
    user = await PlainUser(editor).open_chat()
    model.script(calls(call("Bash", command="sed -e 's/line 1/one/' -e '$d' f > new; mv new f; echo new > g")))
    await user.turn("Change them")
    await user.sees("done")
    editor.save(user.uri)
    await editor.close()
    editor.notifications["textDocument/publishDiagnostics"].clear()
    await editor.start(features={"save": True, "reload": True})
    editor.open("f"), editor.open(user.uri)

    def hinted(name):
        return [(hint["range"]["start"]["line"], hint["severity"]) for hint in user.diagnostics(name)]

    await until(lambda: hinted("f") == [(1, 4), (9, 4)] and hinted("g") == [(0, 4)])
    editor.type("f", "mine\n", 0)
    editor.save("f")
    await until(lambda: hinted("f") == [(2, 4), (10, 4)])
    assert "```\nline 1\n```" in await user.hover("f", 2) and await user.titles("f", 0) == []
    await user.pick("Reject this change", "f", editor.text("f").index("line 8"))
    await until(lambda: hinted("f") == [(2, 4)])
    assert editor.text("f") == "mine\n" + LINES.replace("line 1", "one")
    await editor.command("zagent.redo")
    await until(lambda: len(hinted("f")) == 2)
    await user.pick("Keep all changes in this file", "f", editor.text("f").index("one"))
    await until(lambda: not hinted("f"))

    scratch.write("g", "mine\n")
    await editor.command("zagent.undo")
    await user.is_told("Only part of the turn “Change them” can be undone")
    assert "one" in editor.text("f")
    await editor.command("zagent.undo", None, None, "partial")
    await user.is_told("Undid the turn")
    assert editor.text("f") == f"mine\n{LINES}" and scratch.read("g") == b"mine\n"
