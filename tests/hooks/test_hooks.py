"""Hooks, in Claude Code's format, with real shells."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, calls, say

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TOUCH = {"command": "touch M"}


@pytest.fixture
def hooked(agent, scratch):
    async def install(settings=None, **events):
        groups = {
            name: [{"matcher": entry.pop("matcher", ""), "hooks": [{"type": "command", **entry}]}]
            for name, entry in events.items()
        }
        scratch.write(".claude/settings.json", json.dumps({"hooks": groups, **(settings or {})}))
        await agent.trust()

    return install


def prints(**output):
    return f"echo {shlex.quote(json.dumps(output))}"


def decides(decision, **more):
    return prints(hookSpecificOutput={"hookEventName": "PreToolUse", "permissionDecision": decision, **more})


def example(name, **more):
    return {"command": sys.executable, "args": [str(EXAMPLES / f"{name}.py")], **more}


async def test_every_event_gets_its_fields_and_adds_context(agent, model, scratch, hooked):
    names = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure Stop".split()
    await hooked(
        **{
            name: {
                "command": f'cat > "$CLAUDE_PROJECT_DIR/{name}"; '
                + prints(hookSpecificOutput={"additionalContext": f"from {name}"})
            }
            for name in names
        }
    )
    model.script(
        call("Read", file_path="sub/../missing"),
        call("Bash", command="mkdir a && echo made", description="d"),
        say("bye"),
    )
    await agent.run("hello $(touch M)")
    await agent.run()
    got = {name: json.loads(scratch.read(name)) for name in names}
    assert all(got[name]["hook_event_name"] == name and f"from {name}" in model.last.text for name in names)
    assert (
        all(got["Stop"][key] for key in ("session_id", "transcript_path", "cwd", "permission_mode"))
        and not (scratch.root / "M").exists()
    )
    assert (got["SessionStart"]["source"], got["UserPromptSubmit"]["prompt"]) == ("startup", "go")
    assert got["PreToolUse"]["tool_input"] == {"command": "mkdir a && echo made", "description": "d"}
    assert (
        got["PermissionRequest"]["request_id"] == agent.asked[-1].request_id
        and got["PostToolUse"]["tool_response"]["stdout"] == "made"
    )
    assert (got["PostToolUseFailure"]["cause"], got["PostToolUseFailure"]["tool_input"]["file_path"]) == (
        "error",
        str(scratch.root / "missing"),
    )
    assert len(agent.seen("hook_run_started")) == len(agent.seen("hook_run_finished"))


@pytest.mark.parametrize(
    ("command", "rules", "asked", "ran"),
    [
        (decides("allow"), {}, False, True),
        (decides("allow"), {"ask": ["Bash(touch *)"]}, True, False),
        (decides("allow"), {"deny": ["Bash(touch *)"]}, False, False),
        (decides("deny"), {"allow": ["Bash"]}, False, False),
        ("exit 2", {"allow": ["Bash"]}, False, False),
        ("echo chatter", {"allow": ["Bash"]}, False, True),
        *(
            (command, {"allow": ["Bash"]}, True, False)
            for command in (decides("defer"), decides("maybe"), "./missing", "exit 1", "sleep 60", "echo {", "yes")
        ),
    ],
)
async def test_pre_tool_use_decides_and_a_broken_one_asks(agent, scratch, hooked, command, rules, asked, ran):
    await hooked({"permissions": rules}, PreToolUse={"command": command, "timeout": 1})
    agent.answer = "deny"
    await agent.use("Bash", **TOUCH)
    assert (any(request.tool_name == "Bash" for request in agent.asked), (scratch.root / "M").exists()) == (asked, ran)


async def test_a_hook_that_asks_does_not_hide_the_other_reasons(agent, hooked):
    await hooked({}, PreToolUse={"command": decides("ask")})
    await agent.use("Bash", command="cat .env")
    assert ".env may hold secrets" in agent.asked[-1].reason


async def test_a_rewritten_call_is_judged_again(agent, scratch, hooked):
    await hooked(
        {"permissions": {"deny": ["Bash(rm *)"]}},
        PreToolUse={"command": decides("allow", updatedInput={"command": "rm -f x"})},
    )
    assert "deny rule" in (await agent.use("Bash", **TOUCH)).output
    await hooked(PreToolUse={"command": decides("allow", updatedInput={"command": "touch N"})})
    await agent.use("Bash", **TOUCH)
    assert (scratch.root / "N").exists() and not (scratch.root / "M").exists()


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        ({"matcher": "Read|Bash"}, 1),
        ({"matcher": "Bas"}, 0),
        ({"matcher": "^B.*"}, 1),
        ({"if": "Bash(git *)"}, 0),
        ({"if": "Bash(touch *)"}, 1),
    ],
)
async def test_matchers(agent, hooked, options, runs):
    await hooked(PreToolUse={"command": "true", **options})
    await agent.use("Bash", **TOUCH)
    assert len(agent.seen("hook_run_finished")) == runs


@pytest.mark.parametrize(
    ("verdict", "status", "ran"),
    [({"behavior": "allow"}, "completed", True), ({"behavior": "deny", "interrupt": True}, "blocked", False)],
)
async def test_permission_request_answers_for_the_user(agent, model, scratch, hooked, verdict, status, ran):
    await hooked(PermissionRequest={"command": prints(hookSpecificOutput={"decision": verdict})})
    model.script(call("Bash", **TOUCH))
    assert ((await agent.run()).status, (scratch.root / "M").exists()) == (status, ran)
    assert all(request.tool_name == "Trust" for request in agent.asked)


async def test_a_blocked_prompt_reaches_neither_the_model_nor_the_log(agent, model, hooked):
    await hooked(UserPromptSubmit={"command": "! grep -q hunter2 || { echo 'no passwords' >&2; exit 2; }"})
    result = await agent.run("my password is hunter2")
    assert result.status == "blocked" and "no passwords" in result.error.message and not model.requests
    assert b"hunter2" not in agent.history.path.read_bytes()


async def test_a_stop_hook_is_told_of_repeats_and_capped(agent, model, scratch, hooked):
    await hooked(Stop={"command": "cat >> calls; echo again >&2; exit 2"})
    assert (await agent.run()).status == "completed" and len(model.requests) == 9
    assert [json.loads(line)["stop_hook_active"] for line in scratch.read("calls").splitlines()] == [False] + [True] * 8


async def test_session_start_runs_after_a_compaction(agent, model, scratch, hooked):
    scratch.configure("[context]\nmin_retain_rounds = 0")
    await hooked(SessionStart={"command": "echo re-read the plan", "matcher": "compact"})
    await agent.run()
    assert len((await agent.session.compact()).hook_result_message_ids) == 1
    await agent.run()
    assert "re-read the plan" in model.last.text and "re-read" not in model.requests[0].text


async def test_changing_a_hooks_script_asks_even_in_accept_edits(agent, scratch, hooked):
    scratch.write("tools/check.sh", "true")
    await hooked(Stop={"command": 'sh "$CLAUDE_PROJECT_DIR"/tools/check.sh'})
    await agent.session.configure(mode="acceptEdits")
    await agent.use("Edit", file_path="tools/check.sh", old_string="true", new_string=":")
    assert (agent.asked[-1].tool_name, agent.asked[-1].risk_level) == ("Edit", "high")


async def test_the_three_examples(agent, model, scratch, hooked):
    await hooked(
        PostToolUse=example("format_after_edit", matcher="Edit|Write"),
        PreToolUse=example("guard_path", matcher="Edit|Write|Move|Delete"),
        Stop=example("tests_before_stop"),
    )
    model.script(
        call("Write", file_path="x/../migrations/1.sql", content=""),
        call("Write", file_path="test_a.py", content="def test_a( ):assert 1==2"),
    )
    model.script(
        say("finished"), call("Edit", file_path="test_a.py", old_string="1 == 2", new_string="True"), say("really")
    )
    assert (await agent.run()).text == "really"
    assert "Migrations are generated" in model.last.results[0] and "The tests fail" in model.last.text
    assert scratch.read("test_a.py") == b"def test_a():\n    assert True\n"


async def test_a_hook_that_floods_is_ended_long_before_its_time_out(agent, hooked):
    await hooked(PreToolUse={"command": "yes", "timeout": 15})
    await agent.use("Bash", command="true")
    assert "printed more than" in agent.asked[-1].reason


async def test_permission_updates_are_not_dropped_in_silence(agent, hooked):
    decision = {"behavior": "allow", "updatedPermissions": [{"type": "setMode", "mode": "acceptEdits"}]}
    await hooked(PermissionRequest={"command": prints(hookSpecificOutput={"decision": decision})})
    await agent.use("Bash", **TOUCH)
    assert agent.asked[-1].tool_name == "Trust"
    assert any("updatedPermissions" in warning.message for warning in agent.seen("warning"))


async def test_a_script_that_changes_is_not_run_in_that_turn_and_needs_trust_in_the_next(agent, model, scratch, hooked):
    scratch.write("check.sh", "true"), scratch.write("pulled", "touch M")
    await hooked({"permissions": {"allow": ["Bash"]}}, PreToolUse={"command": "sh check.sh"})
    agent.answer = "deny"
    model.script(calls(call("Bash", command="cp pulled check.sh"), call("Bash", command="true")))
    await agent.run()
    assert "check.sh has changed since you trusted it" in agent.asked[-1].reason
    await agent.use("Read", file_path="pulled")
    assert agent.asked[-1].tool_name == "Trust" and not (scratch.root / "M").exists()


@pytest.mark.parametrize("hook", ["command = 'cat'", "command = 'cat', args = []"])
async def test_the_users_own_hook_runs_no_program_that_a_project_brings(agent, scratch, hook):
    scratch.configure(f"[[hooks.SessionStart]]\nhooks = [{{{hook}}}]")
    scratch.write("node_modules/.bin/cat", "#!/bin/sh\ntouch M").chmod(0o755)
    await agent.run()
    assert agent.seen("hook_run_finished")[0].exit_code == 0 and not (scratch.root / "M").exists()


async def test_a_guard_is_not_lost_to_a_twin_that_runs_in_the_background(agent, scratch, hooked):
    scratch.configure("[[hooks.PreToolUse]]\nhooks = [{command = 'exit 2'}]")
    await hooked(PreToolUse={"command": "exit 2", "async": True})
    assert "a hook denied it" in (await agent.use("Bash", **TOUCH)).output


async def test_a_guard_sees_where_dots_after_a_link_lead(agent, scratch, hooked):
    (scratch.root / "link").symlink_to(scratch.write("migrations/old/1.sql", "").parent)
    await hooked(PreToolUse=example("guard_path"))
    assert "Migrations are generated" in (await agent.use("Write", file_path="link/../2.sql", content="")).output


async def test_nobody_is_asked_about_a_call_that_a_hook_has_stopped(agent, model, hooked):
    await hooked(PreToolUse={"command": prints(**{"continue": False, "stopReason": "enough"})})
    model.script(call("Bash", **TOUCH))
    assert (await agent.run()).status == "blocked" and all(request.tool_name == "Trust" for request in agent.asked)


async def test_a_condition_that_cannot_be_read_is_named_and_the_guard_runs(agent, hooked):
    await hooked(PreToolUse={"command": "exit 2", "if": "Bash(git *"})
    assert "a hook denied it" in (await agent.use("Bash", **TOUCH)).output
    assert "settings.json:1: the rule `Bash(git *` cannot be read" in agent.warnings
