"""A Claude Code user's set-up: its switches, `env`, `~/.claude.json`, plugins, and what `doctor` names."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call
from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.load import load_configuration

SERVER = str(Path(__file__).parents[1] / "support/hand_written_mcp_server.py")


def write(scratch, name, /, **content):
    return scratch.write(name.replace("~", str(scratch.home)), json.dumps(content))


def hooks(event, command, matcher=""):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}


def load(scratch):
    return load_configuration(scratch.root, AppDirs.of(scratch.env), scratch.env)


def trusted(scratch):
    while request := load(scratch).untrusted:
        trust.grant(AppDirs.of(scratch.env), request)
    return load(scratch)


def commands(configuration):
    return [hook.command for hook in configuration.hooks]


def servers(configuration):
    return {server.name: server.command for server in configuration.mcp_servers}


def install(scratch, name, version="1.0", **record):
    folder = scratch.home / ".claude/plugins/cache/market" / name / version
    folder.mkdir(parents=True)
    registry = scratch.home / ".claude/plugins/installed_plugins.json"
    plugins = json.loads(registry.read_text())["plugins"] if registry.exists() else {}
    plugins[f"{name}@market"] = [{"scope": "user", "installPath": str(folder), **record}]
    write(scratch, str(registry), version=2, plugins=plugins)
    return folder


def test_what_an_earlier_version_trusted_stays_trusted_beside_all_that_is_new(scratch):
    write(scratch, ".mcp.json", mcpServers={"a": {"command": "a"}, "b": {"command": "b"}})
    write(scratch, ".claude/settings.json", hooks=hooks("Stop", "check"), env={"X": "1"})
    write(scratch, ".claude/settings.local.json", disabledMcpjsonServers=["b"])
    write(scratch, "~/.claude.json", projects={str(scratch.root): {"mcpServers": {"c": {"command": "c"}}}})
    stored = "5f5edf1d013030063ec8fb4f4bb6d86c347bd1ae73c014dcc6e7b0026ae9398a"
    scratch.write(trust.trust_file(AppDirs.of(scratch.env), scratch.root), json.dumps({"digests": [stored]}))
    loaded = load(scratch)
    assert (commands(loaded), servers(loaded), loaded.settings.shell.env) == (["check"], {"a": "a"}, {})
    assert [item.partition(" [")[0] for item in loaded.untrusted.items] == [
        'sets shell.env.X = "1"',
        "MCP server c runs: c",
    ]


def test_a_server_that_was_off_when_the_rest_was_trusted_is_not_trusted(scratch):
    write(scratch, ".mcp.json", mcpServers={"a": {"command": "a"}, "b": {"command": "b"}})
    settings = write(scratch, ".claude/settings.json", disabledMcpjsonServers=["b"])
    assert len(load(scratch).untrusted.items) == 1 and servers(trusted(scratch)) == {"a": "a"}
    settings.unlink()
    assert servers(load(scratch)) == {}


def test_a_project_turns_off_its_own_hooks_at_once_and_the_users_only_with_trust(scratch):
    scratch.configure("[[hooks.Stop]]\nhooks = [{command = 'ours'}]")
    write(scratch, "~/.claude/settings.json", hooks=hooks("Stop", "user"))
    write(scratch, ".claude/settings.json", hooks=hooks("Stop", "project"))
    assert commands(trusted(scratch)) == ["user", "ours", "project"]
    write(scratch, ".claude/settings.local.json", disableAllHooks=True)
    assert commands(load(scratch)) == ["user", "ours"] and commands(trusted(scratch)) == ["ours"]


@pytest.mark.parametrize("folder", ["", "elsewhere"])
def test_the_servers_in_claude_json_need_trust_and_keep_their_order(scratch, folder):
    if folder:
        scratch.env["CLAUDE_CONFIG_DIR"] = str(scratch.home / folder)
    user = {name: {"command": "user"} for name in ("a", "b", "c", "off")}
    here = {"mcpServers": {"c": {"command": "local"}}, "disabledMcpServers": ["off"]}
    projects = {str(scratch.root): here, "/other": {"mcpServers": {"d": {"command": "other"}}}}
    write(scratch, f"~/{folder}/.claude.json", mcpServers=user, projects=projects, numStartups=1)
    write(scratch, ".mcp.json", mcpServers={name: {"command": "project"} for name in "bc"})
    assert servers(load(scratch)) == {}
    before = trusted(scratch)
    assert servers(before) == {"a": "user", "b": "project", "c": "local"}
    write(scratch, f"~/{folder}/.claude.json", numStartups=2, mcpServers=user, projects=projects)
    assert load(scratch) == before


async def test_env_and_the_env_file_reach_commands_and_subagents(agent, model, scratch):
    write(scratch, "~/.claude/settings.json", env={"A": "user", "B": "user", "ANTHROPIC_AUTH_TOKEN": "key"})
    start = hooks("SessionStart", """echo 'export C="$B and hook"' >> "$CLAUDE_ENV_FILE" """, "startup")
    write(scratch, ".claude/settings.json", env={"B": 2}, hooks=start)
    trusted(scratch)
    show = "printenv A B C ANTHROPIC_AUTH_TOKEN"
    assert (await agent.use("Bash", command=show)).output.startswith("user\n2\n2 and hook\n")
    await agent.restart()
    model.script(call("Bash", command=show), purpose="subagent")
    await agent.use("Agent", description="d", prompt="p")
    assert "2 and hook" in model.sent("subagent")[-1].results[0] and "key" not in model.sent("subagent")[-1].results[0]


async def test_a_plugin_brings_skills_commands_and_agents_and_with_trust_hooks_and_servers(
    agent, model, scratch, monkeypatch
):
    monkeypatch.setattr("zagent_lsp.mcp.pool.STARTUP_WAIT_SECONDS", 60)
    plugin = install(scratch, "team-tools")
    options = {"greeting": {"default": "hello"}}
    write(scratch, f"{plugin}/.claude-plugin/plugin.json", name="team-tools", commands="./extra", userConfig=options)
    scratch.write(plugin / "skills/lint/SKILL.md", "---\ndescription: Lints\n---\nSee @${CLAUDE_PLUGIN_ROOT}/guide.md")
    scratch.write(plugin / "guide.md", "The guide.")
    scratch.write(plugin / "extra/ship.md", "Ship it, ${user_config.greeting}.")
    scratch.write(plugin / "agents/critic.md", "---\nname: critic\ndescription: Finds faults\n---\nBe hard.")
    scratch.write(plugin / "start.sh", 'echo "$CLAUDE_PLUGIN_OPTION_GREETING" > "$CLAUDE_PLUGIN_DATA/ran"')
    write(scratch, f"{plugin}/hooks/hooks.json", hooks=hooks("UserPromptSubmit", "sh '${CLAUDE_PLUGIN_ROOT}/start.sh'"))
    write(scratch, f"{plugin}/.mcp.json", database={"command": sys.executable, "args": [SERVER]})
    scratch.configure('[permissions]\nallow = ["mcp__plugin_team-tools_database__echo"]')
    ran = scratch.home / ".claude/plugins/data/team-tools-market/ran"
    agent.answer = "deny"
    await agent.run("/team-tools:lint")
    assert "The guide." in model.last.results[0] and "team-tools:critic: Finds faults" in model.last.text
    assert not ran.exists() and not any(name.startswith("mcp__") for name in model.last.tools)
    trusted(scratch)
    await agent.run("/ship")
    assert "Ship it, hello." in model.last.text and ran.read_text() == "hello\n"
    echoed = await agent.use("mcp__plugin_team-tools_database__echo", body='{"result": {"content": "heard"}}')
    assert echoed.output == "heard" and [question.tool_name for question in agent.asked] == ["Trust"]


def test_which_plugins_are_on(scratch):
    def names(configuration):
        return [plugin.name for plugin in configuration.plugins]

    guard = install(scratch, "guard")
    write(scratch, f"{guard}/hooks/hooks.json", hooks=hooks("PreToolUse", "guard"))
    install(scratch, "off"), install(scratch, "theirs", projectPath="/other")
    install(scratch, "here", projectPath=str(scratch.root))
    write(scratch, "~/.claude/settings.json", enabledPlugins={"guard@market": True, "off@market": False})
    assert names(trusted(scratch)) == ["guard", "here"]
    write(scratch, ".claude/settings.json", enabledPlugins={"guard@market": False, "off@market": True})
    assert commands(load(scratch)) == ["guard"] and names(trusted(scratch)) == ["here", "off"]


def test_an_update_of_a_plugin_asks_again_for_that_plugin_alone(scratch):
    write(scratch, "~/.claude/settings.json", hooks=hooks("Stop", "user"))
    for version in ("1.0", "2.0"):
        write(
            scratch, f"{install(scratch, 'p', version)}/hooks/hooks.json", hooks=hooks("Stop", "$CLAUDE_PLUGIN_ROOT/x")
        )
        assert commands(load(scratch)) == ([] if version == "1.0" else ["user"])
        assert len(trusted(scratch).hooks) == 2


@pytest.mark.parametrize("name", [".claude.json", ".claude/plugins/installed_plugins.json"])
@pytest.mark.parametrize("text", ["{", "[]", '{"projects": 1, "plugins": {"a": 1}}'])
def test_a_damaged_file_of_claude_code_is_named_and_the_rest_applies(scratch, name, text):
    path = scratch.write(scratch.home / name, text)
    scratch.configure('model = "kept"')
    loaded = load(scratch)
    assert loaded.settings.model == "kept" and [problem.source for problem in loaded.problems] == [str(path)]


def test_doctor_names_once_what_is_not_supported(scratch):
    for name in "abc":
        scratch.write(
            f".claude/skills/{name}/SKILL.md", "---\ndescription: d\ncontext: fork\nallowed-tools: Read\n---\n"
        )
    scratch.write(".claude/rules/db.md", "---\npaths: db/**\n---\nRule")
    scratch.write(".claude/output-styles/terse.md", "")
    scratch.write("web/.claude/skills/s/SKILL.md", "")
    scratch.write(install(scratch, "p") / ".lsp.json", "{}")
    write(scratch, ".claude/settings.json", enabledPlugins={"gone@market": True}, statusLine={})
    report = scratch.cli("doctor").stdout
    named = ["`context` is not", "output styles", "in a subfolder", "language servers", "gone@market", "`statusLine`"]
    assert [report.count(text) for text in named] == [1] * len(named), report
    assert "db.md  for db/**" in report and "not in use: the skill a allows: Read" in report
