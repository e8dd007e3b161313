"""Read, Glob and Grep. They see unsaved buffers, and leave out what the rules hide."""

import glob
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import anyio.to_thread
from msgspec import Meta, field

from zagent_lsp.messages import Image
from zagent_lsp.ports.access import Reads
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.workspace import listing
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.grep import Hit, Search, grep

MOST_PATHS = 200
MOST_LINES = 250
MOST_CONTEXT = 20


class Read(Arguments):
    file_path: str
    offset: Annotated[int, Meta(description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=0, description="How many lines")] = 0


class Glob(Arguments):
    pattern: str
    path: str | None = None


class Grep(Arguments):
    pattern: str
    path: str | None = None
    glob: Annotated[str, Meta(description="Only files like this, e.g. *.py")] = ""
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    context: Annotated[int, Meta(ge=0, description="Lines around each match")] = 0
    ignore_case: bool = field(default=False, name="-i")


def reading_tools(files: SessionFiles) -> Sequence[Tool]:
    return (
        TypedTool(
            "Read",
            "Read a file as the user sees it, unsaved changes included. Each line comes as its number, a tab, then "
            "its text. Long files come in pages. Shows images too.",
            Read,
            partial(_read, files),
        ),
        TypedTool(
            "Glob",
            "List files by pattern, e.g. src/**/*.{ts,tsx}, newest first. Skips what git ignores.",
            Glob,
            partial(_glob, files),
        ),
        TypedTool(
            "Grep",
            "Search file contents, unsaved buffers included, by regular expression. Gives path:line:text. Skips what "
            "git ignores. -i ignores case.",
            Grep,
            partial(_grep, files),
        ),
    )


def reads(paths: Sequence[Path]) -> Traits:
    return Traits(read_only=True, concurrent_safe=True, side_effect_scope="paths", paths=_real(paths))


def _read(files: SessionFiles, arguments: Read, context: CallContext) -> Action:
    path = files.locate(arguments.file_path)
    traits = reads([path])

    async def run() -> ToolResult:
        shown = await files.show(path, arguments.offset, arguments.limit or None, context.result_limit)
        return (
            ToolResult(f"The image {files.name(path)}", images=(shown,))
            if isinstance(shown, Image)
            else ToolResult(shown)
        )

    return Action(f"Read {files.name(traits.paths[0])}", run, traits, Reads((path,)))


def _glob(files: SessionFiles, arguments: Glob, context: CallContext) -> Action:
    pattern, folder = os.path.expanduser(arguments.pattern.strip()), arguments.path
    if os.path.isabs(pattern) or pattern.startswith("../"):
        parts = Path(pattern).parts
        fixed = next((i for i, part in enumerate(parts) if glob.has_magic(part) or "{" in part), len(parts) - 1)
        folder, pattern = str(Path(folder or "", *parts[:fixed])), "/" + "/".join(parts[fixed:])
    given = [files.locate(folder)] if folder else files.roots

    async def run() -> ToolResult:
        tops = _real(given)
        if not all(top.is_dir() for top in tops):
            raise ToolError(f"{folder} is not a folder.")
        admits = _admitting(pattern or "*", tops, lambda path: not context.session.guard.is_denied(path))
        on_disk = await listing.list_files(tops, files.ripgrep())
        unsaved = [path for path in _unsaved(files, tops) if not os.path.exists(path)]

        def choose() -> list[str]:
            found = [path for path in [*_listed(unsaved, tops), *on_disk] if admits(path)]
            newest = sorted(sorted(found), key=_age) if len(found) <= 20_000 else sorted(found)
            return _bounded(
                [files.name(Path(each)) for each in newest[:MOST_PATHS]], len(found), context.result_limit, "files"
            )

        return ToolResult(
            "\n".join(await anyio.to_thread.run_sync(choose, abandon_on_cancel=True)) or "No files match."
        )

    return Action(f"Glob {arguments.pattern[:200]}", run, reads(given), Reads(tuple(given)))


