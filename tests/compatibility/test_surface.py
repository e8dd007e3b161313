"""Every released command, flag, setting, tool and protocol field is still there, and takes what it took."""

import json
import sys
from pathlib import Path

import pytest

from tests.compatibility.client import methods_of, payloads_of, released
from tests.compatibility.surface import Comparison, read_surface
from zagent_lsp.__main__ import parser
from zagent_lsp.frontends.lsp.schema import protocol_schema

COMMAND_LINES = """
--stdio --clientProcessId 1
run --model m --mode plan --continue --json some words
run --mode default --resume ID -
run --mode acceptEdits p
run --mode bypassPermissions p
demo
doctor
sessions
sessions list --all
sessions show ID
sessions export ID
sessions delete ID
sessions request ID 1
setup helix
setup emacs
setup nvim
trust
trust --yes
trust -y
trust --revoke
""".strip().splitlines()


def protocol_faults(old, new):
    inward, outward = Comparison(old, new, reader_is_released=False), Comparison(new, old, reader_is_released=True)
    features = {"$ref": "#/$defs/ClientFeatures"}
    faults = list(inward.faults(features, features, "features"))
    for method, shapes in methods_of(old).items():
        for part, shape in shapes.items():
            today, from_client = (
                methods_of(new)[method][part],
                method in old["clientRequests"] | old["clientNotifications"],
            )
            is_inward = from_client == (part == "params")
            faults += inward.faults(shape, today, method) if is_inward else outward.faults(today, shape, method)
    for kind, shape in payloads_of(old).items():
        faults += outward.faults(payloads_of(new)[kind], shape, kind)
    return faults


def test_the_protocol_has_only_grown():
    assert protocol_faults(released("protocol"), json.loads(json.dumps(protocol_schema()))) == []


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("RunParams", lambda shape: shape["required"].append("attachments"), "run.attachments is required"),
        ("SteerParams", lambda shape: shape["properties"].pop("interrupt"), "steer.interrupt has gone"),
        ("UndoParams", lambda shape: shape["properties"]["dryRun"].update(default=True), "another default"),
        ("Answer", lambda shape: shape["properties"]["decision"]["enum"].pop(), "fewer values"),
        ("Reverted", lambda shape: shape["required"].remove("conflicts"), "conflicts is required"),
        ("ToolFinished", lambda shape: shape["properties"].pop("diff"), "tool_finished.diff has gone"),
        ("FileChange", lambda shape: shape["properties"].update(path={"type": "null"}), "path does not take null"),
    ],
)
def test_a_break_is_noticed(name, change, fault):
    broken = json.loads(json.dumps(released("protocol")))
    change(broken["$defs"][name])
    assert fault in "\n".join(protocol_faults(released("protocol"), broken))


def test_released_command_lines_are_understood():
    for line in COMMAND_LINES:
        assert parser().parse_args(line.split()).command == (None if line.startswith("-") else line.split()[0])


async def test_commands_settings_and_tools_have_only_grown(scratch, model):
    old, new = released("surface"), await read_surface(sys.executable, scratch, model, Path(__file__).parents[2])
    assert [
        (kind, name) for kind, names in old["names"].items() for name in names if name not in new["names"][kind]
    ] == []
    faults = []
    for name, shape in old["inputs"].items():
        today = new["inputs"][name]
        faults += Comparison(shape, today, reader_is_released=False).faults(shape, today, name)
    assert faults == []
