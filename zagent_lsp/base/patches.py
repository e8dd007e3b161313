"""Parses a patch in OpenAI's `*** Begin Patch` format. It knows nothing of the files that the patch names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.errors import UserError

MAX_PATCH_CHARACTERS = 2_000_000
MAX_PATCH_FILES = 200
MAX_PATCH_HUNKS = 2000

BEGIN, END, END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
HEADER = re.compile(r"\*\*\* (Add File|Delete File|Update File|Move to):(.*)")
WRAPPER_START = re.compile(r"```\w*|(?:apply_?patch\s*)?(?:<<-?\s*(['\"]?)\w+\1)?")
WRAPPER_END = re.compile(r"```|\w*|\*\*\* End Patch")
LINE_RANGES = re.compile(r"^-\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*")
"""The rest of a unified diff's `@@` line, which says nothing that can be trusted."""
NO_NEWLINE = "\\ No newline at end of file"
FILE_HEADERS = "`*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`"


class PatchError(UserError):
    """The text is not a patch. The message says what to send instead."""


class Line(NamedTuple):
    mark: str
    """A space for context, `-` or `+`."""
    text: str


@dataclass(slots=True)
class PatchHunk:
    anchors: list[str] = field(default_factory=list)
    """The texts of its `@@` lines: lines of the file that come before it, outermost first."""
    lines: list[Line] = field(default_factory=list)
    at_end_of_file: bool = False

    @property
    def old_lines(self) -> list[str]:
        return [line.text for line in self.lines if line.mark != "+"]

    @property
    def new_lines(self) -> list[str]:
        return [line.text for line in self.lines if line.mark != "-"]


@dataclass(slots=True)
class FilePatch:
    action: Literal["add", "update", "delete"]
    path: str
    new_path: str | None = None
    hunks: list[PatchHunk] = field(default_factory=list)

    @property
    def content(self) -> str:
        """The text of an added file."""
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.new_lines)


def parse_patch(text: str) -> list[FilePatch]:
    """Raises `PatchError`."""
    if len(text) > MAX_PATCH_CHARACTERS:
        raise PatchError(f"The patch has over {MAX_PATCH_CHARACTERS:,} characters. Send it as several smaller ones.")
    sections: list[tuple[re.Match[str], list[tuple[int, str]]]] = []
    for number, line in _body(text):
        # Within an update, a header after a space is a line of context.
        in_update = bool(sections) and sections[-1][0][1] == "Update File" and bool(sections[-1][1])
        header = HEADER.fullmatch(line.rstrip() if in_update else line.strip())
        if header and header[1] != "Move to":
            sections.append((header, []))
        elif sections:
            sections[-1][1].append((number, line))
        elif line.strip():
            raise _unexpected(number, line, f"Start each file with {FILE_HEADERS}.")
    if not 0 < len(sections) <= MAX_PATCH_FILES:
        raise PatchError(f"A patch needs between 1 and {MAX_PATCH_FILES} files, each starting with {FILE_HEADERS}.")
    patches = [_file_patch(header, lines) for header, lines in sections]
    # Each `@@` line costs a search of the file.
    if sum(len(hunk.anchors) or 1 for patch in patches for hunk in patch.hunks) > MAX_PATCH_HUNKS:
        raise PatchError(f"The patch has over {MAX_PATCH_HUNKS:,} hunks. Send it as several smaller ones.")
    return patches


def render_patch(patches: Iterable[FilePatch]) -> str:
    """The text that `parse_patch` reads as these patches."""
    lines = [BEGIN]
    for patch in patches:
        lines.append(f"*** {patch.action.capitalize()} File: {patch.path}")
        if patch.new_path:
            lines.append(f"*** Move to: {patch.new_path}")
        for hunk in patch.hunks:
            if patch.action == "update":
                lines += [f"@@ {anchor} @@" for anchor in hunk.anchors] or ["@@"]
            lines += (line.mark + line.text for line in hunk.lines)
            if hunk.at_end_of_file:
                lines.append(END_OF_FILE)
    return "\n".join([*lines, END])


def _body(text: str) -> list[tuple[int, str]]:
    """The numbered lines between the two markers. A here-document or a code fence may surround them."""
    lines = plain_lines(text).removeprefix("\ufeff").split("\n")
    first, last = 0, len(lines) - 1
    while first < last and WRAPPER_START.fullmatch(lines[first].strip()):
        first += 1
    if lines[first].strip() != BEGIN:
        raise PatchError(f"The first line of a patch must be `{BEGIN}`.")
    end = None
    while last > first and WRAPPER_END.fullmatch(lines[last].strip()):
        if lines[last].strip() == END and (end is None or lines[last] == END):
            end = last
        last -= 1
    if end is None:
        raise PatchError(f"The last line of a patch must be `{END}`. If it was cut off, send a smaller one.")
    # Two patches that were sent as one are one patch.
    return [(index + 1, lines[index]) for index in range(first + 1, end) if lines[index] not in (BEGIN, END)]


def _file_patch(header: re.Match[str], lines: list[tuple[int, str]]) -> FilePatch:
    path = _path(header)
    while lines and not lines[-1][1]:
        lines.pop()
    if header[1] == "Add File":
        for number, line in lines:
            if line and not line.startswith("+") and line not in (END_OF_FILE, NO_NEWLINE):
                raise _unexpected(number, line, "Each line of an added file starts with `+`.")
        added = [Line("+", line[1:]) for _, line in lines if line[:1] in ("+", "")]
        return FilePatch("add", path, hunks=[PatchHunk(lines=added)])
    if header[1] == "Delete File":
        if extra := next((numbered for numbered in lines if numbered[1].strip()), None):
            raise _unexpected(*extra, "Nothing follows `*** Delete File: PATH` but the next file.")
        return FilePatch("delete", path)
    move = HEADER.fullmatch(lines[0][1].strip()) if lines else None
    new_path = _path(move) if move and move[1] == "Move to" else None
    hunks = _hunks(lines[1:] if new_path else lines)
    if not new_path and all(line.mark == " " for hunk in hunks for line in hunk.lines):
        raise PatchError(f"The update of {path[:200]} changes nothing. Mark old lines with `-` and new ones with `+`.")
    return FilePatch("update", path, new_path, hunks)


def _path(header: re.Match[str]) -> str:
    if path := header[2].strip():
        return path
    raise PatchError(f"`*** {header[1]}:` needs a path on the same line.")


def _hunks(lines: list[tuple[int, str]]) -> list[PatchHunk]:
    hunks = [PatchHunk()]
    for number, line in lines:
        hunk = hunks[-1]
        if line.startswith("@@"):
            if hunk.lines:
                hunks.append(hunk := PatchHunk())
            if anchor := LINE_RANGES.sub("", line[2:].strip()).removesuffix("@@").strip():
                hunk.anchors.append(anchor)
        elif line.rstrip() == END_OF_FILE:
            hunk.at_end_of_file = True
            hunks.append(PatchHunk())
        elif line[:1] in (" ", "-", "+"):
            hunk.lines.append(Line(line[0], line[1:]))
        elif not line:
            # An empty line of context often loses its space.
            if hunk.lines:
                hunk.lines.append(Line(" ", ""))
        elif line != NO_NEWLINE:
            raise _unexpected(number, line, "Each line of an update starts with a space, `-`, `+` or `@@`.")
    return [hunk for hunk in hunks if hunk.lines]


def _unexpected(number: int, line: str, hint: str) -> PatchError:
    return PatchError(f"Line {number} of the patch is not understood: {line[:100]!r}. {hint}")
