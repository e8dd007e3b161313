"""The JSON Schema of the protocol.

`python -m zagent_lsp.frontends.lsp.schema > docs/protocol.schema.json` renews the copy.
"""

import json
from typing import Any

import msgspec

from zagent_lsp.api import events
from zagent_lsp.frontends.lsp import protocol


class Event(events.Event):
    """A payload in its envelope. The envelope's `type` says which payload it is."""

    # msgspec describes only unions whose members carry their own tag.
    payload: Any


def protocol_schema() -> dict[str, Any]:
    requests = {"clientRequests": protocol.CLIENT_REQUESTS, "serverRequests": protocol.SERVER_REQUESTS}
    notifications = {
        "clientNotifications": protocol.CLIENT_NOTIFICATIONS,
        "serverNotifications": protocol.SERVER_NOTIFICATIONS | {"zagent/event": Event},
    }
    types: list[Any] = [protocol.ClientFeatures, *events.payload_types()]
    types += [params for table in notifications.values() for params in table.values()]
    types += [part for table in requests.values() for signature in table.values() for part in signature]
    references, definitions = msgspec.json.schema_components(types)
    reference = dict(zip(types, references, strict=True))

    envelope = definitions["Event"]
    envelope["properties"]["payload"] = {"type": "object"}
    envelope["oneOf"] = [
        {
            "properties": {"type": {"const": payload.type}, "payload": reference[payload]},
            "required": ["type", "payload"],
        }
        for payload in events.payload_types()
    ]
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "zagent-lsp protocol",
        "protocolVersion": protocol.PROTOCOL_VERSION,
    }
    for side, signatures in requests.items():
        schema[side] = {
            name: {"params": reference[params], "result": reference[result]}
            for name, (params, result) in signatures.items()
        }
    for side, table in notifications.items():
        schema[side] = {name: {"params": reference[params]} for name, params in table.items()}
    return schema | {"$defs": dict(sorted(definitions.items()))}


if __name__ == "__main__":
    print(json.dumps(protocol_schema(), indent=1))
