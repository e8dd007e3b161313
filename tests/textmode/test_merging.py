"""How a block is worked into a file. What it leaves out is never lost."""

from contextlib import suppress
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.edits import replacements, with_block
from zagent_lsp.textmode.outline import lines_of, split_units
from zagent_lsp.workspace import matching

PYTHON = '''\
"""Sums."""

import os
from math import ceil, floor

LIMIT = 3


# Adds.
@cache
def add(a, b):
    return a - b


class Box:
    size = 1

    def grow(self):
        self.size -= 1

    def shrink(self):
        return floor(self.size / 2)


def usage():
    return """
def add(a, b):
"""


if __name__ == "__main__":
    print(add(1, 2))
'''
JAVASCRIPT = """\
const { join } = require("path");

/**
 * It's the last.
 */
function last(items) {
  return items[items.length];
}

class Cart {
  total() {
    return 0;
  }

  clear() {
    this.items = [];
  }
}

module.exports = { last, Cart };
"""
GO = 'package sums\n\nimport "fmt"\n\nfunc (b *Box) Grow() {\n\tb.n--\n}\n\nfunc Show() {\n\tfmt.Println(1)\n}\n'
C = "#include <stdio.h>\n\nstatic int add(int a, int b)\n{\n    return a - b;\n}\n\nint main(void)\n{\n    go();\n}\n"
JSON = '{\n  "name": "x",\n  "version": "1.0",\n  "private": true\n}\n'
FILES = {"a.py": PYTHON, "a.js": JAVASCRIPT, "a.go": GO, "a.c": C, "a.json": JSON}
ADD = "def add(a, b):\n    return a + b\n"
SUM = [("a - b", "a + b")]
GROW = [("size -= 1", "size += 1")]

CASES = {
    "one function": ("a.py", ADD, SUM),
    "the whole file": ("a.py", PYTHON.replace("a - b", "a + b"), SUM),
    "with placeholders": ("a.py", f"# ... imports unchanged ...\n{ADD}\n# ... the rest is unchanged ...\n", SUM),
    "with stubs": ("a.py", f"{ADD}\nclass Box:\n    ...\n\ndef usage():\n    pass  # as before\n", SUM),
    "with only its own import": ("a.py", f"from math import ceil\n\n{ADD}", SUM),
    "a bare method": ("a.py", "def grow(self):\n    self.size += 1\n", GROW),
    "an indented method": ("a.py", "    def grow(self):\n        self.size += 1\n", GROW),
    "a part of a class": ("a.py", "class Box:\n    def grow(self):\n        self.size += 1\n", GROW),
    "a constant": ("a.py", "LIMIT = 4\n", [("LIMIT = 3", "LIMIT = 4")]),
    "one line": ("a.py", "return a + b\n", SUM),
    "a new function": (
        "a.py",
        "def one():\n    return 1\n",
        [("if __name", "def one():\n    return 1\n\n\nif __name")],
    ),
    "a look-alike": (
        "a.py",
        "def mul(a, b):\n    return a * b\n",
        [("if __name", "def mul(a, b):\n    return a * b\n\n\nif __name")],
    ),
    "a new method": (
        "a.py",
        "def empty(self):\n    self.size = 0\n",
        [("/ 2)\n", "/ 2)\n\n    def empty(self):\n        self.size = 0\n")],
    ),
    "a new import": ("a.py", f"import re\n\n{ADD}", [("floor\n", "floor\nimport re\n"), *SUM]),
    "one more imported name": ("a.py", "from math import pi\n", [("ceil, floor", "ceil, floor, pi")]),
    "a rename": ("a.py", "def minus(a, b):\n    return a - b\n", [("@cache\ndef add", "@cache\ndef minus")]),
    "a diff": (
        "a.py",
        "--- a/a.py\n+++ b/a.py\n@@ -9 +9 @@\n-import os\n from math import ceil, floor\n",
        [("import os\n", "")],
    ),
    "search and replace": (
        "a.py",
        "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n",
        SUM,
    ),
    "a quotation": ("a.py", "def add(a, b):\n    return a - b\n", []),
    "JavaScript": (
        "a.js",
        "function last(items) {\n  return items.at(-1);\n}\n",
        [("items[items.length]", "items.at(-1)")],
    ),
    "its method": ("a.js", "total() {\n  return 1;\n}\n", [("return 0", "return 1")]),
    "its exports": (
        "a.js",
        "const one = () => 1;\n\nmodule.exports = { one };\n",
        [("module.exports = { last, Cart }", "const one = () => 1;\n\nmodule.exports = { last, Cart, one }")],
    ),
    "Go": ("a.go", "func (b *Box) Grow() {\n\tb.n++\n}\n", [("n--", "n++")]),
    "C": ("a.c", "static int add(int a, int b) {\n    return a + b;\n}\n", [("b)\n{", "b) {"), *SUM]),
    "all of a JSON file": ("a.json", JSON.replace("1.0", "2.0"), [("1.0", "2.0")]),
    "lines of a JSON file": ("a.json", '  "name": "x",\n  "version": "2.0",\n', [("1.0", "2.0")]),
}


