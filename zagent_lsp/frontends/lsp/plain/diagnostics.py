"""Publishes all our diagnostics, since each notification replaces a file's whole list.

Besides hunks and findings, they are faults in our own kinds of file, notes in a chat file, and waiting questions.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types

from zagent_lsp.app.application import App
from zagent_lsp.config.settings import Problem
from zagent_lsp.frontends.lsp.approvals import Question
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.plain import chat_text
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.editor import Buffer, BufferEvent

SOURCE = "zagent"
ERROR, WARNING, INFORMATION = 1, 2, 3
MAX_PROBLEMS = 200


class DiagnosticPublisher:
    """Publishes our diagnostics, and keeps a question's diagnostic in the file that the user works in."""

    def __init__(
        self,
        client: Connection,
        documents: DocumentStore,
        app: App,
        questions: Callable[[], Iterable[Question]],
        chat_path: Callable[[str], Path | None],
    ) -> None:
        self._cursor: tuple[Buffer, int] | None = None
        """The file that the user was last seen in, and the line."""
        self._client, self._documents, self._app = client, documents, app
        self._questions, self._chat_path = questions, chat_path
        self._problems: dict[Buffer, list[dict[str, Any]]] = {}
        self._published: dict[str, list[dict[str, Any]]] = {}
        self._by_kind: dict[str, dict[str, list[dict[str, Any]]]] = {}
        self._notes: dict[Path, str] = {}
        documents.watch(self._on_buffer_event)
        for buffer in list(documents.by_uri.values()):
            self._on_buffer_event("opened", buffer)

    def note_cursor(self, buffer: Buffer | None, line: int) -> None:
        """A question follows the user from file to file, but keeps its line while they move within one."""
        if buffer is None or chat_text.is_chat(buffer.path):
            return
        has_moved = self._cursor is None or self._cursor[0] is not buffer
        if has_moved or not any(waiting.as_diagnostic for waiting in self._questions()):
            self._cursor = (buffer, line)
        if has_moved:
            self.refresh()

    def show(self, kind: str, by_uri: dict[str, list[dict[str, Any]]]) -> None:
        """Replaces the diagnostics of one kind, such as those for unreviewed hunks."""
        self._by_kind[kind] = by_uri
        self.refresh()

    def show_notes(self, notes: dict[Path, str]) -> None:
        """By chat file, a line to show beside the heading that the user types under."""
        self._notes = notes
        self.refresh()

    def refresh(self) -> None:
        wanted = {buffer.uri: list(problems) for buffer, problems in self._problems.items()}
        for by_uri in self._by_kind.values():
            for uri, given in by_uri.items():
                wanted.setdefault(uri, []).extend(given)
        for path, note in self._notes.items():
            if chat := self._documents.at(path):
                diagnostic = self._diagnostic(chat, chat_text.input_line(chat.text), INFORMATION, note)
                wanted.setdefault(chat.uri, []).append(diagnostic)
        for question in (waiting for waiting in self._questions() if waiting.as_diagnostic):
            for buffer, line in self._places_for(question):
                diagnostic = self._diagnostic(buffer, line, WARNING, question.prompt)
                wanted.setdefault(buffer.uri, []).append(diagnostic | {"code": question.request.request_id})
        for uri in wanted.keys() | self._published.keys():
            if (diagnostics := wanted.get(uri, [])) != self._published.get(uri, []):
                self._client.notify(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, {"uri": uri, "diagnostics": diagnostics})
        self._published = wanted

    def _places_for(self, question: Question) -> Sequence[tuple[Buffer, int]]:
        places = [self._cursor] if self._cursor else []
        path = self._chat_path(question.request.session_id)
        if chat := path and self._documents.at(path):
            places.append((chat, chat_text.input_line(chat.text)))
        return places

    def _on_buffer_event(self, event: BufferEvent, buffer: Buffer) -> None:
        if event == "closed":
            self._forget(buffer)
        elif event == "opened":
            self._check(buffer)
            self.note_cursor(buffer, 0)
        elif buffer in self._problems:
            self._check(buffer)
        elif not chat_text.is_chat(buffer.path):
            return
        self.refresh()

    def _check(self, buffer: Buffer) -> None:
        problems = self._app.check_file(path_of(buffer.uri) or buffer.path, buffer.text)
        if problems is not None:
            self._problems[buffer] = [self._problem_diagnostic(buffer, problem) for problem in problems[:MAX_PROBLEMS]]

    def _forget(self, buffer: Buffer) -> None:
        self._problems.pop(buffer, None)
        if self._cursor and self._cursor[0] is buffer:
            others = (other for other in reversed(self._documents.by_uri.values()) if not chat_text.is_chat(other.path))
            self._cursor = next(((other, 0) for other in others), None)

    def _problem_diagnostic(self, buffer: Buffer, problem: Problem) -> dict[str, Any]:
        return self._diagnostic(
            buffer, (problem.line or 1) - 1, INFORMATION if problem.minor else ERROR, problem.message
        )

    def _diagnostic(self, buffer: Buffer, line: int, severity: int, message: str) -> dict[str, Any]:
        line = max(0, min(line, buffer.text.count("\n")))
        whole = Range(Position(line, 0), Position(line, self._documents.width(self._documents.line(buffer, line))))
        return {"range": whole, "severity": severity, "source": SOURCE, "message": message}
