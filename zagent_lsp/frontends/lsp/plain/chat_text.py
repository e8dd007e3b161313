"""Parses and edits the text of a chat file. The user's draft is under the last `## You`, and we write above that.

Every function takes the text as it is now, however the user has rearranged it.
"""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from zagent_lsp.base.paths import CHAT_SUFFIX
from zagent_lsp.workspace.diff import Splice

YOU, AGENT = "## You", "## zagent"
HINT = "<!-- Type under the last heading, then pick the code action Send. /help lists the commands. -->"
NEW_FILE = f"<!-- zagent shown: -->\n{HINT}\n\n{YOU}\n\n\n"
HEADING = re.compile(r"(?:^|(?<=\A\ufeff))## (You|zagent)[ \t]*(?=\r*$)", re.MULTILINE)
SESSION = re.compile(r"ses_[0-9a-f]{12}")
MARKER = re.compile(rf"^\ufeff?(<!-- zagent session: ({SESSION.pattern}) -->)", re.MULTILINE)
BOOKMARK = re.compile(
    r"^\ufeff?(<!-- zagent shown:(?: ([\w:.%~-]+))?(?: and (\d{1,9}) of ([\w:.%~-]+))? -->)", re.MULTILINE
)
PREAMBLE = re.compile(rf"\ufeff?(?:\s*(?:<!-- zagent (?:session|shown):[\w :.%~-]*? -->|{re.escape(HINT)}))*", re.ASCII)


class Bookmark(NamedTuple):
    """How much of the transcript a file shows. It is written in the same edit as the text, so the two always agree."""

    done_id: str = ""
    """The last item that is there in full; empty for none."""
    partial_id: str = ""
    """The item that is there in part."""
    length: int = 0


def is_chat(path: Path) -> bool:
    return path.name.endswith(CHAT_SUFFIX)


def session_of(path: Path, text: str) -> str | None:
    """The name says which session a file shows, unless a marker in it says otherwise."""
    if marker := MARKER.search(text):
        return marker[2]
    return named[0] if (named := SESSION.search(path.name)) else None


def bookmark_of(text: str) -> Bookmark | None:
    """None for a file that shows a conversation and has no bookmark, as those of the first release do."""
    if found := BOOKMARK.search(text, 0, _input_start(text)):
        return Bookmark(unquote(found[2] or ""), unquote(found[4] or ""), int(found[3] or 0))
    return None if any(heading[1] == "zagent" for heading in HEADING.finditer(text)) else Bookmark()


def input_line(text: str) -> int:
    """The line of the heading that the user types under."""
    return text.count("\n", 0, _input_start(text))


def draft(text: str) -> tuple[int, int]:
    """Where the unsent text is, without the blank space around it."""
    start = _input_start(text)
    if heading := HEADING.match(text, start):
        start = heading.end()
    rest = text[start:]
    if not rest.strip():
        return len(text), len(text)
    return start + len(rest) - len(rest.lstrip()), start + len(rest.rstrip())


def add_to_transcript(text: str, addition: str, bookmark: Bookmark) -> list[Splice]:
    marking = _write_bookmark(text, bookmark)
    if not addition:
        return [marking]
    adding = _above_draft(text, addition)
    if marking.end == adding.start:
        # Editors disagree on the order of edits that touch.
        return [Splice(marking.start, adding.end, marking.text + adding.text)]
    return [marking, adding]


def add_to_draft(text: str, words: str) -> Splice:
    last = _last_heading(text)
    heading = f"\n\n{YOU}" if last and last[1] != "You" else ""
    return Splice(len(text.rstrip("\r\n")), len(text), _in_line_ends_of(text, f"{heading}\n\n{words}\n"))


def mark_session(text: str, session_id: str) -> Splice:
    marker = f"<!-- zagent session: {session_id} -->"
    if old := MARKER.search(text):
        return Splice(*old.span(1), marker)
    at = _after_bom(text)
    return Splice(at, at, _in_line_ends_of(text, f"{marker}\n"))


def _write_bookmark(text: str, bookmark: Bookmark) -> Splice:
    # A call's id comes from the provider, and can hold anything.
    done_id, partial_id = (quote(item_id, safe=":") for item_id in bookmark[:2])
    parts = ["<!-- zagent shown:", done_id, f"and {bookmark.length} of {partial_id}" if partial_id else "", "-->"]
    comment = " ".join(part for part in parts if part)
    if old := BOOKMARK.search(text, 0, _input_start(text)):
        return Splice(*old.span(1), comment)
    at = _after_bom(text)
    return Splice(at, at, _in_line_ends_of(text, f"{comment}\n"))


def _above_draft(text: str, addition: str) -> Splice:
    """If the user has removed their heading, it comes back."""
    at, gap = _input_start(text), _in_line_ends_of(text, "\n\n")
    if not HEADING.match(text, at):
        room = "" if text[at:].strip() else "\n"
        return Splice(at, at, _in_line_ends_of(text, f"{addition}\n\n{YOU}\n\n{room}"))
    if text.endswith(gap, 0, at):
        return Splice(at - len(gap), at - len(gap), _in_line_ends_of(text, addition))
    return Splice(at, at, _in_line_ends_of(text, addition) + gap)


def _input_start(text: str) -> int:
    """Where the last heading is, if that is the user's. A file with none of our headings is all draft."""
    if last := _last_heading(text):
        return last.start() if last[1] == "You" else len(text)
    preamble = PREAMBLE.match(text)
    return preamble.end() if preamble else 0


def _last_heading(text: str) -> re.Match[str] | None:
    """Searches backwards, so that the length of the conversation costs nothing."""
    at = len(text)
    while (at := text.rfind("\n## ", 0, at)) >= 0:
        if found := HEADING.match(text, at + 1):
            return found
    return HEADING.match(text, _after_bom(text))


def _after_bom(text: str) -> int:
    return int(text.startswith("\ufeff"))


def _in_line_ends_of(text: str, addition: str) -> str:
    first = text.find("\n")
    return addition.replace("\n", "\r\n") if first > 0 and text[first - 1] == "\r" else addition
