"""The `zagent/` requests. Each turns protocol values into a call on a session, and nothing more."""

import base64
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from zagent_lsp.app.application import App
from zagent_lsp.events.payloads import CompactionResult, TurnCompleted
from zagent_lsp.lsp import protocol as p
from zagent_lsp.lsp.mirror import path_of
from zagent_lsp.lsp.progress import Progress
from zagent_lsp.messages import BadArgument
from zagent_lsp.ports.reports import AttachedFile, AttachedText, Attachment
from zagent_lsp.workspace.presenting import image_of, is_image

MOST_ATTACHMENTS = 100
LONGEST_ATTACHED_TEXT = 1_000_000


def selected_lines(where: p.Range | None) -> tuple[int, int] | None:
    """Counted from 1. A selection that ends at the start of a line does not hold that line."""
    if where is None or where.start == where.end:
        return None
    first, last = sorted((where.start, where.end), key=lambda each: (each.line, each.character))
    return max(0, first.line) + 1, max(0, first.line, last.line - (last.character == 0)) + 1


def attachment_of(given: p.AttachmentParams) -> Attachment:
    if given.data is not None:
        try:
            data = base64.b64decode(given.data)
        except ValueError:
            data = b""
        if not is_image(data):
            raise BadArgument("An attachment's `data` must be a PNG, JPEG, GIF or WebP image in base64.")
        return image_of(data, given.name or "The image")
    if given.text is not None:
        if len(given.text) > LONGEST_ATTACHED_TEXT:
            raise BadArgument(
                f"An attached text has at most {LONGEST_ATTACHED_TEXT:,} characters. Attach it as a file."
            )
        return AttachedText(given.name or given.path or given.uri or "text", given.text)
    path = Path(given.path) if given.path and "\0" not in given.path else None
    if given.uri:
        path = path_of(given.uri)
    if path is None:
        raise BadArgument("An attachment needs a file `uri`, a `path`, a `text` or an image's `data`.")
    return AttachedFile(path, selected_lines(given.range))


class Methods:
    def __init__(self, app: App, progress: Progress) -> None:
        self._app, self._progress = app, progress
        session = app.session
        self.handlers: dict[str, Callable[[Any], Awaitable[Any]]] = {
            "zagent/session/new": self._new,
            "zagent/session/resume": self._resume,
            "zagent/session/list": lambda given: app.list_sessions(given.cursor),
            "zagent/session/history": self._history,
            "zagent/session/configure": lambda given: session(given.session_id).configure(given.model, given.mode),
            "zagent/session/context": lambda given: session(given.session_id).context(),
            "zagent/session/compact": self._compact,
            "zagent/session/rewind": lambda given: session(given.session_id).rewind(
                given.turn_id, given.scope, dry_run=given.dry_run
            ),
            "zagent/session/fork": self._fork,
            "zagent/session/close": lambda given: app.close_session(given.session_id),
            "zagent/session/commands": self._commands,
            "zagent/session/files": self._files,
            "zagent/model/list": self._models,
            "zagent/turn/run": self._run,
            "zagent/turn/steer": self._steer,
            "zagent/turn/withdraw": self._withdraw,
            "zagent/turn/cancel": self._cancel,
            "zagent/turn/undo": lambda given: session(given.session_id).undo(given.turn_id, dry_run=given.dry_run),
            "zagent/turn/changes": self._changes,
        }

    async def _new(self, given: p.NewParams) -> p.SessionRef:
        cwd = (path_of(given.cwd) or Path(given.cwd)) if given.cwd else None
        return p.SessionRef((await self._app.new_session(cwd, given.model, given.mode)).id)

    async def _resume(self, given: p.SessionRef) -> p.SessionRef:
        return p.SessionRef((await self._app.resume_session(given.session_id)).id)

    async def _fork(self, given: p.ForkParams) -> p.SessionRef:
        return p.SessionRef((await self._app.fork_session(given.session_id, given.turn_id)).id)

    async def _history(self, given: p.HistoryParams) -> p.HistoryResult:
        entries, cursor = await self._app.history(given.session_id, given.cursor)
        return p.HistoryResult(tuple(entries), cursor)

    async def _compact(self, given: p.CompactParams) -> CompactionResult:
        session = self._app.session(given.session_id)
        with self._progress.offering(session.id, given.work_done_token):
            result = await session.compact(given.instructions)
        await self._progress.flush()
        return result

    async def _commands(self, given: p.SessionRef) -> p.CommandsResult:
        return p.CommandsResult(tuple(await self._app.session(given.session_id).commands()))

    async def _files(self, given: p.FindFilesParams) -> p.FindFilesResult:
        return p.FindFilesResult(tuple(await self._app.session(given.session_id).core.files.find(given.query)))

    async def _models(self, given: p.ModelsParams) -> p.ModelsResult:
        shared = self._app.shared
        settings = shared.configuration(shared.project(self._app.home)).settings
        return p.ModelsResult(await shared.providers.listed(given.source, settings))

    async def _changes(self, given: p.TurnRef) -> p.ChangesResult:
        return p.ChangesResult(tuple(await self._app.session(given.session_id).changes(given.turn_id)))

    async def _run(self, given: p.RunParams) -> TurnCompleted:
        if len(given.attachments or ()) > MOST_ATTACHMENTS:
            raise BadArgument(f"A prompt takes at most {MOST_ATTACHMENTS} attachments.")
        attachments = [attachment_of(each) for each in given.attachments or ()]
        turn = self._app.session(given.session_id).start_turn(given.text, attachments)
        try:
            await turn.result()
        except anyio.get_cancelled_exc_class():
            turn.cancel()
        with anyio.CancelScope(shield=True):
            result = await turn.result()
            await self._progress.flush()
        return result

    async def _steer(self, given: p.SteerParams) -> object:
        return self._app.session(given.session_id).steer(given.text, given.expected_turn_id, interrupt=given.interrupt)

    async def _withdraw(self, given: p.WithdrawParams) -> p.WithdrawResult:
        return p.WithdrawResult(self._app.session(given.session_id).withdraw(given.pending_input_id))

    async def _cancel(self, given: p.SessionRef) -> None:
        self._app.session(given.session_id).cancel()
