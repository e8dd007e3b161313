"""Which tool calls may run together, and in what order."""

from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.ports.tool import INERT, Traits
from zagent_lsp.scheduler import Item, ScheduleError, run_scheduled, runs_alone, schedule


def reading(path):
    return Traits(read_only=True, concurrent_safe=True, side_effect_scope="paths", paths=(Path(path),))


def writing(path):
    return Traits(concurrent_safe=True, side_effect_scope="paths", paths=(Path(path),))


def items(*traits):
    return [Item(str(index), call_traits) for index, call_traits in enumerate(traits)]


def test_reads_and_unrelated_writes_run_together_and_an_unknown_tool_alone():
    plan = schedule(items(reading("/a"), writing("/b/c"), reading("/b"), reading("/a"), Traits(), INERT))
    assert plan.parallel_groups == (("0", "1", "3"), ("2",), ("4",), ("5",))
    assert plan.execution_order == tuple("013245") and plan.items[2].traits.dependencies == ("1",)


@pytest.mark.parametrize(("needs", "error_text"), [("1", "wait for each other"), ("9", "not in the batch")])
def test_cycles_and_unknown_ids_are_rejected(needs, error_text):
    with pytest.raises(ScheduleError, match=error_text):
        schedule(items(Traits(dependencies=(needs,)), Traits()))


paths = st.sampled_from(["/a", "/a/b", "/a/b/c", "/d"])


@given(
    st.lists(
        paths.map(reading) | paths.map(writing) | st.just(Traits(destructive=True, concurrent_safe=True)), max_size=12
    )
)
def test_calls_that_could_affect_each_other_keep_their_order(traits):
    level = {int(name): index for index, group in enumerate(schedule(items(*traits)).parallel_groups) for name in group}
    for later, b in enumerate(traits):
        for earlier, a in enumerate(traits[:later]):
            overlap = any(p.is_relative_to(q) or q.is_relative_to(p) for p in a.paths for q in b.paths)
            if runs_alone(a) or runs_alone(b) or (overlap and not (a.read_only and b.read_only)):
                assert level[earlier] < level[later]


async def test_the_limit_is_reached_and_not_passed():
    running, seen = set(), []

    async def run(name):
        running.add(name)
        await anyio.sleep(0.01)
        seen.append(len(running))
        running.remove(name)

    await run_scheduled(items(*[INERT] * 10), run, 3)
    assert len(seen) == 10 and max(seen) == 3