def _grep(files: SessionFiles, arguments: Grep, context: CallContext) -> Action:
    if not arguments.pattern or "\0" in arguments.pattern or len(arguments.pattern) > 5000:
        raise ToolError("The pattern must have between 1 and 5,000 characters.")
    given = [files.locate(arguments.path)] if arguments.path else files.roots
    mode = arguments.output_mode

    async def run() -> ToolResult:
        tops = _real(given)
        if not files.exists(tops[0]) or (tops[0].exists() and not (tops[0].is_dir() or tops[0].is_file())):
            raise ToolError(f"{files.name(tops[0])} is not a file or a folder.")
        guard = context.session.guard
        admits = _admitting(arguments.glob, tops, lambda path: path in tops or guard.may_read(path))
        unsaved = _unsaved(files, tops)
        listed = await anyio.to_thread.run_sync(_listed, list(unsaved), tops) if unsaved else []
        name_glob = arguments.glob.removeprefix("**/")
        search = Search(
            arguments.pattern,
            tops,
            arguments.ignore_case,
            context=min(arguments.context, MOST_CONTEXT) if mode == "content" else 0,
            first_only=mode == "files_with_matches",
            name_glob=None if set(name_glob) & set("/!:\0") else name_glob,
            admits=admits,
        )
        hits, more = await grep(search, {path: unsaved[path] for path in listed if admits(path)}, files.ripgrep())
        if not hits and ("\n" in arguments.pattern or "\\n" in arguments.pattern):
            return ToolResult("No matches. A pattern is matched within one line.")
        lines, total = _hit_lines(files, hits, mode)
        unit = ("lines" if mode == "content" else "files") + (", and the search stopped early" if more else "")
        return ToolResult("\n".join(_bounded(lines, total + more, context.result_limit, unit)) or "No matches.")

    traits = reads(given)
    where = f" in {files.name(traits.paths[0])}" if arguments.path else ""
    return Action(f"Grep {arguments.pattern[:200]}{where}", run, traits, Reads(tuple(given)))


def _hit_lines(files: SessionFiles, hits: Sequence[Hit], mode: str) -> tuple[list[str], int]:
    """The first lines of the result, and how many there are in all."""
    if mode == "content":
        marked = ((hit, ":" if hit.is_match else "-") for hit in hits[:MOST_LINES])
        return [f"{files.name(Path(hit.path))}{mark}{hit.line}{mark}{hit.text}" for hit, mark in marked], len(hits)
    counts = Counter(hit.path for hit in hits)
    named = ((files.name(Path(path)), count) for path, count in islice(counts.items(), MOST_LINES))
    return [f"{name}:{count}" if mode == "count" else name for name, count in named], len(counts)


def _real(paths: Sequence[Path]) -> tuple[Path, ...]:
    """Taken again when a call runs: an earlier call of the batch may have changed a link."""
    return tuple(Path(os.path.realpath(each)) for each in paths)


def _admitting(pattern: str, tops: Sequence[Path], permitted: Callable[[Path], bool]) -> Callable[[str], bool]:
    matches = listing.glob_matcher(pattern) if pattern else lambda _: True
    prefixes = [str(top if top.is_dir() else top.parent).rstrip(os.sep) + os.sep for top in tops]

    def admits(path: str) -> bool:
        inside = next((path[len(prefix) :] for prefix in prefixes if path.startswith(prefix)), path)
        return matches(inside.replace(os.sep, "/")) and permitted(Path(path))

    return admits


def _unsaved(files: SessionFiles, tops: Sequence[Path]) -> dict[str, str]:
    near = (each for each in files.workspace.standings() if any(map(each.buffer.path.is_relative_to, tops)))
    return {str(each.buffer.path): each.buffer.text for each in near if each.state in ("dirty", "conflict")}


def _listed(paths: Sequence[str], tops: Sequence[Path]) -> list[str]:
    return [p for p in paths if any(Path(p).is_relative_to(top) and listing.is_listed(Path(p), top) for top in tops)]


def _age(path: str) -> float:
    try:
        return -os.stat(path).st_mtime
    except OSError:
        return float("-inf")


def _bounded(lines: Sequence[str], total: int, limit: int, unit: str) -> list[str]:
    shown = []
    for line in lines:
        if (limit := limit - len(line.encode(errors="replace")) - 1) < 100:
            break
        shown.append(line)
    if len(shown) < total:
        shown.append(f"[{len(shown):,} of {total:,} {unit}. Narrow the pattern or the path.]")
    return shown
