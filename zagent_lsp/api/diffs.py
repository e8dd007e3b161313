"""Splits the unified diff of a tool call or a question into one part for each file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from zagent_lsp.api.transcript import ChangeKind, FileDiff, HunkRange
from zagent_lsp.base.text import clean_text

FILE_HEADER = re.compile(
    r"^(?:--- (?:a/(?P<old>.*)|/dev/null)\n\+\+\+ (?:b/(?P<new>.*)|/dev/null)"
    r"|rename from .*\nrename to (?P<moved>.*))$",
    re.MULTILINE,
)
HUNK_HEADER = re.compile(r"\n@@ -(\d{1,9}),(\d{1,9}) \+(\d{1,9}),(\d{1,9}) @@")


def split_diff(diff: str | None, cwd: Path) -> tuple[FileDiff, ...]:
    """Nothing is dropped: text that names no file is a part too."""
    if not diff:
        return ()
    starts = [0]
    for header in FILE_HEADER.finditer(diff):
        if header.start() > 0 and not _ends_inside_hunk(diff[starts[-1] : header.start()]):
            starts.append(header.start())
    return tuple(_file_diff(diff[start:end], cwd) for start, end in zip(starts, [*starts[1:], len(diff)], strict=True))


def join_diffs(parts: Iterable[FileDiff]) -> str:
    return "".join(part.unified for part in parts)


def changed_lines(diff: str) -> list[str]:
    """The diff without its context and its line numbers, which move when the user types elsewhere."""
    return [line for line in diff.split("\n") if not line.startswith((" ", "@@"))]


def absolute_path(name: str, cwd: Path) -> str:
    return clean_text(os.path.normpath(cwd / name))


def _ends_inside_hunk(part: str) -> bool:
    """Then what looks like the next file's header is a removed line `-- a/x` and an added line `++ b/x`."""
    last = HUNK_HEADER.match(part, max(0, part.rfind("\n@@ -")))
    # A diff that was shortened has a note in brackets in the place of some lines.
    if last is None or part.find("\n[", last.end()) >= 0:
        return False
    return part.count("\n-", last.end()) + part.count("\n ", last.end()) < int(last[2])


def _file_diff(part: str, cwd: Path) -> FileDiff:
    header = FILE_HEADER.match(part)
    name = (header["moved"] or header["new"] or header["old"] or "") if header else ""
    body_start = header.end() if header else 0
    return FileDiff(
        path=absolute_path(name, cwd) if name else "",
        name=name,
        change=_change_kind(header) if header else "modified",
        added=part.count("\n+", body_start),
        removed=part.count("\n-", body_start),
        hunks=tuple(HunkRange(*map(int, numbers)) for numbers in HUNK_HEADER.findall(part)),
        unified=part,
    )


def _change_kind(header: re.Match[str]) -> ChangeKind:
    if header["moved"]:
        return "moved"
    if not header["old"]:
        return "created"
    return "modified" if header["new"] else "deleted"
