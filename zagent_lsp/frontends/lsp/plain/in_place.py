"""Inline edits with no plugin. LSP cannot ask for text, so an argument, a comment or a diagnostic instructs."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from zagent_lsp.app.application import App
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.frontends.lsp import inline
from zagent_lsp.frontends.lsp.documents import LINE_END, selected_lines
from zagent_lsp.frontends.lsp.plain.actions import MAX_DIAGNOSTICS, ActionOffer, ClientDiagnostic, task_in
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import InlineParams, Position, Range
from zagent_lsp.ports.editor import Buffer

USAGE = "zagent.edit takes the instruction in quotes, a file's uri or path, and a range or lines such as 10-12."
LINES = re.compile(r"([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?")
CLOSER = re.compile(r"\s*(?:[)\]}]|</|(?:end|fi|done|esac|else|elif|elseif|except|finally)\b)")


def params_of(instruction: str | None, file: str | None, where: Any, home: Path) -> InlineParams:
    """A path, and lines counted from 1, are what an editor's command line can fill in."""
    if instruction is None or file is None or where is None:
        raise BadArgument(USAGE)
    uri = file if file.startswith("file:") else (home / Path(file).expanduser()).as_uri()
    if not isinstance(where, str | int):
        return InlineParams(uri, msgspec.convert(where, Range), instruction)
    if not (lines := LINES.fullmatch(str(where))):
        raise BadArgument(USAGE)
    first, last = sorted((int(lines[1]), int(lines[2] or lines[1])))
    return InlineParams(uri, _lines(first - 1, last if last > first else first - 1), instruction)


async def edit(app: App, progress: Progress, params: InlineParams, inform: Callable[[str], None]) -> None:
    result = await inline.edit(app, progress, params, always_shows_progress=True)
    # A message of several lines makes Neovim wait for a key, and Helix shows only its first.
    message = " ".join((result.message or "").split())
    if result.error:
        raise UserError(message)
    if message:
        inform(message)


def for_comment(buffer: Buffer, where: Range) -> ActionOffer | None:
    """For a `zagent:` comment in the selection, or at the cursor. With no selection, it is about the code after it."""
    if "zagent:" not in buffer.text:
        return None
    lines = LINE_END.split(buffer.text)
    first, end = selected_lines(where) or (where.start.line + 1, where.start.line + 1)
    selected = lines[first - 1 : end]
    if not (task := next(filter(None, map(task_in, selected)), None)):
        return None
    if len(selected) == 1:
        stands_alone = not any(map(str.isalnum, selected[0].partition("zagent:")[0]))
        if stands_alone and not "".join(lines[first : first + 1]).strip():
            return None
        end = _end_of_block(lines, first if stands_alone else first - 1)
    instruction = f"{task}\nAlso remove the comment that begins with `zagent:`."
    return ActionOffer("zagent: Do this in place", "zagent.edit", (instruction, buffer.uri, _lines(first - 1, end)))


def for_diagnostics(buffer: Buffer, diagnostics: Sequence[ClientDiagnostic]) -> ActionOffer:
    diagnostics = diagnostics[:MAX_DIAGNOSTICS]
    instruction = "\n".join(["Fix this:", *(f"- {diagnostic.summary}" for diagnostic in diagnostics)])
    first = min(diagnostic.range.start.line for diagnostic in diagnostics)
    last = max(diagnostic.range.end.line for diagnostic in diagnostics)
    return ActionOffer("zagent: Fix in place", "zagent.edit", (instruction, buffer.uri, _lines(first, last + 1)))


def _end_of_block(lines: Sequence[str], start: int) -> int:
    """After the statement that begins at `start`, with its decorators, its deeper lines and what closes them."""
    depth, end = _depth(lines[start]), start + 1
    for at in range(start + 1, len(lines)):
        if not lines[at].strip():
            continue
        goes_on = CLOSER.match(lines[at]) or lines[end - 1].lstrip().startswith(("@", "#[")) or lines[at].strip() == "{"
        if _depth(lines[at]) < depth or (_depth(lines[at]) == depth and not goes_on):
            break
        end = at + 1
    return end


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lines(start: int, end: int) -> Range:
    return Range(Position(start, 0), Position(end, 0))
