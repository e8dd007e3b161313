"""Draws a tool call, or a question about one, as ACP's kinds, locations and content."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from acp import schema

from zagent_lsp.api.transcript import FileDiff, QuestionItem, SubagentRun, Subject, ToolItem
from zagent_lsp.api.wording import fenced, inline_code
from zagent_lsp.frontends.acp.client import Client, text_block
from zagent_lsp.frontends.escaping import visible

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)

KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "delete": "delete",
    "move": "move",
    "execute": "execute",
    "fetch": "fetch",
    "agent": "think",
    "todo": "think",
    "plan": "switch_mode",
}
STATUSES: dict[str, schema.ToolCallStatus] = {
    "running": "in_progress",
    "done": "completed",
    "error": "failed",
    "denied": "failed",
}
LIVE_OUTPUT_CHARACTERS = 4000
"""An update replaces all of a call's content, so only the tail of a running command's output is sent."""
MARKUP = re.compile(r"[<\[*]|__|~~|```")
MAX_TITLE_CHARACTERS = 80
BETWEEN_HUNKS = "⋯"
NO_NEWLINE = "\\ No newline at end of file"


def describe_call(item: ToolItem, client: Client) -> schema.ToolCall:
    # Clients label a call of this kind themselves, and show its title as the command.
    title = item.subject.text if item.subject and item.tool_kind == "execute" else item.title
    terminal: list[Content] = [schema.TerminalToolCallContent(terminal_id=item.tool_call_id)]
    return schema.ToolCall(
        tool_call_id=item.tool_call_id,
        title=visible(title),
        name=item.name,
        kind=KINDS.get(item.tool_kind, "other"),
        status=STATUSES[item.status],
        content=terminal if has_terminal(item, client) else list(_content(item, title, client)),
        locations=[schema.ToolCallLocation(path=place.path, line=place.line) for place in item.locations],
        raw_input=item.input,
    )


def has_terminal(item: ToolItem, client: Client) -> bool:
    return client.shows_terminals and item.tool_kind == "execute"


def _content(item: ToolItem, title: str, client: Client) -> Iterator[Content]:
    if item.subject and not _fits_in(title, item.subject):
        yield _subject(item.subject)
    for run in item.subagents:
        yield schema.ToolCallContentSession(session_id=run.task_id) if client.shows_subagents else _steps(run)
    yield from _diffs(item.diffs)
    if item.text.strip() and not (item.diffs and item.status == "done" and item.tool_kind != "execute"):
        output = item.text[-LIVE_OUTPUT_CHARACTERS:] if item.status == "running" else item.text
        yield markdown(output if item.tool_kind == "agent" else fenced(output))


def question_content(question: QuestionItem, title: str) -> list[Content]:
    """All that the user is asked to allow, and why."""
    content = list(_diffs(question.diffs))
    if question.subject and not _fits_in(title, question.subject):
        content.append(_subject(question.subject))
    if question.text:
        content.append(markdown(as_markdown(question.text)))
    if question.rules:
        content.append(markdown("Allowing it for longer covers:\n" + fenced("\n".join(question.rules))))
    return content


def markdown(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(visible(text)))


def as_markdown(plain: str) -> str:
    """Clients render all text. Text that could hide a part of itself that way, or load a picture, is fenced."""
    return fenced(plain) if MARKUP.search(plain) else plain


def diff_sides(unified: str) -> tuple[str, str] | None:
    """The old and the new text of all hunks, with their context. None if the diff has no hunk, or was shortened."""
    old: list[str] = []
    new: list[str] = []
    lines = unified.removesuffix("\n").split("\n")[2:]
    for index, (line, following) in enumerate(zip_longest(lines, lines[1:])):
        if line == NO_NEWLINE or (line.startswith("@@") and index == 0):
            continue
        if line.startswith("@@"):
            line = f" {BETWEEN_HUNKS}"
        if not line.startswith((" ", "-", "+")):
            return None
        text = line[1:] if following == NO_NEWLINE else f"{line[1:]}\n"
        if line[0] != "+":
            old.append(text)
        if line[0] != "-":
            new.append(text)
    return ("".join(old), "".join(new)) if old or new else None


def _diffs(diffs: Sequence[FileDiff]) -> Iterator[Content]:
    """One block for each file, since some clients show only the first. Zed does not name a block's file."""
    for diff in diffs:
        if len(diffs) > 1 and diff.name:
            yield markdown(f"{inline_code(diff.name)}, {diff.change}")
        if diff.path and (sides := diff_sides(diff.unified)):
            old_text = None if diff.change == "created" else sides[0]
            yield schema.FileEditToolCallContent(path=diff.path, old_text=old_text, new_text=sides[1])
        else:
            yield markdown(fenced(diff.unified, "diff"))


def _fits_in(title: str, subject: Subject) -> bool:
    """Whether the title shows all of it. A client may cut a title that is long or has several lines."""
    return subject.text in title and len(title) <= MAX_TITLE_CHARACTERS and "\n" not in title


def _subject(subject: Subject) -> schema.ContentToolCallContent:
    return markdown(subject.text if subject.language == "markdown" else fenced(subject.text, subject.language))


def _steps(run: SubagentRun) -> schema.ContentToolCallContent:
    lines = [f"{run.name}: {run.description} ({run.status})"]
    lines += (f"  {step.title} ({step.status})" for step in run.steps)
    lines += (f"  Message: {message}" for message in run.messages)
    # The report of one in the foreground is the call's own result.
    report = f"\n\n{run.report}" if run.background and run.report else ""
    return markdown(fenced("\n".join(lines)) + report)
