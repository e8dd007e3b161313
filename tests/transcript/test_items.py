"""What the transcript says of real sessions."""

import shutil
from pathlib import Path

import pytest

from tests.support.chat_view import ChatView, as_json
from tests.support.model_server import call, calls, delta, fail, hold, say, stream, until
from zagent_lsp.api.results import AttachedFile, AttachedText
from zagent_lsp.base.errors import UserError
from zagent_lsp.history import entries as log
from zagent_lsp.history.log import read_log
from zagent_lsp.transcript import transcript
from zagent_lsp.transcript.fold import CUT_OFF, Fold

FIXTURES = Path(__file__).parents[1] / "fixtures"
WRITE = call("Write", file_path="a.txt", content="one\ntwo\n")


@pytest.fixture
async def view(agent):
    return await ChatView.of(await agent.start())


def replay(path):
    header, entries, damaged = read_log(path)
    assert not damaged
    fold, view = Fold(Path(header.cwd), entries), ChatView()
    fold.end_turn()
    view.items = as_json([item for item in fold.slots.items if item])
    return view


async def test_a_reply_streams_as_appends_under_the_id_that_it_keeps(agent, model, view):
    model.script(held := hold(say(" and the end."), after="The start"))
    await agent.session.send("go")
    await until(lambda: view.of_kind("text"))
    (streaming,) = view.of_kind("text")
    late = await ChatView.of(agent.session)
    held.release()
    await agent.wait_for("turn_completed")

    assert (streaming["streaming"], late.status["running"]) == (True, False)
    assert view.outline == late.outline == [("prompt", "go"), ("text", "The start and the end."), ("turnEnd", "")]
    assert view.of_kind("text")[0]["id"] == streaming["id"]
    assert "".join(change["text"] for change in late.changes if change["op"] == "append") == " and the end."


async def test_an_edit_is_asked_shown_listed_and_undone(agent, model, scratch, view):
    shown = []
    agent.answer = lambda _: shown.append(view.items[-2:]) or "allow"
    model.script(WRITE)
    turn = await agent.run()
    (running, question), path = shown[0], str(scratch.root / "a.txt")

    assert (running["status"], question["toolCallId"]) == ("running", running["toolCallId"])
    assert [option["id"] for option in question["options"]] == ["allow", "allowSession", "allowAlways", "deny"]
    assert (question["id"], question["text"]) == (agent.asked[0].request_id, "")
    (tool,), (end,) = view.of_kind("tool"), view.of_kind("turnEnd")
    assert (tool["toolKind"], tool["status"], tool["locations"]) == ("edit", "done", [{"path": path, "line": 1}])
    assert tool["diffs"] == question["diffs"]
    assert [tool["diffs"][0][key] for key in ("change", "added", "removed")] == ["created", 2, 0]
    assert end["files"] == [{"path": path, "name": "a.txt", "change": "created", "undone": False}]
    assert (view.of_kind("question"), view.status["undoTurnId"]) == ([], turn.turn_id)

    await agent.session.undo()

    assert not view.of_kind("turnEnd")[0]["canUndo"]
    assert "undoTurnId" not in view.status
    assert view.outline[-1] == ("notice", "Took back the changes to a.txt. That undid the turn “go”.")


async def test_calls_stand_in_the_models_order_with_their_own_results(agent, model, scratch, view):
    scratch.write("b.txt", "text\n")
    model.script(calls(call("Agent", description="slow", prompt="Look."), call("Read", file_path="missing")))
    model.script(call("Read", file_path="b.txt"), held := hold(say("Found.")), purpose="subagent")
    await agent.session.send("go")
    await held.reached()
    await until(lambda: [item["status"] for item in view.of_kind("tool")] == ["running", "error"])
    (running,) = view.of_kind("tool")[0]["subagents"]
    held.release()
    await agent.wait_for("turn_completed")

    (run,) = view.of_kind("tool")[0]["subagents"]
    assert (running["status"], run["status"], run["report"]) == ("running", "completed", "Found.")
    assert [(step["title"], step["status"]) for step in run["steps"]] == [("Read b.txt", "done")]


async def test_a_subagents_subagent_belongs_to_the_sessions_own_call(agent, model, view):
    model.script(call("Agent", description="outer", prompt="One."))
    model.script(call("Agent", description="inner", prompt="Two."), purpose="subagent")
    await agent.run()
    inner, outer = view.of_kind("tool")[0]["subagents"]
    assert (inner["parentTaskId"], inner["toolCallId"]) == (outer["taskId"], outer["steps"][0]["toolCallId"])


