"""The connection to one MCP server. It reconnects after a failure, and keeps the lists of tools meanwhile."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import anyio

from zagent_lsp import __version__
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.names import tool_alias
from zagent_lsp.mcp.oauth import Login
from zagent_lsp.mcp.transport import open_transport
from zagent_lsp.ports.tool import ToolError

logger = logging.getLogger(__name__)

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


class ServerSpec(NamedTuple):
    """What makes one connection. Sessions whose specs are equal share it."""

    setting: McpServerSetting
    project: Path
    """The folder that a local server starts in."""
    roots: tuple[Path, ...]
    """The session's folders, which the server may ask for."""


class Server:
    """The client side of one MCP server. `run` owns the connection, and `request` uses it."""

    def __init__(self, spec: ServerSpec, environment: Mapping[str, str], login: Login | None) -> None:
        self.spec, self.setting = spec, spec.setting
        self.state: Literal["connecting", "ready", "failed"] = "connecting"
        self.error = ""
        self.tools: list[Any] = []
        self.tool_names: dict[str, str] = {}
        """The server's own name for each tool, by alias."""
        self.prompts: list[Any] = []
        self.resources: list[Any] = []
        self.instructions = ""
        self.users = 0
        self.needs_login = False
        """It has refused the connection, or one request, for want of a token."""
        self.login_listeners: list[Callable[[Server], None]] = []
        """Only the first is called when it starts to need a login, so that the user is asked once."""
        self.wait_deadline: float | None = None
        """Turns wait for a server that is starting until then, and no longer."""
        self.lifetime = anyio.CancelScope()
        self.settled = anyio.Event()
        """Set once the latest attempt to connect has succeeded or failed."""
        self._relisted = anyio.Event()
        self._relist_deadline = 0.0
        self._environment, self._login = environment, login
        self._client: Any = None
        self._stderr, self._exit_reason = b"", ""
        self._reconnect, self._lists_changed = anyio.Event(), anyio.Event()
        self._connection = anyio.CancelScope()
        self._retry_at, self._backoff = 0.0, 0
        self._handshake: Literal["legacy", "auto"] = "legacy"

    def describe(self) -> str:
        name = self.setting.name
        if self.needs_login:
            return f"{name} needs a login. Use `/mcp login {name}`, or run `zagent-lsp mcp login {name}`."
        text = f"{name}: {self.state}"
        if self.state == "ready":
            text += f", {len(self.tools)} tools, {len(self.prompts)} prompts"
        if self.error:
            text += f": {self.error}" if self.state == "failed" else f"; last error: {self.error}"
        return text

    def revive(self, *, now: bool = False) -> None:
        """Restarts a failed server: `now`, or else once its back-off is over and unless it needs a login."""
        is_due = not self.needs_login and time.monotonic() >= self._retry_at
        if self.state == "failed" and (now or is_due):
            self.state, self.settled = "connecting", anyio.Event()
            self._reconnect.set()

    def reconnect(self) -> None:
        """Starts over in whatever state, because the user's tokens have changed."""
        if self.state != "connecting":
            self.state, self.settled = "connecting", anyio.Event()
        self.error, self.needs_login, self.wait_deadline, self._client = "", False, None, None
        self._reconnect.set()
        self._connection.cancel()

    def require_login(self) -> Login:
        """Its `Login`. Raises `UserError` for a server that takes none."""
        if self._login is None:
            raise UserError(
                f"The MCP server {self.setting.name} takes no login: it is a local program, "
                f"or {self.setting.source} gives its credentials."
            )
        return self._login

    async def notice_login(self) -> None:
        """Picks up a login that was made elsewhere."""
        if self._login and self.needs_login and await self._login.has_new_tokens():
            self.reconnect()

    async def log_out(self) -> str:
        """Returns what to tell the user."""
        if not await self.require_login().log_out():
            return f"You are not logged in to {self.setting.name}."
        self.tools, self.prompts, self.resources = [], [], []
        self.reconnect()
        # The user has just chosen this, so the refusal that follows must not ask for a login.
        self.needs_login = True
        return f"Logged out of {self.setting.name}."

    async def await_lists(self) -> None:
        """Waits a moment for lists that the server has announced as changed."""
        with anyio.CancelScope(deadline=self._relist_deadline):
            await self._relisted.wait()

    async def run(self) -> None:
        with self.lifetime:
            while True:
                self._stderr, self._reconnect = b"", anyio.Event()
                logger.debug("MCP %s: connecting over %s", self.setting.name, self.setting.transport)
                try:
                    with anyio.move_on_after(CONNECT_SECONDS) as self._connection:
                        self._exit_reason = f"it did not answer within {CONNECT_SECONDS} s"
                        await self._serve()
                except Exception as error:
                    self._exit_reason = self._explain(error)
                    logger.debug("MCP %s: %s ended the connection", self.setting.name, type(_cause(error)).__name__)
                refused_version = self.state == "connecting" and "protocol version" in self._exit_reason.lower()
                if refused_version and self._handshake == "legacy":
                    self._handshake = "auto"
                elif not self._reconnect.is_set():
                    self._fail()
                    await self._reconnect.wait()

    async def request(self, what: str, send: Callable[[Any], Awaitable[T]], seconds: float = CALL_SECONDS) -> T:
        """Sends one request. If the server exits meanwhile it is not sent again, since it may have taken effect.

        `what` names it in the debug log, so it must hold no arguments.
        """
        name, seconds = self.setting.name, self.setting.timeout or seconds
        client = await self._connected_client()
        began, outcome = time.monotonic(), "cancelled"
        try:
            with anyio.fail_after(seconds):
                result = await send(client)
            outcome = "answered"
            return result
        except TimeoutError:
            outcome = "timed out"
            raise ToolError(f"The MCP server {name} did not answer within {seconds:g} s (its `timeout`).") from None
        except Exception as error:
            outcome = f"failed with {type(_cause(error)).__name__}"
            reason = self._explain(error)
        finally:
            logger.debug("MCP %s: %s %s after %.2f s", name, what, outcome, time.monotonic() - began)
        if any(phrase in reason.lower() for phrase in ("connection closed", "session terminated", "session not found")):
            if client is self._client:
                self._disconnect(reason)
            while client is self._client:
                await anyio.sleep(0.01)
            reason = f"{self.error or reason}. The next call starts it again"
        raise ToolError(f"The MCP server {name} failed: {reason}.")

    async def _connected_client(self) -> Any:
        await self.notice_login()
        self.revive(now=True)
        with anyio.move_on_after(RESTART_WAIT_SECONDS):
            await self.settled.wait()
        if self._client is None:
            reason = self.error or "it is still starting"
            raise ToolError(f"The MCP server {self.setting.name} is not running: {reason}.")
        return self._client

    def _fail(self) -> None:
        if self.state == "ready":
            self._backoff = 0
        else:
            self._backoff = min(MAX_BACKOFF_SECONDS, self._backoff * 2 or FIRST_BACKOFF_SECONDS)
        output = " ".join(self._stderr.decode(errors="replace").split())
        self.state, self._client, self._retry_at = "failed", None, time.monotonic() + self._backoff
        self.error = self._redact(self._exit_reason + (f". Its last output: {output}" if output else ""))
        logger.debug("MCP %s: down; needs login: %s; retry in %d s", self.setting.name, self.needs_login, self._backoff)
        self.settled.set()

    def _explain(self, error: Exception) -> str:
        """Words an error for the user. A refusal for want of a token is also remembered."""
        cause = _cause(error)
        if self._login and self._login.take_challenge(cause):
            if not self.needs_login:
                self.needs_login = True
                for listener in self.login_listeners[:1]:
                    listener(self)
            return f"the user has to log in, with `/mcp login {self.setting.name}`"
        return self._redact(" ".join(str(cause).split()) or type(cause).__name__)[:500].rstrip(".")

    async def _serve(self) -> None:
        async with open_transport(
            self.setting, self.spec.project, self._environment, self._login, self._keep_stderr, self._disconnect
        ) as transport:
            from mcp import Client
            from mcp.types import Implementation

            # The SDK's own lines hold whole messages.
            logging.getLogger("mcp").setLevel(logging.CRITICAL)
            client = Client(
                transport,
                mode=self._handshake,
                message_handler=self._on_event,
                list_roots_callback=self._list_roots,
                client_info=Implementation(name="zagent-lsp", version=__version__),
                validate_tool_results=False,
                cache=None,
            )
            async with client, anyio.create_task_group() as background:
                self.instructions = client.instructions or ""
                while True:
                    self._lists_changed = anyio.Event()
                    await self._list(client)
                    self._become_ready(client)
                    if client.server_capabilities.resources:
                        background.start_soon(self._list_resources, client)
                    await self._lists_changed.wait()
                    await anyio.sleep(RELIST_PAUSE_SECONDS)

    def _become_ready(self, client: Any) -> None:
        if self._connection.cancel_called:
            return
        if self.state != "ready" and self.needs_login:
            self.error, self.needs_login = "", False
        self._connection.deadline = float("inf")
        self.state, self._client = "ready", client
        logger.debug("MCP %s: ready with %d tools", self.setting.name, len(self.tools))
        self.settled.set()
        if not self._lists_changed.is_set():
            self._relisted.set()

    async def _list(self, client: Any) -> None:
        """Only a first list of tools that fails costs the connection."""
        from mcp import MCPError

        capabilities = client.server_capabilities
        try:
            if capabilities.tools or not capabilities.prompts:
                self.tools = await _all_pages(client.list_tools, "tools", "name")
                self.tool_names |= {tool_alias(self.setting.name, tool.name): tool.name for tool in self.tools}
        except (MCPError, ValueError) as error:
            if self.state != "ready":
                raise
            self.error = f"it could not list its tools again: {self._explain(error)}"
        try:
            if capabilities.prompts:
                self.prompts = await _all_pages(client.list_prompts, "prompts", "name")
        except (MCPError, ValueError) as error:
            self.error = f"it could not list its prompts: {self._explain(error)}"

    async def _list_resources(self, client: Any) -> None:
        """The list can be long, and only completion needs it, so nothing waits for it or fails with it."""
        try:
            with anyio.fail_after(CONNECT_SECONDS):
                self.resources = await _all_pages(client.list_resources, "resources", "uri")
        except Exception as error:
            self.error = f"it could not list its resources: {self._explain(error)}"

    async def _list_roots(self, context: object) -> Any:
        from mcp.types import ListRootsResult

        roots = [{"uri": folder.as_uri(), "name": folder.name} for folder in self.spec.roots]
        return ListRootsResult.model_validate({"roots": roots})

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
        setting = self.setting
        token = self._login and self._login.access_token
        values = (*setting.env.values(), *setting.headers.values(), setting.url.partition("?")[2], token or "")
        # The last word, since a header's key comes after "Bearer".
        for word in (word for value in values for word in value.split()[-1:]):
            if len(word) >= MIN_SECRET_CHARACTERS and not word.startswith("/"):
                text = text.replace(word, "[hidden]")
        return text


async def _all_pages(fetch: Callable[..., Awaitable[Any]], field: str, key: str) -> list[Any]:
    """The items in `field` of every page, sorted by their attribute `key`."""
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
        found |= {str(getattr(item, key)): item for item in getattr(page, field)}
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return [found[name] for name in sorted(found)]


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
