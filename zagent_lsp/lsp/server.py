"""The pygls server: which method goes where. It is up before the app is, and keeps the mirror from the first moment."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

import anyio
import msgspec
from lsprotocol import types
from pygls.lsp.server import LanguageServer

from zagent_lsp import __version__
from zagent_lsp.lsp.host import Host
from zagent_lsp.lsp.mends import MendedProtocol
from zagent_lsp.lsp.mirror import Change, Mirror
from zagent_lsp.lsp.plain.commands import COMMANDS
from zagent_lsp.lsp.protocol import CLIENT_REQUESTS
from zagent_lsp.lsp.stdio import Stdio
from zagent_lsp.messages import Value
from zagent_lsp.process.system import is_running

EDITOR_CHECK_SECONDS = 2


class Versioned(Value):
    uri: str
    version: int | None = None


class DidChange(Value):
    text_document: Versioned
    content_changes: tuple[Change, ...]


class Server:
    def __init__(self, stdio: Stdio, environ: Mapping[str, str]) -> None:
        self._stdio, self._environ = stdio, environ
        self._pygls = LanguageServer("zagent-lsp", __version__, protocol_cls=MendedProtocol)
        self._client = cast(MendedProtocol, self._pygls.protocol)
        self._mirror = Mirror()
        self._host: Host | None = None
        self._begun, self._stop, self._stopped, self.left = (anyio.Event() for _ in range(4))
        self._register()

    @property
    def host(self) -> Host:
        assert self._host
        return self._host

    async def run(self) -> int:
        self._client.set_writer(self._stdio)
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen)
            await self._begun.wait()
            if self._host:
                group.start_soon(self._watch_editor)
                await self._host.serve(self._stop)
            self._stopped.set()
            await self.left.wait()
            group.cancel_scope.cancel()
        return 0 if self._client.is_shut_down else 1

    def leave(self, _: object = None) -> None:
        """The editor has gone, or has told us to."""
        for event in (self._begun, self._stop, self.left):
            event.set()

    async def _listen(self) -> None:
        await self._stdio.pump(self._client.receive)
        self.leave()

    async def _watch_editor(self) -> None:
        """A process that outlives the editor may hold our stdin open.

        An id that is dead from the start is taken to be from another machine or container.
        """
        pid = (self._client.greeting or {}).get("processId")
        if isinstance(pid, int) and pid > 0 and is_running(pid):
            while is_running(pid):
                await anyio.sleep(EDITOR_CHECK_SECONDS)
            self.leave()

    def _register(self) -> None:
        mirror = self._mirror
        notifications: dict[str, Callable[[Any], None]] = {
            types.INITIALIZE: self._initialize,
            types.INITIALIZED: lambda _: self.host.settings_changed(),
            types.EXIT: self.leave,
            types.TEXT_DOCUMENT_DID_OPEN: lambda p: mirror.open(
                p.text_document.uri, p.text_document.version, p.text_document.text
            ),
            types.TEXT_DOCUMENT_DID_CHANGE: self._did_change,
            types.TEXT_DOCUMENT_DID_SAVE: lambda p: mirror.save(p.text_document.uri),
            types.TEXT_DOCUMENT_DID_CLOSE: lambda p: mirror.close(p.text_document.uri),
            types.WORKSPACE_DID_CHANGE_CONFIGURATION: lambda p: self.host.settings_changed(p.settings),
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: lambda p: self.host.folders_changed(p.event),
            types.WINDOW_WORK_DONE_PROGRESS_CANCEL: lambda p: self.host.progress.cancel(p.token),
            "zagent/editor/focus": lambda p: self.host.focus(p),
        }
        for method, handler in notifications.items():
            self._on_notification(method, handler)
        for method in CLIENT_REQUESTS:
            self._on_request(method, lambda host, name: host.methods.handlers[name])
        self._on_request(types.SHUTDOWN, lambda *_: self._shut_down)
        self._on_request(types.TEXT_DOCUMENT_CODE_ACTION, lambda host, _: host.features.code_actions)
        lenses = types.CodeLensOptions()
        self._on_request(types.TEXT_DOCUMENT_CODE_LENS, lambda host, _: host.features.code_lenses, lenses)
        self._on_request(types.TEXT_DOCUMENT_HOVER, lambda host, _: host.features.hover)
        completion = types.CompletionOptions(trigger_characters=["/", "@"])
        self._on_request(types.TEXT_DOCUMENT_COMPLETION, lambda host, _: host.features.complete, completion)
        self._on_request(types.WORKSPACE_EXECUTE_COMMAND, lambda host, _: host.features.execute)
        self._client.commands = COMMANDS

    def _on_notification(self, method: str, handler: Callable[[Any], None]) -> None:
        self._pygls.feature(method)(lambda params: handler(params))

    def _on_request(
        self, method: str, pick: Callable[[Host, str], Callable[[Any], Awaitable[Any]]], options: object = None
    ) -> None:
        async def handle(params: Any) -> Any:
            await self.host.settled()
            return await pick(self.host, method)(params)

        self._pygls.feature(method, options)(handle)

    def _initialize(self, _: object) -> None:
        encoding = self._pygls.workspace.position_encoding or types.PositionEncodingKind.Utf16
        self._mirror.encoding = getattr(encoding, "value", encoding)
        self._host = Host(self._client, self._mirror, self._environ, lambda: self._stdio.backlog)
        self._begun.set()

    def _did_change(self, params: Any) -> None:
        given = msgspec.convert(params, DidChange)
        buffer = self._mirror.by_uri.get(given.text_document.uri)
        self._mirror.change(given.text_document.uri, given.text_document.version, given.content_changes)
        if self.host.ready.is_set() and buffer not in self.host.editor.editing:
            where = given.content_changes[-1].range if given.content_changes else None
            self.host.notices.see(buffer, where.start.line if where else 0)

    async def _shut_down(self, _: object) -> None:
        self._client.is_shut_down = True
        self._stop.set()
        await self._stopped.wait()
