"""What a front end gives a session and gets back. These values go over the protocol as they are."""

from pathlib import Path
from typing import Literal

from zagent_lsp.base.messages import Image, Mode, Usage
from zagent_lsp.base.value import Value

SteerRejection = Literal["no_active_turn", "expected_turn_mismatch", "empty_input", "input_too_large"]
RewindScope = Literal["conversation", "files", "both"]


class AttachedFile(Value):
    path: Path
    lines: tuple[int, int] | None = None
    """First and last, counted from 1."""


class AttachedText(Value):
    name: str
    text: str
    path: Path | None = None
    """The file that the text is from, if any. The read policy then holds for it."""


Attachment = AttachedFile | AttachedText | Image


class Focus(Value):
    """What the user is looking at."""

    path: Path
    lines: tuple[int, int] | None = None
    """The first and last selected line, counted from 1; None for a bare cursor."""


class Steered(Value):
    pending_input_id: str | None = None
    rejected: SteerRejection | None = None


class Choices(Value):
    model: str | None
    mode: Mode
    models: tuple[str, ...]
    modes: tuple[Mode, ...]


class CacheStats(Value):
    total_messages: int
    cached_messages: int
    last_call_hit: bool
    cached_tokens: int


class ContextReport(Value):
    window: int
    threshold: int
    tokens: int
    parts: dict[str, int]
    """Tokens by part; they add up to `tokens`."""
    cache_stats: CacheStats
    counter: Literal["tiktoken", "estimate"]
    usage: Usage
    """The whole session's."""


class CommandSummary(Value):
    name: str
    description: str
    argument_hint: str = ""


class ChangedFile(Value):
    """One file's text before and after a turn. None means no file; a binary file has empty texts."""

    path: str
    before: str | None
    after: str | None
    diff: str


class Finding(Value):
    """One line of `doctor`."""

    topic: str
    text: str
    level: Literal["ok", "note", "problem"] = "ok"
    hint: str = ""
