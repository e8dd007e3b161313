"""The open sessions of one process. Both front ends, the language server and the command line, drive this."""

import gc
import itertools
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from zagent_lsp.agent.core import SessionCore, SubagentContext
from zagent_lsp.agent.session import Session, Source, open_session
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.events import Event, Warned
from zagent_lsp.api.results import SessionPage
from zagent_lsp.app.builder import Outfit, Services
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.messages import Mode
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.context.tokenizer import Tokenizer
from zagent_lsp.history.entries import Entry, QueuedEntry, SettingsEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.log import encode_line, read_entries, read_log
from zagent_lsp.history.store import Store
from zagent_lsp.mcp.hub import ServerPool
from zagent_lsp.ports.access import Approver
from zagent_lsp.process.sandbox import Sandbox
from zagent_lsp.providers.catalogue import Providers
from zagent_lsp.workspace.workspace import Workspace

PAGE_ENTRIES, PAGE_BYTES = 500, 2_000_000
MAX_OPEN_SESSIONS = 256
COLLECT_AFTER_SECONDS = 2


@asynccontextmanager
async def open_app(
    *,
    workspace: Workspace,
    approver: Approver,
    listen: Callable[[Event], None],
    environ: Mapping[str, str],
    editor_settings: Mapping[str, Any] | None = None,
    flags: Mapping[str, Any] | None = None,
    asks_for_trust: bool = True,
) -> AsyncIterator["App"]:
    """`listen` must not block. Leaving cancels the turns, closes the sessions and ends their children."""
    environ = dict(environ)
    providers, failure = Providers(environ), None
    async with anyio.create_task_group() as group:
        parts = (AppDirs.of(environ), providers, Tokenizer(environ), Sandbox(environ), ServerPool(group))
        shared = Services(workspace, approver, environ, *parts, asks_for_trust, flags or {}, editor_settings or {})
        app = App(shared, group, listen)
        try:
            yield app
        except Exception as error:
            # Raised outside the task group, which would wrap it.
            failure = error
        finally:
            with anyio.CancelScope(shield=True):
                await app.close()
                await providers.aclose()
            group.cancel_scope.cancel()
    if failure:
        raise failure


