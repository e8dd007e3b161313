"""The pygls language server and its lifecycle. It is up before the app is, and follows buffers from the start."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import anyio
import msgspec
from lsprotocol import types
from pygls import exceptions
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from zagent_lsp import __version__
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.host import Host
from zagent_lsp.frontends.lsp.rpc import Connection, make_converter
from zagent_lsp.frontends.lsp.stdio import Stdio
from zagent_lsp.ports.model import ModelError
from zagent_lsp.process.system import is_running

logger = logging.getLogger(__name__)

EDITOR_CHECK_SECONDS = 2

Handler = TypeVar("Handler", bound=Callable[[Any], Awaitable[Any]])


class Server(LanguageServer):
    """One editor's server. `handlers.py` and `methods.py` register what it answers."""

    protocol: Connection

    def __init__(self, stdio: Stdio, environ: Mapping[str, str]) -> None:
        super().__init__("zagent-lsp", __version__, protocol_cls=Connection, converter_factory=make_converter)
        self.documents = DocumentStore()
        self.exit_requested = anyio.Event()
        """The editor has gone, or has told us to exit."""
        self._stdio, self._environ = stdio, environ
        self._host: Host | None = None
        self._begun, self._stopping, self._stopped = anyio.Event(), anyio.Event(), anyio.Event()

    @property
    def host(self) -> Host:
        assert self._host, "no message is dispatched before `initialize`"
        return self._host

    def request(self, method: str, options: object = None) -> Callable[[Handler], Handler]:
        """pygls's `feature`, for a request: it waits for the app, can be cancelled, and fails with no traceback."""

        def register(handler: Handler) -> Handler:
            @self.feature(method, options)
            async def answer(params: Any) -> Any:
                request_id, began = self.protocol.msg_id, time.monotonic()
                logger.debug("request %r: %s", request_id, method)
                try:
                    with anyio.CancelScope() as self.protocol.cancel_scopes[request_id]:
                        await self.host.settled()
                        # pygls sends no response at all for a result that it cannot write.
                        return msgspec.to_builtins(await handler(params))
                    raise exceptions.JsonRpcRequestCancelled("The request was cancelled.")
                except Exception as error:
                    logger.debug("request %r failed: %s", request_id, type(error).__name__)
                    raise _as_response_error(error) from None
                finally:
                    self.protocol.cancel_scopes.pop(request_id, None)
                    logger.debug("request %r took %.0f ms", request_id, (time.monotonic() - began) * 1000)

            self.protocol.request_methods.add(method)
            return handler

        return register

    def report_server_error(self, error: Exception, source: Any) -> None:
        """A failed request has had its response. pygls would show any other error as a pop-up."""
        if source is not exceptions.FeatureRequestError:
            self.protocol.log_error(f"Ignored a message: {error}")

    async def run(self) -> int:
        self.protocol.set_writer(self._stdio, include_headers=False)
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen)
            await self._begun.wait()
            if self._host:
                group.start_soon(self._watch_editor)
                await self._host.serve(self._stopping)
            self._stopped.set()
            await self.exit_requested.wait()
            group.cancel_scope.cancel()
        return 0 if self.protocol.is_shut_down else 1

    def begin(self) -> None:
        """`initialize` has come, so the app can open."""
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        self.documents.encoding = getattr(encoding, "value", encoding)
        self._host = Host(self.protocol, self.documents, self._environ, lambda: self._stdio.backlog)
        self._begun.set()

    async def close_sessions(self) -> None:
        self.protocol.is_shut_down = True
        self._stopping.set()
        await self._stopped.wait()

    def request_exit(self) -> None:
        for event in (self._begun, self._stopping, self.exit_requested):
            event.set()

    async def _listen(self) -> None:
        await self._stdio.pump(self.protocol.receive)
        self.request_exit()

    async def _watch_editor(self) -> None:
        """A process that outlives the editor may hold our stdin open.

        An id that is dead from the start is taken to be from another machine or container.
        """
        pid = (self.protocol.initialize_params or {}).get("processId")
        if isinstance(pid, int) and pid > 0 and is_running(pid):
            while is_running(pid):
                await anyio.sleep(EDITOR_CHECK_SECONDS)
            self.request_exit()


def _as_response_error(error: Exception) -> JsonRpcException:
    match error:
        case JsonRpcException():
            return error
        case msgspec.ValidationError():
            return exceptions.JsonRpcInvalidParams(f"Invalid params: {error}")
        case BadArgument():
            return exceptions.JsonRpcInvalidParams(str(error))
        case UserError() | ModelError() | OSError():
            return JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed.value)
        case _:
            logger.error("A request failed", exc_info=error)
            return exceptions.JsonRpcInternalError(f"zagent-lsp met an internal error: {error!r}")
