"""The JSON Schema of the protocol.

`python -m zagent_lsp.frontends.lsp.schema > docs/protocol.schema.json` renews the copy.
"""

import json
from typing import Any

import msgspec

from zagent_lsp.api.events import payload_types
from zagent_lsp.frontends.lsp import protocol


def protocol_schema() -> dict[str, Any]:
    requests = {"clientRequests": protocol.CLIENT_REQUESTS, "serverRequests": protocol.SERVER_REQUESTS}
    notifications = {
        "clientNotifications": protocol.CLIENT_NOTIFICATIONS,
        "serverNotifications": protocol.SERVER_NOTIFICATIONS,
    }
    types: list[Any] = [protocol.ClientFeatures, *payload_types()]
    types += [params for table in notifications.values() for params in table.values()]
    types += [each for table in requests.values() for signature in table.values() for each in signature]
    references, definitions = msgspec.json.schema_components(types)
    reference = dict(zip(types, references, strict=True))

    envelope = definitions["Event"]
    del definitions["Payload"]
    envelope["properties"]["payload"] = {"type": "object"}
    envelope["oneOf"] = [
        {"properties": {"type": {"const": each.type}, "payload": reference[each]}, "required": ["type", "payload"]}
        for each in payload_types()
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "zagent-lsp protocol",
        "protocolVersion": protocol.PROTOCOL_VERSION,
        **{
            side: {name: {"params": reference[p], "result": reference[r]} for name, (p, r) in table.items()}
            for side, table in requests.items()
        },
        **{
            side: {name: {"params": reference[params]} for name, params in table.items()}
            for side, table in notifications.items()
        },
        "$defs": dict(sorted(definitions.items())),
    }


if __name__ == "__main__":
    print(json.dumps(protocol_schema(), indent=1))
