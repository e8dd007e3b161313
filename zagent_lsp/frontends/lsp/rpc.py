"""The JSON-RPC connection to the editor: pygls's protocol, with the few changes that an agent needs.

pygls dispatches every message, and sends every response. Each change below answers one fault of stock pygls, which
`tests/frontends/lsp/test_pygls_faults.py` shows, and uses only its public names.
"""

import json
import logging
from collections.abc import Generator, Sequence
from itertools import count
from typing import Any, TypeGuard

import anyio
import attrs
import cattrs
import msgspec
from lsprotocol import converters, types
from pygls import exceptions
from pygls.exceptions import JsonRpcException
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    LanguageServerProtocol,
    lsp_method,
)

from zagent_lsp.base.text import clean_data
from zagent_lsp.frontends.lsp import protocol
from zagent_lsp.frontends.pipes import BadFrame

logger = logging.getLogger(__name__)

KEPT_BUILTINS = (types.INITIALIZE, types.SET_TRACE)
"""pygls's other handlers keep documents of their own, cancel through shields, or exit before sessions are closed."""
RAW_PARAMS = (types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_CODE_ACTION, types.WORKSPACE_EXECUTE_COMMAND)
"""Frequent, or filled with other servers' data that need not fit lsprotocol's types. Their handlers check them."""
REQUEST_ID_PREFIX = "zagent-"
"""pygls keeps our requests and the client's in one table, so their ids must differ."""


def make_converter() -> cattrs.Converter:
    """lsprotocol's converter, which also writes our own types. pygls's would turn them into named tuples."""
    converter = converters.get_converter()

    def unstructure(message: Any) -> Any:
        fields = attrs.asdict(message, recurse=False)
        given = {name: value for name, value in fields.items() if value is not None or name != "params"}
        # msgspec would write lsprotocol's classes too, but with Python's field names.
        if attrs.has(type(given.get("result"))):
            given["result"] = converter.unstructure(given["result"])
        return msgspec.to_builtins(given)

    for envelope in (JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage):
        converter.register_unstructure_hook(envelope, unstructure)
    return converter


