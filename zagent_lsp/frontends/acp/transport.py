"""Carries the SDK's messages over our pipes, one JSON object a line. A frame that is no message gets an error.

The SDK's own stdio transport has no limit on a line, drops batches in silence, and ends on deeply nested JSON.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from typing import Any

from acp import RequestError

from zagent_lsp.base.text import clean_data
from zagent_lsp.frontends.pipes import MAX_FRAME_BYTES, BadFrame, Pipes

PARSE_ERROR, INVALID_REQUEST = -32700, -32600

Message = dict[str, Any]


class Lines:
    """Splits incoming bytes into lines. Of one that is too long, nothing is kept."""

    def __init__(self) -> None:
        self._line: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes | BadFrame]:
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                if self._line and not self._line.isspace():
                    yield bytes(self._line)
                self._line = bytearray()
            if self._line is not None:
                self._line += piece
                if len(self._line) > MAX_FRAME_BYTES:
                    self._line = None
                    yield BadFrame(f"A line is over the limit of {MAX_FRAME_BYTES:,} bytes.")


class Transport:
    """Implements the SDK's `Transport`. Sending never waits, so messages go out in the order of the calls."""

    def __init__(self, pipes: Pipes) -> None:
        self.on_result: Callable[[Any], None] = lambda _: None
        """Called with the result of each response, once that is on its way."""
        self._pipes = pipes
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()

    async def pump(self) -> None:
        """Returns when the client has gone."""
        await self._pipes.pump(self._take)

    def post(self, message: Message) -> None:
        if "error" in message:
            # The SDK sends `"data": null`, on which CodeCompanion's error handler fails.
            message = message | {"error": {key: value for key, value in message["error"].items() if value is not None}}
        try:
            line = json.dumps(message, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            line = json.dumps(clean_data(message), ensure_ascii=False).encode()
        self._pipes.send(line + b"\n")

    async def send(self, message: Message) -> None:
        self.post(message)
        if "result" in message:
            self.on_result(message["result"])

    async def receive(self) -> Message | None:
        return await self._inbox.get()

    async def close(self) -> None:
        self._inbox.put_nowait(None)

    def _take(self, frame: bytes | BadFrame) -> None:
        if isinstance(frame, BadFrame):
            self._refuse(None, INVALID_REQUEST, str(frame))
            return
        try:
            message = clean_data(json.loads(frame.decode("utf-8-sig")))
        except (ValueError, RecursionError):
            self._refuse(None, PARSE_ERROR, "A line is not JSON in UTF-8. Send one whole message a line.")
            return
        if not isinstance(message, dict):
            self._refuse(None, INVALID_REQUEST, "A message must be one JSON object. Batches are not supported.")
        elif type(message.get("id")) not in (int, str, type(None)):
            self._refuse(None, INVALID_REQUEST, "A message's `id` must be an integer or a string.")
        elif isinstance(message.get("method"), str) or _is_response(message):
            self._inbox.put_nowait(message)
        else:
            self._refuse(message.get("id"), INVALID_REQUEST, "A message needs a `method`, a `result` or an `error`.")

    def _refuse(self, request_id: int | str | None, code: int, reason: str) -> None:
        self.post({"jsonrpc": "2.0", "id": request_id, "error": RequestError(code, reason).to_error_obj()})


def _is_response(message: Message) -> bool:
    """An `error` of the wrong type would end the SDK's read loop, so it is wrapped in one of the right type."""
    if "method" in message or "id" not in message:
        return False
    if "error" in message and not isinstance(message["error"], dict):
        message["error"] = {"message": str(message["error"])}
    return "result" in message or "error" in message
