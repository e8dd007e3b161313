"""Wording that every front end needs."""

import re
from pathlib import Path

from zagent_lsp.base.messages import Todo
from zagent_lsp.base.text import clean_text

MARKS = {"pending": " ", "in_progress": "~", "completed": "x"}


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: str, max_characters: int) -> str:
    line = " ".join(text[: max_characters * 4].split())
    return line if len(line) <= max_characters else line[: max_characters - 1] + "…"


def display_name(path: Path, cwd: Path) -> str:
    return clean_text((path.relative_to(cwd) if path.is_relative_to(cwd) else path).as_posix())


def todo_line(todo: Todo) -> str:
    return f"[{MARKS[todo.status]}] {' '.join(todo.content.split())}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def inline_code(text: str) -> str:
    """As a Markdown code span that nothing in the text can end."""
    text = " ".join(text.split())
    longest = max(map(len, re.findall("`+", text)), default=0)
    ticks = "`" * (longest + 1)
    return f"{ticks} {text} {ticks}" if longest else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    """As a Markdown code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
