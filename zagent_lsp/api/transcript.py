"""The transcript as a front end gets it: the items of a chat, the session's status, and changes to both.

All of it is part of the public protocol. Whatever is worded here is ready to be shown as it is.
"""

from typing import Any, Literal

from zagent_lsp.api.events import ChoiceQuestion, CompactionTrigger, Decision, Origin, Risk, TurnError, TurnStatus
from zagent_lsp.base.messages import Mode, Todo, Usage
from zagent_lsp.base.value import Value

ToolKind = Literal[
    "read", "search", "edit", "delete", "move", "execute", "fetch", "agent", "plan", "ask", "todo", "other"
]
ToolStatus = Literal["running", "done", "error", "denied"]
QuestionKind = Literal["permission", "trust", "save", "plan", "choice"]
ChangeKind = Literal["created", "modified", "deleted", "moved"]
TaskKind = Literal["command", "agent"]
NoticeLevel = Literal["info", "warning", "error"]


class LineRange(Value):
    """Counted from 1, with both ends included."""

    first: int
    last: int


class PromptAttachment(Value):
    """What the user attached to a message. `zagent/session/send` takes it back as it is."""

    kind: Literal["file", "text", "image"]
    name: str
    """A label, such as `src/app.py:7-8`."""
    path: str | None = None
    lines: LineRange | None = None
    text: str | None = None
    media_type: str | None = None
    data: str | None = None
    """Base64."""


class FileLocation(Value):
    path: str
    """Absolute."""
    line: int | None = None
    """Counted from 1."""


class HunkRange(Value):
    """The numbers of a hunk's `@@` line."""

    old_start: int
    old_lines: int
    new_start: int
    new_lines: int


class FileDiff(Value):
    """One file's part of a diff."""

    path: str
    """Absolute. Empty for a part that names no file."""
    name: str
    """The path as it is shown."""
    change: ChangeKind
    added: int
    removed: int
    hunks: tuple[HunkRange, ...]
    unified: str
    """With its `---` and `+++` lines. The parts of a diff, joined, are the whole of it."""


class Subject(Value):
    """The heart of a call, for a code block: a command, a plan, a subagent's task, or arguments as JSON."""

    text: str
    language: Literal["sh", "markdown", "json", "text"]


class SubagentStep(Value):
    tool_call_id: str
    title: str
    status: Literal["running", "done", "error"]


class SubagentRun(Value):
    """What a subagent has done so far."""

    task_id: str
    tool_call_id: str
    """The call that started it: the item's own, or a step of the subagent `parentTaskId`."""
    name: str
    description: str
    background: bool
    status: Literal["running", TurnStatus]
    step_count: int
    steps: tuple[SubagentStep, ...]
    """The last 50."""
    messages: tuple[str, ...]
    report: str
    parent_task_id: str | None = None


class BaseItem(Value, tag_field="kind", kw_only=True):
    id: str
    """Opaque, and unique in the session. It is the same after a resume."""
    turn_id: str | None = None


class PromptItem(BaseItem, tag="prompt"):
    """A message or a slash command that the user sent."""

    text: str
    attachments: tuple[PromptAttachment, ...] = ()
    steering: bool = False
    """It entered a running turn, so there is no rewinding to it."""
    pending_input_id: str | None = None
    """The id that it had while it was queued."""
    refused: bool = False
    """It never reached the model. The turn's end says why."""
    shell: bool = False
    """It is the user's own shell command, with its `!`."""


class TextItem(BaseItem, tag="text"):
    """Markdown from the model, or a slash command's answer."""

    text: str
    streaming: bool = False


class ReasoningItem(BaseItem, tag="reasoning"):
    text: str
    streaming: bool = False


class ContextItem(BaseItem, tag="context"):
    """Text that the model was given and the user did not type. Show it folded under its title."""

    title: str
    origin: Origin
    text: str


class ToolItem(BaseItem, tag="tool"):
    """A tool call, from the moment it is taken up."""

    tool_call_id: str
    name: str
    tool_kind: ToolKind
    title: str
    status: ToolStatus
    input: dict[str, Any]
    """With long strings shortened."""
    text: str
    """The output: its tail while the call runs, then the result's head and tail."""
    subject: Subject | None = None
    locations: tuple[FileLocation, ...] = ()
    diffs: tuple[FileDiff, ...] = ()
    duration_ms: int | None = None
    subagents: tuple[SubagentRun, ...] = ()
    """One in the background goes on after the call is done."""
    by_user: bool = False
    """It is the user's own shell command. Show its output unfolded."""


class QuestionOption(Value):
    id: str
    label: str
    decision: Decision
    """What it amounts to, for key bindings and for an answer to `zagent/permission/request`."""
    description: str = ""


class ChoiceAnswer(Value):
    """The answer to one of the model's questions. With neither field, that question is left unanswered."""

    selected: tuple[int, ...] = ()
    """Indexes into its `options`, from 0."""
    text: str = ""
    """The user's own words, alone or beside a selection."""


