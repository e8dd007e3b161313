"""Finds the Claude Code plugins that are installed, and reads their hooks and MCP servers. It installs nothing."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.claude_state import project_names
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.parse import read_json
from zagent_lsp.config.parse_hooks import parse_hooks
from zagent_lsp.config.parse_servers import map_texts, parse_servers
from zagent_lsp.config.settings import HookSetting, McpServerSetting, Plugin, Problem, Variables

DATA_VARIABLE = "CLAUDE_PLUGIN_DATA"
PLACEHOLDER = re.compile(r"\$\{([\w.]+)\}")
SHELL_SPECIAL = re.compile(r"""[$`"'\\;&|<>\n]""")
UNSUPPORTED = {
    "language servers": ("lspServers", ".lsp.json"),
    "output styles": ("outputStyles", "output-styles"),
    "workflows": ("workflows", "workflows"),
    "monitors": ("monitors", "monitors"),
    "themes": ("themes", "themes"),
    "channels": ("channels", None),
    "programs for PATH": (None, "bin"),
    "default settings": ("settings", "settings.json"),
}
"""The parts of a plugin that have no meaning here, each with its key in the manifest and its default path."""


class _Record(msgspec.Struct, rename="camel"):
    install_path: str
    project_path: str | None = None


class _Registry(msgspec.Struct):
    plugins: dict[str, list[_Record] | _Record] = {}


class _Marketplace(msgspec.Struct):
    plugins: list[dict[str, Any]] = []


class Installation(NamedTuple):
    """A plugin on disk, whether it is turned on or not."""

    id: str
    """NAME@MARKETPLACE"""
    root: Path
    manifest: dict[str, Any]
    is_on_by_default: bool


def registry_path(dirs: AppDirs) -> Path:
    return dirs.claude / "plugins/installed_plugins.json"


def installed_plugins(root: Path, dirs: AppDirs, notes: Layer) -> list[Installation]:
    """Of several installations of a plugin, this project's comes first, then the user's, then another project's."""
    registry = read_json(notes, registry_path(dirs), _Registry)
    if registry is None:
        return []
    names, found = project_names(root), []
    listing = cache(lambda folder: read_json(notes, folder / ".claude-plugin/marketplace.json", _Marketplace))
    for plugin_id, entry in sorted(registry.plugins.items()):
        records = entry if isinstance(entry, list) else [entry]
        records = [record for record in records if os.path.isabs(record.install_path)]
        records = [record for record in records if os.path.isdir(record.install_path)]
        here = [record for record in records if record.project_path and Path(record.project_path) in names]
        here += (record for record in records if not record.project_path)
        if records:
            folder = Path((here or records)[0].install_path)
            manifest = _manifest(plugin_id, folder, dirs, notes, listing)
            is_on = bool(here) and manifest.get("defaultEnabled") is not False
            found.append(Installation(plugin_id, folder, manifest, is_on))
    return found


def load_plugin(
    installed: Installation, options: Mapping[str, Any], dirs: AppDirs, *, with_servers: bool
) -> tuple[Plugin, Layer]:
    """`options` are the user's values for the manifest's `userConfig`."""
    root, manifest = installed.root, installed.manifest
    name = re.sub(r"[^\w.-]+", "-", str(manifest.get("name") or installed.id.partition("@")[0]))
    layer = Layer(str(root), dirs.claude)
    data = dirs.claude / "plugins/data" / re.sub(r"[^A-Za-z0-9_-]", "-", installed.id)
    folders = {"CLAUDE_PLUGIN_ROOT": root.as_posix(), DATA_VARIABLE: data.as_posix()}
    values = _option_values(manifest, options)
    variables = folders | {f"user_config.{key}": value for key, value in values.items()}

    for part, table in _tables(installed, "hooks", "hooks/hooks.json", layer):
        parse_hooks(part, table)
        exported = folders | {f"CLAUDE_PLUGIN_OPTION_{key.upper()}": value for key, value in values.items()}
        layer.hooks += (_bind_hook(hook, variables, tuple(exported.items())) for hook in part.hooks)
        layer.rules += part.rules
    for part, table in _tables(installed, "mcpServers", ".mcp.json", layer) if with_servers else ():
        parse_servers(part, table, "mcpServers", needs_type=True)
        for server in part.servers:
            bound = map_texts(server, lambda text: substitute(text, variables))
            if missing := re.search(r"\$\{user_config\.(\w+)\}", repr(bound)):
                part.report(f"the MCP server `{server.name}` is left out: the option `{missing[1]}` has no value here.")
            else:
                full_name = f"plugin:{name}:{server.name}"
                layer.servers.append(replace(bound, name=full_name, plugin_env=tuple(folders.items())))

    skills = _skill_paths(installed, layer)
    commands = _paths(installed, "commands", layer) or [root / "commands"]
    agents = _paths(installed, "agents", layer) or [root / "agents"]
    if ignored := _unsupported(installed):
        layer.report(f"this plugin's {', '.join(ignored)} are not supported.")
    # The user did not write these files, so only a fault that makes calls ask is worth a warning in each session.
    if not layer.rules and not any(hook.broken for hook in layer.hooks):
        layer.problems = [replace(problem, minor=True) for problem in layer.problems]
    parts = (tuple(skills), tuple(commands), tuple(agents))
    return Plugin(installed.id, name, root, *parts, variables=tuple(variables.items())), layer


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Fills in each `${NAME}` that is known, and leaves the others."""
    return PLACEHOLDER.sub(lambda found: variables.get(found[1], found[0]), text)


def make_data_folder(plugin_env: Variables) -> None:
    """A plugin's programs expect it to exist. If it cannot be made, they say so themselves."""
    if folder := dict(plugin_env).get(DATA_VARIABLE):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)


def is_duplicate(server: McpServerSetting, other: McpServerSetting) -> bool:
    """Whether a plugin's server is one that the user has also set up themselves."""
    same_endpoint = (server.url, server.command, server.args) == (other.url, other.command, other.args)
    return bool(server.plugin_env) and not other.plugin_env and same_endpoint


def _manifest(
    plugin_id: str, root: Path, dirs: AppDirs, notes: Layer, listing: Callable[[Path], _Marketplace | None]
) -> dict[str, Any]:
    """A plugin with no manifest of its own is described by its entry in its marketplace."""
    if (manifest := read_json(notes, root / ".claude-plugin/plugin.json", dict[str, Any])) is not None:
        return manifest
    name, _, market = plugin_id.partition("@")
    for folder in (dirs.claude / "plugins/marketplaces" / market, root):
        if marketplace := listing(folder):
            return next((entry for entry in marketplace.plugins if entry.get("name") == name), {})
    return {}


def _option_values(manifest: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, str]:
    declared = manifest.get("userConfig")
    fields = declared.items() if isinstance(declared, dict) else ()
    defaults = {key: field["default"] for key, field in fields if isinstance(field, dict) and "default" in field}
    return {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in {**defaults, **options}.items()
    }


def _tables(installed: Installation, key: str, default: str, layer: Layer) -> Iterator[tuple[Layer, Any]]:
    """Each table of hooks or servers, in a file or in the manifest, with a layer to parse it into."""
    for path in dict.fromkeys([installed.root / default, *_paths(installed, key, layer)]):
        part = Layer(str(path), layer.base, problems=layer.problems, files=layer.files)
        if (data := read_json(part, path, dict[str, Any])) is not None:
            yield part, data.get(key, data)
    for inline in _entries(installed.manifest, key):
        if isinstance(inline, dict):
            yield Layer(layer.source, layer.base, problems=layer.problems), inline.get(key, inline)


def _entries(manifest: Mapping[str, Any], key: str) -> list[Any]:
    value = manifest.get(key)
    return value if isinstance(value, list) else [value] if value else []


def _paths(installed: Installation, key: str, layer: Layer) -> list[Path]:
    paths = []
    for entry in _entries(installed.manifest, key):
        if isinstance(entry, str):
            path = Path(os.path.normpath(installed.root / entry))
            if path.is_relative_to(installed.root) and os.path.exists(path):
                paths.append(path)
            else:
                layer.report(f"`{key}` names {entry[:200]}, which is not in the plugin.")
        elif key not in ("hooks", "mcpServers"):
            layer.problems.append(Problem(layer.source, f"only paths are supported in `{key}`."))
    return paths


def _skill_paths(installed: Installation, layer: Layer) -> list[Path]:
    """Listed skills add to the default folder, unless the plugin is a selection from a whole marketplace."""
    root, listed = installed.root, _paths(installed, "skills", layer)
    if listed and installed.manifest.get("source") in (".", "./"):
        return listed
    if not listed and not os.path.isdir(root / "skills") and os.path.isfile(root / "SKILL.md"):
        return [root]
    return list(dict.fromkeys([root / "skills", *listed]))


def _unsupported(installed: Installation) -> list[str]:
    experimental = installed.manifest.get("experimental")
    keys = {*installed.manifest, *(experimental if isinstance(experimental, dict) else ())}
    return [
        part
        for part, (key, path) in UNSUPPORTED.items()
        if key in keys or (path and os.path.exists(installed.root / path))
    ]


def _bind_hook(hook: HookSetting, variables: Mapping[str, str], exported: Variables) -> HookSetting:
    """In a shell command only harmless paths are filled in. The shell expands the others from the environment."""
    if hook.args is None:
        variables = {name: value for name, value in variables.items() if "." not in name}
        variables = {name: value for name, value in variables.items() if not SHELL_SPECIAL.search(value)}
    args = hook.args and tuple(substitute(word, variables) for word in hook.args)
    return replace(hook, command=substitute(hook.command, variables), args=args, plugin_env=exported)
