"""Whatever a model writes, the parsers of patches and of text mode give a result or a refusal, and keep other lines.

The inputs are seeded. ZAGENT_FUZZ_ROUNDS (10) makes more of them.
"""

import os
import random
from contextlib import suppress
from pathlib import PurePath

import pytest

from zagent_lsp.base.patches import MAX_PATCH_HUNKS, PatchError, parse_patch
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.definitions import defined_names
from zagent_lsp.textmode.directives import Block, Request, read_directives
from zagent_lsp.textmode.edits import replacements, with_block
from zagent_lsp.textmode.excerpts import MAX_CHANGES
from zagent_lsp.textmode.undefined import newly_undefined
from zagent_lsp.workspace import matching
from zagent_lsp.workspace.patching import apply_hunks

CASES = int(os.environ.get("ZAGENT_FUZZ_ROUNDS", 10)) * 200
ODD = ["", " ", "\t", "\0", "\r", "\x0c", "\u2028", "\ufeff", "é😀", "\\", '"', '"""', "`", "*", "(", "}"]
CODE = (
    """
import os|from a import b, c|from a import (|import {|} from "a"|import (|const a = require("a")|export { a }|)|}|{|end
module.exports = {|def f(a):|def g(self):|    def g(self):|class A:|class A {|impl A {|function f() {|int *f(int a) {
@dec|# note|    # ... the rest is unchanged|    return b|        pass|    ...|x = 1|x: int
if __name__ == "__main__":|f(1)
""".strip()
    .replace("\n", "|")
    .split("|")
)
PATCH_MARKS = [" ", " ", "-", "+", "+", "@@ ", "@@", "", "*** Update File: ", "*** Add File: ", "*** Move to: "]
PATCH_LINES = [
    "*** End of File",
    "*** End Patch",
    "*** Delete File: a",
    "@@ -1,2 +1,2 @@",
    "\\ No newline at end of file",
]
DIFF_LINES = ["@@ -1 +1 @@", "--- a/a.py", "+++ b/a.py", "<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"]
MARKDOWN = [
    "a.py",
    "**a.py**",
    "Run:",
    "Run: `ls`",
    "Read: a.py:3-1",
    "Search: x",
    "```",
    "```sh",
    "````",
    "~~~py",
    "---",
]


def lines_from(chance, choices, most, marks=("",)):
    """Now and then one is damaged."""
    lines = [chance.choice(marks) + chance.choice(choices) for _ in range(chance.randrange(most))]
    for index in chance.sample(range(len(lines)), chance.choice([0, 0, 1]) * bool(lines)):
        cut = chance.randint(0, len(lines[index]))
        lines[index] = lines[index][:cut] + chance.choice(ODD) + lines[index][cut:] * chance.randrange(2)
    return lines


def text_of(lines):
    return "".join(f"{line}\n" for line in lines).replace("\r", "")


def is_subsequence(lines, others):
    remaining = iter(others)
    return all(line in remaining for line in lines)


def test_any_patch_is_refused_or_changes_only_the_lines_that_it_marks():
    chance, applied = random.Random(1), 0
    for _ in range(CASES):
        old = text_of(lines_from(chance, CODE, 10)).split("\n")[:-1]
        body = lines_from(chance, old or [""], 5, PATCH_MARKS[: chance.choice([7, None])])
        body.insert(chance.randint(0, len(body)), chance.choice(["+new", "+new", *PATCH_LINES]))
        with suppress(PatchError, ToolError):
            patch = parse_patch("\n".join(["*** Begin Patch", "*** Update File: a", *body, "*** End Patch"]))[0]
            new = apply_hunks(text_of(old), patch.hunks).split("\n")[:-1]
            added, removed = (
                [text for hunk in patch.hunks for mark, text in hunk.lines if mark == sign] for sign in "+-"
            )
            assert len(new) == len(old) + len(added) - len(removed) and set(added) <= set(new), body
            named = {text.strip() for text in removed}
            assert is_subsequence([line for line in old if line.strip() not in named], new), body
            applied += 1
    assert applied > CASES / 10


