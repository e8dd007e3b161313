"""An argument that another agent's tool takes is honoured or refused by name, and a path's trouble is a tool error."""

import os
import sys

import pytest

from tests.support.model_server import call
from tests.tools.test_notebooks import pdf_of


async def test_other_names_for_an_argument_are_honoured(agent, scratch):
    scratch.write("a.txt", "one\ntwo\n")
    assert "one" not in (await agent.use("Read", path="a.txt", start_line=2)).output
    await agent.use("TodoWrite", explanation="Why.", plan=[{"step": "Test", "status": "in_progress"}])
    assert [todo.content for todo in agent.seen("todos_changed")[-1].todos] == ["Test"]
    await agent.use("Memory", action="save", content="The build needs pears.")
    assert "pears" in (await agent.use("Memory", action="search", query="pears")).output
    assert len((await agent.use("Recall", query="pears go", limit=1)).output.split("\n")) == 1


async def test_pages_picks_from_a_pdf_and_is_refused_elsewhere(agent, scratch):
    names = ("First", "Second", "Third")
    scratch.write("a.pdf", pdf_of(*names))
    scratch.write("a.txt", "text")
    for pages, expected in ((2, ["Second"]), ("2-9", ["Second", "Third"])):
        output = (await agent.use("Read", file_path="a.pdf", pages=pages)).output
        assert [name for name in names if name in output] == expected
    for name, pages in (("a.pdf", "4"), ("a.pdf", "3-1"), ("a.txt", "1")):
        refused = await agent.use("Read", file_path=name, pages=pages)
        assert refused.is_error and "`pages`" in refused.output


async def test_a_subagent_runs_on_the_model_that_is_named_if_the_user_has_set_it_up(agent, scratch, model):
    scratch.configure(f'[models.quick]\nbase_url = "{model.url}"')
    refused = await agent.use("Agent", description="Look", prompt="Look.", model="haiku")
    assert refused.is_error and "`model`" in refused.output and "quick" in refused.output
    assert not agent.seen("subagent_spawned")
    await agent.use("Agent", description="Look", prompt="Look.", model="quick")
    assert "quick" in [request.body["model"] for request in model.requests]


async def test_a_plan_cannot_bring_its_own_permissions(agent, model):
    await agent.start(mode="plan")
    model.script(call("ExitPlanMode", plan="Do it.", allowedPrompts=[{"tool": "Bash", "prompt": "run tests"}]))
    await agent.run()
    assert "`allowedPrompts` is refused" in agent.seen("tool_finished")[-1].output


@pytest.mark.skipif(sys.platform == "win32", reason="It needs links and POSIX modes")
@pytest.mark.parametrize("tool", ["Read", "Grep", "Glob"])
async def test_a_path_that_cannot_be_opened_is_a_tool_error(agent, scratch, tool):
    (scratch.root / "loop").symlink_to("loop")
    closed = scratch.write("closed/a.txt", "x").parent
    closed.chmod(0)
    paths = ["loop", "loop/a", "n" * 300, *([] if os.access(closed, os.X_OK) else ["closed", "closed/a.txt"])]
    try:
        for path in paths:
            finished = await agent.use(tool, path=path, **({} if tool == "Read" else {"pattern": "x"}))
            assert finished.is_error and "unexpectedly" not in finished.output
    finally:
        closed.chmod(0o700)
