"""The file tools, as one extension."""

from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.context.budget import Budget, fair_limit
from zagent_lsp.ports.extension import Extension, Note
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Tool
from zagent_lsp.tools.apply_patch import uses_patches
from zagent_lsp.tools.editing import editing_tools
from zagent_lsp.tools.intelligence import intelligence_tools
from zagent_lsp.tools.reading import reading_tools
from zagent_lsp.tools.rename import rename_tool
from zagent_lsp.workspace.files import SessionFiles

BYTES_PER_TOKEN = 3
"""The rule of thumb by which a batch of results is trimmed."""


class FileTools(Extension):
    """Offers the tools that read and change files, in the form that suits the session's model."""

    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self._reading, self._intelligence = reading_tools(files), intelligence_tools(files)
        self._renaming = [rename_tool(files)] if files.workspace.capabilities.rename else []
        self._editing: dict[bool, Sequence[Tool]] = {}

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        patches = uses_patches(session)
        if patches not in self._editing:
            self._editing[patches] = editing_tools(self._files, patches=patches)
        return (*self._reading, *self._editing[patches], *self._intelligence, *self._renaming)

    async def on_paths(self, paths: Sequence[Path], session: SessionHandle) -> Sequence[Note]:
        """Counts as unseen the pages that were trimmed because together they exceed a batch's share of the window."""
        reads = self._files.reads
        budget = Budget.of(session.settings.context, session.limits, session.window)
        if (limit := fair_limit(reads.pending_page_bytes(), budget.batch_cap * BYTES_PER_TOKEN)) is not None:
            reads.pages_were_cut(limit)
        return ()
