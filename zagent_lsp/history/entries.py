"""The records of the log. They are a stored format and a public one: add fields with defaults, and change none."""

from typing import Any, Literal

from zagent_lsp.api.events import CompactionTrigger, Origin, TurnError, TurnStatus
from zagent_lsp.api.transcript import NoticeLevel, PromptAttachment, SubagentRun
from zagent_lsp.base.messages import AssistantMessage, EffortChoice, Image, Mode, ToolSpec, Usage
from zagent_lsp.base.value import Value
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.facts import Fact, FileChange

FORMAT_VERSION = 1


class Header(Value, tag="header"):
    """The first line of a log."""

    version: int
    session_id: str
    cwd: str
    time: str
    parent_session_id: str | None = None
    forked_from: str | None = None


class BaseEntry(Value, kw_only=True, omit_defaults=True):
    """The history fills these in when it appends an entry."""

    id: str = ""
    parent_id: str | None = None
    turn_id: str | None = None
    time: str = ""
    trace_id: str = ""
    origin: Origin | None = None


class ContextEntry(BaseEntry, tag="context"):
    """The snapshot of the sections, from which the front of the view is rendered."""

    sections: tuple[Section, ...]


class SettingsEntry(BaseEntry, tag="settings"):
    """What the user chose for this session."""

    model: str | None = None
    mode: Mode | None = None
    effort: EffortChoice | None = None


class SetupEntry(BaseEntry, tag="setup"):
    """The model's profile and the tool schemas that requests are built with from here on."""

    profile: dict[str, Any]
    tools: tuple[ToolSpec, ...]


class WindowEntry(BaseEntry, tag="window"):
    """An overflow error showed the model's real window."""

    model: str
    window: int


class UserEntry(BaseEntry, tag="user"):
    """A message that the user typed."""

    text: str
    images: tuple[Image, ...] = ()
    attachments: tuple[PromptAttachment, ...] = ()
    """The files and texts, as the user chose them. The model gets them as notes."""


class NoteEntry(BaseEntry, tag="meta_user"):
    """Text for the model that the user did not type. Clients show it folded."""

    name: str
    text: str
    images: tuple[Image, ...] = ()
    section: bool = False
    """It replaces the section of that name; empty text withdraws it."""


class CommandOutputEntry(NoteEntry, tag="command_output", kw_only=True):
    """How the user's own shell command went. To the model it is a note: `$ `, the command, and its output."""

    tool_call_id: str
    command: str
    title: str
    is_error: bool
    duration_ms: int


class AssistantEntry(BaseEntry, tag="assistant"):
    message: AssistantMessage
    usage: Usage | None = None
    interrupted: bool = False


class ResultEntry(BaseEntry, tag="tool_result"):
    tool_call_id: str
    tool_name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    shown: int | None = None
    """How many characters of the text the view shows; None for all."""
    title: str = ""
    diff: str | None = None
    denied: bool = False
    duration_ms: int | None = None
    input: dict[str, Any] | None = None
    """The arguments that it ran with, if an alias or a hook made them differ from the model's."""


class CommandEntry(BaseEntry, tag="command"):
    """A slash command and its answer. The model is sent neither."""

    text: str
    reply: str
    refused: bool = False
    """It is a prompt that could not be sent, and `reply` is the reason."""
    attachments: tuple[PromptAttachment, ...] = ()
    shell: bool = False
    """It is the user's own shell command. Its `reply` is empty, and a `CommandOutputEntry` follows."""


class FactEntry(BaseEntry, tag="fact"):
    fact: Fact


class SpendEntry(BaseEntry, tag="usage"):
    """What a summary, a subagent or memory used."""

    usage: Usage


class QueuedEntry(BaseEntry, tag="input_queued"):
    pending_input_id: str
    text: str
    sender: str | None = None
    """The background task that reports; None for the user's steering."""
    attachments: tuple[PromptAttachment, ...] = ()
    shell: bool = False
    """It is the user's own shell command."""


class DequeuedEntry(BaseEntry, tag="input_dequeued"):
    pending_input_id: str


class MaskEntry(BaseEntry, tag="microcompact_boundary"):
    shown: dict[str, int]
    """For each entry id, how many characters stay in the view; 0 leaves a placeholder."""


class TrimEntry(MaskEntry, tag="trim"):
    """What the model has yet to answer is cut, because together it is too large: results, or its own arguments."""


class CarriedEntry(BaseEntry, tag="carried"):
    """The facts that a compaction carries over. They enter the view with the boundary that names them."""

    text: str


class CompactEntry(BaseEntry, tag="compact_boundary"):
    """A compaction's checkpoint."""

    summary: str
    """Where none could be had, the previous one, which may be empty."""
    first_kept_id: str | None
    sections: tuple[Section, ...]
    trigger: CompactionTrigger
    carried_id: str | None = None


class CompactedEntry(BaseEntry, tag="compacted"):
    """The size of the whole request around a compaction. It is known only once the boundary is in the view."""

    boundary_id: str
    tokens_before: int
    tokens_after: int


class NoticeEntry(BaseEntry, tag="notice"):
    """Something that the user was told. The model is not sent it."""

    level: NoticeLevel
    text: str


class SubagentEntry(BaseEntry, tag="subagent"):
    """What the user was shown of a subagent that has stopped."""

    tool_call_id: str
    """The session's own call that it belongs to."""
    run: SubagentRun


class ResetEntry(BaseEntry, tag="reset"):
    pass


class RewindEntry(BaseEntry, tag="rewind"):
    """The conversation goes back to before that turn."""

    target_turn_id: str


class RevertEntry(BaseEntry, tag="revert"):
    """These file changes were taken back."""

    change_ids: tuple[str, ...]
    """The entries of which nothing is left. A reject of only some hunks has none."""
    kind: Literal["undo", "rewind", "reject"] = "undo"
    target_turn_id: str | None = None
    changes: tuple[FileChange, ...] = ()
    """What it did to the files."""
    conflicts: tuple[str, ...] = ()
    comment: str = ""


class RedoEntry(BaseEntry, tag="redo"):
    """A revert was taken back, in all its files but `conflicts`."""

    revert_id: str
    change_ids: tuple[str, ...]
    """The entries that stand again."""
    changes: tuple[FileChange, ...] = ()
    conflicts: tuple[str, ...] = ()


class TurnEndEntry(BaseEntry, tag="turn_completed"):
    status: TurnStatus
    usage: Usage
    error: TurnError | None = None


Entry = (
    ContextEntry
    | SettingsEntry
    | SetupEntry
    | WindowEntry
    | UserEntry
    | NoteEntry
    | CommandOutputEntry
    | AssistantEntry
    | ResultEntry
    | CommandEntry
    | FactEntry
    | SpendEntry
    | QueuedEntry
    | DequeuedEntry
    | MaskEntry
    | TrimEntry
    | CarriedEntry
    | CompactEntry
    | CompactedEntry
    | NoticeEntry
    | SubagentEntry
    | ResetEntry
    | RewindEntry
    | RevertEntry
    | RedoEntry
    | TurnEndEntry
)


def entry_number(entry_id: str) -> int:
    """Ids count up (e1, e2, ...), so they are short for a model to quote and keep their order across a lost line."""
    return int(entry_id[1:]) if entry_id[1:].isdecimal() and len(entry_id) < 20 else 0
