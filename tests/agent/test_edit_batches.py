"""The edits of one reply as one question, and the answers that reach beyond one question."""

import json

import pytest

from tests.support.chat_view import ChatView
from tests.support.model_server import call, calls, say, until
from zagent_lsp.api.questions import question_item
from zagent_lsp.ports.access import Answer, QuestionSupport


@pytest.fixture(autouse=True)
def project(agent, scratch):
    agent.support = QuestionSupport(batches=True)
    for name in "abc":
        scratch.write(f"{name}.txt", "one\ntwo\n")


def edit(name, old="one", new="1", **more):
    return call("Edit", file_path=name, old_string=old, new_string=new, **more)


def shown(agent, index=0):
    return question_item(agent.asked[index], agent.scratch.root)


def texts(scratch, names="abc"):
    return [scratch.read(f"{name}.txt").decode().split() for name in names]


def without(scratch, *names, decision="allow", feedback=None):
    return Answer(decision, feedback, exclude=tuple(str(scratch.root / name) for name in names))


async def test_edits_that_build_on_each_other_are_one_question_with_one_diff_a_file(agent, model, scratch):
    model.script(
        calls(
            edit("a.txt"),
            call("Write", file_path="new.txt", content="draft\n"),
            call("Read", file_path="c.txt"),
            edit("a.txt", "1\ntwo", "1\n2"),
            edit("new.txt", "draft", "draft\nfinal"),
            call("Move", file_path="b.txt", new_path="d.txt"),
            edit("d.txt"),
            call("Delete", file_path="c.txt"),
        )
    )
    view = await ChatView.of(await agent.start())
    agent.answer = None
    turn = await agent.begin("go")

    (question,) = await until(lambda: view.of_kind("question"))
    waiting = [item["toolCallId"] for item in view.of_kind("tool") if item["name"] != "Read"]
    assert (question["title"], question["canExclude"], question["toolCallIds"]) == ("Change 4 files", True, waiting)
    assert [(diff["name"], diff["change"], diff["added"], diff["removed"]) for diff in question["diffs"]] == [
        ("a.txt", "modified", 2, 2),
        ("new.txt", "created", 2, 0),
        ("d.txt", "moved", 0, 0),
        ("d.txt", "modified", 1, 1),
        ("c.txt", "deleted", 0, 2),
    ]
    assert texts(scratch) == [["one", "two"]] * 3
    agent.answer = "allow"
    await turn.result()

    assert len(agent.asked) == 1
    assert texts(scratch, ["a", "new", "d"]) == [["1", "2"], ["draft", "final"], ["1", "two"]]
    assert not (scratch.root / "c.txt").exists()


async def test_a_front_end_without_batches_is_asked_for_each_call(agent, model):
    agent.support, agent.answer = QuestionSupport(), "allowTurn"
    model.script(calls(edit("a.txt"), edit("b.txt")))
    await agent.run()
    assert [(asked.tool_call_ids, asked.can_allow_turn, asked.can_exclude) for asked in agent.asked] == [
        ((), False, False)
    ] * 2


async def test_a_file_that_is_left_out_stays_and_is_not_granted(agent, model, scratch):
    agent.answer = without(scratch, "b.txt", decision="allowSession", feedback="b is generated")
    model.script(calls(edit("a.txt"), edit("b.txt"), edit("b.txt", "two", "2"), edit("c.txt")))
    await agent.run()

    assert texts(scratch) == [["1", "two"], ["one", "two"], ["1", "two"]]
    assert ["left out b.txt" in result for result in model.last.results] == [False, True, True, False]
    assert model.last.text.count("b is generated") == 1
    agent.answer = "deny"
    model.script(calls(edit("a.txt", "two", "2"), edit("b.txt")))
    await agent.run()
    assert [diff.name for diff in shown(agent, 1).diffs] == ["b.txt"]
    assert texts(scratch, "ab") == [["1", "2"], ["one", "two"]]


async def test_one_file_of_a_patch_is_left_out_for_its_hooks_and_grants_too(agent, model, scratch):
    scratch.configure(
        '[tools]\nedit_format = "patch"\n'
        '[[hooks.PostToolUse]]\nmatcher = "Edit"\nhooks = [{command = "cat >> seen; echo >> seen"}]'
    )
    files = "*** Update File: a.txt\n-one\n+1\n*** Update File: b.txt\n*** Move to: d.txt\n-one\n+1\n"
    agent.answer = without(scratch, "d.txt", decision="allowSession")

    finished = await agent.use("apply_patch", input=f"*** Begin Patch\n{files}*** End Patch")

    assert len(agent.asked) == 1 and not finished.is_error and "left it out: d.txt" in model.last.results[0]
    assert texts(scratch, "ab") == [["1", "two"], ["one", "two"]] and not (scratch.root / "d.txt").exists()
    hooked = [json.loads(line)["tool_input"]["file_path"] for line in scratch.read("seen").splitlines() if line]
    assert hooked == [str(scratch.root / "a.txt")]
    agent.answer = "deny"
    assert (await agent.use("Write", file_path="d.txt", content="x")).is_error


