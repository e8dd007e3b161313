"""Read, Glob and Grep. They see unsaved buffers, and leave out what the rules hide."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import anyio.to_thread
from msgspec import Meta, field

from zagent_lsp.base.messages import Image
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.access import Reads
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)
from zagent_lsp.workspace import globs, listing, viewing, visible
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.grep import Hit, Matches, Search

DEFAULT_PATHS = 200
DEFAULT_LINES = 250
MAX_LINES = 5000
MAX_FILES_SORTED_BY_AGE = 20_000
MAX_SKIPPED_NAMES = 8
FOOTER_BYTES = 200

Count = Annotated[int, Meta(ge=0, le=1_000_000)]


class Read(Arguments):
    file_path: str
    offset: Annotated[int, Meta(description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=0, description="How many lines")] = 0
    pages: Annotated[str | int, UNLISTED] = ""

    aliases: ClassVar = {"path": "file_path", "filePath": "file_path", "start_line": "offset"}


class Glob(Arguments):
    pattern: str
    path: str | None = None
    head_limit: Annotated[Count, UNLISTED] = DEFAULT_PATHS
    offset: Annotated[Count, UNLISTED] = 0

    aliases: ClassVar = {"limit": "head_limit", "dir_path": "path", "glob": "pattern"}


class Grep(Arguments):
    pattern: str
    path: str | None = None
    glob: Annotated[str, Meta(description="Only files like this, e.g. *.py")] = ""
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    context: Annotated[Count, Meta(description="Lines around each match")] = 0
    ignore_case: bool = field(default=False, name="-i")
    after: Annotated[Count | None, UNLISTED] = field(default=None, name="-A")
    before: Annotated[Count | None, UNLISTED] = field(default=None, name="-B")
    line_numbers: Annotated[bool, UNLISTED] = field(default=True, name="-n")
    only_matching: Annotated[bool, UNLISTED] = field(default=False, name="-o")
    multiline: Annotated[bool, UNLISTED] = False
    type: Annotated[str, UNLISTED] = ""
    head_limit: Annotated[Count, UNLISTED] = DEFAULT_LINES
    offset: Annotated[Count, UNLISTED] = 0

    aliases: ClassVar = {
        "-C": "context",
        "include": "glob",
        "limit": "head_limit",
        "file_path": "path",
        "ignore_case": "-i",
        "ignoreCase": "-i",
    }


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


def read_traits(paths: Sequence[Path]) -> Traits:
    return Traits(read_only=True, concurrent_safe=True, side_effect_scope="paths", paths=_real(paths))


def _read(files: SessionFiles, arguments: Read, context: CallContext) -> Action:
    path = files.locate(arguments.file_path)
    traits = read_traits([path])
    pages = _page_range(arguments) if arguments.pages else None

    async def run() -> ToolResult:
        first, count = arguments.offset, arguments.limit or None
        if pages:
            first, count = await viewing.lines_of_pages(files, path, pages, [path])
        shown = await viewing.show(files, path, first, count, context.result_limit, [path])
        return (
            ToolResult(f"The image {files.name(path)}", images=(shown,))
            if isinstance(shown, Image)
            else ToolResult(shown)
        )

    return Action(f"Read {files.name(traits.paths[0])}", run, traits, Reads((path,)))


def _page_range(arguments: Read) -> range:
    if arguments.offset > 1 or arguments.offset < 0 or arguments.limit:
        raise ToolError("`pages` cannot go with offset or limit, which count lines. Send one or the other.")
    given = re.fullmatch(r"\s*([1-9]\d{0,5})(?:\s*-\s*([1-9]\d{0,5}))?\s*", str(arguments.pages))
    if not given or not (pages := range(int(given[1]), int(given[2] or given[1]) + 1)):
        raise ToolError('`pages` must be one page or one range, such as "3" or "1-5".')
    return pages


class Selection:
    """The files that a Glob or Grep call covers: those below its folders that match its patterns.

    The search starts at the folder or file that a pattern names, so that what git ignores is found when asked for.
    """

    def __init__(self, files: SessionFiles, path: str | None, patterns: Sequence[str], file_type: str = "") -> None:
        self._files = files
        self.bases = [files.locate(path)] if path else files.roots
        if len(patterns) == 1 and (absolute := globs.split_absolute(patterns[0], self.bases[0])):
            self.bases, patterns = [absolute[0]], [absolute[1]]
        self._filter = globs.PathFilter(patterns)
        self._extensions = globs.extensions_of(file_type) if file_type else ("",)
        self._starts: dict[Path, str] = {}
        for base in self.bases:
            for start in self._filter.starts(base):
                # A pattern is no request for permission: what it may not read is filtered out, as anywhere else.
                is_open = files.session.policy.reads.visibility(base / start, chosen=[base]).shows_text
                allowed = start if is_open else ""
                self._starts[base / allowed] = allowed
        self.named = list(self._starts)
        """Where the search starts, with links not resolved."""
        self.tops: Sequence[Path] = ()
        """The same as real paths, once `resolve` has run."""
        self._prefixes: list[tuple[str, str]] = []

    @property
    def name_globs(self) -> list[str]:
        return self._filter.file_names() or [f"*{extension}" for extension in self._extensions if extension]

    def resolve(self) -> None:
        """Follows links, and raises `ToolError` for a place that cannot be searched."""
        self.tops = _real(self.named)
        for top, start in zip(self.tops, self._starts.values(), strict=True):
            self._check(top)
            if os.path.isdir(top):
                self._prefixes.append((os.path.join(top, ""), f"{start}/" if start else ""))
            else:
                self._prefixes.append((str(top), start or top.name))

    def matches(self, path: str) -> bool:
        names = (start + path[len(prefix) :] for prefix, start in self._prefixes if path.startswith(prefix))
        return path.endswith(self._extensions) and any(self._filter.matches(n.replace(os.sep, "/")) for n in names)

    async def explain_miss(self, verdict: str, *, reads_text: bool) -> ToolResult:
        """Adds what was not searched, so that the model does not conclude too much."""
        policy = self._files.session.policy.reads
        shows_text = policy.text_filter(self.tops)

        def skipped() -> Iterator[str]:
            for path, left_out in listing.survey(self.tops):
                is_folder = path.endswith(os.sep)
                if not (left_out or reads_text) or not (is_folder or self.matches(path)):
                    continue
                if (left_out or not shows_text(path)) and policy.visible_names([path]):
                    yield self._files.name(Path(path)) + ("/" if is_folder else "")

        names = await anyio.to_thread.run_sync(lambda: ", ".join(islice(skipped(), MAX_SKIPPED_NAMES)))
        if not names:
            return ToolResult(verdict)
        return ToolResult(
            f"{verdict} Skipped as ignored, private or unreadable: {names}. Name one in `path` to search it."
        )

    def _check(self, top: Path) -> None:
        name = self._files.name(top)
        try:
            if top.is_dir():
                os.scandir(os.path.join(top, ".")).close()
            elif top.is_file():
                top.open("rb").close()
            elif not self._files.workspace.buffer_state(top):
                top.stat()
                raise ToolError(f"{name} is not a file or a folder.")
        except OSError as error:
            raise ToolError(f"Cannot search {name}: {error.strerror}.") from None


def _glob(files: SessionFiles, arguments: Glob, context: CallContext) -> Action:
    selection = Selection(files, arguments.path, [arguments.pattern.strip() or "*"])

    async def run() -> ToolResult:
        selection.resolve()
        listed = await visible.list_files(files, selection.tops, unsaved=True)

        def choose() -> list[str]:
            found = sorted(filter(selection.matches, listed))
            return sorted(found, key=_age) if len(found) <= MAX_FILES_SORTED_BY_AGE else found

        found = await anyio.to_thread.run_sync(choose, abandon_on_cancel=True)
        if not found:
            return await selection.explain_miss("No files match.", reads_text=False)
        names = [files.name(Path(path)) for path in found[arguments.offset : _page_end(arguments)]]
        return _page(names, arguments.offset, len(found), f"{len(found):,} files", context.result_limit)

    return Action(f"Glob {arguments.pattern[:200]}", run, read_traits(selection.named), Reads(tuple(selection.named)))


def _grep(files: SessionFiles, arguments: Grep, context: CallContext) -> Action:
    if not arguments.pattern or "\0" in arguments.pattern or len(arguments.pattern) > 5000:
        raise ToolError("The pattern must have between 1 and 5,000 characters.")
    selection = Selection(files, arguments.path, globs.split_list(arguments.glob), arguments.type)

    async def run() -> ToolResult:
        selection.resolve()
        found = await visible.search(files, _search_for(arguments, selection), approved=selection.tops)
        if found.counts:
            return _grep_result(files, arguments, found, context.result_limit)
        if not arguments.multiline and ("\n" in arguments.pattern or "\\n" in arguments.pattern):
            return ToolResult("No matches. A pattern is matched within one line, unless you send multiline: true.")
        return await selection.explain_miss("No matches.", reads_text=True)

    where = f" in {files.name(_real(selection.bases)[0])}" if arguments.path else ""
    title = f"Grep {arguments.pattern[:200]}{where}"
    return Action(title, run, read_traits(selection.named), Reads(tuple(selection.named)))


def _search_for(arguments: Grep, selection: Selection) -> Search:
    before = arguments.context if arguments.before is None else arguments.before
    after = arguments.context if arguments.after is None else arguments.after
    if arguments.only_matching and (before or after):
        raise ToolError("`-o` shows only the matches, so it cannot go with context, -A or -B. Send one or the other.")
    return Search(
        arguments.pattern,
        selection.tops,
        selection.matches,
        selection.name_globs,
        ignore_case=arguments.ignore_case,
        multiline=arguments.multiline,
        only_matching=arguments.only_matching,
        before=before,
        after=after,
        first_only=arguments.output_mode == "files_with_matches",
        # One line more than the page tells whether another page follows.
        max_lines=_page_end(arguments) + 1 if arguments.output_mode == "content" else 0,
    )


def _grep_result(files: SessionFiles, arguments: Grep, found: Matches, result_limit: int) -> ToolResult:
    def show_hit(hit: Hit) -> str:
        fields = [hit.line, hit.text] if arguments.line_numbers else [hit.text]
        return (":" if hit.is_match else "-").join(map(str, [files.name(Path(hit.path)), *fields]))

    page, total = slice(arguments.offset, _page_end(arguments)), f"{len(found.counts):,} files"
    if arguments.output_mode == "content":
        matches = sum(found.counts.values())
        lines, total = [show_hit(hit) for hit in found.lines[page]], f"{matches:,} matches in {total}"
        available = len(found.lines) if arguments.multiline else max(len(found.lines), matches)
    else:
        named = [(files.name(Path(path)), count) for path, count in list(found.counts.items())[page]]
        lines = [f"{name}:{count}" if arguments.output_mode == "count" else name for name, count in named]
        available = len(found.counts)
    if found.stopped_early:
        total, available = f"at least {total}", available + 1
    return _page(lines, arguments.offset, available, total, result_limit)


def _page_end(arguments: Glob | Grep) -> int:
    """A `head_limit` of 0 asks for all that fits."""
    return arguments.offset + min(arguments.head_limit or MAX_LINES, MAX_LINES)


def _page(lines: Sequence[str], offset: int, available: int, total: str, result_limit: int) -> ToolResult:
    """As many of `lines` as fit, and how to go on if more than those are `available`."""
    if not lines:
        return ToolResult(f"Nothing is left at offset={offset}: there are {total}.")
    shown: list[str] = []
    room = result_limit - FOOTER_BYTES
    for line in lines:
        if (room := room - len(line.encode(errors="replace")) - 1) < 0 and shown:
            break
        shown.append(line)
    if (end := offset + len(shown)) < available:
        shown.append(f"[There are {total}. Narrow the pattern or the path, or go on with offset={end}.]")
    return ToolResult("\n".join(shown))


def _real(paths: Sequence[Path]) -> tuple[Path, ...]:
    """Taken again when a call runs: an earlier call of the batch may have changed a link."""
    return tuple(real_path(path) for path in paths)


def _age(path: str) -> float:
    try:
        return -os.stat(path).st_mtime
    except OSError:
        return float("-inf")
