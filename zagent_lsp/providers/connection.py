"""One endpoint's HTTP connection. The openai SDK carries the requests of all three APIs.

Bodies go in and out as bytes: the SDK's typed models cost more than all the rest of a step, and servers bend them.
"""

import importlib
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit, urlunsplit

import anyio
import anyio.to_thread

from zagent_lsp import __version__
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.network import proxy_for
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.errors import ConnectionBrokenError, ProviderError, classify

if TYPE_CHECKING:
    import httpx2
    import openai

LOOKUP_SECONDS = 5.0
ANTHROPIC_VERSION = "2023-06-01"


def import_sdk() -> None:
    """This takes most of a second, so call it in a thread. The HTTP client would import its transport at first use."""
    importlib.import_module("openai")
    importlib.import_module("httpcore2")


class Connection:
    """The HTTP client for one endpoint, with its key, proxy and certificates. It opens at first use."""

    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str]) -> None:
        self._endpoint, self._environ = endpoint, environ
        parts = urlsplit(endpoint.base_url)
        self.base_url = urlunsplit((parts.scheme, parts.netloc, parts.path, "", ""))
        if endpoint.api == "anthropic":
            self.base_url = self.base_url.removesuffix("/messages").removesuffix("/v1")
        self._query = dict(parse_qsl(parts.query))
        self._http: httpx2.AsyncClient | None = None
        self._client: openai.AsyncOpenAI | None = None
        self._opening = anyio.Lock()

    async def open(self) -> None:
        async with self._opening:
            if self._client is None:
                await anyio.to_thread.run_sync(self._open, abandon_on_cancel=True)

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()

    @asynccontextmanager
    async def post(self, path: str, content: bytes, purpose: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the response's body in chunks. Raises `ProviderError`.

        Leaving early closes the connection, which is how a server learns to stop.
        """
        import httpx2
        import openai

        assert self._client
        # The SDK's own defaults hold OpenAI's variables, which are not for every endpoint.
        headers: dict[str, str | openai.Omit] = dict.fromkeys(
            [*self._client.default_headers, "Authorization"], openai.Omit()
        )
        headers |= {"Content-Type": "application/json", "Accept": "text/event-stream, application/json"}
        headers |= {"X-Zagent-Purpose": purpose, **self._headers()}
        try:
            # Given a path alone, the SDK parses the URL three times more.
            url = self.base_url.rstrip("/") + path
            response = await self._client.post(
                url, content=content, cast_to=httpx2.Response, stream=True, options={"headers": headers}
            )
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.response.text[:100_000], error.response.headers) from None
        except openai.APIConnectionError as error:
            raise self._unreachable(error.__cause__ or error) from None
        try:
            yield response.aiter_bytes()
        except (httpx2.HTTPError, openai.APIConnectionError) as error:
            raise ConnectionBrokenError(str(error) or type(error).__name__) from None
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def look_up(
        self, url: str, *, body: Mapping[str, str] | None = None, query: Mapping[str, str] | None = None
    ) -> Any:
        """A small JSON document, or None for any failure."""
        try:
            return await self.fetch(url, body=body, query=query)
        except (ProviderError, UserError):
            return None

    async def fetch(
        self,
        url: str,
        *,
        body: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
        timeout: float = LOOKUP_SECONDS,
    ) -> Any:
        await self.open()
        import httpx2

        assert self._http
        try:
            with anyio.fail_after(timeout):
                response = await self._http.request(
                    "POST" if body else "GET", url, json=body, params={**self._query, **(query or {})}
                )
            if response.status_code != 200:
                raise classify(response.status_code, response.text[:100_000])
            return response.json()
        except (httpx2.HTTPError, TimeoutError) as error:
            raise self._unreachable(error) from None
        except (ValueError, RecursionError):
            raise ProviderError("fatal", "The answer is not JSON.", status=200) from None

    def _open(self) -> None:
        endpoint, table = self._endpoint, self._endpoint.table
        import_sdk()
        import httpx2
        import openai

        try:
            http = httpx2.AsyncClient(
                verify=self._certificates(),
                proxy=self._proxy(),
                trust_env=False,
                headers=self._headers(),
                timeout=httpx2.Timeout(None, connect=table.timeouts.connect),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=60),
            )
            self._client = openai.AsyncOpenAI(
                api_key="unused",
                base_url=self.base_url,
                max_retries=0,
                timeout=http.timeout,
                default_query=self._query,
                http_client=http,
            )
        except (OSError, ValueError, ImportError) as error:
            reason = endpoint.redact(str(error))
            raise UserError(
                f"Cannot set up {endpoint.label}: {reason}. Check its ca_file, proxy and headers."
            ) from None
        self._http = http

    def _headers(self) -> dict[str, str]:
        endpoint, headers = self._endpoint, {"User-Agent": f"zagent-lsp/{__version__}"}
        if endpoint.api == "anthropic":
            headers["anthropic-version"] = ANTHROPIC_VERSION
        if endpoint.key and endpoint.api == "anthropic":
            headers["x-api-key"] = endpoint.key
        elif endpoint.key:
            headers["Authorization"] = f"Bearer {endpoint.key}"
        # Not every gateway in front of Azure reads the bearer token.
        if endpoint.key and endpoint.preset == "azure":
            headers["api-key"] = endpoint.key
        overridden = {name.lower() for name in endpoint.headers}
        return {name: value for name, value in headers.items() if name.lower() not in overridden} | endpoint.headers

    def _certificates(self) -> Any:
        import ssl

        if not self.base_url.startswith("https"):
            # Never used, and loading the system's store takes 30 ms.
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
        from_environment = (path for name in names if (path := self._environ.get(name)) and os.path.isfile(path))
        if not (file := self._endpoint.table.ca_file or next(from_environment, None)):
            return True
        context = ssl.create_default_context()
        context.load_verify_locations(os.path.expanduser(file))
        return context

    def _proxy(self) -> str | None:
        endpoint = self._endpoint
        if endpoint.table.proxy is not None or endpoint.is_loopback:
            return endpoint.table.proxy or None
        return proxy_for(self.base_url, self._environ)

    def _unreachable(self, error: BaseException) -> ProviderError:
        import httpx2

        reason = str(error) or type(error).__name__
        if "CERTIFICATE" in reason.upper():
            return ProviderError("fatal", f"Its certificate is not trusted ({reason}). Set ca_file or SSL_CERT_FILE.")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | TimeoutError):
            hint = "Check that the server is running, and check the base URL and any proxy."
            return ProviderError("transient", f"Cannot connect ({reason}). {hint}", max_retries=2)
        return ConnectionBrokenError(reason)