class QuestionItem(BaseItem, tag="question"):
    """A question that waits for the user. Its `id` is the `requestId`. It is removed once it is settled."""

    question_kind: QuestionKind
    title: str
    text: str
    """Why it is asked, and by which subagent. Plain text with `code` spans; it may be empty."""
    risk: Risk
    options: tuple[QuestionOption, ...]
    """The last is the no."""
    takes_feedback: bool
    subject: Subject | None = None
    """Never shortened, like `diffs`: let the user see all of both."""
    diffs: tuple[FileDiff, ...] = ()
    rules: tuple[str, ...] = ()
    """What the options that last would allow from now on."""
    tool_call_id: str | None = None
    """Of the item that waits for the answer, if there is one."""
    outcome: str | None = None
    """How it was settled, such as "Allowed.". It is set just before the item is removed."""
    tool_call_ids: tuple[str, ...] = ()
    """Of all the items that wait, if there are several."""
    can_exclude: bool = False
    """The answer can leave out single files of `diffs`."""
    questions: tuple[ChoiceQuestion, ...] = ()
    """What a `choice` asks."""


class NoticeItem(BaseItem, tag="notice"):
    level: NoticeLevel
    text: str


class MarkerItem(BaseItem, tag="marker"):
    """A line across the chat: here the model's view of the conversation changed."""

    marker_kind: Literal["compaction", "microcompaction", "rewind", "clear"]
    title: str
    """With the figures."""
    text: str = ""
    """A compaction's summary. Show it folded."""
    trigger: CompactionTrigger | None = None
    tokens_before: int | None = None
    """Of the whole request, as `context.tokens` in the status counts it."""
    tokens_after: int | None = None
    count: int | None = None
    """The results that were set aside, or the turns that were rewound."""


class TurnFile(Value):
    """A file that a turn changed."""

    path: str
    name: str
    change: ChangeKind
    undone: bool


class TurnEndItem(BaseItem, tag="turnEnd"):
    status: TurnStatus
    text: str
    """Why the turn stopped short; empty if it completed."""
    files: tuple[TurnFile, ...]
    can_undo: bool
    usage: Usage | None = None
    error: TurnError | None = None


Item = (
    PromptItem
    | TextItem
    | ReasoningItem
    | ContextItem
    | ToolItem
    | QuestionItem
    | NoticeItem
    | MarkerItem
    | TurnEndItem
)


class QueuedInput(Value):
    """Steering that has yet to enter the turn."""

    pending_input_id: str
    text: str


class RunningTask(Value):
    """A command or a subagent in the background."""

    task_id: str
    description: str
    kind: TaskKind
    started_at: str
    """ISO 8601, in UTC."""


class ContextFill(Value):
    tokens: int
    window: int


class CompactionProgress(Value):
    compaction_id: str
    percentage: int
    message: str
    background: bool


class Retry(Value):
    """The model call failed and is tried again."""

    attempt: int
    delay_ms: int
    message: str


class Status(Value):
    """What a chat shows around its items."""

    cwd: str
    mode: Mode
    running: bool
    activity: str
    """What a running turn waits for, if neither the model nor a tool: a retry, a hook, its own stop. Else empty."""
    usage: Usage
    """The whole session's."""
    todos: tuple[Todo, ...]
    """A finished list goes when the next turn starts."""
    queued: tuple[QueuedInput, ...]
    tasks: tuple[RunningTask, ...]
    model: str | None = None
    turn_id: str | None = None
    """The running turn."""
    undo_turn_id: str | None = None
    """The last turn whose file changes still stand."""
    context: ContextFill | None = None
    """Absent until a model call or `zagent/session/context` has measured it, and again after a rewind or a clear."""
    compaction: CompactionProgress | None = None
    retry: Retry | None = None
    can_retry: bool = False
    """The last turn failed, and `zagent/turn/retry` would take it up again."""


class Draft(Value):
    """A message that the agent did not take. Put it back where the user types."""

    text: str
    attachments: tuple[PromptAttachment, ...] = ()


class ItemPage(Value):
    items: tuple[Item, ...]
    """Oldest first."""
    cursor: str | None = None
    """Gives the items before these. Absent if there are none."""


class Snapshot(ItemPage, kw_only=True):
    """The end of the transcript as it is now."""

    revision: int
    status: Status
    drafts: tuple[Draft, ...] = ()
    """Handed back while nobody was subscribed. Each is given once."""


class BaseChange(Value, tag_field="op"):
    pass


class AddItem(BaseChange, tag="add"):
    item: Item
    before: str | None = None
    """The id of the item that follows it. Absent at the end of the list."""


class UpdateItem(BaseChange, tag="update"):
    """Replaces the item that has the same id."""

    item: Item


class AppendText(BaseChange, tag="append"):
    """Adds to the `text` of a text, reasoning or tool item."""

    id: str
    text: str


class RemoveItem(BaseChange, tag="remove"):
    id: str


class ResetItems(BaseChange, tag="reset"):
    """After a rewind: replaces all items, and the cursor."""

    items: tuple[Item, ...]
    cursor: str | None = None


class SetStatus(BaseChange, tag="status"):
    status: Status


class ReturnDraft(BaseChange, tag="draft"):
    draft: Draft


Change = AddItem | UpdateItem | AppendText | RemoveItem | ResetItems | SetStatus | ReturnDraft


class TranscriptChanged(Value):
    """The params of `zagent/transcript`."""

    session_id: str
    revision: int
    """One more than the last."""
    changes: tuple[Change, ...]


class Sent(Value):
    turn_id: str
    """The turn that the message started, or is queued for."""
    pending_input_id: str | None = None
    """Present if it is queued."""
