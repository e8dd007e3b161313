"""Finds the text that an edit names. Slips in whitespace are forgiven where only one place can be meant."""

import heapq
import re
from difflib import SequenceMatcher
from itertools import islice

from zagent_lsp.config.text import plain_lines
from zagent_lsp.ports.tool import ToolError

LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
LONGEST_LOOSE_MATCH = 20_000
LINES_SEARCHED = 50_000
LINES_SHOWN = 12
MOST_PLACES = 10
TAB_WIDTH = 4


def replace(text: str, old: str, new: str, *, every: bool = False) -> str:
    old, new = plain_lines(old).removeprefix("\ufeff"), plain_lines(new).removeprefix("\ufeff")
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to do.")
    if not old:
        if text.strip():
            raise ToolError("old_string is empty, and the file is not. Quote the text to replace, or use Write.")
        return new
    first = text.find(old)
    if first >= 0 and not every and text.find(old, first + 1) >= 0:
        starts = (found.start() for found in re.finditer(f"(?={re.escape(old)})", text))
        raise _ambiguous(text, list(islice(starts, MOST_PLACES)), "Add lines around it, or set replace_all.")
    if first >= 0:
        return text.replace(old, new)
    # In a table whose rows begin with a number and a tab, those are not Read's line numbers.
    if all(map(LINE_NUMBER.match, old.rstrip("\n").split("\n"))) and not LINE_NUMBER.search(text):
        return replace(text, LINE_NUMBER.sub("", old), LINE_NUMBER.sub("", new), every=every)
    places = _loose_matches(text, old)
    if len(places) > 1:
        cure = "Its whitespace differs from theirs: quote it exactly, or add lines around it."
        raise _ambiguous(text, [found.start() for found in places], cure)
    if places and (result := _replace_loosely(text, places[0], old, new)) is not None:
        return result
    raise ToolError(f"old_string was not found. {_nearest(text, old)}")


def _ambiguous(text: str, offsets: list[int], cure: str) -> ToolError:
    lines = ", ".join(str(text.count("\n", 0, offset) + 1) for offset in offsets)
    count = f"{len(offsets)} or more" if len(offsets) == MOST_PLACES else len(offsets)
    return ToolError(f"old_string matches {count} places (lines {lines}). {cure}")


def _loose_matches(text: str, old: str) -> list[re.Match[str]]:
    """Where `old` stands with other spaces and tabs. It never begins or ends in the middle of a word."""
    old = old.strip()
    # The regex can take quadratic time over a text that repeats itself, and this check cannot.
    if not old or len(old) > LONGEST_LOOSE_MATCH or " ".join(old.split()) not in " ".join(text.split()):
        return []
    lines = (r"[ \t]++".join(map(re.escape, re.findall(r"[^ \t]+", line))) for line in old.split("\n"))
    start, end = (r"\b" if re.match(r"\w", edge, re.ASCII) else "" for edge in (old[0], old[-1]))
    pattern = start + r"[ \t]*+\n[ \t]*+".join(lines) + end
    return list(islice(re.finditer(pattern, text, re.ASCII), MOST_PLACES))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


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
    second_agrees = len(pairs) > 1 and _indent(pairs[1][0]) == _indent(pairs[1][1])
    only_first_differs = second_agrees and bool(_indent(pairs[0][1]))
    bare_start = not _indent(old) and (not whole_start or only_first_differs)
    telling = pairs[1:] if bare_start else pairs
    depths = {(_indent(given), _indent(ours)) for given, ours in telling}
    indents, unchanged = dict(sorted(depths)), dict(telling)
    if len(indents) < len(depths):
        return None
    lines = [unchanged.get(line) or _reindent(line, indents) for line in new.split("\n")]
    if bare_start:
        lines[0] = _indent(pairs[0][1]) + new.split("\n")[0]
    return "\n".join(lines)


def _reindent(line: str, indents: dict[str, str]) -> str:
    """`indents` has the file's indentation for some of the model's. Other depths follow in proportion."""
    given = _indent(line)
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


def _nearest(text: str, old: str) -> str:
    lines, wanted = text.split("\n", LINES_SEARCHED)[:LINES_SEARCHED], old.strip("\n").split("\n")[:LINES_SHOWN]
    key = max(wanted, key=lambda line: len(line.strip()))
    words = set(re.findall(r"\w+", key[:500]))
    shared = [sum(word in line for word in words) for line in lines]
    likely = heapq.nlargest(30, range(len(lines)), key=shared.__getitem__)

    def likeness(index: int) -> float:
        first = max(0, index - wanted.index(key))
        block = " ".join(" ".join(lines[first : first + len(wanted)])[:600].split())
        return SequenceMatcher(None, block, " ".join(" ".join(wanted)[:600].split()), autojunk=False).ratio()

    best = max(likely, key=likeness)
    if likeness(best) < 0.4:
        return "Nothing in the file is like it. Read the file again."
    first = max(0, best - wanted.index(key) - 1)
    shown = lines[first : first + len(wanted) + 2]
    visible = (re.sub(r" +$", lambda spaces: "·" * len(spaces[0]), line[:300]).replace("\t", "→") for line in shown)
    marked = any("\t" in line or line.endswith(" ") for line in shown)
    heading = "The nearest lines (→ is a tab, · a trailing space):" if marked else "The nearest lines:"
    return "\n".join([heading, *(f"{number}\t{line}" for number, line in enumerate(visible, first + 1))])
