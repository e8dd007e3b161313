"""Writes the one message of an inline edit. All but the selection and the instruction has a fixed allowance."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, takewhile

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.regions import Region
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.editor import Diagnostic
from zagent_lsp.ports.inline import InlineRequest

BEFORE_CHARACTERS, AFTER_CHARACTERS, TOP_CHARACTERS = 3000, 1500, 600
INSTRUCTIONS_CHARACTERS = 2000
ORIGINAL_CHARACTERS = 2000
MAX_EARLIER, EARLIER_CHARACTERS = 5, 400
MAX_DIAGNOSTICS, DIAGNOSTIC_CHARACTERS = 8, 200

IF_QUESTION = "If that asks for no change, answer it in plain words, with no code block."
HEADING = re.compile(r"^(?=#{1,6} )", re.MULTILINE)
ABOUT_CODE = re.compile(r"#.*(?:style|convention|cod(?:e|ing)|naming|format|comment|rule|guideline)", re.IGNORECASE)


def write_prompt(request: InlineRequest, name: str, instructions: Sequence[str], problems: Sequence[Diagnostic]) -> str:
    """`instructions` are the texts of the instruction files, from the widest to the narrowest."""
    selection, language = request.selection, request.path.suffix.removeprefix(".")
    parts = []
    if rules := _abridged(instructions):
        parts.append(f"The project's instructions:\n{rules}")
    parts.append(f"The file is {name}.")
    parts += (f"{title}\n{fenced(text, language)}" for title, text in _surroundings(selection) if text.strip())
    if request.earlier:
        asked = (f"- {head_and_tail(text, EARLIER_CHARACTERS)}" for text in request.earlier[-MAX_EARLIER:])
        parts.append("\n".join(["Earlier instructions for these lines:", *asked]))
        if request.original.strip() and request.original != selection.text:
            original = head_and_tail(request.original, ORIGINAL_CHARACTERS)
            parts.append(f"The lines before those were carried out:\n{fenced(original, language)}")
    if selection.text.strip():
        parts.append(f"The selection:\n{fenced(selection.text, language)}")
    else:
        parts.append("The selection is an empty line. Write only the new code that goes there.")
    if listed := _listed(problems, selection):
        parts.append(f"The editor reports:\n{listed}")
    parts.append(f"Instruction: {request.instruction}")
    # A small model follows what it was told last, and would otherwise answer a question with an edit.
    return "\n\n".join([*parts, IF_QUESTION] if request.instruction.endswith(("?", "？")) else parts)


def _surroundings(selection: Region) -> Iterator[tuple[str, str]]:
    before = _within(reversed(selection.before), BEFORE_CHARACTERS)[::-1]
    yield "It begins:", "\n".join(_within(selection.lines[: selection.start - len(before)], TOP_CHARACTERS))
    yield "Above the selection:", "\n".join(before)
    yield "Below the selection:", "\n".join(_within(selection.after, AFTER_CHARACTERS)).lstrip("\n")


def _within(lines: Iterable[str], characters: int) -> list[str]:
    """The first lines, as far as they fit."""
    lines = list(lines)
    fitting = takewhile(lambda total: total <= characters, accumulate(len(line) + 1 for line in lines))
    return lines[: len(list(fitting))]


def _abridged(files: Sequence[str]) -> str:
    """Where not all fits, sections about writing code come first, and then the narrowest file's."""
    sections = [(-rank, section.strip()) for rank, text in enumerate(files) for section in HEADING.split(text)]
    order = sorted(range(len(sections)), key=lambda at: (not ABOUT_CODE.match(sections[at][1]), sections[at][0]))
    kept, room = {}, INSTRUCTIONS_CHARACTERS
    for at in order:
        text = sections[at][1]
        if len(text) > room:
            text = "\n".join(_within(text.split("\n"), room)).strip()
            text = text if "\n" in text or not text.startswith("#") else ""
        if text:
            kept[at], room = text, room - len(text) - 2
    return "\n\n".join(kept[at] for at in sorted(kept))


def _listed(problems: Sequence[Diagnostic], selection: Region) -> str:
    """A diagnostic is placed by the text of its line, since the code has no line numbers."""
    here = [found for found in problems if selection.start < found.line <= selection.end and found.severity != "hint"]
    return "\n".join(
        f"- {found.severity} at `{selection.lines[found.line - 1].strip()[:80]}`: "
        + " ".join(found.text.split())[:DIAGNOSTIC_CHARACTERS]
        for found in sorted(here, key=lambda found: found.severity != "error")[:MAX_DIAGNOSTICS]
    )
