"""Reads what a Markdown reply asks for. A block is only an example, unless a label stands alone above it."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.ports.tool import ToolError

MAX_REPLY_CHARACTERS = 500_000
MAX_LABEL_CHARACTERS = 300
MAX_DIRECTIVES = 50

LINE_MARKER = re.compile(r"^(?:#{1,6}|[-*+]|\d{1,3}[.)])\s+")
FILE_PREFIX = re.compile(r"^(?:file|filename|file name|path|file path|edit|write|create|update)\s*:\s*", re.IGNORECASE)
REQUEST = re.compile(r"(read|search)\s*:\s*(\S.*)", re.IGNORECASE)
INLINE_RUN = re.compile(r"\**run\**:\**\s*`([^`]+)`", re.IGNORECASE)
PATH_COMMENT = re.compile(r"(?:#|//|--|/\*|<!--)?\s*(?:file(?:name)?\s*:\s*)?(\S+?)\s*(?:\*/|-->)?", re.IGNORECASE)
PATH = re.compile(r"[\w./\\:~@+\[\]()-]+")
NESTED_FENCE = re.compile(r"^ {0,3}```\w", re.MULTILINE)
SHELLS = frozenset({"sh", "bash", "shell", "zsh", "console", "shell-session"})
SHELL_FILES = frozenset({"", ".sh", ".bash", ".zsh", ".env"})
FILE_TYPES = frozenset(
    "c cc cfg cjs conf cpp cs css csv dart ex exs go gradle h hpp hs html ini java js json jsx kt lua md mjs php pl "
    "proto py pyi r rb rs rst scala scss sh sql svelte swift tf toml ts tsx txt vue xml yaml yml zig".split()
)
"""A label with no folder names a new file only with one of these endings: `os.path` is a heading."""
BARE_NAMES = frozenset({"Makefile", "Dockerfile", "LICENSE", ".gitignore", ".editorconfig", ".dockerignore"})


class Block(NamedTuple):
    """A fenced block that is no command."""

    path: str | None
    """The file that it stands under. None for an example."""
    code: str
    language: str
    ending: Literal["closed", "unclosed", "nested"] = "closed"
    """`nested`: it holds a block of its own, whose fence closed it too early."""
    lead_in: str = ""
    """For an example, the line above it."""


class Request(NamedTuple):
    verb: Literal["read", "search", "run"]
    subject: str


Directive = Block | Request


def read_directives(reply: str, exists: Callable[[str], bool]) -> list[Directive]:
    """In the order written. `exists` says whether a name is that of a file."""
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise ToolError(f"The reply has over {MAX_REPLY_CHARACTERS:,} characters, so nothing was done. Send less.")
    directives = list(dict.fromkeys(_directives(plain_lines(reply), exists)))
    if sum(isinstance(found, Request) or found.path is not None for found in directives) > MAX_DIRECTIVES:
        raise ToolError(f"The reply asks for over {MAX_DIRECTIVES} things, so nothing was done. Send fewer at a time.")
    return directives


def _directives(reply: str, exists: Callable[[str], bool]) -> Iterator[Directive]:
    from markdown_it import MarkdownIt

    lines = reply.split("\n")
    # Only the block structure matters. Without HTML, a tag cannot swallow the fence after it.
    # Quotes are left as text, since the parser takes quadratic time over some.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "text_join", "reference", "blockquote"])
    label = ""
    for token in parser.parse(reply):
        if token.type == "inline":
            paragraph = token.content.split("\n")
            unquoted = list(takewhile(lambda line: not line.lstrip().startswith(">"), paragraph))
            label = paragraph[-1] if unquoted == paragraph else ""
            yield from filter(None, map(_request, unquoted))
        elif token.type == "fence" and token.map:
            start, end = token.map
            closed = end - start > 1 and lines[end - 1].strip().startswith(token.markup)
            nested = token.markup == "```" and NESTED_FENCE.search(token.content) is not None
            block = Block(None, token.content, token.info.strip(), "nested" if nested else "closed")
            yield _labelled(block if closed else block._replace(ending="unclosed"), _undecorated(label), exists)
            label = ""
            if nested:
                # From here on the fences are out of step: what looks like prose is inside the block.
                return


def _undecorated(line: str) -> str:
    if len(line) > MAX_LABEL_CHARACTERS:
        return ""
    return LINE_MARKER.sub("", line.strip()).replace("**", "").replace("`", "").strip()


def _request(line: str) -> Request | None:
    if command := INLINE_RUN.fullmatch(line.strip()):
        return Request("run", command[1])
    if found := REQUEST.fullmatch(_undecorated(line)):
        if found[1].lower() == "search":
            return Request("search", found[2].strip("\"'"))
        if PATH.fullmatch(found[2].replace(" ", "_", 2)):
            return Request("read", found[2])
    return None


def _labelled(block: Block, label: str, exists: Callable[[str], bool]) -> Directive:
    language, _, title = block.language.replace(":", " ", 1).partition(" ")
    block = block._replace(language=language.lower())
    if label.lower() in ("run", "run:") and block.language in (*SHELLS, "") and block.ending == "closed":
        return Request("run", _without_prompts(block.code))
    title = title.strip().removeprefix("title=").strip("\"'")
    for name in (FILE_PREFIX.sub("", label).removesuffix(":"), title):
        if name and (exists(name) or _could_be_new_file(name)) and _fits(block.language, name):
            return block._replace(path=name)
    first_line, _, rest = block.code.partition("\n")
    if len(first_line) < MAX_LABEL_CHARACTERS and (comment := PATH_COMMENT.fullmatch(first_line.strip())):
        if exists(comment[1]) and _fits(block.language, comment[1]) and rest.strip():
            return block._replace(path=comment[1], code=rest)
    return block._replace(lead_in=label)


def _could_be_new_file(name: str) -> bool:
    path = PurePosixPath(name.replace("\\", "/"))
    if not PATH.fullmatch(name) or "://" in name or name.endswith("/"):
        return False
    return path.name in BARE_NAMES or path.suffix[1:].lower() in FILE_TYPES or bool(path.suffix and "/" in name)


def _fits(language: str, name: str) -> bool:
    """A shell block under `test.py` shows how to run that file."""
    return language not in SHELLS or PurePosixPath(name).suffix in SHELL_FILES


def _without_prompts(script: str) -> str:
    """A block in the style of a terminal has `$ ` before each command, and output between them."""
    commands = [line[2:] for line in script.split("\n") if line.startswith("$ ")]
    return "\n".join(commands) if script.startswith("$ ") else script.strip()
