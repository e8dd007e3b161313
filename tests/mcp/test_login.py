"""Logging in to a hosted MCP server, against the SDK's own server on loopback and with a script as the browser."""

import json
import shlex
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.request import HTTPRedirectHandler, ProxyHandler, build_opener

import anyio.to_thread
import pytest

from tests.support.model_server import until
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.mcp.oauth import Login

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
    monkeypatch.setattr("zagent_lsp.mcp.pool.STARTUP_WAIT_SECONDS", 60)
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


def events(agent):
    return "\n".join(map(repr, agent.events))


async def logged_in(agent, count=1):
    await until(lambda: agent.warnings.count("Logged in to web") == count, 90)


async def test_a_401_asks_and_the_tokens_are_then_refreshed_and_stay_private(agent, model, scratch, hosted, caplog):
    caplog.set_level("DEBUG", "zagent_lsp")
    await agent.start()
    await logged_in(agent)
    assert [question.title for question in agent.asked] == ["Log in to web"]
    assert (await agent.use("mcp__web__fetch")).output == "private data"
    before = hosted.control("forget=access")
    await agent.restart()
    assert (await agent.use("mcp__web__fetch")).output == "private data"
    assert hosted.control() == before | {"refreshes": before["refreshes"] + 1}

    hosted.control("forget=access&forget=refresh")
    assert "has to log in" in (await agent.use("mcp__web__fetch")).output
    await logged_in(agent, 2)
    assert (await agent.use("mcp__web__fetch")).output == "private data"

    await agent.session.configure(mode="bypassPermissions")
    folder = AppDirs.of(scratch.env).credentials
    assert "built in" in (await agent.use("Read", file_path=str(folder / "oauth.sqlite3"))).output
    assert "built in" in (await agent.use("Bash", command=f"cat {(folder / 'oauth.sqlite3').as_posix()}")).output
    await agent.use("Grep", pattern="SECRE.-", path=str(scratch.home))
    assert "SECRET-" not in caplog.text + events(agent) + agent.history.path.read_text() + model.last.text


async def test_a_login_that_is_unanswered_abandoned_or_refused_holds_up_no_turn(agent, model, scratch, hosted):
    scratch.write(scratch.home / "browser.py", "")
    agent.answer = None
    assert (await agent.run()).status == "completed" and "wait for the user to log in" in model.last.text
    agent.answer = "allow"
    await until(lambda: "If none opens" in agent.warnings, 90)
    assert (await agent.run()).status == "completed"
    scratch.write(scratch.home / "browser.py", BROWSER)
    hosted.control("refuse=1")
    await agent.run("/mcp login web")
    await until(lambda: "The login to the MCP server web failed" in agent.warnings, 90)
    assert (await agent.run()).status == "completed" and len(agent.asked) == 1


async def test_a_session_picks_up_a_registered_clients_login_from_the_terminal(agent, model, scratch, hosted):
    oauth = {"clientId": "registered", "callbackPort": hosted.callback_port}
    entry = {"type": "http", "url": f"{hosted.origin}/mcp", "oauth": oauth}
    scratch.configure(""), scratch.write(".mcp.json", json.dumps({"mcpServers": {"web": entry}}))
    agent.answer = "deny"
    await agent.trust()
    await agent.run()
    await until(lambda: "zagent-lsp mcp login web" in agent.warnings)
    assert (await anyio.to_thread.run_sync(scratch.cli, "mcp", "login", "web")).returncode == 0
    hosted.control("forget=access")
    await agent.run()
    assert "mcp__web__fetch" in model.last.tools
    assert (await agent.run("/mcp logout web")).text == "Logged out of web."
    await agent.run()
    assert "mcp__web__fetch" not in model.last.tools and hosted.control()["live"] == 0


async def test_a_key_that_is_refused_is_named_and_starts_no_login(agent, scratch, hosted):
    scratch.configure(f'[mcp_servers.web]\nurl = "{hosted.origin}/mcp"\nheaders = {{Authorization = "Bearer old"}}')
    await agent.run()
    assert "HTTP 401 Unauthorized. Check the credentials" in agent.warnings and not agent.asked


async def test_the_token_file_is_a_stored_format(scratch):
    folder = AppDirs.of(scratch.env).credentials
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "oauth.sqlite3")) as database:
        database.executescript((Path(__file__).parents[1] / "fixtures/oauth_v1.sql").read_text(encoding="utf-8"))
    auth = await Login(McpServerSetting("web", "", "http", url="http://127.0.0.1:38831/mcp"), scratch.env).auth()
    tokens = await auth.get_tokens()
    assert (tokens.access_token, tokens.refresh_token) == ("dummy-access", "dummy-refresh")
