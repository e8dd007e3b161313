"""Small functions on text: they make it safe to send, cut it to size, and find a line's indentation."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def clean_text(text: str) -> str:
    """Replace lone surrogates, which no JSON encoder or provider accepts, and join those that come in pairs."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def clean_data(data: Any) -> Any:
    """`clean_text` on every string of a JSON value."""
    match data:
        case str():
            return clean_text(data)
        case dict():
            return {clean_data(key): clean_data(value) for key, value in data.items()}
        case list() | tuple():
            return [clean_data(item) for item in data]
        case _:
            return data


def head_and_tail(text: str, limit: int, advice: str = "") -> str:
    """At most about `limit` characters of `text`: its start and its end, around a note of what is left out."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    tail = len(text) - (limit - head)
    note = f"{tail - head:,} characters left out" + (f"; {advice}" if advice else "")
    return f"{text[:head]}\n[... {note} ...]\n{text[tail:]}"


def list_names(items: Sequence[T], limit: int, name: Callable[[T], str] = str) -> str:
    """Such as "a, b and 3 more". Only the items that are shown are passed to `name`."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(name, items[:limit])) + more


def indentation(line: str) -> str:
    """Its leading spaces and tabs."""
    return line[: len(line) - len(line.lstrip(" \t"))]
