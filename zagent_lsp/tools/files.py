"""The file tools, as one extension."""

from collections.abc import Sequence

from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Tool
from zagent_lsp.tools.editing import editing_tools
from zagent_lsp.tools.intelligence import intelligence_tools
from zagent_lsp.tools.reading import reading_tools
from zagent_lsp.workspace.files import SessionFiles


class FileTools(Extension):
    def __init__(self, files: SessionFiles) -> None:
        self._tools = (*reading_tools(files), *editing_tools(files), *intelligence_tools(files))

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._tools
