"""Merges a block of definitions into a source file. Whatever the block leaves out stays in the file."""

import re
from collections.abc import Sequence
from dataclasses import replace

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.outline import DECORATOR, Unit, indent_of, lines_of, split_units
from zagent_lsp.workspace.elision import is_placeholder

MAX_NESTING = 4
MAX_COMPARED_CHARACTERS = 400
MAX_COMPARISONS = 250_000
"""The block's definitions and statements, times the lines that they are merged into."""
SIMILAR = 0.6
WORD = re.compile(r"[\w$]+")
IMPORT_KEYWORDS = frozenset("from import as const let var require use using type export module exports".split())
TAKES_SELF = re.compile(r"\(\s*&?(?:mut )?(?:self|cls)\b")
FREE_FUNCTION = re.compile(r"\b(?:def|function|func|fn|fun|const|let|var|class|struct|enum|type|interface)\b")
FILE_ENDING = re.compile(r"if __name__|module\.exports|export (?:\{|default \w+;?$)|main\b|return \w+$")


def defined_names(code: str) -> set[str]:
    """Of its functions and classes, and of their members."""
    units = [unit for unit in split_units(code.split("\n")) if unit.is_definition]
    return {part.name for unit in units for part in (unit, *unit.members()) if part.is_definition}


def merge_definitions(text: str, block: str) -> str | None:
    """None if either is not made of definitions, such as a script, or a few lines from inside a function."""
    old, new = split_units(text.split("\n")), _without_placeholders(split_units(block.rstrip().split("\n")))
    names = {unit.name for unit in old if unit.kind == "variable"}
    whole_units = any(unit.is_definition or unit.kind == "import" or unit.name in names for unit in new)
    if not whole_units or not any(unit.is_definition for unit in old):
        return None
    _check_size(old, new)
    outer = []
    for unit in new:
        if (owner := _owner(old, unit)) is None:
            outer.append(unit)
        else:
            old[owner] = _merge_member(old[owner], unit)
    return "\n".join(lines_of(_merge(old, outer)))


def _check_size(old: Sequence[Unit], new: Sequence[Unit]) -> None:
    if len(new) * len(lines_of(old)) > MAX_COMPARISONS:
        raise ToolError("The block has too many definitions for a file of this length. Give only those that change.")


def _without_placeholders(units: Sequence[Unit]) -> list[Unit]:
    """`# ... the rest is unchanged`, and a definition with nothing else in it, both stand for what is left out."""
    kept = []
    for unit in units:
        unit = replace(unit, preamble=tuple(line for line in unit.preamble if not is_placeholder(line)))
        if unit.text and not _is_ellipsis(unit.text):
            kept.append(unit)
    return kept


def _is_ellipsis(line: str) -> bool:
    return line.strip() in ("...", "…") or is_placeholder(line)


def _is_stub(unit: Unit) -> bool:
    inside = [line for line in lines_of(unit.members()) if line.strip()]
    if not inside:
        return unit.text.endswith((": ...", "{ ... }"))
    return all(_is_ellipsis(line) or line.split("#")[0].strip() in ("pass", "...", "") for line in inside)


def _holds(unit: Unit, member: Unit, depth: int = 0) -> bool:
    if not unit.is_definition or depth > MAX_NESTING:
        return False
    return any(_same_name(inner, member) or _holds(inner, member, depth + 1) for inner in unit.members())


def _same_name(first: Unit, second: Unit) -> bool:
    return bool(first.name) and first.name == second.name and (first.kind == "import") == (second.kind == "import")


def _owner(old: Sequence[Unit], unit: Unit) -> int | None:
    """The index of the class that a method belongs in, where the block gives the method without its class."""
    if unit.kind != "function":
        return None
    is_method = bool(TAKES_SELF.search(unit.text[:MAX_COMPARED_CHARACTERS]) or not FREE_FUNCTION.search(unit.body[0]))
    if any(_same_name(top, unit) for top in old) and not TAKES_SELF.search(unit.body[0]):
        return None
    owners = [index for index, top in enumerate(old) if _holds(top, unit)]
    if not (is_method or unit.indent):
        header = unit.body[0].strip()
        owners = [index for index in owners if any(line.strip() == header for line in old[index].body)]
    elif not owners and (unit.indent or TAKES_SELF.search(unit.body[0])):
        owners = [index for index, top in enumerate(old) if top.kind == "class"]
    if len(owners) > 1:
        classes = ", ".join(old[index].name for index in owners)
        raise ToolError(f"{unit.name} could belong to any of {classes}. Put the line of its class above it.")
    return next(iter(owners), None)


