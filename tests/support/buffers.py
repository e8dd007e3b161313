"""An editor's side of text edits, written apart from the server's so that the two check each other."""

import re

UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def lines_of(text):
    if "\r" not in text:
        *whole, last = text.split("\n")
        return [*(f"{line}\n" for line in whole), last]
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)


def offset_of(text, position, encoding="utf-16"):
    lines, (codec, width) = lines_of(text), UNITS[encoding]
    if position["line"] >= len(lines):
        return len(text)
    line = lines[position["line"]].rstrip("\r\n").encode(codec)[: position["character"] * width].decode(codec)
    return sum(map(len, lines[: position["line"]])) + len(line)


def position_of(text, offset, encoding="utf-16"):
    lines, (codec, width) = lines_of(text[:offset]), UNITS[encoding]
    return {"line": len(lines) - 1, "character": len(lines[-1].encode(codec)) // width}


def range_of(text, start, end, encoding="utf-16"):
    return {"start": position_of(text, start, encoding), "end": position_of(text, end, encoding)}


def spans_of(text, edits, encoding="utf-16"):
    """Last first, so that each can be applied without moving the next."""
    spans = [
        (*(offset_of(text, edit["range"][end], encoding) for end in ("start", "end")), edit["newText"])
        for edit in edits
    ]
    return spans[::-1]
