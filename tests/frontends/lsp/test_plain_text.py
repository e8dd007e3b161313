"""Properties of the chat file's parser and of the stream that writes it, over text made to confuse them."""

import re
from itertools import pairwise
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from zagent_lsp.frontends.lsp.editor import spliced
from zagent_lsp.frontends.lsp.plain import chat_text, markdown

MARKER = "<!-- zagent session: ses_0123456789ab -->"
BOOKMARK = "<!-- zagent shown: e1 -->"
PIECES = ["\n", "\n", "\n\n", "\r\n", "\r", " ", "\t", "\ufeff", ">", "#", "## ", "You", "zagent", "Permission", "x"]
PIECES += ["## You", "## zagent", "\n## You\n", MARKER, chat_text.HINT, "<", "`", "```", "~~~", "😀", "\0", "\u2028"]
PIECES += [BOOKMARK]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
many = settings(max_examples=500)


def applied(text, change):
    return text[: change.start] + change.text + text[change.end :]


def draft_of(text):
    return text[slice(*chat_text.draft(text))]


@many
@given(texts, st.lists(st.integers(0, 80)))
def test_a_stream_gives_the_same_text_wherever_it_is_cut(reply, cuts):
    stream = markdown.Stream()
    pieces = [stream.feed(reply[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    assert "".join(pieces) + stream.close() == markdown.prose(reply)


@many
@given(texts, st.sampled_from([markdown.prose, markdown.code, markdown.quote, markdown.escaped]))
def test_no_text_becomes_a_heading_a_question_or_a_marker(text, render):
    shown = render(text)
    assert not chat_text.HEADING.search(shown)
    assert not re.search(r"^### Permission\b", shown, re.MULTILINE)
    assert chat_text.session_of(Path("a.zagent.md"), shown) is None
    assert not chat_text.BOOKMARK.search(shown)


@many
@given(texts)
def test_a_reply_keeps_its_words_and_closes_its_code_blocks(reply):
    shown = markdown.prose(reply)
    assert [shown.count(word) for word in ("You", "😀")] == [reply.count(word) for word in ("You", "😀")]
    assert markdown.prose(f"{shown}\nafter").endswith("after")


@many
@given(texts, texts)
@example("\ufeff## You\n\nmine", "")
def test_however_the_file_was_rearranged_a_reply_removes_nothing_and_spares_the_draft(text, reply):
    bookmark = chat_text.Bookmark("call:a b-->", "reply1:text", 7)
    after = spliced(text, chat_text.add_to_transcript(text, f"\n\nA {markdown.prose(reply)}", bookmark))
    remaining = iter(after)
    assert all(character in remaining for character in text.replace(BOOKMARK, ""))
    assert chat_text.bookmark_of(after) == bookmark
    assert draft_of(after) == draft_of(text)
    assert "\nA" in "\n".join(after.split("\n")[: chat_text.input_line(after)])


@many
@given(texts, st.just("mine"))
@example("## You\r\r\n", "mine")
@example("", f"\xa0{MARKER} mine")
def test_text_that_is_handed_back_ends_the_draft(text, words):
    after = draft_of(applied(text, chat_text.add_to_draft(text, words)))
    assert after.startswith(draft_of(text))
    assert after.endswith(words.strip())


@many
@given(texts)
def test_a_marker_names_the_session_and_spares_a_draft_that_has_none(text):
    after = applied(text, chat_text.mark_session(text, "ses_ba9876543210"))
    assert chat_text.session_of(Path("ses_0123456789ab.zagent.md"), after) == "ses_ba9876543210"
    assert MARKER in text or draft_of(after) == draft_of(text)


def test_a_chat_file_of_the_first_release_is_understood():
    path = Path(__file__).parents[2] / "fixtures/v1/notes.zagent.md"
    text = path.read_text()
    assert (chat_text.session_of(path, text), draft_of(text)) == ("ses_0123456789ab", "Now the tests")
    assert chat_text.bookmark_of(text) is None


def test_a_stored_bookmark_is_understood():
    text = (Path(__file__).parents[2] / "fixtures/v1-transcript/notes.zagent.md").read_text()
    assert (chat_text.bookmark_of(text), draft_of(text)) == (("call:call_1", "reply1:text", 10), "A draft")
