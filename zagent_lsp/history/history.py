"""A session's history. `append` is the only way to change it, and writes an entry to the file before the view."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Protocol, TypeVar

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api.results import CacheStats
from zagent_lsp.base.ids import timestamp
from zagent_lsp.base.messages import Message
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry, entry_number
from zagent_lsp.history.log import Log
from zagent_lsp.history.state import SessionState
from zagent_lsp.history.view import View, project

E = TypeVar("E", bound=Entry)


class Trace(Protocol):
    """What is going on now, to stamp on entries."""

    turn_id: str | None
    trace_id: str


class History:
    """A session's log entries, with the view and the state that are folded from them."""

    def __init__(self, file: Log, entries: Sequence[Entry] = ()) -> None:
        self.entries = list(entries)
        self.view = project(entries)
        self.state = SessionState(entries)
        self.trace: Trace | None = None
        self.observers: list[Callable[[Entry], None]] = []
        """Each is called with every new entry, once the view and the state have it."""
        self._file = file
        self._last_number = max((entry_number(entry.id) for entry in entries), default=0)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def path(self) -> Path:
        return self._file.path

    def append(self, entry: E) -> E:
        entry = replace(
            entry,
            id=f"e{self._last_number + 1}",
            parent_id=self.entries[-1].id if self.entries else None,
            turn_id=entry.turn_id or (self.trace.turn_id if self.trace else None),
            time=timestamp(),
            trace_id=entry.trace_id or (self.trace.trace_id if self.trace else ""),
        )
        self._last_number += 1
        self._file.append(entry)
        self.entries.append(entry)
        self.state.apply(entry)
        if isinstance(entry, log.RewindEntry):
            self.view = project(self.entries)
        else:
            self.view.apply(entry)
        for observe in self.observers:
            observe(entry)
        return entry

    async def sync(self) -> None:
        if self._file.unsynced:
            await anyio.to_thread.run_sync(self._file.sync)

    def close(self) -> None:
        self._file.close()

    def cacheable_prefix(self) -> list[Message]:
        """What the last model call was sent; nothing, if a boundary has come since."""
        view = self.view
        return view.messages()[: len(view.front) + view.anchor.position] if view.anchor else []

    def increment(self) -> list[Message]:
        """What the next model call is sent beyond the cacheable prefix."""
        return self.view.messages()[len(self.cacheable_prefix()) :]

    def cache_stats(self) -> CacheStats:
        """Providers count cached tokens, not messages, so the messages are found by their share of the text."""
        usage, sent = self.state.last_usage, self.cacheable_prefix()
        total = len(sent) + len(self.increment())
        if usage is None or usage.cached_tokens <= 0:
            return CacheStats(total, cached_messages=0, last_call_hit=False, cached_tokens=0)
        ends = list(accumulate(len(message.text) + 1 for message in sent))
        share = usage.cached_tokens / max(usage.input_tokens, usage.cached_tokens)
        cached = sum(end <= share * ends[-1] for end in ends)
        return CacheStats(total, cached_messages=cached, last_call_hit=True, cached_tokens=usage.cached_tokens)


def past_steps(entries: Sequence[Entry]) -> Iterator[tuple[log.SetupEntry, View]]:
    """For each answered model call in turn, what its request was built from. The view is valid until the next."""
    view, setup = View(), None
    for index, entry in enumerate(entries):
        if isinstance(entry, log.SetupEntry):
            setup = entry
        elif isinstance(entry, log.AssistantEntry) and setup and entry.origin != "system" and not entry.interrupted:
            yield setup, view
        if isinstance(entry, log.RewindEntry):
            view = project(entries[: index + 1])
        else:
            view.apply(entry)
