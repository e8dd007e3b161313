"""Gives each inline edit a session to run in, and knows which earlier edit a follow-up refines.

Inline sessions hold no conversation. They are there for the review, the undo and the log.
"""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import anyio

from zagent_lsp.agent.session import Session
from zagent_lsp.api.inline import InlineResult
from zagent_lsp.api.review import LineStart, ReviewRange
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.regions import Region
from zagent_lsp.base.text import clean_text, head_and_tail
from zagent_lsp.ports.inline import InlineRequest
from zagent_lsp.workspace.buffer_state import plain_text
from zagent_lsp.workspace.changes.hunks import lines_of
from zagent_lsp.workspace.following import follow
from zagent_lsp.workspace.workspace import Workspace

MAX_SELECTION_CHARACTERS = 100_000
MAX_INSTRUCTION_CHARACTERS = 20_000
MAX_MESSAGE_CHARACTERS = 4000
MAX_AT_ONCE = 8
REMEMBERED_EDITS = 20


class InlineTarget(NamedTuple):
    """The lines that the user wants edited."""

    path: Path
    first: int
    last: int
    """Both are counted from 0, and both are selected."""
    is_cursor: bool


class _PastEdit(NamedTuple):
    """An edit with its follow-ups."""

    session_id: str
    turn_ids: tuple[str, ...]
    path: Path
    region: Region
    instructions: tuple[str, ...]
    original: str


class InlineEdits:
    """One session serves a folder's edits, and another is opened only while that one is busy."""

    def __init__(
        self,
        workspace: Workspace,
        sessions: Mapping[str, Session],
        open_session: Callable[[Path], Awaitable[Session]],
    ) -> None:
        """`open_session` opens an inline session in a folder."""
        self._workspace, self._sessions, self._open_session = workspace, sessions, open_session
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(lambda: anyio.Lock(fast_acquire=True))
        self._past: deque[_PastEdit] = deque(maxlen=REMEMBERED_EDITS)
        self._running = 0

    async def edit(
        self, target: InlineTarget, instruction: str, *, follow_up: str | None = None, model: str | None = None
    ) -> InlineResult:
        """Raises `UserError` for an edit that cannot start."""
        if not (instruction := clean_text(instruction).strip()):
            raise BadArgument("The instruction is empty.")
        if len(instruction) > MAX_INSTRUCTION_CHARACTERS:
            raise BadArgument(f"An instruction has at most {MAX_INSTRUCTION_CHARACTERS:,} characters. Use the chat.")
        if self._running >= MAX_AT_ONCE:
            raise UserError(f"{MAX_AT_ONCE} inline edits are running. Wait for one, or cancel it.")
        self._running += 1
        try:
            request = InlineRequest(target.path, await self._selection(target), instruction, model)
            return await self._run(*await self._as_follow_up(request, follow_up, is_cursor=target.is_cursor))
        finally:
            self._running -= 1

    async def _selection(self, target: InlineTarget) -> Region:
        """A buffer's text is taken before anything is awaited, because the user types on."""
        real, editor = real_path(target.path), self._workspace.editor
        if buffer := editor and editor.buffer(real):
            text = plain_text(buffer.text)
        elif (content := await self._workspace.read(real, target.path.name)) and not content.is_binary:
            text = content.plain
        else:
            raise UserError(f"{target.path} {'is not a text file' if content else 'does not exist'}.")
        lines = lines_of(text)
        if not 0 <= target.first <= len(lines):
            raise BadArgument(f"{target.path.name} has no line {target.first + 1:,}.")
        selection = Region(lines, target.first, min(target.last + 1, len(lines)))
        if len(selection.text) > MAX_SELECTION_CHARACTERS:
            raise UserError(f"A selection has at most {MAX_SELECTION_CHARACTERS:,} characters. Select less.")
        return selection

    async def _as_follow_up(
        self, request: InlineRequest, turn_id: str | None, *, is_cursor: bool
    ) -> tuple[InlineRequest, _PastEdit | None]:
        """It refines the edit that `turn_id` names, or else an unreviewed one that the selection touches."""
        selection, path = request.selection, real_path(request.path)
        known = [past for past in reversed(self._past) if past.path == path and past.session_id in self._sessions]
        named = next((past for past in known if turn_id in past.turn_ids), None)
        if (past := named or await self._unreviewed_in(selection, known)) is None:
            return request, None
        if named or is_cursor:
            selection = follow(past.region, selection.lines)
        return request._replace(selection=selection, earlier=past.instructions, original=past.original), past

    async def _unreviewed_in(self, selection: Region, known: list[_PastEdit]) -> _PastEdit | None:
        for past in known:
            region = follow(past.region, selection.lines)
            if not _overlap(region.start, region.end, selection) or past.session_id not in self._sessions:
                continue
            files = await self._sessions[past.session_id].review()
            hunks = (hunk for file in files if Path(file.path) == past.path for hunk in file.hunks)
            if any(hunk.turn_id in past.turn_ids for hunk in hunks):
                return past
        return None

    async def _run(self, request: InlineRequest, past: _PastEdit | None) -> InlineResult:
        session = (past and self._sessions.get(past.session_id)) or await self._idle_session(request.path)
        async with self._locks[session.id]:
            ended, outcome = await session.edit_inline(request)
        landed = outcome.landed
        if landed or ended.status == "completed":
            if past and past in self._past:
                self._past.remove(past)
            self._past.append(
                _PastEdit(
                    session.id,
                    (*(past.turn_ids if past else ()), ended.turn_id),
                    real_path(request.path),
                    landed or request.selection,
                    (*request.earlier, request.instruction),
                    past.original if past else request.selection.text,
                )
            )
        message = head_and_tail(ended.error.message if ended.error else outcome.message, MAX_MESSAGE_CHARACTERS)
        where = ReviewRange(LineStart(landed.start, 0), LineStart(landed.end, 0)) if landed else None
        return InlineResult(session.id, ended.turn_id, ended.status, bool(landed), where, message or None, ended.error)

    async def _idle_session(self, path: Path) -> Session:
        folder = self._folder_of(path)
        inline = (session for session in self._sessions.values() if session.is_inline and session.cwd == folder)
        idle = next((session for session in inline if not self._locks[session.id].locked()), None)
        return idle or await self._open_session(folder)

    def _folder_of(self, path: Path) -> Path:
        """The editor's folder that holds the file, so that its settings and instructions apply."""
        roots = self._workspace.roots
        holding = [root for root in roots if real_path(path).is_relative_to(real_path(root))]
        return max(holding, key=lambda root: len(root.parts), default=roots[0] if roots else Path.cwd())


def _overlap(start: int, end: int, selection: Region) -> bool:
    return start < selection.end and selection.start < end