def _merge_member(owner: Unit, unit: Unit) -> Unit:
    members = owner.members()
    inner = next((index for index, member in enumerate(members) if _holds(member, unit)), None)
    if inner is None or any(_same_name(member, unit) for member in members):
        return owner.with_members(_merge(members, [unit]))
    members[inner] = _merge_member(members[inner], unit)
    return owner.with_members(members)


def _merge(old: Sequence[Unit], new: Sequence[Unit], depth: int = 0) -> list[Unit]:
    """Each new unit takes the place of its counterpart. One that has none goes in after the unit before it."""
    _check_size(old, new)
    indent = next((unit.indent for unit in old if unit.body), next((unit.indent for unit in new), ""))
    new = [unit.indented_like(indent) for unit in new]
    pairs = _pair(old, new)
    slots = [[unit] for unit in old]
    front: list[Unit] = []
    previous: list[Unit] | None = None
    for index, unit in enumerate(new):
        if index in pairs:
            previous = slots[pairs[index]]
            if unit.kind != "import":
                previous[0] = _restated(previous[0], unit, depth)
            continue
        following = min((pairs[later] for later in pairs if later > index), default=None)
        after_import = previous is not None and previous[-1:] and previous[-1].kind == "import"
        if previous is None or unit.kind == "import" or (after_import and following is None):
            position = _insertion_point(old, unit, following)
            previous = slots[position - 1] if position else front
        previous.append(replace(unit, gap=unit.gap or _usual_gap(old, unit)))
    if front and slots:
        front[0], slots[0][0] = replace(front[0], gap=old[0].gap), replace(slots[0][0], gap=_gap_below(front, old))
    for index, place in pairs.items():
        if new[index].kind == "import":
            others = (unit for slot in (front, *slots) for unit in slot if unit.kind != "import")
            slots[place][0] = _merge_import(slots[place][0], new[index], "\n".join(lines_of(list(others))))
    return [unit for slot in (front, *slots) for unit in slot]


def _pair(old: Sequence[Unit], new: Sequence[Unit]) -> dict[int, int]:
    """For each new unit that has one, the index of the old unit that it stands for. The surest evidence goes first."""
    pairs: dict[int, int] = {}
    free = dict(enumerate(old))
    for corresponds in (_is_identical, _same_name, _is_renamed, _is_same_import, _begins_alike):
        for index, unit in enumerate(new):
            if index not in pairs and (places := [place for place, known in free.items() if corresponds(known, unit)]):
                pairs[index] = max(places, key=lambda place: _similarity(old[place], unit)) if places[1:] else places[0]
                del free[pairs[index]]
    for index, unit in enumerate(new):
        # A changed statement has no name to go by, only its place and its look.
        place = pairs[index - 1] + 1 if index - 1 in pairs else pairs.get(index + 1, 0) - 1
        if index not in pairs and place in free and unit.kind == free[place].kind and not unit.name:
            if unit.kind != "import" and _similarity(free[place], unit) >= SIMILAR:
                pairs[index] = place
                del free[place]
    return pairs


def _is_identical(old: Unit, new: Unit) -> bool:
    return old.name == new.name and old.kind == new.kind and old.text == new.text


def _is_renamed(old: Unit, new: Unit) -> bool:
    """Nothing but its name has changed. A new function that merely resembles an old one must not take its place."""
    if not (old.is_definition and old.kind == new.kind):
        return False
    # This is far cheaper than a regex for each name, and few pairs pass it.
    if not new.text.endswith(old.text.rpartition(old.name or " ")[2]) or _is_stub(old):
        return False
    return re.sub(rf"\b{re.escape(old.name)}\b", lambda _: new.name, old.text) == new.text


def _is_same_import(old: Unit, new: Unit) -> bool:
    """It brings in the same names from somewhere else, or it is a group that has grown."""
    if not old.kind == new.kind == "import":
        return False
    is_group = new.body[0].strip() == "import (" and old.text.startswith("import")
    return is_group or (bool(old.name and new.name) and _imported(old) == _imported(new))


def _begins_alike(old: Unit, new: Unit) -> bool:
    return old.kind == new.kind == "statement" and len(new.body) > 1 and old.body[0] == new.body[0]


