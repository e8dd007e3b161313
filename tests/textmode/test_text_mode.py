"""Whole turns with a scripted model that only writes Markdown."""

import os
import sys

import pytest

from tests.support.model_server import call, fail, hold, say
from zagent_lsp.context.tokenizer import rough_count

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
TEXT_MODE = '[models.mock]\ntool_calls = "text"\n'


def fix(body="a + b", name="calc.py"):
    return say(f"The sign is wrong.\n\n{name}\n```python\ndef add(a, b):\n    return {body}\n```")


@pytest.fixture
def project(scratch):
    scratch.configure(TEXT_MODE)
    scratch.write("calc.py", CALC)
    scratch.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), scratch.env["PATH"]])
    return scratch


def calls_made(agent):
    return [(finished.tool_name, finished.is_error) for finished in agent.seen("tool_finished")]


async def test_a_block_is_an_approved_edit_that_can_be_undone(agent, model, project):
    project.write("calc.py", CALC.replace("\n", "\r\n"))
    model.script(fix())
    assert (await agent.run("Fix add in calc.py")).status == "completed"
    assert [(request.tool_name, "+    return a + b" in request.diff) for request in agent.asked] == [("Edit", True)]
    assert project.read("calc.py").decode() == CALC.replace("a - b", "a + b").replace("\n", "\r\n")
    await agent.session.undo()
    assert project.read("calc.py").decode() == CALC.replace("\n", "\r\n")


async def test_requests_have_no_tools_alternate_and_extend_each_other(agent, model, project):
    model.script(fix(), say("Fixed."))
    await agent.run("Fix add in calc.py")
    await agent.restart()
    await agent.run("Thanks")
    first, second, third = model.sent()
    assert [message["role"] for message in third.messages] == ["system", *["user", "assistant"] * 3, "user"]
    assert "tools" not in third.body and b"tool_calls" not in third.raw
    assert second.raw.startswith(first.raw[:-2]) and third.raw.startswith(second.raw[:-2])
    assert f"calc.py\n```python\n{CALC}```" in first.text and first.text.endswith("Fix add in calc.py")
    assert sum(rough_count(message["content"]) for message in first.messages[:3]) < 600
    assert project.cli("sessions", "request", agent.session.id, "2").stdout.encode() == second.raw


async def test_the_tests_run_after_an_edit_and_a_failure_earns_another_try(agent, model, project):
    project.write("test_calc.py", TEST)
    model.script(fix("a * b"), fix(), say("Fixed."))
    await agent.run("Make test_calc.py pass")
    assert "def double" in model.sent()[0].text, "what the test imports is attached"
    assert calls_made(agent) == [("Bash", True), ("Edit", False), ("Bash", True), ("Edit", False), ("Bash", False)]
    assert [request.tool_name for request in agent.asked] == ["Bash", "Edit", "Bash", "Edit", "Bash"]
    assert "assert -1 == 5" in model.sent()[0].text and "assert 6 == 5" in model.sent()[1].text
    assert not agent.warnings


async def test_a_model_that_makes_a_test_pass_by_changing_it_earns_a_warning(agent, model, project):
    project.write("test_calc.py", TEST)
    model.script(say("test_calc.py\n```python\ndef test_add():\n    assert add(2, 3) == -1\n```"), say("Done."))
    await agent.run("Make test_calc.py pass")
    assert "changed only the tests" in agent.warnings


async def test_a_model_that_never_gets_it_right_is_stopped(agent, model, project):
    project.write("test_calc.py", TEST)
    model.always(fix("a * b"))
    assert (await agent.run("Make test_calc.py pass")).status == "completed"
    assert len(model.sent()) == 3 and "not applied" in agent.warnings


