"""The chat view in real VS Code: batches of edits, the model's questions, plans, and several chats at once."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.model_server import call, calls, hold, say
from tests.support.scratch import is_alive

pytestmark = [pytest.mark.xdist_group("editors"), pytest.mark.timeout(420)]


def test_a_batch_is_one_card_whose_ticks_and_feedback_go_with_a_key(code):
    names = [f"batch/{letter}.py" for letter in "abcdef"]
    for name in names:
        code.scratch.write(name, "old_name()\n")
    edits = [call("Edit", file_path=name, old_string="old_name", new_string="new_name") for name in names]
    code.model.script(calls(*edits), call("Write", file_path="batch/later.py", content="later\n"))
    card = code.chat.locator(".question")
    code.send("Rename it")

    expect(card.locator(".added")).to_have_text(["+new_name()"] * 6)
    expect(code.chat.locator(".tool")).to_have_count(0)
    card.get_by_role("checkbox", name="batch/b.py").uncheck()
    card.get_by_label("Feedback").fill("b is generated")
    code.button("Open diffs").click()
    expect(code.page.locator(".multiDiffEditor .modified .view-lines").first).to_contain_text("new_name")
    code.page.keyboard.press("Control+Shift+Alt+y")

    code.expect_end("Rename it")
    expect(code.page.locator(".tab", has_text="Proposed edits")).to_have_count(0)
    assert [name for name in names if b"old_name" in code.scratch.read(name)] == ["batch/b.py"]
    assert code.scratch.read("batch/later.py") == b"later\n"
    assert "b is generated" in code.model.last.text


def test_the_model_asks_and_its_plan_is_edited_before_it_is_approved(code):
    stores = {"question": "Which store?", "header": "Store", "options": [{"label": "Redis"}, {"label": "SQLite"}]}
    parts = {"question": "Which parts?", "multiSelect": True, "options": [{"label": "API"}, {"label": "<b>CLI</b>"}]}
    plan = call("ExitPlanMode", plan="# Plan\n\n1. Add a table\n")
    code.model.script(call("AskUserQuestion", questions=[stores, parts]), call("AskUserQuestion", questions=[stores]))
    code.model.script(plan, plan)
    card, keyboard = code.chat.locator(".question"), code.page.keyboard
    code.choose_mode("Plan")
    code.send("Add a cache")

    expect(code.button("Answer")).to_be_disabled()
    keyboard.press("Control+Alt+y")
    expect(card.get_by_role("radio", name="Redis")).to_be_focused()
    for key in ("2", "Enter", "2"):
        keyboard.press(key)
    card.get_by_label("Your own answer to: Which parts?").fill("and the docs")
    keyboard.press("Enter")
    expect(code.chat.locator(".tool")).to_contain_text(re.compile("SQLite.*<b>CLI</b>.*and the docs", re.DOTALL))
    expect(card.get_by_role("radio")).to_have_count(2)
    code.send("1")

    expect(code.page.locator(".tab.active")).to_contain_text("Plan.md")
    assert "Redis" in code.model.last.results[-1]
    code.editor.click()
    keyboard.press("Control+End")
    keyboard.insert_text("2. Expire old rows")
    expect(card).to_contain_text("Expire old rows")
    keyboard.press("Control+Alt+n")
    expect(card.get_by_role("listitem")).to_have_text(["Add a table"])
    assert "2. Expire old rows" in code.model.last.results[-1]

    code.button("Edit the plan").click()
    expect(code.editor).not_to_contain_text("Expire")
    code.editor.click()
    keyboard.insert_text("Never sent")
    expect(card).to_contain_text("Never sent")
    code.prompt.press("Escape")
    code.expect_end("Add a cache", "cancelled")
    expect(code.page.locator(".tab", has_text="Plan.md")).to_have_count(0)
    code.run("Go on", say("Going."))
    assert "Never sent" in code.model.last.text


def test_a_chat_that_is_left_goes_on_and_keeps_its_words_and_its_tasks(code):
    others, toast = code.chat.get_by_label("Other chats"), code.page.locator(".notification-toast")
    serve = call("Bash", command="sh -c 'echo $$ > task.pid; exec sleep 300'", run_in_background=True)
    code.model.script(thinking := hold(serve))
    code.send("The first job")
    assert thinking.arrived.wait(30)
    code.send("queued in the first")
    code.prompt.fill("The first draft")

    code.new_chat()
    expect(others).to_contain_text("The first jobrunning")
    expect(code.prompt).to_have_value("")
    code.prompt.fill("A chat with no prompt yet")
    code.command("zagent: Stop")
    thinking.release()
    toast.filter(has_text="“The first job” waits").get_by_role("button", name="Open").click()
    expect(code.prompt).to_have_value("The first draft")
    code.chat.get_by_label("Feedback").fill("typed in the card")

    code.command("zagent: Switch Chat")
    expect(code.page.locator(".quick-input-list")).to_contain_text("waiting for you")
    code.pick("Draft: A chat with no prompt yet")
    expect(code.prompt).to_have_value("A chat with no prompt yet")
    code.send("!echo mine$((6 * 7))")
    expect(code.chat.locator(".output")).to_contain_text("mine42")
    code.page.keyboard.press("Control+Alt+y")
    expect(code.chat.get_by_label("Feedback")).to_have_value("typed in the card")
    code.model.script(finishing := hold())
    code.answer("sleep 300", "Allow")
    assert finishing.arrived.wait(30)
    assert "typed in the card" in code.model.last.text and "queued in the first" in code.model.last.text

    code.prompt.press("Control+n")
    expect(others).to_contain_text("The first job")
    finishing.release()
    expect(toast.filter(has_text="“The first job” has finished")).to_be_visible()
    others.get_by_role("button", name="The first job").click()
    expect(code.prompt).to_have_value("The first draft")
    pid = int(code.scratch.read("task.pid"))
    assert is_alive(pid)
    code.button("Stop this task").click()
    expect(code.chat.locator(".task")).to_have_count(0)
    assert not is_alive(pid)
    code.command("Notifications: Clear All Notifications")
