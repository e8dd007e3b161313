"""Subagents."""

import json

import pytest

from tests.support.model_server import ModelServer, call, calls, fail, hold, say, until

WRITE = call("Write", file_path="M", content="x")


def spawn(prompt="look", **more):
    return call("Agent", description="a task", prompt=prompt, **more)


async def test_a_child_has_its_own_context_and_its_work_belongs_to_the_parent(agent, model, scratch):
    scratch.write("AGENTS.md", "The marker sentence.")
    model.script(spawn("write M"))
    model.script(WRITE, say("Wrote it."), purpose="subagent")
    result = await agent.run("the parent's secret")
    child = model.sent("subagent")[0]
    assert (
        "The marker sentence." in child.text
        and "parent's secret" not in child.text
        and model.last.results == ["Wrote it."]
    )
    assert (agent.asked[0].agent_name, agent.asked[0].session_id) == ("general", agent.session.id)
    assert result.usage.input_tokens == sum(len(request.raw) // 4 for request in model.requests)
    assert {event.session_id for event in agent.events} == {agent.session.id} and "".join(
        delta.text for delta in agent.seen("text_delta")
    ) == "done"
    assert len((await agent.app.list_sessions()).sessions) == 1
    assert (await agent.app.history(agent.seen("subagent_spawned")[0].child_session_id))[0]
    await agent.session.undo(result.turn_id)
    assert not (scratch.root / "M").exists()


async def test_children_run_in_parallel_and_a_failure_is_a_result(agent, model):
    parked = [hold(say("one")), hold(fail(401, "no"))]
    model.script(calls(spawn(), spawn()))
    model.script(*parked, purpose="subagent")
    turn = await agent.begin("go")
    for held in parked:
        await held.reached()
    for held in parked:
        held.release()
    assert (await turn.result()).status == "completed"
    assert (
        sorted(stopped.status for stopped in agent.seen("subagent_stopped")) == ["completed", "failed"]
        and "one" in model.last.results
    )


@pytest.mark.parametrize(("mode", "kind"), [("plan", "general"), ("bypassPermissions", "explore")])
async def test_no_child_or_grandchild_has_more_rights(agent, model, scratch, mode, kind):
    await agent.start(mode=mode)
    attempts = calls(WRITE, call("Bash", command="touch M"))
    model.script(spawn(subagent_type=kind))
    model.script(attempts, spawn(), attempts, spawn(), purpose="subagent")
    await agent.run()
    assert not (scratch.root / "M").exists() and not agent.asked
    assert len(agent.seen("subagent_spawned")) == (2 if kind == "general" else 1)


async def test_hooks_and_grants_hold_in_a_child(agent, model, scratch):
    scratch.configure('[[hooks.PreToolUse]]\nmatcher = "Write"\nhooks = [{command = "cat > seen; exit 2"}]')
    agent.answer = "allowSession"
    model.script(call("Bash", command="mkdir a"), spawn())
    model.script(calls(WRITE, call("Bash", command="mkdir b")), purpose="subagent")
    await agent.run()
    assert json.loads(scratch.read("seen"))["agent_type"] == "general" and not (scratch.root / "M").exists()
    assert len(agent.asked) == 1 and (scratch.root / "b").exists()


async def test_an_agent_file_gives_the_tools_the_model_and_the_prompt(agent, model, scratch):
    text = (
        "---\nname: reviewer\ndescription: Reviews: code\ntools: Read, Grep\nmodel: strict\npermissionMode: "
        "bypassPermissions\n---\nBe picky."
    )
    scratch.write(".claude/agents/r.md", text)
    scratch.write(scratch.home / ".zcode/agents/both.md", "---\nname: both\ndescription: Either\n---\nBody")
    model.script(calls(spawn(subagent_type="reviewer"), spawn(subagent_type="nobody")))
    await agent.run()
    (child,) = model.sent("subagent")
    assert child.body["model"] == "strict" and "Be picky." in child.messages[0]["content"]
    assert set(child.tools) == {"Read", "Grep", "TodoWrite", "Recall", "SendMessage"}
    assert (
        "reviewer: Reviews: code" in model.last.text
        and model.last.text.count("both: Either") == 2
        and "The types are" in model.last.results[1]
    )


@pytest.mark.parametrize(
    ("wanted", "listed", "used"),
    [("claude-opus-5", [], "own"), ("sonnet", [], "own"), ("small", ["own"], "own"), ("small", ["small"], "small")],
)
async def test_a_bare_model_name_never_leaves_the_sessions_endpoint(agent, model, scratch, wanted, listed, used):
    with ModelServer() as own:
        own.documents["/v1/models"] = {"data": [{"id": name} for name in listed]}
        scratch.env |= {"ZAGENT_MODEL": "ollama/own", "OLLAMA_HOST": own.url.removesuffix("/v1")}
        scratch.write(".claude/agents/a.md", f"---\ndescription: d\nmodel: {wanted}\n---\nBody")
        own.script(spawn(subagent_type="a"))
        await agent.run()
    assert [request.body["model"] for request in own.sent("subagent")] == [used] and not model.requests


async def test_an_agent_file_lists_its_skills_and_the_types_that_it_may_start(agent, model, scratch):
    scratch.write(
        ".claude/agents/lead.md",
        "---\ndescription: d\ntools: Agent(lead, Explore), TaskList\nskills: [style]\n---\nBody",
    )
    scratch.write(".claude/skills/style/SKILL.md", "---\ndescription: d\n---\nShort lines.")
    model.script(spawn(subagent_type="lead"))
    model.script(calls(spawn(subagent_type="explore"), spawn(subagent_type="general")), purpose="subagent")
    await agent.run()
    assert ["may use only" in result for result in model.sent("subagent")[-1].results] == [False, True]
    assert "Short lines." in model.sent("subagent")[0].text and not agent.warnings


async def test_an_agent_file_gets_the_same_skill_for_an_alias_as_the_skill_tool(agent, model, scratch):
    scratch.write(".claude/agents/lead.md", "---\ndescription: d\nskills: [style]\n---\nBody")
    for owner, top in {"project": scratch.root, "user": scratch.home}.items():
        scratch.write(
            top / ".claude/skills/style/SKILL.md", f"---\nname: {owner}\ndescription: d\n---\nOf the {owner}."
        )
    model.script(call("Skill", name="style"), spawn(subagent_type="lead"))
    await agent.run()
    assert "Of the project." in model.last.results[0] and "Of the project." in model.sent("subagent")[0].text


async def test_a_rule_names_a_built_in_type_as_claude_code_does(agent, scratch):
    scratch.configure('[permissions]\ndeny = ["Agent(Explore)"]')
    assert "deny rule" in (await agent.use("Agent", prompt="p", subagent_type="explore")).output


async def test_a_background_child_outlives_the_turn_and_its_words_wait_for_the_next(agent, model):
    model.script(spawn(run_in_background=True))
    model.script(held := hold(call("SendMessage", text="half way")), say("the report"), purpose="subagent")
    await agent.run()
    await held.reached()
    held.release()
    await agent.wait_for("subagent_stopped")
    await until(lambda: not agent.session.running_tasks)
    await agent.restart()
    await agent.run("and?")
    assert model.last.text.index("half way") < model.last.text.index("the report") < model.last.text.index("and?")
    assert agent.seen("subagent_message")[0].text == "half way"


@pytest.mark.parametrize("background", [False, True])
async def test_cancelling_the_parent_cancels_the_child(agent, model, background):
    model.script(spawn(background=background), hold())
    model.script(held := hold(), purpose="subagent")
    turn = await agent.begin("go")
    await held.reached()
    agent.session.cancel()
    await turn.result()
    await until(held.hung_up.is_set)
    assert agent.seen("subagent_stopped")[0].status == "cancelled" and agent.events[-1].type == "turn_completed"


async def test_each_flag_turns_its_part_off_completely(agent, model, scratch):
    await agent.run("/remember a kept fact")
    scratch.write(".claude/skills/s/SKILL.md", "---\nbroken"), scratch.write(".claude/agents/a.md", "---\nbroken")
    flags = "".join(f"{name} = false\n" for name in ("subagent", "memory", "skill", "mcp"))
    scratch.configure(f'[features]\n{flags}[mcp_servers.s]\ncommand = "touch"\nargs = ["M"]')
    await agent.restart()
    await agent.run("remember that a kept thing")
    assert not {"Agent", "Memory", "Skill"} & set(model.last.tools) and "kept fact" not in model.last.text
    assert (
        not agent.warnings
        and not (scratch.root / "M").exists()
        and not {"mcp", "remember"} & {command.name for command in await agent.session.commands()}
    )


async def leave_a_report(agent, model):
    """Returns the id of the turn whose background child has since reported."""
    parked = hold(say("The finding."))
    model.script(spawn(background=True))
    model.script(parked, purpose="subagent")
    result = await agent.run()
    await parked.reached()
    parked.release()
    await until(lambda: agent.parts.inbox.reports)
    return result.turn_id


async def test_a_report_goes_with_the_rewound_turn_that_started_its_task(agent, model):
    turn_id = await leave_a_report(agent, model)
    await agent.restart()
    await agent.session.rewind(turn_id, "conversation")
    await agent.run()
    assert "Background task" not in model.last.text


async def test_a_report_comes_again_when_the_turn_that_got_it_is_rewound(agent, model):
    await leave_a_report(agent, model)
    for _ in range(3):
        result = await agent.run()
        assert model.last.text.count("The finding.") == 1
        await agent.session.rewind(result.turn_id, "both")
    await agent.run()
    await agent.session.rewind((await agent.run()).turn_id, "both")
    await agent.run()
    assert model.last.text.count("The finding.") == 1


async def test_a_fork_gets_the_report_that_was_waiting(agent, model):
    await leave_a_report(agent, model)
    original = agent.session
    turn_id = (await agent.run()).turn_id
    for end in (turn_id, None):
        agent.session = await agent.app.fork_session(original.id, end)
        await agent.run()
        assert model.last.text.count("The finding.") == 1
