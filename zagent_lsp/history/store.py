"""Where logs live: `sessions/PROJECT/ID.jsonl`, with the session's own files and its subagents' logs in `ID/`.

Every method blocks on the disk. Listing reads only the start of the logs on the page, however large they are.
"""

import os
import re
import shutil
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.api.sessions import SessionPage, SessionSummary
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.ids import new_id, timestamp
from zagent_lsp.config.app_dirs import AppDirs, project_key
from zagent_lsp.config.identity import has_identity, identity_of, is_same_folder, storage_key
from zagent_lsp.history.entries import (
    FORMAT_VERSION,
    CommandEntry,
    ContextEntry,
    Entry,
    FactEntry,
    Header,
    NoteEntry,
    NoticeEntry,
    SettingsEntry,
    SetupEntry,
    UserEntry,
)
from zagent_lsp.history.history import History
from zagent_lsp.history.log import Contents, Log, decode_line, read_log
from zagent_lsp.history.titles import is_slash_command, opening_of, title_of

PAGE_SIZE = 200
TITLE_SEARCH_BYTES = 8 << 20
MAX_HEADER_BYTES = 1 << 16
MAX_HEADERS_READ = 5
"""In one directory. Those of an earlier release all name the same folder, but one may be damaged."""
UNUSED_SECONDS = 3 * 86_400
"""How long a session with no turn stays on disk, so that an editor that reloads gets its mode and model back."""
BEFORE_FIRST_TURN = (SettingsEntry, SetupEntry, ContextEntry, NoteEntry, NoticeEntry, FactEntry)
INLINE_PREFIX = "inl"
CONTENTS_FOLDER, RAW_CONTENTS_FOLDER = "contents", "snapshots"
"""In a session's folder: the file contents for undo, and those that the first release stored uncompressed."""


class _LogFile(NamedTuple):
    """A log as a directory listing shows it. These sort by age."""

    modified_ns: int
    session_id: str
    path: str


def is_inline(session_id: str) -> bool:
    """Whether the session holds inline edits, and so is no chat."""
    return session_id.startswith(INLINE_PREFIX)


def session_folder(log_path: Path) -> Path:
    return log_path.with_suffix("")


class Store:
    """Creates, opens, lists and deletes session logs."""

    def __init__(self, dirs: AppDirs) -> None:
        self.root = dirs.data / "sessions"
        self._listing: list[_LogFile] = []
        """Oldest first, as of the first page, so that a session that changes meanwhile is not skipped."""

    def create(self, cwd: Path, *, entries: Sequence[Entry] = (), forked_from: Path | None = None) -> History:
        path = self._new_path(cwd, "ses")
        history = _create(path, cwd, entries, forked_from=forked_from.stem if forked_from else None)
        if forked_from and session_folder(forked_from).is_dir():
            skipped = shutil.ignore_patterns("*.jsonl", "*.lock")
            shutil.copytree(session_folder(forked_from), session_folder(path), ignore=skipped, copy_function=_share)
        return history

    def create_inline(self, cwd: Path) -> History:
        return _create(self._new_path(cwd, INLINE_PREFIX), cwd)

    def create_child(self, folder: Path, cwd: Path, parent_id: str) -> History:
        return _create(folder / f"{new_id('sub')}.jsonl", cwd, parent_id=parent_id)

    def open(self, session_id: str, cwd: Path) -> tuple[History, Contents]:
        """`cwd` stands in for the folder of a log that has lost its header."""
        path = self.find(session_id)
        file = Log(path)
        try:
            contents = read_log(path)
            if contents.header is None:
                header = Header(FORMAT_VERSION, session_id, str(cwd), timestamp())
                file.append(header)
                contents = contents._replace(header=header)
            return History(file, contents.entries), contents
        except BaseException:
            file.close()
            raise

    def find(self, session_id: str) -> Path:
        if re.fullmatch(r"[\w-]{1,80}", session_id, re.ASCII):
            for pattern in (f"*/{session_id}.jsonl", f"*/*/{session_id}.jsonl"):
                for path in self.root.glob(pattern):
                    return path
        raise BadArgument(f"Unknown session {session_id[:80]!r}. `zagent-lsp sessions` lists the ones in this folder.")

    def folder_of(self, session_id: str) -> Path | None:
        """Where the session began. None if its log is gone or has lost its header."""
        with suppress(BadArgument):
            return _folder_of(str(self.find(session_id)))
        return None

    def delete(self, session_id: str) -> None:
        _delete(self.find(session_id))

    def delete_unused(self, cwd: Path) -> None:
        """Deletes the old sessions of that folder that never had a turn, unless a window holds them."""
        self._delete_old(cwd, UNUSED_SECONDS, lambda log: _is_unused(log.path))

    def delete_old_inline(self, cwd: Path, days: float) -> None:
        """No list shows inline sessions, so nobody else would delete them."""
        self._delete_old(cwd, days * 86_400, lambda log: is_inline(log.session_id))

    def page(
        self, folders: Sequence[Path] | None, cursor: str | None = None, open_ids: Collection[str] = ()
    ) -> SessionPage:
        """The sessions that began in `folders` under any of their names (None: anywhere), newest first.

        One that never had a turn is left out unless it is open.
        """
        stamp, _, name = (cursor or "").partition(":")
        if cursor and not stamp.isdecimal():
            raise BadArgument("That cursor did not come from this list. Ask again without one.")
        if not cursor or not self._listing:
            self._listing = self._newest_first(folders)[::-1]
        found = self._listing
        end = bisect_left(found, (int(stamp[:30]), name)) if cursor else len(found)
        logs = (log for log in reversed(found[:end]) if log.session_id in open_ids or not _is_unused(log.path))
        shown = list(islice(logs, PAGE_SIZE))
        next_cursor = f"{shown[-1].modified_ns}:{shown[-1].session_id}" if next(logs, None) else None
        return SessionPage(tuple(_summary(*log) for log in shown), next_cursor)

    def latest(self, cwd: Path) -> str | None:
        """The newest session of `cwd` in which anything was said. Not another worktree's: it would go on there."""
        for _, name, path in self._newest_first([cwd]):
            began_in = _folder_of(path) or cwd
            if (is_same_folder(began_in, cwd) or not os.path.isdir(began_in)) and not _is_blank(_opening(path)):
                return name
        return None

    def folders_by_key(self) -> dict[str, Path]:
        """The folder that each directory of logs is named after, where its logs tell."""
        found = {}
        for project in self.root.glob("*"):
            folders = (_folder_of(path) for _, _, path in islice(_logs_in(project), MAX_HEADERS_READ))
            if folder := next((named for named in folders if named and project_key(named) == project.name), None):
                found[project.name] = folder
        return found

    def _new_path(self, cwd: Path, prefix: str) -> Path:
        return self.root / storage_key(cwd) / f"{new_id(prefix)}.jsonl"

    def _delete_old(self, cwd: Path, seconds: float, may_delete: Callable[[_LogFile], bool]) -> None:
        oldest = (time.time() - seconds) * 1e9
        for log in list(_logs_in(self.root / storage_key(cwd))):
            if log.modified_ns < oldest and may_delete(log):
                with suppress(UserError, OSError):
                    _delete(Path(log.path))

    def _newest_first(self, folders: Sequence[Path] | None) -> list[_LogFile]:
        projects = self.root.glob("*") if folders is None else (self.root / key for key in self._keys_of(folders))
        logs = (log for project in projects for log in _logs_in(project))
        return sorted((log for log in logs if not is_inline(log.session_id)), reverse=True)

    def _keys_of(self, folders: Sequence[Path]) -> set[str]:
        identities = set(map(identity_of, set(folders)))
        keys = set(map(project_key, [*identities, *folders]))
        for key, folder in self.folders_by_key().items():
            if any(has_identity(folder, identity) for identity in identities):
                keys.add(key)
        return keys


