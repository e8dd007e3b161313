"""An edit's result names the syntax errors that it introduced, and no others."""

import os
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.workspace.syntax import SUFFIXES, introduced_errors

# A valid block with a `%d` in it, and a broken line.
SAMPLES = {
    "a.py": ("def f%d():\n    return 1\n", "def broken(:\n"),
    "a.toml": ("[table%d]\nkey = 1\n", "broken = = 1\n"),
    "a.yaml": ("key%d:\n  inner: 1\n", "broken: a: b\n"),
    "a.js": ("function f%d() {\n}\n", "const broken = = 1;\n"),
    "a.jsx": ("const e%d = <a>\n</a>;\n", "const broken = = 1;\n"),
    "a.ts": ("function f%d(a: number) {\n}\n", "const broken = = 1;\n"),
    "a.tsx": ("const e%d: Node = <a>\n</a>;\n", "const broken = = 1;\n"),
    "a.go": ("func f%d() {\n}\n", "var broken = = 1\n"),
    "a.rs": ("fn f%d() {\n}\n", "const BROKEN: i32 = = 1;\n"),
    "a.sh": ("f%d() { :\n}\n", "echo )\n"),
}


def lines_of(name, before, after):
    return [error.line for error in introduced_errors(PurePath(name), before, after)]


@pytest.mark.parametrize("name", SAMPLES)
def test_only_new_errors_are_named(name):
    block, broken = SAMPLES[name]
    one, two, three = (block % number for number in range(3))
    other = broken.replace("broken", "other")
    assert lines_of(name, None, one + two) == []
    assert lines_of(name, one + two, one + broken + two) == [3]
    assert lines_of(name, one + broken + two, three + one + broken + two) == []
    assert lines_of(name, one + broken + two + other + three, one + two + other + three) == []
    assert lines_of(name, one + broken + two + three, one + broken + two + other + three) == [6]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tsconfig.json", '{\n  // Strict\n  "a": "http://x", /* b */\n  "c": [1,],\n}\n'),
        ("any.json", '// A comment\n{"a": 1}\n'),
        ("empty.json", ""),
        ("marked.json", '\ufeff{"a": 1}'),
        ("stack.yaml", "a: !Ref b\nc: !!python/object:d {}\n---\ne: *f\n"),
        ("chart.yaml", "{{- if .Values.a }}\nb: {{ .Values.b }}\n{{- end }}\n"),
        ("values.yaml", "image: {{ name }}:{{ tag }}\n"),
        ("new.py", "type Pair[T] = tuple[T, T]\nclass Box[\n  T: list[int] = int,\n]:\n  def f[U](self): ...\n"),
        ("new.py", 'a = f"{b["c"]}" + t"{d}"\ntry: pass\nexcept A, B: pass\n'),
        ("escape.py", 'a = "\\d"\n'),
        ("flow.js", "// @flow\nconst a: number = 1;\n"),
        ("a.ts", "type A = {\n  (): void\n  <U>(a: U): U\n}\nlet b: import('c').D<any>\nexport type * from 'e'\n"),
        ("a.ts", "interface A<in out T> {}\nexport default function (a: A): void;\n"),
        ("a.go", "package a\n\nfunc F[T any](a T) {}"),
        ("notes.txt", "def ("),
        ("deep.json", "[" * 100_000),
    ],
    ids=lambda value: value[:20],
)
def test_no_false_alarms(name, text):
    assert lines_of(name, None, text) == []


@pytest.mark.skipif(not os.path.exists("/bin/bash"), reason="needs bash")
def test_bash_overrules_its_grammar_and_runs_nothing(tmp_path):
    script = f'touch {tmp_path}/ran\nfor i do\n  echo "$i"\ndone\n'
    assert lines_of("a.sh", None, script) == []
    assert lines_of("a.sh", script, script + "fi )\n") == [5]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "before", "after", "line"),
    [
        ("a.json", '{\n"a": 1\n}', '{\n"a": 1\n"b": 2\n}', 3),
        ("package.json", '{\n"a": 1\n}', '{\n// Why\n"a": 1\n}', 2),
        ("tsconfig.json", '{\n// Why\n"a": 1\n}', '{\n// Why\n"a" 1\n}', 3),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n", 2),
        ("a.py", "if a:\n    b\n", "if a:\nb\n", 2),
        ("a.py", "type A = int\nif a:\n    b\n", "type A = int\nif a:\nb\n", 3),
        ("a.py", None, 'print f"a"\n', 1),
        ("ci.yml", "a: ${{ b }}\n", "a: ${{ b }}\n c: d\n", 2),
        ("tool", None, "#!/usr/bin/env python3\ndef (\n", 2),
    ],
)
def test_usual_slips_are_found(name, before, after, line):
    assert lines_of(name, before, after) == [line]


@pytest.mark.parametrize("name", ["a.py", "a.js", "a.go", "a.rs", "a.sh"])
def test_an_error_in_a_long_file_has_its_line_in_that_file(name):
    block, broken = SAMPLES[name]
    head, tail = ("".join(block % number + "\n" for number in range(first, first + 20)) for first in (0, 20))
    assert lines_of(name, head + tail, head + broken + tail) == [61]
    assert lines_of(name, head + tail, head + block % 99 + tail) == []


def test_code_inside_a_string_is_only_text():
    text = 'SAMPLE = """' + "".join(f"\n\ndef f{number}(): pass" for number in range(20)) + '\n"""\n'
    assert lines_of("a.py", text, text.replace("f9()", "f9(")) == []
    assert lines_of("a.py", text, text.replace("f9(): pass", 'f9(): """a b"""')) != []


TEXTS = st.text("ab1 \n\n(){}[]\"':=,#é\0\udc80", max_size=40)


@given(st.sampled_from([suffixes.split()[0] for suffixes in SUFFIXES.values()]), TEXTS, TEXTS)
def test_any_text_gives_lines_of_that_text(suffix, before, after):
    assert all(1 <= line <= after.count("\n") + 1 for line in lines_of(f"a{suffix}", before, after))
    assert lines_of(f"a{suffix}", after, after) == []


async def test_the_result_of_an_edit_names_the_error_once(agent, scratch):
    scratch.write("a.py", b"\xef\xbb\xbfa = 1\r\nb = 2\r\n")
    broken = await agent.use("Edit", file_path="a.py", old_string="b = 2", new_string="b = (2")
    assert not broken.is_error
    assert "syntax error:\nline 2: '(' was never closed\n    b = (2" in broken.output
    later = await agent.use("Edit", file_path="a.py", old_string="a = 1", new_string="a = 3")
    assert "syntax" not in later.output
