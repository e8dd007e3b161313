"""The closed set of event payloads. Each names its event type; all are part of the public protocol."""

from typing import Any, ClassVar, Literal, get_args

from zagent_lsp.base.messages import Mode, Todo, Usage
from zagent_lsp.base.value import Value

TurnStatus = Literal["completed", "cancelled", "blocked", "limit", "failed"]
CompactionState = Literal["started", "retrying", "skipped", "completed", "failed", "interrupted"]
CompactionTrigger = Literal["auto", "manual", "reactive"]
Risk = Literal["low", "medium", "high"]
Decision = Literal["allow", "allowTurn", "allowSession", "allowAlways", "deny"]
Origin = Literal["user", "steering", "model", "tool", "hook", "subagent", "memory", "skill", "editor", "system"]


class BasePayload(Value):
    """Every payload derives from this directly, so that matching one type never matches another."""

    type: ClassVar[str]


class SessionStarted(BasePayload):
    type = "session_started"
    cwd: str
    mode: Mode
    model: str | None = None


class SessionResumed(BasePayload):
    type = "session_resumed"
    cwd: str
    mode: Mode
    model: str | None = None


class SessionConfigured(BasePayload):
    """The model or the mode changed: by request, by an approved plan, or in the settings."""

    type = "session_configured"
    mode: Mode
    model: str | None = None


class SessionEnded(BasePayload):
    type = "session_ended"


class TurnStarted(BasePayload):
    type = "turn_started"


class TurnInputReceived(BasePayload):
    type = "turn_input_received"
    text: str


class TurnSteerQueued(BasePayload):
    type = "turn_steer_queued"
    pending_input_id: str
    text: str


class TurnSteerDrained(BasePayload):
    type = "turn_steer_drained"
    pending_input_id: str
    text: str


class TurnSteerDiscarded(BasePayload):
    """Queued input that will not be sent. The text comes back so that the user does not lose it."""

    type = "turn_steer_discarded"
    pending_input_id: str
    text: str
    reason: Literal["withdrawn", "cancelled", "failed", "blocked", "limit", "resumed"]


class TurnError(Value):
    code: str
    message: str


class TurnCompleted(BasePayload):
    """The last event of every turn, and the result of `zagent/turn/run`."""

    type = "turn_completed"
    turn_id: str
    status: TurnStatus
    text: str
    usage: Usage
    error: TurnError | None = None


class TextDelta(BasePayload):
    type = "text_delta"
    text: str


class ReasoningDelta(BasePayload):
    type = "reasoning_delta"
    text: str


class UsageReported(BasePayload):
    """Follows each model call, and so marks the end of that step's deltas."""

    type = "usage"
    step: Usage
    turn: Usage
    session: Usage
    context_tokens: int
    window: int


class ModelRetry(BasePayload):
    """The model call is tried again. The step's deltas so far are withdrawn."""

    type = "model_retry"
    attempt: int
    delay_ms: int
    reason: str
    message: str


class Warned(BasePayload):
    type = "warning"
    message: str


class ContextAdded(BasePayload):
    """Text that the model is given and the user did not type. Clients show it folded."""

    type = "context_added"
    name: str
    origin: Origin
    text: str


class ToolStarted(BasePayload):
    """A call is taken up. Its permission prompt, if any, follows; `tool_finished` always does."""

    type = "tool_started"
    tool_call_id: str
    tool_name: str
    title: str
    input: dict[str, Any]
    by_user: bool = False
    """It is the user's own shell command, and not a call of the model's."""


class ToolOutput(BasePayload):
    type = "tool_output"
    tool_call_id: str
    text: str


class ToolFinished(BasePayload):
    type = "tool_finished"
    tool_call_id: str
    tool_name: str
    is_error: bool
    output: str
    duration_ms: int
    diff: str | None = None


class FileChanged(BasePayload):
    type = "file_changed"
    path: str
    uri: str
    kind: Literal["created", "modified", "deleted", "moved"]
    diff: str = ""
    moved_from: str | None = None


class TodosChanged(BasePayload):
    type = "todos_changed"
    todos: tuple[Todo, ...]


class ChoiceOption(Value):
    label: str
    description: str = ""
    preview: str = ""
    """A sample of what it would look like, for a code block."""


class ChoiceQuestion(Value):
    """One question of the model's, in plain text. The user can always answer in their own words."""

    question: str
    header: str = ""
    """A word or two, for a tab or a chip."""
    options: tuple[ChoiceOption, ...] = ()
    multi_select: bool = False


class PermissionRequested(BasePayload):
    """A question for the user, and the params of `zagent/permission/request`."""

    type = "permission_requested"
    request_id: str
    session_id: str
    tool_call_id: str
    tool_name: str
    risk_level: Risk
    reason: str
    input: dict[str, Any]
    title: str = ""
    diff: str | None = None
    """A unified diff."""
    suggested_rule: str | None = None
    """What "always" would allow from now on."""
    agent_name: str | None = None
    """The subagent that asks."""
    routine: bool = False
    """The reason only repeats the title or the command, so a client need not show it."""
    tool_call_ids: tuple[str, ...] = ()
    """All the calls that it covers, if several. Like the fields below, it is never in `zagent/permission/request`."""
    can_exclude: bool = False
    """Single files of the diff can be left out."""
    can_allow_turn: bool = False
    """`allowTurn` is on offer."""
    questions: tuple[ChoiceQuestion, ...] = ()
    """What AskUserQuestion asks."""


class PermissionResolved(BasePayload):
    """The question is over, however it was answered. Clients take its prompt down."""

    type = "permission_resolved"
    request_id: str
    tool_call_id: str
    decision: Decision
    withdrawn: bool = False
    by_mode: bool = False
    """A change of mode settled it."""
    excluded: tuple[str, ...] = ()
    """The paths that the user left out."""