def test_a_true_patch_gives_the_new_text():
    chance = random.Random(2)
    for _ in range(CASES // 10):
        marked = [f"{chance.choice('   -+')}{line} {number}" for number, line in enumerate(chance.choices(CODE, k=30))]
        old, new = (text_of(line[1:] for line in marked if line[0] != sign) for sign in "+-")
        cut = chance.randrange(10, 20)
        body = ["@@", *marked[:cut], "@@", *marked[cut:]]
        text = chance.choice(["\n", "\r\n"]).join(["*** Begin Patch", "*** Update File: a", *body, "*** End Patch"])
        assert apply_hunks(old, parse_patch(text)[0].hunks) == new, body


def test_any_reply_asks_only_for_what_it_does_not_quote():
    chance, found = random.Random(3), set()
    for _ in range(CASES // 2):
        lines = text_of(lines_from(chance, MARKDOWN, 12, ["", "", "", "- ", "1. ", "    ", "> ", "# "])).split("\n")
        directives = read_directives("\n".join(lines), lambda name: name == "a.py")
        found |= {one.verb if isinstance(one, Request) else one.path for one in directives}
        assert all(
            isinstance(one, Request) or one.path in (None, "a.py") or one.path in str(lines) for one in directives
        )
        quoted = read_directives("\n".join(f"> {line}" for line in lines), lambda _: True)
        assert [one for one in quoted if not isinstance(one, Block) or one.path] == [], lines
    assert {"read", "search", "run", "a.py", None} <= found


def test_any_block_is_refused_or_becomes_edits_that_apply():
    chance, changed = random.Random(4), 0
    for _ in range(CASES):
        old = text_of(lines_from(chance, CODE, 12))
        is_diff = chance.random() < 0.3
        choices, marks = (old.split("\n") + DIFF_LINES, ["", " ", "-", "+"]) if is_diff else (CODE, ["", "", "    "])
        block = text_of(lines_from(chance, choices, 6, marks))
        defined_names(block)
        try:
            new = with_block(old, block, "diff" if is_diff else "", PurePath(chance.choice(["a.py", "a.py", "a.txt"])))
        except ToolError:
            continue
        newly_undefined(old, new)
        # An empty file is written whole, and an Edit takes a byte order mark off the start of its quotes.
        if not old.strip() or "\ufeff" in old + block:
            continue
        text = old
        for edit in replacements(old, new):
            text = matching.replace(text, edit["old_string"], edit["new_string"])
        assert text == new, (old, block)
        changed += text != old
    assert changed > CASES / 10


def test_definitions_that_a_block_leaves_out_stay():
    chance = random.Random(5)
    for _ in range(CASES // 2):
        kept = [f"def kept{number}():\n    return 'only {number}'\n" for number in range(2)]
        old = kept[0] + text_of(["x = 1", *chance.choices(CODE[:2] + CODE[-4:], k=3)]) + kept[1]
        block = "def f(a):\n    return a\n" + text_of(lines_from(chance, CODE, 6))
        with suppress(ToolError):
            new = with_block(old, block, "python", PurePath("a.py"))
            assert all(definition.rstrip() in new for definition in kept), (old, block)


def functions(name, count, indent=""):
    return "".join(f"{indent}def {name}{number}(self):\n{indent}    return {name}\n" for number in range(count))


@pytest.mark.parametrize(
    ("text", "block", "language"),
    [
        (functions("a", 400), functions("b", 400), "python"),
        ("class A:\n" + functions("a", 400, "    "), "class A:\n" + functions("b", 400, "    "), "python"),
        ("a\n", "@@\n-a\n+b\n" * (MAX_CHANGES + 1), "diff"),
        ("a\n", "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE\n" * (MAX_CHANGES + 1), ""),
    ],
    ids=["functions", "methods", "hunks", "searches"],
)
def test_a_block_that_would_take_long_is_refused(text, block, language):
    with pytest.raises(ToolError, match=r"too many definitions|over 200 changes"):
        with_block(text, block, language, PurePath("a.py"))


def test_a_patch_with_too_many_anchors_is_refused():
    with pytest.raises(PatchError, match="over 2,000 hunks"):
        parse_patch("*** Begin Patch\n*** Update File: a\n" + "@@ a\n" * (MAX_PATCH_HUNKS + 1) + "+b\n*** End Patch")


def test_text_that_makes_a_parser_backtrack_is_read():
    """In quadratic time or worse, these would run into the time limit of a test."""
    assert defined_names("a" + "*" * 280) == set()
    assert read_directives("> ```\na\n" * 30_000, lambda _: False) == []
    with pytest.raises(ToolError):
        with_block("a\n", "<<<<<<< SEARCH\n" * 199 + "=======\n" * 50_000 + "-b\n", "diff", PurePath("a.py"))
