"""Searches file contents. ripgrep does the disk; Python does unsaved buffers, legacy encodings, and all without it.

Matches are counted in every file first, and lines are fetched only for the files that will be shown. So the totals
are true, the order is fixed, and a file that is filtered out takes no room from the others.
"""

import os
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import anyio.to_thread

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk, listing
from zagent_lsp.workspace.disk import DiskFile

TIMEOUT_SECONDS = 20
PATTERN_TIMEOUT_SECONDS = 3
"""For one file."""
MAX_COUNTED_MATCHES = 20_000
"""Python stops counting this far past the lines that are wanted."""
MAX_FILES_PER_COMMAND = 100
SHOWN_CHARACTERS = 300
NOT_UTF8 = r"(?-u)(^|[\x00-\x7f])([\x80-\xc1\xf5-\xff]|[\xc2-\xf4]([\x00-\x7f\xc0-\xff]|$)|[\xc2-\xdf][\x80-\xbf]{2})"


class Hit(NamedTuple):
    path: str
    line: int
    text: str
    is_match: bool = True


class Search(NamedTuple):
    """The parameters of one search."""

    pattern: str
    tops: Sequence[Path]
    admits: Callable[[str], bool]
    name_globs: Sequence[str] = ()
    """They cover the names of all admitted files, so ripgrep need not open the others."""
    ignore_case: bool = False
    multiline: bool = False
    only_matching: bool = False
    before: int = 0
    after: int = 0
    first_only: bool = False
    """Only the names of the files are wanted."""
    max_lines: int = 0
    """How many lines to fetch, context included."""


class Matches(NamedTuple):
    counts: dict[str, int]
    """For each file that matches, in order."""
    lines: list[Hit]
    stopped_early: bool = False