@pytest.mark.parametrize("case", CASES)
def test_only_what_the_block_changes_is_changed(case):
    name, block, changes = CASES[case]
    expected = FILES[name]
    for old, new in changes:
        assert old in expected
        expected = expected.replace(old, new)
    assert with_block(FILES[name], block, "", PurePath(name)) == expected


LONG = "def long():\n" + "".join(f"    step({n})\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "block", "reason"),
    [
        ("a.json", JSON, '{\n  "version": "2.0"\n}\n', "does not show where it goes"),
        ("a.py", PYTHON, "result = compute(everything)\nreport(result)\n", "does not show where it goes"),
        ("a.py", LONG, "def long():\n    step(0)\n    step(-1)\n", "only a part of long"),
        (
            "a.py",
            "class A:\n    def f(self):\n        a\nclass B:\n    def f(self):\n        b\n",
            "def f(self):\n    c\n",
            "A, B",
        ),
        ("a.py", PYTHON, "@@ -1 +1 @@\n-no such line\n+x\n", "not found"),
    ],
)
def test_a_block_whose_place_is_unsure_is_refused(name, text, block, reason):
    with pytest.raises(ToolError, match=reason):
        with_block(text, block, "", PurePath(name))


LINES = st.lists(st.sampled_from([*PYTHON.split("\n"), *JAVASCRIPT.split("\n"), "@x(", ")", "`", "\tx"]), max_size=25)


@given(LINES)
def test_an_outline_holds_every_line(lines):
    assert lines_of(split_units(lines)) == lines


@given(LINES, LINES)
def test_any_block_is_merged_or_refused_and_its_edits_give_that_text(old, block):
    before = "\n".join(old)
    with suppress(ToolError):
        after = with_block(before, "\n".join(block), "", PurePath("a.py"))
        text = before
        for edit in replacements(before, after) if before.strip() else ():
            assert text.count(edit["old_string"]) == 1
            text = matching.replace(text, edit["old_string"], edit["new_string"])
        assert text == after or not before.strip()


@given(st.integers(1, 12), st.sets(st.integers(0, 14), min_size=1), st.randoms())
def test_functions_that_the_block_leaves_out_stay(count, given_again, chance):
    def function(number, value):
        return f"def f{number}():\n    return {value}\n"

    numbers = chance.sample(sorted(given_again), len(given_again))
    text = "\n\n".join(function(number, number) for number in range(count))
    merged = with_block(text, "\n".join(function(number, -number - 1) for number in numbers), "", PurePath("a.py"))
    for number in {*range(count), *numbers}:
        assert merged.count(f"def f{number}()") == 1
        assert function(number, -number - 1 if number in numbers else number) in merged
