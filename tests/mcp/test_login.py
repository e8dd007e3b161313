"""Logging in to a hosted MCP server, against the SDK's own server on loopback and with a script as the browser."""

import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import HTTPRedirectHandler, ProxyHandler, build_opener

import pytest

from zagent_lsp.config.app_dirs import AppDirs

SERVER = str(Path(__file__).parents[1] / "support/oauth_mcp_server.py")
BROWSER = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])"


class Hosted:
    def __init__(self, origin, callback_port):
        self.origin, self.callback_port = origin, callback_port

    def control(self, query=""):
        with build_opener(ProxyHandler({})).open(f"{self.origin}/control?{query}") as response:
            return json.load(response)


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVER, str(port)], stdout=subprocess.PIPE, text=True) as process:
        yield Hosted(process.stdout.readline().strip(), port)
        process.kill()


@pytest.fixture
def hosted(server, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.mcp.hub.STARTUP_WAIT_SECONDS", 60)
    server.control("refuse=&forget=access&forget=refresh")
    scratch.env["BROWSER"] = shlex.join(
        [sys.executable, str(scratch.write(scratch.home / "browser.py", BROWSER)), "%s"]
    )
    scratch.configure(f'[mcp_servers.web]\nurl = "{server.origin}/mcp"\n')
    return server


def test_the_command_logs_in_and_out(hosted, scratch):
    login = scratch.cli("mcp", "login", "web")
    assert "Logged in. web: ready, 1 tools" in login.stdout, login.stderr
    assert "SECRET" not in login.stdout + login.stderr and hosted.control()["live"] == 1
    folder = AppDirs.of(scratch.env).credentials
    assert sys.platform == "win32" or not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    assert scratch.cli("mcp", "logout", "web").stdout == "Logged out of web.\n" and hosted.control()["live"] == 0
    assert not any(b"SECRET" in path.read_bytes() for path in folder.iterdir())


def test_a_browser_elsewhere_logs_in_by_a_pasted_address(hosted, scratch):
    class StayPut(HTTPRedirectHandler):
        def http_error_302(self, request, response, *details):
            return response

    command = [sys.executable, "-m", "zagent_lsp", "mcp", "login", "web", "--no-browser"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=scratch.root, env=scratch.env, stdin=pipe, stdout=pipe, text=True) as login:
        url = next(line for line in login.stdout if line.startswith("http")).strip()
        with build_opener(ProxyHandler({}), StayPut).open(url) as response:
            assert "Logged in" in login.communicate(response.headers["Location"] + "\n")[0]


@pytest.mark.parametrize(
    ("name", "message"), [("web", "The login to the MCP server web failed"), ("wbe", "In use: web")]
)
def test_a_login_that_fails_says_why(hosted, scratch, name, message):
    hosted.control("refuse=1")
    login = scratch.cli("mcp", "login", name)
    assert login.returncode == 1 and message in login.stderr and "Traceback" not in login.stderr
