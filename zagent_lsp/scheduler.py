"""Orders the tool calls of a step, so that running them in parallel gives the same result as running them in order."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio
from msgspec.structs import replace

from zagent_lsp.base.value import Value
from zagent_lsp.ports.tool import Traits


class Item(Value):
    """One tool call to schedule."""

    id: str
    traits: Traits


class Schedule(Value):
    items: tuple[Item, ...]
    """With the derived dependencies added."""
    parallel_groups: tuple[tuple[str, ...], ...]
    execution_order: tuple[str, ...]


class ScheduleError(ValueError):
    pass


def runs_alone(traits: Traits) -> bool:
    unbounded = traits.side_effect_scope in ("workspace", "external") and not traits.read_only
    return traits.destructive or not traits.concurrent_safe or unbounded


def schedule(items: Sequence[Item]) -> Schedule:
    """Kahn's sort, by levels: linear in the calls and their dependencies."""
    needs = _dependencies(items)
    waiting = {name: len(dependencies) for name, dependencies in needs.items()}
    unlocks = defaultdict(list)
    for name, dependencies in needs.items():
        for earlier in dependencies:
            if earlier not in needs:
                raise ScheduleError(f"{name} depends on {earlier}, which is not in the batch")
            unlocks[earlier].append(name)
    level = dict.fromkeys(needs, 0)
    ready = [name for name, count in waiting.items() if not count]
    for name in ready:
        for later in unlocks[name]:
            level[later] = max(level[later], level[name] + 1)
            waiting[later] -= 1
            if not waiting[later]:
                ready.append(later)
    if len(ready) < len(needs):
        raise ScheduleError(f"these calls wait for each other: {', '.join(name for name in needs if waiting[name])}")
    groups: list[list[str]] = [[] for _ in range(max(level.values(), default=-1) + 1)]
    for name in needs:
        groups[level[name]].append(name)
    derived = tuple(Item(item.id, replace(item.traits, dependencies=tuple(needs[item.id]))) for item in items)
    return Schedule(derived, tuple(map(tuple, groups)), tuple(name for group in groups for name in group))


async def run_scheduled(items: Sequence[Item], run: Callable[[str], Awaitable[None]], limit: int) -> None:
    if len(items) == 1:
        await run(items[0].id)
        return
    slots = anyio.Semaphore(limit)

    async def run_in_slot(name: str) -> None:
        async with slots:
            await run(name)

    for group in schedule(items).parallel_groups:
        async with anyio.create_task_group() as running:
            for name in group:
                running.start_soon(run_in_slot, name)


def _dependencies(items: Sequence[Item]) -> dict[str, dict[str, None]]:
    needs: dict[str, dict[str, None]] = {}
    barrier: list[str] = []
    since: list[str] = []
    uses = _PathUses()
    for item in items:
        if item.id in needs:
            raise ScheduleError(f"{item.id} is in the batch twice")
        if runs_alone(item.traits):
            earlier = since or barrier
            barrier, since, uses = [item.id], [], _PathUses()
        else:
            earlier = barrier + uses.add(item)
            since.append(item.id)
        needs[item.id] = dict.fromkeys([*item.traits.dependencies, *earlier])
    return needs


class _PathUses:
    """Who last wrote each path and who has read it since, and the same for all that lies below each folder."""

    def __init__(self) -> None:
        self._at: dict[tuple[Path, bool], list[str]] = defaultdict(list)
        self._below: dict[tuple[Path, bool], list[str]] = defaultdict(list)

    def add(self, item: Item) -> list[str]:
        writes, paths = not item.traits.read_only, item.traits.paths
        if item.traits.side_effect_scope == "workspace" and not paths:
            paths = (Path(Path.cwd().anchor),)
        earlier: list[str] = []
        for path in paths:
            for wrote in (True, False) if writes else (True,):
                earlier += self._below.get((path, wrote), ())
                for enclosing in (path, *path.parents):
                    earlier += self._at.get((enclosing, wrote), ())
        for path in paths:
            if writes:
                self._at[path, True], self._at[path, False] = [], []
            self._at[path, writes].append(item.id)
            for folder in path.parents:
                self._below[folder, writes].append(item.id)
        return earlier