async def test_send_steers_with_attachments_and_a_stop_hands_back_the_rest(agent, model, scratch, view):
    file = AttachedFile(scratch.write("a.txt", "one\ntwo\n"), (2, 2))
    model.script(first := hold(), second := hold())
    started = await agent.session.send("go")
    await first.reached()
    steered = await agent.session.send("And this", [file], interrupt=True)
    await second.reached()
    await agent.session.send("Never sent", [AttachedText("note", "Text.")])
    assert [queued["text"] for queued in view.status["queued"]] == ["Never sent"]
    agent.session.cancel()
    following = await agent.session.send("Next")

    prompt = view.of_kind("prompt")[1]
    assert (steered.turn_id, prompt["pendingInputId"]) == (started.turn_id, steered.pending_input_id)
    assert [attachment["name"] for attachment in prompt["attachments"]] == ["a.txt:2-2"]
    assert "two" in model.sent()[1].text
    assert view.drafts == [{"text": "Never sent", "attachments": [{"kind": "text", "name": "note", "text": "Text."}]}]
    assert (following.turn_id != started.turn_id, following.pending_input_id) == (True, None)


async def test_a_blocked_prompt_goes_back_to_the_user_and_not_into_the_log(agent, scratch):
    scratch.configure("[[hooks.UserPromptSubmit]]\nhooks = [{command = 'echo no >&2; exit 2'}]")
    await agent.run("my password")
    view = await ChatView.of(agent.session)
    assert view.outline == [("turnEnd", "A hook blocked the message: no")]
    assert view.drafts == [{"text": "my password"}]
    assert not (await ChatView.of(agent.session)).drafts


async def test_each_failure_is_told_once(agent, model, scratch):
    scratch.configure("moed = 1\n[[hooks.Stop]]\nhooks = [{command = 'echo broken >&2; exit 1'}]")
    model.always(fail(401, "no summary"), "summary")
    model.script(say("words " * 3000))
    for text in ("one", "two", "/compact", "/nope"):
        await agent.run(text)
    for _ in range(2):
        await agent.restart()
        await agent.session.commands()
    texts = [text for _, text in (await ChatView.of(agent.session)).outline]

    counts = [sum(words in text for text in texts) for words in ("broken", "Compaction failed", "no command", "moed")]
    assert counts == [2, 1, 1, 2], "once for each of the two hook runs, and for the setting once between two turns"


async def test_a_retry_takes_back_what_was_streamed_and_says_how_long_it_waits(agent, model, view, quick_retries):
    model.script(stream(delta(content="Withdrawn"), then="drop"), held := hold(say("Kept.")))
    await agent.session.send("go")
    await held.reached()
    assert view.status["activity"].startswith("Trying again in 0 s (attempt 1): ")
    held.release()
    await agent.wait_for("turn_completed")
    assert (view.outline, view.status["activity"]) == ([("prompt", "go"), ("text", "Kept."), ("turnEnd", "")], "")


async def test_a_failed_turn_is_retried_with_one_copy_of_its_prompt(agent, model, view):
    model.script(fail(401, "Bad key"))
    await agent.run("Only once")
    assert view.status["canRetry"]
    await agent.session.retry()
    await agent.wait_for("turn_completed", 2)

    assert model.last.text.count("Only once") == 1
    assert [kind for kind, _ in view.outline] == ["prompt", "turnEnd", "text", "turnEnd"]
    with pytest.raises(UserError, match="nothing to retry"):
        await agent.session.retry()


async def test_a_refused_prompt_is_retried_with_its_attachments(agent, model, scratch):
    del scratch.env["ZAGENT_MODEL"]
    assert (await agent.run("Look", [AttachedText("note", "Attached text.")])).status == "failed"
    await agent.session.configure(model="mock")
    await agent.session.retry()
    await agent.wait_for("turn_completed", 2)
    assert "Attached text." in model.last.text
    assert model.last.text.endswith("Look")


async def test_the_meter_shows_no_figure_that_leaves_out_the_system_prompt(agent, model, view):
    model.script(parked := hold())
    await agent.session.send("go")
    await agent.session.context()
    await until(parked.arrived.is_set)
    whole = (await agent.session.context()).tokens
    await until(lambda: view.status.get("context", {}).get("tokens") == whole)
    shown = [change["status"].get("context") for change in view.changes if change["op"] == "status"]
    assert min(context["tokens"] for context in shown if context) > 0.95 * whole
    parked.release()


async def test_markers_have_the_meters_figures_and_a_rewind_resets_the_list(agent, model, view):
    model.script(say("words " * 3000))
    await agent.run("one")
    second = await agent.run("two")
    before = (await agent.session.context()).tokens
    await agent.session.compact()
    (marker,) = view.of_kind("marker")
    assert (marker["tokensBefore"], marker["tokensAfter"]) == (before, view.status["context"]["tokens"])

    await agent.session.rewind(second.turn_id, "conversation")

    assert [kind for kind, _ in view.outline] == ["prompt", "text", "turnEnd", "marker"]
    assert (view.outline[-1][1], view.status.get("context")) == ("Rewound 1 turn", None)