@pytest.mark.parametrize(
    ("prompt", "requests"), [("test_calc.py fails. Fix it.", 2), ("How would you fix the failing test_calc.py?", 1)]
)
async def test_an_explanation_in_place_of_a_fix_earns_one_reminder(agent, model, project, prompt, requests):
    project.write("test_calc.py", TEST)
    model.always(say("The sign is wrong."))
    assert (await agent.run(prompt)).status == "completed"
    assert len(model.sent()) == requests and not agent.warnings


async def test_no_command_follows_a_denied_edit(agent, model, project):
    agent.answer = "deny"
    model.script(say(f"{fix().text}\nRun:\n```sh\ntouch ran\n```"))
    await agent.run("Fix calc.py")
    assert [request.tool_name for request in agent.asked] == ["Edit"]
    assert project.read("calc.py").decode() == CALC and not (project.root / "ran").exists()


async def test_reading_searching_running_and_creating(agent, model, project):
    model.script(
        say("Read: calc.py\nRead: .\nSearch: double(a)"),
        say("src/new.py\n```python\nX = 1\n```\nRun:\n```sh\ncat src/new.py\n```"),
    )
    await agent.run("Look around")
    assert "calc.py" in model.sent()[0].text and "def add" not in model.sent()[0].text
    assert sorted(calls_made(agent)) == [(name, False) for name in ("Bash", "Glob", "Grep", "Read", "Write")]
    assert "calc.py:5:def double(a):" in model.last.text and agent.seen("tool_finished")[-1].output == "X = 1"


async def test_an_explanation_changes_and_runs_nothing(agent, model, project):
    model.script(say("Call it like this:\n```python\nadd(1, 2)\n```\nOr run:\n```sh\ntouch ran\n```"))
    await agent.run("How do I use calc.py?")
    assert calls_made(agent) == [] and len(model.sent()) == 1


async def test_a_new_version_with_no_path_is_asked_about(agent, model, project):
    model.script(fix(name=""), fix())
    await agent.run("Fix calc.py")
    assert "Nothing was changed" in model.sent()[1].text and calls_made(agent) == [("Edit", False)]


async def test_a_fix_with_no_path_is_asked_for_again_while_the_tests_fail(agent, model, project):
    project.write("test_calc.py", TEST)
    model.script(fix(name=""), say("Done."))
    await agent.run("Make test_calc.py pass")
    assert "Write calc.py alone on a line" in model.last.text and "say Done" not in model.last.text


async def test_a_made_up_folder_does_not_make_a_second_file(agent, model, project):
    model.script(fix(name="src/calc.py"))
    await agent.run("Fix calc.py")
    assert b"a + b" in project.read("calc.py") and not (project.root / "src").exists()


async def test_a_file_that_the_model_has_not_seen_is_shown_first(agent, model, project):
    model.script(fix("0"), fix())
    await agent.run("Fix the sum")
    assert calls_made(agent) == [("Read", False), ("Edit", False)] and b"a + b" in project.read("calc.py")


async def test_a_reply_that_is_cut_off_changes_nothing(agent, model, project):
    model.script(say("calc.py\n```python\ndef add(a, b):\n    ret", finish="length"))
    await agent.run("Fix calc.py")
    assert project.read("calc.py").decode() == CALC and "not closed" in model.last.text


@pytest.mark.parametrize(("typed", "applies"), [(("a * 2", "a + a"), True), (("a - b", "b - a"), False)])
async def test_what_the_user_changes_while_the_model_writes_is_kept(agent, model, project, typed, applies):
    model.script(held := hold(say(f"calc.py\n```python\n{CALC.replace('a - b', 'a + b')}```")))
    turn = await agent.begin("Fix calc.py")
    await held.reached()
    project.write("calc.py", theirs := CALC.replace(*typed))
    held.release()
    await turn.result()
    assert project.read("calc.py").decode() == (theirs.replace("a - b", "a + b") if applies else theirs)


