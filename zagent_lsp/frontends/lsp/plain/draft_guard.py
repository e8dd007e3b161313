"""Tells a `!command` that the user typed in a chat file from one that a clone, a tool or a program put there."""

from pathlib import Path

from zagent_lsp.api.shell_syntax import is_shell_command
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.frontends.lsp.plain import chat_text
from zagent_lsp.ports.editor import BufferEvent


class DraftGuard:
    """In doubt, the command counts as put there. That costs the user a second Send."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved: Stamp = None
        """The file as the editor last opened or saved it. Once it differs, a change may be a reload."""
        self._is_foreign = False

    def on_buffer_event(self, event: BufferEvent, text: str) -> None:
        if event != "changed":
            self._saved = stamp(self._path)
        if not _holds_command(text):
            self._is_foreign = False
        elif event == "opened" or stamp(self._path) != self._saved:
            self._is_foreign = True

    def on_agent_edit(self, text: str) -> None:
        self._is_foreign = _holds_command(text)

    def check(self) -> None:
        """Raises `UserError` the first time that such a command is sent."""
        if self._is_foreign:
            self._is_foreign, self._saved = False, stamp(self._path)
            raise UserError(
                "That command came with the file, and was not typed here. Read it, and send again to run it."
            )


def _holds_command(text: str) -> bool:
    start, end = chat_text.draft(text)
    return is_shell_command(text[start:end])
