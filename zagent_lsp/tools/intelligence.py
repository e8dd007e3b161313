"""Diagnostics and Navigate: what the editor's other language servers know.

Offered only where the client serves them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import anyio.to_thread
from msgspec import Meta

from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.access import Reads
from zagent_lsp.ports.editor import Diagnostic, Location
from zagent_lsp.ports.tool import UNLISTED, Action, Arguments, CallContext, Tool, ToolError, ToolResult, TypedTool
from zagent_lsp.tools.reading import read_traits
from zagent_lsp.workspace import visible
from zagent_lsp.workspace.files import SessionFiles

FRESH_SECONDS = 1.5
MAX_SHOWN_LOCATIONS = 100
MAX_NEW_ERRORS = 10
NO_DIAGNOSTICS = "No diagnostics. No language server may be running for it."


class Diagnostics(Arguments):
    file_path: str | None = None

    aliases: ClassVar = {"path": "file_path", "filePath": "file_path"}


class Navigate(Arguments):
    action: Literal["definition", "references", "symbols"]
    file_path: str | None = None
    line: int | None = None
    symbol: Annotated[str, Meta(description="Its name; for symbols, a query")] = ""
    character: Annotated[int, Meta(ge=0), UNLISTED] = 0
    """The column, from 1."""

    aliases: ClassVar = {"path": "file_path", "filePath": "file_path", "query": "symbol", "operation": "action"}


def intelligence_tools(files: SessionFiles) -> Sequence[Tool]:
    capabilities = files.workspace.capabilities
    diagnostics = "The errors and warnings that the editor shows, for a file, a folder or all."
    navigate = "Ask the editor where a symbol is defined or used, or list a file's or the project's symbols."
    tools: list[Tool] = []
    if capabilities.diagnostics:
        tools.append(TypedTool("Diagnostics", diagnostics, Diagnostics, partial(_diagnostics, files)))
    if capabilities.navigation:
        tools.append(TypedTool("Navigate", navigate, Navigate, partial(_navigate, files)))
    return tools


async def errors_in(files: SessionFiles, path: Path, wait_seconds: float = 0) -> Sequence[Diagnostic] | None:
    """The editor's errors in a file. None if they cannot be known: other servers see only what is open."""
    editor = files.workspace.editor
    with suppress(ToolError):
        if editor and editor.capabilities.diagnostics and editor.buffer(path):
            return [
                diagnostic
                for diagnostic in await editor.diagnostics(path, wait_seconds)
                if diagnostic.severity == "error" and diagnostic.path == path
            ]
    return None


async def describe_new_errors(files: SessionFiles, path: Path, known: Sequence[Diagnostic] | None) -> str:
    """The errors that are not `known`, for the model. They are compared by their text, since an edit moves lines."""
    old, new = Counter(diagnostic.text for diagnostic in known or ()), []
    for error in await errors_in(files, path, FRESH_SECONDS) or ():
        old[error.text] -= 1
        if old[error.text] < 0:
            new.append(error)
    heading = "The editor shows these errors in the file:" if known is None else "The edit introduced these errors:"
    return f"{heading}\n{format_locations(files, new, MAX_NEW_ERRORS)}" if new else ""


def format_locations(files: SessionFiles, locations: Sequence[Location], limit: int = MAX_SHOWN_LOCATIONS) -> str:
    lines = []
    for location in locations[:limit]:
        severity = f"{location.severity}: " if isinstance(location, Diagnostic) else ""
        lines.append(f"{files.name(location.path)}:{location.line}: {severity}{' '.join(location.text[:400].split())}")
    if len(locations) > limit:
        lines.append(f"[{len(locations) - limit:,} more]")
    return "\n".join(lines)


def require_existing(files: SessionFiles, path: Path) -> Path:
    """Refuses a missing file, since an editor that is asked about one would open an empty buffer for it."""
    if not files.exists(path):
        raise ToolError(f"{files.name(path)} does not exist.")
    return path


def _diagnostics(files: SessionFiles, arguments: Diagnostics, context: CallContext) -> Action:
    given = [files.locate(arguments.file_path)] if arguments.file_path else files.roots
    path = real_path(given[0]) if arguments.file_path else None

    async def run() -> ToolResult:
        assert files.workspace.editor
        file = require_existing(files, path) if path and not path.is_dir() else None
        found = await files.workspace.editor.diagnostics(file, FRESH_SECONDS if file else 0)
        if file:
            problems = _problems([diagnostic for diagnostic in found if diagnostic.path == file])
            return ToolResult(format_locations(files, problems) or NO_DIAGNOSTICS)
        folders = [path] if path else files.roots

        def is_covered(candidate: Path) -> bool:
            visibility = context.session.policy.reads.visibility(candidate, approved=folders)
            return any(map(candidate.is_relative_to, folders)) and visibility.shows_text

        problems = _problems([diagnostic for diagnostic in found if is_covered(diagnostic.path)])
        known = {diagnostic.path for diagnostic in found} | {buffer.path for buffer in files.workspace.editor.buffers()}
        coverage = await _coverage(files, folders, set(filter(is_covered, known)))
        return ToolResult(f"{format_locations(files, problems) or 'No errors or warnings.'}\n{coverage}")

    title = f"Diagnostics {files.name(path) if path else ''}".strip()
    return Action(title, run, read_traits(given), Reads(tuple(given)))


