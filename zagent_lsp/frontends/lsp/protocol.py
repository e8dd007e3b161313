"""The params and results of every `zagent/` method. `docs/protocol.schema.json` is generated from them."""

from typing import Any, Literal

from zagent_lsp.api.events import CompactionResult, Event, PermissionRequested, TurnCompleted
from zagent_lsp.api.inline import InlineResult
from zagent_lsp.api.results import (
    ChangedFile,
    Choices,
    CommandSummary,
    ContextReport,
    RewindScope,
    Steered,
)
from zagent_lsp.api.review import ReviewFile
from zagent_lsp.api.sessions import SessionActivity, SessionPage
from zagent_lsp.api.transcript import ChoiceAnswer, ItemPage, LineRange, Sent, Snapshot, TranscriptChanged
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.value import Value
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.editor import Capabilities
from zagent_lsp.ports.files import Reverted

PROTOCOL_VERSION = 1


class ClientFeatures(Capabilities):
    """`capabilities.experimental.zagent` of the client."""

    permission: bool = False
    questions: bool = False
    """It draws the questions of every session that it opens from the transcript, so the server need not ask."""


class Position(Value):
    line: int
    character: int


class Range(Value):
    start: Position
    end: Position


class SessionRef(Value):
    session_id: str


class NewParams(Value):
    cwd: str | None = None
    model: str | None = None
    mode: Mode | None = None


class ListParams(Value):
    cursor: str | None = None


class LeaveResult(Value):
    open: bool
    """It stays open, because something of it goes on."""


class StopTaskParams(SessionRef):
    task_id: str


class StopTaskResult(Value):
    stopped: bool
    """False if it was not running."""


class HistoryParams(SessionRef):
    cursor: str | None = None


class HistoryResult(Value):
    entries: tuple[Entry, ...]
    cursor: str | None = None


class ConfigureParams(SessionRef):
    model: str | None = None
    mode: Mode | None = None


class ModelsParams(Value):
    source: str
    """The name of a `[models]` table, or a provider's with a slash after it, such as `ollama/`."""


class ModelsResult(Value):
    models: tuple[str, ...]
    """As that server names them. Empty if it does not answer."""


class CompactParams(SessionRef):
    instructions: str | None = None
    work_done_token: int | str | None = None


class TurnRef(SessionRef):
    turn_id: str


class RewindParams(TurnRef):
    scope: RewindScope
    dry_run: bool = False


class UndoParams(SessionRef):
    turn_id: str | None = None
    """Absent for the last turn whose changes still stand."""
    dry_run: bool = False


class RedoParams(SessionRef):
    dry_run: bool = False


class ReviewResult(Value):
    files: tuple[ReviewFile, ...]


class KeepParams(SessionRef):
    """Selects the hunks with these ids and those of these files. With neither list, all."""

    hunk_ids: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    turn_id: str | None = None
    """Narrows the selection to one turn's hunks."""


class RejectParams(KeepParams):
    comment: str | None = None
    """For the model."""


class InlineParams(Value):
    uri: str
    range: Range
    """It is widened to whole lines."""
    instruction: str
    follow_up: str | None = None
    """The `turnId` of the inline edit to refine. Its lines are then used in place of `range`."""
    model: str | None = None
    work_done_token: int | str | None = None


class ForkParams(SessionRef):
    turn_id: str | None = None
    """The copy ends before this turn."""


class AttachmentParams(Value):
    """A file (`uri` or `path`, with an optional `range`), a text (`text`, `name`) or an image (`data`, `mediaType`)."""

    uri: str | None = None
    path: str | None = None
    range: Range | None = None
    lines: LineRange | None = None
    """In place of `range`."""
    name: str | None = None
    text: str | None = None
    data: str | None = None
    media_type: str | None = None


class RunParams(SessionRef):
    text: str
    attachments: tuple[AttachmentParams, ...] | None = None


class SendParams(RunParams):
    interrupt: bool = False
    """If a turn is running, its present step is stopped first."""
    literal: bool = False
    """The user did not type it, so it is no shell command even if it begins with `!`."""


class SubscribeParams(SessionRef):
    events: tuple[str, ...] | None = None
    """The types of `zagent/event` that the client still wants for this session. Absent for all."""
    skip_events: tuple[str, ...] = ()
    """The types that it does not want."""


class ItemsParams(SessionRef):
    cursor: str


class AnswerParams(SessionRef):
    question_id: str
    option_id: str
    feedback: str | None = None
    exclude: tuple[str, ...] = ()
    """The `path` of each diff to leave out, if the question has `canExclude`."""
    answers: tuple[ChoiceAnswer, ...] = ()
    """For a choice: one for each of its `questions`."""
    plan: str | None = None
    """For a plan: its whole text, as the user has it now."""


class SteerParams(SessionRef):
    text: str
    expected_turn_id: str | None = None
    interrupt: bool = False


class WithdrawParams(SessionRef):
    pending_input_id: str


class WithdrawResult(Value):
    withdrawn: bool


class CommandsResult(Value):
    commands: tuple[CommandSummary, ...]


class ChangesResult(Value):
    files: tuple[ChangedFile, ...]


class FindFilesParams(SessionRef):
    query: str = ""


