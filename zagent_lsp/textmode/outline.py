"""Splits source code into definitions and statements by its indentation, which works for nearly any language."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

Kind = Literal["class", "function", "variable", "import", "statement", "comment"]

MODIFIERS = (
    r"(?:(?:export|default|public|private|protected|internal|static|abstract|final|async|local|unsafe|override|open|"
    r"data|sealed|pub(?:\(\w+\))?)\s+){0,5}"
)
HEADERS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("import", re.compile(r"(from\s+[\w.]+)\s+import\b|(module\.exports|__all__)\s*=\s*[{\[(]|(export)\s*\{")),
    ("import", re.compile(r"(?:import\b|(?:const|let|var)\s.*\brequire\()[^'\"]*(['\"][^'\"]+['\"])")),
    ("import", re.compile(r"(?:import|use|using|package|#include)\s+()")),
    ("class", re.compile(MODIFIERS + r"(?:class|trait|module|mod|namespace|object)\s+(\w+)|(impl\b[^{]*)")),
    ("function", re.compile(MODIFIERS + r"(?:def|function\*?|fn|fun|func|sub)\s+(\([^)]*\)\s*)?([\w.:?!$]*[\w?!$])")),
    ("function", re.compile(MODIFIERS + r"(?:const|let|var)\s+([\w$]+)[^=]*=\s*(?:async\s*)?(?:function|.*=>)")),
    ("function", re.compile(MODIFIERS + r"(?:struct|enum|interface|type)\s+(\w+)")),
    ("statement", re.compile(r"(?:if|for|while|switch|with|return|catch|else|do|try|match|await|new|assert)\b()")),
    ("variable", re.compile(MODIFIERS + r"(?:(?:const|let|var|val)\s+)?([\w.$]+)\s*(?::[^=]*)?=(?!=)|(\w+): \w")),
    ("function", re.compile(r"(?:[\w:<>\[\],]++[\s*&]++){0,12}([\w:~$#]+)\s*\([^;'\"]*\)[^;=]*\{\s*$")),
)
"""The first that matches a unit's first line gives its kind, and its groups give its name."""
MAX_HEADER_CHARACTERS = 300
PREAMBLE = re.compile(r"#(?!\s*(?:include|define|if|endif|else|pragma)\w*\b\s*[<\"A-Z_]|!)|//|/\*|\*|--\s|@")
"""Comments, decorators and attributes, which belong to the unit below them."""
DECORATOR = re.compile(r"\s*(?:@|#\[)")
CONTINUATION = re.compile(r"[)\]}{.]|(?:end|else|elif|elsif|elseif|except|finally|rescue|fi|done|esac|where)\b(?! *=)")
LONG_STRING = re.compile(r'''\\.|"""|\'\'\'|`|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|#.*|//.*''')
LONG_QUOTES = ('"""', "'''", "`")


