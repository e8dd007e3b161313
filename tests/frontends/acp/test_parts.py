"""The parts of the ACP front end that need no process, and that no other command loads them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.frontends.acp import transport
from zagent_lsp.frontends.acp.calls import diff_sides
from zagent_lsp.frontends.acp.client import Client
from zagent_lsp.frontends.pipes import BadFrame
from zagent_lsp.workspace.diff import unified

TEXTS = st.lists(st.sampled_from(["a", "", "@@ -1,1 +1,1 @@", "-- a/x", "\\", "\f"]), max_size=8).map("\n".join)


@given(TEXTS, TEXTS)
def test_a_diff_with_all_its_context_gives_back_both_texts(old, new):
    assert diff_sides(unified(old, new, "x", context=99)) == (None if old == new else (old, new))


def test_hunks_are_kept_apart_and_a_shortened_diff_is_not_passed_off_as_whole():
    assert diff_sides(unified("a\n1\n2\nb\n", "A\n1\n2\nB\n", "x", context=0)) == ("a\n⋯\nb\n", "A\n⋯\nB\n")
    assert diff_sides(unified("", "line\n" * 100_000, "x")) is None


@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_line_over_the_limit_is_refused_once_and_the_next_is_read(monkeypatch, size):
    monkeypatch.setattr(transport, "MAX_FRAME_BYTES", 4)
    data, lines = b"ab\n\r\nfar too long\nabcd\nrest", transport.Lines()
    frames = [frame for start in range(0, len(data), size) for frame in lines.feed(data[start : start + size])]
    assert [BadFrame if isinstance(frame, BadFrame) else frame for frame in frames] == [b"ab", BadFrame, b"abcd"]


@pytest.mark.parametrize(
    ("name", "writes", "can_read", "expected"),
    [
        ("Zed", "auto", True, True),
        ("zed", "auto", False, False),
        ("zed", "disk", True, False),
        ("JetBrains.IntelliJ IDEA", "auto", True, False),
        ("JetBrains.IntelliJ IDEA", "client", True, True),
    ],
)
def test_which_clients_get_writes(name, writes, can_read, expected):
    client = Client(None, writes)
    files = schema.FileSystemCapabilities(read_text_file=can_read, write_text_file=True)
    client.introduce(schema.ClientCapabilities(fs=files), schema.Implementation(name=name, version="1"))
    assert client.writes_files == expected


def test_the_language_server_does_not_load_the_sdk(scratch):
    code = "import sys, zagent_lsp.__main__, zagent_lsp.frontends.lsp.main; sys.exit('acp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=scratch.env).returncode == 0


@pytest.mark.parametrize(("editor", "on_path"), [("zed", True), ("jetbrains", False)])
def test_the_printed_set_up_names_a_command_that_runs(scratch, editor, on_path):
    scratch.env["PATH"] = str(Path(sys.executable).parent if on_path else scratch.home)
    printed = scratch.cli("setup", editor)
    entry = json.loads(printed.stdout)["agent_servers"]["zagent"]
    assert ".json" in printed.stderr and entry.get("type") == ("custom" if editor == "zed" else None)
    ran = subprocess.run([entry["command"], *entry["args"], "--help"], env=scratch.env, capture_output=True, text=True)
    assert "Agent Client Protocol" in ran.stdout
