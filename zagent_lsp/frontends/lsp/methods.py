"""The `zagent/` requests. Each turns protocol values into a call on a session, and nothing more."""

import base64
from pathlib import Path

import anyio

from zagent_lsp.agent.session import Session
from zagent_lsp.api.attachments import MAX_ATTACHED_TEXT_CHARACTERS, MAX_ATTACHMENTS, label_of, mention_of
from zagent_lsp.api.events import CompactionResult, TurnCompleted
from zagent_lsp.api.inline import InlineResult
from zagent_lsp.api.results import (
    AttachedFile,
    AttachedText,
    Attachment,
    Choices,
    ContextReport,
    Steered,
)
from zagent_lsp.api.review import Selection
from zagent_lsp.api.sessions import SessionPage
from zagent_lsp.api.transcript import ItemPage, Sent, Snapshot
from zagent_lsp.base.errors import BadArgument
from zagent_lsp.frontends.lsp import inline
from zagent_lsp.frontends.lsp import protocol as p
from zagent_lsp.frontends.lsp.documents import selected_lines
from zagent_lsp.frontends.lsp.server import Server
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.files import Reverted
from zagent_lsp.workspace.pages import image_of, is_image


def attachments_of(params: p.RunParams, cwd: Path) -> list[Attachment]:
    """A text from a file is labelled with its path below `cwd`."""
    if len(params.attachments or ()) > MAX_ATTACHMENTS:
        raise BadArgument(f"A prompt takes at most {MAX_ATTACHMENTS} attachments.")
    return [_attachment_of(given, cwd) for given in params.attachments or ()]


def _attachment_of(given: p.AttachmentParams, cwd: Path) -> Attachment:
    if given.data is not None:
        try:
            data = base64.b64decode(given.data)
        except ValueError:
            data = b""
        if not is_image(data):
            raise BadArgument("An attachment's `data` must be a PNG, JPEG, GIF or WebP image in base64.")
        return image_of(data, given.name or "The image")
    file = _file_of(given)
    if given.text is not None:
        if len(given.text) > MAX_ATTACHED_TEXT_CHARACTERS:
            raise BadArgument(
                f"An attached text has at most {MAX_ATTACHED_TEXT_CHARACTERS:,} characters. Attach it as a file."
            )
        label = label_of(file.path, cwd, file.lines) if file else given.uri
        return AttachedText(given.name or label or "text", given.text, file.path if file else None)
    if file is None:
        raise BadArgument("An attachment needs a file `uri`, a `path`, a `text` or an image's `data`.")
    return file


def _file_of(given: p.AttachmentParams | p.MentionParams) -> AttachedFile | None:
    path = Path(given.path) if given.path and "\0" not in given.path else None
    if given.uri:
        path = path_of(given.uri)
    if given.lines and not 1 <= given.lines.first <= given.lines.last:
        raise BadArgument("`lines` are counted from 1, and `first` comes before `last`.")
    lines = (given.lines.first, given.lines.last) if given.lines else selected_lines(given.range)
    return AttachedFile(path, lines) if path else None


def _selection(params: p.KeepParams) -> Selection:
    """A file may be named by its uri too."""
    paths = params.paths and tuple(str(path_of(name) or name) for name in params.paths)
    return Selection(params.hunk_ids, paths, params.turn_id)


def register_sessions(server: Server) -> None:
    """Opening, listing and closing sessions."""

    @server.request("zagent/session/new")
    async def new(params: p.NewParams) -> p.SessionRef:
        cwd = (path_of(params.cwd) or Path(params.cwd)) if params.cwd else None
        return p.SessionRef((await server.host.app.new_session(cwd, params.model, params.mode)).id)

    @server.request("zagent/session/resume")
    async def resume(params: p.SessionRef) -> p.SessionRef:
        return p.SessionRef((await server.host.app.resume_session(params.session_id)).id)

    @server.request("zagent/session/fork")
    async def fork(params: p.ForkParams) -> p.SessionRef:
        return p.SessionRef((await server.host.app.fork_session(params.session_id, params.turn_id)).id)

    @server.request("zagent/session/leave")
    async def leave(params: p.SessionRef) -> p.LeaveResult:
        if session := server.host.app.sessions.get(params.session_id):
            server.host.subscriptions.unsubscribe(session)
        return p.LeaveResult(await server.host.app.leave_session(params.session_id))

    @server.request("zagent/session/close")
    async def close(params: p.SessionRef) -> None:
        await server.host.app.close_session(params.session_id)

    @server.request("zagent/session/list")
    async def list_sessions(params: p.ListParams) -> SessionPage:
        return await server.host.app.list_sessions(params.cursor)

    @server.request("zagent/session/history")
    async def history(params: p.HistoryParams) -> p.HistoryResult:
        entries, cursor = await server.host.app.history(params.session_id, params.cursor)
        return p.HistoryResult(tuple(entries), cursor)

    @server.request("zagent/model/list")
    async def list_models(params: p.ModelsParams) -> p.ModelsResult:
        return p.ModelsResult(await server.host.app.list_models(params.source))

    @server.request("zagent/edit/inline")
    async def edit_inline(params: p.InlineParams) -> InlineResult:
        return await inline.edit(server.host.app, server.host.progress, params)

    @server.feature("zagent/editor/focus")
    def focus(params: p.FocusParams) -> None:
        server.host.focus(params)