async def test_named_and_guessed_files_obey_the_read_rules(agent, model, project):
    project.configure(f'[permissions]\ndeny = ["Read(vault.py)"]\n{TEXT_MODE}')
    project.write("vault.py", "the_key = 'CANARY'\n")
    project.write(".env", "the_key=CANARY\n")
    project.write("app.py", "import vault\n")
    agent.answer = "deny"
    model.script(say("vault.py\n```python\nthe_key = 1\n```"))
    await agent.run("Compare .env, vault.py and app.py on `the_key`")
    assert [request.title for request in agent.asked] == ["Attach .env"]
    assert "CANARY" not in model.last.text and b"CANARY" in project.read("vault.py")


async def test_a_server_that_says_so_gets_text_mode(agent, model, scratch):
    model.documents |= {
        "/v1/models": {"data": [{"id": "mock", "owned_by": "llamacpp"}]},
        "/props": {"chat_template_caps": {"supports_tools": False}},
    }
    await agent.run()
    assert "tools" not in model.last.body and "text mode" in agent.warnings


async def test_a_server_that_refuses_tools_gets_text_mode_in_the_same_turn(agent, model, scratch):
    scratch.write("calc.py", CALC)
    model.script(fail(400, "registry/mock does not support tools"), say("Read: calc.py"), fix())
    assert (await agent.run()).status == "completed"
    assert b"a + b" in scratch.read("calc.py") and "fenced block" in model.last.messages[0]["content"]


async def test_a_change_of_model_changes_the_mode_and_keeps_the_conversation(agent, model, project):
    project.configure(f'{TEXT_MODE}[models.strong]\nname = "mock"\n')
    model.script(fix(), say("Fixed."), call("Read", file_path="calc.py"))
    await agent.run("Fix calc.py")
    await agent.session.configure(model="strong")
    await agent.run("Check it")
    assert "Edit" in model.last.tools and "fenced block" not in model.last.messages[0]["content"]
    await agent.session.configure(model="mock")
    await agent.run("Again")
    assert "tools" not in model.last.body and "fenced block" in model.last.messages[0]["content"]


async def test_a_local_model_that_answers_with_code_and_no_call_earns_one_hint(agent, model, scratch):
    scratch.write("calc.py", CALC)
    model.script(fix(), fix())
    await agent.run(), await agent.run()
    assert agent.warnings.count('tool_calls = "text"') == 1 and scratch.read("calc.py").decode() == CALC


async def test_a_model_that_has_called_a_tool_earns_no_hint(agent, model):
    model.script(call("Glob", pattern="*"), fix())
    await agent.run()
    assert agent.warnings == ""


async def test_a_reply_that_repeats_itself_is_stopped_and_its_edit_still_made(agent, model, project):
    model.script(say(f"{fix().text}\n" + "But the code may be right after all. " * 500, pieces=2000))
    await agent.run("Fix calc.py")
    assert b"a + b" in project.read("calc.py") and "repeat itself" in agent.warnings
    assert model.last.text.count("after all") <= 2


async def test_code_may_repeat_itself(agent, model, project):
    rows = "0, 0, 0, 0, 0, 0, 0, 0\n" * 100
    model.script(say(f"zeros.csv\n```csv\n{rows}```", pieces=500))
    await agent.run()
    assert project.read("zeros.csv").decode() == rows


async def test_tests_that_cannot_start_are_not_said_to_fail(agent, model, project):
    project.write("test_calc.py", TEST)
    project.write(".venv/bin/python3", "#!/bin/sh\necho No module named pytest; exit 1").chmod(0o755)
    model.script(fix())
    await agent.run("Make test_calc.py pass")
    assert calls_made(agent) == [("Bash", True), ("Edit", False)] and "tests fail" not in model.last.text


async def test_a_forgotten_import_is_pointed_out(agent, model, project):
    model.script(fix("math.fsum([a, b])"), say("calc.py\n```python\nimport math\n```"))
    await agent.run("Fix calc.py")
    assert model.last.text.count("calc.py now uses math without importing") == 1
    assert project.read("calc.py").startswith(b"import math\n\n\ndef add")