@pytest.mark.parametrize("leaves_all_out", [False, True])
async def test_a_denial_stops_them_all_and_its_words_are_sent_once(agent, model, scratch, leaves_all_out):
    all_out = without(scratch, "a.txt", "b.txt", decision="allowTurn", feedback="use digits")
    first = all_out if leaves_all_out else Answer("deny", "use digits")
    agent.answer = lambda _: first if len(agent.asked) == 1 else "deny"
    model.script(calls(edit("a.txt"), edit("b.txt")), edit("c.txt"))
    await agent.run()
    assert texts(scratch) == [["one", "two"]] * 3
    assert all("declined" in result for result in model.sent()[1].results)
    assert model.sent()[1].text.count("use digits") == 1


async def test_rules_and_hooks_judge_each_call_once(agent, model, scratch):
    def decides(event, **output):
        return json.dumps({"hookSpecificOutput": {"hookEventName": event, **output}})

    rewritten = {"file_path": "c.txt", "old_string": "one", "new_string": "hooked"}
    scratch.write("rewrite", decides("PreToolUse", updatedInput=rewritten))
    scratch.write("allow", decides("PermissionRequest", decision={"behavior": "allow"}))
    before = "cat > call; echo >> pre; grep -q blocked.txt call && exit 2; grep -q c.txt call && cat rewrite; true"
    scratch.configure(
        '[permissions]\ndeny = ["Edit(b.txt)"]\nask = ["Edit(a.txt)"]\n'
        f'[[hooks.PreToolUse]]\nhooks = [{{command = "{before}"}}]\n'
        '[[hooks.PermissionRequest]]\nhooks = [{command = "echo >> second; grep -q free.txt && cat allow; true"}]'
    )
    writes = (call("Write", file_path=name, content="x") for name in ("blocked.txt", "free.txt"))
    model.script(calls(edit("a.txt"), edit("b.txt"), edit("c.txt"), *writes))
    await agent.run()

    question = shown(agent)
    assert len(agent.asked) == 1 and [diff.name for diff in question.diffs] == ["a.txt", "c.txt"]
    assert "+hooked" in question.diffs[1].unified
    assert "Edit(a.txt)" in question.text and "c.txt" not in question.text
    assert [option.id for option in question.options] == ["allow", "deny"]
    assert texts(scratch, ["a", "b", "c", "free"]) == [["1", "two"], ["one", "two"], ["hooked", "two"], ["x"]]
    assert not (scratch.root / "blocked.txt").exists()
    assert (scratch.read("pre").count(b"\n"), scratch.read("second").count(b"\n")) == (4, 3)


async def test_a_hook_that_stops_the_turn_leaves_nothing_to_ask(agent, model, scratch):
    scratch.write("stop", '{"continue": false, "stopReason": "frozen"}')
    scratch.configure('[[hooks.PreToolUse]]\nhooks = [{command = "grep -q b.txt && cat stop; true"}]')
    model.script(calls(edit("a.txt"), edit("b.txt"), edit("c.txt")))
    result = await agent.run()
    assert (result.status, agent.asked) == ("blocked", []) and "frozen" in result.error.message
    assert texts(scratch) == [["one", "two"]] * 3


async def test_an_edit_that_would_no_longer_do_what_was_shown_asks_again(agent, model, scratch):
    def answer(request):
        if len(agent.asked) > 1:
            return "deny"
        scratch.write("a.txt", "one\ntwo\none more\n")
        scratch.write("b.txt", "zero\none\ntwo\n")
        return "allow"

    agent.answer = answer
    model.script(calls(edit("a.txt", replace_all=True), edit("b.txt")))
    await agent.run()

    assert len(agent.asked) == 2 and "+1 more" in agent.asked[1].diff
    assert texts(scratch, "ab") == [["one", "two", "one", "more"], ["zero", "1", "two"]]


async def test_nothing_is_written_or_deleted_that_no_question_showed(agent, model, scratch):
    """A hook, a watcher or a stop between two edits meets the text that the first one wrote."""
    scratch.configure('[[hooks.PostToolUse]]\nmatcher = "Edit"\nhooks = [{command = "cat a.txt >> seen"}]')
    (scratch.root / "empty").mkdir()
    deletion = call("Delete", file_path="empty")
    model.script(calls(edit("a.txt", "one", "passing"), edit("a.txt", "passing", "1"), edit("b.txt"), deletion))
    await agent.run()

    assert b"passing" in scratch.read("seen") and "+passing" in agent.asked[0].diff
    assert sorted(asked.title for asked in agent.asked) == ["Delete empty", "Edit 2 files", "Edit a.txt"]
    assert texts(scratch, "ab") == [["1", "two"]] * 2


