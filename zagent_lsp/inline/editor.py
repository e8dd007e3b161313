"""Implements the `InlineEditor` port over a session's files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.regions import Region
from zagent_lsp.inline.echo import without_echo
from zagent_lsp.inline.layout import reindented, with_blank_edges
from zagent_lsp.inline.prompt import write_prompt
from zagent_lsp.inline.reply import code_in
from zagent_lsp.ports.editor import Diagnostic
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.inline import InlineRequest, Proposal
from zagent_lsp.ports.model import Reply
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.changes.hunks import lines_of, text_of
from zagent_lsp.workspace.elision import find_elision
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.following import follow, merge_typing
from zagent_lsp.workspace.workspace import Content, sized

ABOUT_INDENTATION = re.compile(
    r"\b(?:(?:re-?|un|de)?indent\w*|dedent\w*|outdent\w*|(?:to|with|use) (?:\d )?(?:tabs|spaces))\b"
)
CUT_OFF = "The output limit cut the reply off. Select less, or raise context.max_output_tokens."
CHANGED_OUTSIDE = "The model also changed lines outside the selection. That part was left out."


class FileInlineEditor:
    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    async def prompt(self, request: InlineRequest, instructions: Sequence[Section]) -> str:
        files, real = self._files, real_path(request.path)
        name = files.name(request.path)
        visibility = files.session.policy.reads.visibility(request.path, chosen=[request.path])
        if not visibility.shows_text:
            hint = " Ask in the chat, or allow it with a Read rule." if visibility.shows_name else ""
            raise UserError(f"{name} is not sent to the model: {visibility.reason}.{hint}")
        await files.check_editable(real)
        return write_prompt(request, name, [section.text for section in instructions], await self._diagnostics(real))

    async def propose(self, request: InlineRequest, reply: Reply) -> Proposal | None:
        if reply.cut_off:
            raise UserError(CUT_OFF)
        return await sized(len(reply.message.text), lambda: proposal_in(reply.message.text, request))

    async def apply(self, request: InlineRequest, text: str) -> Region | None:
        selection, landed = request.selection, request.selection

        def rewrite(content: Content | None) -> str:
            nonlocal landed
            if content is None and any(selection.lines):
                raise ToolError(f"{self._files.name(request.path)} is gone.")
            present = content.plain if content else ""
            region = follow(selection, lines_of(present))
            if (merged := merge_typing(selection.text, text, region.text)) is None:
                raise ToolError(f"You have changed the same words meanwhile, and yours stay. The model wrote:\n{text}")
            landed = region.replaced(lines_of(merged))
            whole = text_of(landed.lines)
            return whole if present.endswith("\n") or not present else whole.removesuffix("\n")

        return landed if (await self._files.edit(request.path, rewrite)).diff else None

    async def _diagnostics(self, path: Path) -> list[Diagnostic]:
        editor = self._files.workspace.editor
        with suppress(ToolError):
            if editor and editor.capabilities.diagnostics:
                return [found for found in await editor.diagnostics(path) if found.path == path]
        return []


def proposal_in(reply: str, request: InlineRequest) -> Proposal | None:
    """None for a reply with no code. Raises `UserError` for one whose code cannot be used."""
    selection = request.selection
    if (code := code_in(reply.replace("\0", ""), request.path, selection.inside)) is None:
        return None
    lines, dropped_changes = without_echo(code, selection)
    if not ABOUT_INDENTATION.search(request.instruction.lower()):
        lines = reindented(lines, selection)
    text = text_of(with_blank_edges(lines, selection.inside))
    if placeholder := find_elision(selection.text, text):
        raise UserError(f"The model wrote `{placeholder[-200:]}` in place of your code. Select less, or ask again.")
    return Proposal(text, CHANGED_OUTSIDE if dropped_changes else "")
