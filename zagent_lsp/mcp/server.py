"""The connection to one MCP server. It reconnects after a failure, and keeps the lists of tools meanwhile."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio

from zagent_lsp import __version__
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.transport import open_transport
from zagent_lsp.ports.tool import ToolError

T = TypeVar("T")

CONNECT_SECONDS = 60
CALL_SECONDS = 300
RESTART_WAIT_SECONDS = 15
RELIST_WAIT_SECONDS = 1
RELIST_PAUSE_SECONDS = 0.02
METHOD_NOT_FOUND = -32601
MAX_PAGES = 200
MAX_STDERR_BYTES = 600
MIN_SECRET_CHARACTERS = 12
FIRST_BACKOFF_SECONDS = 2
MAX_BACKOFF_SECONDS = 300


class Server:
    """The client side of one MCP server. `run` owns the connection, and `request` uses it."""

    def __init__(self, setting: McpServerSetting, cwd: Path, environment: Mapping[str, str]) -> None:
        self.setting, self.cwd = setting, cwd
        self.state: Literal["connecting", "ready", "failed"] = "connecting"
        self.error = ""
        self.tools: list[Any] = []
        self.prompts: list[Any] = []
        self.instructions = ""
        self.users = 0
        self.wait_deadline: float | None = None
        """Turns wait for a server that is starting until then, and no longer."""
        self.lifetime = anyio.CancelScope()
        self.settled = anyio.Event()
        self._relisted = anyio.Event()
        self._relist_deadline = 0.0
        self._environment = environment
        self._client: Any = None
        self._stderr, self._exit_reason = b"", ""
        self._reconnect, self._lists_changed = anyio.Event(), anyio.Event()
        self._connection = anyio.CancelScope()
        self._retry_at, self._backoff = 0.0, 0
        self._handshake: Literal["legacy", "auto"] = "legacy"

    def revive(self, *, now: bool = False) -> None:
        """A server that keeps failing is tried less and less often."""
        if self.state == "failed" and (now or time.monotonic() >= self._retry_at):
            self.state, self.settled = "connecting", anyio.Event()
            self._reconnect.set()

    async def await_lists(self) -> None:
        """Waits a moment for lists that the server has announced as changed."""
        with anyio.CancelScope(deadline=self._relist_deadline):
            await self._relisted.wait()

    async def run(self) -> None:
        with self.lifetime:
            while True:
                self._stderr, self._reconnect = b"", anyio.Event()
                try:
                    with anyio.move_on_after(CONNECT_SECONDS) as self._connection:
                        self._exit_reason = f"it did not answer within {CONNECT_SECONDS} s"
                        await self._serve()
                except Exception as error:
                    self._exit_reason = _reason(error)
                refused_version = self.state == "connecting" and "protocol version" in self._exit_reason.lower()
                if refused_version and self._handshake == "legacy":
                    self._handshake = "auto"
                    continue
                if self.state == "ready":
                    self._backoff = 0
                else:
                    self._backoff = min(MAX_BACKOFF_SECONDS, self._backoff * 2 or FIRST_BACKOFF_SECONDS)
                output = " ".join(self._stderr.decode(errors="replace").split())
                self.state, self._client, self._retry_at = "failed", None, time.monotonic() + self._backoff
                self.error = self._redact(self._exit_reason + (f". Its last output: {output}" if output else ""))
                self.settled.set()
                await self._reconnect.wait()

    async def request(self, send: Callable[[Any], Awaitable[T]]) -> T:
        """Sends one request. If the server exits meanwhile it is not sent again, since it may have taken effect."""
        name, seconds = self.setting.name, self.setting.timeout or CALL_SECONDS
        self.revive(now=True)
        with anyio.move_on_after(RESTART_WAIT_SECONDS):
            await self.settled.wait()
        if (client := self._client) is None:
            raise ToolError(f"The MCP server {name} is not running: {self.error or 'it is still starting'}.")
        try:
            with anyio.fail_after(seconds):
                return await send(client)
        except TimeoutError:
            raise ToolError(f"The MCP server {name} did not answer within {seconds:g} s (its `timeout`).") from None
        except Exception as error:
            reason = self._redact(_reason(error))
        if any(phrase in reason.lower() for phrase in ("connection closed", "session terminated", "session not found")):
            if client is self._client:
                self._disconnect(reason)
            while client is self._client:
                await anyio.sleep(0.01)
            reason = f"{self.error}. The next call starts it again"
        raise ToolError(f"The MCP server {name} failed: {reason}.")

    async def _serve(self) -> None:
        async with open_transport(
            self.setting, self.cwd, self._environment, self._keep_stderr, self._disconnect
        ) as transport:
            from mcp import Client
            from mcp.types import Implementation

            logging.getLogger("mcp").setLevel(logging.CRITICAL)
            async with Client(
                transport,
                mode=self._handshake,
                message_handler=self._on_event,
                client_info=Implementation(name="zagent-lsp", version=__version__),
                validate_tool_results=False,
                cache=None,
            ) as client:
                self.instructions = client.instructions or ""
                while True:
                    self._lists_changed = anyio.Event()
                    await self._list(client)
                    self._connection.deadline = float("inf")
                    self.state, self._client = "ready", client
                    self.settled.set()
                    if not self._lists_changed.is_set():
                        self._relisted.set()
                    await self._lists_changed.wait()
                    await anyio.sleep(RELIST_PAUSE_SECONDS)

    async def _list(self, client: Any) -> None:
        """Only a first list of tools that fails costs the connection."""
        from mcp import MCPError

        capabilities = client.server_capabilities
        try:
            if capabilities.tools or not capabilities.prompts:
                self.tools = await _all_pages(client.list_tools, "tools")
        except (MCPError, ValueError) as error:
            if self.state != "ready":
                raise
            self.error = self._redact(f"it could not list its tools again: {_reason(error)}")
        try:
            if capabilities.prompts:
                self.prompts = await _all_pages(client.list_prompts, "prompts")
        except (MCPError, ValueError) as error:
            self.error = self._redact(f"it could not list its prompts: {_reason(error)}")

    async def _on_event(self, message: Any) -> None:
        if getattr(message, "method", "").endswith("/list_changed"):
            self._lists_changed.set()
            if self._relisted.is_set():
                self._relisted, self._relist_deadline = anyio.Event(), anyio.current_time() + RELIST_WAIT_SECONDS

    def _disconnect(self, reason: str) -> None:
        self._exit_reason = reason
        self._connection.cancel()

    def _keep_stderr(self, chunk: bytes) -> bool:
        self._stderr = (self._stderr + chunk)[-MAX_STDERR_BYTES:]
        return len(chunk) < 8192

    def _redact(self, text: str) -> str:
        values = (*self.setting.env.values(), *self.setting.headers.values(), self.setting.url.partition("?")[2])
        # The last word, since a header's key comes after "Bearer".
        for word in (word for value in values for word in value.split()[-1:]):
            if len(word) >= MIN_SECRET_CHARACTERS and not word.startswith("/"):
                text = text.replace(word, "[hidden]")
        return text


async def _all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    from mcp import MCPError

    found: dict[str, Any] = {}
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        try:
            page = await fetch(cursor=cursors[-1])
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            break
        found |= {item.name: item for item in getattr(page, field)}
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return [found[name] for name in sorted(found)]


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (" ".join(str(error).split()) or type(error).__name__)[:500].rstrip(".")
