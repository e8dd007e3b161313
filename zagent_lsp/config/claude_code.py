"""Applies what Claude Code's settings turn on and off: plugins, `env`, hooks and MCP servers.

A project may switch off its own hooks and servers at once. To change anything of the user's, it needs trust.
"""

from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.claude_state import read_claude_state
from zagent_lsp.config.gate import TrustGate
from zagent_lsp.config.layer import ClaudeKeys, Layer
from zagent_lsp.config.plugins import Installation, installed_plugins, load_plugin, registry_path
from zagent_lsp.config.settings import Exclusion, McpServerSetting, Plugin

HOOKS_OFF = "disableAllHooks"
PLUGIN_SWITCH = "enabledPlugins."


class ClaudeSetup:
    """What the user's and the project's Claude Code files come to, beyond their own rules and hooks."""

    def __init__(
        self, root: Path, dirs: AppDirs, user: Layer, project: Sequence[Layer], gate: TrustGate, *, with_servers: bool
    ) -> None:
        """`user` and `project` are the settings files, lowest priority first."""
        self._dirs, self._user, self._files = dirs, user, [user, *project]
        self.notes = Layer(str(registry_path(dirs)), dirs.claude)
        """Holds the problems and the files of the plugin registry."""
        self.state = read_claude_state(root, dirs, wanted=with_servers)
        installed = installed_plugins(root, dirs, self.notes)
        is_on = {plugin.id: user.claude.enabled_plugins.get(plugin.id, plugin.is_on_by_default) for plugin in installed}

        self.additions = _additions(project, is_on, has_hooks=bool(user.hooks or installed))
        """The project's `env` and switches. They have their own digest, since earlier versions trusted none of them."""
        if not gate.admit(root, self.additions):
            self.additions = []
        switches = {key: value for layer in self.additions for key, value in layer.switches.items()}
        self.user_hooks_off = bool(user.claude.disable_all_hooks or switches.get(HOOKS_OFF))
        choices = [layer.claude.disable_all_hooks for layer in self._files]
        self.project_hooks_off = next((choice for choice in reversed(choices) if choice is not None), False)

        enabled = [plugin for plugin in installed if switches.get(PLUGIN_SWITCH + plugin.id, is_on[plugin.id])]
        self.plugins = [self._load(plugin, with_servers=with_servers) for plugin in enabled]
        self._report_missing({plugin.id for plugin in installed})

    @property
    def skill_overrides(self) -> dict[str, str]:
        return {name: state for layer in self._files for name, state in layer.claude.skill_overrides.items()}

    @property
    def instruction_excludes(self) -> tuple[Exclusion, ...]:
        return tuple(
            Exclusion(pattern, in_project=layer is not self._user)
            for layer in self._files
            for pattern in layer.claude.claude_md_excludes
        )

    def enabled_servers(self, servers: Sequence[McpServerSetting], *, in_mcp_json: bool) -> list[McpServerSetting]:
        disabled = set(self.state.disabled)
        for layer in self._files if in_mcp_json else ():
            disabled.update(layer.claude.disabled_mcpjson_servers)
        return [server for server in servers if server.name not in disabled]

    def _load(self, installed: Installation, *, with_servers: bool) -> tuple[Plugin, Layer]:
        options = self._user.claude.plugin_configs.get(installed.id, {}).get("options")
        options = options if isinstance(options, dict) else {}
        return load_plugin(installed, options, self._dirs, with_servers=with_servers)

    def _report_missing(self, installed: set[str]) -> None:
        wanted = {name: layer for layer in self._files for name in layer.claude.enabled_plugins}
        for name, layer in wanted.items():
            if layer.claude.enabled_plugins[name] and name not in installed:
                layer.report(f"the plugin {name} is not installed. Install it with Claude Code.", name, minor=True)


def environment_values(keys: ClaudeKeys) -> dict[tuple[str, ...], str]:
    """`env` as our `shell.env`, which commands, hooks and MCP servers get."""
    return {("shell", "env", name): value for name, value in keys.variables.items()}


def _additions(project: Sequence[Layer], is_on: dict[str, bool], *, has_hooks: bool) -> list[Layer]:
    """A switch is left out where it would change nothing, so that nobody is asked about it."""
    additions = [Layer(layer.source, layer.base, values=dict(environment_values(layer.claude))) for layer in project]
    before = {PLUGIN_SWITCH + name: state for name, state in is_on.items()} | ({HOOKS_OFF: False} if has_hooks else {})
    for layer, addition in reversed(list(zip(project, additions, strict=True))):
        switches = {PLUGIN_SWITCH + name: state for name, state in layer.claude.enabled_plugins.items()}
        if layer.claude.disable_all_hooks is not None:
            switches[HOOKS_OFF] = layer.claude.disable_all_hooks
        # The last file to name a switch decides it.
        addition.switches = {key: state for key, state in switches.items() if before.pop(key, state) != state}
    return additions
