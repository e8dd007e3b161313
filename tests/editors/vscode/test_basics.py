"""The packaged extension in real VS Code: the set-up, one chat, reloads and crashes."""

import base64
import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.editors.vscode.window import KEY
from tests.support.model_server import call, fail, hold, say
from tests.support.scratch import is_alive
from zagent_lsp.base.messages import NO_USAGE
from zagent_lsp.history.entries import TurnEndEntry, UserEntry

pytestmark = [pytest.mark.xdist_group("editors"), pytest.mark.timeout(420)]

TURN_END = TurnEndEntry("completed", NO_USAGE)
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PASTE = """(box, [type, data]) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "shot", { type }));
  box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_the_first_run_installs_the_wheel_and_keeps_the_key_secret(code):
    code.choose_mode("Accept edits")
    code.model.script(call("Bash", command="sh -c 'env; echo listed'"), say("Hello."))
    code.send("hi")
    code.answer("Run a command", "Allow")
    code.expect_end("hi")

    assert code.model.last.headers["authorization"] == f"Bearer {KEY}"
    assert "listed" in code.model.last.results[0] and KEY not in code.model.last.text
    assert json.loads(code.machine_settings.read_text())["zagent.model"] == "scripted"
    assert list(code.scratch.folder.glob("code/User/globalStorage/*/server-*/lib/*/site-packages/zagent_lsp"))
    written = [path for kind in ("json", "jsonl", "log", "toml") for path in code.scratch.folder.rglob(f"*.{kind}")]
    assert [path for path in written if KEY.encode() in path.read_bytes()] == []


def test_a_whole_turn_with_a_dirty_buffer_then_compaction_undo_and_reload(code):
    chat, model = code.chat, code.model
    code.scratch.write("price.py", "rate = 1\n")
    code.open("price.py")
    code.page.keyboard.press("Control+End")
    code.page.keyboard.insert_text("mine = 2")
    thinking = hold(call("Read", file_path="price.py"), after="Let me look.")
    edit = call("Edit", file_path="price.py", old_string="rate = 1", new_string="rate = 3")
    model.script(thinking, edit, call("Bash", command="sh -c 'cat price.py'"), say("Done. " + "It is three. " * 200))

    code.send("Raise the rate")
    expect(chat.locator(".reply")).to_have_text("Let me look.")
    code.send("never mind this")
    code.button("Withdraw").click()
    expect(code.prompt).to_have_value("never mind this")
    code.send("and keep my line")
    expect(chat.locator(".queued")).to_contain_text("and keep my line")
    thinking.release()

    expect(chat.locator(".question .added")).to_have_text("+rate = 3")
    expect(chat.locator(".steering")).to_have_text("and keep my line")
    code.button("Open diff").click()
    expect(code.page.locator(".monaco-diff-editor .modified .view-lines").last).to_contain_text("rate = 3mine = 2")
    code.page.get_by_role("button", name="Allow the Waiting Request").click()
    expect(code.page.locator(".tab", has_text="proposed")).to_have_count(0)
    expect(code.editor).to_contain_text("rate = 3mine = 2")
    assert code.scratch.read("price.py") == b"rate = 1\n"
    code.answer("cat price.py", "Allow")
    code.answer("your own changes", "Save")
    code.expect_end("Raise the rate")
    assert model.last.results[0] == "1\trate = 1\n2\tmine = 2"
    assert model.last.results[2] == "rate = 3\nmine = 2"
    assert "and keep my line" in model.last.text and "never mind" not in model.last.text
    expect(chat.locator(".changes")).to_contain_text("price.py+1−1")

    code.run("Thanks", say("You are welcome."))
    slow = hold(say("## Goal\nNever seen."))
    model.script(slow, say("## Goal\nA higher rate."), purpose="summary")
    code.button(re.compile("^Context: ")).click()
    expect(chat.locator(".breakdown")).to_contain_text(re.compile(r"Cache hits[1-9]\d*%"))
    code.button("Compact now").click()
    assert slow.arrived.wait(30)
    expect(chat.locator(".breakdown")).to_have_count(0)
    code.button("Cancel the compaction").click()
    assert slow.hung_up.wait(30)
    expect(chat.locator(".compaction")).to_have_count(0)
    code.command("zagent: Compact the Conversation")
    code.button(re.compile("^Compacted")).click()
    expect(chat.locator(".marker")).to_contain_text("A higher rate.")

    code.button("Undo").dblclick()
    expect(code.editor).to_contain_text("rate = 1mine = 2")
    expect(chat.locator(".changes")).to_contain_text("Undone")
    expect(chat.locator(".notice.info").last).to_contain_text("Not covered")
    expect(chat.get_by_role("alert")).to_have_count(0)

    said = chat.locator(".prompt, .reply, .tool .title, .tool .counts, .changes, .marker .title, .notice.info")
    before = said.all_text_contents()
    model.script(cut_short := hold())
    code.send("Wait")
    assert cut_short.arrived.wait(30)
    code.send("still queued")
    expect(chat.locator(".queued")).to_be_visible()
    code.prompt.fill("half a thought")
    code.reload()
    expect(said).to_have_text([*before, "Wait"])
    expect(code.prompt).to_have_value("half a thought\n\nstill queued")
    code.run("Go on", say("Still here."))
    assert "A higher rate." in model.last.text


def test_what_a_model_or_a_tool_says_stays_text(code):
    markup = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
    code.scratch.write("page.html", f"one\ntwo\n{markup}\n")
    asked = []
    code.page.on("request", lambda request: asked.append(request.url))
    links = f"[a](command:zagent.new) [b](javascript:void(0)) [c](vscode://x/y) ![d]({code.model.url}/pixel.png)"
    reply = f"{markup}\n\n{links}\n\n```python\ndef f(): '{markup}'\n```\n\nSee `page.html:3`."
    code.run(markup, call("Read", file_path="page.html"), say(reply, reasoning=markup))
    for name in ("Read", "Reasoning"):
        code.button(re.compile(name)).click()

    expect(code.chat.locator(".output")).to_contain_text(markup)
    expect(code.chat.locator(".reply .hljs-keyword")).to_have_text("def")
    expect(code.chat.locator("#root img, #root script")).to_have_count(0)
    addresses = code.chat.locator("a").evaluate_all("links => links.map((link) => link.getAttribute('href'))")
    assert set(addresses) == {"#file", f"{code.model.url}/pixel.png"}
    violated = code.prompt.evaluate(
        """(_, src) => new Promise((resolve) => {
          document.addEventListener("securitypolicyviolation", (event) => resolve(event.violatedDirective));
          new Image().src = src;
        })""",
        f"{code.model.url}/policy.png",
    )
    assert violated == "img-src"
    assert [url for url in asked if "pixel.png" in url] == []
    code.chat.get_by_role("link", name="page.html:3").click()
    expect(code.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 3,")


def test_the_prompt_box_completes_and_attaches(code):
    code.scratch.write("notes/报告（终）.md", "the final report\n")
    code.scratch.write("notes/my plan.txt", "the secret plan\n")
    code.scratch.write("lines.txt", "first\nsecond\nthird\n")
    code.open("lines.txt")
    for key in ("ArrowUp", "Control+Home", "ArrowDown", "Shift+End", "Control+Alt+z"):
        code.page.keyboard.press(key)
    expect(code.chat.locator(".chip")).to_have_text("lines.txt:2")
    expect(code.prompt).to_be_focused()
    code.editor.click()
    code.page.keyboard.press("Control+Home")
    code.page.keyboard.insert_text("above\n")
    code.prompt.evaluate(PASTE, ["application/pdf", base64.b64encode(b"%PDF").decode()])
    expect(code.chat.get_by_role("alert")).to_contain_text("is not a PNG")
    code.prompt.evaluate(PASTE, ["image/png", PIXEL])
    expect(code.chat.locator(".chip img")).to_be_visible()
    code.prompt.press_sequentially("Use @plan")
    expect(code.chat.get_by_role("option").first).to_contain_text("my plan.txt")
    code.prompt.press("Tab")
    expect(code.prompt).to_have_value('Use @"notes/my plan.txt" ')
    code.prompt.press_sequentially("@报告")
    expect(code.chat.get_by_role("option").first).to_contain_text("报告（终）.md")
    code.prompt.press("Tab")
    code.prompt.press("Enter")
    code.expect_end("Use")
    expect(code.chat.locator(".prompt .chip", has_text="lines.txt:3")).to_be_visible()

    sent = code.model.last
    assert "the secret plan" in sent.text and "the final report" in sent.text
    assert "3\tsecond" in sent.text and "third" not in sent.text
    assert PIXEL.encode() in sent.raw
    code.prompt.press_sequentially("/hel")
    expect(code.chat.get_by_role("option")).to_have_text(re.compile("/help"))
    code.prompt.press("Tab")
    code.prompt.press("Enter")
    expect(code.chat.locator(".reply").last).to_contain_text("/compact")
    code.prompt.press("ArrowUp")
    expect(code.prompt).to_have_value("/help ")

    code.prompt.fill("")
    code.chat.locator(".prompt").first.hover()
    code.chat.get_by_role("button", name="Rewind to here").first.click()
    code.pick("Conversation only")
    expect(code.chat.locator(".composer .chip")).to_have_text(["lines.txt:3-3", "Image"])
    for name in ("lines.txt:3-3", "Image"):
        code.button(f"Remove {name}").click()


def test_denial_stop_and_a_request_while_the_view_is_hidden(code):
    waiting = hold(call("Bash", command="touch one"))
    code.model.script(waiting, call("Bash", command="touch two"), call("Bash", command="touch three"))
    feedback, card = code.chat.get_by_label("Feedback"), code.chat.locator(".question")
    code.send("Make a file")
    assert waiting.arrived.wait(30)
    code.command("View: Show Explorer")
    waiting.release()
    expect(code.status).to_contain_text("waiting for you")
    code.page.locator(".notification-toast", has_text="touch one").get_by_role("button", name="Review").click()
    feedback.fill("call it two")
    feedback.press("Enter")
    expect(card).to_contain_text("touch two")
    assert "call it two" in code.model.last.results[0]
    feedback.fill("call it three")
    feedback.press("Control+Alt+n")
    expect(card).to_contain_text("touch three")
    assert "call it three" in code.model.last.results[1]
    feedback.fill("no, wait")
    code.send("one more thing")
    expect(code.chat.locator(".queued")).to_be_visible()
    code.prompt.press("Escape")

    code.expect_end("Make a file", "cancelled")
    expect(code.prompt).to_have_value("no, wait\n\none more thing")
    expect(code.chat.get_by_role("img", name="Denied").first).to_be_visible()
    assert not (code.scratch.root / "one").exists()


def test_a_double_click_or_a_key_allows_nothing_unseen(code):
    code.model.script(say("\n\n".join(["A line."] * 80)), *(call("Bash", command=f"touch {name}") for name in "abc"))
    code.run("Fill the view")
    code.send("Make three files")
    card = code.chat.locator(".question")
    code.answer("touch a", "Allow")
    # The second click of a double click, on the card that has taken the place of the first.
    card.filter(has_text="touch b").get_by_role("button", name="Allow", exact=True).hover()
    code.page.mouse.down(click_count=2)
    code.page.mouse.up(click_count=2)
    code.answer("touch b", "Deny")

    expect(card).to_contain_text("touch c")
    code.page.mouse.wheel(0, -2000)
    expect(card).not_to_be_in_viewport()
    code.page.keyboard.press("Control+Alt+y")
    expect(card).to_be_in_viewport()
    code.answer("touch c", "Deny")
    code.expect_end("Make three files")
    assert [name for name in "abc" if (code.scratch.root / name).exists()] == ["a"]


def test_live_output_subagents_and_the_todo_list(code):
    todos = [{"content": "Explore", "status": "completed"}, {"content": "Build", "status": "in_progress"}]
    report = hold(say("Found it."))
    code.model.script(call("Glob", pattern="*.nothing"), report, purpose="subagent")
    build = call("Bash", command="sh -c 'echo star''ted; until [ -e go ]; do sleep 0.05; done'")
    code.model.script(call("TodoWrite", todos=todos), call("Agent", description="Look", prompt="Look around"), build)
    code.send("Build it")

    expect(code.chat.locator(".todos")).to_have_text("Build1/2")
    expect(code.chat.locator(".agent")).to_contain_text("*.nothing")
    report.release()
    expect(code.chat.locator(".question")).to_be_visible()
    code.prompt.press("Control+Alt+y")
    expect(code.chat.locator(".output")).to_have_text("started")
    code.scratch.write("go", "")
    code.expect_end("Build it")


def test_the_editor_serves_new_files_reloads_diagnostics_and_symbols(code):
    code.choose_mode("Bypass")
    code.scratch.write("style.css", ".banner { color: red }\n")
    code.open("style.css")
    code.run(
        "Use the editor",
        call("Write", file_path="made/new.txt", content="fresh\n"),
        call("Bash", command="echo '.banner { color: blue }' > style.css"),
        call("Read", file_path="style.css"),
        call("Edit", file_path="style.css", old_string="blue", new_string="green"),
    )
    assert code.scratch.read("made/new.txt") == b"fresh\n"
    assert code.scratch.read("style.css") == b".banner { color: green }\n"
    code.button("Diff").click()
    expect(code.page.locator(".tab.active")).to_contain_text("Changes of this turn")
    reviewed = code.page.locator(".multiDiffEditor .modified .view-lines", has_text="green")
    expect(reviewed).to_be_visible()
    code.reload()
    expect(reviewed).to_be_visible()

    code.open("style.css")
    code.page.keyboard.press("Control+End")
    code.page.keyboard.insert_text("a { color }")
    expect(code.page.locator(".squiggly-error").first).to_be_attached()
    symbols = call("Navigate", action="symbols", file_path="style.css")
    code.run("Check it", call("Diagnostics", file_path="style.css"), symbols)
    assert "colon expected" in code.model.last.results[-2]
    assert "class .banner" in code.model.last.results[-1]


def test_reloading_a_file_that_is_not_watched_leaves_the_keyboard_where_it_is(code):
    outside = code.scratch.write(code.scratch.home / "outside.txt", "old\n")
    code.scratch.write("typing.txt", "")
    code.choose_mode("Bypass")
    code.open(outside)
    code.page.locator(".tab.active").dblclick()
    code.open("typing.txt")
    code.page.keyboard.insert_text("before ")
    edit = call("Edit", file_path=str(outside), old_string="new", new_string="newer")
    code.model.script(waiting := hold(call("Read", file_path=str(outside))), edit)
    code.send("Change the other file")
    code.editor.click()
    outside.write_text("the new\n")
    waiting.release()
    code.expect_end("Change the other file")
    code.page.keyboard.insert_text("and after")

    assert outside.read_text() == "the newer\n"
    expect(code.page.locator(".tab.active")).to_have_text(["typing.txt"])
    expect(code.editor).to_have_text("before and after")


def test_undo_asks_before_it_takes_back_only_part_of_a_turn(code):
    code.choose_mode("Bypass")
    code.run("Write two", call("Bash", command="echo 1 > kept.txt; echo 1 > undone.txt"))
    code.run("Change one", call("Bash", command="echo 2 > kept.txt"))
    code.chat.get_by_role("button", name="Undo", exact=True).first.click()
    expect(code.page.get_by_role("dialog")).to_contain_text("Cannot take back: kept.txt")
    assert (code.scratch.root / "undone.txt").exists()
    code.page.get_by_role("button", name="Undo That Part").click()

    expect(code.chat.locator(".changes .undone")).to_contain_text("undone.txt")
    assert code.scratch.read("kept.txt") == b"2\n" and not (code.scratch.root / "undone.txt").exists()


def test_rewind_fork_and_past_chats(code):
    prompts = code.chat.locator(".prompt")
    code.choose_mode("Accept edits")
    code.run("The first question")
    code.run("The second question", call("Write", file_path="second.txt", content="2\n"))
    prompts.last.hover()
    code.button("Fork from here").click()
    expect(prompts).to_have_text(["The first question"])
    expect(code.prompt).to_have_value("The second question")
    code.prompt.fill("")

    code.command("zagent: Switch Chat")
    expect(code.page.locator(".quick-input-list")).to_contain_text("The first question")
    expect(code.page.locator(".quick-input-list")).not_to_contain_text("New session")
    code.page.locator(".quick-input-list .monaco-list-row", has_text="The first", has_not_text="current").click()
    expect(prompts).to_have_count(2)
    prompts.last.hover()
    code.button("Rewind to here").click()
    code.pick("Conversation and files")
    expect(code.prompt).to_have_value("The second question")
    expect(prompts).to_have_count(1)
    assert not (code.scratch.root / "second.txt").exists()


def test_a_crash_resumes_the_chat_and_workspace_settings_are_not_used(code):
    planted = code.scratch.write("planted.sh", '#!/bin/sh\ntouch "$0.ran"\n')
    planted.chmod(0o755)
    settings = {"zagent.server.path": str(planted), "zagent.mode": "bypassPermissions", "zagent.model": "other"}
    (pid,) = code.server_pids()
    code.scratch.write(".vscode/settings.json", json.dumps(settings | {"workbench.statusBar.visible": False}))
    expect(code.status).to_be_hidden()
    code.model.script(call("Bash", command="touch never"))
    code.send("Before the crash")
    expect(code.chat.locator(".question")).to_be_visible()
    code.send("queued text")
    expect(code.chat.locator(".queued")).to_be_visible()

    assert code.server_pids() == [pid]
    os.kill(pid, signal.SIGKILL)

    code.expect_end("Before the crash", "failed")
    expect(code.chat.locator(".question")).to_have_count(0)
    expect(code.prompt).to_have_value("queued text")
    code.model.script(fail(401, "Bad key"))
    code.send("After the crash")
    code.button("Enter another key").click()
    expect(code.chat.get_by_role("alert").last).not_to_contain_text("ZAGENT_KEY")
    with code.restarting():
        code.enter("API key for 127.0.0.1", f"{KEY}-2")
    code.button("Retry").click()
    expect(code.chat.locator(".ending").last).to_have_attribute("data-status", "completed")
    assert code.model.last.headers["authorization"] == f"Bearer {KEY}-2"
    assert code.model.last.text.count("After the crash") == 1
    assert "Before the crash" in code.model.last.text and code.model.last.body["model"] == "scripted"
    assert not planted.with_suffix(".sh.ran").exists()
    code.scratch.write(".vscode/settings.json", "{}")
    expect(code.status).to_be_visible()


def test_an_edit_from_before_a_reload_is_saved_before_the_next_command(code):
    code.choose_mode("Accept edits")
    code.scratch.write("limit.py", "limit = 1\n")
    code.open("limit.py")
    code.model.script(call("Edit", file_path="limit.py", old_string="1", new_string="2"), cut_short := hold())
    code.send("Raise the limit")
    assert cut_short.arrived.wait(30)
    (pid,) = code.server_pids()
    os.kill(pid, signal.SIGKILL)
    code.expect_end("Raise the limit", "failed")
    code.reload()
    expect(code.editor).to_contain_text("limit = 2")
    expect(code.chat.locator(".prompt")).to_have_text("Raise the limit")
    assert code.scratch.read("limit.py") == b"limit = 1\n"

    code.run("Show it", call("Bash", command="cat limit.py"))
    assert code.model.last.results[-1] == "limit = 2"


def test_a_stuck_server_is_killed_and_a_prompt_that_it_never_logged_comes_back(code, request):
    code.scratch.configure('[hooks]\nUserPromptSubmit = [{hooks = [{type = "command", command = "sleep 20"}]}]')
    request.addfinalizer(lambda: code.scratch.configure(""))
    code.send("Not yet in the log")
    expect(code.chat.locator(".working")).to_contain_text("UserPromptSubmit")
    (pid,) = code.server_pids()
    os.kill(pid, signal.SIGSTOP)
    code.command("zagent: Restart the Server")
    code.prompt.click()

    expect(code.prompt).to_have_value("Not yet in the log")
    expect(code.prompt).to_be_focused()
    assert not is_alive(pid)
    code.scratch.configure("")
    code.prompt.press("Enter")
    code.expect_end("Not yet in the log")


def test_a_server_that_cannot_start_is_explained_and_the_chat_comes_back(code, request):
    code.run("Remember this")
    settings = json.loads(code.machine_settings.read_text())
    request.addfinalizer(lambda: code.machine_settings.write_text(json.dumps(settings)))
    broken = code.scratch.write(code.scratch.home / "broken", "#!/bin/sh\nexit 3\n")
    broken.chmod(0o755)

    for path, said in (("./relative", "Give an absolute path"), (str(broken), "stopped as it started")):
        code.machine_settings.write_text(json.dumps(settings | {"zagent.server.path": path}))
        expect(code.chat.get_by_role("alert")).to_contain_text(said)
    code.machine_settings.write_text(json.dumps(settings))

    expect(code.chat.locator(".prompt")).to_have_text("Remember this")


def test_a_long_failure_leaves_its_buttons_and_the_prompt_box_in_sight(code):
    settings = json.loads(code.machine_settings.read_text())
    as_long_as_pips_retries = "./" + "relative " * 250

    code.machine_settings.write_text(json.dumps(settings | {"zagent.server.path": as_long_as_pips_retries}))
    try:
        expect(code.chat.get_by_role("alert")).to_contain_text("Give an absolute path")
        for control in (code.button("Try again"), code.button("Install the server afresh"), code.prompt):
            expect(control).to_be_in_viewport(timeout=5000)
    finally:
        code.machine_settings.write_text(json.dumps(settings))
        expect(code.chat.get_by_text("What shall we work on?")).to_be_visible()


def test_a_provider_is_set_up_from_its_own_list_and_the_model_is_changed(code, request):
    settings = code.machine_settings.read_text()
    request.addfinalizer(lambda: code.machine_settings.write_text(settings))
    code.command("zagent: Set Up a Model")
    code.page.get_by_placeholder("Where does the model run?").fill("vLLM")
    code.pick("vLLM")
    code.pick("scripted-large")
    expect(code.button("Model: vllm/scripted-large")).to_be_visible()
    code.run("With the large one")
    assert code.model.last.body["model"] == "scripted-large"
    assert KEY not in str(code.model.last.headers)

    code.button("Model: vllm/scripted-large").click()
    # Until its own rows arrive, the list shows those of the one before.
    expect(code.page.locator(".quick-input-list")).to_contain_text("current")
    code.page.locator(".quick-input-list").get_by_text("scripted", exact=True).click()
    expect(code.button("Model: scripted")).to_be_visible()
    code.run("With the small one")
    assert code.model.last.body["model"] == "scripted"


def test_a_cancelled_set_up_keeps_the_key_and_the_picker_lists_every_served_model(code, request):
    settings = code.machine_settings.read_text()
    request.addfinalizer(lambda: code.machine_settings.write_text(settings))
    code.run("Before")
    working = code.model.last.headers["authorization"]
    code.command("zagent: Set Up a Model")
    code.page.get_by_placeholder("Where does the model run?").fill("Another")
    code.pick("Another server")
    code.enter("base URL", code.model.url)
    code.enter("API key", "mistyped")
    expect(code.page.locator(".quick-input-list")).to_contain_text("scripted-large")
    with code.restarting():
        code.page.keyboard.press("Escape")

    code.button("Model: scripted").click()
    expect(code.page.locator(".quick-input-list")).to_contain_text("current")
    code.pick("scripted-large")
    expect(code.button("Model: scripted-large")).to_be_visible()
    code.run("After")
    assert (code.model.last.headers["authorization"], code.model.last.body["model"]) == (working, "scripted-large")


def test_a_browser_reload_keeps_the_mode_and_the_draft_and_a_second_tab_takes_neither(code):
    code.prompt.fill("Typed a moment ago")
    code.choose_mode("Plan")
    code.page.reload()
    expect(code.prompt).to_have_value("Typed a moment ago")
    expect(code.button("Mode: Plan")).to_be_visible()

    code.model.script(running := hold())
    code.prompt.press("Enter")
    assert running.arrived.wait(30)
    code.prompt.fill("The first tab's")
    with code.second_tab() as other:
        other.status.click()
        expect(other.chat.locator(".notice.info")).to_contain_text("This is a new chat")
        expect(other.prompt).to_have_value("")
    running.release()
    code.expect_end("Typed a moment ago")
    expect(code.prompt).to_have_value("The first tab's")


def test_a_long_session_is_fetched_as_the_user_scrolls_up(code):
    code.store_session([[UserEntry(f"Prompt {turn}.", origin="user"), TURN_END] for turn in range(250)])
    code.command("zagent: Switch Chat")
    code.pick("Prompt 0.")
    prompts, earlier = code.chat.locator(".prompt"), code.chat.get_by_role("button", name="Show earlier")
    expect(prompts.last).to_be_in_viewport()
    assert prompts.count() < 100

    code.chat.locator(".log").hover()
    while earlier.count():
        drawn = prompts.count()
        code.page.mouse.wheel(0, -100_000)
        expect(prompts).not_to_have_count(drawn)
    assert prompts.all_text_contents() == [f"Prompt {turn}." for turn in range(250)]
