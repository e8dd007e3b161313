"""Reports each compaction, and a turn in a chat file, as `workDoneProgress` that the user can cancel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from zagent_lsp.api import events
from zagent_lsp.api.events import Event
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.rpc import Connection

Token = int | str

CREATE_SECONDS = 5


@dataclass(slots=True)
class _Work:
    token: Token
    cancel: Callable[[], None]
    held: list[dict[str, Any]] | None
    """Reports that wait for the client to accept the token."""
    created: anyio.Event = field(default_factory=anyio.Event)


class Progress:
    """The progress tokens that are open, each with the function that cancels its work."""

    def __init__(
        self,
        client: Connection,
        spawn: Spawn,
        cancel_compaction: Callable[[str, str], None],
        *,
        may_create: bool,
    ) -> None:
        self._offered: list[tuple[str, Token]] = []
        self._client, self._spawn = client, spawn
        self._cancel_compaction = cancel_compaction
        self._may_create = may_create
        self._works: dict[str, _Work] = {}
        self._creating: list[_Work] = []

    @contextmanager
    def offering(self, session_id: str, token: Token | None) -> Iterator[None]:
        """The token that came with a `session/compact` request serves that session's next manual compaction."""
        if token is not None:
            self._offered.append((session_id, token))
        try:
            yield
        finally:
            self._offered = [offer for offer in self._offered if offer != (session_id, token)]

    def on_event(self, event: Event) -> None:
        match payload := event.payload:
            case events.CompactStarted(state="started", compaction_id=key):
                token = self._take_offer(event.session_id) if payload.trigger == "manual" else None
                cancel = partial(self._cancel_compaction, event.session_id, key)
                self.begin(key, "Compacting the conversation", cancel, token, percentage=0)
            case events.CompactStarted():
                self.report(payload.compaction_id, f"Attempt {payload.attempt}: {payload.reason}")
            case events.CompactProgress():
                self.report(payload.compaction_id, payload.message, payload.percentage)
            case events.CompactionResult(state="completed"):
                self.report(payload.compaction_id, "Done", 100)
                before, after = payload.request_tokens
                self.end(payload.compaction_id, f"{before:,} tokens to {after:,}")
            case events.CompactionResult() | events.CompactFailed():
                self.end(payload.compaction_id, f"{payload.state.capitalize()}: {payload.reason}")
            case _:
                pass

    def begin(
        self,
        key: str,
        title: str,
        cancel: Callable[[], None],
        token: Token | None = None,
        percentage: int | None = None,
    ) -> None:
        if token is None and not self._may_create:
            return
        work = self._works[key] = _Work(key if token is None else token, cancel, [] if token is None else None)
        self._send(work, {"kind": "begin", "title": title, "cancellable": True, "percentage": percentage})
        if token is None:
            self._creating.append(work)
            self._spawn(lambda: self._create(key, work))

    def report(self, key: str, message: str, percentage: int | None = None) -> None:
        if work := self._works.get(key):
            self._send(work, {"kind": "report", "message": message, "cancellable": True, "percentage": percentage})

    def end(self, key: str, message: str) -> None:
        if work := self._works.pop(key, None):
            self._send(work, {"kind": "end", "message": message})

    def cancel(self, token: Token) -> None:
        for work in [running for running in self._works.values() if running.token == token]:
            work.cancel()

    async def flush(self) -> None:
        """So that a response does not overtake its own progress."""
        with anyio.move_on_after(1):
            for work in list(self._creating):
                await work.created.wait()

    def _take_offer(self, session_id: str) -> Token | None:
        for index, (owner, _) in enumerate(self._offered):
            if owner == session_id:
                return self._offered.pop(index)[1]
        return None

    async def _create(self, key: str, work: _Work) -> None:
        try:
            with anyio.fail_after(CREATE_SECONDS):
                await self._client.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, {"token": work.token})
            held, work.held = work.held or [], None
            for value in held:
                self._send(work, value)
        except (JsonRpcException, TimeoutError):
            self._works.pop(key, None)
        finally:
            self._creating.remove(work)
            work.created.set()

    def _send(self, work: _Work, value: dict[str, Any]) -> None:
        if work.held is not None:
            work.held.append(value)
        else:
            given = {key: field_value for key, field_value in value.items() if field_value is not None}
            self._client.notify(types.PROGRESS, {"token": work.token, "value": given})
