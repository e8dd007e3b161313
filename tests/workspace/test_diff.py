"""Properties of the pure parts: diffs, merges, line ends and the document store."""

import random
import subprocess
from functools import cache

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tests.support.buffers import position_of, range_of
from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.frontends.lsp.documents import Change, DocumentStore
from zagent_lsp.workspace.diff import hunks, merge, splices, split_lines, unified, with_line_ends
from zagent_lsp.workspace.nearness import is_nearer

raw = st.lists(st.sampled_from(["a", "b", "é", "😀", "\n", "\n", "\r\n", "\r", "\x0c", "\u2028"]), max_size=40).map(
    "".join
)
plain = raw.map(plain_lines)


def splits_a_line_end(text, offset):
    return text[offset - 1 : offset + 1] == "\r\n"


@given(raw, raw)
def test_splices_make_the_new_text_and_split_no_line_end(old, new):
    text = old
    for start, end, piece in reversed(splices(old, new)):
        assert not splits_a_line_end(old, start) and not splits_a_line_end(old, end)
        text = text[:start] + piece + text[end:]
    assert text == new


@given(raw, plain)
def test_line_ends_change_no_text(original, wanted):
    assert plain_lines(with_line_ends(original, wanted)) == wanted
    assert with_line_ends(original, plain_lines(original)) == original


@given(plain, plain)
def test_a_merge_with_an_unchanged_side_is_the_other(base, changed):
    assert merge(base, base, changed) == merge(base, changed, base) == merge(base, changed, changed) == changed


def shuffled(chance, kinds):
    old = [f"{chance.randrange(kinds)}\n" for _ in range(chance.choice([5, 60, 3000, 9000]))]
    new = list(old)
    for _ in range(chance.randint(1, 30)):
        at = chance.randrange(len(new) + 1)
        new[at : at + chance.randint(0, 2)] = [f"new {chance.random()}\n"] * chance.randint(0, 2)
    return old, new


def test_long_diffs_are_right_and_small_even_when_every_line_repeats():
    for seed in range(60):
        chance = random.Random(seed)
        old, new = shuffled(chance, chance.choice([3, 50, 10**9]))
        found, rebuilt = list(hunks(old, new)), list(old)
        for hunk in reversed(found):
            rebuilt[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
        assert rebuilt == new
        assert sum(hunk.end - hunk.start for hunk in found) < 200, seed


def test_git_applies_our_unified_diffs(scratch):
    for seed in range(40):
        chance = random.Random(seed)
        old, new = ("".join(lines)[: chance.choice([None, -1])] for lines in shuffled(chance, 10**9))
        scratch.write("f", old)
        if old != new:
            subprocess.run(
                ["git", "apply"], input=unified(old, new, "f").encode(), cwd=scratch.root, env=scratch.env, check=True
            )
        assert scratch.read("f").decode() == new


def test_changes_to_different_lines_merge_and_to_the_same_line_do_not():
    assert merge("a\nb\nc\n", "A\nb\nc\n", "a\nB\nc\nd\n") == "A\nB\nc\nd\n"
    assert merge("a\nb\n", "x\nb\n", "y\nb\n") is None and merge("a\n", "a\nx\n", "a\ny\n") is None
    assert split_lines("a\x0cb\n\n") == ["a\x0cb\n", "\n"]


@given(
    raw,
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 5), raw), max_size=6),
    st.sampled_from(["utf-8", "utf-16", "utf-32"]),
)
def test_the_document_store_follows_any_changes_in_any_encoding(text, edits, encoding):
    documents = DocumentStore(encoding)
    documents.open("file:///f", 0, text)
    for start, length, new in edits:
        start, end = min(start, len(text)), min(start + length, len(text))
        if not (splits_a_line_end(text, start) or splits_a_line_end(text, end)):
            assert msgspec.to_builtins(next(documents.positions(text, [start]))) == position_of(text, start, encoding)
            documents.change(
                "file:///f",
                None,
                [msgspec.convert({"range": range_of(text, start, end, encoding), "text": new}, Change)],
            )
            text = text[:start] + new + text[end:]
    assert documents.by_uri["file:///f"].text == text


def test_the_document_store_clamps_and_finds_far_lines():
    documents = DocumentStore()
    documents.open("file:///f", 0, "".join(f"line {number}\r\n" for number in range(20_000)))
    for line in (15_000, 99_999):
        place = {"line": line, "character": 999}
        documents.change(
            "file:///f", None, [msgspec.convert({"range": {"start": place, "end": place}, "text": "!"}, Change)]
        )
    text = documents.by_uri["file:///f"].text
    assert "line 15000!\r\n" in text and text.endswith("19999\r\n!")


@given(*[st.text("ab\n", max_size=12)] * 3)
def test_nearness_is_exact_for_a_little_typing(text, first, second):
    @cache
    def distance(old, new):
        if not old or not new:
            return len(old + new)
        return (
            distance(old[1:], new[1:]) if old[0] == new[0] else 1 + min(distance(old[1:], new), distance(old, new[1:]))
        )

    assert is_nearer(text, first, second) == (distance(first, text) < distance(second, text))


def test_nearness_sees_past_a_large_paste():
    before, pasted = "".join(f"line {number}\n" for number in range(1000)), "pasted\n" * 100
    edited = before.replace("line 500\n", "line five hundred\n")
    assert is_nearer(pasted + edited, edited, before) and not is_nearer(pasted + before, edited, before)
