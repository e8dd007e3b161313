"""Joins one editor to the app: events out, questions out, settings and focus in."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from zagent_lsp.api import events
from zagent_lsp.api.events import Event, PermissionRequested
from zagent_lsp.api.results import Focus
from zagent_lsp.app.application import open_app
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import clean_data
from zagent_lsp.frontends.lsp.approvals import Approvals
from zagent_lsp.frontends.lsp.documents import DocumentStore, real_path_of, selected_lines
from zagent_lsp.frontends.lsp.editor import LspEditor
from zagent_lsp.frontends.lsp.plain import chat_text
from zagent_lsp.frontends.lsp.plain.chats import Chats
from zagent_lsp.frontends.lsp.plain.diagnostics import DiagnosticPublisher
from zagent_lsp.frontends.lsp.plain.features import Features
from zagent_lsp.frontends.lsp.plain.findings import FindingMarks
from zagent_lsp.frontends.lsp.plain.hunks import HunkHints
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import ClientFeatures, FocusParams
from zagent_lsp.frontends.lsp.rpc import Connection, capability
from zagent_lsp.frontends.lsp.subscriptions import Subscriptions
from zagent_lsp.frontends.pipes import MAX_BACKLOG_BYTES
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.access import QuestionSupport
from zagent_lsp.ports.model import ModelError
from zagent_lsp.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

SETTINGS_SECONDS = 2
WARM_UP_DELAY_SECONDS = 0.05


class Host:
    """Everything that belongs to one connected editor: its workspace, its app, and the parts that talk to it."""

    def __init__(
        self, client: Connection, documents: DocumentStore, environ: Mapping[str, str], backlog: Callable[[], int]
    ) -> None:
        initialize_params = client.initialize_params or {}
        self._client, self._documents, self._environ, self._backlog = client, documents, environ, backlog
        announced = capability(initialize_params, "experimental", "zagent")
        features = ClientFeatures(
            *(isinstance(announced, dict) and announced.get(name) is True for name in ClientFeatures.__struct_fields__)
        )
        name = str(info.get("name")) if isinstance(info := initialize_params.get("clientInfo"), dict) else ""
        self._has_plugin = isinstance(announced, dict)
        self._draws_review = features.permission or features.questions
        self._can_pull = capability(initialize_params, "workspace", "configuration") is True
        self._can_refresh_lenses = capability(initialize_params, "workspace", "codeLens", "refreshSupport") is True
        self._options = _section(initialize_params.get("initializationOptions"))
        self.editor = LspEditor(client, documents, features, name, lambda: self.workspace.roots)
        self.workspace: Workspace = Workspace(_roots(initialize_params), self.editor)
        self.subscriptions = Subscriptions(client)
        self.approvals = Approvals(
            client,
            self._show_question,
            self._questions_changed,
            lambda session_id: features.questions and not self._chats.of(session_id),
            lambda session_id: self._chats.name_of(session_id),
            has_prompt=features.permission,
        )
        may_create = capability(initialize_params, "window", "workDoneProgress") is True or self._has_plugin
        self.progress = Progress(client, self.spawn, self._cancel_compaction, may_create=may_create)
        self.ready = anyio.Event()
        self._pulling: anyio.Event | None = None
        self._group: TaskGroup | None = None
        self._early: list[Callable[[], Awaitable[None]]] = []
        self._focus: Focus | None = None

    async def serve(self, stop: anyio.Event) -> None:
        async with anyio.create_task_group() as group:
            async with open_app(
                workspace=self.workspace,
                approver=self.approvals,
                listen=self._listen,
                environ=self._environ,
                question_support=self._question_support,
            ) as self.app:
                self._group = group
                self.app.set_editor_settings(self._options)
                self.app.set_focus(self._focus)
                self.app.activity_listeners.append(partial(self._client.notify, "zagent/session/state"))
                self._chats = Chats(self.app, self._client, self.editor, self.progress, self.spawn, self._inform)
                self.publisher = DiagnosticPublisher(
                    self._client, self._documents, self.app, self.approvals.open.values, self._chat_path
                )
                self._hunks = HunkHints(
                    self.app, self.workspace, self._documents, self.publisher, self.editor.uri_of, self.spawn
                )
                self._findings = FindingMarks(
                    self.workspace, self._documents, self.publisher, self.editor.uri_of, self.spawn
                )
                self.app.findings.listeners.append(self._findings.replace)
                self.features = Features(
                    self.app,
                    self._documents,
                    self._chats,
                    self.approvals,
                    self.publisher,
                    self._hunks,
                    self.progress,
                    self.spawn,
                    self._inform,
                )
                for work in (*self._early, self._warm_up):
                    self.spawn(work)
                self.ready.set()
                await stop.wait()
            group.cancel_scope.cancel()

    async def settled(self) -> None:
        """A request waits for the app, and briefly for the editor's settings."""
        if not self.ready.is_set():
            await self.ready.wait()
        if self._pulling:
            await self._pulling.wait()

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """What goes wrong in it is shown to the user."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                if not isinstance(error, UserError | ModelError | OSError):
                    logger.exception("Background work failed")
                self._inform(str(error) or repr(error), types.MessageType.Error)

        if self._group is None:
            self._early.append(work)
        elif not self._group.cancel_scope.cancel_called:
            self._group.start_soon(guarded)

    def settings_changed(self, pushed: Any = None) -> None:
        given = pushed.get("zagent") if isinstance(pushed, dict) else None
        pulling = self._pulling = anyio.Event()

        async def take() -> None:
            section = given
            try:
                with anyio.move_on_after(SETTINGS_SECONDS), suppress(JsonRpcException):
                    if section is None and self._can_pull:
                        wanted = {"items": [{"section": "zagent"}]}
                        answer = await self._client.request(types.WORKSPACE_CONFIGURATION, wanted)
                        section = answer[0] if isinstance(answer, list) and answer else None
                if isinstance(section, dict) and self._pulling is pulling:
                    self.app.set_editor_settings(_merged(self._options, clean_data(section)))
            finally:
                pulling.set()
                self._pulling = None if self._pulling is pulling else self._pulling

        self.spawn(take)

    def folders_changed(self, change: types.WorkspaceFoldersChangeEvent) -> None:
        removed, added = ([path_of(folder.uri) for folder in folders] for folders in (change.removed, change.added))
        roots = dict.fromkeys([*self.workspace.roots, *added])
        self.workspace.roots = [root for root in roots if root and root not in removed]

    def focus(self, params: FocusParams) -> None:
        path = real_path_of(params.uri) if params.uri else None
        if path and chat_text.is_chat(path):
            return
        self._focus = Focus(path, selected_lines(params.selection)) if path else None
        if self.ready.is_set():
            self.app.set_focus(self._focus)
            line = params.selection.start.line if params.selection else 0
            self.publisher.note_cursor(self._documents.at(path) if path else None, line)

    def _listen(self, event: Event) -> None:
        self.subscriptions.on_event(event)
        try:
            for part in (self.progress, self._chats, self.features, self._findings):
                part.on_event(event)
            if not self._draws_review:
                self._hunks.on_event(event)
        except Exception:
            logger.exception("Showing %s failed", event.type)
        if isinstance(event.payload, events.TurnStarted | events.TurnCompleted):
            self._refresh_lenses()
        if isinstance(event.payload, events.Warned) and not self._has_plugin and not self._chats.of(event.session_id):
            self._inform(event.payload.message, types.MessageType.Warning)
        # Events are never dropped, so what makes them has to stop.
        if (
            self._backlog() > MAX_BACKLOG_BYTES
            and event.turn_id
            and (session := self.app.sessions.get(event.session_id))
        ):
            session.cancel()

    async def _warm_up(self) -> None:
        # An import holds the interpreter's lock, so the answer to `initialize` goes first.
        await anyio.sleep(WARM_UP_DELAY_SECONDS)
        await self.settled()
        await self.app.warm_up()

    def _question_support(self, session_id: str) -> QuestionSupport:
        return self.approvals.support(session_id, has_chat_file=self._chats.of(session_id) is not None)

    async def _show_question(self, request: PermissionRequested) -> None:
        self._refresh_lenses()
        await self._chats.show_question(request)

    def _questions_changed(self) -> None:
        self.publisher.refresh()
        self._refresh_lenses()

    def _refresh_lenses(self) -> None:
        async def refresh() -> None:
            with suppress(JsonRpcException), anyio.move_on_after(SETTINGS_SECONDS):
                await self._client.request(types.WORKSPACE_CODE_LENS_REFRESH, None)

        if self._can_refresh_lenses and self._chats.current:
            self.spawn(refresh)

    def _chat_path(self, session_id: str) -> Path | None:
        return chat.path if (chat := self._chats.of(session_id)) else None

    def _cancel_compaction(self, session_id: str, compaction_id: str) -> None:
        if session := self.app.sessions.get(session_id):
            session.cancel_compaction(compaction_id)

    def _inform(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._client.notify(types.WINDOW_SHOW_MESSAGE, {"type": kind, "message": f"zagent: {message}"})


def _roots(initialize_params: dict[str, Any]) -> list[Path]:
    folders = initialize_params.get("workspaceFolders")
    uris = [folder.get("uri") for folder in folders if isinstance(folder, dict)] if isinstance(folders, list) else []
    roots = [
        path for uri in uris or [initialize_params.get("rootUri")] if isinstance(uri, str) and (path := path_of(uri))
    ]
    if not roots and (oldest_form := initialize_params.get("rootPath")) and isinstance(oldest_form, str):
        return [Path(oldest_form)]
    return roots


def _section(options: Any) -> dict[str, Any]:
    inner = options.get("zagent", options) if isinstance(options, dict) else None
    return dict(clean_data(inner)) if isinstance(inner, dict) else {}


def _merged(earlier: Any, later: Any, *, adding: bool = False) -> Any:
    """Later wins, except that rules and hooks add up."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        merged = {
            key: _merged(earlier.get(key), value, adding=adding or key in ("permissions", "hooks"))
            for key, value in later.items()
        }
        return earlier | merged
    if adding and isinstance(earlier, list) and isinstance(later, list):
        return earlier + [rule for rule in later if rule not in earlier]
    return earlier if later is None or (adding and earlier and not later) else later
