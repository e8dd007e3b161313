"""MCP resources as mentions: `@server:scheme://path` in a prompt attaches what the server holds at that URI."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import anyio.to_thread

from zagent_lsp.api.attachments import MENTION
from zagent_lsp.api.events import Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.mcp.names import alias_prefix
from zagent_lsp.mcp.results import content_of
from zagent_lsp.mcp.server import Server
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.session import SessionHandle

MAX_MENTIONS = 20
MAX_COMPLETIONS = 20
READ_SECONDS = 30
URI = re.compile(r"[A-Za-z][\w+.-]*:.+")
SENTENCE_MARKS = ".,;:!?)]'"


def offered_resources(servers: Sequence[Server], session: SessionHandle) -> Iterator[tuple[str, Any]]:
    """Each listed resource that may be attached, with what follows the `@` in its mention."""
    for server in servers:
        if not _is_denied(server, session):
            yield from ((f"{server.setting.name}:{resource.uri}", resource) for resource in server.resources)


def complete_resources(query: str, servers: Sequence[Server], session: SessionHandle) -> list[str]:
    """Those whose mention or name holds `query`, the mentions that start with it first."""
    wanted = query.lower()
    offered = offered_resources(servers, session)
    names = [name for name, resource in offered if wanted in f"{name} {resource.name}".lower()]
    return sorted(names, key=lambda name: not name.lower().startswith(wanted))[:MAX_COMPLETIONS]


async def attach_resources(text: str, servers: Sequence[Server], session: SessionHandle) -> list[Note]:
    """They are read at the same time. One that cannot be read earns a warning, and the prompt goes on without it."""
    mentions = list(dict.fromkeys(_mentions(text, servers)))
    if len(mentions) > MAX_MENTIONS:
        session.publish(Warned(f"Only the first {MAX_MENTIONS} of {len(mentions)} MCP resources are attached."))
    notes: dict[int, Note] = {}

    async def attach(index: int, server: Server, uri: str) -> None:
        notes[index] = await _note(server, uri, session)

    async with anyio.create_task_group() as group:
        for index, (server, uri) in enumerate(mentions[:MAX_MENTIONS]):
            group.start_soon(attach, index, server, uri)
    return [notes[index] for index in sorted(notes)]


def _mentions(text: str, servers: Sequence[Server]) -> Iterator[tuple[Server, str]]:
    for quoted, bare in MENTION.findall(text) if servers else ():
        for server in servers:
            name, prefix = quoted or bare, f"{server.setting.name}:"
            if name.startswith(prefix) and URI.fullmatch(uri := name.removeprefix(prefix)):
                is_whole = quoted or any(str(resource.uri) == uri for resource in server.resources)
                yield server, uri if is_whole else uri.rstrip(SENTENCE_MARKS)


async def _note(server: Server, uri: str, session: SessionHandle) -> Note:
    name = f"{server.setting.name}:{uri}"
    try:
        _check_rules(server, uri, session)
        result = await server.request("resource", lambda client: client.read_resource(uri), READ_SECONDS)
    except UserError as error:
        session.publish(Warned(message := f"{name} is not attached. {error}"))
        return Note(f"attached: {name}", message, "editor")
    text, images = await anyio.to_thread.run_sync(partial(content_of, result.contents, images=session.accepts_images))
    return Note(f"attached: {name}", text or "[It is empty.]", "editor", images)


def _check_rules(server: Server, uri: str, session: SessionHandle) -> None:
    """A server that serves local files must not be a way round the rules for reading them."""
    from urllib.request import url2pathname

    if _is_denied(server, session):
        raise UserError("A deny rule covers that server.")
    if uri.lower().startswith("file:"):
        try:
            path = session.cwd / Path(url2pathname(urlsplit(uri).path))
            is_readable = session.policy.reads.visibility(path, chosen=[path]).shows_text
        except (OSError, ValueError):
            is_readable = False
        if not is_readable:
            raise UserError("Reading that file needs permission. Mention it by its path instead.")


def _is_denied(server: Server, session: SessionHandle) -> bool:
    return session.policy.hides(alias_prefix(server.setting.name))
