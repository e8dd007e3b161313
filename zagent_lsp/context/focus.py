"""Tells the model, with a prompt, what the user is looking at, if that has changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from zagent_lsp.api.results import Focus
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.extension import Extension, Note
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.session import SessionHandle

MAX_SELECTION_CHARACTERS = 4000


class EditorFocus(Extension):
    """Adds the active file and the selection to a prompt."""

    def __init__(self, focus: Callable[[], Focus | None], files: Files) -> None:
        self._focus, self._files = focus, files
        self._reported: Focus | None = None

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        focus = self._focus()
        if focus is None or focus == self._reported or not session.policy.reads.visibility(focus.path).shows_name:
            return ()
        self._reported = focus
        note = f"The user is looking at {self._files.name(focus.path)}"
        if focus.lines:
            note += f", with lines {focus.lines[0]}-{focus.lines[1]} selected"
            # `attach` refuses a file whose text the read policy withholds.
            with suppress(UserError):
                selection = await self._files.attach(focus.path, focus.lines)
                if isinstance(selection, str):
                    note += f":\n{head_and_tail(selection, MAX_SELECTION_CHARACTERS)}"
        return (Note("active file", note, "editor"),)

    def on_boundary(self) -> None:
        self._reported = None