async def test_a_failing_edit_is_not_shown_and_a_command_ends_the_batch(agent, model, scratch):
    command = call("Bash", command="echo three >> c.txt")
    model.script(calls(edit("a.txt"), edit("b.txt", "absent"), edit("b.txt"), command, edit("c.txt", "three", "3")))
    await agent.run()
    assert [shown(agent, index).title for index in range(3)] == ["Edit 2 files", "Run a command", "Edit c.txt"]
    assert "not found" in model.last.results[1].lower()
    assert texts(scratch) == [["1", "two"], ["1", "two"], ["one", "two", "3"]]


async def test_the_blocks_of_a_text_mode_reply_are_one_question(agent, model, scratch):
    scratch.configure(f'model = "t"\n[models.t]\nbase_url = "{model.url}"\nmodel = "mock"\ntool_calls = "text"')
    scratch.env.pop("ZAGENT_MODEL")
    model.script(say("x.py\n```python\nx = 1\n```\n\ny.py\n```python\ny = 2\n```\n"))
    await agent.run("Create x.py and y.py")
    assert not model.last.tools and [asked.title for asked in agent.asked] == ["Change 2 files"]
    assert scratch.read("y.py") == b"y = 2\n"


async def test_all_edits_in_this_turn_covers_subagents_and_nothing_sensitive_or_later(agent, model, scratch):
    scratch.configure('[permissions]\nask = ["Edit(ruled.txt)"]')
    guarded = [".env", ".vscode/tasks.json", "ruled.txt", str(scratch.folder / "outside.txt")]
    agent.answer = lambda request: "allowTurn" if len(agent.asked) == 1 else "deny"
    model.script(
        edit("a.txt"),
        edit("b.txt"),
        call("Agent", description="d", prompt="p"),
        *(call("Write", file_path=name, content="x") for name in guarded),
        call("Bash", command="touch made"),
    )
    model.script(edit("c.txt"), purpose="subagent")
    await agent.run()

    assert texts(scratch) == [["1", "two"]] * 3 and agent.session.mode == "default"
    assert [asked.can_allow_turn for asked in agent.asked] == [True] + [False] * 5
    assert (await agent.use("Edit", file_path="a.txt", old_string="two", new_string="2")).is_error


async def test_all_edits_in_this_turn_does_not_cover_a_file_that_was_left_out(agent, model, scratch):
    first = without(scratch, "b.txt", decision="allowTurn")
    agent.answer = lambda _: first if len(agent.asked) == 1 else "deny"
    model.script(calls(edit("a.txt"), edit("b.txt")), edit("b.txt"), edit("c.txt"))
    await agent.run()
    assert texts(scratch) == [["1", "two"], ["one", "two"], ["1", "two"]] and len(agent.asked) == 2


async def test_a_change_of_mode_answers_only_what_it_settles(agent, model, scratch):
    agent.answer = None
    view = await ChatView.of(await agent.start())
    model.script(calls(edit("a.txt"), edit("b.txt")), calls(edit("c.txt"), call("Write", file_path=".env", content="")))
    turn = await agent.begin("go")
    await agent.wait_for("permission_requested")
    agent.session.choose(mode="acceptEdits")
    await agent.wait_for("permission_requested", 2)
    assert texts(scratch, "ab") == [["1", "two"]] * 2

    await agent.session.configure(mode="default")
    await agent.session.configure(mode="acceptEdits")
    assert len(agent.seen("permission_resolved")) == 1
    agent.session.choose(mode="plan")
    await turn.result()

    assert texts(scratch, "c") == [["one", "two"]] and not (scratch.root / ".env").exists()
    assert all("plan mode" in result for result in model.last.results[2:])
    outcomes = [change["item"]["outcome"] for change in view.changes if "outcome" in change.get("item", ())]
    assert outcomes == ["Allowed by the change of mode.", "Denied by the change of mode."]


async def test_a_change_of_mode_answers_a_subagents_command(agent, model, scratch):
    agent.answer = None
    model.script(call("Agent", description="d", prompt="p"))
    model.script(call("Bash", command="touch made"), purpose="subagent")
    turn = await agent.begin("go")
    await agent.wait_for("permission_requested")
    agent.session.choose(mode="bypassPermissions")
    await turn.result()
    assert (scratch.root / "made").exists()