class FindFilesResult(Value):
    paths: tuple[str, ...]
    """Relative to the session's folder, best match first. An MCP resource is SERVER:URI."""
    mentions: tuple[str | None, ...]
    """For each path, the text that attaches it. Null for a name that no mention can hold."""


class MentionParams(SessionRef):
    """A file, given like an attachment."""

    uri: str | None = None
    path: str | None = None
    range: Range | None = None
    lines: LineRange | None = None


class MentionResult(Value):
    text: str | None = None
    """Absent for a name that no mention can hold."""


class FocusParams(Value):
    uri: str | None = None
    selection: Range | None = None


class DocumentRef(Value):
    uri: str


class Answer(Value):
    decision: Literal["allow", "allowSession", "allowAlways", "deny"]
    feedback: str | None = None


class SaveResult(Value):
    saved: bool


class ReloadResult(Value):
    reloaded: bool


class DiagnosticsParams(Value):
    uri: str | None = None
    """Absent for the whole workspace."""
    wait_ms: int = 0
    """The file has just changed: wait at most this long for other servers to publish afresh."""


class EditorDiagnostic(Value):
    uri: str
    range: Range
    message: str
    severity: int = 1
    """As in LSP: 1 error, 2 warning, 3 information, 4 hint."""
    source: str | None = None
    code: str | int | None = None


class DiagnosticsResult(Value):
    diagnostics: tuple[EditorDiagnostic, ...]


class NavigateParams(Value):
    """`definition` and `references` take `uri` and `position`; `symbols` takes a `uri` or a workspace `query`."""

    action: Literal["definition", "references", "symbols"]
    uri: str | None = None
    position: Position | None = None
    query: str | None = None


class EditorLocation(Value):
    uri: str
    range: Range
    name: str | None = None
    kind: str | None = None


class NavigateResult(Value):
    locations: tuple[EditorLocation, ...]


class RenameParams(Value):
    uri: str
    position: Position
    new_name: str


class RenameResult(Value):
    edit: dict[str, Any] | None = None
    """LSP's `WorkspaceEdit`, as the other server gave it. The client has not applied it."""
    position_encoding: Literal["utf-8", "utf-16", "utf-32"] = "utf-16"
    """That of the positions in `edit`."""
    failure_reason: str | None = None


Signature = tuple[type[Value], type[Value] | None]

CLIENT_REQUESTS: dict[str, Signature] = {
    "zagent/session/new": (NewParams, SessionRef),
    "zagent/session/resume": (SessionRef, SessionRef),
    "zagent/session/list": (ListParams, SessionPage),
    "zagent/session/subscribe": (SubscribeParams, Snapshot),
    "zagent/session/items": (ItemsParams, ItemPage),
    "zagent/session/send": (SendParams, Sent),
    "zagent/question/answer": (AnswerParams, None),
    "zagent/session/history": (HistoryParams, HistoryResult),
    "zagent/session/configure": (ConfigureParams, Choices),
    "zagent/session/context": (SessionRef, ContextReport),
    "zagent/session/compact": (CompactParams, CompactionResult),
    "zagent/session/rewind": (RewindParams, Reverted),
    "zagent/session/fork": (ForkParams, SessionRef),
    "zagent/session/leave": (SessionRef, LeaveResult),
    "zagent/session/close": (SessionRef, None),
    "zagent/session/commands": (SessionRef, CommandsResult),
    "zagent/session/files": (FindFilesParams, FindFilesResult),
    "zagent/session/mention": (MentionParams, MentionResult),
    "zagent/model/list": (ModelsParams, ModelsResult),
    "zagent/turn/run": (RunParams, TurnCompleted),
    "zagent/turn/retry": (SessionRef, Sent),
    "zagent/turn/steer": (SteerParams, Steered),
    "zagent/turn/withdraw": (WithdrawParams, WithdrawResult),
    "zagent/turn/cancel": (SessionRef, None),
    "zagent/turn/undo": (UndoParams, Reverted),
    "zagent/turn/redo": (RedoParams, Reverted),
    "zagent/turn/changes": (TurnRef, ChangesResult),
    "zagent/task/stop": (StopTaskParams, StopTaskResult),
    "zagent/edit/inline": (InlineParams, InlineResult),
    "zagent/review/list": (SessionRef, ReviewResult),
    "zagent/review/keep": (KeepParams, Reverted),
    "zagent/review/reject": (RejectParams, Reverted),
}
CLIENT_NOTIFICATIONS: dict[str, type[Value]] = {"zagent/editor/focus": FocusParams}
SERVER_NOTIFICATIONS: dict[str, type[Value]] = {
    "zagent/event": Event,
    "zagent/transcript": TranscriptChanged,
    "zagent/session/state": SessionActivity,
}
SERVER_REQUESTS: dict[str, Signature] = {
    "zagent/permission/request": (PermissionRequested, Answer),
    "zagent/document/save": (DocumentRef, SaveResult),
    "zagent/document/reload": (DocumentRef, ReloadResult),
    "zagent/editor/diagnostics": (DiagnosticsParams, DiagnosticsResult),
    "zagent/editor/navigate": (NavigateParams, NavigateResult),
    "zagent/editor/rename": (RenameParams, RenameResult),
}