async def grep(search: Search, buffers: Mapping[str, str], ripgrep: str | None) -> Matches:
    """`buffers` stand in for their files."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        if ripgrep and (found := await _grep_with_ripgrep(search, buffers, ripgrep, deadline)):
            return found
        paths = (path for top in search.tops for path in listing.walk(top, deadline) if search.admits(path))
        return await anyio.to_thread.run_sync(_grep_in_python, search, paths, buffers, deadline, abandon_on_cancel=True)
    except TimeoutError:
        raise ToolError("The search ran too long. Use a simpler pattern, or a smaller path.") from None


async def _grep_with_ripgrep(
    search: Search, buffers: Mapping[str, str], program: str, deadline: float
) -> Matches | None:
    """None if ripgrep does not take the pattern."""
    counting = [*_match_options(search), "--count-matches" if search.multiline else "--count"]
    counts = await _count(search, [program, *counting, *(["--max-count=1"] if search.first_only else [])], deadline)
    if counts is None:
        return None
    # ripgrep matches bytes, so it would miss text in a legacy encoding, and a line break that is CRLF.
    signs = [] if search.pattern.isascii() else [f"--regexp={NOT_UTF8}"]
    if search.multiline:
        signs.append(r"--regexp=\r")
    to_decode = await _count(search, [program, "--count", "--max-count=1", *signs], deadline) if signs else None
    own = Matches({}, [])
    if buffers or to_decode:
        own = await anyio.to_thread.run_sync(
            _grep_in_python, search, to_decode or (), buffers, deadline, abandon_on_cancel=True
        )
    for path in (*buffers, *(to_decode or ())):
        counts.pop(path, None)
    lines = await _fetch_lines(search, counts, program, deadline)
    lines = sorted(lines + own.lines, key=lambda hit: (hit.path, hit.line))[: search.max_lines]
    return Matches(dict(sorted((counts | own.counts).items())), lines, own.stopped_early)


def _match_options(search: Search) -> list[str]:
    options = ["--crlf", f"--regexp={search.pattern}"]
    if search.ignore_case:
        options.append("--ignore-case")
    if search.multiline:
        options += ["--multiline", "--multiline-dotall"]
    return options


async def _count(search: Search, command: Sequence[str], deadline: float) -> dict[str, int] | None:
    """The admitted files that match, in order."""
    command = [*command, "--with-filename", *(f"--type-add=given:{name}" for name in search.name_globs)]
    if search.name_globs:
        command.append("--type=given")
    outputs: list[bytes] = []
    for top in search.tops:
        options = await anyio.to_thread.run_sync(listing.ripgrep_options, top)
        output = await listing.run_ripgrep([*command, *options], [str(top)], deadline)
        if output is None:
            return None
        if len(output) > listing.MAX_OUTPUT_BYTES:
            raise TimeoutError
        outputs.append(output)

    def parse() -> dict[str, int]:
        records = sorted(re.findall(r"([^\0]+)\0(\d+)\r?\n", os.fsdecode(b"".join(outputs))))
        return {path: int(count) for path, count in records if search.admits(path)}

    return await anyio.to_thread.run_sync(parse, abandon_on_cancel=True)


async def _fetch_lines(search: Search, counts: Mapping[str, int], program: str, deadline: float) -> list[Hit]:
    command = [program, *listing.RIPGREP, *_match_options(search), "--threads=1", f"--max-count={search.max_lines}"]
    command += ["--line-number", "--with-filename", "--no-heading", "--no-context-separator"]
    command += [f"--before-context={search.before}", f"--after-context={search.after}"]
    if search.only_matching:
        command.append("--only-matching")
    lines: list[Hit] = []
    remaining = iter(counts)
    while (missing := search.max_lines - len(lines)) > 0:
        batch, expected = [], 0
        for path in islice(remaining, MAX_FILES_PER_COMMAND):
            batch.append(path)
            if (expected := expected + counts[path]) >= missing:
                break
        if not batch:
            break
        output = await listing.run_ripgrep(command, batch, deadline) or b""
        lines += await anyio.to_thread.run_sync(_parse_lines, output, set(batch), missing, search)
        if len(output) > listing.MAX_OUTPUT_BYTES:
            break
    return lines


def _parse_lines(output: bytes, paths: set[str], limit: int, search: Search) -> list[Hit]:
    hits = []
    for record in islice(re.finditer(rb"^([^\0\n]+)\0(\d+)([:-])(.*)\n", output, re.MULTILINE), limit):
        path, line = os.fsdecode(record[1]), record[4].removesuffix(b"\r")
        text = line.decode() if line.isascii() else DiskFile.of(line).text
        if len(text) > SHOWN_CHARACTERS:
            text = _shorten(text, _compile(search))
        if path in paths:
            hits.append(Hit(path, int(record[2]), text, is_match=record[3] == b":"))
    return hits


def _grep_in_python(search: Search, paths: Iterable[str], buffers: Mapping[str, str], deadline: float) -> Matches:
    compiled, found, total = _compile(search), Matches({}, []), 0
    for path in sorted({*paths, *buffers}):
        if time.monotonic() > deadline:
            raise TimeoutError
        if total > search.max_lines + MAX_COUNTED_MATCHES:
            return found._replace(stopped_early=True)
        text = plain_lines(buffers[path]) if path in buffers else _text_on_disk(path)
        if not text or compiled.search(text, timeout=PATTERN_TIMEOUT_SECONDS, concurrent=True) is None:
            continue
        lines = text.removesuffix("\n").split("\n")
        spans = list(islice(_matching_spans(text, lines, compiled, search), 1 if search.first_only else None))
        if spans:
            found.counts[path] = len(spans)
            total += len(spans)
            found.lines.extend(islice(_hits(path, lines, spans, compiled, search), search.max_lines - len(found.lines)))
    return found


def _text_on_disk(path: str) -> str:
    with suppress(ToolError, OSError):
        if file := disk.load(Path(path), path):
            return file.plain
    return ""


def _compile(search: Search) -> Any:
    import regex

    flags = regex.MULTILINE
    if search.ignore_case:
        flags |= regex.IGNORECASE
    if search.multiline:
        flags |= regex.DOTALL
    try:
        if any(int(count) > 5000 for count in regex.findall(r"\{(\d{1,12})", search.pattern)):
            raise ValueError("a repeat count is too large")
        return regex.compile(search.pattern, flags)
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. Escape ( [ {{ and the like."
        ) from None


class Span(NamedTuple):
    """The indexes of the lines that a match covers, and the text that matched."""

    lines: range
    parts: Iterable[str]


def _matching_spans(text: str, lines: Sequence[str], compiled: Any, search: Search) -> Iterator[Span]:
    """One for each matching line; in a multiline search, one for each match."""
    if search.multiline:
        starts = [0, *accumulate(len(line) + 1 for line in lines[:-1])]
        for match in compiled.finditer(text, timeout=PATTERN_TIMEOUT_SECONDS, concurrent=True):
            last = max(match.start(), match.end() - 1)
            covered = range(bisect_right(starts, match.start()) - 1, bisect_right(starts, last))
            yield Span(covered, match[0].removesuffix("\n").split("\n"))
        return
    deadline = time.monotonic() + PATTERN_TIMEOUT_SECONDS
    for index, line in enumerate(lines):
        timeout = max(0.001, deadline - time.monotonic())
        if compiled.search(line, timeout=timeout, concurrent=True):
            matches = compiled.finditer(line, timeout=timeout) if search.only_matching else ()
            yield Span(range(index, index + 1), [match[0] for match in matches])


def _hits(path: str, lines: Sequence[str], spans: Sequence[Span], compiled: Any, search: Search) -> Iterator[Hit]:
    if search.only_matching:
        for span in spans:
            for step, part in enumerate(span.parts):
                if part:
                    yield Hit(path, span.lines[step if search.multiline else 0] + 1, _shorten(part, compiled))
        return
    matching, end = {index for span in spans for index in span.lines}, 0
    for span in spans:
        start, end = max(end, span.lines.start - search.before), min(len(lines), span.lines.stop + search.after)
        for index in range(start, end):
            yield Hit(path, index + 1, _shorten(lines[index], compiled), index in matching)


def _shorten(line: str, compiled: Any) -> str:
    """A long line is shown around its match."""
    if len(line) <= SHOWN_CHARACTERS:
        return line
    found = compiled.search(line, timeout=PATTERN_TIMEOUT_SECONDS, concurrent=True)
    start = max(0, found.start() - SHOWN_CHARACTERS // 3) if found else 0
    end = start + SHOWN_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
