"""Turns a session's transcript into `session/update` notifications.

A transcript can change any item, but ACP can only add to a message. So this remembers what the client was sent.
"""

from collections.abc import Iterable

from acp import schema
from msgspec.structs import replace

from zagent_lsp.api import transcript as t
from zagent_lsp.api.events import CompactFailed
from zagent_lsp.base.ids import new_id
from zagent_lsp.frontends.acp import terminals
from zagent_lsp.frontends.acp.calls import as_markdown, describe_call, has_terminal
from zagent_lsp.frontends.acp.client import Client, Update, text_block
from zagent_lsp.frontends.acp.prompts import blocks_of
from zagent_lsp.frontends.acp.subagents import SubagentUpdates

LABELS = {"info": "", "warning": "**Warning:**", "error": "**Error:**"}
CALL_FIELDS = ("title", "status", "content", "locations", "raw_input")


class Updates:
    """What one session shows in the client."""

    def __init__(self, client: Client, session_id: str) -> None:
        self._client, self._session_id = client, session_id
        self.forget()

    def forget(self) -> None:
        """The client starts afresh, as when it loads the session."""
        self.subagents = SubagentUpdates(self._client, self._session_id)
        self._items: dict[str, t.TextItem | t.ReasoningItem | t.ToolItem] = {}
        """As they were last sent."""
        self._calls: dict[str, schema.ToolCall] = {}
        self._wire_ids: dict[str, str] = {}
        """The id under which the client knows a message or a compaction, by its item's id."""
        self._status: t.Status | None = None
        self._compaction_id: str | None = None
        """Of the compaction that the client shows as running."""
        self._follows_message = False

    def replay(self, items: Iterable[t.Item]) -> None:
        """A notice of ACP's is for news, so past ones are sent as messages."""
        for item in items:
            match item:
                case t.PromptItem():
                    for block in blocks_of(item):
                        self._send(schema.UserMessageChunk(content=block, message_id=item.id))
                    self._follows_message = False
                case t.NoticeItem():
                    self._say(item.text, LABELS[item.level])
                case t.MarkerItem(marker_kind="compaction") if not self._client.shows_compaction:
                    self._say(f"{item.title}.")
                case t.TurnEndItem() if item.text:
                    self._say(item.text)
                case _:
                    self._show(item)

    def apply(self, changes: Iterable[t.Change]) -> None:
        for change in changes:
            match change:
                case t.AddItem() | t.UpdateItem():
                    self._show(change.item)
                case t.AppendText() if item := self._items.get(change.id):
                    self._show(replace(item, text=item.text + change.text))
                case t.RemoveItem():
                    self._items.pop(change.id, None)
                    self._wire_ids.pop(change.id, None)
                case t.SetStatus():
                    self.show_status(change.status)
                case _:
                    # The client keeps what a rewind took back, and its own copy of each prompt.
                    pass

    def show_status(self, status: t.Status) -> None:
        before, self._status = self._status, status
        if status.todos != (before.todos if before else ()):
            entries = [
                schema.PlanEntry(content=todo.content, priority="medium", status=todo.status) for todo in status.todos
            ]
            self._send(schema.AgentPlanUpdate(entries=entries))
        if status.context and (before is None or (status.context, status.usage) != (before.context, before.usage)):
            cost = None if status.usage.cost is None else schema.Cost(amount=status.usage.cost, currency="USD")
            self._send(schema.UsageUpdate(used=status.context.tokens, size=status.context.window, cost=cost))
        if status.retry and status.retry != (before and before.retry):
            self.notify("warning", status.activity)
        if status.compaction and not (before and before.compaction) and self._client.shows_compaction:
            self._compaction_id = status.compaction.compaction_id
            self._show_compaction(self._compaction_id, "in_progress")

    def end_compaction(self, failure: CompactFailed | None) -> None:
        """For one that ends with no marker in the transcript: it failed, was stopped, or had nothing to do."""
        if compaction_id := self._compaction_id:
            self._compaction_id = None
            error = failure.reason if failure and failure.state == "failed" else None
            self._show_compaction(compaction_id, "failed" if error else "cancelled", error=error)

    def notify(self, level: t.NoticeLevel, text: str) -> None:
        if self._client.shows_notices:
            title, _, rest = text.strip().partition("\n")
            self._send(schema.SessionUpdateNotice(severity=level, title=title, description=rest or None))
        else:
            self._say(text, LABELS[level])

    def call(self, call_id: str | None) -> schema.ToolCall | None:
        return self._calls.get(call_id or "")

    def start_call(self, call: schema.ToolCall) -> None:
        self._send(schema.ToolCallStart(**dict(call)))
        self._follows_message = False

    def redraw_call(self, call_id: str, fields: Iterable[str] = CALL_FIELDS) -> None:
        values = {name: getattr(self._calls[call_id], name) for name in fields}
        self._send(schema.ToolCallProgress(tool_call_id=call_id, **values))

    def _show(self, item: t.Item) -> None:
        match item:
            case t.TextItem() | t.ReasoningItem():
                self._show_text(item)
            case t.ToolItem():
                self._show_call(item)
            case t.NoticeItem():
                self.notify(item.level, item.text)
            case t.MarkerItem(marker_kind="compaction"):
                self._show_summary(item)
            case t.PromptItem():
                self._follows_message = False
            case t.TurnEndItem():
                self._end_turn(item)
            case t.MarkerItem() | t.ContextItem() | t.QuestionItem():
                pass

    def _show_text(self, item: t.TextItem | t.ReasoningItem) -> None:
        sent = self._items[item.id].text if item.id in self._items else ""
        is_longer = item.text != sent and item.text.startswith(sent)
        self._items[item.id] = item if is_longer else replace(item, text=sent)
        if not is_longer:
            return
        text, message_id = item.text[len(sent) :], self._wire_ids.setdefault(item.id, new_id("message"))
        if isinstance(item, t.ReasoningItem):
            self._send(schema.AgentThoughtChunk(content=text_block(text), message_id=message_id))
            self._follows_message = False
        elif sent:
            self._send(schema.AgentMessageChunk(content=text_block(text), message_id=message_id))
        else:
            self._start_message(text, message_id)

    def _say(self, plain: str, label: str = "") -> None:
        text = as_markdown(plain)
        text = (label + (" " if text == plain else "\n") + text).lstrip()
        is_streaming = any(isinstance(item, t.TextItem) and item.streaming for item in self._items.values())
        self._start_message(f"{text}\n\n" if is_streaming else text, new_id("message"))

    def _start_message(self, text: str, message_id: str) -> None:
        """Many clients join all chunks in a row, whatever their ids."""
        gap = "\n\n" if self._follows_message else ""
        self._send(schema.AgentMessageChunk(content=text_block(gap + text), message_id=message_id))
        self._follows_message = True

    def _show_call(self, item: t.ToolItem) -> None:
        before, shown = self._items.get(item.id), self.call(item.tool_call_id)
        call = self._calls[item.tool_call_id] = describe_call(item, self._client)
        self._items[item.id], in_terminal = item, has_terminal(item, self._client)
        if self._client.shows_subagents:
            self.subagents.show(item)
        if shown is None:
            self.start_call(call.model_copy(update={"field_meta": terminals.opening(item)}) if in_terminal else call)
        if in_terminal and (meta := terminals.progress(before if isinstance(before, t.ToolItem) else None, item)):
            self._send(schema.ToolCallProgress(tool_call_id=item.tool_call_id, field_meta=meta))
        if shown and (changed := [name for name in CALL_FIELDS if getattr(call, name) != getattr(shown, name)]):
            self.redraw_call(item.tool_call_id, changed)

    def _show_summary(self, marker: t.MarkerItem) -> None:
        """The marker comes twice: first as it is logged, and then with its figures."""
        if not self._client.shows_compaction:
            if marker.tokens_after is not None and marker.trigger != "manual":
                self.notify("info", f"{marker.title}.")
        elif marker.id not in self._wire_ids:
            self._wire_ids[marker.id], self._compaction_id = self._compaction_id or marker.id, None
            self._show_compaction(self._wire_ids[marker.id], "completed", summary=marker.text)

    def _show_compaction(self, compaction_id: str, status: str, summary: str = "", error: str | None = None) -> None:
        update = schema.SessionUpdateCompactionUpdate(compaction_id=compaction_id, status=status)
        if summary:
            update.summary = [text_block(summary)]
        if error:
            update.error = error
        self._send(update)

    def _end_turn(self, end: t.TurnEndItem) -> None:
        """A cancel is the user's own doing, and a failure is the prompt's error too."""
        is_running = self._status is not None and self._status.turn_id == end.turn_id
        if is_running and end.status in ("blocked", "limit"):
            self._say(end.text)
        elif is_running and end.status == "failed" and not self._client.shows_errors:
            self._say(end.text, LABELS["error"])

    def _send(self, update: Update) -> None:
        self._client.update(self._session_id, update)