def _problems(found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Errors, then warnings. Hints would bury them."""
    problems = [diagnostic for diagnostic in found if diagnostic.severity in ("error", "warning")]
    return sorted(problems, key=lambda diagnostic: (diagnostic.severity != "error", diagnostic.path, diagnostic.line))


async def _coverage(files: SessionFiles, folders: Sequence[Path], checked: set[Path]) -> str:
    """Says how many files were checked, since most language servers look only at open ones."""
    total = "many"
    with suppress(ToolError):
        everything = {*await visible.list_files(files, folders), *map(str, checked)}
        total = f"{len(everything):,}"
        if len(everything) == len(checked):
            return f"[Checked {total} of {total} files.]"
    return (
        f"[Checked {len(checked):,} of {total} files: those that the editor has open or reports on. To check "
        "another, name it in file_path. To check all, run the project's compiler or type checker.]"
    )


def _navigate(files: SessionFiles, arguments: Navigate, context: CallContext) -> Action:
    given = [files.locate(arguments.file_path)] if arguments.file_path else files.roots
    path = real_path(given[0]) if arguments.file_path else None
    if not (arguments.symbol or (path and (arguments.line or arguments.action == "symbols"))):
        raise ToolError("Give a symbol, or a file_path with a line. For a file's symbols, file_path is enough.")
    if (arguments.line or arguments.character) and (not path or arguments.action == "symbols"):
        raise ToolError("`line` and `character` need a file_path, and are not for symbols. Leave them out.")

    async def run() -> ToolResult:
        if path and path.is_dir():
            raise ToolError(f"{files.name(path)} is a folder. Name a file, or give only a symbol.")
        if path:
            found = await _find_in_file(files, require_existing(files, path), arguments)
        else:
            found = await _find(files, arguments)
        shown = await _as_visible(files, found, given)
        return ToolResult(
            format_locations(files, shown) or "Nothing was found. No language server may be running for it; try Grep."
        )

    title = f"Navigate {arguments.action} {arguments.symbol or (files.name(path) if path else '')}"
    return Action(title, run, read_traits(given), Reads(tuple(given)))


async def _find_in_file(files: SessionFiles, path: Path, arguments: Navigate) -> Sequence[Location]:
    assert files.workspace.editor
    if arguments.action == "symbols":
        outline = await files.workspace.editor.navigate("symbols", path, None, None)
        return [location for location in outline if arguments.symbol.lower() in location.text.lower()]
    at = await position_of(files, path, [path], arguments.symbol, arguments.line or 0, arguments.character)
    return await files.workspace.editor.navigate(arguments.action, path, at, None)


async def _find(files: SessionFiles, arguments: Navigate) -> Sequence[Location]:
    """With no file to start from, the project's symbols say where the name is declared."""
    editor = files.workspace.editor
    assert editor
    if arguments.action == "symbols":
        return await editor.navigate("symbols", None, None, arguments.symbol)
    name = short_name(arguments.symbol)
    symbols = await editor.navigate("symbols", None, None, name)
    declared = [location for location in symbols if whole_word(name).search(location.text)]
    if not declared:
        raise ToolError(f"The editor lists no symbol {name[:80]!r}. Find it with Grep, and send its file_path too.")
    if arguments.action == "definition":
        return declared
    policy = files.session.policy.reads
    readable = [location for location in declared if policy.visibility(location.path, approved=files.roots).shows_text]
    if len(readable) != 1:
        locations = format_locations(files, await _as_visible(files, declared, files.roots))
        raise ToolError(f"Send the file_path and line of the {name[:80]!r} that you mean:\n{locations}")
    at = await position_of(files, readable[0].path, files.roots, name, readable[0].line)
    return await editor.navigate("references", readable[0].path, at, None)


def short_name(symbol: str) -> str:
    return re.split(r"\.|::", symbol)[-1]


def whole_word(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")


async def position_of(
    files: SessionFiles, path: Path, approved: Sequence[Path], symbol: str, line: int, character: int = 0
) -> tuple[int, str]:
    """The occurrence nearest to the line: models miscount lines, and cannot count columns."""
    content = await visible.read(files, path, approved)
    name = whole_word(short_name(symbol)) if symbol else re.compile(r"\w+")
    lines = enumerate(content.plain.split("\n") if content else (), 1)
    matching = [(number, text) for number, text in lines if name.search(text)]
    if not matching:
        raise ToolError(f"{symbol!r} does not occur in {files.name(path)}.")
    number, text = min(matching, key=lambda numbered: abs(numbered[0] - line))
    nearest = min(name.finditer(text), key=lambda match: max(match.start() + 1 - character, character - match.end()))
    return number, text[: nearest.start()]


async def _as_visible(files: SessionFiles, found: Sequence[Location], approved: Sequence[Path]) -> list[Location]:
    """The locations as the read policy lets the model have them: with their text, without it, or not at all."""
    policy, paths = files.session.policy.reads, {location.path for location in found}
    by_path = await anyio.to_thread.run_sync(
        lambda: {path: policy.visibility(path, approved=approved) for path in paths}
    )
    shown: list[Location] = []
    for location in found:
        if by_path[location.path].shows_text:
            needs_line = not location.text and len(shown) < MAX_SHOWN_LOCATIONS
            shown.append(await _with_line(files, location, approved) if needs_line else location)
        elif by_path[location.path].shows_name:
            shown.append(Location(location.path, location.line, ""))
    return shown


async def _with_line(files: SessionFiles, location: Location, approved: Sequence[Path]) -> Location:
    with suppress(ToolError):
        if content := await visible.read(files, location.path, approved):
            lines = content.plain.split("\n", location.line)
            return Location(location.path, location.line, "".join(lines[location.line - 1 : location.line]))
    return location
