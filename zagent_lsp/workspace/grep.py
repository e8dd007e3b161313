"""Searches file contents. ripgrep does the disk; Python does unsaved buffers, legacy encodings, and all without it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import anyio.to_thread

from zagent_lsp.config.text import plain_lines
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.process.run import stream
from zagent_lsp.workspace import disk, listing
from zagent_lsp.workspace.disk import DiskFile

SECONDS = 20
PATTERN_SECONDS = 3
"""For one file."""
MOST_OUTPUT = 8 << 20
MOST_HITS = 20_000
SHOWN_CHARACTERS = 300
NOT_UTF8 = r"(?-u)(^|[\x00-\x7f])([\x80-\xc1\xf5-\xff]|[\xc2-\xf4]([\x00-\x7f\xc0-\xff]|$)|[\xc2-\xdf][\x80-\xbf]{2})"


class Hit(NamedTuple):
    path: str
    line: int
    text: str
    is_match: bool = True


class Search(NamedTuple):
    pattern: str
    tops: Sequence[Path]
    ignore_case: bool
    context: int
    first_only: bool
    """Only the names of the files are wanted."""
    name_glob: str | None
    """A glob with no slash, which ripgrep can apply itself."""
    admits: Callable[[str], bool]


async def grep(search: Search, buffers: dict[str, str], ripgrep: str | None) -> tuple[list[Hit], bool]:
    """The hits in order, and whether there are more. `buffers` stand in for their files."""
    deadline = time.monotonic() + SECONDS
    found = await _ripgrep(search, ripgrep, search.pattern) if ripgrep else None
    legacy: set[str] = set()
    if ripgrep and found and not search.pattern.isascii():
        odd = await _ripgrep(search._replace(first_only=True, context=0, ignore_case=False), ripgrep, NOT_UTF8)
        legacy = {hit.path for hit in odd[0]} if odd else set()

    def complete() -> tuple[list[Hit], bool]:
        hits = [hit for hit in found[0] if hit.path not in buffers and hit.path not in legacy] if found else []
        long = any(len(hit.text) > SHOWN_CHARACTERS for hit in hits)
        if found and not (buffers or legacy or long):
            return sorted(hits), found[1]
        compiled = _compile(search)
        hits = [hit._replace(text=_shorten(hit.text, compiled)) for hit in hits]
        walked = (each for top in search.tops for each in (listing.walk(top, deadline) if top.is_dir() else [str(top)]))
        paths = (path for path in (legacy if found else walked) if path not in buffers and search.admits(path))
        for path, text in _texts(buffers, paths):
            hits += _search_text(path, text, compiled, search)
            if time.monotonic() > deadline:
                raise TimeoutError
            if len(hits) > MOST_HITS:
                return sorted(hits), True
        return sorted(hits), bool(found and found[1])

    try:
        return await anyio.to_thread.run_sync(complete, abandon_on_cancel=True)
    except TimeoutError:
        raise ToolError("The search ran too long. Use a simpler pattern, or a smaller path.") from None


def _texts(buffers: dict[str, str], paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    yield from buffers.items()
    for path in paths:
        with suppress(ToolError):
            if file := disk.load(Path(path), path):
                yield path, file.plain


async def _ripgrep(search: Search, program: str, pattern: str) -> tuple[list[Hit], bool] | None:
    """None if ripgrep does not take the pattern."""
    output = bytearray()
    complaints: list[bytes] = []
    options = ["--line-number", "--with-filename", "--no-heading", "--crlf"]
    if search.ignore_case:
        options.append("--ignore-case")
    if search.first_only:
        options.append("--max-count=1")
    if search.context:
        options += [f"--context={search.context}", "--no-context-separator"]
    if search.name_glob:
        options += [f"--type-add=given:{search.name_glob}", "--type=given"]
    argv = [program, *listing.ripgrep_options(search.tops), *options, f"--regexp={pattern}"]
    argv += ["--", *map(str, search.tops)]
    code: int | None = 0
    with anyio.CancelScope() as enough:

        def take(chunk: bytes) -> bool:
            output.extend(chunk)
            if len(output) > MOST_OUTPUT:
                enough.cancel()
            return True

        def note(chunk: bytes) -> bool:
            complaints.append(chunk[:100])
            return True

        code = await stream(argv, cwd=Path(search.tops[0].anchor), env={}, timeout=SECONDS, stdout=take, stderr=note)
        if code == 2 and not output and complaints:
            return None
    if code is None:
        raise ToolError(f"The search ran for more than {SECONDS} s. Use a smaller path.")
    hits = await anyio.to_thread.run_sync(lambda: list(_parse(bytes(output), search.admits)))
    return hits[:MOST_HITS], enough.cancel_called or len(hits) > MOST_HITS


def _parse(output: bytes, admits: Callable[[str], bool]) -> Iterator[Hit]:
    last, admitted, path = b"", False, ""
    for record in output.split(b"\n"):
        name, _, rest = record.partition(b"\0")
        if name != last:
            last, path = name, os.fsdecode(name)
            admitted = bool(rest) and os.path.isabs(path) and admits(path)
        digits = len(rest[:12]) - len(rest[:12].lstrip(b"0123456789"))
        if admitted and digits:
            line = rest[digits + 1 :].removesuffix(b"\r")
            text = line.decode() if line.isascii() else DiskFile.of(line).text
            yield Hit(path, int(rest[:digits]), text, is_match=rest[digits : digits + 1] == b":")


def _compile(search: Search) -> Any:
    import regex

    try:
        if any(int(count) > 5000 for count in regex.findall(r"\{(\d{1,12})", search.pattern)):
            raise ValueError("a repeat count is too large")
        return regex.compile(search.pattern, regex.MULTILINE | (regex.IGNORECASE if search.ignore_case else 0))
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. Escape ( [ {{ and the like."
        ) from None


def _search_text(path: str, text: str, compiled: Any, search: Search) -> list[Hit]:
    text = plain_lines(text)
    if compiled.search(text, timeout=PATTERN_SECONDS, concurrent=True) is None:
        return []
    lines, deadline = text.removesuffix("\n").split("\n"), time.monotonic() + PATTERN_SECONDS

    def matches(line: str) -> bool:
        return compiled.search(line, timeout=max(0.001, deadline - time.monotonic()), concurrent=True) is not None

    found = (index for index, line in enumerate(lines) if matches(line))
    matching = set(islice(found, 1 if search.first_only else None))
    around = range(-search.context, search.context + 1)
    shown = {index + step for index in matching for step in around if 0 <= index + step < len(lines)}
    return [Hit(path, index + 1, _shorten(lines[index], compiled), index in matching) for index in shown]


def _shorten(line: str, compiled: Any) -> str:
    """A long line is shown around its match."""
    if len(line) <= SHOWN_CHARACTERS:
        return line
    found = compiled.search(line, timeout=PATTERN_SECONDS, concurrent=True)
    start = max(0, found.start() - SHOWN_CHARACTERS // 3) if found else 0
    end = start + SHOWN_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
