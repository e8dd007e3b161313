"""The open sessions of one process. Every front end drives the agent through `App` and `Session` alone."""

import itertools
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from zagent_lsp.agent.session import Session, Source
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.events import Event, TurnError
from zagent_lsp.api.results import Finding, Focus
from zagent_lsp.api.sessions import SessionActivity, SessionPage, SessionSummary
from zagent_lsp.app.activity import ActivityMonitor
from zagent_lsp.app.builder import build_session
from zagent_lsp.app.checking import check_file
from zagent_lsp.app.diagnosis import diagnose
from zagent_lsp.app.inline_edits import InlineEdits
from zagent_lsp.app.services import Services
from zagent_lsp.app.spec import NO_EXTRAS, SessionExtras, SessionSpec, roots_for
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.messages import NO_USAGE, Mode
from zagent_lsp.config.identity import is_same_folder
from zagent_lsp.config.settings import Problem, Settings
from zagent_lsp.history.entries import Entry, QueuedEntry, SettingsEntry, TurnEndEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.log import encode_line, read_entries, read_log
from zagent_lsp.history.store import is_copy, is_inline
from zagent_lsp.ports.access import Approver, QuestionSupport
from zagent_lsp.workspace.workspace import Workspace

MAX_PAGE_ENTRIES, MAX_PAGE_BYTES = 500, 2_000_000
MAX_OPEN_SESSIONS = 256


@asynccontextmanager
async def open_app(
    *,
    workspace: Workspace,
    approver: Approver,
    listen: Callable[[Event], None],
    environ: Mapping[str, str],
    asks_for_trust: bool = True,
    question_support: Callable[[str], QuestionSupport] = lambda session_id: QuestionSupport(),
) -> AsyncIterator["App"]:
    """`listen` must not block. Leaving cancels the turns, closes the sessions and ends their children."""
    failure = None
    async with anyio.create_task_group() as group:
        services = Services(
            group, workspace, approver, dict(environ), asks_for_trust=asks_for_trust, question_support=question_support
        )
        app = App(services, group, listen)
        try:
            yield app
        except Exception as error:
            # Raised outside the task group, which would wrap it.
            failure = error
        finally:
            with anyio.CancelScope(shield=True):
                await app.close()
                await services.providers.aclose()
                services.watcher.shut_down()
            group.cancel_scope.cancel()
    if failure:
        raise failure


class _Closing(NamedTuple):
    requested: anyio.Event
    done: anyio.Event


