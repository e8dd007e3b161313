"""The sandbox, with real bubblewrap, against this test's own files and listeners."""

import os
import socket
import sys

import pytest

from tests.support.scratch import need_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")


@pytest.fixture(autouse=True)
def confined(scratch):
    need_program("bwrap")
    scratch.git("init")
    scratch.write("private/plan", "HIDDEN"), scratch.write(".env", "HIDDEN")
    scratch.configure('[sandbox]\nenabled = true\n[permissions]\ndeny = ["Read(/private)", "Bash(rm *)"]')


async def test_the_workspace_is_writable_without_a_prompt_and_nothing_else(agent, scratch):
    config = scratch.read(".git/config")
    attempts = [
        "touch made",
        "touch ../outside",
        "touch .git/hooks/x",
        "echo x >> .git/config",
        "mv .git moved",
        "echo ../made > .git/commondir",
        "touch .zagent/config.toml",
        "echo > .mcp.json",
    ]
    await agent.use("Bash", command="; ".join(attempts))
    assert (
        sorted(os.listdir(scratch.root)) == [".env", ".git", "made", "private"]
        and not (scratch.folder / "outside").exists()
    )
    assert scratch.read(".git/config") == config and not (scratch.root / ".git/hooks/x").exists() and not agent.asked
    assert not (scratch.root / ".git/commondir").exists()


async def test_denied_paths_are_hidden_and_deny_rules_hold(agent):
    assert "HIDDEN" not in (await agent.use("Bash", command="p=priv; cat ${p}ate/plan $(echo .env)")).output
    assert "deny rule" in (await agent.use("Bash", command="rm x")).output


async def test_neither_a_port_nor_a_socket_can_be_reached(agent, scratch, monkeypatch):
    monkeypatch.chdir(scratch.root)
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(scratch.root / "s"))
        local.listen()
        scratch.write(
            "try.py",
            f"import socket\nprint(socket.socket().connect_ex({port.getsockname()}), "
            "socket.socket(socket.AF_UNIX).connect_ex('s'))",
        )
        codes = (await agent.use("Bash", command=f"{os.path.realpath(sys.executable)} try.py")).output.split()
    assert len(codes) == 2 and all(int(each) for each in codes)


async def test_if_it_cannot_start_commands_ask_even_in_bypass(agent, scratch):
    broken = scratch.write(scratch.folder / "bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1")
    broken.chmod(0o755)
    scratch.env["PATH"] = f"{broken.parent}:{scratch.env['PATH']}"
    await agent.start(mode="bypassPermissions")
    await agent.use("Bash", command="touch M")
    assert "without it" in agent.asked[0].reason and "no namespaces" in agent.warnings
