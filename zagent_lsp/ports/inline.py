"""What an inline edit's turn needs of the file: a prompt about it, and a way to change it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from zagent_lsp.base.regions import Region
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.model import Reply


class InlineRequest(NamedTuple):
    path: Path
    """As the editor names it, with links not resolved."""
    selection: Region
    """In the text as it was when the user asked."""
    instruction: str
    model: str | None = None
    earlier: tuple[str, ...] = ()
    """For a follow-up, the instructions that came before."""
    original: str = ""
    """For a follow-up, the lines as they were before those."""


class Proposal(NamedTuple):
    """What is to stand in place of the selection."""

    text: str
    remark: str = ""


class InlineEditor(Protocol):
    async def prompt(self, request: InlineRequest, instructions: Sequence[Section]) -> str:
        """The user's message of the request. Raises `UserError` if the read policy withholds the file."""

    async def propose(self, request: InlineRequest, reply: Reply) -> Proposal | None:
        """None for a reply with no code. Raises `UserError` for one whose code cannot be used."""

    async def apply(self, request: InlineRequest, text: str) -> Region | None:
        """Merges the text with what the user has typed since. Returns where it stands, or None if nothing changed."""
