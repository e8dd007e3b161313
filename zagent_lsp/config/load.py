"""Merges the layers of settings. Until it is trusted, a project can only add ask and deny rules."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError, reason_of
from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.claude_code import ClaudeSetup, environment_values
from zagent_lsp.config.gate import TrustGate
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.parse import Format, parse_file, parse_settings
from zagent_lsp.config.parse_servers import expand
from zagent_lsp.config.plugins import is_duplicate
from zagent_lsp.config.scripts import fingerprints, paths_named
from zagent_lsp.config.settings import Configuration, McpServerSetting, Settings


class Source(NamedTuple):
    path: Path
    kind: Format
    base: Path
    in_project: bool


class File(NamedTuple):
    source: Source
    layer: Layer


def sources(root: Path, dirs: AppDirs) -> list[Source]:
    """Lowest priority first."""
    found = [
        Source(dirs.claude / "settings.json", "claude", dirs.claude, False),
        Source(dirs.config / "config.toml", "zagent", root, False),
        Source(root / ".mcp.json", "mcp", root, True),
        Source(root / ".claude/settings.json", "claude", root, True),
        Source(root / ".claude/settings.local.json", "claude", root, True),
        Source(root / ".zagent/config.toml", "zagent", root, True),
    ]
    return [source for source in found if not (source.in_project and source.path == found[0].path)]


def load_configuration(
    root: Path, dirs: AppDirs, environ: Mapping[str, str], editor: Mapping[str, Any] | None = None
) -> Configuration:
    given = {"environment": {"model": environ.get("ZAGENT_MODEL") or None}, "editor settings": editor}
    late = [Layer(name, root) for name in given]
    for layer in late:
        parse_settings(layer, given[layer.source] or {})
    files = sources(root, dirs)
    own = [File(source, _read(source)) for source in files if not source.in_project]
    mcp = _merge([*(file.layer for file in own), *late]).features.mcp
    project = [File(source, _read(source)) for source in files if source.in_project and (mcp or source.kind != "mcp")]

    gate = TrustGate(dirs)
    user_file, *project_files = (file.layer for file in (*own, *project) if file.source.kind == "claude")
    claude = ClaudeSetup(root, dirs, user_file, project_files, gate, with_servers=mcp)
    user_file.values |= environment_values(user_file.claude)
    layers = [*_Assembly(root, dirs, environ, gate, claude).layers(own, project), *late]

    settings = _merge(layers)
    servers = _servers(layers, {**environ, **settings.shell.env, "CLAUDE_PROJECT_DIR": str(root)})
    watched = [*(source.path for source in files), *(path for layer in layers for path in layer.files), *gate.files]
    return Configuration(
        settings=settings,
        rules=tuple(rule for layer in layers for rule in layer.rules),
        hooks=tuple(hook for layer in layers for hook in layer.hooks),
        mcp_servers=servers,
        problems=tuple(problem for layer in layers for problem in layer.problems),
        origins={".".join(path): layer.source for layer in layers for path in layer.values},
        untrusted=gate.request(root),
        trusted=tuple(item for layer in gate.trusted for item in trust.describe(layer)),
        files=tuple(dict.fromkeys(watched)),
        plugins=tuple(plugin for plugin, _ in claude.plugins),
        skill_overrides=claude.skill_overrides,
        instruction_excludes=claude.instruction_excludes,
    )


@dataclass(frozen=True, slots=True)
class _Assembly:
    """Puts the layers in order, without what awaits trust or is turned off."""

    root: Path
    dirs: AppDirs
    environ: Mapping[str, str]
    gate: TrustGate
    claude: ClaudeSetup

    def layers(self, own: Sequence[File], project: Sequence[File]) -> list[Layer]:
        """Lowest priority first. Each call of `_admit` is one group for trust, with one digest."""
        claude, layers = self.claude, [self.claude.notes]
        for layer in (*(layer for _, layer in claude.plugins), claude.state.user):
            layers += self._admit([_claude_file(layer, in_project=False)])
        layers += self._admit(own)
        of_project = self._admit(project)
        local = self._admit([_claude_file(claude.state.local, in_project=True)])
        # The project's `.zagent/config.toml` outranks all of Claude Code's files.
        last = str(project[-1].source.path)
        layers += (layer for layer in of_project if layer.source != last)
        return [*layers, *claude.additions, *local, *(layer for layer in of_project if layer.source == last)]

    def _admit(self, files: Sequence[File]) -> list[Layer]:
        """For each file what applies at once, and then what needs trust, if the group has it."""
        whole = [self._split(file.source, file.layer) for file in files]
        enabled = [self._enabled(file) for file in files]
        is_whole = all(layer == file.layer for layer, file in zip(enabled, files, strict=True))
        parts = whole if is_whole else list(map(self._split, (file.source for file in files), enabled))
        owner = self.root if files[0].source.in_project else self.dirs.claude
        if self.gate.admit(owner, [held for _, held in parts], [held for _, held in whole]):
            return [layer for part in parts for layer in part]
        return [free for free, _ in parts]

    def _enabled(self, file: File) -> Layer:
        """Claude Code's switches do not reach our own files."""
        source, layer = file
        if source.kind == "zagent":
            return layer
        hooks_off = self.claude.project_hooks_off if source.in_project else self.claude.user_hooks_off
        servers = self.claude.enabled_servers(layer.servers, in_mcp_json=source.kind == "mcp")
        return dataclasses.replace(layer, hooks=[] if hooks_off else layer.hooks, servers=servers)

    def _split(self, source: Source, layer: Layer) -> tuple[Layer, Layer]:
        """Splits a layer into what applies at once and what needs trust."""
        free = dataclasses.replace(layer, files=list(layer.files))
        held = Layer(layer.source, layer.base, layer.text)
        if source.in_project or source.kind != "zagent":
            held.hooks = [hook for hook in layer.hooks if not hook.broken]
            free.hooks = [hook for hook in layer.hooks if hook.broken]
            held.servers, free.servers = layer.servers, []
        if source.in_project:
            held.values, free.values = layer.values, {}
            held.rules = [rule for rule in layer.rules if rule.effect == "allow"]
            free.rules = [rule for rule in layer.rules if rule.effect != "allow"]
            free.files += _pin_scripts(held, self.root, self.environ)
        return free, held


