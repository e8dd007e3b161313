"""The tokenizer, with a small vocabulary and a download from a mock."""

import hashlib

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import Raw
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.context.budget import fair_limit
from zagent_lsp.context.meter import characters_within
from zagent_lsp.context.tokenizer import Tokenizer, Vocabulary, rough_count


def by_bytes(_):
    ranks = {bytes([byte]): byte for byte in range(256)}
    return tiktoken.Encoding(
        "bytes", pat_str=r"\s+(?!\S)|\s+|\S+", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 256}
    ).encode_ordinary


def loaded(scratch, model, *, served=b"ranks", offline="0"):
    model.documents["/v1/ranks"] = Raw(body=served)
    vocabulary = Vocabulary(f"{model.url}/ranks", hashlib.sha256(b"ranks").hexdigest())
    tokenizer = Tokenizer(scratch.env | {"ZAGENT_OFFLINE": offline}, vocabulary, by_bytes)
    tokenizer.start_loading()
    tokenizer.wait(30)
    return tokenizer


def test_the_vocabulary_is_downloaded_once_and_then_counts_anything(scratch, model):
    assert loaded(scratch, model).exact
    tokenizer = loaded(scratch, model, offline="1")
    assert tokenizer.count("<|endoftext|>") == 13 and tokenizer.count(" " * (1 << 20)) == 1 << 20


@pytest.mark.parametrize(
    ("options", "reason"), [({"offline": "1"}, "ZAGENT_OFFLINE"), ({"served": b"junk"}, "checksum")]
)
def test_without_it_the_rule_of_thumb_counts(scratch, model, options, reason):
    tokenizer = loaded(scratch, model, **options)
    assert reason in tokenizer.failure and not tokenizer.on_disk
    assert (tokenizer.count("abcdef"), tokenizer.count("汉字汉字")) == (2, 4)


@given(st.lists(st.integers(0, 1000), min_size=1), st.integers(0, 3000))
def test_a_fair_limit_is_the_largest_that_fits(sizes, total):
    limit = fair_limit(sizes, total)
    assert (limit is None) == (sum(sizes) <= total)
    if limit is not None:
        assert sum(min(size, limit) for size in sizes) <= total < sum(min(size, limit + 1) for size in sizes)


@given(st.lists(st.tuples(st.sampled_from("a汉😀"), st.integers(0, 900))), st.integers(40, 500))
def test_capped_text_fits_in_any_mix_of_scripts(runs, tokens):
    text = "".join(character * count for character, count in runs)
    shown = characters_within(text, tokens)
    assert rough_count(text if shown is None else head_and_tail(text, shown)) <= tokens
