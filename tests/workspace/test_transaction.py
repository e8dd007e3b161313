"""Several changes apply as one unit, or not at all."""

import pytest

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import transaction
from zagent_lsp.workspace.transaction import DeleteStep, MoveStep, WriteStep

START = {"a": b"a\r\n", "b": b"b\n", "c": b"c\n"}


def tree(scratch):
    files = (path for path in scratch.root.rglob("*") if path.is_file())
    return {path.relative_to(scratch.root).as_posix(): path.read_bytes() for path in files}


def append(content):
    return (content.plain if content else "") + "more\n"


@pytest.fixture
async def files(agent, scratch):
    for name, data in START.items():
        scratch.write(name, data)
    await agent.start()
    return agent.parts.files


@pytest.fixture
def steps(scratch):
    root = scratch.root
    return [
        WriteStep(root / "a", append),
        MoveStep(root / "a", root / "deep/moved"),
        WriteStep(root / "deep/moved", append),
        DeleteStep(root / "b"),
        WriteStep(root / "b", append),
    ]


async def test_each_step_sees_the_ones_before(files, scratch, steps):
    assert "rename to deep/moved" in await transaction.preview(files, steps) and tree(scratch) == START
    results = await transaction.apply(files, steps)
    assert tree(scratch) == {"deep/moved": b"a\r\nmore\r\nmore\r\n", "b": b"more\n", "c": b"c\n"}
    assert (results[0].edited.before, results[0].edited.after, results[4].edited.before) == ("a\n", "a\nmore\n", None)


async def test_a_step_that_cannot_work_is_found_before_any_change(files, agent, scratch, steps):
    with pytest.raises(ToolError, match="a does not exist"):
        await transaction.apply(files, [*steps, DeleteStep(scratch.root / "a")])
    assert tree(scratch) == START and not agent.seen("file_changed")


async def test_a_failure_in_the_middle_takes_back_the_earlier_steps(files, agent, scratch, steps):
    with pytest.raises(ToolError, match="No file was changed"):
        await transaction.apply(files, [*steps, WriteStep(scratch.root / "c/under a file", append)])
    assert tree(scratch) == START and agent.seen("file_changed") and not (scratch.root / "deep").exists()
    changes = [change.fact for change in agent.history.state.changes]
    assert not await files.compare(changes)
    assert not (await files.revert(changes, dry_run=False)).conflicts and tree(scratch) == START
