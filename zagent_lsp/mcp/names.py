"""The names of MCP tools: the alias that a model is given, and the plain names that users write in rules and hooks."""

import hashlib
import re

MAX_NAME_CHARACTERS = 64
MAX_SERVER_CHARACTERS = 24
ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


def server_alias(name: str) -> str:
    return _legal(name, MAX_SERVER_CHARACTERS, plain="__" not in name and not name.endswith("_"))


def alias_prefix(server: str) -> str:
    """What the aliases of all the server's tools begin with."""
    return f"mcp__{server_alias(server)}__"


def tool_alias(server: str, tool: str) -> str:
    """A name that every provider takes. It depends on the two names alone, so stored rules keep their meaning."""
    prefix = alias_prefix(server)
    return prefix + _legal(tool, MAX_NAME_CHARACTERS - len(prefix), plain=True)


def plain_names(*parts: str) -> tuple[str, ...]:
    """A server, or a server's tool, as Claude Code names it, and then with the characters that it replaces."""
    written = "__".join(["mcp", *parts])
    return tuple(dict.fromkeys([ILLEGAL.sub("_", written), written]))


def _legal(name: str, longest: int, *, plain: bool) -> str:
    if plain and 0 < len(name) <= longest and not ILLEGAL.search(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[: longest - 7].strip('_')}_{digest}".lstrip("_")
