"""Parses Markdown with a YAML header. A field that is not valid YAML is read as plain `key: value` text."""

import re
import textwrap
from typing import NamedTuple

from zagent_lsp.base.errors import UserError

MAX_HEADER_CHARACTERS = 20_000
MAX_NESTING_MARKS = 300
OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
FIELD = re.compile(
    r"""
    ^ \ ? ["']? ([\w-]+) ["']? [ \t]* [:：] [ \t]*
    # The value goes on over lines that are indented, items of a list, or empty.
    ( .* (?: \n (?: [ \t]{2} | \t | [ \t]* - | \ (?![\w-]+:) | $ ) .* )* )
    """,
    re.MULTILINE | re.VERBOSE,
)
COMMENT_LINE = re.compile(r"^#.*\n", re.MULTILINE)
PLAIN = re.compile(r"[^\s\[{\"'|>&*!#-][^\n]*")
FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}

Field = str | list[str]


class Document(NamedTuple):
    fields: dict[str, Field]
    """Keys are in lower case. Every scalar is text, so `name: 1.0` and `name: no` stay as written."""
    body: str

    def text(self, *keys: str) -> str:
        value = next((self.fields[key] for key in keys if self.fields.get(key)), "")
        return value.strip() if isinstance(value, str) else f"[{', '.join(value)}]"

    def word(self, key: str) -> str:
        """Without a comment after it. In prose, `#` is text."""
        return re.split(r"\s#", self.text(key))[0].strip()

    def flag(self, key: str, default: bool) -> bool:
        return FLAGS.get(self.word(key).lower(), default)

    def rules(self, *keys: str) -> tuple[str, ...] | None:
        """A list of tools, split at commas and spaces outside brackets. None if no such key has a value."""
        for key in keys:
            if (value := self.fields.get(key, "")) != "":
                text = value.split(" #")[0] if isinstance(value, str) else ",".join(value)
                return tuple(re.findall(r"[^\s,()\[\]\"']+(?:\((?:[^()]|\([^()]*\))*\)?)?", text))
        return None


def parse(text: str) -> Document:
    """`text` has plain line feeds. Raises `UserError`."""
    if (opening := OPENING.match(text)) is None:
        return Document({}, text.strip())
    closing = CLOSING.search(text, opening.end())
    if closing is None:
        raise UserError("its frontmatter has no closing `---` line")
    header = text[opening.end() : closing.start()]
    if len(header) > MAX_HEADER_CHARACTERS:
        raise UserError(f"its frontmatter is longer than {MAX_HEADER_CHARACTERS:,} characters")
    header = COMMENT_LINE.sub("", textwrap.dedent(header.replace("\u00a0", " ")))
    fields = {key.lower(): _value(raw.rstrip()) for key, raw in FIELD.findall(header)}
    return Document(fields, text[closing.end() :].strip())


def _value(raw: str) -> Field:
    """Field by field, so that one slip does not cost the others."""
    if not raw or PLAIN.fullmatch(raw):
        return raw
    if sum(map(raw.count, "[{-?")) <= MAX_NESTING_MARKS:
        import yaml

        try:
            # BaseLoader builds nothing but strings, lists and dicts.
            value = yaml.load(f"value: {raw.expandtabs(2)}\n", getattr(yaml, "CBaseLoader", yaml.BaseLoader))["value"]
        except (yaml.YAMLError, RecursionError, ValueError):
            value = None
        # `-Read`, with no space, is text to YAML and an item to whoever wrote it.
        if raw.startswith("\n-") and isinstance(value, str):
            value = None
        if isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            return value
    lines = [line.strip() for line in raw.splitlines() if line.strip()]
    if all(line.startswith("-") for line in lines):
        return [line[1:].strip("\"' ") for line in lines]
    return " ".join(lines)