def register_conversation(server: Server) -> None:
    """What is asked of one open session."""

    def session(session_id: str) -> Session:
        return server.host.app.session(session_id)

    @server.request("zagent/session/subscribe")
    async def subscribe(params: p.SubscribeParams) -> Snapshot:
        target = session(params.session_id)
        server.host.app.set_left(target.id, is_left=False)
        return await server.host.subscriptions.subscribe(target, params)

    @server.request("zagent/session/items")
    async def items(params: p.ItemsParams) -> ItemPage:
        return session(params.session_id).transcript.page_before(params.cursor)

    @server.request("zagent/session/send")
    async def send(params: p.SendParams) -> Sent:
        target = session(params.session_id)
        return await target.send(
            params.text, attachments_of(params, target.cwd), interrupt=params.interrupt, typed=not params.literal
        )

    @server.request("zagent/turn/retry")
    async def retry(params: p.SessionRef) -> Sent:
        return Sent((await session(params.session_id).retry()).id)

    @server.request("zagent/question/answer")
    async def answer(params: p.AnswerParams) -> None:
        server.host.approvals.choose(params, session(params.session_id).cwd)

    @server.request("zagent/session/configure")
    async def configure(params: p.ConfigureParams) -> Choices:
        return await session(params.session_id).configure(params.model, params.mode)

    @server.request("zagent/session/context")
    async def context(params: p.SessionRef) -> ContextReport:
        return await session(params.session_id).context()

    @server.request("zagent/session/compact")
    async def compact(params: p.CompactParams) -> CompactionResult:
        with server.host.progress.offering(params.session_id, params.work_done_token):
            result = await session(params.session_id).compact(params.instructions)
        await server.host.progress.flush()
        return result

    @server.request("zagent/session/rewind")
    async def rewind(params: p.RewindParams) -> Reverted:
        return await session(params.session_id).rewind(params.turn_id, params.scope, dry_run=params.dry_run)

    @server.request("zagent/session/commands")
    async def commands(params: p.SessionRef) -> p.CommandsResult:
        return p.CommandsResult(tuple(await session(params.session_id).commands()))

    @server.request("zagent/session/files")
    async def find_files(params: p.FindFilesParams) -> p.FindFilesResult:
        found = await session(params.session_id).complete_mention(params.query)
        return p.FindFilesResult(tuple(found), tuple(found.values()))

    @server.request("zagent/session/mention")
    async def mention(params: p.MentionParams) -> p.MentionResult:
        cwd = session(params.session_id).cwd
        if (file := _file_of(params)) is None:
            raise BadArgument("A mention needs a file `uri` or a `path`.")
        return p.MentionResult(mention_of(file.path, cwd, file.lines))

    @server.request("zagent/turn/run")
    async def run(params: p.RunParams) -> TurnCompleted:
        attachments = attachments_of(params, server.host.app.home)
        turn = session(params.session_id).start_turn(params.text, attachments)
        try:
            await turn.result()
        except anyio.get_cancelled_exc_class():
            turn.cancel()
        with anyio.CancelScope(shield=True):
            result = await turn.result()
            await server.host.progress.flush()
        return result

    @server.request("zagent/turn/steer")
    async def steer(params: p.SteerParams) -> Steered:
        return session(params.session_id).steer(params.text, params.expected_turn_id, interrupt=params.interrupt)

    @server.request("zagent/turn/withdraw")
    async def withdraw(params: p.WithdrawParams) -> p.WithdrawResult:
        return p.WithdrawResult(session(params.session_id).withdraw(params.pending_input_id))

    @server.request("zagent/turn/cancel")
    async def cancel(params: p.SessionRef) -> None:
        session(params.session_id).cancel()

    @server.request("zagent/task/stop")
    async def stop_task(params: p.StopTaskParams) -> p.StopTaskResult:
        return p.StopTaskResult(await session(params.session_id).stop_task(params.task_id))

    @server.request("zagent/turn/undo")
    async def undo(params: p.UndoParams) -> Reverted:
        return await session(params.session_id).undo(params.turn_id, dry_run=params.dry_run)

    @server.request("zagent/turn/redo")
    async def redo(params: p.RedoParams) -> Reverted:
        return await session(params.session_id).redo(dry_run=params.dry_run)

    @server.request("zagent/turn/changes")
    async def changes(params: p.TurnRef) -> p.ChangesResult:
        return p.ChangesResult(tuple(await session(params.session_id).changes(params.turn_id)))

    @server.request("zagent/review/list")
    async def list_hunks(params: p.SessionRef) -> p.ReviewResult:
        return p.ReviewResult(tuple(await session(params.session_id).review()))

    @server.request("zagent/review/keep")
    async def keep(params: p.KeepParams) -> Reverted:
        return await session(params.session_id).keep(_selection(params))

    @server.request("zagent/review/reject")
    async def reject(params: p.RejectParams) -> Reverted:
        return await session(params.session_id).reject(_selection(params), params.comment)
