"""WebFetch. Each redirect is judged again, and the address that was checked is the one that is connected to."""

import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin, urlsplit

import anyio
import anyio.to_thread
from msgspec import Meta

from zagent_lsp import __version__
from zagent_lsp.base.decoding import detect_encoding
from zagent_lsp.config.network import is_offline, proxy_for
from zagent_lsp.ports.access import Fetches
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)

if TYPE_CHECKING:
    import httpx2

Resolve = Callable[[str], Awaitable[Sequence[str]]]

TIMEOUT_SECONDS = 30
MAX_REDIRECTS = 5
MAX_BODY_BYTES = 2 << 20
MAX_PAGE_CHARACTERS = 100_000
NAT64 = ipaddress.ip_network("64:ff9b::/96")


class WebFetch(Arguments):
    url: str
    prompt: Annotated[str, UNLISTED] = ""
    offset: Annotated[int, Meta(ge=0), UNLISTED] = 0


async def resolve_by_dns(host: str) -> Sequence[str]:
    return [str(info[4][0]) for info in await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in NAT64 else ip)
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class Web(Extension):
    """Offers WebFetch."""

    def __init__(self, environ: Mapping[str, str], resolve: Resolve = resolve_by_dns) -> None:
        self._environ, self._resolve = environ, resolve
        self._tool = TypedTool("WebFetch", "Fetch a web page as Markdown.", WebFetch, self._plan)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,)

    def _plan(self, arguments: WebFetch, context: CallContext) -> Action:
        url = _checked(arguments.url if "://" in arguments.url else f"https://{arguments.url}")
        traits = Traits(read_only=True, concurrent_safe=True)
        return Action(f"WebFetch {url[:200]}", lambda: self._fetch(url, arguments, context), traits, Fetches(url))

    async def _fetch(self, url: str, arguments: WebFetch, context: CallContext) -> ToolResult:
        import httpx2

        for _ in range(MAX_REDIRECTS + 1):
            try:
                with anyio.fail_after(TIMEOUT_SECONDS):
                    response, body = await self._get(url, context)
            except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
                cause = str(error) or f"no answer in {TIMEOUT_SECONDS} s"
                raise ToolError(f"Cannot fetch {url[:200]}: {cause}.") from None
            if not (response.is_redirect and "location" in response.headers):
                kind, charset = response.headers.get("content-type", "").lower(), response.charset_encoding
                text = await anyio.to_thread.run_sync(_markdown, body, kind, charset, abandon_on_cancel=True)
                text = _excerpt(text, arguments, is_cut=len(body) >= MAX_BODY_BYTES)
                status = f"[HTTP {response.status_code}]\n" if response.is_error else ""
                return ToolResult(status + text, response.is_error)
            origin, url = urlsplit(url).hostname, _checked(urljoin(url, response.headers["location"]))
            if urlsplit(url).hostname != origin:
                await context.permit(Fetches(url))
        raise ToolError(f"The address redirects more than {MAX_REDIRECTS} times.")

    async def _get(self, url: str, context: CallContext) -> tuple["httpx2.Response", bytes]:
        import httpx2

        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".")
        named = context.session.policy.names_host(host)
        if is_offline(self._environ) and not named:
            raise ToolError(
                f"{host} is refused: ZAGENT_OFFLINE is set, and like a private address it needs the allow rule "
                f"WebFetch(domain:{host})."
            )
        addresses = await self._resolve(host)
        if not named and not all(map(is_public, addresses)):
            raise ToolError(f"{host} is a private address. Only the allow rule WebFetch(domain:{host}) opens it.")
        proxy = proxy_for(url, self._environ) if all(map(is_public, addresses)) else None
        # An IPv4 address first: a name such as localhost often has an IPv6 one that nothing listens on.
        target = url if proxy else httpx2.URL(url).copy_with(host=min(addresses, key=lambda address: ":" in address))
        headers = {
            "Host": parts.netloc,
            "User-Agent": f"zagent-lsp/{__version__}",
            "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
            "Accept-Encoding": "identity",
        }
        client = await anyio.to_thread.run_sync(
            lambda: httpx2.AsyncClient(trust_env=False, proxy=proxy, timeout=TIMEOUT_SECONDS)
        )
        body = bytearray()
        async with client, client.stream("GET", target, headers=headers, extensions={"sni_hostname": host}) as response:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) >= MAX_BODY_BYTES or response.is_redirect:
                    break
        return response, _unpacked(bytes(body[:MAX_BODY_BYTES]), response.headers.get("content-encoding", ""))


def _excerpt(page: str, arguments: WebFetch, *, is_cut: bool) -> str:
    """The part that was asked for. The calling model is the one that answers `prompt`, so it is handed back."""
    if arguments.offset > len(page):
        raise ToolError(f"`offset` is past the end: the page has {len(page):,} characters.")
    end = arguments.offset + MAX_PAGE_CHARACTERS
    text = page[arguments.offset : end]
    if end < len(page):
        text += f"\n[The page is longer. Go on with offset={end}.]"
    elif is_cut:
        text += "\n[The page is longer; the rest is left out.]"
    if arguments.prompt:
        text += f"\n[That is the page itself. Apply your prompt to it: {arguments.prompt[:500]}]"
    return text


def _checked(url: str) -> str:
    """In one spelling, so that the host that is judged is the host that is fetched."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if (
            parts.scheme in ("http", "https")
            and re.fullmatch(r"[\w.:-]+", host)
            and "@" not in parts.netloc
            and len(url) < 4000
        ):
            netloc = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
            return parts._replace(netloc=netloc, fragment="").geturl()
    except ValueError:
        pass
    raise ToolError(f"{url[:200]!r} is not a plain http or https address, without a user name.")


def _unpacked(body: bytes, encoding: str) -> bytes:
    """Some servers compress unasked. The limit holds for what comes out."""
    import zlib

    try:
        return zlib.decompressobj(47).decompress(body, MAX_BODY_BYTES) if encoding in ("gzip", "deflate") else body
    except zlib.error:
        raise ToolError("The page is compressed, and damaged.") from None


def _markdown(body: bytes, kind: str, charset: str | None) -> str:
    mark, encoding = detect_encoding(body)
    if encoding is None or kind.startswith(("image/", "audio/", "video/", "application/pdf")):
        raise ToolError(f"The address gives {kind or 'binary data'}, not a page.")
    try:
        text = body[len(mark) :].decode(encoding if mark else charset or encoding, "replace")
    except LookupError:
        text = body.decode(encoding, "replace")
    if "html" not in kind and not text.lstrip()[:15].lower().startswith(("<!doctype html", "<html")):
        return text
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(text, "html.parser")
    for element in page(["script", "style", "noscript", "svg", "template", "nav", "img"]):
        element.decompose()
    try:
        text = MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()
