"""What a code action or a code lens can offer. Each offer is one of the `zagent.*` commands, with its arguments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from zagent_lsp.base.value import Value
from zagent_lsp.frontends.lsp.approvals import Question, choices
from zagent_lsp.frontends.lsp.plain import markdown
from zagent_lsp.frontends.lsp.plain.authorship import Author
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.ports.editor import Buffer

COMMENT = re.compile(r"""(?:#|//|--|;|%|[/(]\*|^[ \t]*(?:\*|["'](?= )))[ \t]*zagent:(.*)""")
COMMENT_END = re.compile(r"(?:\*/\}?|-->|\*\)|-\}|#\})$")
LONGEST_LINE = 2000
MOST_DIAGNOSTICS, MESSAGE_CHARACTERS, TITLE_CHARACTERS = 20, 500, 80
LINES_AROUND_FAULT, LINES_BEFORE_COMMENT, LINES_AFTER_COMMENT = 5, 10, 40


class Offer(Value):
    title: str
    command: str
    arguments: tuple[object, ...]


class Reported(Value):
    """A diagnostic, perhaps of another server."""

    range: Range
    message: Any = ""
    source: str | None = None


def answers(questions: Iterable[Question]) -> Iterator[Offer]:
    for request in (each.request for each in questions):
        subject = markdown.visible(" ".join(request.title.split()))
        if len(subject) > TITLE_CHARACTERS:
            subject = f"{subject[:TITLE_CHARACTERS]}…"
        yield Offer(f"Allow: {subject}", "zagent.allow", (request.request_id,))
        yield Offer(f"Deny: {subject}", "zagent.deny", (request.request_id,))
        if "allowAlways" in choices(request).values():
            yield Offer(f"Always allow: {subject}", "zagent.allow", (request.request_id, "allowAlways"))


def send(chat: Buffer) -> Offer:
    return Offer("Send", "zagent.send", (chat.uri,))


def stop(session_id: str) -> Offer:
    return Offer("Stop the turn", "zagent.cancel", (session_id,))


def undo(author: Author) -> Offer:
    return Offer("zagent: Undo that turn", "zagent.undo", (author.session_id, author.turn_id))


def for_selection(buffer: Buffer, where: Range) -> Iterator[Offer]:
    yield Offer("zagent: Explain this", "zagent.ask", ("Explain this code.", buffer.uri, where))
    tests = "Write tests for this code, and run them."
    yield Offer("zagent: Write tests for this", "zagent.ask", (tests, buffer.uri, where))
    yield Offer("zagent: Add to the chat", "zagent.attach", (buffer.uri, where))


def for_diagnostics(buffer: Buffer, diagnostics: Sequence[Reported]) -> Offer:
    diagnostics = diagnostics[:MOST_DIAGNOSTICS]
    listed = (
        f"- line {each.range.start.line + 1}: {' '.join(str(each.message).split())[:MESSAGE_CHARACTERS]}"
        for each in diagnostics
    )
    prompt = "\n".join([f"Fix these diagnostics in {buffer.path.name}:", *listed])
    first = min(each.range.start.line for each in diagnostics) - LINES_AROUND_FAULT
    last = max(each.range.end.line for each in diagnostics) + LINES_AROUND_FAULT
    return Offer("zagent: Fix these diagnostics", "zagent.ask", (prompt, buffer.uri, _lines(buffer, first, last)))


def for_comment(buffer: Buffer, number: int, line: str) -> Offer | None:
    """None unless the line has a comment such as `# zagent: add a docstring`."""
    found = COMMENT.search(line[:LONGEST_LINE])
    if not (found and (task := COMMENT_END.sub("", found[1].strip()).strip())):
        return None
    prompt = f"Do what the `zagent:` comment at line {number + 1} asks, then remove the comment: {task}"
    around = _lines(buffer, number - LINES_BEFORE_COMMENT, number + LINES_AFTER_COMMENT)
    return Offer("Run with zagent", "zagent.ask", (prompt, buffer.uri, around))


def _lines(buffer: Buffer, first: int, last: int) -> Range:
    count = buffer.text.count("\n") + (not buffer.text.endswith("\n"))
    return Range(Position(max(0, first), 0), Position(min(last + 1, count), 0))
