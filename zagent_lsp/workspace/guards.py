"""Refuses new text that has one of two mistakes: a placeholder for real text, or Read's line numbers."""

from pathlib import PurePath

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.elision import find_elision
from zagent_lsp.workspace.matching import LINE_NUMBER
from zagent_lsp.workspace.syntax import LANGUAGES

SAMPLE_LINES = 200
CODE_SUFFIXES = frozenset(LANGUAGES).union(
    ".c .h .cc .cpp .hpp .cs .java .kt .swift .rb .php .lua .sql .html .css .scss .vue .xml .ini .ipynb".split()
)
"""Files that are never a table of numbered rows."""


def refuse_elision(old: str, new: str) -> None:
    if placeholder := find_elision(old, new):
        raise ToolError(
            f"Nothing was changed: the line `{placeholder[-200:]}` seems to stand for text that would be deleted. "
            "Write that text out in full, or edit only the lines that change. To delete it, leave that line out."
        )


def refuse_line_numbers(path: PurePath, old: str, new: str) -> None:
    """`new` is to take the place of `old`, which is a whole file or a part of one."""
    lines = _sample(new)
    stripped = [line[number.end() :] for line in lines if (number := LINE_NUMBER.match(line))]
    if not stripped or 2 * len(stripped) < len(lines):
        return
    old_lines = _sample(old)
    if any(map(LINE_NUMBER.match, old_lines)):
        # The rows have numbers of their own, so Read's would come before those.
        copied = all(map(LINE_NUMBER.match, stripped)) and not set(stripped).isdisjoint(old_lines)
    elif path.suffix.lower() in CODE_SUFFIXES:
        copied = True
    else:
        old_starts = {_first_word(line) for line in old_lines}
        starts = [_first_word(line) for line in stripped if line.strip()]
        copied = 2 * sum(start in old_starts for start in starts) >= max(1, min(len(starts), len(old_lines)))
    if copied:
        raise ToolError(
            "Nothing was changed: the new lines start with Read's line numbers, which are not part of the file. Send "
            "them without the number and the tab. If the file is really to gain numbers, add them with a command."
        )


def _sample(text: str) -> list[str]:
    return [line for line in text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES] if line.strip()]


def _first_word(line: str) -> str:
    return line.split(maxsplit=1)[0].partition("=")[0]
