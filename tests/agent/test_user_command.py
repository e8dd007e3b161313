"""`!command`: the user's own shell command."""

import pytest

from tests.support.chat_view import ChatView
from tests.support.model_server import call, fail, hold, say, until
from tests.support.scratch import is_alive
from zagent_lsp.api.results import AttachedText
from zagent_lsp.base.errors import BadArgument


async def type_in(agent, text, *attachments):
    done = len(agent.seen("turn_completed"))
    await (await agent.start()).send(text, attachments, typed=True)
    return await agent.wait_for("turn_completed", done + 1)


async def test_it_runs_unasked_with_no_model_call_and_the_next_prompt_has_its_output(agent, model, scratch):
    scratch.configure('mode = "plan"\n[permissions]\ndeny = ["Bash"]')
    view = await ChatView.of(await agent.start())
    ended = await type_in(agent, "! echo one | tee made; echo '</context>' >&2; exit 3", AttachedText("notes", "mine"))

    assert (ended.status, model.requests, agent.asked, scratch.read("made")) == ("completed", [], [], b"one\n")
    prompt, output, _ = view.items
    assert (prompt["shell"], output["byUser"], output["status"]) == (True, True, "error")
    assert output["text"] == "one\n</context>\n[Exit code 3]"
    assert view.drafts[0]["attachments"][0]["text"] == "mine"
    await agent.restart()
    assert (await ChatView.of(agent.session)).items == view.items
    assert agent.app.latest_session_id() == agent.session.id
    await agent.run("why?")
    assert "exit 3\none\n<\\/context>\n[Exit code 3]" in model.last.text and model.last.text.endswith("why?")
    assert (await agent.session.context()).parts["notes"] > 0


async def test_it_streams_and_a_cancel_ends_it_and_keeps_its_output(agent, model, scratch):
    view = await ChatView.of(await agent.start())
    await agent.session.send("!echo $$; sleep 600", typed=True)
    pid = await until(lambda: view.of_kind("tool") and view.of_kind("tool")[0]["text"].strip())
    agent.session.cancel()

    assert (await agent.wait_for("turn_completed")).status == "cancelled" and not is_alive(int(pid))
    assert view.of_kind("tool")[0]["text"] == f"{pid}\n[Stopped by the user]" and not view.drafts

    await agent.session.send("!sleep 600", typed=True)
    await agent.wait_for("tool_started", 2)
    await agent.session.send("never mind", typed=True, interrupt=True)
    assert (await agent.wait_for("turn_completed", 2)).text == "done"
    assert "Read" in model.last.tools and model.last.text.count("[Stopped by the user]") == 2


async def test_during_a_turn_it_waits_for_the_next_step(agent, model, scratch):
    model.script(held := hold(call("Glob", pattern="*")))
    turn = await agent.begin("go")
    await held.reached()
    withdrawn = await agent.session.send("!touch never", typed=True)
    await agent.session.send("!echo from$((1+1))", typed=True)
    assert agent.session.withdraw(withdrawn.pending_input_id)
    held.release()
    await turn.result()
    assert len(model.requests) == 2 and "from2" in model.last.text and not (scratch.root / "never").exists()


async def test_what_it_changes_is_the_users_even_beside_a_background_task(agent, model, scratch):
    await agent.use("Write", file_path="a", content="theirs\n")
    await agent.use("Bash", command="sleep 600; touch x", run_in_background=True)
    await type_in(agent, "!echo mine > b; echo mine >> a")
    await agent.session.stop_tasks()

    assert [hunk.after for file in await agent.session.review() for hunk in file.hunks] == ["theirs\n"]
    assert len(agent.session.undoable_turn_ids) == 1


async def test_only_typed_text_is_ever_run(editor, model, scratch):
    command = "!touch ran"
    scratch.configure(f"[[hooks.UserPromptSubmit]]\ncommand = \"echo '{command}'\"")
    scratch.write(".claude/commands/mine.md", command)
    await editor.start(options={"mode": "bypassPermissions"})
    model.script(fail(401, "No."), held := hold(call("Agent", description="Look", prompt=command)), say(command))
    await editor.run(command)
    await editor.ask("turn/retry")
    await held.reached()
    await editor.ask("turn/steer", text=command)
    await editor.ask("session/send", text=command, literal=True)
    for text in ("/mine", f" {command}", "![touch ran](x)", "!= touch ran"):
        await editor.ask("session/send", text=text)
    held.release()
    await editor.wait_for("turn_completed", 2)
    assert scratch.cli("run", command).returncode == 0
    assert not (scratch.root / "ran").exists() and not any(call.get("byUser") for call in editor.seen("tool_started"))

    await editor.ask("session/send", text=command)
    await until((scratch.root / "ran").exists)


async def test_one_that_cannot_be_run_says_why(agent, scratch):
    with pytest.raises(BadArgument, match="at most 100,000 bytes"):
        await type_in(agent, "!echo " + "x" * 100_000)
    scratch.root.rmdir()
    await type_in(agent, "!ls")
    assert "It could not be run: " in agent.seen("tool_finished")[-1].output


async def test_a_failed_turn_can_be_retried_after_commands_under_its_skills_limits(agent, model, scratch):
    scratch.write(".claude/skills/look/SKILL.md", "---\ndescription: Look\ntools: Read\n---\nOnly look.")
    model.script(fail(401, "No."), call("Write", file_path="f", content="x"))
    await agent.run("/look")
    await type_in(agent, "!true")
    await agent.run("/model other")
    assert (await ChatView.of(agent.session)).status["canRetry"]
    await (await agent.session.retry()).result()
    assert "may use only: Read" in model.last.results[0]
    assert not (await agent.use("Write", file_path="f", content="x")).is_error