class App:
    def __init__(self, shared: Services, group: TaskGroup, listen: Callable[[Event], None]) -> None:
        self.shared = shared
        self.store = Store(shared.dirs)
        self.sessions: dict[str, Session] = {}
        self._group, self._listen = group, listen
        self._endings: dict[str, tuple[anyio.Event, anyio.Event]] = {}
        self._numbers: dict[str, Iterator[int]] = {}
        self._resuming = anyio.Lock()
        self._will_collect = False

    @property
    def home(self) -> Path:
        """The folder of a session that names none."""
        return self.shared.workspace.roots[0] if self.shared.workspace.roots else Path.cwd()

    async def warm_up(self) -> None:
        await self.shared.providers.warm_up(self.shared.configuration(self.shared.project(self.home)).settings)

    async def new_session(self, cwd: Path | None = None, model: str | None = None, mode: Mode | None = None) -> Session:
        cwd = self._checked(self.home / cwd if cwd else self.home)
        history = self.store.create(cwd)
        if model or mode:
            history.append(SettingsEntry(model, mode, origin="user"))
        return await self._open(history, cwd, "startup")

    async def resume_session(self, session_id: str) -> Session:
        async with self._resuming:
            if session_id in self.sessions:
                return self.sessions[session_id]
            if session_id in self._endings:
                await self._endings[session_id][1].wait()
            with anyio.CancelScope(shield=True):
                history, (header, _, damaged) = await anyio.to_thread.run_sync(self.store.open, session_id, self.home)
                assert header
                if header.parent_session_id:
                    history.close()
                    raise UserError(f"{session_id} is a subagent's. Resume its parent, {header.parent_session_id}.")
                began_in = Path(header.cwd)
                cwd = began_in if os.path.isdir(began_in) else self.home
                session = await self._open(history, cwd, "resume")
        if damaged:
            lines = ", ".join(map(str, damaged[:10]))
            notice = f"Skipped {len(damaged)} damaged line(s) of {history.path}: {lines}. The rest is whole."
            session.core.publish(Warned(notice))
        if cwd != began_in:
            session.core.publish(Warned(f"{began_in} is gone, so the session goes on in {cwd}."))
        return session

    async def fork_session(self, session_id: str, turn_id: str | None = None) -> Session:
        """A copy that ends before that turn. It works on a session that another window holds, too."""

        def copy() -> tuple[History, Path]:
            header, entries, _ = read_log(path := self.store.find(session_id))
            end = next((index for index, entry in enumerate(entries) if turn_id and entry.turn_id == turn_id), None)
            if turn_id and end is None:
                raise BadArgument(f"Unknown turn {turn_id[:80]!r}. The session's history has the ids of its turns.")
            cwd = self._checked(Path(header.cwd) if header else self.home)
            # Waiting steering is meant for the original's turn, but a task's report belongs to both conversations.
            kept = [entry for entry in entries[:end] if not isinstance(entry, QueuedEntry) or entry.sender]
            history = self.store.create(cwd, entries=kept, forked_from=path)
            # As at a rewind, choices stay made: going back must not bring back a looser mode.
            for entry in entries[end:] if turn_id else ():
                if isinstance(entry, SettingsEntry):
                    history.append(SettingsEntry(entry.model, entry.mode, origin=entry.origin))
            return history, cwd

        return await self._open(*await anyio.to_thread.run_sync(copy), "fork")

    async def close_session(self, session_id: str) -> None:
        self.session(session_id)
        del self.sessions[session_id]
        asked, ended = self._endings[session_id]
        asked.set()
        await ended.wait()

    async def close(self) -> None:
        endings = list(self._endings.values())
        self.sessions.clear()
        for asked, _ in endings:
            asked.set()
        for _, ended in endings:
            await ended.wait()

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            raise BadArgument(f"Unknown session {session_id[:80]!r}: it is not open. Resume it, or start a new one.")
        return self.sessions[session_id]

    async def list_sessions(self, cursor: str | None = None) -> SessionPage:
        folders = [self.home, *self.shared.workspace.roots, *(session.cwd for session in self.sessions.values())]
        return await anyio.to_thread.run_sync(self.store.page, folders, cursor)

    async def history(self, session_id: str, cursor: str | None = None) -> tuple[Sequence[Entry], str | None]:
        if not (cursor or "0").isdecimal() or len(cursor or "") > 12:
            raise BadArgument("That cursor did not come from this history. Ask again without one.")
        start = int(cursor or 0)
        if session_id in self.sessions:
            return _page(self.sessions[session_id].entries, start)
        return await anyio.to_thread.run_sync(lambda: _page(read_entries(self.store.find(session_id)), start))

    def _checked(self, cwd: Path) -> Path:
        if len(self.sessions) >= MAX_OPEN_SESSIONS:
            raise UserError(f"{MAX_OPEN_SESSIONS} sessions are open. Close one first.")
        if not os.path.isdir(cwd):
            raise BadArgument(f"{cwd} is not a folder.")
        return cwd

    async def _open(self, history: History, cwd: Path, source: Source) -> Session:
        with anyio.CancelScope(shield=True):
            session: Session = await self._group.start(self._keep_open, history, cwd, source)
        return session

    async def _keep_open(
        self, history: History, cwd: Path, source: Source, *, task_status: TaskStatus[Session]
    ) -> None:
        session_id = history.path.stem
        bus = Bus(session_id, self._listen, self._numbers.setdefault(session_id, itertools.count(1)))
        asked, ended = self._endings[session_id] = anyio.Event(), anyio.Event()
        try:
            async with open_session(history, cwd, bus, self._outfit, source) as session:
                self.sessions[session_id] = session
                task_status.started(session)
                await asked.wait()
        finally:
            self.sessions.pop(session_id, None)
            del self._endings[session_id]
            ended.set()
            self._collect_soon()

    def _collect_soon(self) -> None:
        """A closed session is a cycle that holds its whole log. Python goes by the count of objects, not their size."""

        async def collect() -> None:
            await anyio.sleep(COLLECT_AFTER_SECONDS)
            self._will_collect = False
            gc.collect()

        if not self._will_collect:
            self._will_collect = True
            self._group.start_soon(collect)

    def _outfit(self, core: SessionCore) -> Outfit:
        return Outfit(self.shared, core, self._open_child)

    @asynccontextmanager
    async def _open_child(self, subagent: SubagentContext, listen: Callable[[Event], None]) -> AsyncIterator[Session]:
        parent = subagent.parent
        history = self.store.create_child(parent.folder, parent.cwd, parent.id)
        bus = Bus(history.path.stem, listen, itertools.count(1))
        try:
            async with open_session(history, parent.cwd, bus, self._outfit, "startup", subagent) as session:
                yield session
        finally:
            self._collect_soon()


def _page(entries: Iterable[Entry], start: int) -> tuple[Sequence[Entry], str | None]:
    """With the cursor of the next page, if there is one."""
    page: list[Entry] = []
    size = 0
    for entry in itertools.islice(entries, start, None):
        size += len(encode_line(entry))
        if page and (len(page) == PAGE_ENTRIES or size > PAGE_BYTES):
            return page, str(start + len(page))
        page.append(entry)
    return page, None
