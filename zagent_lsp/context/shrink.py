"""Where a view may shrink: what to mask, what to trim and where to cut. Pure functions over items and their sizes."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from zagent_lsp.base.messages import Message
from zagent_lsp.context.budget import fair_limit
from zagent_lsp.context.meter import characters_within
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import AssistantEntry, NoteEntry, ResultEntry, UserEntry
from zagent_lsp.history.render import BULKY_ARGUMENT_CHARACTERS, render
from zagent_lsp.history.view import Item

MIN_MASKED_TOKENS = 50
"""A placeholder would save next to nothing on less."""
MIN_TRIMMED_TOKENS = 40
FRAME_TOKENS = 10


class Masking(NamedTuple):
    shown: dict[str, int]
    saved: int


def plan_masking(seen: Sequence[Item], sizes: Sequence[int], wanted: float, size: Callable[[Message], int]) -> Masking:
    """Masks the oldest first, until `wanted` tokens are saved or nothing is left to mask."""
    shown: dict[str, int] = {}
    saved = 0
    for item, before in zip(seen, sizes, strict=False):
        if saved >= wanted:
            break
        if before >= MIN_MASKED_TOKENS and _can_mask(item) and (gain := before - size(render(item.entry, 0))) > 0:
            shown[item.entry.id] = 0
            saved += gain
    return Masking(shown, saved)


def _can_mask(item: Item) -> bool:
    if item.shown == 0 or not item.entry.id:
        return False
    if isinstance(item.entry, AssistantEntry):
        return any(len(call.arguments) > BULKY_ARGUMENT_CHARACTERS for call in item.entry.message.tool_calls)
    return isinstance(item.entry, ResultEntry)


def can_trim(item: Item) -> bool:
    """What the user typed, what the model wrote and the standing instructions are never cut."""
    loose = isinstance(item.entry, ResultEntry) or (isinstance(item.entry, NoteEntry) and not item.entry.section)
    return loose and bool(item.entry.id) and item.shown != 0


def rigid_size(items: Sequence[Item], size: Callable[[Message], int]) -> int:
    """The tokens that no trimming can take from `items`."""
    stub = MIN_TRIMMED_TOKENS + 3 * FRAME_TOKENS
    return sum(min(size(item.message), stub) if can_trim(item) else size(item.message) for item in items)


def plan_trimming(items: Sequence[Item], excess: int) -> dict[str, int]:
    """Cuts the longest results and notes to one length, to save about `excess` tokens. Each keeps head and tail."""
    items = [item for item in items if can_trim(item)]
    sizes = [rough_count(item.message.text) for item in items]
    limit = fair_limit(sizes, sum(sizes) - excess)
    planned = {}
    for entry, _, now in items:
        if limit is not None and isinstance(entry, ResultEntry | NoteEntry):
            shown = characters_within(entry.text, max(limit - FRAME_TOKENS, MIN_TRIMMED_TOKENS))
            if shown is not None and shown + 3 * FRAME_TOKENS < (now or len(entry.text)):
                planned[entry.id] = shown
    return planned


def round_starts(items: Sequence[Item]) -> list[int]:
    """A round begins with the notes that came with its prompt."""
    starts = []
    for index, item in enumerate(items):
        if isinstance(item.entry, UserEntry):
            while index and isinstance(items[index - 1].entry, NoteEntry):
                index -= 1
            starts.append(index)
    return starts


def forced_cut(items: Sequence[Item], unseen_from: int, size: Callable[[Message], int], room: float) -> int | None:
    """Where to cut if what the model has yet to answer cannot fit `room`; None if it can.

    That may be prompts that got no answer, or a reply larger than the window. The newest prompt is never given up: it
    stays in the view, or is carried whole.
    """
    if rigid_size(items[unseen_from:], size) <= room:
        return None
    if (newest_round := max(round_starts(items), default=0)) > unseen_from:
        return newest_round
    return None if any(isinstance(item.entry, UserEntry) for item in items[unseen_from:]) else len(items)


def choose_cut(
    items: Sequence[Item], sizes: Sequence[int], *, unseen_from: int, rounds: int, for_rounds: float, for_steps: float
) -> int:
    """The index of the first item to keep. It never parts a call from its results, nor drops what is unseen.

    The last `rounds` rounds stay if they fit `for_rounds` tokens, else fewer, else the last steps that fit `for_steps`.
    """
    if not rounds:
        return unseen_from
    tails = list(accumulate(reversed(sizes)))[::-1]
    for start in round_starts(items)[-rounds:]:
        if tails[start] <= for_rounds:
            return min(start, unseen_from)
    steps = (index for index, item in enumerate(items[:unseen_from]) if isinstance(item.entry, AssistantEntry))
    return next((index for index in steps if tails[index] <= for_steps), unseen_from)
