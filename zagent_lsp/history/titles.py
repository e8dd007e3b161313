"""What a session is called: by its first prompt, or failing that by its first command."""

from collections.abc import Iterable

from zagent_lsp.api.wording import one_line
from zagent_lsp.history.entries import CommandEntry, Entry, Header, UserEntry

TITLE_LENGTH = 80
UNTITLED = "New session"


def opening_of(records: Iterable[Entry | Header | None]) -> UserEntry | CommandEntry | None:
    commands = []
    for record in records:
        if isinstance(record, UserEntry):
            return record
        if isinstance(record, CommandEntry):
            commands.append(record)
    return min(commands, key=is_slash_command, default=None)


def is_slash_command(entry: UserEntry | CommandEntry) -> bool:
    """The other commands in a log are the user's shell commands, and prompts that could not be sent."""
    return isinstance(entry, CommandEntry) and entry.text.lstrip().startswith("/")


def title_of(text: str, *, is_copy: bool) -> str:
    return one_line(f"Copy: {text}" if is_copy and text else text, TITLE_LENGTH) or UNTITLED
