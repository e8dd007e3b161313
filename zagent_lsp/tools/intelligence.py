"""Diagnostics and Navigate: what the editor's other language servers know.

Offered only where the client serves them.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from zagent_lsp.ports.access import Reads
from zagent_lsp.ports.editor import Complaint, Place
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, TypedTool
from zagent_lsp.tools.reading import reads
from zagent_lsp.workspace.files import SessionFiles

FRESH_SECONDS = 1.5
MOST_SHOWN = 100
MOST_INTRODUCED = 10


class Diagnostics(Arguments):
    file_path: str | None = None


class Navigate(Arguments):
    action: Literal["definition", "references", "symbols"]
    file_path: str | None = None
    line: int | None = None
    symbol: Annotated[str, Meta(description="Its name; for symbols, a query")] = ""


def intelligence_tools(files: SessionFiles) -> Sequence[Tool]:
    abilities = files.workspace.abilities
    diagnostics = "The errors and warnings that the editor shows, for a file, a folder or all."
    navigate = "Ask the editor where a symbol on a line is defined or used, or list a file's or the project's symbols."
    tools: list[Tool] = []
    if abilities.diagnostics:
        tools.append(TypedTool("Diagnostics", diagnostics, Diagnostics, partial(_diagnostics, files)))
    if abilities.navigation:
        tools.append(TypedTool("Navigate", navigate, Navigate, partial(_navigate, files)))
    return tools


async def errors_in(files: SessionFiles, path: Path, wait_seconds: float = 0) -> Sequence[Complaint] | None:
    """None if they cannot be known: other servers see only what is open."""
    editor = files.workspace.editor
    with suppress(ToolError):
        if editor and editor.abilities.diagnostics and editor.buffer(path):
            return [
                each
                for each in await editor.diagnostics(path, wait_seconds)
                if each.severity == "error" and each.path == path
            ]
    return None


async def introduced(files: SessionFiles, path: Path, known: Sequence[Complaint] | None) -> str:
    """Errors are compared by their text, since an edit moves lines."""
    old, new = Counter(each.text for each in known or ()), []
    for error in await errors_in(files, path, FRESH_SECONDS) or ():
        old[error.text] -= 1
        new += [error] * (old[error.text] < 0)
    heading = "The editor shows these errors in the file:" if known is None else "The edit introduced these errors:"
    return f"{heading}\n{_listed(files, new, MOST_INTRODUCED)}" if new else ""


def _listed(files: SessionFiles, places: Sequence[Place], most: int = MOST_SHOWN) -> str:
    lines = []
    for each in places[:most]:
        severity = f"{each.severity}: " if isinstance(each, Complaint) else ""
        lines.append(f"{files.name(each.path)}:{each.line}: {severity}{' '.join(each.text[:400].split())}")
    return "\n".join(lines + [f"[{len(places) - most:,} more]"] * (len(places) > most))


def _existing(files: SessionFiles, path: Path) -> Path:
    """An editor that is asked about a missing file would open an empty buffer for it."""
    if not files.exists(path):
        raise ToolError(f"{files.name(path)} does not exist.")
    return path


def _diagnostics(files: SessionFiles, arguments: Diagnostics, context: CallContext) -> Action:
    given = [files.locate(arguments.file_path)] if arguments.file_path else files.roots
    path = Path(os.path.realpath(given[0])) if arguments.file_path else None

    async def run() -> ToolResult:
        assert files.workspace.editor
        file = _existing(files, path) if path and not path.is_dir() else None
        found = await files.workspace.editor.diagnostics(file, FRESH_SECONDS if file else 0)
        near = (
            each
            for each in found
            if any(map(each.path.is_relative_to, [path] if path else files.roots))
            and context.session.guard.may_read(each.path)
        )
        shown = sorted(
            [each for each in found if each.path == file] if file else near,
            key=lambda c: (c.severity != "error", c.path, c.line),
        )
        return ToolResult(
            _listed(files, shown) or "No diagnostics. A language server may see only the files that are open."
        )

    return Action(f"Diagnostics {files.name(path) if path else ''}".strip(), run, reads(given), Reads(tuple(given)))


def _navigate(files: SessionFiles, arguments: Navigate, context: CallContext) -> Action:
    given = [files.locate(arguments.file_path)] if arguments.file_path else files.roots
    path = Path(os.path.realpath(given[0])) if arguments.file_path else None
    if not (
        (path or arguments.symbol) if arguments.action == "symbols" else path and (arguments.symbol or arguments.line)
    ):
        raise ToolError("definition and references need file_path, line and symbol; symbols needs file_path or symbol.")

    async def run() -> ToolResult:
        assert files.workspace.editor
        if path and path.is_dir():
            raise ToolError(f"{files.name(path)} is a folder. Name a file, or for symbols give only a symbol.")
        file = _existing(files, path) if path else None
        at = await _position(files, file, arguments) if file and arguments.action != "symbols" else None
        found = await files.workspace.editor.navigate(arguments.action, file, at, None if file else arguments.symbol)
        guard = context.session.guard
        places = [each for each in found if not guard.is_denied(each.path)]
        shown = [await _with_text(files, each) for each in places[:MOST_SHOWN]] + places[MOST_SHOWN:]
        return ToolResult(
            _listed(files, shown) or "Nothing was found. No language server may be running for it; try Grep."
        )

    title = f"Navigate {arguments.action} {arguments.symbol or (files.name(path) if path else '')}"
    return Action(title, run, reads(given), Reads(tuple(given)))


async def _position(files: SessionFiles, path: Path, arguments: Navigate) -> tuple[int, str]:
    """The occurrence nearest to the line: models miscount lines, and cannot count columns."""
    content = await files.workspace.read(path, files.name(path))
    name = re.compile(rf"(?<!\w){re.escape(arguments.symbol.rpartition('.')[2])}(?!\w)" if arguments.symbol else r"\w")
    lines = enumerate(content.plain.split("\n") if content else (), 1)
    found = [(number, line[: match.start()]) for number, line in lines if (match := name.search(line))]
    if not found:
        raise ToolError(f"{arguments.symbol!r} does not occur in {files.name(path)}.")
    return min(found, key=lambda each: abs(each[0] - (arguments.line or 0)))


async def _with_text(files: SessionFiles, place: Place) -> Place:
    """The line itself, where reading it would need no leave."""
    if (
        place.text
        or not any(map(place.path.is_relative_to, files.roots))
        or not files.session.guard.may_read(place.path)
    ):
        return place
    with suppress(ToolError):
        if content := await files.workspace.read(place.path, ""):
            return Place(
                place.path, place.line, "".join(content.plain.split("\n", place.line)[place.line - 1 : place.line])
            )
    return place
