"""Finds the code in the reply to an inline edit.

A Markdown parser would end a block at the first fence inside it. Models nest fences of one length, so they are counted.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.errors import UserError

MAX_REPLY_CHARACTERS = 500_000
MAX_BLOCKS = 20
COMPARED_CHARACTERS = 4000

FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`]*+)")
FENCE_AFTER_PROSE = re.compile(r"[^`]*[:.] *(`{3,}\w+) *")
MARKDOWN_SUFFIXES = frozenset({".md", ".mdx", ".markdown", ".qmd", ".rmd"})
SHELL_SUFFIXES = frozenset({"", ".sh", ".bash", ".zsh", ".env", ".bats", ".mk", ".yml", ".yaml"})
SHELLS = frozenset({"sh", "bash", "shell", "zsh"})
NEVER_CODE = frozenset({"console", "shell-session", "output"})


class Block(NamedTuple):
    language: str
    lines: list[str]


def code_in(reply: str, path: PurePath, selected: Sequence[str]) -> list[str] | None:
    """The lines of the block that is meant for the selection, or None if there is none. Raises `UserError`."""
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise UserError(f"The reply has over {MAX_REPLY_CHARACTERS:,} characters. Select less, and ask again.")
    suffix = path.suffix.lower()
    holds_fences = suffix in MARKDOWN_SUFFIXES or any(map(FENCE.fullmatch, selected))
    blocks = _blocks(plain_lines(reply).rstrip().split("\n"), holds_fences=holds_fences)
    candidates = [block.lines for block in blocks if _suits(block.language, suffix)][:MAX_BLOCKS]
    # A model may quote the old lines first, or add an example of use.
    changed = [lines for lines in candidates if _words(lines) != _words(selected)] or candidates
    return max(changed, key=lambda lines: _likeness(lines, selected), default=None)


def _blocks(lines: list[str], *, holds_fences: bool) -> Iterator[Block]:
    at = 0
    while at < len(lines):
        after_prose = FENCE_AFTER_PROSE.fullmatch(lines[at][-200:])
        if opening := FENCE.fullmatch(after_prose[1] if after_prose else lines[at]):
            indent, fence, info = opening.groups()
            end = _closing_line(lines, at, opening, outermost=holds_fences and len(fence) == 3)
            body = [line.removeprefix(indent) for line in lines[at + 1 : end]]
            if not FENCE.fullmatch(lines[end]):
                body.append(lines[end].removesuffix(fence).removeprefix(indent))
            yield Block("".join(info.lower().split()[:1]), body)
            at = end
        at += 1


def _closing_line(lines: list[str], start: int, opening: re.Match[str], *, outermost: bool) -> int:
    """With `outermost`, the code is known to hold fences, and a bare one may as well open a block as close one."""
    depth, last = 0, None
    for at in range(start + 1, len(lines)):
        fence = FENCE.fullmatch(lines[at])
        if fence and fence[2].startswith(opening[2]) and len(fence[1].expandtabs(4)) < len(opening[1]) + 4:
            if fence[3].strip():
                depth += 1
            elif depth:
                depth -= 1
            elif outermost:
                last = at
            else:
                return at
    if last is not None:
        return last
    if start < len(lines) - 1 and lines[-1].endswith(opening[2]) and not FENCE.fullmatch(lines[-1]):
        return len(lines) - 1
    raise UserError("The reply ends in the middle of its code. Ask again.")


def _suits(language: str, suffix: str) -> bool:
    """A command to run, its output, or a diff is part of an explanation."""
    if language in SHELLS:
        return suffix in SHELL_SUFFIXES or suffix in MARKDOWN_SUFFIXES
    if language in ("diff", "patch"):
        return suffix in (".diff", ".patch")
    return language not in NEVER_CODE


def _words(lines: Sequence[str]) -> list[str]:
    return " ".join(lines).split()


def _likeness(lines: Sequence[str], selected: Sequence[str]) -> int:
    """How many words of the selection it has, in their order."""
    from rapidfuzz.distance import LCSseq

    ours, theirs = (re.findall(r"\w+", " ".join(text)[:COMPARED_CHARACTERS]) for text in (lines, selected))
    common: int = LCSseq.similarity(ours, theirs)
    return common