class App:
    """Opens, lists and closes sessions, and takes what the editor says about all of them."""

    def __init__(self, services: Services, group: TaskGroup, listen: Callable[[Event], None]) -> None:
        self.findings = services.findings
        self.sessions: dict[str, Session] = {}
        self.inline_edits = InlineEdits(services.workspace, self.sessions, self._new_inline_session)
        self._monitors: dict[str, ActivityMonitor] = {}
        self.activity_listeners: list[Callable[[SessionActivity], None]] = []
        """None of them may block."""
        self._services, self._store, self._group, self._listen = services, services.store, group, listen
        self._closings: dict[str, _Closing] = {}
        self._numbers: dict[str, Iterator[int]] = {}
        self._resuming = anyio.Lock()
        self._swept: set[Path] = set()

    @property
    def home(self) -> Path:
        """The folder of a session that names none."""
        folders = self._services.workspace.roots
        return folders[0] if folders else Path.cwd()

    def set_editor_settings(self, settings: Mapping[str, Any]) -> None:
        self._services.editor_settings = settings

    def set_focus(self, focus: Focus | None) -> None:
        self._services.focus = focus

    def set_mcp_wait(self, seconds: float | None, if_late: Callable[[float], str]) -> None:
        """How long a first turn waits for MCP servers, and what the user is told of one that takes longer."""
        servers = self._services.mcp_servers
        if seconds is not None:
            servers.startup_wait = seconds
        servers.if_late = if_late(servers.startup_wait)

    def ask_for_trust_in_turns(self) -> None:
        """For a client that takes questions only during a prompt. The first turn asks, and waits for the answer."""
        self._services.asks_for_trust_in_turns = True

    async def warm_up(self) -> None:
        await self._services.providers.warm_up()

    async def list_models(self, source: str) -> tuple[str, ...]:
        return await self._services.providers.listed(source, self._settings)

    def diagnose(self, *, live: bool = False) -> AsyncIterator[Finding]:
        return diagnose(self._services, self.home, live=live)

    def check_file(self, path: Path, text: str) -> Sequence[Problem] | None:
        """The faults in the text of a settings, hooks, skill or agent file. None for any other file."""
        return check_file(path, text, self._services.dirs)

    async def forget_lessons(self) -> int:
        """Clears what rejections have taught about every model, and returns how many lessons that was."""
        return await self._services.providers.lessons.clear()

    def latest_session_id(self) -> str | None:
        return self._store.latest(self.home)

    async def new_session(
        self,
        cwd: Path | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        extras: SessionExtras = NO_EXTRAS,
    ) -> Session:
        cwd = self._check_can_open(self.home / cwd if cwd else self.home)
        if cwd not in self._swept:
            self._swept.add(cwd)
            self._group.start_soon(anyio.to_thread.run_sync, self._store.delete_unused, cwd)
        history = self._store.create(cwd)
        if model or mode:
            history.append(SettingsEntry(model, mode, origin="user"))
        return await self._open(history, cwd, "startup", extras)

    async def resume_session(
        self, session_id: str, extras: SessionExtras = NO_EXTRAS, fallback_cwd: Path | None = None
    ) -> Session:
        """It goes on in the folder where it began. If that is gone, in `fallback_cwd`, or else in `home`."""
        home = fallback_cwd or self.home
        async with self._resuming:
            if session_id in self.sessions:
                self._monitors[session_id].is_left = False
                return self.sessions[session_id]
            if session_id in self._closings:
                await self._closings[session_id].done.wait()
            with anyio.CancelScope(shield=True):
                history, (header, _, damaged) = await anyio.to_thread.run_sync(self._store.open, session_id, home)
                assert header
                if header.parent_session_id:
                    history.close()
                    raise UserError(f"{session_id} is a subagent's. Resume its parent, {header.parent_session_id}.")
                began_in = Path(header.cwd)
                cwd = began_in if os.path.isdir(began_in) else home
                session = await self._open(history, cwd, "resume", extras)
        if damaged:
            lines = ", ".join(map(str, damaged[:10]))
            notice = f"Skipped {len(damaged)} damaged line(s) of {history.path}: {lines}. The rest is whole."
            session.warn(notice)
        if cwd != began_in:
            session.warn(f"{began_in} is gone, so the session goes on in {cwd}.")
        return session

    async def fork_session(self, session_id: str, turn_id: str | None = None) -> Session:
        """A copy that ends before that turn. It works on a session that another window holds, too."""

        def copy() -> tuple[History, Path]:
            header, entries, _ = read_log(path := self._store.find(session_id))
            end = next((index for index, entry in enumerate(entries) if turn_id and entry.turn_id == turn_id), None)
            if turn_id and end is None:
                raise BadArgument(f"Unknown turn {turn_id[:80]!r}. The session's history has the ids of its turns.")
            cwd = self._check_can_open(Path(header.cwd) if header else self.home)
            # Waiting steering is meant for the original's turn, but a task's report belongs to both conversations.
            kept = [entry for entry in entries[:end] if not isinstance(entry, QueuedEntry) or entry.sender]
            history = self._store.create(cwd, entries=kept, forked_from=path)
            _end_last_turn(history)
            # As at a rewind, choices stay made: going back must not bring back a looser mode.
            for entry in entries[end:] if turn_id else ():
                if isinstance(entry, SettingsEntry):
                    history.append(SettingsEntry(entry.model, entry.mode, entry.effort, origin=entry.origin))
            return history, cwd

        return await self._open(*await anyio.to_thread.run_sync(copy), "fork")

    async def close_session(self, session_id: str) -> None:
        self.session(session_id)
        del self.sessions[session_id]
        closing = self._closings[session_id]
        closing.requested.set()
        await closing.done.wait()

    async def leave_session(self, session_id: str) -> bool:
        """The user turns to another chat. This one is closed if that loses nothing. Returns whether it stays open."""
        if (session := self.sessions.get(session_id)) is None:
            return False
        monitor = self._monitors[session_id]
        monitor.set_left(is_left=True)
        # Its hunks would vanish from the buffers. The user may come back while they are listed.
        has_hunks = bool(await session.review())
        if has_hunks or monitor.is_busy or session.has_session_grants or not monitor.is_left:
            return session_id in self.sessions
        if session_id in self.sessions:
            await self.close_session(session_id)
        return False

    def activity_of(self, session_id: str) -> SessionActivity:
        """The session must be open."""
        return self._monitors[session_id].activity

    def set_left(self, session_id: str, *, is_left: bool) -> None:
        """The user has turned away from that chat, or back to it. It may be closed by now."""
        if monitor := self._monitors.get(session_id):
            monitor.set_left(is_left=is_left)

    async def close(self) -> None:
        closings = list(self._closings.values())
        self.sessions.clear()
        for closing in closings:
            closing.requested.set()
        for closing in closings:
            await closing.done.wait()

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            raise BadArgument(f"Unknown session {session_id[:80]!r}: it is not open. Resume it, or start a new one.")
        return self.sessions[session_id]

    async def list_sessions(self, cursor: str | None = None) -> SessionPage:
        folders = [self.home, *self._services.workspace.roots, *(session.cwd for session in self.sessions.values())]
        page = await anyio.to_thread.run_sync(self._store.page, folders, cursor, set(self.sessions))
        monitors = self._monitors
        rows = (monitors[row.session_id].describe(row) if row.session_id in monitors else row for row in page.sessions)
        return replace(page, sessions=tuple(rows))

    async def list_stored_sessions(
        self, cwd: Path | None, cursor: str | None
    ) -> tuple[Sequence[tuple[SessionSummary, Path]], str | None]:
        """The conversations that began in `cwd`, or anywhere, each with its folder. Then the next page's cursor."""

        def read() -> tuple[Sequence[tuple[SessionSummary, Path]], str | None]:
            page = self._store.page([cwd] if cwd else None, cursor)
            rows = ((row, self._store.folder_of(row.session_id)) for row in page.sessions if not row.blank)
            return [(row, at) for row, at in rows if at and is_same_folder(at, cwd or at)], page.cursor

        return await anyio.to_thread.run_sync(read)

    async def delete_session(self, session_id: str) -> None:
        """Raises `UserError` while the session is open, here or elsewhere."""
        await anyio.to_thread.run_sync(self._store.delete, session_id)

    async def history(self, session_id: str, cursor: str | None = None) -> tuple[Sequence[Entry], str | None]:
        if not (cursor or "0").isdecimal() or len(cursor or "") > 12:
            raise BadArgument("That cursor did not come from this history. Ask again without one.")
        start = int(cursor or 0)
        if session_id in self.sessions:
            return _page(self.sessions[session_id].entries, start)
        return await anyio.to_thread.run_sync(lambda: _page(read_entries(self._store.find(session_id)), start))

    @property
    def _settings(self) -> Settings:
        return self._services.configuration(self._services.project(self.home)).settings

    def _check_can_open(self, cwd: Path) -> Path:
        if len(self.sessions) >= MAX_OPEN_SESSIONS:
            raise UserError(f"{MAX_OPEN_SESSIONS} sessions are open. Close one first.")
        if not os.path.isdir(cwd):
            raise BadArgument(f"{cwd} is not a folder.")
        return cwd

    async def _new_inline_session(self, cwd: Path) -> Session:
        days = self._services.expiry().limits.keep_days
        self._group.start_soon(anyio.to_thread.run_sync, self._store.delete_old_inline, cwd, days)
        return await self._open(self._store.create_inline(self._check_can_open(cwd)), cwd, "startup")

    async def _open(self, history: History, cwd: Path, source: Source, extras: SessionExtras = NO_EXTRAS) -> Session:
        services = self._services
        spec = SessionSpec(
            cwd=cwd,
            project=services.project(cwd),
            roots=lambda: [*roots_for(cwd, services.workspace.roots), *extras.roots],
            mcp_servers=extras.mcp_servers,
            source=source,
        )
        with anyio.CancelScope(shield=True):
            session: Session = await self._group.start(self._keep_open, spec, history)
        return session

    async def _keep_open(self, spec: SessionSpec, history: History, *, task_status: TaskStatus[Session]) -> None:
        session_id = history.path.stem
        bus = Bus(session_id, self._listen, self._numbers.setdefault(session_id, itertools.count(1)))
        closing = self._closings[session_id] = _Closing(anyio.Event(), anyio.Event())
        self._monitors[session_id] = ActivityMonitor(history, bus, self._report_activity, is_copy=is_copy(history.path))
        try:
            async with build_session(spec, self._services, history, bus) as session:
                self.sessions[session_id] = session
                task_status.started(session)
                await closing.requested.wait()
        finally:
            self.sessions.pop(session_id, None)
            del self._closings[session_id], self._monitors[session_id]
            closing.done.set()

    def _report_activity(self, activity: SessionActivity) -> None:
        for listen in () if is_inline(activity.session_id) else self.activity_listeners:
            listen(activity)


def _end_last_turn(copy: History) -> None:
    """A turn that is running in the original does not go on in the copy."""
    turn_id = next(reversed(copy.state.turns), None)
    if turn_id and not any(isinstance(entry, TurnEndEntry) and entry.turn_id == turn_id for entry in copy.entries):
        error = TurnError("copied", "This copy was made before the turn ended.")
        copy.append(TurnEndEntry("cancelled", NO_USAGE, error, turn_id=turn_id, origin="system"))


def _page(entries: Iterable[Entry], start: int) -> tuple[Sequence[Entry], str | None]:
    """With the cursor of the next page, if there is one."""
    page: list[Entry] = []
    size = 0
    for entry in itertools.islice(entries, start, None):
        size += len(encode_line(entry))
        if page and (len(page) == MAX_PAGE_ENTRIES or size > MAX_PAGE_BYTES):
            return page, str(start + len(page))
        page.append(entry)
    return page, None
