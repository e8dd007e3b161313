"""Judges a model's proposal for tidying the index. It can only name changes, and each is checked against the facts."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from zagent_lsp.base.search import COMMON, words
from zagent_lsp.memory.folder import MAX_MEMORY_CHARACTERS

SAME_SUBJECT = 0.5


class _Merge(msgspec.Struct):
    ids: list[int]
    text: str


class _Superseded(msgspec.Struct):
    old: int
    by: int


class _Proposal(msgspec.Struct):
    merge: list[_Merge] = []
    superseded: list[_Superseded] = []


def instructions() -> str:
    return Path(__file__).with_name("consolidate.md").read_text(encoding="utf-8")


def numbered(memories: Sequence[str]) -> str:
    return "\n".join(f"{number}. {memory}" for number, memory in enumerate(memories, 1))


def accepted(memories: Sequence[str], reply: str) -> dict[str, str | None]:
    """Each memory that changes, and what it becomes. Raises `ValueError` for a reply that is no proposal."""
    try:
        proposal = msgspec.json.decode(reply[reply.find("{") : reply.rfind("}") + 1], type=_Proposal)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"the model's reply was not a proposal ({error})") from None
    by_number = dict(enumerate(memories, 1))
    changes: dict[str, str | None] = {}
    for merge in proposal.merge:
        sources, text = [by_number.get(number, "") for number in sorted(set(merge.ids))], " ".join(merge.text.split())
        keeps_all = all(source and source not in changes and _words(source) <= _words(text) for source in sources)
        if len(sources) > 1 and keeps_all and len(text) <= min(MAX_MEMORY_CHARACTERS, 2 * sum(map(len, sources))):
            changes |= dict.fromkeys(sources) | {sources[-1]: text}
    for pair in proposal.superseded:
        old, newer = by_number.get(pair.old), by_number.get(pair.by)
        if old and newer and pair.old < pair.by and old not in changes and old != newer:
            if _replaces(newer, old):
                changes[old] = None
    return changes


def _replaces(newer: str, old: str) -> bool:
    """They share most words, and differ in one place. "A has port 1" and "B has port 2" differ in two."""
    kept = _words(newer)
    marks = "".join("=" if word in kept else " " for word in _wording(old))
    return marks.count("=") >= SAME_SUBJECT * max(1, len(marks)) and "=" not in marks.strip("=")


def _wording(text: str) -> list[str]:
    """With negations, which a search can ignore and a merge cannot."""
    return [word.removesuffix("s") for word in words(text) if word not in COMMON or word in ("no", "not")]


def _words(text: str) -> set[str]:
    return set(_wording(text))
