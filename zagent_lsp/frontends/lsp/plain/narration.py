"""Writes a transcript as the Markdown of a chat file, which only ever grows at its end.

Items are written one after the other, so each result stands under its own call. Only a question does not wait its turn.
Each block starts with the blank line that parts it from the one before.
"""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from msgspec.structs import replace

from zagent_lsp.api import transcript as t
from zagent_lsp.api.diffs import join_diffs
from zagent_lsp.api.wording import duration, todo_line
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.frontends.lsp.plain import command_output, markdown
from zagent_lsp.frontends.lsp.plain.chat_text import AGENT, YOU, Bookmark

GAP = "\n\n"
RESULT_LINES, RESULT_COLUMNS, DIFF_CHARACTERS = 12, 300, 20_000
ENDINGS = {"blocked": "Blocked. ", "failed": "The turn failed. "}
RETRY_HINT = "\nThe code action Retry takes it up again."


class Narrator:
    """Turns changes of the transcript into the text to add. `bookmark` says how far that text reaches."""

    def __init__(self, status: t.Status) -> None:
        self.bookmark = Bookmark()
        self._status = status
        self._waiting: dict[str, t.Item] = {}
        """The items that are not yet written in full, in the order that they came."""
        self._remarks: list[str] = []
        """These follow the waiting items."""
        self._stream: markdown.Stream | None = None
        self._has_begun_reply = False
        self._asked_call_ids: set[str | None] = set()
        """The calls whose diffs a question has shown."""
        self._repeats_title = False
        self._is_command = False
        self._subagent_news: set[tuple[str, int]] = set()

    def catch_up(self, items: Sequence[t.Item], bookmark: Bookmark | None, written: str) -> str:
        """What follows the bookmark. With none, the file is taken to be up to date. `written` is its text."""
        settled = [item for item in items if not isinstance(item, t.QuestionItem)]
        self.bookmark = bookmark or Bookmark(settled[-1].id if settled else "")
        self._waiting = {item.id: item for item in _items_after(settled, self.bookmark.done_id)}
        if isinstance(partial := self._waiting.get(self.bookmark.partial_id), t.TextItem):
            self._stream = markdown.Stream()
            self._has_begun_reply = bool(self._stream.feed(partial.text[: self.bookmark.length]))
        questions = (item for item in items if isinstance(item, t.QuestionItem) and item.id not in written)
        return self._write_waiting() + "".join(map(self._ask, questions))

    def narrate(self, changes: Iterable[t.Change]) -> str:
        return "".join(map(self._take, changes)) + self._write_waiting()

    def remark(self, text: str) -> str:
        self._remarks.append(_remark(text))
        return self._write_waiting()

    def _take(self, change: t.Change) -> str:
        """Notes the change, and returns what cannot wait."""
        match change:
            case t.AddItem(item=t.QuestionItem() as question):
                return self._write_waiting() + self._ask(question)
            case t.UpdateItem(item=t.QuestionItem(outcome=str(outcome))):
                return self._end_reply() + _remark(outcome)
            case t.AddItem(item=t.ContextItem() | t.ReasoningItem()):
                pass
            case t.AddItem(item=item) | t.ResetItems(items=[*_, item]):
                self._waiting[item.id] = item
            case t.UpdateItem(item=item):
                if item.id in self._waiting:
                    self._waiting[item.id] = item
                if isinstance(item, t.ToolItem):
                    self._remarks += self._news_of(item.subagents)
            case t.AppendText() if (growing := self._waiting.get(change.id)) and _is_streamed(growing):
                self._waiting[change.id] = replace(growing, text=growing.text + change.text)
            case t.RemoveItem() if self._waiting.pop(change.id, None) and change.id == self.bookmark.partial_id:
                self.bookmark = Bookmark(self.bookmark.done_id)
                return self._end_reply() + _remark("The text above is withdrawn.")
            case t.SetStatus(status=status):
                self._remarks += _status_news(self._status, status)
                self._status = status
            case t.ReturnDraft() if change.draft.text:
                self._remarks.append(_remark("Your message was not sent. It is back in your draft."))
            case _:
                pass
        return ""

    def _write_waiting(self) -> str:
        blocks = []
        for item in list(self._waiting.values()):
            written = self.bookmark.length if item.id == self.bookmark.partial_id else 0
            blocks.append(self._block(item, written))
            if self._is_unfinished(item):
                self.bookmark = Bookmark(self.bookmark.done_id, item.id, _length_of(item, written))
                return "".join(blocks)
            del self._waiting[item.id]
            self.bookmark = Bookmark(item.id)
        remarks, self._remarks = self._remarks, []
        return "".join(blocks + remarks)

    def _is_unfinished(self, item: t.Item) -> bool:
        match item:
            case t.TextItem():
                return item.streaming
            case t.ToolItem():
                return item.status == "running"
            case t.MarkerItem(marker_kind="compaction", tokens_after=None):
                return self._status.compaction is not None
            case _:
                return False

    def _block(self, item: t.Item, written: int) -> str:
        """`written` is how much of a reply is in the file. Of a call it counts the title and the lines of output."""
        match item:
            case t.PromptItem():
                self._is_command = item.text.startswith("/")
                return GAP + GAP.join([YOU, markdown.prose(item.text), AGENT])
            case t.TextItem():
                self._stream = self._stream or markdown.Stream()
                more = self._as_reply(self._stream.feed(item.text[written:]))
                return more if item.streaming else more + self._end_reply()
            case t.ToolItem(by_user=True):
                return command_output.new_output(item, max(0, written - 1))
            case t.ToolItem():
                return self._call(item, has_title=written > 0)
            case t.NoticeItem():
                return _remark(item.text)
            case t.MarkerItem() if item.marker_kind != "microcompaction" and not self._is_unfinished(item):
                is_in_answer = self._is_command and item.turn_id and item.trigger in (None, "manual")
                return "" if is_in_answer else _remark(f"{item.title}.")
            case t.TurnEndItem():
                return _remark(
                    ENDINGS.get(item.status, "")
                    + item.text
                    + (RETRY_HINT if item.status == "failed" and not self._is_command else "")
                )
            case _:
                return ""

    def _as_reply(self, text: str) -> str:
        if text and not self._has_begun_reply:
            self._has_begun_reply = True
            return GAP + text
        return text

    def _end_reply(self) -> str:
        rest = self._as_reply(self._stream.close()) if self._stream else ""
        self._stream, self._has_begun_reply = None, False
        return rest

    def _call(self, call: t.ToolItem, *, has_title: bool) -> str:
        title = f"{GAP}- {markdown.inline_code(call.title)}"
        if call.status == "running":
            return "" if has_title else title
        result = "" if call.diffs and call.tool_call_id in self._asked_call_ids else _result(call)
        needs_title = not has_title or (self._repeats_title and bool(result))
        self._repeats_title = False
        return title + result if needs_title else result

    def _ask(self, question: t.QuestionItem) -> str:
        current = self._waiting.get(self.bookmark.partial_id)
        if isinstance(current, t.ToolItem) and current.tool_call_id != question.tool_call_id:
            self._repeats_title = True
        if question.diffs:
            self._asked_call_ids.update(question.tool_call_ids or [question.tool_call_id])
        return self._end_reply() + (_choices(question) if question.questions else _question(question))

    def _news_of(self, runs: Iterable[t.SubagentRun]) -> Iterator[str]:
        """A subagent in the background goes on after its call is written."""
        for run in runs:
            news = [f"From a subagent: {message}" for message in run.messages]
            if run.background and run.status != "running":
                news.append(f"A subagent ended: {run.status}.")
            for number, text in enumerate(news):
                if (run.task_id, number) not in self._subagent_news:
                    self._subagent_news.add((run.task_id, number))
                    yield _remark(text)


