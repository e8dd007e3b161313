"""Finds the text that an edit names. Slips in whitespace and quotes are forgiven where only one place can be meant."""

import heapq
import re
import unicodedata
from difflib import SequenceMatcher
from itertools import accumulate, islice

from zagent_lsp.base.text import indentation
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import plain_text
from zagent_lsp.workspace.diff import common_ends

LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
MAX_LOOSE_MATCH_CHARACTERS = 20_000
LINES_SEARCHED = 50_000
LINES_SHOWN = 12
MAX_LISTED_MATCHES = 10
TAB_WIDTH = 4
MAX_RESTYLED_TOKENS = 1000
MAX_NAMED_CHARACTERS = 5
LOOK_ALIKES = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " ")
)
"""Typographic quotes, dashes and spaces, each with the ASCII character that a model writes for it."""
TOKEN = re.compile(r"\w+|\W")


class NotFoundError(ToolError):
    """The text to change is not in the file. The message quotes the file, and `summary` does not."""

    def __init__(self, summary: str, nearest: str) -> None:
        super().__init__(f"{summary} {nearest}")
        self.summary, self.nearest = summary, nearest


def replace(text: str, old: str, new: str, *, every: bool = False) -> str:
    old, new = plain_text(old), plain_text(new)
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to do.")
    if not old:
        if text.strip():
            raise ToolError("old_string is empty, and the file is not. Quote the text to replace, or use Write.")
        return new
    first = text.find(old)
    if first >= 0 and not every and text.find(old, first + 1) >= 0:
        starts = (found.start() for found in re.finditer(f"(?={re.escape(old)})", text))
        raise _ambiguous(text, list(islice(starts, MAX_LISTED_MATCHES)), "Add lines around it, or set replace_all.")
    if first >= 0:
        return text.replace(old, new)
    # In a table whose rows begin with a number and a tab, those are not Read's line numbers.
    if all(map(LINE_NUMBER.match, old.rstrip("\n").split("\n"))) and not LINE_NUMBER.search(text):
        return replace(text, LINE_NUMBER.sub("", old), LINE_NUMBER.sub("", new), every=every)
    places = _loose_matches(text, old)
    if len(places) > 1:
        hint = "Its whitespace differs from theirs: quote it exactly, or add lines around it."
        raise _ambiguous(text, [found.start() for found in places], hint)
    if places and (result := _replace_loosely(text, places[0], old, new)) is not None:
        return result
    if (result := _replace_look_alikes(text, old, new, every=every)) is not None:
        return result
    raise NotFoundError("old_string was not found.", nearest_lines(text, old))


def _replace_look_alikes(text: str, old: str, new: str, *, every: bool) -> str | None:
    """None unless `old` is in the text but for the style of its quotes, dashes and spaces."""
    if text.isascii() and old.isascii():
        return None
    folded_text, folded_old = text.translate(LOOK_ALIKES), old.translate(LOOK_ALIKES)
    starts = [found.start() for found in re.finditer(re.escape(folded_old), folded_text)]
    if len(starts) > 1 and not every:
        raise _ambiguous(text, starts[:MAX_LISTED_MATCHES], "Add lines around it, or set replace_all.")
    restyled = {actual: _restyled(new, old, actual) for actual in {text[at : at + len(old)] for at in starts}}
    if not starts or None in restyled.values():
        return None
    return re.sub(
        "|".join(map(re.escape, restyled)), lambda found: restyled[found[0]] or "", text, count=0 if every else 1
    )


def _restyled(new: str, old: str, actual: str) -> str | None:
    """`new`, with the file's characters wherever it keeps those of `old`. None if it is too long to compare."""
    start, end = common_ends(old, new)
    old_tokens, new_tokens = TOKEN.findall(old[start : len(old) - end]), TOKEN.findall(new[start : len(new) - end])
    if len(old_tokens) * len(new_tokens) > MAX_RESTYLED_TOKENS**2:
        return None
    offsets = list(accumulate(map(len, old_tokens), initial=start))
    middle = (
        actual[offsets[first] : offsets[last]] if tag == "equal" else "".join(new_tokens[new_first:new_last])
        for tag, first, last, new_first, new_last in SequenceMatcher(None, old_tokens, new_tokens, False).get_opcodes()
    )
    return actual[:start] + "".join(middle) + actual[len(actual) - end :]


def _ambiguous(text: str, offsets: list[int], hint: str) -> ToolError:
    lines = ", ".join(str(text.count("\n", 0, offset) + 1) for offset in offsets)
    count = f"{len(offsets)} or more" if len(offsets) == MAX_LISTED_MATCHES else len(offsets)
    return ToolError(f"old_string matches {count} places (lines {lines}). {hint}")


def _loose_matches(text: str, old: str) -> list[re.Match[str]]:
    """Where `old` stands with other spaces and tabs. It never begins or ends in the middle of a word."""
    old = old.strip()
    # The regex can take quadratic time over a text that repeats itself, and this check cannot.
    if not old or len(old) > MAX_LOOSE_MATCH_CHARACTERS or " ".join(old.split()) not in " ".join(text.split()):
        return []
    lines = (r"[ \t]++".join(map(re.escape, re.findall(r"[^ \t]+", line))) for line in old.split("\n"))
    start, end = (r"\b" if re.match(r"\w", edge, re.ASCII) else "" for edge in (old[0], old[-1]))
    pattern = start + r"[ \t]*+\n[ \t]*+".join(lines) + end
    return list(islice(re.finditer(pattern, text, re.ASCII), MAX_LISTED_MATCHES))


