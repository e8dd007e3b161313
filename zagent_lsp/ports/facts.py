"""The records that tools and extensions put in the log besides messages. These types are a stored format."""

from typing import Literal

from zagent_lsp.base.messages import Todo
from zagent_lsp.base.value import Value


class FileChange(Value, tag="file_change"):
    """One change to one file. Contents are named by digest in the session's store; None means no file."""

    path: str
    before: str | None
    after: str | None
    mode: int | None = None
    """Permission bits before the change."""
    link: str | None = None
    """The target, where what was removed or created is a symbolic link."""
    encoding: str | None = None
    new_folders: int = 0
    """How many of the folders above a new file were made for it."""
    new_mode: int | None = None
    """Permission bits after the change, if the file stayed and they differ."""
    head: str | None = None
    """The git commit that was checked out before the change."""
    by_command: bool = False
    """A command, a hook or an MCP call made it, and not one of the editing tools."""


class KeptHunks(Value, tag="kept"):
    """The user has reviewed changes to one file, and keeps them."""

    path: str
    text: str | None = None
    """The digest of the text that `lines` refers to. None if all of the file's changes are kept."""
    lines: tuple[tuple[int, int], ...] = ()
    """Each hunk's first line and the one after its last, counted from 0."""


Gap = Literal[
    "ignored",
    "too_large",
    "too_many",
    "no_copy",
    "moved_in",
    "case",
    "git",
    "declined",
    "background",
    "cut_off",
    "turned_off",
    "unseen",
]


class NotCovered(Value, tag="not_covered"):
    """What a command changed, or may have changed, that no undo can take back."""

    gap: Gap
    paths: tuple[str, ...] = ()
    """The first few of `count`."""
    count: int = 0
    command: str = ""
    """The one that was cut off. Empty for a hook."""


class Watching(Value, tag="watching"):
    """A program that may write has begun, or all its changes are logged. A log that lacks the second was cut off."""

    watch_id: str
    command: str | None = None
    """Its first words, which are empty for a hook. None at the end."""


class TodoList(Value, tag="todos"):
    todos: tuple[Todo, ...]


class SkillUse(Value, tag="skill"):
    """A skill was loaded. Its rules hold for the rest of the turn."""

    name: str
    body: str
    allowed: tuple[str, ...] | None = None
    denied: tuple[str, ...] = ()
    approved: tuple[str, ...] = ()
    """Allow rules, which only a trusted skill has."""


class Remark(Value, tag="remark"):
    """Something that was done or skipped, with the reason. The model is not sent it."""

    topic: str
    text: str


class TaskChange(Value, tag="task"):
    """A background task began, or ended."""

    task_id: str
    description: str
    running: bool


Fact = FileChange | KeptHunks | NotCovered | Watching | TodoList | SkillUse | Remark | TaskChange
