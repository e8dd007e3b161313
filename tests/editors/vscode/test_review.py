"""Review, inline edit and rename in the editor's own surfaces."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.model_server import call, calls, fail, hold, say

pytestmark = [pytest.mark.xdist_group("editors"), pytest.mark.timeout(420)]

NUMBERS = "".join(f"line {number}\n" for number in range(1, 10))


def lens(code, title):
    """VS Code draws a title's spaces as non-breaking ones."""
    return code.page.locator(".codelens-decoration a:visible", has_text=re.compile(title.replace(" ", r"\s")))


def expect_cursor(code, name, line):
    expect(code.page.locator(".tab.active")).to_contain_text(name)
    expect(code.page.locator('[id="status.editor.selection"]')).to_contain_text(f"Ln {line},")


def saved_text(code, name):
    """The agent does not save a buffer that the user has typed in."""
    tab = code.page.locator(".tab.active", has_text=Path(name).name)
    expect(tab).to_contain_class("dirty")
    code.editor.click()
    code.page.keyboard.press("Control+s")
    expect(tab).not_to_contain_class("dirty")
    return code.scratch.read(name).decode()


def test_hunks_of_edits_and_commands_are_kept_rejected_and_redone(code):
    scratch, keys = code.scratch, code.page.keyboard
    scratch.write("review/a.txt", NUMBERS)
    scratch.write("review/b.txt", "doomed\n")
    scratch.write("review/c.bin", b"\0old")
    code.choose_mode("Bypass")
    changed = NUMBERS.replace("line 2", "second").replace("line 5\n", "").replace("line 8", "eighth")
    command = "cd review; rm b.txt; printf '\\0new' > c.bin; echo fresh > d.txt"
    write = call("Write", file_path="review/a.txt", content=changed)
    code.run("Change them", call("Read", file_path="review/a.txt"), calls(write, call("Bash", command=command)))
    rows = code.chat.locator(".review .name")
    expect(rows).to_have_text(["a.txt", "b.txt", "c.bin", "d.txt"])

    rows.first.click()
    expect_cursor(code, "a.txt", 2)
    keys.press("Control+Home")
    keys.insert_text("mine\n")
    lens(code, "−1 line").first.click()
    peek = code.page.locator(".peekview-widget")
    expect(peek.locator(".view-lines")).to_contain_text("line 2")
    keys.press("Escape")
    expect(peek).to_have_count(0)
    keys.press("Control+Alt+k")
    expect_cursor(code, "a.txt", 6)
    keys.press("Control+Alt+c")
    code.enter("Tell the agent why", "Five stays")
    expect_cursor(code, "a.txt", 9)
    expect(code.to_review).to_have_text("4 to review")

    code.command("View: Show Explorer")
    code.wait_for_backup("line 5")
    code.reload()
    expect(lens(code, "1 of 4")).to_be_visible()
    code.editor.click()
    keys.press("Control+Alt+]")
    expect_cursor(code, "b.txt", 1)
    expect(code.editor).to_have_text("doomed")
    keys.press("Control+Alt+r")
    expect(code.editor).to_contain_text("Binary file modified")
    lens(code, "Keep").click()
    expect_cursor(code, "d.txt", 1)
    code.to_review.click()
    code.pick("Reject everything")
    expect(code.to_review).to_be_hidden()
    code.page.get_by_role("tab", name=re.compile(r"^a\.txt")).click()
    assert saved_text(code, "review/a.txt") == "mine\n" + NUMBERS.replace("line 2", "second")
    assert (scratch.read("review/b.txt"), scratch.read("review/c.bin")) == (b"doomed\n", b"\0new")
    assert not (scratch.root / "review/d.txt").exists()

    code.status.click()
    code.button("Redo").click()
    expect(rows).to_have_text(["a.txt", "d.txt"])
    assert scratch.read("review/d.txt") == b"fresh\n"
    code.run("Go on")
    assert "Five stays" in code.model.last.text


def test_an_inline_edit_survives_a_cancel_and_a_failure_and_is_refined(code):
    model, keys, box = code.model, code.page.keyboard, code.page.locator(".quick-input-box input")
    code.scratch.write("inline.txt", "one\ntwo\nthree\n")
    slow, late = hold(), hold(say("```\nTWO\n```"))
    model.script(slow, fail(400, "Not today"), late, say("```\nTWO!\n```"), purpose="inline")
    code.command("View: Show Explorer")
    code.open("inline.txt")
    for key in ("Control+Home", "ArrowDown", "Control+Alt+e"):
        keys.press(key)
    code.enter("Press 'Enter'", "Shout")
    assert slow.arrived.wait(30)
    expect(lens(code, "Cancel")).to_be_visible()
    keys.press("Escape")
    assert slow.hung_up.wait(30)
    expect(lens(code, "Cancel")).to_have_count(0)

    keys.press("Control+Alt+e")
    expect(box).to_be_focused()
    keys.press("Enter")
    code.page.locator(".notification-toast", has_text="Not today").get_by_role("button", name="Try Again").click()
    expect(box).to_be_visible()
    expect(box).to_have_value("Shout")
    box.press("Enter")
    assert late.arrived.wait(30)
    keys.press("Control+Home")
    keys.insert_text("zero\n")
    late.release()
    lens(code, "Refine").click()
    code.enter("Press 'Enter'", "Louder")
    expect(code.editor).to_contain_text("TWO!")
    expect(lens(code, "Cancel")).to_have_count(0)
    assert "Shout" in model.sent("inline")[-1].text
    keys.press("Control+Alt+r")
    expect(code.to_review).to_be_hidden()
    assert saved_text(code, "inline.txt") == "zero\none\ntwo\nthree\n"
    expect(code.prompt).to_be_hidden()
    code.status.click()


def test_a_rename_is_previewed_before_it_is_applied_and_findings_are_diagnostics(code, request):
    before = b":root { --old: red }\na { color: var(--old) }\n"
    code.scratch.write("theme.css", before)
    code.open("theme.css")
    code.model.script(call("Rename", file_path="theme.css", line=1, symbol="--old", new_name="--new"))
    code.send("Rename it")
    expect(code.chat.locator(".question .added")).to_have_count(2)
    expect(code.editor).not_to_contain_text("--new")
    code.answer("Rename", "Allow")
    code.expect_end("Rename it")
    assert code.scratch.read("theme.css") == before.replace(b"--old", b"--new")

    code.scratch.git("init")
    request.addfinalizer(lambda: shutil.rmtree(code.scratch.root / ".git"))
    code.scratch.git("commit", "--allow-empty", "-m", "Start")
    code.run("/review", say("- `theme.css:2` warning: No fallback."))
    expect(code.page.locator(".editor-instance .squiggly-warning")).to_have_count(1)
