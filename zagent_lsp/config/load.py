"""Merges the layers of settings. Until it is trusted, a project can only add ask and deny rules."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.parse import Format, parse_file, parse_settings
from zagent_lsp.config.parse_servers import expand
from zagent_lsp.config.scripts import fingerprints, paths_named
from zagent_lsp.config.settings import Configuration, McpServerSetting, Settings, TrustRequest


class Source(NamedTuple):
    path: Path
    kind: Format
    base: Path
    in_project: bool


def sources(root: Path, dirs: AppDirs) -> list[Source]:
    """Lowest priority first."""
    found = [
        Source(dirs.home / ".claude/settings.json", "claude", dirs.home / ".claude", False),
        Source(dirs.config / "config.toml", "zagent", root, False),
        Source(root / ".mcp.json", "mcp", root, True),
        Source(root / ".claude/settings.json", "claude", root, True),
        Source(root / ".claude/settings.local.json", "claude", root, True),
        Source(root / ".zagent/config.toml", "zagent", root, True),
    ]
    return [source for source in found if not (source.in_project and source.path == found[0].path)]


def load_configuration(
    root: Path,
    dirs: AppDirs,
    environ: Mapping[str, str],
    editor: Mapping[str, Any] | None = None,
) -> Configuration:
    files = sources(root, dirs)
    given = {"environment": {"model": environ.get("ZAGENT_MODEL") or None}, "editor settings": editor}
    late = [Layer(name, root) for name in given]
    for layer in late:
        parse_settings(layer, given[layer.source] or {})
    own = [(source, _read(source)) for source in files if not source.in_project]
    mcp = _merge([*(layer for _, layer in own), *late]).features.mcp
    read = own + [(source, _read(source)) for source in files if source.in_project and (mcp or source.kind != "mcp")]

    layers: list[Layer] = []
    gated: dict[Path, list[Layer]] = {}
    watched = [source.path for source in files]
    for source, layer in read:
        free, held = _split(source, layer)
        if source.in_project:
            watched += _pin_scripts(held, root, environ)
        layers += [free, held]
        if held.values or held.rules or held.hooks or held.servers:
            gated.setdefault(root if source.in_project else dirs.home / ".claude", []).append(held)
    digests = {owner: trust.digest_of(held) for owner, held in gated.items()}
    pending = {owner: digest for owner, digest in digests.items() if not trust.is_trusted(dirs, owner, digest)}
    waiting = [layer for owner in pending for layer in gated[owner]]
    active = [layer for layer in layers if all(layer is not held for held in waiting)] + late

    servers = _servers(active, environ)
    items = tuple(item for layer in waiting for item in trust.describe(layer))
    names_model = any(path[0] in ("model", "models") for layer in waiting for path in layer.values)
    return Configuration(
        _merge(active),
        tuple(rule for layer in active for rule in layer.rules),
        tuple(hook for layer in active for hook in layer.hooks),
        servers,
        tuple(problem for layer in active for problem in layer.problems),
        {".".join(path): layer.source for layer in active for path in layer.values},
        TrustRequest(root, pending, items, names_model) if pending else None,
        tuple(item for owner in gated.keys() - pending for layer in gated[owner] for item in trust.describe(layer)),
        (*dict.fromkeys(watched), *(trust.trust_file(dirs, owner) for owner in gated)),
    )


def _read(source: Source) -> Layer:
    try:
        # The sandbox holds the place of a missing file with an empty folder.
        text = "" if source.path.is_dir() else read_text(source.path)
    except (FileNotFoundError, NotADirectoryError):
        text = ""
    except (OSError, UserError) as error:
        layer = Layer(str(source.path), source.base)
        layer.report(f"cannot be read: {getattr(error, 'strerror', None) or error}.")
        if source.kind != "mcp":
            layer.fail_closed("the file")
        return layer
    return parse_file(source.path, text, source.kind, source.base) if text else Layer(str(source.path), source.base)


def _split(source: Source, layer: Layer) -> tuple[Layer, Layer]:
    """Splits a layer into what applies at once and what needs trust."""
    held = Layer(layer.source, layer.base, layer.text)
    if source.in_project or source.kind != "zagent":
        held.hooks = [hook for hook in layer.hooks if not hook.broken]
        layer.hooks = [hook for hook in layer.hooks if hook.broken]
        held.servers, layer.servers = layer.servers, []
    if source.in_project:
        held.values, layer.values = layer.values, {}
        held.rules = [rule for rule in layer.rules if rule.effect == "allow"]
        layer.rules = [rule for rule in layer.rules if rule.effect != "allow"]
    return layer, held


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
                layer.report(f"the MCP server `{server.name}` uses ${{{name}}}, which is not set.", server.name, name)
    return tuple(servers.values())