@dataclass(frozen=True)
class Unit:
    """One definition or statement. Its three parts, one after another, are its lines exactly as they stood."""

    gap: tuple[str, ...]
    """The blank lines before it."""
    preamble: tuple[str, ...]
    body: tuple[str, ...]
    kind: Kind
    name: str

    @property
    def lines(self) -> tuple[str, ...]:
        return self.gap + self.preamble + self.body

    @cached_property
    def text(self) -> str:
        """With its whitespace folded, for comparing."""
        return " ".join(" ".join(self.body or self.preamble).split())

    @property
    def indent(self) -> str:
        return indent_of(next(iter(self.body or self.preamble), ""))

    @property
    def is_definition(self) -> bool:
        return self.kind in ("class", "function")

    def members(self) -> list["Unit"]:
        return list(self._members)

    @cached_property
    def _members(self) -> list["Unit"]:
        start, end = self._inside()
        return split_units(self.body[start:end])

    def with_members(self, members: Sequence["Unit"]) -> "Unit":
        start, end = self._inside()
        return replace(self, body=(*self.body[:start], *lines_of(members), *self.body[end:]))

    def with_header_of(self, other: "Unit") -> "Unit":
        return replace(self, body=other.body[: other._inside()[0]] + self.body[self._inside()[0] :])

    def indented_like(self, indent: str) -> "Unit":
        def shifted(lines: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(indent + line.removeprefix(self.indent) if line.strip() else line for line in lines)

        return (
            self if indent == self.indent else replace(self, preamble=shifted(self.preamble), body=shifted(self.body))
        )

    def _inside(self) -> tuple[int, int]:
        """Where the lines between its header and its closing bracket begin and end."""
        outer = [index for index, line in enumerate(self.body) if line.strip() and indent_of(line) == self.indent]
        opening = [index for index in outer if self.body[index].rstrip().endswith((":", "{"))]
        start = opening[0] + 1 if opening else 1
        closed = len(outer) > 1 and outer[-1] == len(self.body) - 1 >= start
        return start, len(self.body) - 1 if closed else len(self.body)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def lines_of(units: Sequence[Unit]) -> list[str]:
    return [line for unit in units for line in unit.lines]


def split_units(lines: Sequence[str]) -> list[Unit]:
    """`lines_of` gives the same lines back."""
    code = (line for line in lines if line.strip() and not PREAMBLE.match(line.lstrip()))
    depth = len(indent_of(next(code, "")))
    units: list[Unit] = []
    before: list[str] = []
    body: list[str] = []
    waiting: list[str] = []
    for line, in_string in _with_string_state(lines):
        stripped = line.lstrip()
        if not in_string and (not stripped or PREAMBLE.match(stripped)):
            waiting.append(line)
        elif in_string or len(indent_of(line)) > depth or CONTINUATION.match(stripped):
            # With no body yet, these are the arguments of a decorator or the inside of a comment.
            if body and not (waiting and DECORATOR.match(waiting[-1]) and len(indent_of(waiting[-1])) <= depth):
                body += [*waiting, line]
                waiting = []
            else:
                units += _units(before, body)
                before, body = [], []
                waiting.append(line)
        else:
            units += _units(before, body + _take_indented_comments(waiting if body else [], depth))
            before, body, waiting = waiting, [line], []
    units += _units(before, body + _take_indented_comments(waiting if body else [], depth))
    return units + _units(waiting, [])


def _take_indented_comments(waiting: list[str], depth: int) -> list[str]:
    """Removes and returns the comments that still lie inside the unit above."""
    count = 0
    for index, line in enumerate(waiting):
        if line.strip() and len(indent_of(line)) <= depth:
            break
        count = index + 1 if line.strip() else count
    taken, waiting[:count] = waiting[:count], []
    return taken


def _units(before: list[str], body: list[str]) -> list[Unit]:
    """A comment that a blank line parts from the code, such as a licence, is a unit of its own."""
    units: list[Unit] = []
    gap: list[str] = []
    preamble: list[str] = []
    for line in before:
        if preamble and not line.strip():
            units.append(Unit(tuple(gap), tuple(preamble), (), "comment", ""))
            gap, preamble = [], []
        (preamble if line.strip() else gap).append(line)
    if gap or preamble or body:
        units.append(Unit(tuple(gap), tuple(preamble), tuple(body), *_classify(body)))
    return units


def _classify(body: Sequence[str]) -> tuple[Kind, str]:
    if not body:
        return "comment", ""
    first = body[0].strip()
    # An import's source may come last, and a function's brace may stand on the next line.
    if first.startswith("import {") or (len(body) > 1 and body[1].strip() == "{"):
        first = " ".join(line.strip() for line in (body if first.startswith("import") else body[:2]))
    for kind, pattern in HEADERS:
        if found := pattern.match(first[:MAX_HEADER_CHARACTERS]):
            return kind, " ".join(" ".join(filter(None, found.groups())).replace("'", '"').split())
    return "statement", ""


def _with_string_state(lines: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it begins inside a string of several lines."""
    quote = ""
    for line in lines:
        yield line, bool(quote)
        position, is_comment = 0, line.lstrip().startswith(("*", "/*"))
        while True:
            if quote:
                if (end := line.find(quote, position)) < 0:
                    break
                position, quote = end + len(quote), ""
            elif is_comment or not (found := LONG_STRING.search(line, position)):
                break
            else:
                position, quote = found.end(), found[0] if found[0] in LONG_QUOTES else ""
