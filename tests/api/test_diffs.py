"""Splitting a unified diff into its files."""

from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.workspace.diff import unified

LINES = ["one\n", "two\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1,1 +1,1 @@\n", "rename from x\n", "[a]\n", "end"]
texts = st.lists(st.sampled_from(LINES), min_size=1, max_size=8).map("".join)
CWD = Path("/project").resolve()


@given(st.lists(st.tuples(st.none() | texts, texts), max_size=4))
@example([("-- a/x\n", "++ b/x\n")])
def test_a_diff_is_split_at_its_files_whatever_their_lines_look_like(files):
    parts = [part for number, (old, new) in enumerate(files) if (part := unified(old, new, f"file{number}"))]
    assert [part.unified for part in split_diff("".join(parts), CWD)] == parts


def test_each_part_says_what_happened_to_which_file():
    diff = unified("a\nb\n", "a\nc\nd\n", "x y") + unified("a\n", None, "gone") + "rename from old\nrename to sub/new\n"
    assert [(part.path, part.change, part.added, part.removed) for part in split_diff(diff, CWD)] == [
        (str(CWD / "x y"), "modified", 2, 1),
        (str(CWD / "gone"), "deleted", 0, 1),
        (str(CWD / "sub/new"), "moved", 0, 0),
    ]


def test_text_that_is_no_diff_is_kept():
    assert [(part.path, part.unified) for part in split_diff("Something else\n", CWD)] == [("", "Something else\n")]
