"""A session's own reasoning effort."""

from pathlib import Path

from tests.support.model_server import call
from zagent_lsp.config.app_dirs import project_key
from zagent_lsp.history.log import read_log

STORED = Path(__file__).parents[1] / "fixtures/v1-effort/session.jsonl"


async def test_a_stored_effort_holds_for_subagents_too_until_it_is_reset(agent, model, scratch):
    scratch.configure('[models.mock]\nreasoning_effort = "low"')
    session_id = read_log(STORED).header.session_id
    folder = scratch.home / ".local/share/zagent/sessions" / project_key(scratch.root)
    scratch.write(
        folder / f"{session_id}.jsonl", STORED.read_text().replace("/tmp/v1/project", scratch.root.as_posix())
    )
    await agent.start()
    agent.session = await agent.app.resume_session(session_id)

    model.script(call("Agent", description="Look", prompt="Look"))
    await agent.run()
    assert [request.body["reasoning_effort"] for request in model.requests] == ["high"] * 3
    assert "There is no effort" in (await agent.run("/effort huge")).error.message
    await agent.run("/effort default")
    await agent.run()
    assert model.last.body["reasoning_effort"] == "low"