def _replace_loosely(text: str, found: re.Match[str], old: str, new: str) -> str | None:
    """The new text gets the file's indentation wherever the old text had the model's."""
    start, end = found.span()
    lead, trail = old[: len(old) - len(old.lstrip())], old[len(old.rstrip()) :]
    blank_before, blank_after = lead.count("\n"), trail.count("\n")
    line_start = text.rfind("\n", 0, start) + 1
    line_end = next_break if (next_break := text.find("\n", end)) >= 0 else len(text)
    whole_start, whole_end = not text[line_start:start].strip(), not text[end:line_end].strip()
    # Where the quote has whitespace around it, so must the file.
    if lead and not whole_start and text[start - 1] not in " \t":
        return None
    if trail and not whole_end and (blank_after or text[end] not in " \t"):
        return None
    start, end = line_start if whole_start else start, line_end if whole_end else end
    old, new = old[lead.rfind("\n") + 1 :], re.sub(rf"\A(?:[ \t]*\n){{0,{blank_before}}}", "", new)
    if blank_after and not new:
        return text[:start] + text[end + 1 if whole_start else end :]
    new = re.sub(rf"(?:\n[ \t]*){{0,{blank_after}}}\Z", "", new, count=1)
    if not whole_start:
        old, new = old.lstrip(" \t"), new.lstrip(" \t") if lead else new
    if not whole_end and trail:
        new = new.rstrip(" \t")
    fitted = _fitted(new, old, text[start:end], whole_start=whole_start)
    return None if fitted is None else text[:start] + fitted + text[end:]


def _fitted(new: str, old: str, actual: str, *, whole_start: bool) -> str | None:
    """`new`, changed as `old` must be to become `actual`. None if one indentation of `old` stands for two."""
    pairs = [(given, ours) for given, ours in zip(old.split("\n"), actual.split("\n"), strict=False) if ours.strip()]
    # A quote may begin after its line's indentation, and then says nothing of it.
    second_agrees = len(pairs) > 1 and indentation(pairs[1][0]) == indentation(pairs[1][1])
    only_first_differs = second_agrees and bool(indentation(pairs[0][1]))
    bare_start = not indentation(old) and (not whole_start or only_first_differs)
    indented_pairs = pairs[1:] if bare_start else pairs
    depths = {(indentation(given), indentation(ours)) for given, ours in indented_pairs}
    indents, unchanged = dict(sorted(depths)), dict(indented_pairs)
    if len(indents) < len(depths):
        return None
    lines = [unchanged.get(line) or _reindent(line, indents) for line in new.split("\n")]
    if bare_start:
        lines[0] = indentation(pairs[0][1]) + new.split("\n")[0]
    return "\n".join(lines)


def _reindent(line: str, indents: dict[str, str]) -> str:
    """`indents` has the file's indentation for some of the model's. Other depths follow in proportion."""
    given = indentation(line)
    if not line.strip() or not indents:
        return line
    if given in indents:
        return indents[given] + line[len(given) :]
    low, high = min(indents, key=len), max(indents, key=len)
    our_low, our_high = indents[low], indents[high]
    unit = (our_high or our_low or given)[:1]
    if len(high) > len(low):
        scale = (len(our_high) - len(our_low)) / (len(high) - len(low))
    elif unit in given:
        scale = 1
    elif high:
        scale = len(our_high) / len(high)
    else:
        scale = 1 / TAB_WIDTH if unit == "\t" else TAB_WIDTH
    return unit * round(len(our_low) + (len(given) - len(low)) * scale) + line[len(given) :]


def nearest_lines(text: str, old: str) -> str:
    """Words for the model about the part of `text` that is most like `old`."""
    from rapidfuzz.distance import Indel

    lines, wanted = text.split("\n", LINES_SEARCHED)[:LINES_SEARCHED], old.strip("\n").split("\n")[:LINES_SHOWN]
    key = max(wanted, key=lambda line: len(line.strip()))
    words = set(re.findall(r"\w+", key[:500]))
    shared = [sum(word in line for word in words) for line in lines]
    likely = heapq.nlargest(30, range(len(lines)), key=shared.__getitem__)

    def block_at(index: int) -> str:
        first = max(0, index - wanted.index(key))
        return " ".join(" ".join(lines[first : first + len(wanted)])[:600].split())

    quoted = " ".join(" ".join(wanted)[:600].split())
    best = max(likely, key=lambda index: Indel.normalized_similarity(block_at(index), quoted))
    # difflib takes cubic time, but it does not count the stray letters that any two texts share.
    if SequenceMatcher(None, block_at(best)[:200], quoted[:200], autojunk=False).ratio() < 0.4:
        return "Nothing in the file is like it. Read the file again."
    first = max(0, best - wanted.index(key) - 1)
    shown = lines[first : first + len(wanted) + 2]
    visible = (re.sub(r" +$", lambda spaces: "·" * len(spaces[0]), line[:300]).replace("\t", "→") for line in shown)
    marked = any("\t" in line or line.endswith(" ") for line in shown)
    heading = "The nearest lines (→ is a tab, · a trailing space):" if marked else "The nearest lines:"
    numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(visible, first + 1))
    return f"{heading}\n{numbered}{_confusable_characters(''.join(line[:300] for line in shown), old)}"


def _confusable_characters(actual: str, old: str) -> str:
    """Names the characters outside ASCII that only one of the two has, since they may look alike or be invisible."""
    notes = []
    for owner, own, other in (("The file has", actual, old), ("Your text has", old, actual)):
        unusual = sorted(character for character in set(own) - set(other) if not character.isascii())
        # Ideographs differ because the words do.
        unusual = [character for character in unusual if unicodedata.category(character) != "Lo"]
        names = [f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip() for character in unusual]
        if names:
            notes.append(f"\n{owner} {', '.join(names[:MAX_NAMED_CHARACTERS])}.")
    return "".join(notes)
