"""Tells the model, with a prompt, what the user is looking at, if that has changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from zagent_lsp.api.results import Focus
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.extension import Extension, Note
from zagent_lsp.ports.session import SessionHandle

SELECTION_CHARACTERS = 4000


class EditorFocus(Extension):
    def __init__(self, focus: Callable[[], Focus | None]) -> None:
        self._focus = focus
        self._told: Focus | None = None

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        focus = self._focus()
        if focus is None or focus == self._told or session.policy.is_denied(focus.path):
            return ()
        self._told, home = focus, session.cwd.resolve()
        inside = focus.path.is_relative_to(home)
        said = f"The user is looking at {focus.path.relative_to(home).as_posix() if inside else focus.path}"
        if focus.lines:
            said += f", with lines {focus.lines[0]}-{focus.lines[1]} selected"
            with suppress(UserError):
                if inside and session.policy.may_read(focus.path):
                    selection = await session.files.attach(focus.path, focus.lines)
                    said += f":\n{head_and_tail(selection, SELECTION_CHARACTERS)}" if isinstance(selection, str) else ""
        return (Note("active file", said, "editor"),)

    def on_boundary(self) -> None:
        self._told = None
