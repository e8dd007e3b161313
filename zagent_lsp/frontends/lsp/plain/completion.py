"""Completes `/commands` and `@files` in a chat file."""

import re
from typing import Any

from lsprotocol import types

from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.plain import chat_text
from zagent_lsp.frontends.lsp.plain.chats import Chats
from zagent_lsp.frontends.lsp.protocol import Position, Range

COMMAND = re.compile(r"\s*(/[\w:.-]*)")
FILE = re.compile(r"(?<![\w@])(@[^\s@]*)$")


async def complete(documents: DocumentStore, chats: Chats, params: types.CompletionParams) -> dict[str, Any] | None:
    buffer, cursor = documents.find(params.text_document.uri), Position(params.position.line, params.position.character)
    if buffer is None or not chat_text.is_chat(buffer.path):
        return None
    start, end = documents.span(buffer, Range(Position(cursor.line, 0), cursor))
    before = buffer.text[start:end]
    if (typed := COMMAND.fullmatch(before) or FILE.search(before)) is None:
        return None
    session, is_file = await chats.session(chats.at(buffer.path)), typed.re is FILE
    if is_file:
        mentions = (await session.complete_mention(typed[1][1:])).values()
        details = {mention: "" for mention in mentions if mention}
    else:
        commands = await session.commands()
        details = {f"/{command.name}": f"{command.argument_hint} {command.description}".strip() for command in commands}
    replaced = Range(Position(cursor.line, documents.width(before[: typed.start(1)])), cursor)
    items = [
        {
            "label": label,
            "detail": detail,
            "kind": types.CompletionItemKind.File if is_file else types.CompletionItemKind.Function,
            # Files match anywhere in their path, and Neovim would drop those that do not start with what was typed.
            "filterText": f"{typed[1]} {label}" if is_file and not label.startswith(typed[1]) else label,
            "sortText": f"{index:04}",
            "textEdit": {"range": replaced, "newText": label},
        }
        for index, (label, detail) in enumerate(details.items())
    ]
    return {"isIncomplete": is_file, "items": items}
