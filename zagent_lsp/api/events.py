"""The closed set of event payloads. Each names its event type; all are part of the public protocol."""

from typing import Any, ClassVar, Literal

from zagent_lsp.base.messages import Mode, Todo, Usage
from zagent_lsp.base.value import Value

TurnStatus = Literal["completed", "cancelled", "blocked", "limit", "failed"]
CompactionState = Literal["started", "retrying", "skipped", "completed", "failed", "interrupted"]
CompactionTrigger = Literal["auto", "manual", "reactive"]
Risk = Literal["low", "medium", "high"]
Decision = Literal["allow", "allowSession", "allowAlways", "deny"]
Origin = Literal["user", "steering", "model", "tool", "hook", "subagent", "memory", "skill", "editor", "system"]


class Payload(Value):
    type: ClassVar[str]


class Event(Value):
    session_id: str
    type: str
    sequence_number: int
    trace_id: str
    timestamp: str
    payload: Payload
    turn_id: str | None = None


class SessionStarted(Payload):
    type = "session_started"
    cwd: str
    mode: Mode
    model: str | None = None


class SessionResumed(SessionStarted):
    type = "session_resumed"


class SessionConfigured(Payload):
    """The model or the mode changed: by request, by an approved plan, or in the settings."""

    type = "session_configured"
    mode: Mode
    model: str | None = None


class SessionEnded(Payload):
    type = "session_ended"


class TurnStarted(Payload):
    type = "turn_started"


class TurnInputReceived(Payload):
    type = "turn_input_received"
    text: str


class TurnSteerQueued(Payload):
    type = "turn_steer_queued"
    pending_input_id: str
    text: str


class TurnSteerDrained(TurnSteerQueued):
    type = "turn_steer_drained"


class TurnSteerDiscarded(TurnSteerQueued):
    """Queued input that will not be sent. The text comes back so that the user does not lose it."""

    type = "turn_steer_discarded"
    reason: Literal["withdrawn", "cancelled", "failed", "blocked", "limit", "resumed"]


class TurnError(Value):
    code: str
    message: str


class TurnCompleted(Payload):
    """The last event of every turn, and the result of `zagent/turn/run`."""

    type = "turn_completed"
    turn_id: str
    status: TurnStatus
    text: str
    usage: Usage
    error: TurnError | None = None


class TextDelta(Payload):
    type = "text_delta"
    text: str


class ReasoningDelta(Payload):
    type = "reasoning_delta"
    text: str


class UsageReported(Payload):
    """Follows each model call, and so marks the end of that step's deltas."""

    type = "usage"
    step: Usage
    turn: Usage
    session: Usage
    context_tokens: int
    window: int


class ModelRetry(Payload):
    """The model call is tried again. The step's deltas so far are withdrawn."""

    type = "model_retry"
    attempt: int
    delay_ms: int
    reason: str
    message: str


class Warned(Payload):
    type = "warning"
    message: str


class ContextAdded(Payload):
    """Text that the model is given and the user did not type. Clients show it folded."""

    type = "context_added"
    name: str
    origin: Origin
    text: str


class ToolStarted(Payload):
    """A call is taken up. Its permission prompt, if any, follows; `tool_finished` always does."""

    type = "tool_started"
    tool_call_id: str
    tool_name: str
    title: str
    input: dict[str, Any]


class ToolOutput(Payload):
    type = "tool_output"
    tool_call_id: str
    text: str


class ToolFinished(Payload):
    type = "tool_finished"
    tool_call_id: str
    tool_name: str
    is_error: bool
    output: str
    duration_ms: int
    diff: str | None = None


class FileChanged(Payload):
    type = "file_changed"
    path: str
    uri: str
    kind: Literal["created", "modified", "deleted", "moved"]
    diff: str = ""
    moved_from: str | None = None


class TodosChanged(Payload):
    type = "todos_changed"
    todos: tuple[Todo, ...]


class PermissionRequested(Payload):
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


class PermissionResolved(Payload):
    """The question is over, however it was answered. Clients take its prompt down."""

    type = "permission_resolved"
    request_id: str
    tool_call_id: str
    decision: Decision
    withdrawn: bool = False


class PermissionDenied(Payload):
    type = "permission_denied"
    tool_call_id: str
    tool_name: str
    reason: str


class HookRunStarted(Payload):
    type = "hook_run_started"
    run_id: str
    event: str
    command: str


class HookRunFinished(HookRunStarted):
    type = "hook_run_finished"
    outcome: Literal["ok", "blocked", "error", "timeout", "cancelled"]
    duration_ms: int
    exit_code: int | None = None
    message: str = ""


class SubagentSpawned(Payload):
    type = "subagent_spawned"
    task_id: str
    tool_call_id: str
    child_session_id: str
    agent_name: str
    description: str
    background: bool


class SubagentProgress(Payload):
    """A child started or finished one of its own tool calls."""

    type = "subagent_progress"
    task_id: str
    tool_call_id: str
    tool_name: str
    title: str
    status: Literal["running", "done", "error"]


class SubagentMessage(Payload):
    type = "subagent_message"
    task_id: str
    text: str


class SubagentStopped(Payload):
    type = "subagent_stopped"
    task_id: str
    status: TurnStatus
    text: str
    usage: Usage


class PreservedSegment(Value):
    first_id: str
    last_id: str


class CompactStarted(Payload):
    """A compaction begins (`started`) or makes another pass (`retrying`)."""

    type = "compact_started"
    compaction_id: str
    state: CompactionState
    trigger: CompactionTrigger
    attempt: int
    background: bool
    reason: str = ""


class CompactProgress(Payload):
    type = "compact_progress"
    compaction_id: str
    percentage: int
    message: str


class CompactionResult(Payload):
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


class CompactFailed(Payload):
    """A compaction ended as `failed` or `interrupted`. The view is as it was."""

    type = "compact_failed"
    compaction_id: str
    state: CompactionState
    trigger: CompactionTrigger
    reason: str


class CompactBoundaryReached(Payload):
    type = "compact_boundary"
    entry_id: str
    summary: str


class MicrocompactBoundaryReached(Payload):
    type = "microcompact_boundary"
    entry_id: str
    masked_count: int
    tokens_saved: int


class CheckpointCreated(Payload):
    type = "checkpoint_created"
    kind: Literal["compaction", "files"]
    files: tuple[str, ...] = ()


class RewindTriggered(Payload):
    type = "rewind_triggered"
    target_turn_id: str
    scope: Literal["conversation", "files", "both", "undo"]
    files: tuple[str, ...]
    conflicts: tuple[str, ...]


class Cleared(Payload):
    """`/clear` emptied the view. The log keeps everything."""

    type = "context_cleared"


class Interrupted(Payload):
    type = "interrupt"


class Cancelled(Payload):
    type = "cancel"


class Resumed(Payload):
    """The turn goes on after an interrupt."""

    type = "resume"


def payload_types(base: type[Payload] = Payload) -> list[type[Payload]]:
    return [each for child in base.__subclasses__() for each in (child, *payload_types(child))]
