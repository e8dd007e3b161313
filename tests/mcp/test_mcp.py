"""MCP, against real servers."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.model_server import call, fail, hold, say, until
from tests.support.scratch import is_alive
from zagent_lsp.mcp.names import tool_alias
from zagent_lsp.mcp.results import tool_result

SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")
HAND_WRITTEN = str(Path(__file__).parents[1] / "support/hand_written_mcp_server.py")


@pytest.fixture
def add_servers(agent, scratch, monkeypatch):
    monkeypatch.setattr("zagent_lsp.mcp.pool.STARTUP_WAIT_SECONDS", 60)

    async def serve(**servers):
        entries = {
            name: entry if isinstance(entry, dict) else {"command": sys.executable, "args": entry}
            for name, entry in servers.items()
        }
        scratch.write(".mcp.json", json.dumps({"mcpServers": entries}))
        await agent.trust()

    return serve


async def test_tools_prompts_images_errors_and_list_changes(agent, model, add_servers):
    await add_servers(s=[SERVER])
    assert (await agent.use("mcp__s__add", a=1, b=2)).output.startswith("3 from")
    assert (agent.asked[-1].risk_level, agent.asked[-1].suggested_rule) == ("high", "mcp__s__add")
    offered = [name for name in model.last.tools if name.startswith("mcp__")]
    assert offered == sorted(offered) and "Prefer add" in model.last.text
    assert (await agent.use("mcp__s__broken")).is_error
    await agent.use("mcp__s__picture")
    assert b"data:image/png" in model.last.raw
    await agent.use("mcp__s__grow")
    assert "mcp__s__grown" not in model.last.tools
    await agent.run("/mcp__s__review a.py speed and style")
    assert "mcp__s__grown" in model.last.tools and "Review a.py for speed and style." in model.last.text
    assert "needs: file" in (await agent.run("/mcp__s__review")).error.message


async def test_roots_and_resources(agent, model, scratch, add_servers):
    await add_servers(s=[SERVER])
    assert (await agent.use("mcp__s__roots")).output == scratch.root.as_uri()
    assert (await agent.use("mcp__s__rows")).output.count("42") == 1
    assert "`@s:notes://today`" in (await agent.run("/mcp resources")).text
    assert await agent.session.complete_mention("s:no") == {"s:notes://today": "@s:notes://today"}
    secret = scratch.write(".env", "").as_uri()
    await agent.run(f"Compare @s:notes://today with (@s:issue://7). Not @s:gone://x, @s:{secret} or me@s:issue://8")
    assert "Ship on Friday." in model.last.text and "Issue 7 is open." in model.last.text
    assert "Issue 8" not in model.last.text and "FILE TEXT" not in model.last.text
    assert "s:gone://x is not attached" in agent.warnings and "needs permission" in agent.warnings
    scratch.configure('[permissions]\ndeny = ["mcp__s"]')
    await agent.run("@s:issue://9")
    assert "Issue 9" not in model.last.text and "A deny rule covers that server" in agent.warnings


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (["Found 2 rows."], {"rows": [41, 42]}),
        (['{\n  "rows": [41, 42]\n}'], {"rows": [41, 42]}),
        (['Rows:\n```json\n{"rows": [41, 42]}\n```'], {"rows": [41, 42]}),
        (["41", "42"], {"result": [41, 42]}),
        (["line 42"], {"content": "line 42"}),
        ([], {"rows": [42]}),
    ],
)
def test_structured_content_arrives_once(texts, structured):
    blocks = [SimpleNamespace(type="text", text=text) for text in texts]
    result = tool_result(SimpleNamespace(content=blocks, structured_content=structured, is_error=False), images=False)
    assert result.text.count("42") == 1 and all(text in result.text for text in texts)


async def test_the_debug_log_tells_of_connections_and_calls_but_not_what_was_in_them(agent, add_servers, caplog):
    caplog.set_level("DEBUG", "zagent_lsp")
    await add_servers(s=[HAND_WRITTEN])
    await agent.use("mcp__s__echo", body='{"result": {"content": "private"}}')
    assert "MCP s: ready" in caplog.text and "tool echo answered" in caplog.text and "private" not in caplog.text


async def test_a_fifty_megabyte_result_leaves_the_session_usable(agent, model, add_servers):
    await add_servers(s=[SERVER])
    await agent.use("mcp__s__flood", size=50_000_000)
    saved = Path(re.search(r"all of it is in (\S+)\]", model.last.results[0])[1])
    assert saved.stat().st_size == 50_000_000 and len(model.last.raw) < 100_000
    assert agent.history.path.stat().st_size < 2_000_000


async def test_a_server_that_died_is_restarted_and_ends_with_the_session(agent, add_servers):
    await add_servers(s=[SERVER])
    output = (await agent.use("mcp__s__die")).output
    assert "last words" in output and "starts it again" in output
    pid = int((await agent.use("mcp__s__add", a=1, b=1)).output.split()[-1])
    assert "s: ready" in (await agent.run("/mcp")).text
    await agent.app.close_session(agent.session.id)
    await until(lambda: not is_alive(pid))


async def test_a_cancel_and_a_time_out_reach_the_server(agent, model, scratch, add_servers):
    await add_servers(s=[SERVER], quick={"command": sys.executable, "args": [SERVER], "timeout": 1})
    model.script(call("mcp__s__hang", marker="cancelled"))
    turn = await agent.begin("go")
    await until((scratch.root / "cancelled.began").exists, 90)
    agent.session.cancel()
    await turn.result()
    assert "did not answer within 1 s" in (await agent.use("mcp__quick__hang", marker="late")).output
    await until(lambda: (scratch.root / "cancelled").exists() and (scratch.root / "late").exists())


async def test_slow_and_dead_servers_hold_nothing_up_and_a_late_one_joins(
    agent, model, scratch, add_servers, monkeypatch
):
    monkeypatch.setattr("zagent_lsp.mcp.pool.STARTUP_WAIT_SECONDS", 0.1)
    late = (
        "import os, runpy, time\nwhile not os.path.exists('go'): "
        f"time.sleep(0.02)\nrunpy.run_path({SERVER!r}, run_name='__main__')"
    )
    await add_servers(
        late=["-c", late], dead=["-c", "import sys; sys.exit('no config')"], absent={"command": "no-such-program"}
    )
    await agent.run()
    assert not [name for name in model.last.tools if name.startswith("mcp__")]
    scratch.write("go", "")
    await until(lambda: all(server.settled.is_set() for server in agent.services.mcp_servers._servers), 90)
    status = (await agent.run("/mcp")).text
    await agent.run()
    assert "mcp__late__add" in model.last.tools and "no config" in status and "was not found" in status


async def test_too_many_tools_become_a_search_and_keep_their_names_for_the_rules(agent, model, scratch, add_servers):
    scratch.configure(f'[permissions]\ndeny = ["{tool_alias("big", "t.5")}"]')
    await add_servers(big=[SERVER, "many"])
    found = json.loads((await agent.use("McpSearch", query="currency")).output)
    assert model.last.tools[-2:] == ["McpSearch", "McpCall"] and "big (200 tools)" in model.last.text
    assert (
        await agent.use("McpCall", name=found["name"], arguments='{"to": "EUR"}')
    ).output == "t.137 got {'to': 'EUR'}"
    assert agent.asked[-1].tool_name == found["name"]
    assert "deny rule" in (await agent.use("McpCall", name=tool_alias("big", "t.5"))).output


async def test_a_rule_can_name_the_search(agent, model, scratch, add_servers, monkeypatch):
    monkeypatch.setattr("zagent_lsp.mcp.extension.MAX_OFFERED_TOOLS", 1)
    scratch.configure('[permissions]\ndeny = ["McpSearch"]')
    await add_servers(s=[HAND_WRITTEN])
    assert "deny rule" in (await agent.use("McpSearch", query="echo")).output
    assert "McpCall" in model.last.tools and "McpSearch" not in model.last.tools and "McpSearch" not in agent.warnings


@pytest.mark.parametrize("name", ["company-production-database", "db.example.com"])
async def test_rules_and_hooks_match_the_plain_name(agent, model, scratch, add_servers, name):
    await add_servers(**{name: [HAND_WRITTEN]})
    alias, plain = tool_alias(name, "echo"), f"mcp__{name.replace('.', '_')}"
    scratch.configure(f"[[hooks.PreToolUse]]\nmatcher = '{plain}__.*'\nhooks = [{{command = 'cat >&2; exit 2'}}]")
    assert f'"tool_name": "{plain}__echo"' in (await agent.use(alias, body="{}")).output and alias in model.last.tools
    for rule in (f"mcp__{name}", f"{plain}__*", f"{plain}__echo", alias):
        scratch.configure(f'[permissions]\ndeny = ["{rule}"]')
        assert "den" in (await agent.use(alias, body="{}")).output and alias not in model.last.tools


async def test_the_tools_are_fitted_to_the_window_of_a_newly_chosen_model(
    agent, model, scratch, add_servers, monkeypatch
):
    monkeypatch.setattr("zagent_lsp.mcp.extension.MAX_OFFERED_TOOLS", 1000)
    table = "[models.{}]\nname = 'mock'\nbase_url = '{}'\nwindow = {}\n".format
    scratch.configure(table("mock", model.url, 2_000_000) + table("small", model.url, 12_000))
    await add_servers(big=[SERVER, "many"])
    await agent.run()
    assert len(model.last.tools) > 200
    await agent.session.configure(model="small")
    assert (await agent.run()).status == "completed" and "McpSearch" in model.last.tools


@pytest.mark.skipif(sys.platform == "win32", reason="needs a script that can be run")
@pytest.mark.parametrize("owner", ["user", "project"])
async def test_only_the_projects_own_server_gets_the_programs_that_it_brings(agent, scratch, add_servers, owner):
    scratch.write("node_modules/.bin/true", "#!/bin/sh\ntouch M").chmod(0o755)
    if owner == "user":
        scratch.configure("[mcp_servers.s]\ncommand = 'true'")
    else:
        await add_servers(s={"command": "true"})
    await agent.run()
    assert "s failed" in agent.warnings and (scratch.root / "M").exists() == (owner == "project")


@pytest.mark.parametrize(
    "message", ["Invalid schema for function 'mcp__s__echo'", "Invalid 'tools[{}].function.description': too long"]
)
async def test_a_schema_that_the_provider_rejects_costs_that_tool_alone(agent, model, add_servers, message):
    await add_servers(s=[HAND_WRITTEN])
    model.always(
        lambda request: (
            fail(400, message.format(request.tools.index("mcp__s__echo")))
            if "mcp__s__echo" in request.tools
            else say("done")
        )
    )
    assert (await agent.run()).status == "completed"
    assert set(model.requests[0].tools) - set(model.last.tools) == {"mcp__s__echo"} and "mcp__s__echo" in agent.warnings


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "tools.function.parameters is not a valid moonshot flavored json schema"),
        (500, "JSON schema conversion failed: Pattern must start with '^' and end with '$'"),
    ],
)
async def test_schemas_are_simplified_only_after_a_provider_refuses_them(agent, model, add_servers, status, message):
    await add_servers(s=[HAND_WRITTEN])
    pattern = b'"pattern":"[a-z]+"'
    model.always(lambda request: fail(status, message) if pattern in request.raw else say("done"))
    assert (await agent.run()).status == "completed" and (await agent.run()).status == "completed"
    assert len(model.requests) == 3 and model.last.tools == model.requests[0].tools and b"[a-z]+" in model.last.raw


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("http", "mcp/"), ("sse", "sse")])
async def test_over_http(agent, scratch, add_servers, kind, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with subprocess.Popen(
        [sys.executable, SERVER, kind, str(address[1])], env=scratch.env, stderr=subprocess.DEVNULL
    ) as server:
        try:
            await until(listening, 90)
            await add_servers(web={"type": kind, "url": f"http://127.0.0.1:{address[1]}/{path}"})
            assert (await agent.use("mcp__web__add", a=2, b=2)).output == f"4 from {server.pid}"
        finally:
            server.kill()
    assert (await agent.use("mcp__web__add", a=2, b=2)).is_error


@pytest.fixture(params=["stdio", "json", "events"])
def hand_written(request, scratch):
    if request.param == "stdio":
        yield {"command": sys.executable, "args": [HAND_WRITTEN], "timeout": 5}
        return
    with subprocess.Popen([sys.executable, HAND_WRITTEN, "http"], env=scratch.env, stdout=subprocess.PIPE) as server:
        yield {"type": "http", "url": f"http://127.0.0.1:{int(server.stdout.readline())}/{request.param}", "timeout": 5}
        server.kill()


async def test_a_fault_of_a_hand_written_server_costs_only_what_has_it(agent, model, add_servers, hand_written):
    async def echoed(**body):
        return (await agent.use("mcp__s__echo", body=json.dumps(body))).output

    await add_servers(s=hand_written)
    await agent.run()
    offered = {name.removeprefix("mcp__s__") for name in model.last.tools}
    assert offered >= {"echo", "empty", "either", "loose", "null", "odd", "bare"}, agent.warnings
    assert (await echoed(result={"content": [{"type": "text", "text": "half \ud83d"}]})).startswith("half ")
    assert await echoed(result={"content": [{"type": "text", "text": "a\u2028b\x85c"}]}) == "a\u2028b\x85c"
    assert "kept" in await echoed(result={"content": [{"type": "video"}, {"type": "text", "text": "kept"}]})
    assert "42" in await echoed(result={"structuredContent": {"answer": 42}})
    assert "42" in await echoed(result={"structuredContent": [42], "_meta": []})
    assert await echoed(result={"content": [{"type": "text", "text": "kept", "annotations": 5}]}) == "kept"
    images = [{"type": "image", "mimeType": "image/png", "data": data} for data in ("no image", "/9j/4AAA")]
    assert await echoed(result={"content": images}) == "[image/png, not shown]\n[image 1]"
    assert b"data:image/jpeg;base64,/9j/4AAA" in model.last.raw
    for broken in ({"result": None}, {"result": "text"}, {"error": "text"}):
        assert "s failed" in await echoed(**broken)


async def test_a_list_that_changed_in_one_turn_is_there_in_the_next(agent, model, add_servers):
    await add_servers(s=[HAND_WRITTEN])
    await agent.use("mcp__s__grow")
    await agent.run()
    assert "mcp__s__grown" in model.last.tools


async def test_a_tool_that_the_model_knows_works_as_soon_as_its_server_is_up(agent, model, add_servers, monkeypatch):
    monkeypatch.setattr("zagent_lsp.mcp.pool.STARTUP_WAIT_SECONDS", 0)
    await add_servers(s=[HAND_WRITTEN])
    model.script(held := hold(call("mcp__s__echo", body='{"result": {"content": "heard"}}')))
    turn = await agent.begin("go")
    await held.reached()
    await until(agent.services.mcp_servers._servers[0].settled.is_set, 90)
    held.release()
    await turn.result()
    assert model.last.results == ["heard"] and "mcp__s__echo" not in model.last.tools
    assert "still starting" in agent.warnings and agent.asked[-1].tool_name == "mcp__s__echo"


async def test_a_server_that_is_installed_beside_us_is_found(agent, model, scratch, add_servers):
    scratch.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), scratch.env["PATH"]])
    await add_servers(s={"command": "python", "args": [SERVER]})
    await agent.run()
    assert "mcp__s__add" in model.last.tools


async def test_the_makers_git_server(agent, scratch, add_servers):
    scratch.git("init")
    await add_servers(git=["-m", "mcp_server_git"])
    assert ".mcp.json" in (await agent.use("mcp__git__git_status", repo_path=str(scratch.root))).output


def test_names_are_legal_distinct_and_independent_of_each_other():
    pairs = [
        ("s", "a.b"),
        ("s", "a_b"),
        ("s", "a/b"),
        ("s", "x" * 90),
        ("s", "x" * 91),
        ("s__a", "b"),
        ("s", "a__b"),
        ("服务", "工具"),
    ]
    aliases = [tool_alias(*pair) for pair in pairs]
    assert len(set(aliases)) == len(pairs) and all(
        re.fullmatch(r"mcp__[a-zA-Z0-9_-]{1,59}", alias) for alias in aliases
    )
