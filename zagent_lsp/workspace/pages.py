"""How a file is shown to the model: a page of numbered lines, or an image."""

import base64
import re
from pathlib import PurePath
from typing import NamedTuple

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.messages import Image
from zagent_lsp.ports.tool import ToolError

MAX_LINES = 2000
MAX_LINE_CHARACTERS = 2000
MAX_IMAGE_BYTES = 3_750_000
"""In base64 that is the 5 MB that providers take."""
SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}
READ_ON = re.compile(r"Read on with offset=(\d+)\.")
FENCE_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "rs": "rust", "md": "markdown", "rb": "ruby"}


class Page(NamedTuple):
    text: str
    whole_lines: list[int]
    """The lines that it shows uncut, counted from 0."""


def _image_kind(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "webp"
    return next((kind for start, kind in SIGNATURES.items() if data.startswith(start)), None)


def is_image(data: bytes) -> bool:
    return _image_kind(data) is not None


def image_of(data: bytes, name: str) -> Image:
    if len(data) > MAX_IMAGE_BYTES:
        limit = f"the limit for an image is {MAX_IMAGE_BYTES:,}"
        raise ToolError(f"{name} has {len(data):,} bytes, and {limit}. Scale it down.")
    return Image(f"image/{_image_kind(data)}", base64.b64encode(data).decode())


def page(text: str, first: int, count: int | None, limit: int) -> Page:
    """At most `limit` bytes, from line `first`; a negative one counts from the end."""
    lines = text.removesuffix("\n").split("\n") if text else []
    first = max(1, len(lines) + first + 1 if first < 0 else first)
    if first > len(lines):
        return Page(f"[The file has {len(lines):,} lines.]" if lines else "[The file is empty.]", [])
    wanted = lines[first - 1 : first - 1 + min(count or MAX_LINES, MAX_LINES * 5)]
    # A few long lines, such as prose or a log's, are shown whole while the page has room.
    longest = max(MAX_LINE_CHARACTERS, (limit - 200) // (1 if text.isascii() else 3) // len(wanted))
    shown: list[str] = []
    whole_lines = []
    room = limit - 200
    for number, line in enumerate(wanted, first):
        if is_cut := len(line) > longest:
            line = f"{line[:longest]}[... {len(line) - longest:,} more characters in this line; Grep shows parts of it]"
        room -= (len(line) if line.isascii() else len(line.encode(errors="replace"))) + len(f"{number}\t\n")
        if room < 0 and shown:
            break
        shown.append(f"{number}\t{line}")
        if room >= 0 and not is_cut:
            whole_lines.append(number - 1)
    last = first + len(shown) - 1
    if last < len(lines):
        shown.append(f"[Lines {first}-{last} of {len(lines):,}. Read on with offset={last + 1}.]")
    return Page("\n".join(shown), whole_lines)


def as_block(page_text: str, name: str) -> str:
    """A page in the form that text mode answers in. It has no line numbers, since a small model would copy them."""
    rows = [(re.match(r"\d+\t", row), row) for row in page_text.split("\n")]
    code = "\n".join(row[number.end() :] for number, row in rows if number)
    remarks = (row for number, row in rows if not number)
    remarks = (READ_ON.sub(lambda found: f"For more, write Read: {name}:{found[1]}", row) for row in remarks)
    suffix = PurePath(name).suffix[1:].lower()
    return "\n".join([name, fenced(code, FENCE_LANGUAGES.get(suffix, suffix)), *remarks])
