"""The records that tools and extensions put in the log besides messages. These types are a stored format."""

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
    """The target, where what was removed is a symbolic link."""
    encoding: str | None = None
    new_folders: int = 0
    """How many of the folders above a new file were made for it."""


class TodoList(Value, tag="todos"):
    todos: tuple[Todo, ...]


class SkillUse(Value, tag="skill"):
    """A skill was loaded. Its rules narrow the tools for the rest of the turn."""

    name: str
    body: str
    allowed: tuple[str, ...] | None = None
    denied: tuple[str, ...] = ()


class Remark(Value, tag="remark"):
    """Something that was done or skipped, with the reason. The model is not sent it."""

    topic: str
    text: str


class TaskChange(Value, tag="task"):
    """A background task began, or ended."""

    task_id: str
    description: str
    running: bool


Fact = FileChange | TodoList | SkillUse | Remark | TaskChange
