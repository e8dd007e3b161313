"""pygls, mended where an agent needs more of it.

Every request gets exactly one response, with no traceback. Custom params are our own types. Documents go to our mirror
and not to pygls's, which splits lines as Python does. `$/cancelRequest` cancels a scope, so that shields hold.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import Any

import anyio
import attrs
import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol, lsp_method

from zagent_lsp.lsp import protocol
from zagent_lsp.lsp.stdio import BadFrame
from zagent_lsp.messages import BadArgument, UserError, clean_data, clean_text
from zagent_lsp.ports.model import ModelError

logger = logging.getLogger(__name__)

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
NOT_INITIALIZED, CANCELLED, REQUEST_FAILED = -32002, -32800, -32803
KEPT_BUILTINS = (types.INITIALIZE, types.SET_TRACE)
RAW_PARAMS = (types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_CODE_ACTION, types.WORKSPACE_EXECUTE_COMMAND)
"""Hot, or filled with other servers' data that need not fit lsprotocol's types. Their handlers check them."""


class ClientError(Exception):
    """The client answered one of our requests with an error."""

    def __init__(self, code: object, message: object) -> None:
        super().__init__(str(message))
        self.code = code


class MendedProtocol(LanguageServerProtocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for method in [each for each in self.fm.builtin_features if each not in KEPT_BUILTINS]:
            del self.fm.builtin_features[method]
        self.greeting: dict[str, Any] | None = None
        """The params of `initialize`, as they came."""
        self.is_shut_down = False
        self.commands: Sequence[str] = ()
        self._scopes: dict[int | str, anyio.CancelScope] = {}
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._last_id = 0

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        result.capabilities.experimental = {"zagent": {"protocolVersion": protocol.PROTOCOL_VERSION}}
        result.capabilities.execute_command_provider = types.ExecuteCommandOptions(self.commands)
        return result

    def receive(self, frame: bytes | BadFrame) -> None:
        try:
            if isinstance(frame, BadFrame):
                raise frame
            message = _decode(frame)
        except (BadFrame, ValueError, RecursionError) as error:
            self._fail(None, PARSE_ERROR, f"Cannot read the message: {error}")
            return
        message = message if isinstance(message, dict) else {}
        method, message_id = message.get("method"), message.get("id")
        usable_id = message_id if isinstance(message_id, int | str) and not isinstance(message_id, bool) else None
        if isinstance(method, str) and "id" not in message:
            self._take_notification(method, message.get("params"))
        elif isinstance(method, str) and usable_id is not None:
            self._take_request(usable_id, method, message.get("params"))
        elif method is None and ("result" in message or "error" in message or usable_id in self._answers):
            self._take_response(usable_id, message)
        else:
            self._fail(usable_id, INVALID_REQUEST, "A request is an object with an id and a method.")

    def tell(self, method: str, params: object) -> None:
        self._send_data({"jsonrpc": "2.0", "method": method, "params": params})

    async def call(self, method: str, params: object) -> Any:
        """The raw result. Raises `ClientError`. If we give up on it, the client is told."""
        self._last_id = call_id = self._last_id + 1
        answer = self._answers[call_id] = asyncio.get_running_loop().create_future()
        self._send_data({"jsonrpc": "2.0", "id": call_id, "method": method} | ({"params": params} if params else {}))
        try:
            return await answer
        finally:
            if self._answers.pop(call_id, None):
                self.tell(types.CANCEL_REQUEST, {"id": call_id})

    def _take_request(self, request_id: int | str, method: str, params: Any) -> None:
        if self.is_shut_down or (method == types.INITIALIZE and self.greeting is not None):
            self._fail(request_id, INVALID_REQUEST, "The server has already been initialized, or shut down.")
        elif method != types.INITIALIZE and self.greeting is None:
            self._fail(request_id, NOT_INITIALIZED, "Send `initialize` first.")
        elif (handler := self.fm.features.get(method)) is None:
            self._fail(request_id, METHOD_NOT_FOUND, f"There is no method {method[:100]}.")
        elif method != types.INITIALIZE and not asyncio.iscoroutinefunction(handler):
            self._fail(request_id, METHOD_NOT_FOUND, f"{method} is a notification: send it without an id.")
        else:
            try:
                parsed = self._parse(method, params)
            except ValueError as error:
                self._fail(request_id, INVALID_PARAMS, f"Invalid params for {method}: {error}")
                return
            if method == types.INITIALIZE:
                self.greeting = params
                self._handle_request(request_id, method, parsed)
            else:
                scope = self._scopes[request_id] = anyio.CancelScope()
                answering = asyncio.ensure_future(self._answer(request_id, scope, lambda: handler(parsed)))
                self._request_futures[id(answering)] = answering  # type: ignore[assignment]
                answering.add_done_callback(lambda done: self._request_futures.pop(id(done), None))

    async def _answer(
        self, request_id: int | str, scope: anyio.CancelScope, work: Callable[[], Awaitable[Any]]
    ) -> None:
        try:
            with scope:
                self._send_response(request_id, await work())
                return
            self._fail(request_id, CANCELLED, "The request was cancelled.")
        except msgspec.ValidationError as error:
            self._fail(request_id, INVALID_PARAMS, f"Invalid params: {error}")
        except (UserError, ModelError, OSError) as error:
            self._fail(request_id, INVALID_PARAMS if isinstance(error, BadArgument) else REQUEST_FAILED, str(error))
        except JsonRpcException as error:
            self._fail(request_id, error.code, error.message)
        except Exception as error:
            logger.exception("A request failed")
            self._fail(request_id, INTERNAL_ERROR, f"zagent-lsp met an internal error: {error!r}")
        finally:
            self._scopes.pop(request_id, None)

    def _take_notification(self, method: str, params: Any) -> None:
        """Handlers are plain functions, so documents change in the order that the editor changed them."""
        try:
            if method == types.CANCEL_REQUEST:
                if scope := self._scopes.get(params["id"]):
                    scope.cancel()
            elif (self.greeting is not None or method == types.EXIT) and (handler := self.fm.features.get(method)):
                if not asyncio.iscoroutinefunction(handler):
                    handler(self._parse(method, params))
        except Exception as error:
            message = clean_text(f"Ignored {method[:100]}: {error!r}")
            self.tell(types.WINDOW_LOG_MESSAGE, {"type": types.MessageType.Error, "message": message})

    def _take_response(self, call_id: Any, message: dict[str, Any]) -> None:
        answer, error = self._answers.pop(call_id, None), message.get("error")
        if answer and not answer.done():
            if error is None:
                answer.set_result(message.get("result"))
            else:
                details = error if isinstance(error, dict) else {"message": error}
                answer.set_exception(ClientError(details.get("code"), details.get("message")))

    def _parse(self, method: str, params: Any) -> Any:
        """Raises `ValueError`."""
        params = {} if params is None or params == [] else params
        if own := protocol.CLIENT_NOTIFICATIONS.get(method) or protocol.CLIENT_REQUESTS.get(method, (None,))[0]:
            if isinstance(params, dict):
                params = {key: value for key, value in params.items() if value is not None}
            try:
                return msgspec.convert(clean_data(params), own)
            except (msgspec.ValidationError, RecursionError) as error:
                raise ValueError(str(error)) from None
        kind: Any = types.METHOD_TO_TYPES[method][2]
        if kind is None or method in RAW_PARAMS:
            return params
        if method == types.INITIALIZE and isinstance(params, dict):
            return _only_encodings(params)
        try:
            return self._converter.structure(params, kind)
        except Exception as error:
            from cattrs import transform_error

            raise ValueError("; ".join(transform_error(error))) from None

    def _fail(self, request_id: object, code: int, message: str) -> None:
        self._send_data({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": clean_text(message)}})

    def _send_response(self, msg_id: int | str, result: Any = None, error: types.ResponseError | None = None) -> None:
        if error:
            self._fail(msg_id, error.code, error.message)
        else:
            result = self._converter.unstructure(result) if attrs.has(type(result)) else result
            self._send_data({"jsonrpc": "2.0", "id": msg_id, "result": result})

    def _send_data(self, data: Any) -> None:
        try:
            body = msgspec.json.encode(data)
        except UnicodeEncodeError:
            body = msgspec.json.encode(clean_data(msgspec.to_builtins(data)))
        if self.writer:
            self.writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))


def capability(greeting: dict[str, Any], *path: str) -> Any:
    found = greeting.get("capabilities")
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _only_encodings(greeting: dict[str, Any]) -> types.InitializeParams:
    """pygls needs no more, and one odd capability must not keep an editor out."""
    offered = capability(greeting, "general", "positionEncodings")
    known = [each for each in offered if each in ("utf-8", "utf-16", "utf-32")] if isinstance(offered, list) else None
    general = types.GeneralClientCapabilities(position_encodings=known)
    return types.InitializeParams(types.ClientCapabilities(general=general))


def _decode(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.MsgspecError, UnicodeError):
        # Half a surrogate pair, or a byte that is not UTF-8, can be in a buffer.
        return json.loads(body.decode("utf-8-sig", "surrogateescape"))