def _is_streamed(item: t.Item) -> bool:
    return isinstance(item, t.TextItem) or (isinstance(item, t.ToolItem) and item.by_user)


def _length_of(item: t.Item, written: int) -> int:
    """How much of an unfinished item is in the file, once its block is written."""
    if isinstance(item, t.TextItem):
        return len(item.text)
    return (
        max(written, 1 + len(command_output.lines_so_far(item))) if isinstance(item, t.ToolItem) and item.by_user else 1
    )


def _items_after(items: Sequence[t.Item], item_id: str) -> Sequence[t.Item]:
    """If that item has been rewound, they start at the rewind."""
    if not item_id:
        return items
    positions = {item.id: position for position, item in enumerate(items)}
    if item_id in positions:
        return items[positions[item_id] + 1 :]
    rewinds = [positions[item.id] for item in items if isinstance(item, t.MarkerItem) and item.marker_kind == "rewind"]
    return items[rewinds[-1] :] if rewinds else ()


def _status_news(old: t.Status, new: t.Status) -> Iterator[str]:
    if new.retry and new.retry != old.retry:
        yield _remark(f"Retry {new.retry.attempt} in {duration(new.retry.delay_ms / 1000)}: {new.retry.message}")
    for task in old.tasks:
        if task not in new.tasks:
            yield _remark(f"The background task {markdown.inline_code(task.description)} has ended.")
    if new.todos and new.todos != old.todos:
        yield GAP + markdown.escaped("\n".join(f"- {todo_line(todo)}" for todo in new.todos))


