"""The names and shapes that users and models rely on, read from an installed server; and what it takes to break one."""

import json
import subprocess

from tests.compatibility.client import FEATURES
from tests.support.model_server import call
from tests.support.peer import PeerEditor

PRINT_SETTINGS = """
import msgspec
from zagent_lsp.config.settings import Settings
print(msgspec.json.encode(msgspec.json.schema(Settings)).decode())
"""
BOUNDS = {"minimum": max, "exclusiveMinimum": max, "minLength": max, "minItems": max, "maximum": min, "maxItems": min}
"""Each with the function that picks the tighter of two."""


async def read_surface(python, scratch, model, source):
    """`source` is the checkout that `python` has installed."""
    scratch.write(".claude/skills/s/SKILL.md", "---\nname: s\ndescription: A skill.\n---\nText.")
    editor = await PeerEditor(scratch, model).connect(python, FEATURES)
    try:
        model.script(call("Agent", description="d", prompt="p"))
        await editor.run()
        slash_commands = (await editor.ask("session/commands"))["commands"]
    finally:
        await editor.close()
    printed = subprocess.run([python, "-c", PRINT_SETTINGS], cwd=scratch.folder, capture_output=True, check=True).stdout
    tools = [tool["function"] for request in model.requests for tool in request.body.get("tools", ())]
    vscode = json.loads((source / "editors/vscode/package.json").read_bytes())["contributes"]
    return {
        "names": {
            "slash commands": [command["name"] for command in slash_commands],
            "editor commands": editor.initialize_result["capabilities"]["executeCommandProvider"]["commands"],
            "LSP capabilities": list(editor.initialize_result["capabilities"]),
            "VS Code commands": [command["command"] for command in vscode["commands"]],
            "VS Code keys": [f"{key['key']} {key['command']}" for key in vscode["keybindings"]],
            "VS Code settings": list(vscode["configuration"]["properties"]),
        },
        "inputs": {tool["name"]: tool["parameters"] for tool in tools} | {"settings": json.loads(printed)},
    }


class Comparison:
    """Finds where a value that fits one JSON Schema, the writer's, may not fit another, the reader's.

    A released reader was told to pass over new fields, values and types. Today's has to take all that was released.
    """

    def __init__(self, writer, reader, *, reader_is_released):
        self._writer, self._reader, self._lenient = writer, reader, reader_is_released

    def faults(self, written, read, path):
        wanted = list(_alternatives(read, self._reader))
        for given in _alternatives(written, self._writer):
            if alike := [shape for shape in wanted if _kind(shape) in (_kind(given), None)]:
                yield from min((list(self._compare(given, shape, path)) for shape in alike), key=len)
            elif not (self._lenient and isinstance(_kind(given), tuple)):
                yield f"{path} does not take {_kind(given)}"

    def _compare(self, given, wanted, path):
        for name in set(wanted.get("required", ())) - set(given.get("required", ())):
            yield f"{path}.{name} is required by the reader alone"
        given_fields, wanted_fields = given.get("properties", {}), wanted.get("properties", {})
        for name in set(wanted_fields) - set(given_fields) if self._lenient else set(given_fields) - set(wanted_fields):
            yield f"{path}.{name} has gone"
        for name in given_fields.keys() & wanted_fields.keys():
            defaults = [
                fields[name]["default"] for fields in (given_fields, wanted_fields) if "default" in fields[name]
            ]
            if defaults[1:] and defaults[0] != defaults[1] and not isinstance(defaults[0], dict):
                yield f"{path}.{name} has another default"
            yield from self.faults(given_fields[name], wanted_fields[name], f"{path}.{name}")
        for inner in ("items", "additionalProperties"):
            if isinstance(given.get(inner), dict) and isinstance(wanted.get(inner), dict):
                yield from self.faults(given[inner], wanted[inner], f"{path}[]")
        if not self._lenient and "enum" in wanted and not set(given.get("enum", [...])) <= set(wanted["enum"]):
            yield f"{path} takes fewer values"
        for bound, tighter in BOUNDS.items():
            if bound in wanted and (bound not in given or tighter(given[bound], wanted[bound]) != given[bound]):
                yield f"{path} has a tighter {bound}"


def _alternatives(shape, schema):
    if "$ref" in shape:
        yield from _alternatives(schema["$defs"][shape["$ref"].rpartition("/")[2]], schema)
    elif "anyOf" in shape:
        for member in shape["anyOf"]:
            yield from _alternatives(member, schema)
    else:
        yield shape


def _kind(shape):
    """Its JSON type; for a member of a tagged union, a tuple of its tag. None takes anything."""
    tags = shape.get("properties", {}).get("type", {}).get("enum", ())
    return tuple(tags) if len(tags) == 1 else shape.get("type", "string" if "enum" in shape else None)
