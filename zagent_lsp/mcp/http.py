"""The HTTP client for MCP servers. It repairs their messages for the SDK. Import it late: it is heavy."""

from collections.abc import AsyncIterator, Mapping

import httpx2
import msgspec

from zagent_lsp.mcp.sanitize import INTERNAL_ERROR, MAX_MESSAGE_BYTES, read_message

CONNECT_SECONDS = 30
MAX_ERROR_BYTES = 100_000


def open_client(
    headers: Mapping[str, str] | None = None, timeout: object = None, auth: httpx2.Auth | None = None
) -> httpx2.AsyncClient:
    """The SDK's SSE transport passes all three. A call has its own time limit, so `timeout` is not used."""
    return httpx2.AsyncClient(
        headers={"Accept-Encoding": "identity", **(headers or {})},
        timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
        auth=auth,
        event_hooks={"response": [_sanitize_response]},
    )


async def _sanitize_response(response: httpx2.Response) -> None:
    kind = response.headers.get("content-type", "").lower()
    plain = response.headers.get("content-encoding", "identity") == "identity"
    if not plain or not isinstance(response.stream, httpx2.AsyncByteStream):
        return
    # To the SDK, a 404 means that the session has ended.
    if response.is_error and response.status_code != 404:
        response.headers["content-type"] = "application/json"
        response.stream = _ErrorStream(response.stream, response.status_code)
    elif kind.startswith(("application/json", "text/event-stream")):
        response.stream = _SanitizedStream(response.stream, events=kind.startswith("text/"))


class _ErrorStream(httpx2.AsyncByteStream):
    """The body of an HTTP error as a JSON-RPC error that names the status, which the SDK's own error leaves out."""

    def __init__(self, source: httpx2.AsyncByteStream, status: int) -> None:
        self._source, self._status = source, status

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = b""
        async for chunk in self._source:
            if len(body := body + chunk) > MAX_ERROR_BYTES:
                break
        error = (await read_message(body) or {}).get("error")
        if error is None or self._status in (401, 403):
            text = f"it answered HTTP {self._status} {httpx2.codes.get_reason_phrase(self._status)}".strip()
            if error:
                text += f" ({error['message']})"
            if self._status in (401, 403):
                text += ". Check the credentials in its `headers`"
            error = {"code": INTERNAL_ERROR, "message": text}
        yield msgspec.json.encode({"jsonrpc": "2.0", "id": None, "error": error})

    async def aclose(self) -> None:
        await self._source.aclose()


class _SanitizedStream(httpx2.AsyncByteStream):
    def __init__(self, source: httpx2.AsyncByteStream, *, events: bool) -> None:
        self._source, self._events = source, events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()
        async for chunk in self._source:
            for piece in chunk.splitlines(keepends=True) if self._events else [chunk]:
                held += piece
                if self._events and piece.endswith((b"\n", b"\r")):
                    yield await _sanitize_line(bytes(held))
                    held.clear()
            if len(held) > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MB")
        yield await (_sanitize_line if self._events else _sanitize)(bytes(held))

    async def aclose(self) -> None:
        await self._source.aclose()


async def _sanitize_line(line: bytes) -> bytes:
    if not line.startswith(b"data:"):
        return line
    content = line.rstrip(b"\r\n")
    return b"data:" + await _sanitize(content.removeprefix(b"data:")) + line[len(content) :]


async def _sanitize(data: bytes) -> bytes:
    message = await read_message(data)
    return msgspec.json.encode(message) if message else data