def _similarity(old: Unit, new: Unit) -> float:
    from rapidfuzz.distance import Indel

    first, second = (" ".join([*unit.preamble, unit.text])[:MAX_COMPARED_CHARACTERS] for unit in (old, new))
    similarity: float = Indel.normalized_similarity(first, second)
    return similarity


def _restated(old: Unit, new: Unit, depth: int) -> Unit:
    if new.is_definition and _is_stub(new):
        return old
    if old.kind == new.kind == "class" and old.name == new.name and depth < MAX_NESTING and old.members():
        members = [member for member in old.members() if member.text != "pass"]
        body = old.with_members(_merge(members, _without_placeholders(new.members()), depth + 1)).with_header_of(new)
        new = replace(new, body=body.body)
    elif _is_fragment(old, new):
        raise ToolError(f"The block has only a part of {old.name}. Give all of it, or a diff block.")
    return replace(new, gap=old.gap, preamble=_merge_preamble(old.preamble, new.preamble))


def _is_fragment(old: Unit, new: Unit) -> bool:
    """Much shorter, and made of the old lines. A real simplification is written in new ones."""
    before, after = ([line.strip() for line in unit.body[1:] if len(line.strip()) > 1] for unit in (old, new))
    kept = len(set(before).intersection(after))
    return len(before) - len(after) >= 5 and len(after) * 2 < len(before) and kept * 2 >= len(after)


def _merge_preamble(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    """Comments and decorators that the block does not give stay as they are."""

    def split(lines: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        first = next((index for index, line in enumerate(lines) if DECORATOR.match(line)), len(lines))
        return lines[:first], lines[first:]

    (old_comments, old_decorators), (comments, decorators) = split(old), split(new)
    return (comments or old_comments) + (decorators or old_decorators)


def _imported(unit: Unit) -> list[str]:
    names = unit.text.replace("'", '"').replace(unit.name, "", 1)
    return [word for word in WORD.findall(names) if word not in IMPORT_KEYWORDS]


def _merge_import(old: Unit, new: Unit, code: str) -> Unit:
    """A block often lists only the names that it uses itself. Those that the rest of the file uses must stay."""
    before, after = _imported(old), _imported(new)
    if set(before).difference(after).isdisjoint(WORD.findall(code)):
        return replace(new, gap=old.gap, preamble=old.preamble)
    listed = "\n".join(old.body)
    last = list(re.finditer(rf"""(['"]?)(?<![\w$]){re.escape(before[-1])}\b\1(?![^{{}}]*require\()""", listed))
    known = set(before)
    added = [name for name in after if name not in known]
    if not added or not last:
        return old
    # In JavaScript the source comes after the names, and may be spelt like one of them.
    place = last[0]
    separator = f"\n{indent_of(old.body[1])}" if old.text.startswith("import (") else ", "
    extra = "".join(f"{separator}{place[1]}{name}{place[1]}" for name in added)
    return replace(old, body=tuple((listed[: place.end()] + extra + listed[place.end() :]).split("\n")))


def _insertion_point(old: Sequence[Unit], unit: Unit, following: int | None) -> int:
    """How many of the old units come before a new one that nothing in the block leads up to."""
    first_code = next((index for index, known in enumerate(old) if known.is_definition), len(old))
    if unit.kind == "import" and not FILE_ENDING.match(unit.text):
        imports = [index for index in range(first_code) if old[index].kind == "import"]
        opening = (index for index, known in enumerate(old) if not _opens_file(known))
        return imports[-1] + 1 if imports else next(opening, 0)
    if following is not None:
        return following
    if unit.kind == "variable":
        return first_code
    end = len(old)
    while end and (not old[end - 1].body or FILE_ENDING.match(old[end - 1].name or old[end - 1].text)):
        end -= 1
    return end


def _opens_file(unit: Unit) -> bool:
    return unit.kind == "comment" or unit.text.startswith(("#!", '"', "'"))


def _usual_gap(old: Sequence[Unit], unit: Unit) -> tuple[str, ...]:
    if not unit.is_definition:
        return ()
    python_top_level = not unit.indent and unit.body[0].rstrip().endswith(":")
    usual = ("", "") if python_top_level else ("",)
    return next((known.gap for known in reversed(old) if known.is_definition and known.gap), usual)


def _gap_below(front: Sequence[Unit], old: Sequence[Unit]) -> tuple[str, ...]:
    return _usual_gap(old, old[0]) or _usual_gap(old, front[-1])