def is_copy(log_path: Path | str) -> bool:
    header = _header_of(str(log_path))
    return bool(header and header.forked_from)


def _delete(path: Path) -> None:
    with Log(path):
        shutil.rmtree(session_folder(path), ignore_errors=True)
    path.unlink()
    path.with_suffix(".lock").unlink(missing_ok=True)


def _share(source: str, target: str) -> None:
    """A stored content never changes, so a fork gets a hard link to it where the file system has them."""
    if Path(source).parent.name in (CONTENTS_FOLDER, RAW_CONTENTS_FOLDER):
        with suppress(OSError):
            os.link(source, target)
            return
    # A content may expire while it is being copied.
    with suppress(FileNotFoundError):
        shutil.copy2(source, target)


def _create(
    path: Path,
    cwd: Path,
    entries: Sequence[Entry] = (),
    *,
    parent_id: str | None = None,
    forked_from: str | None = None,
) -> History:
    file = Log(path)
    try:
        file.append(Header(FORMAT_VERSION, path.stem, str(cwd), timestamp(), parent_id, forked_from))
        for entry in entries:
            file.append(entry)
    except BaseException:
        file.close()
        raise
    return History(file, entries)


def _logs_in(project: Path) -> Iterator[_LogFile]:
    with suppress(OSError), os.scandir(project) as listing:
        for file in listing:
            if file.name.endswith(".jsonl"):
                with suppress(OSError):
                    yield _LogFile(file.stat().st_mtime_ns, file.name.removesuffix(".jsonl"), file.path)


def _header_of(path: str) -> Header | None:
    with suppress(OSError), open(path, "rb") as file:
        if isinstance(header := decode_line(file.readline(MAX_HEADER_BYTES)), Header):
            return header
    return None


def _folder_of(path: str) -> Path | None:
    header = _header_of(path)
    return Path(header.cwd) if header and "\0" not in header.cwd else None


def _first_lines(path: str) -> Iterator[bytes]:
    with suppress(OSError), open(path, "rb") as file:
        while file.tell() < TITLE_SEARCH_BYTES and (line := file.readline(TITLE_SEARCH_BYTES)):
            yield line


def _is_unused(path: str) -> bool:
    """Whether the log is whole and shows no turn. In doubt, it is not."""
    size = 0
    for line in _first_lines(path):
        record = decode_line(line)
        if not (isinstance(record, Header) or (isinstance(record, BEFORE_FIRST_TURN) and record.turn_id is None)):
            return False
        size += len(line)
    return 0 < size < TITLE_SEARCH_BYTES


def _opening(path: str) -> UserEntry | CommandEntry | None:
    lines = (line for line in _first_lines(path) if b'"user"' in line[:20] or b'"command"' in line[:20])
    return opening_of(map(decode_line, lines))


def _is_blank(opening: UserEntry | CommandEntry | None) -> bool:
    """Slash commands alone make no conversation. A prompt that could not be sent does."""
    return opening is None or is_slash_command(opening)


def _summary(stamp: int, name: str, path: str) -> SessionSummary:
    opening = _opening(path)
    title = title_of(opening.text if opening else "", is_copy=is_copy(path))
    # The search gives up in a large log, which may well hold a prompt further on.
    with suppress(OSError):
        if _is_blank(opening) and os.path.getsize(path) < TITLE_SEARCH_BYTES:
            return SessionSummary(name, title, timestamp(stamp / 1e9), blank=True)
    return SessionSummary(name, title, timestamp(stamp / 1e9))
