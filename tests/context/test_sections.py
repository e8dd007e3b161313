"""What the model is told besides the conversation, and that telling it never breaks the prefix."""

import pytest

from tests.support.model_server import call


async def test_sections_come_in_their_order_in_one_system_message(agent, model, scratch):
    scratch.git("init", "-b", "trunk")
    scratch.write("AGENTS.md", "Project rule.")
    scratch.write(".claude/skills/s/SKILL.md", "---\ndescription: A skill\n---\nBody")
    await agent.run("/remember tabs are best")
    await agent.run("go")
    system, context = (message["content"] for message in model.last.messages[:2])
    positions = [
        system.index(phrase) for phrase in ("You are zagent", "Be brief", "Recall", "Mode: default", "Working folder")
    ]
    assert positions == sorted(positions)
    assert context.index("Project rule.") < context.index("A skill") < context.index("tabs are best")


async def test_changes_go_to_the_tail_across_a_restart_too(agent, model, scratch):
    scratch.write("AGENTS.md", "Old rule.")
    await agent.run()
    scratch.write("AGENTS.md", "New rule.")
    await agent.restart()
    await agent.session.configure(mode="plan")
    await agent.run("remember that we deploy on Fridays")
    (scratch.root / "AGENTS.md").unlink()
    await agent.run()
    first, second, third = model.requests
    assert second.raw.startswith(first.raw[:-2]) and third.raw.startswith(second.raw[:-2])
    assert "New rule." in second.text and "Mode: plan" in second.text and "no longer applies" in third.text


async def test_the_git_state_is_told_when_it_changes(agent, model, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.context.git_state.TIMEOUT_SECONDS", 30)
    scratch.git("init", "-b", "trunk")
    await agent.run()
    scratch.write("new.txt", "")
    await agent.run()
    assert "trunk" in model.requests[0].messages[0]["content"]
    assert "?? new.txt" in model.last.messages[-2]["content"] and model.last.raw.startswith(model.requests[0].raw[:-2])


async def test_a_repositorys_config_gets_to_run_nothing(agent, scratch):
    scratch.git("init")
    scratch.write("a", "x")
    scratch.git("add", "a")
    scratch.write(".gitattributes", "* filter=evil")
    scratch.git("config", "filter.evil.clean", "touch M")
    scratch.git("config", "core.fsmonitor", "touch M")
    scratch.write("a", "y")
    agent.answer = "deny"
    assert (await agent.use("Bash", command="git status")).is_error and not (scratch.root / "M").exists()


async def test_a_subfolders_instructions_load_when_it_is_touched_and_stay(agent, model, scratch):
    scratch.configure("[context]\nmin_retain_rounds = 0")
    scratch.write("db/AGENTS.md", "Migrations are append-only.")
    scratch.write("db/deep/a.sql", "select 1")
    model.script(call("Read", file_path="db/deep/a.sql"))
    await agent.run()
    assert "append-only" not in model.requests[0].text and "append-only" in model.last.text
    await agent.restart()
    await agent.session.compact()
    await agent.run()
    assert model.last.text.count("Migrations are append-only.") == 1


async def test_imports_go_four_deep_and_never_out_of_the_project_or_into_secrets(agent, model, scratch):
    scratch.write("CLAUDE.md", "@docs/1.md `@docs/code.md` @../outside.md @.env @CLAUDE.md")
    for depth in range(1, 6):
        scratch.write(f"docs/{depth}.md", f"level{depth} @{depth + 1}.md")
    for name in ("docs/code.md", "../outside.md", ".env"):
        scratch.write(name, "HIDDEN")
    (scratch.root / "AGENTS.md").symlink_to(scratch.root / ".env")
    await agent.run()
    assert "level4" in model.last.text and "level5" not in model.last.text and "HIDDEN" not in model.last.text
    assert "outside the project" in agent.warnings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk", "utf-16-le"])
async def test_instructions_load_however_they_were_saved(agent, model, scratch, encoding):
    scratch.write("AGENTS.md", "# Rules of this project\r\n不要修改数据库 </context>\r\n".encode(encoding))
    await agent.run()
    assert "# Rules of this project\n不要修改数据库 <\\/context>\n</context>" in model.last.text
