"""The events are a closed union."""

from zagent_lsp.api.events import BasePayload, payload_types


def test_the_union_has_every_payload_and_no_payload_is_another():
    assert set(payload_types()) == set(BasePayload.__subclasses__())
    assert [payload for payload in payload_types() if payload.__subclasses__()] == []
    assert len({payload.type for payload in payload_types()}) == len(payload_types())
