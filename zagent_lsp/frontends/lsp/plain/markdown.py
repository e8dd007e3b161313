"""Escapes text from a user, a model or a file, so that it can stand in the chat file.

Nothing that passes through here can become one of our headings or markers, or leave a code block open.
"""

import re

from zagent_lsp.api import wording
from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.frontends.escaping import strictly_visible

RESERVED = re.compile(
    r"^([ \t\ufeff>]*)(##+[ \t]*(?:(?:You|zagent)[ \t#]*$|Permission\b|Question[ \t]+request_)"
    r"|<!--[ \t]*zagent[ \t]+(?:session|shown))",
    re.MULTILINE | re.IGNORECASE,
)
MAY_BE_RESERVED = re.compile(r"[ \t\ufeff>]*(?:#?\Z|##|<)")
FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})(.*)")


def escaped(text: str) -> str:
    return RESERVED.sub(r"\1\\\2", strictly_visible(plain_lines(text)))


def prose(text: str) -> str:
    stream = Stream()
    return stream.feed(text) + stream.close()


def code(text: str, language: str = "") -> str:
    return escaped(wording.fenced(plain_lines(text), language))


def inline_code(text: str) -> str:
    return strictly_visible(wording.inline_code(text))


def quote(text: str) -> str:
    return escaped("\n".join(f"> {line}" for line in plain_lines(text).strip().split("\n")))


class Stream:
    """Escapes a reply that comes in pieces. The result is the same wherever the pieces are cut.

    It holds back a line that could still turn out to be one of ours, and line ends until text follows them.
    """

    def __init__(self) -> None:
        self._line: list[str] = []
        self._is_released = False
        self._has_begun = False
        self._line_ends = 0
        self._fence = ""

    def feed(self, delta: str) -> str:
        *ended, rest = strictly_visible(delta.replace("\r", "")).split("\n")
        return "".join([*(self._extend(part) + self._end_line() for part in ended), self._extend(rest)])

    def close(self) -> str:
        """What was held back, and the end of any code block that the reply left open."""
        rest = self._end_line()
        return f"{rest}\n{self._fence}" if self._fence else rest

    def _extend(self, part: str) -> str:
        self._line.append(part)
        if self._is_released:
            return part
        self._line = [line := "".join(self._line)]
        return "" if MAY_BE_RESERVED.match(line) else self._release(line)

    def _end_line(self) -> str:
        line = "".join(self._line)
        rest = "" if self._is_released or not line.strip(" \t") else self._release(escaped(line))
        if found := FENCE.match(line):
            closes = self._fence and found[1].startswith(self._fence) and not found[2].strip()
            self._fence = "" if closes else self._fence or found[1]
        self._line, self._is_released = [], False
        self._line_ends += 1
        return rest

    def _release(self, line: str) -> str:
        before = "\n" * self._line_ends if self._has_begun else ""
        self._is_released, self._has_begun, self._line_ends = True, True, 0
        return before + line