class Connection(LanguageServerProtocol):
    """Checks each message before pygls sees it, since pygls leaves a request that it cannot read unanswered."""

    def __init__(self, server: Any, converter: cattrs.Converter) -> None:
        super().__init__(server, converter)
        for method in set(self.fm.builtin_features).difference(KEPT_BUILTINS):
            del self.fm.builtin_features[method]
        self.initialize_params: dict[str, Any] | None = None
        """As they came."""
        self.is_shut_down = False
        self.commands: Sequence[str] = ()
        self.request_methods = {types.INITIALIZE}
        self.cancel_scopes: dict[int | str | None, anyio.CancelScope] = {}
        """Of the requests under way. pygls would cancel their tasks instead, which breaks through a shield."""
        self._lsp_types = converter
        self._request_numbers = count(1)

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        result.capabilities.experimental = {"zagent": {"protocolVersion": protocol.PROTOCOL_VERSION}}
        result.capabilities.execute_command_provider = types.ExecuteCommandOptions(self.commands)
        return result

    def get_message_type(self, method: str) -> None:
        """What we send is plain JSON or one of our own types, so pygls's plain envelope serves every method."""

    async def request(self, method: str, params: object) -> Any:
        """The raw result. Raises `JsonRpcException`. If we give up on it, the client is told, which pygls omits."""
        request_id = f"{REQUEST_ID_PREFIX}{next(self._request_numbers)}"
        logger.debug("request %s to the client: %s", request_id, method)
        try:
            return await self.send_request_async(method, params, request_id)
        except anyio.get_cancelled_exc_class():
            self.notify(types.CANCEL_REQUEST, {"id": request_id})
            raise

    def receive(self, frame: bytes | BadFrame) -> None:
        message: dict[str, Any] = {}
        try:
            message = _decode(frame)
            method, message_id = message.get("method"), message.get("id")
            if isinstance(method, str) and "id" not in message:
                self._receive_notification(method, message.get("params"))
            elif isinstance(method, str) and _is_id(message_id):
                self._receive_request(message_id, method, message.get("params"))
            elif method is None and ("result" in message or "error" in message or _is_our_id(message_id)):
                self._receive_response(message_id, message)
            else:
                raise exceptions.JsonRpcInvalidRequest("A request is an object with an id and a method.")
        except JsonRpcException as error:
            logger.debug("refused a message with code %s", error.code)
            self._refuse(message["id"] if _is_id(message.get("id")) else None, error)

    def _receive_request(self, request_id: int | str, method: str, params: Any) -> None:
        if self.is_shut_down or (method == types.INITIALIZE and self.initialize_params is not None):
            raise exceptions.JsonRpcInvalidRequest("The server has already been initialized, or shut down.")
        if method != types.INITIALIZE and self.initialize_params is None:
            raise JsonRpcException("Send `initialize` first.", types.ErrorCodes.ServerNotInitialized.value)
        if method not in self.fm.features:
            raise exceptions.JsonRpcMethodNotFound(f"There is no method {method[:100]}.")
        if method not in self.request_methods:
            raise exceptions.JsonRpcMethodNotFound(f"{method} is a notification: send it without an id.")
        parsed = self._parse(method, params)
        if method == types.INITIALIZE:
            self.initialize_params = params or {}
        self.handle_message(JsonRPCRequestMessage(request_id, method, self.VERSION, parsed))

    def _receive_notification(self, method: str, params: Any) -> None:
        if method == types.CANCEL_REQUEST:
            request_id = params.get("id") if isinstance(params, dict) else None
            if _is_id(request_id) and request_id in self.cancel_scopes:
                self.cancel_scopes[request_id].cancel()
        elif method in self.fm.features and method not in self.request_methods:
            if self.initialize_params is not None or method == types.EXIT:
                try:
                    self.handle_message(JsonRPCNotification(method, self.VERSION, self._parse(method, params)))
                except JsonRpcException as error:
                    self.log_error(f"Ignored {method}: {error.message}")

    def _receive_response(self, request_id: object, message: dict[str, Any]) -> None:
        if not _is_our_id(request_id):
            return
        if (error := message.get("error")) is None:
            self.handle_message(JsonRPCResponseMessage(request_id, self.VERSION, message.get("result")))
            return
        details = error if isinstance(error, dict) else {"message": error}
        code = details.get("code")
        if not (isinstance(code, int) and abs(code) < 1 << 31):
            code = types.ErrorCodes.UnknownErrorCode.value
        failure: Any = types.ResponseErrorMessage(request_id, types.ResponseError(code, str(details.get("message"))))
        self.handle_message(failure)

    def log_error(self, message: str) -> None:
        self.notify(types.WINDOW_LOG_MESSAGE, {"type": types.MessageType.Error, "message": message})

    def _parse(self, method: str, params: Any) -> Any:
        params = {} if params is None or params == [] else params
        try:
            if own := protocol.CLIENT_NOTIFICATIONS.get(method) or protocol.CLIENT_REQUESTS.get(method, (None,))[0]:
                if isinstance(params, dict):
                    params = {key: value for key, value in params.items() if value is not None}
                return msgspec.convert(clean_data(params), own)
            kind: Any = types.METHOD_TO_TYPES[method][2]
            if kind is None or method in RAW_PARAMS:
                return params
            if method == types.INITIALIZE and isinstance(params, dict):
                return _only_encodings(params)
            return self._lsp_types.structure(params, kind)
        except (msgspec.ValidationError, RecursionError) as error:
            reason = str(error)
        except Exception as error:
            reason = "; ".join(cattrs.transform_error(error))
        raise exceptions.JsonRpcInvalidParams(f"Invalid params for {method}: {reason}")

    def _refuse(self, request_id: int | str | None, error: JsonRpcException) -> None:
        """pygls has no public way to answer a message that it has not dispatched."""
        if self.writer:
            response = {"jsonrpc": self.VERSION, "id": request_id, "error": {"code": error.code, "message": str(error)}}
            self.writer.write(json.dumps(response).encode())


def capability(initialize_params: dict[str, Any], *path: str) -> Any:
    found = initialize_params.get("capabilities")
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _is_id(value: object) -> TypeGuard[int | str]:
    return isinstance(value, int | str) and not isinstance(value, bool)


def _is_our_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith(REQUEST_ID_PREFIX)


def _only_encodings(initialize_params: dict[str, Any]) -> types.InitializeParams:
    """pygls needs no more, and one odd capability must not keep an editor out."""
    offered = capability(initialize_params, "general", "positionEncodings")
    known = [name for name in offered if name in ("utf-8", "utf-16", "utf-32")] if isinstance(offered, list) else None
    general = types.GeneralClientCapabilities(position_encodings=known)
    return types.InitializeParams(types.ClientCapabilities(general=general))


def _decode(frame: bytes | BadFrame) -> dict[str, Any]:
    try:
        if isinstance(frame, BadFrame):
            raise frame
        # Half a surrogate pair, or a byte that is not UTF-8, can be in a buffer.
        message = json.loads(frame.decode("utf-8-sig", "surrogateescape"))
    except (BadFrame, ValueError, RecursionError) as error:
        raise exceptions.JsonRpcParseError(f"Cannot read the message: {error}") from None
    return message if isinstance(message, dict) else {}
