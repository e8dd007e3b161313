"""A session that is closed gives back its tasks and its memory."""

import asyncio
import gc

import pytest

from tests.support.model_server import call, calls, until
from zagent_lsp.agent.handle import Handle


@pytest.fixture
def only_explicit_collections():
    gc.disable()
    yield
    gc.enable()


async def test_a_closed_session_leaves_no_task_and_no_object(agent, model, scratch, only_explicit_collections):
    def living():
        return sum(type(alive) is Handle and alive.cwd == scratch.root for alive in gc.get_objects())

    scratch.configure('mode = "bypassPermissions"')
    await agent.use("Agent", description="d", prompt="p")
    await until(lambda: living() == 1)
    await agent.app.close_session(agent.session.id)
    agent.session = None
    await until(lambda: not living())
    before = len(asyncio.all_tasks())
    model.script(
        calls(
            call("Agent", description="d", prompt="p", background=True),
            call("Bash", command="sleep 60", run_in_background=True),
            call("Write", file_path="written", content="text\n"),
            call("Bash", command="echo more >> written"),
        )
    )
    await agent.run()
    assert await agent.session.review()
    await agent.session.undo()
    await agent.session.redo()
    await agent.app.close_session(agent.session.id)
    agent.session = None
    await until(lambda: not living() and len(asyncio.all_tasks()) <= before)
