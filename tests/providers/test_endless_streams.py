"""A stream that never ends is stopped, and a slow one that is alive is not."""

import json
from itertools import chain, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wires
from tests.support.model_server import Raw, Step, delta
from zagent_lsp.providers.reader import DraftCall

COMMENT = b": keep-alive\n\n"
EMPTY = {
    "chat": delta(role="assistant", content=""),
    "responses": {"type": "response.output_text.delta", "delta": ""},
    "anthropic": {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ""}},
}
PING = {"chat": delta(role="assistant"), "responses": {"type": "keepalive"}, "anthropic": {"type": "ping"}}
CALL = [("call_1", "Glob", '{"pattern": "@@@@@@@@@@@@"}')]


@pytest.fixture(params=wires.EVENTS)
def api(request):
    return request.param


@pytest.fixture
def play(api, agent, scratch, model):
    async def play(*parts, idle=30, first_byte=30, pause=0.01):
        scratch.configure(
            f'[models.mock]\napi = "{api}"\nbase_url = "{model.url}"\nmax_retries = 0\n'
            f"timeouts = {{ idle = {idle}, first_byte = {first_byte} }}"
        )
        model.script(Raw(chunks=chain(*parts), pause=pause))
        return await agent.run()

    return play


def split_at_mark(api, step, calls=()):
    """The events before the first that holds an @, that one, and the rest."""
    events = wires.EVENTS[api](step, calls, None)
    index = next(index for index, event in enumerate(events) if "@" in json.dumps(event))
    return events[:index], events[index], events[index + 1 :]


async def test_keep_alives_and_empty_events_are_no_progress(api, play):
    opening, text, _ = split_at_mark(api, Step("@"))
    filler = b"".join([COMMENT, wires.event(EMPTY[api]), wires.event(PING[api])])
    stalled = await play(opening, [text], repeat(filler), idle=0.2)
    assert "Nothing but keep-alives or empty events came for 0.2 s (timeouts.idle)" in stalled.error.message
    assert "(timeouts.first_byte)" in (await play(opening, repeat(filler), idle=0.2, first_byte=0.2)).error.message


async def test_keep_alives_carry_a_slow_start_and_arguments_that_are_held_back(api, play, agent):
    opening, piece, rest = split_at_mark(api, Step(pieces=1), CALL)
    slow_start, held_back = repeat(PING[api], 30), repeat(COMMENT, 30)
    result = await play(slow_start, opening, held_back, [piece], rest, idle=0.5, pause=0.025)
    assert result.status == "completed" and not agent.seen("tool_finished")[0].is_error


async def test_held_back_arguments_do_not_wait_for_ever(api, play):
    opening, piece, _ = split_at_mark(api, Step(), CALL)
    result = await play(opening, [piece], repeat(COMMENT), idle=0.3, first_byte=0.5)
    assert "Nothing but keep-alives" in result.error.message


async def test_endless_text_reasoning_and_arguments_are_stopped(api, play, monkeypatch):
    monkeypatch.setattr("zagent_lsp.providers.reader.MAX_REPLY_CHARACTERS", 5000)
    for step, calls in ((Step("@"), ()), (Step(reasoning="@"), ()), (Step(), CALL)):
        opening, piece, _ = split_at_mark(api, step, calls)
        result = await play(opening, repeat(wires.event(piece) * 200))
        assert result.error.code == "fatal" and "seems to be in a loop" in result.error.message


@pytest.mark.parametrize("api", ["chat"])
async def test_a_flood_of_nothing_and_a_trickle_without_end_are_stopped(play, monkeypatch):
    monkeypatch.setattr("zagent_lsp.providers.stream.MAX_EVENT_BYTES", 1 << 20)
    monkeypatch.setattr("zagent_lsp.providers.stream.MAX_REPLY_SECONDS", 0)
    assert "add nothing to the reply" in (await play(repeat(COMMENT * 50_000))).error.message
    assert "was stopped" in (await play(repeat(delta(content="a")), first_byte=0.4)).error.message


@pytest.mark.parametrize("api", ["chat"])
async def test_a_name_in_every_delta_does_not_make_the_arguments_be_parsed_each_time(play, scratch, monkeypatch):
    parsed = []
    monkeypatch.setattr("zagent_lsp.providers.reader.is_whole_object", lambda text: not parsed.append(text))
    content = 'f() { "\\" }\n' * 200
    pieces = wires.pieces(json.dumps({"file_path": "a.txt", "content": content}), 1000)
    deltas = (delta(tool_calls=[{"index": 0, "function": {"name": "Write", "arguments": piece}}]) for piece in pieces)
    await play(deltas, [delta("tool_calls"), "[DONE]"], pause=0)
    assert scratch.read("a.txt").decode() == content and len(parsed) <= 2


@given(st.dictionaries(st.text('{}"\\a', max_size=4), st.text('{}"\\a\n') | st.just({"a": {}})), st.integers(1, 40))
def test_arguments_are_whole_at_their_last_piece_and_not_before(arguments, count):
    call = DraftCall()
    for piece in wires.pieces(json.dumps(arguments), count):
        assert not call.is_whole
        call.pieces.append(piece)
    assert call.is_whole
