"""Unquotes one shell word.

This is stricter than the parser, so that a fault of the parser cannot hide anything.
"""

import glob
import re
from pathlib import Path

from zagent_lsp.base.value import Value

PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\$`]|\\.|\$(?=["\s/|)]))*)"|\\(.)|([^\s'"\\$`;&|<>()]+)|(\$\Z)""", re.DOTALL)


class Word(Value):
    """One shell word, as written and as the program receives it."""

    raw: str
    value: str | None
    """None where it depends on a variable, a command's output or braces."""
    pattern: str | None = None
    """The glob, where it is one."""

    @property
    def text(self) -> str:
        return self.raw if self.value is None else self.value


def read_word(raw: str, home: Path) -> Word:
    value, pattern, bare, at = "", "", "", 0
    if raw == "~" or raw.startswith("~/"):
        value, pattern, at = home.as_posix(), glob.escape(home.as_posix()), 1
    elif raw.startswith("~"):
        return Word(raw, None)
    while at < len(raw):
        if (piece := PIECE.match(raw, at)) is None:
            return Word(raw, None)
        single, double, escaped, plain, dollar = piece.groups("")
        quoted = single + re.sub(r'\\([$`"\\])|\\\n', r"\1", double) + escaped + dollar
        value += quoted + plain
        pattern += glob.escape(quoted) + plain
        bare += plain
        at = piece.end()
    braced = bare.partition("{")[2].rpartition("}")[0]
    if "," in braced or ".." in braced or "[^" in bare or "[[:" in bare:
        return Word(raw, None)
    return Word(raw, value, pattern if glob.has_magic(bare) else None)
