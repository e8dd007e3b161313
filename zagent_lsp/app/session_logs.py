"""Reads and deletes the logs of past sessions. It opens no session, and loads nothing of the agent."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.api.sessions import SessionSummary
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.history.entries import Entry, Header
from zagent_lsp.history.history import past_steps
from zagent_lsp.history.log import encode_line, read_log
from zagent_lsp.history.store import Store


class SessionLog(NamedTuple):
    header: Header | None
    entries: Sequence[Entry]
    damaged: Sequence[int]
    """The numbers of the lines that were skipped."""

    def json_lines(self) -> Iterator[bytes]:
        if self.header:
            yield encode_line(self.header)
        yield from map(encode_line, self.entries)

    def request_at(self, step: int) -> bytes:
        """The exact body that was sent at that step, counted from 1."""
        from zagent_lsp.providers.render import render_request

        if 0 < step <= len(self.entries):
            for setup, view in islice(past_steps(self.entries), step - 1, None):
                return render_request(setup.profile, view.messages(), setup.tools)
        count = sum(1 for _ in past_steps(self.entries))
        raise UserError(f"There is no step {step}. This session has {count}, counted from 1.")


class SessionLogs:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._store = Store(AppDirs.of(environ))

    def summaries(self, folders: Sequence[Path] | None) -> Iterator[SessionSummary]:
        """Of the sessions that began in `folders`, or with None anywhere. The newest comes first."""
        page = self._store.page(folders)
        yield from page.sessions
        while page.cursor is not None:
            page = self._store.page(folders, page.cursor)
            yield from page.sessions

    def read(self, session_id: str) -> SessionLog:
        return SessionLog(*read_log(self._store.find(session_id)))

    def delete(self, session_id: str) -> None:
        self._store.delete(session_id)