def _claude_file(layer: Layer, *, in_project: bool) -> File:
    return File(Source(Path(layer.source), "claude", layer.base, in_project), layer)


def _read(source: Source) -> Layer:
    try:
        # The sandbox holds the place of a missing file with an empty folder.
        text = "" if source.path.is_dir() else read_text(source.path)
    except (FileNotFoundError, NotADirectoryError):
        text = ""
    except (OSError, UserError) as error:
        layer = Layer(str(source.path), source.base)
        layer.report(f"cannot be read: {reason_of(error)}.")
        if source.kind != "mcp":
            layer.fail_closed("the file")
        return layer
    return parse_file(source.path, text, source.kind, source.base) if text else Layer(str(source.path), source.base)


def _pin_scripts(held: Layer, root: Path, environ: Mapping[str, str]) -> list[Path]:
    """Adds the scripts that the layer's commands name to its digest. Returns the paths to watch."""
    held.hooks = [
        replace(hook, in_project=True, scripts=fingerprints(root, hook.command_line, held.scripts))
        for hook in held.hooks
    ]
    held.servers = [replace(server, in_project=True) for server in held.servers]
    servers = (expand(server, environ, lambda _: None) for server in held.servers if server.transport == "stdio")
    lines = [(server.command, *server.args) for server in servers]
    for line in lines:
        fingerprints(root, line, held.scripts)
    lines += (hook.command_line for hook in held.hooks)
    return [path for line in lines for path in paths_named(root, line) if path.is_relative_to(root)]


def _merge(layers: Iterable[Layer]) -> Settings:
    tree: dict[str, Any] = {}
    for layer in layers:
        for path, value in layer.values.items():
            branch = tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = value
    return msgspec.convert(tree, Settings)


def _servers(layers: Iterable[Layer], environ: Mapping[str, str]) -> tuple[McpServerSetting, ...]:
    servers = {}
    for layer in layers:
        for server in layer.servers:
            unset: list[str] = []
            servers[server.name] = expand(server, environ, unset.append)
            for name in dict.fromkeys(unset):
                message = f"the MCP server `{server.name}` uses ${{{name}}}, which is not set."
                layer.report(message, server.name, name)
    return tuple(one for one in servers.values() if not any(is_duplicate(one, other) for other in servers.values()))
