"""OAuth for hosted MCP servers. The SDK runs the flow, refreshes the tokens and stores them.

A connection never starts a login: it fails with a challenge, and the user decides. The SDK is imported late, since
it is heavy.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.storage import make_private_folder
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.settings import McpServerSetting

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge, ServerSettings, Tokens, UserAuth

CLIENT_NAME = "zagent-lsp"
USER_ID = "user"
"""Part of the key that tokens are stored under, together with the server's URL."""
LOGIN_SECONDS = 300
URL_WITH_PASSWORD = re.compile(r"\w+://[^/?#]*@")
PASTED_REDIRECT_URI = "http://127.0.0.1:47115/{issuer_hash}/callback"
"""Nothing listens there: the user copies the address from the browser."""


def login_for(setting: McpServerSetting, environ: Mapping[str, str]) -> "Login | None":
    """None for a local program, and for a server whose settings give credentials of their own."""
    # A header such as "${API_KEY:-}" is empty for a user who has no key.
    has_header = any(name.lower() == "authorization" and value.strip() for name, value in setting.headers.items())
    if setting.transport == "stdio" or has_header or URL_WITH_PASSWORD.match(setting.url):
        return None
    return Login(setting, environ)


class Login:
    """The user's OAuth tokens for one server, and the ways to get and to delete them."""

    def __init__(self, setting: McpServerSetting, environ: Mapping[str, str]) -> None:
        self._challenge: Challenge | None = None
        """The server's latest refusal, which names its authorization server and the scopes that it wants."""
        self._setting, self._dirs, self._environ = setting, AppDirs.of(environ), environ
        self.access_token: str | None = None
        """As it was when the latest connection began."""
        self._refused_at = 0.0
        self._attempt = anyio.CancelScope()

    async def auth(self) -> "UserAuth":
        """For a new connection. Without tokens it has no file behind it, so most servers never depend on one."""
        tokens = await self._stored()
        self.access_token = tokens.access_token if tokens else None
        return self._user_auth(tokens.authorization_server.issuer) if tokens else self._user_auth("", on_disk=False)

    def take_challenge(self, error: BaseException) -> bool:
        """Whether `error` says that the user has to log in. If so, what the server asked for is kept for that."""
        from mcp.client.oauth import AuthorizationRequiredError

        if isinstance(error, AuthorizationRequiredError):
            self._challenge, self._refused_at = error.challenge or self._challenge, time.time()
        return isinstance(error, AuthorizationRequiredError)

    async def has_new_tokens(self) -> bool:
        """Whether the user has logged in since the last refusal, perhaps in another window or at a terminal."""
        tokens = await self._stored()
        return tokens is not None and tokens.issued_at > self._refused_at

    async def log_in(self, show_url: Callable[[str], None]) -> bool:
        """Opens the browser and waits for it. False if a newer attempt took this one's place. Raises `UserError`."""
        from mcp.client.oauth import authorize_in_browser

        async def open_url(url: str) -> None:
            show_url(url)
            await anyio.to_thread.run_sync(self._open_browser, url, abandon_on_cancel=True)

        self._attempt.cancel()
        self._attempt = attempt = anyio.CancelScope()
        with attempt, self._explained():
            auth = await self._auth_for_login()
            await authorize_in_browser(auth, self._challenge, open_url=open_url, timeout=LOGIN_SECONDS)
        return not attempt.cancelled_caught

    async def log_in_by_paste(self, visit: Callable[[str], Awaitable[str]]) -> None:
        """For a browser on another machine. `visit` shows a URL, and returns the address that the browser ended at."""
        with self._explained():
            auth, session_id = await self._auth_for_login(), new_id("login")
            redirect_uri = None if self._setting.oauth.callback_port else PASTED_REDIRECT_URI
            request = await auth.start_authorization(self._challenge, session_id=session_id, redirect_uri=redirect_uri)
            await auth.finish_authorization(await visit(request.url), session_id=session_id)

    async def log_out(self) -> bool:
        """Deletes the tokens, and has them revoked if the server can do that. False if there were none."""
        if tokens := await self._stored():
            with self._explained("logout from"):
                await self._user_auth(tokens.authorization_server.issuer).delete_tokens()
        return tokens is not None

    async def _stored(self) -> "Tokens | None":
        """A store that cannot be read holds no tokens. A login then says what is wrong."""
        from mcp.client.oauth import OAuthError

        if os.path.isdir(self._dirs.credentials):
            with suppress(OAuthError, ValueError):
                return await self._user_auth("").get_tokens()
        return None

    async def _auth_for_login(self) -> "UserAuth":
        await anyio.to_thread.run_sync(make_private_folder, self._dirs.credentials)
        oauth, issuer = self._setting.oauth, ""
        if oauth.client_id and not oauth.issuer:
            issuer = (await self._user_auth("", on_disk=False).discover()).authorization_server.issuer
        return self._user_auth(issuer)

    def _user_auth(self, issuer: str, *, on_disk: bool = True) -> "UserAuth":
        from mcp.client.oauth import FileOAuthStore, InMemoryOAuthStore, OAuthApp

        store = FileOAuthStore(self._dirs.credentials, encryption_key=None) if on_disk else InMemoryOAuthStore()
        url = self._setting.url
        app = OAuthApp(CLIENT_NAME, store=store, server_settings={url: self._server_settings(issuer)})
        return app.auth(url, user_id=USER_ID)

    def _server_settings(self, found_issuer: str) -> "ServerSettings":
        from mcp.client.oauth import RegisteredClient, ServerSettings

        oauth = self._setting.oauth
        settings = ServerSettings(scopes=oauth.scopes or None, issuer=oauth.issuer or None)
        if oauth.callback_port:
            # The form that Claude Code uses, so that a client which was registered for it works here too.
            redirect_uri = f"http://localhost:{oauth.callback_port}/callback"
            settings = replace(settings, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)
        if oauth.client_id and (issuer := oauth.issuer or found_issuer):
            secret = oauth.client_secret or None
            client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=secret)
            settings = replace(settings, client=client)
        return settings

    def _open_browser(self, url: str) -> None:
        """In a process of its own, since a browser must not get our stdin and stdout, which carry the protocol."""
        # Without TERM, Python does not fall back on a text browser, which would have no terminal.
        environ = {name: value for name, value in self._environ.items() if name != "TERM"}
        null = subprocess.DEVNULL
        with suppress(OSError):
            command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
            subprocess.run(command, env=environ, stdin=null, stdout=null, stderr=null, start_new_session=True)

    @contextmanager
    def _explained(self, action: str = "login to") -> Iterator[None]:
        from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

        failed, source = f"The {action} the MCP server {self._setting.name} failed", self._setting.source
        try:
            yield
        except PreRegistrationRequiredError as error:
            raise UserError(
                f"{failed}: {error.issuer} takes only clients that are registered with it. Register one with the "
                f"redirect URI http://localhost:PORT/callback, and give `oauth.clientId` and `oauth.callbackPort` "
                f"in {source}."
            ) from None
        except OAuthError as error:
            if error.reason == "store_failed":
                hint = f"Make {self._dirs.credentials} writable, or delete it if it is damaged."
            else:
                hint = f"Try again. If the server takes a key instead, put that in its `headers` in {source}."
            raise UserError(f"{failed}: {str(error)[:500].rstrip('.')}. {hint}") from None
        except (OSError, ValueError) as error:
            raise UserError(f"{failed}: {error}. Check its `url` and `oauth` in {source}.") from None
