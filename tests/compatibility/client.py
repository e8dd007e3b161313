"""A client written for release 0.1.0. It holds every message, in both directions, against that release's schema."""

import asyncio
import json
from functools import cache
from pathlib import Path

import jsonschema

from tests.support.peer import PeerEditor

RELEASED = Path(__file__).parents[1] / "fixtures/released"
FEATURES = dict.fromkeys(["permission", "save", "reload", "diagnostics", "navigation"], True)
SIDES = ("clientRequests", "clientNotifications", "serverRequests", "serverNotifications")


@cache
def released(name):
    return json.loads((RELEASED / f"{name}.json").read_bytes())


def methods_of(schema):
    return {method: shapes for side in SIDES for method, shapes in schema[side].items()}


def payloads_of(schema):
    kinds = (kind["properties"] for kind in schema["$defs"]["Event"]["oneOf"])
    return {kind["type"]["const"]: kind["payload"] for kind in kinds}


def check(value, shape):
    jsonschema.Draft202012Validator({"$defs": released("protocol")["$defs"], **shape}).validate(value)


def is_known(entry):
    """The release tells a client to pass over the types that it does not know."""
    definitions = released("protocol")["$defs"]
    entry_types = definitions["HistoryResult"]["properties"]["entries"]["items"]["discriminator"]["mapping"]
    fact_types = definitions["FactEntry"]["properties"]["fact"]["discriminator"]["mapping"]
    return entry["type"] in entry_types and (entry["type"] != "fact" or entry["fact"]["type"] in fact_types)


class ReleasedClient(PeerEditor):
    def __init__(self, scratch, model):
        super().__init__(scratch, model)
        self.used = set()
        """The `zagent/` methods that have crossed the wire."""

    def request(self, method, **params):
        shapes = self._check_params(method, params)
        return asyncio.ensure_future(self._checked(super().request(method, **params), shapes))

    def notify(self, method, **params):
        self._check_params(method, params)
        super().notify(method, **params)

    def serve(self, method, params):
        schema = released("protocol")
        if method == "zagent/event" and params["type"] not in payloads_of(schema):
            return super().serve(method, params)
        if method.startswith("zagent/") and method not in methods_of(schema):
            assert method not in self.handlers, f"{method} is a request that the release did not have"
            return super().serve(method, params)
        shapes, result = self._check_params(method, params), super().serve(method, params)
        check(result, shapes.get("result", {}))
        return result

    def _check_params(self, method, params):
        if not method.startswith("zagent/"):
            return {}
        self.used.add(method)
        shapes = methods_of(released("protocol"))[method]
        check(params, shapes["params"])
        return shapes

    async def _checked(self, answer, shapes):
        result = await answer
        if "entries" in (result or {}):
            result["entries"] = list(filter(is_known, result["entries"]))
        check(result, shapes.get("result", {}))
        return result
