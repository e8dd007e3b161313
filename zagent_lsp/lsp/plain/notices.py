"""Our diagnostics: faults in our own kinds of file, and questions for an editor that has no other way to ask."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types

from zagent_lsp.app.checking import check_file
from zagent_lsp.config.places import Places
from zagent_lsp.lsp.approvals import Question, summary
from zagent_lsp.lsp.mends import MendedProtocol
from zagent_lsp.lsp.mirror import Mirror, path_of
from zagent_lsp.lsp.plain import chat_text
from zagent_lsp.lsp.protocol import Position, Range
from zagent_lsp.ports.editor import Buffer, BufferEvent

SOURCE = "zagent"
ERROR, WARNING, INFORMATION = 1, 2, 3


class Notices:
    def __init__(
        self,
        client: MendedProtocol,
        mirror: Mirror,
        places: Places,
        questions: Callable[[], Iterable[Question]],
        chat_path: Callable[[str], Path | None],
    ) -> None:
        self.working: tuple[Buffer, int] | None = None
        """The file that the user was last seen in, and the line."""
        self._client, self._mirror, self._places = client, mirror, places
        self._questions, self._chat_path = questions, chat_path
        self._faults: dict[Buffer, list[dict[str, Any]]] = {}
        self._published: dict[str, list[dict[str, Any]]] = {}
        mirror.watch(self._notice)
        for buffer in list(mirror.by_uri.values()):
            self._notice("opened", buffer)

    def see(self, buffer: Buffer | None, line: int) -> None:
        if buffer and not chat_text.is_chat(buffer.path):
            moved, self.working = self.working is None or self.working[0] is not buffer, (buffer, line)
            if moved:
                self.refresh()

    def refresh(self) -> None:
        wanted = {buffer.uri: list(faults) for buffer, faults in self._faults.items()}
        for question in (each for each in self._questions() if each.as_diagnostic):
            message = f"{summary(question.request)} Answer with a code action."
            for buffer, line in self._places_for(question):
                wanted.setdefault(buffer.uri, []).append(
                    self._diagnostic(buffer, line, WARNING, message) | {"code": question.request.request_id}
                )
        for uri in wanted.keys() | self._published.keys():
            if wanted.get(uri, []) != self._published.get(uri, []):
                self._client.tell(
                    types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, {"uri": uri, "diagnostics": wanted.get(uri, [])}
                )
        self._published = wanted

    def _places_for(self, question: Question) -> Sequence[tuple[Buffer, int]]:
        places = [self.working] if self.working else []
        path = self._chat_path(question.request.session_id)
        if chat := path and self._mirror.at(path):
            heading = chat_text.input_heading(chat.text)
            places.append((chat, chat.text.count("\n", 0, heading.start() if heading else len(chat.text.rstrip()))))
        return places

    def _notice(self, event: BufferEvent, buffer: Buffer) -> None:
        if event == "closed":
            self._faults.pop(buffer, None)
            if self.working and self.working[0] is buffer:
                others = (each for each in reversed(self._mirror.by_uri.values()) if not chat_text.is_chat(each.path))
                self.working = next(((each, 0) for each in others), None)
        elif event == "opened" or buffer in self._faults:
            problems = check_file(path_of(buffer.uri) or buffer.path, buffer.text, self._places)
            if problems is not None:
                self._faults[buffer] = [
                    self._diagnostic(buffer, (each.line or 1) - 1, INFORMATION if each.minor else ERROR, each.message)
                    for each in problems[:200]
                ]
            if event == "opened":
                self.see(buffer, 0)
        elif not chat_text.is_chat(buffer.path):
            return
        self.refresh()

    def _diagnostic(self, buffer: Buffer, line: int, severity: int, message: str) -> dict[str, Any]:
        line = max(0, min(line, buffer.text.count("\n")))
        whole = Range(Position(line, 0), Position(line, self._mirror.width(self._mirror.line(buffer, line))))
        return {
            "range": whole,
            "severity": severity,
            "source": SOURCE,
            "message": message[:1].upper() + message[1:] if severity != WARNING else message,
        }
