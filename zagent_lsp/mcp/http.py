"""The HTTP client for MCP servers. It repairs their messages for the SDK. Import it late: it is heavy."""

from collections.abc import AsyncIterator, Mapping

import httpx2
import msgspec

from zagent_lsp.mcp.sanitize import MAX_MESSAGE_BYTES, read_message

CONNECT_SECONDS = 30


def open_client(
    headers: Mapping[str, str] | None = None, timeout: object = None, auth: object = None
) -> httpx2.AsyncClient:
    """The SDK's SSE transport passes all three. A call has its own time limit, and there is no OAuth."""
    return httpx2.AsyncClient(
        headers={"Accept-Encoding": "identity", **(headers or {})},
        timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
        event_hooks={"response": [_sanitize_response]},
    )


async def _sanitize_response(response: httpx2.Response) -> None:
    kind = response.headers.get("content-type", "").lower()
    plain = response.headers.get("content-encoding", "identity") == "identity"
    if plain and kind.startswith(("application/json", "text/event-stream")):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _SanitizedStream(response.stream, events=kind.startswith("text/"))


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