class PermissionDenied(BasePayload):
    type = "permission_denied"
    tool_call_id: str
    tool_name: str
    reason: str


class HookRunStarted(BasePayload):
    type = "hook_run_started"
    run_id: str
    event: str
    command: str


class HookRunFinished(BasePayload):
    type = "hook_run_finished"
    run_id: str
    event: str
    command: str
    outcome: Literal["ok", "blocked", "error", "timeout", "cancelled"]
    duration_ms: int
    exit_code: int | None = None
    message: str = ""


class SubagentSpawned(BasePayload):
    type = "subagent_spawned"
    task_id: str
    tool_call_id: str
    child_session_id: str
    agent_name: str
    description: str
    background: bool
    parent_task_id: str | None = None
    """The subagent that started it, if not the session itself."""


class SubagentProgress(BasePayload):
    """A child started or finished one of its own tool calls."""

    type = "subagent_progress"
    task_id: str
    tool_call_id: str
    tool_name: str
    title: str
    status: Literal["running", "done", "error"]


class SubagentMessage(BasePayload):
    type = "subagent_message"
    task_id: str
    text: str


class SubagentStopped(BasePayload):
    type = "subagent_stopped"
    task_id: str
    status: TurnStatus
    text: str
    usage: Usage


class PreservedSegment(Value):
    first_id: str
    last_id: str


class CompactStarted(BasePayload):
    """A compaction begins (`started`) or makes another pass (`retrying`)."""

    type = "compact_started"
    compaction_id: str
    state: CompactionState
    trigger: CompactionTrigger
    attempt: int
    background: bool
    reason: str = ""


class CompactProgress(BasePayload):
    type = "compact_progress"
    compaction_id: str
    percentage: int
    message: str


class CompactionResult(BasePayload):
    """A compaction ended as `completed` or `skipped`. Also the result of `zagent/session/compact`, in any state."""

    type = "compact_completed"
    compaction_id: str
    state: CompactionState
    trigger: CompactionTrigger
    pre_compact_token_count: int
    post_compact_token_count: int
    true_post_compact_token_count: int
    auto_compact_threshold: int
    will_retrigger_next_turn: bool
    summarized_message_count: int
    kept_message_count: int
    last_summarized_message_id: str | None
    preserved_segment: PreservedSegment | None
    summary_message_ids: tuple[str, ...]
    attachment_message_ids: tuple[str, ...]
    hook_result_message_ids: tuple[str, ...]
    reason: str = ""

    @property
    def request_tokens(self) -> tuple[int, int]:
        """The size of the whole request before and after, which is what a context meter shows."""
        after = self.true_post_compact_token_count
        return after + self.pre_compact_token_count - self.post_compact_token_count, after


class CompactFailed(BasePayload):
    """A compaction ended as `failed` or `interrupted`. The view is as it was."""

    type = "compact_failed"
    compaction_id: str
    state: CompactionState
    trigger: CompactionTrigger
    reason: str


class CompactBoundaryReached(BasePayload):
    type = "compact_boundary"
    entry_id: str
    summary: str


class MicrocompactBoundaryReached(BasePayload):
    type = "microcompact_boundary"
    entry_id: str
    masked_count: int
    tokens_saved: int


class CheckpointCreated(BasePayload):
    type = "checkpoint_created"
    kind: Literal["compaction", "files"]
    files: tuple[str, ...] = ()


class RewindTriggered(BasePayload):
    type = "rewind_triggered"
    target_turn_id: str
    scope: Literal["conversation", "files", "both", "undo"]
    files: tuple[str, ...]
    conflicts: tuple[str, ...]
    prompt: str = ""
    """The start of the target turn's prompt."""
    not_covered: tuple[str, ...] = ()
    """In words, what commands did that stays as it is."""


class ReviewChanged(BasePayload):
    """The result of `zagent/review/list` may have changed."""

    type = "review_changed"


class Cleared(BasePayload):
    """`/clear` emptied the view. The log keeps everything."""

    type = "context_cleared"


class Interrupted(BasePayload):
    type = "interrupt"


class Cancelled(BasePayload):
    type = "cancel"


class Resumed(BasePayload):
    """The turn goes on after an interrupt."""

    type = "resume"


Payload = (
    SessionStarted
    | SessionResumed
    | SessionConfigured
    | SessionEnded
    | TurnStarted
    | TurnInputReceived
    | TurnSteerQueued
    | TurnSteerDrained
    | TurnSteerDiscarded
    | TurnCompleted
    | TextDelta
    | ReasoningDelta
    | UsageReported
    | ModelRetry
    | Warned
    | ContextAdded
    | ToolStarted
    | ToolOutput
    | ToolFinished
    | FileChanged
    | TodosChanged
    | PermissionRequested
    | PermissionResolved
    | PermissionDenied
    | HookRunStarted
    | HookRunFinished
    | SubagentSpawned
    | SubagentProgress
    | SubagentMessage
    | SubagentStopped
    | CompactStarted
    | CompactProgress
    | CompactionResult
    | CompactFailed
    | CompactBoundaryReached
    | MicrocompactBoundaryReached
    | CheckpointCreated
    | RewindTriggered
    | ReviewChanged
    | Cleared
    | Interrupted
    | Cancelled
    | Resumed
)


class Event(Value):
    """A payload in its envelope: the params of `zagent/event`."""

    session_id: str
    type: str
    sequence_number: int
    trace_id: str
    timestamp: str
    payload: Payload
    turn_id: str | None = None


def payload_types() -> tuple[type[Payload], ...]:
    return get_args(Payload)
