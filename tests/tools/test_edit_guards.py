"""A model's slip never becomes damage, and ordinary edits pass."""

from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, calls
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import matching
from zagent_lsp.workspace.diff import changed_lines, count_changes
from zagent_lsp.workspace.elision import find_elision
from zagent_lsp.workspace.guards import refuse_line_numbers

FUNCTIONS = [f"def f{number}():\n    return {number}\n\n" for number in range(40)]
FORTY = "".join(FUNCTIONS)


def numbered(count, start=0):
    return "".join(f"line {number}\n" for number in range(start, start + count))


@pytest.mark.parametrize(
    "line",
    [
        "# ... the rest is unchanged ...",
        "// ... existing code ...",
        "/* rest of the file */",
        "{/* ... */}",
        "<!-- other sections remain the same -->",
        "# (remaining functions omitted for brevity)",
        "... rest of the code",
        "pass  # existing implementation",
        "# 其余代码保持不变",
        "[... 1,200 characters left out ...]",
    ],
)
def test_a_placeholder_is_found_only_where_text_is_lost(line):
    assert find_elision(FORTY, f"{FUNCTIONS[0]}{line}\n") == line
    assert find_elision(FORTY, f"{line}\n{FUNCTIONS[-1]}") == line
    assert find_elision(FORTY, f"{FORTY}{line}\n") is None
    assert find_elision(f"{line}\n{FORTY}", f"{line}\n{FUNCTIONS[0]}") is None


@pytest.mark.parametrize("line", ["...", "...rest,", "# Skip the rest if it is empty", "print('...')", "# Loading..."])
def test_ordinary_lines_are_no_placeholders(line):
    assert find_elision(FORTY, f"{FUNCTIONS[0]}{line}\n") is None


@pytest.mark.parametrize(
    ("name", "old", "new", "refused"),
    [
        ("a.yaml", "", "1\tname: pear\n", True),
        ("a.txt", "name: apple\n", "1\tname: pear\n", True),
        ("a.tsv", "1\tapple\n", "1\t1\tapple\n2\t2\tpear\n", True),
        ("a.tsv", "1\tapple\n", "1\tapple\n2\tpear\n", False),
        ("a.txt", "", "1\tapple\n2\tpear\n", False),
        ("a.txt", "to do\n", "1\tapple\n2\tpear\n", False),
    ],
)
def test_line_numbers_are_told_from_a_table(name, old, new, refused):
    if refused:
        with pytest.raises(ToolError, match="line numbers"):
            refuse_line_numbers(PurePath(name), old, new)
    else:
        refuse_line_numbers(PurePath(name), old, new)


def test_look_alike_characters_match_and_stay_or_are_named():
    assert matching.replace("a “it’s” b\n", 'a "it\'s" b', 'x "it\'s so" y') == "x “it’s so” y\n"
    with pytest.raises(ToolError, match="2 places"):
        matching.replace("“a” “a”", '"a"', '"b"')
    with pytest.raises(ToolError, match=r"U\+200B ZERO WIDTH SPACE"):
        matching.replace("total = first\u200b + second\n", "total = first + second", "b")


@given(st.text("ab\n"), st.text("ab\n"))
def test_changed_lines_rebuild_the_new_text(before, after):
    lines, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    added, removed = count_changes(before, after)
    assert len(lines) + added - removed == len(new)
    for hunk in reversed(changed_lines(before, after)):
        lines[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
    assert lines == new


async def test_write_drops_only_what_was_seen(agent, scratch):
    scratch.write("a.txt", numbered(3000))
    await agent.use("Read", file_path="a.txt")
    await agent.use("Edit", file_path="a.txt", old_string="line 0\n", new_string="new\nlines\n")
    refused = await agent.use("Write", file_path="a.txt", content=numbered(2000))
    assert "1,000 line(s)" in refused.output
    assert "offset=2002" in refused.output
    await agent.use("Read", file_path="a.txt", offset=2002)
    written = await agent.use("Write", file_path="a.txt", content="".join(f"{n:060}\n" for n in range(5000)))
    assert "(+5000 -3001 lines)" in written.output


async def test_cut_lines_trimmed_pages_and_unanswered_reads_are_not_seen(agent, model, scratch):
    scratch.write("min.txt", "x" * 480_000 + "end\n")
    scratch.write("short", "text\n")
    for name in "abc":
        scratch.write(name, (name * 60 + "\n") * 1000)
    model.script(
        calls(call("Read", file_path="min.txt")),
        calls(*(call("Read", file_path=name) for name in "abc")),
        calls(
            call("Edit", file_path="min.txt", old_string="end", new_string="END"),
            call("Read", file_path="short"),
            *(call("Write", file_path=name, content="gone\n") for name in ("min.txt", "a", "short")),
        ),
    )
    await agent.run()
    edited, _, *writes = model.last.results[-5:]
    assert "(+1 -1 lines)" in edited
    assert ["not seen" in result for result in writes] == [True] * 3


async def test_slips_are_refused_and_other_agents_names_are_honoured(agent, model, scratch):
    scratch.write("a.py", FORTY)
    model.script(
        call("Read", file_path="a.py"),
        calls(
            call("Write", file_path="a.py", content=FUNCTIONS[0] + "# ... the rest is unchanged ...\n"),
            call("Edit", file_path="a.py", old_string="".join(FUNCTIONS[1:9]), new_string="# ... same as before\n"),
            call("Edit", file_path="a.py", old_string="def f0():", new_string="1\tdef g():"),
            call("Write", path="b", file_text="1 1 2\n"),
            call("Edit", filePath="b", oldString="1", newString="3", expected_replacements=2),
            call("MultiEdit", path="b", edits=[{"oldText": "2", "newText": "4"}]),
            call("Move", source="b", destination="c"),
        ),
    )
    await agent.run()
    assert [result.startswith("Nothing was changed") for result in model.last.results[1:4]] == [True] * 3
    assert (scratch.read("a.py"), scratch.read("c")) == (FORTY.encode(), b"3 3 4\n")


async def test_many_changed_files_are_only_named(agent, model, scratch):
    for name in "abcd":
        scratch.write(f"{name}.txt", "old\n")
    model.script(calls(*(call("Read", file_path=f"{name}.txt") for name in "abcd")))
    await agent.run()
    for name in "abcd":
        scratch.write(f"{name}.txt", "formatted\n")
    await agent.run()
    assert "These files have changed" in model.last.text
    assert "formatted" not in model.last.text
    scratch.write("a.txt", "typed by the user\n")
    await agent.run()
    assert "+typed by the user" in model.last.text


async def test_no_note_or_result_quotes_a_private_file(agent, model, scratch):
    scratch.configure('[permissions]\nask = ["Read(keys.json)"]')
    await agent.use("Write", file_path=".env", content="KEY=\n")
    scratch.write(".env", "KEY=hunter2\n")
    scratch.write("keys.json", '{"key": "hunter2"}\n')
    model.script(
        calls(
            call("Edit", file_path=".env", old_string="KEY=hunter\n", new_string="KEY=\n"),
            call("Edit", file_path="keys.json", old_string='"key":', new_string='"key"'),
        )
    )
    await agent.run()
    assert ".env has changed" in model.last.text
    assert "not found" in model.last.results[-2]
    assert "syntax error:\nline 1" in model.last.results[-1]
    assert "hunter2" not in model.last.text