def _remark(text: str) -> str:
    return GAP + markdown.quote(text) if text.strip() else ""


def _result(call: t.ToolItem) -> str:
    if call.diffs:
        return GAP + markdown.code(head_and_tail(join_diffs(call.diffs), DIFF_CHARACTERS), "diff")
    if call.tool_kind == "ask" and call.status == "done":
        return _remark(call.text)
    if not call.text.strip() or (call.status == "done" and call.tool_kind != "execute"):
        return ""
    lines = call.text.rstrip().split("\n")
    cut = ["[earlier lines left out]"] if len(lines) > RESULT_LINES else []
    return GAP + markdown.code("\n".join([*cut, *(line[:RESULT_COLUMNS] for line in lines[-RESULT_LINES:])]))


def _choices(question: t.QuestionItem) -> str:
    blocks = [f"### Question {question.id}"]
    for asked in question.questions:
        several = " (one or more)" if asked.multi_select else ""
        blocks.append(markdown.prose(": ".join(filter(None, [asked.header, asked.question])) + several))
        lines = []
        for number, option in enumerate(asked.options, 1):
            lines.append(markdown.escaped(" — ".join(filter(None, [f"{number}. {option.label}", option.description]))))
            if option.preview:
                lines.append(indent(markdown.code(option.preview), "   "))
        blocks.append("\n".join(lines))
    order = ", one question at a time" if len(question.questions) > 1 else ""
    blocks.append(f"Send a number or your own words, or pick with a code action{order}.")
    return GAP + GAP.join(filter(None, blocks))


def _question(question: t.QuestionItem) -> str:
    """With all of the command or the diff, however long."""
    blocks = [f"### Permission {question.id}", markdown.prose(question.text or question.title)]
    if question.diffs:
        blocks.append(markdown.code(join_diffs(question.diffs), "diff"))
    elif question.subject:
        blocks.append(markdown.code(question.subject.text, question.subject.language))
    covered = ", ".join(map(markdown.inline_code, question.rules))
    always = next((option for option in question.options if option.decision == "allowAlways"), None)
    if always is None:
        blocks.append(f"Risk: {question.risk}.")
    else:
        meaning = f"covers {covered}" if covered else f"means “{always.label}”"
        blocks.append(f"Risk: {question.risk}. “Always allow” {meaning}.")
    if question.can_exclude:
        blocks.append("Code actions can leave out single files.")
    elif question.question_kind == "plan":
        blocks.append("The code action “Edit the plan” opens it as a file.")
    return GAP + GAP.join(blocks)
