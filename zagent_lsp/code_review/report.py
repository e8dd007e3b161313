"""Reads findings from the model's reply. They are plain lines, so a model needs no tool, and a terminal no renderer."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from zagent_lsp.api.findings import Severity

MAX_FINDINGS = 200
MAX_REPLY_CHARACTERS = 200_000
MAX_MESSAGE_CHARACTERS = 1000
MAX_PLACE_CHARACTERS = 400

SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(["error", "bug", "critical", "high", "major", "p0", "p1"], "error"),
    **dict.fromkeys(["warning", "medium", "p2"], "warning"),
    **dict.fromkeys(["note", "nit", "info", "suggestion", "low", "minor", "p3"], "note"),
}
LABEL = rf"[*\[(]{{0,3}}({'|'.join(SEVERITIES)})(?:[*\])]{{1,3}}:?|:\*{{0,2}}|(?= [-–—] ))"
PLACE = re.compile(
    rf"[\s>#]*+(?:[-*+•] +|\d+[.)] +)?(?:{LABEL} +)?[*`\[]*+(?P<path>(?:[A-Za-z]:(?=[/\\]))?[^:`*]+?)[`*]*+"
    r"(?::L?|#L|,? \(?lines? )(?P<first>\d{1,7})(?:[-–]L?(?P<last>\d{1,7}))?(?::\d+)?[`*\])]*+[\s:,–—-]*+",
    re.IGNORECASE | re.ASCII,
)
SEVERITY = re.compile(rf"{LABEL}[\s:–—-]*", re.IGNORECASE | re.ASCII)
LIST_MARKER = re.compile(r"[-*+•] +")


class Reported(NamedTuple):
    name: str
    first: int
    last: int
    """Both are counted from 1."""
    severity: Severity
    message: str


def findings_in(reply: str) -> list[Reported]:
    """Whether each name is that of a file is for the caller to see."""
    return list(dict.fromkeys(islice(_findings(reply[:MAX_REPLY_CHARACTERS].splitlines()), MAX_FINDINGS)))


def _findings(lines: list[str]) -> Iterator[Reported]:
    places = [PLACE.match(line, 0, MAX_PLACE_CHARACTERS) for line in lines]
    for at, place in enumerate(places):
        if place is None:
            continue
        text = lines[at][place.end() :]
        # It goes on in the indented lines below, and in any if its own line is only a heading.
        for below in range(at + 1, len(lines)):
            line = lines[below]
            if places[below] or not line.strip() or "```" in line or (text.strip() and not line[0].isspace()):
                break
            text += " " + LIST_MARKER.sub("", line.strip(), 1) if LIST_MARKER.match(line.strip()) else f" {line}"
        text = " ".join(text.split())
        label = SEVERITY.match(text)
        severity = SEVERITIES[(label[1] if label else place[1] or "warning").lower()]
        if message := text[label.end() if label else 0 :][:MAX_MESSAGE_CHARACTERS]:
            first = int(place["first"])
            yield Reported(place["path"].strip(), first, max(first, int(place["last"] or 0)), severity, message)
