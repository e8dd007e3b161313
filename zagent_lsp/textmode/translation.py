"""Turns the directives of one reply into tool calls. It only plans: the calls are judged and run like any others."""

import os
import re
from pathlib import Path
from typing import Any, NoReturn

import anyio.to_thread
import msgspec

from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import ToolCall
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.definitions import defined_names
from zagent_lsp.textmode.directives import Block, Request
from zagent_lsp.textmode.edits import replacements, with_block
from zagent_lsp.textmode.undefined import newly_undefined
from zagent_lsp.workspace.files import SessionFiles

LINE_RANGE = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
LINES_ABOVE = 30
UNCLOSED = "The block is not closed, so the reply may have been cut off. Send less at a time."
NESTED = "The block holds another fenced block. Put four backticks around the outer one."


def tool_call(name: str, **arguments: Any) -> ToolCall:
    return ToolCall(new_id("call"), name, msgspec.json.encode(arguments).decode())


class Translation:
    """What one reply comes to: calls, and the reasons why some of its blocks made none."""

    def __init__(self, files: SessionFiles, prompt: str) -> None:
        self.calls: list[ToolCall] = []
        self.problems: list[str] = []
        self.changed: list[Path] = []
        self.unchanged: list[str] = []
        """The files whose blocks say what they already hold."""
        self.undefined: dict[str, list[str]] = {}
        """For each file, the names that its edits would leave undefined."""
        self._files, self._prompt = files, prompt
        self._texts: dict[Path, str] = {}

    def add_request(self, request: Request) -> None:
        if request.verb == "run":
            self.calls.append(tool_call("Bash", command=request.subject))
        elif request.verb == "search":
            self.calls.append(tool_call("Grep", pattern=re.escape(request.subject).replace("\\ ", " ")))
        elif os.path.isdir(self._files.locate(request.subject)):
            self.calls.append(tool_call("Glob", pattern="*", path=request.subject))
        elif lines := LINE_RANGE.fullmatch(request.subject):
            count = max(0, int(lines[3]) - int(lines[2]) + 1) if lines[3] else 0
            self.calls.append(tool_call("Read", file_path=lines[1], offset=int(lines[2]), limit=count))
        else:
            self.calls.append(tool_call("Read", file_path=request.subject))

    async def add_block(self, name: str, block: Block) -> None:
        try:
            if block.ending != "closed":
                raise ToolError(UNCLOSED if block.ending == "unclosed" else NESTED)
            await self._add_edit(self._meant_path(name, block.code), block)
        except ToolError as error:
            self.problems.append(f"{name} was not changed. {error}")

    async def _add_edit(self, path: Path, block: Block) -> None:
        files, real = self._files, real_path(path)
        name = files.name(path)
        # The block is merged into the text that the model saw. What the user has typed since is then left alone.
        known = files.reads.known_text(real) if files.exists(path) else ""
        if known is None:
            self._show_first(name, 1)
        before = self._texts.get(real, known)
        after = await anyio.to_thread.run_sync(with_block, before, block.code, block.language, path)
        if after == before and files.exists(path):
            self.unchanged.append(name)
            return
        if known.strip() and (line := files.reads.first_unseen_line(real, known, after)):
            self._show_first(name, line)
        if not before.strip():
            self.calls.append(tool_call("Write", file_path=name, content=after))
        elif len(edits := await anyio.to_thread.run_sync(replacements, before, after)) == 1:
            self.calls.append(tool_call("Edit", file_path=name, **edits[0]))
        else:
            self.calls.append(tool_call("MultiEdit", file_path=name, edits=edits))
        self._texts[real] = after
        self.changed.append(real)
        if path.suffix == ".py":
            self.undefined[name] = await anyio.to_thread.run_sync(newly_undefined, known, after)

    def _show_first(self, name: str, line: int) -> NoReturn:
        self.calls.append(tool_call("Read", file_path=name, offset=max(1, line - LINES_ABOVE)))
        raise ToolError("You had not seen that part of it as it is now. It is shown above: write your change again.")

    def _meant_path(self, name: str, code: str) -> Path:
        """Small models drop a folder or make one up. A file of that name that they were shown is the one meant."""
        path = self._files.locate(name)
        if self._files.exists(path) or (os.path.dirname(name) and path.parent.is_dir()):
            return path
        shown = [known for known in self._files.reads.known_paths() if known.name == path.name]
        if len(shown) != 1:
            return path
        same_code = defined_names(code) & defined_names(self._files.reads.known_text(shown[0]) or "")
        asked_for = name in self._prompt and (os.path.dirname(name) or not same_code)
        return path if asked_for else shown[0]
