"""What a code action or a code lens can offer. Each offer is one of the `zagent.*` commands, with its arguments."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from zagent_lsp.api.transcript import RunningTask
from zagent_lsp.base.value import Value
from zagent_lsp.frontends.escaping import strictly_visible
from zagent_lsp.frontends.lsp.plain.authorship import Author
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.ports.editor import Buffer

COMMENT = re.compile(r"""(?:#|//|--|;|%|[/(]\*|^[ \t]*(?:\*|["'](?= )))[ \t]*zagent:(.*)""")
COMMENT_END = re.compile(r"(?:\*/\}?|-->|\*\)|-\}|#\})$")
MAX_LINE_CHARACTERS = 2000
MAX_DIAGNOSTICS, MESSAGE_CHARACTERS, TITLE_CHARACTERS = 20, 500, 90
LINES_AROUND_DIAGNOSTIC, LINES_BEFORE_COMMENT, LINES_AFTER_COMMENT = 5, 10, 40


class ActionOffer(Value):
    title: str
    command: str
    arguments: tuple[object, ...]


class ClientDiagnostic(Value):
    """A diagnostic, perhaps of another server."""

    range: Range
    message: Any = ""
    source: str | None = None
    code: Any = None

    @property
    def summary(self) -> str:
        return " ".join(str(self.message).split())[:MESSAGE_CHARACTERS]


def send(chat: Buffer) -> ActionOffer:
    return ActionOffer("Send", "zagent.send", (chat.uri,))


def stop(session_id: str) -> ActionOffer:
    return ActionOffer("Stop the turn", "zagent.cancel", (session_id,))


def retry(session_id: str) -> ActionOffer:
    return ActionOffer("Retry the failed turn", "zagent.retry", (session_id,))


def stop_task(session_id: str, task: RunningTask) -> ActionOffer:
    return ActionOffer(menu_title(f"Stop task: {task.description}"), "zagent.cancel", (session_id, task.task_id))


def new_chat() -> ActionOffer:
    return ActionOffer("New chat", "zagent.chat", ("new",))


def open_chat(session_id: str, title: str, label: str) -> ActionOffer:
    return ActionOffer(
        menu_title(f"Open chat: {title}" + (f" ({label})" if label else "")), "zagent.chat", (session_id,)
    )


def undo(author: Author) -> ActionOffer:
    return ActionOffer("zagent: Undo that turn", "zagent.undo", (author.session_id, author.turn_id))


def for_selection(buffer: Buffer, where: Range) -> Iterator[ActionOffer]:
    yield ActionOffer("zagent: Explain this", "zagent.ask", ("Explain this code.", buffer.uri, where))
    tests = "Write tests for this code, and run them."
    yield ActionOffer("zagent: Write tests for this", "zagent.ask", (tests, buffer.uri, where))
    yield ActionOffer("zagent: Add to the chat", "zagent.attach", (buffer.uri, where))


def for_diagnostics(buffer: Buffer, diagnostics: Sequence[ClientDiagnostic]) -> ActionOffer:
    diagnostics = diagnostics[:MAX_DIAGNOSTICS]
    listed = (f"- line {diagnostic.range.start.line + 1}: {diagnostic.summary}" for diagnostic in diagnostics)
    prompt = "\n".join([f"Fix these diagnostics in {buffer.path.name}:", *listed])
    first = min(diagnostic.range.start.line for diagnostic in diagnostics) - LINES_AROUND_DIAGNOSTIC
    last = max(diagnostic.range.end.line for diagnostic in diagnostics) + LINES_AROUND_DIAGNOSTIC
    return ActionOffer("zagent: Fix these diagnostics", "zagent.ask", (prompt, buffer.uri, _lines(buffer, first, last)))


def task_in(line: str) -> str:
    """Empty unless the line has a comment such as `# zagent: add a docstring`."""
    found = COMMENT.search(line[:MAX_LINE_CHARACTERS])
    return COMMENT_END.sub("", found[1].strip()).strip() if found else ""


def for_comment(buffer: Buffer, number: int, line: str) -> ActionOffer | None:
    if not (task := task_in(line)):
        return None
    prompt = f"Do what the `zagent:` comment at line {number + 1} asks, then remove the comment: {task}"
    around = _lines(buffer, number - LINES_BEFORE_COMMENT, number + LINES_AFTER_COMMENT)
    return ActionOffer("Run with zagent", "zagent.ask", (prompt, buffer.uri, around))


def menu_title(text: str) -> str:
    line = strictly_visible(" ".join(text.split()))
    return f"{line[:TITLE_CHARACTERS]}…" if len(line) > TITLE_CHARACTERS else line


def _lines(buffer: Buffer, first: int, last: int) -> Range:
    count = buffer.text.count("\n") + (not buffer.text.endswith("\n"))
    return Range(Position(max(0, first), 0), Position(min(last + 1, count), 0))
