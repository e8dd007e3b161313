"""A session works in its own folders, which need not be all those that the editor has open."""

import pytest


@pytest.fixture
def repository(scratch):
    scratch.write("a.txt", "needle\n")
    for arguments in ("init -q", "add .", "commit -qm Start"):
        scratch.git(*arguments.split())
    scratch.write("AGENTS.md", "Rule of the main checkout.")
    scratch.write("only_main.txt", "needle\n")


@pytest.mark.parametrize("place", ["../feature", ".worktrees/feature"])
@pytest.mark.parametrize("editor_has_it_open", [False, True])
async def test_a_session_in_a_worktree_stays_out_of_the_main_checkout(
    agent, model, scratch, repository, place, editor_has_it_open
):
    scratch.git("worktree", "add", "-q", place)
    worktree = (scratch.root / place).resolve()
    if editor_has_it_open:
        agent.workspace.roots = [scratch.root, worktree]
    agent.answer = "deny"
    session = await agent.start(cwd=worktree, mode="acceptEdits")

    found = (await agent.use("Grep", pattern="needle")).output
    assert "a.txt" in found and "only_main.txt" not in found
    assert "Rule of the main checkout." not in model.last.text
    assert not (await agent.use("Write", file_path="new.txt", content="x")).is_error and not agent.asked
    assert (await agent.use("Write", file_path=str(scratch.root / "new.txt"), content="x")).is_error
    assert len(agent.asked) == 1 and not (scratch.root / "new.txt").exists()

    agent.workspace.roots = [scratch.root]
    await agent.app.close_session(session.id)
    assert [summary.session_id for summary in (await agent.app.list_sessions()).sessions if not summary.blank] == [
        session.id
    ]


async def test_a_session_outside_the_editors_folders_has_none_of_them(agent, model, scratch, repository):
    agent.answer = "deny"
    await agent.start(cwd=scratch.write("../elsewhere/b.txt", "needle\n").parent.resolve(), mode="acceptEdits")
    assert (await agent.use("Write", file_path=str(scratch.root / "new.txt"), content="x")).is_error
    assert "Rule of the main checkout." not in model.last.text


async def test_a_folder_that_the_user_adds_joins_at_the_next_turn(agent, scratch):
    library = scratch.write("../library/b.txt", "needle\n").parent.resolve()
    assert "b.txt" not in (await agent.use("Grep", pattern="needle")).output
    agent.workspace.roots = [scratch.root, library]
    assert "b.txt" in (await agent.use("Grep", pattern="needle")).output
