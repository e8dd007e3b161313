"""`/tasks` and `/permissions`."""

from tests.support.model_server import call


async def says(agent, text):
    result = await agent.run(text)
    return result.error.message if result.error else result.text


async def test_tasks_are_listed_and_stopped_by_number(agent, model):
    assert await says(agent, "/tasks") == "Nothing is running in the background."
    model.script(*(call("Bash", command=f"sleep {n} # `x`", run_in_background=True) for n in (601, 602, 603)))
    await agent.run()
    assert "2. `` sleep 602 # `x` ``: a command, running for " in await says(agent, "/tasks")
    assert "nothing was stopped" in await says(agent, "/tasks stop 1 7") and len(agent.session.running_tasks) == 3
    assert await says(agent, "/tasks stop 2") == "- Stopped `` sleep 602 # `x` ``"
    assert [task.description[:9] for task in agent.session.running_tasks] == ["sleep 601", "sleep 603"]
    await agent.run("/tasks stop all")
    await agent.run()
    assert not agent.session.running_tasks and model.last.text.count("the user stopped it") == 3


async def test_a_revoked_grant_asks_again_in_every_session(agent, scratch):
    async def asks(command):
        before = len(agent.asked)
        await agent.use("Bash", command=command)
        return len(agent.asked) > before

    scratch.configure('[permissions]\ndeny = ["Bash(curl *)"]')
    assert "You have allowed nothing" in await says(agent, "/permissions")
    for decision, command in (("allowSession", "touch a"), ("allowAlways", "mkdir -p b")):
        agent.answer = decision
        assert await asks(command) and not await asks(command)
    agent.answer = "allow"
    touch, mkdir = (request.suggested_rule for request in agent.asked)
    listed = await says(agent, "/permissions")
    assert f"1. `{mkdir}`: always, in this project\n2. `{touch}`: in this session" in listed
    assert "- deny `Bash(curl *)`" in listed
    assert "config.toml" in await says(agent, "/permissions revoke Bash(curl *)")
    assert "nothing was revoked" in await says(agent, "/permissions revoke 1 3")

    assert await says(agent, f"/permissions revoke {touch}") == f"- Revoked `{touch}`"
    assert await asks("touch a") and not await asks("mkdir -p b")
    granting = agent.session
    await agent.start(mode="default")
    await agent.run("/permissions revoke 1")
    agent.session = granting
    assert await asks("mkdir -p b")


async def test_a_command_of_the_users_takes_the_place_of_a_newer_one_of_ours(agent, model, scratch):
    for name in ("tasks", "permissions", "diff", "redo", "undo"):
        scratch.write(f".claude/commands/{name}.md", f"My own {name}.")
    for name in ("tasks", "permissions", "diff", "redo"):
        await agent.run(f"/{name}")
        assert f"My own {name}." in model.last.text
    assert "nothing to undo" in await says(agent, "/undo")
