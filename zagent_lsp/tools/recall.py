"""Recall: any entry of the log by its id, and a search over all of them. The index is built at the first search."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar

import anyio
import anyio.to_thread
import msgspec
from msgspec import Meta

from zagent_lsp.base.search import Index, excerpt
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import UNLISTED, Action, Arguments, CallContext, Tool, ToolError, ToolResult, TypedTool

DEFAULT_HITS = 8
EXCERPT_CHARACTERS = 300


class Recall(Arguments):
    entry_id: str = ""
    query: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=0, le=100), UNLISTED] = 0
    """How many hits of a search."""

    aliases: ClassVar = {"id": "entry_id", "max_results": "limit"}


def _describe(entry: Entry) -> tuple[str, str]:
    """What kind of entry it is, and its text. Recall's own traffic has none, or it would crowd out what it found."""
    match entry:
        case log.UserEntry():
            return "user", entry.text
        case log.NoteEntry():
            return entry.name, entry.text
        case log.AssistantEntry():
            calls = (
                f"{call.name} {_readable(call.arguments)}" for call in entry.message.tool_calls if call.name != "Recall"
            )
            return "assistant", "\n".join([entry.message.text, *calls]).strip()
        case log.ResultEntry() if entry.tool_name != "Recall":
            return f"result of {entry.title or entry.tool_name}", entry.text
        case log.CompactEntry():
            return "summary", entry.summary
        case _:
            return "", ""


def _readable(arguments: str) -> str:
    """Escapes would hide Chinese, and a word after `\\n`, from a search."""
    try:
        fields = msgspec.json.decode(arguments, type=dict).items()
        return "\n".join(
            f"{key}: {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
            for key, value in fields
        )
    except (msgspec.MsgspecError, RecursionError):
        return arguments


class RecallTools(Extension):
    """Offers Recall, and keeps its search index."""

    def __init__(self, entries: Callable[[], Sequence[Entry]]) -> None:
        self._entries = entries
        self._index: Index | None = None
        self._indexed: dict[str, Entry] = {}
        self._lock = anyio.Lock()
        about = "Bring back a masked or summarised part of this conversation by entry_id, or search all of it by query."
        self._tool = TypedTool("Recall", about, Recall, self._plan)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,)

    def _plan(self, arguments: Recall, context: CallContext) -> Action:
        if not (arguments.entry_id or arguments.query.strip()):
            raise ToolError("Give an entry_id, such as e12, or a query.")
        if arguments.entry_id and arguments.limit:
            raise ToolError("`limit` counts the hits of a query. Leave it out to get an entry.")

        async def run() -> ToolResult:
            return (
                self._fetch(arguments, context.result_limit)
                if arguments.entry_id
                else await self._search(arguments.query, arguments.offset, arguments.limit or DEFAULT_HITS)
            )

        return Action(f"Recall {(arguments.entry_id or arguments.query)[:100]}", run)

    def _fetch(self, arguments: Recall, limit: int) -> ToolResult:
        wanted = "e" + arguments.entry_id.strip("[] ").removeprefix("e")
        entry = next((entry for entry in self._entries() if entry.id == wanted), None)
        text = entry.text if isinstance(entry, log.ResultEntry) else _describe(entry)[1] if entry else ""
        if not text:
            raise ToolError(f"There is no text in an entry {arguments.entry_id[:40]!r}. Search with a query instead.")
        start = arguments.offset
        if arguments.query and not start:
            start = max(0, text.lower().find(arguments.query.lower()) - limit // 10)
        part = text[start : start + limit].encode()[: max(200, limit - 200)].decode(errors="ignore")
        end = start + len(part)
        if end < len(text):
            part += f"\n[Characters {start:,}-{end:,} of {len(text):,}. Go on with offset={end}.]"
        return ToolResult(part, images=getattr(entry, "images", ()))

    async def _search(self, query: str, offset: int, limit: int) -> ToolResult:
        def search(new: Sequence[Entry]) -> list[str]:
            self._index = self._index or Index()
            self._index.add((entry.id, text) for entry in new if (text := _describe(entry)[1]))
            self._indexed |= {entry.id: entry for entry in new}
            keys = self._index.search(query, min(offset, len(self._indexed)) + limit)[offset:]
            found = ((key, *_describe(self._indexed[key])) for key in keys)
            return [f"[{key}] {kind}: {excerpt(text, query, EXCERPT_CHARACTERS)}" for key, kind, text in found]

        async with self._lock:
            new = [entry for entry in self._entries() if entry.id not in self._indexed]
            lines = await anyio.to_thread.run_sync(search, new)
        return ToolResult("\n".join(lines) or "Nothing in this conversation matches. Try other words.")
