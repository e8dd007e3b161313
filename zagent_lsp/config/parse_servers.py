"""Parses MCP server definitions, from our `mcp_servers` table or from `.mcp.json`."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from zagent_lsp.config.layer import Layer, unknown
from zagent_lsp.config.settings import McpServerSetting, OAuthSetting, Seconds

TRANSPORTS: dict[str, Literal["stdio", "http", "sse"]] = {
    "stdio": "stdio",
    "http": "http",
    "streamable-http": "http",
    "streamableHttp": "http",
    "sse": "sse",
}
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class _Server(msgspec.Struct):
    type: str | None = None
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float | bool] = {}
    url: str = ""
    headers: dict[str, str] = {}
    timeout: Seconds | None = None
    disabled: bool = False
    oauth: dict[str, Any] = {}


class _OAuth(msgspec.Struct, rename="camel"):
    client_id: str = ""
    client_secret: str = ""
    issuer: str = ""
    callback_port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    scopes: str | list[str] = ""


def parse_servers(layer: Layer, data: Any, table: str, *, needs_type: bool) -> None:
    if not isinstance(data, dict):
        layer.report(f"`{table}` must be a table of servers by name.", table)
        return
    for name, entry in data.items():
        try:
            given = {key: value for key, value in msgspec.convert(entry, dict).items() if value is not None}
            server = msgspec.convert(given, _Server, strict=False)
            transport = _transport(server, needs_type=needs_type)
            oauth = _parse_oauth(layer, name, server.oauth)
        except (msgspec.ValidationError, ValueError) as error:
            layer.report(f"the MCP server `{name}` is left out: {error}.", table, name)
            continue
        for key in entry.keys() - set(_Server.__struct_fields__):
            layer.report(unknown("field", key, _Server.__struct_fields__, f"{name}."), name, key, minor=needs_type)
        if not server.disabled:
            env = {
                key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in server.env.items()
            }
            timeout = server.timeout
            if needs_type and timeout and timeout >= 1000:
                # Claude Code counts this one in milliseconds.
                timeout /= 1000
            parts = (server.command, tuple(map(str, server.args)), env, server.url, server.headers, timeout)
            layer.servers.append(McpServerSetting(name, layer.source, transport, *parts, oauth=oauth))


def _parse_oauth(layer: Layer, server: str, data: Mapping[str, Any]) -> OAuthSetting:
    """Takes Claude Code's `clientId` and our `client_id` alike. Raises `ValueError`."""
    given = {re.sub(r"_(.)", lambda found: found[1].upper(), key): value for key, value in data.items()}
    for key in given.keys() - set(_OAuth.__struct_encode_fields__):
        layer.report(f"`{server}.oauth.{key}` is not supported, and is ignored.", server, key, minor=True)
    try:
        oauth = msgspec.convert(given, _OAuth, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"in its `oauth`: {error}") from None
    if oauth.client_secret and not oauth.issuer:
        raise ValueError("a client secret needs `oauth.issuer`, the URL of the only authorization server that gets it")
    scopes = oauth.scopes.split() if isinstance(oauth.scopes, str) else oauth.scopes
    return OAuthSetting(oauth.client_id, oauth.client_secret, oauth.issuer, oauth.callback_port, tuple(scopes))


def _transport(server: _Server, *, needs_type: bool) -> Literal["stdio", "http", "sse"]:
    if server.type is None and server.url and needs_type:
        raise ValueError('it has a `url` but no `type`; add "type": "http"')
    transport = TRANSPORTS.get(server.type or ("http" if server.url else "stdio"))
    if transport is None:
        raise ValueError(f"the type `{server.type}` is not supported; use stdio, http or sse")
    if not (server.command if transport == "stdio" else server.url):
        raise ValueError(f"it has no `{'command' if transport == 'stdio' else 'url'}`")
    return transport


def expand(server: McpServerSetting, environ: Mapping[str, str], unset: Callable[[str], None]) -> McpServerSetting:
    """`${NAME}` and `${NAME:-default}`. A variable that is not set stays as it is written."""

    def value(found: re.Match[str]) -> str:
        if found[2] is not None:
            return environ.get(found[1]) or found[2]
        if found[1] not in environ:
            unset(found[1])
        return environ.get(found[1], found[0])

    return map_texts(server, lambda text: VARIABLE.sub(value, text))


def map_texts(server: McpServerSetting, filled: Callable[[str], str]) -> McpServerSetting:
    """Applies `filled` to every field in which a variable may stand."""
    return replace(
        server,
        command=filled(server.command),
        args=tuple(map(filled, server.args)),
        env={key: filled(text) for key, text in server.env.items()},
        url=filled(server.url),
        headers={key: filled(text) for key, text in server.headers.items()},
        oauth=replace(
            server.oauth, client_id=filled(server.oauth.client_id), client_secret=filled(server.oauth.client_secret)
        ),
    )