async def test_a_finished_list_goes_with_the_next_turn_and_a_running_task_shows(agent, model, view):
    await agent.use("TodoWrite", todos=[{"content": "Task", "status": "completed"}])
    assert len(view.status["todos"]) == 1
    await agent.use("Bash", command="sleep 60", run_in_background=True)
    assert (view.status["todos"], len(view.status["tasks"])) == ([], 1)


async def test_pages_join_up_and_the_first_holds_all_that_is_in_flight(agent, model, monkeypatch):
    monkeypatch.setattr(transcript, "PAGE_ITEMS", 2)
    await agent.run("one")
    slow = call("Agent", description="slow", prompt="Wait.")
    model.script(calls(slow, *[call("Glob", pattern=f"*.{number}") for number in range(3)]))
    model.script(held := hold(), purpose="subagent")
    await agent.session.send("two")
    await agent.wait_for("tool_finished", 3)
    snapshot = await agent.session.transcript.subscribe(lambda _: None)
    whole = await ChatView.of(agent.session)
    held.release()

    assert [item.name for item in snapshot.items] == ["Agent", "Glob", "Glob", "Glob"]
    assert [kind for kind, _ in whole.outline] == ["prompt", "text", "turnEnd", "prompt", *["tool"] * 4]
    with pytest.raises(UserError, match="Subscribe again"):
        agent.session.transcript.page_before("nonsense")


async def test_a_copy_of_a_running_turn_says_that_it_is_one(agent, model):
    model.script(held := hold())
    await agent.begin("go")
    await held.reached()
    copy = await ChatView.of(await agent.app.fork_session(agent.session.id))
    assert copy.outline == [("prompt", "go"), ("turnEnd", "This copy was made before the turn ended.")]


async def test_a_turn_still_ends_when_its_log_is_gone(agent, model, scratch, view):
    model.script(held := hold())
    await agent.session.send("go")
    await held.reached()
    shutil.rmtree(scratch.home / ".local/share/zagent/sessions")
    held.release()
    await agent.wait_for("turn_completed")
    assert (view.items[-1]["error"]["code"], view.status["running"]) == ("storage", False)


def test_a_log_of_the_first_release_reads_as_it_did():
    (path,) = FIXTURES.glob("v1/data/sessions/*/*.jsonl")
    view = replay(path)
    prompts = [item["text"] for item in view.of_kind("prompt")]

    assert prompts[:2] + prompts[-3:] == ["cleared away", "/clear", "Read on", "Go on", "And this"]
    assert [item["markerKind"] for item in view.of_kind("marker")] == [
        "clear",
        "microcompaction",
        "rewind",
        "compaction",
    ]
    assert [[file["undone"] for file in end["files"]] for end in view.of_kind("turnEnd") if end["files"]] == [
        [False],
        [True],
    ]
    assert view.of_kind("tool")[0]["title"] == "Edit a.txt"
    assert len(view.of_kind("tool")) == 11


def test_a_log_that_breaks_off_ends_its_turn_and_its_calls():
    view = replay(FIXTURES / "v1/killed.jsonl")
    assert view.outline[-1] == ("turnEnd", CUT_OFF)
    assert view.of_kind("tool")[0]["status"] == "denied"


def test_an_older_log_shows_a_refused_prompts_reason_once():
    error = log.TurnError("refused", "There is no command /nope.")
    entries = [
        log.CommandEntry("/nope", error.message, id="e1", turn_id="t", origin="user"),
        log.TurnEndEntry("failed", log.Usage(0, 0, 0), error, id="e2", turn_id="t"),
    ]
    prompt, end = filter(None, Fold(Path(), entries).slots.items)
    assert (prompt.refused, end.text) == (True, error.message)


def test_a_stored_log_with_notices_subagents_and_attachments_opens_whole():
    view = replay(FIXTURES / "v1-transcript/session.jsonl")
    refused, first, _ = view.of_kind("prompt")
    agent_call, command = view.of_kind("tool")

    assert "unknown key `moed`" in view.of_kind("notice")[0]["text"]
    assert (refused["refused"], refused["attachments"][0]["text"]) == (True, "Text.")
    assert first["attachments"][0]["lines"] == {"first": 2, "last": 2}
    assert [step["title"] for step in agent_call["subagents"][0]["steps"]] == ["Read a.txt"]
    assert (command["subject"]["text"], command["durationMs"]) == ("echo hi", 45)
    assert view.outline[-1] == ("marker", "Compacted: 4,380 tokens to 2,578")
