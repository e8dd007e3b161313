"""Reads the MCP servers in `~/.claude.json`, where `claude mcp add` puts them. The rest of that file is skipped."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.identity import identity_of
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.parse import read_json
from zagent_lsp.config.parse_servers import parse_servers


class _Project(msgspec.Struct, rename="camel"):
    mcp_servers: Any = None
    disabled_mcp_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


class _State(msgspec.Struct, rename="camel"):
    mcp_servers: Any = None
    projects: dict[str, _Project] = {}


class ClaudeState(NamedTuple):
    user: Layer
    """The servers for all projects."""
    local: Layer
    """The user's servers for this project alone."""
    disabled: frozenset[str] = frozenset()
    """The names of the servers that are turned off in this project."""


def read_claude_state(root: Path, dirs: AppDirs, *, wanted: bool) -> ClaudeState:
    path = dirs.claude_state
    user, local = Layer(str(path), path.parent), Layer(str(path), path.parent)
    state = read_json(user, path, _State) if wanted else None
    if state is None:
        return ClaudeState(user, local)
    names = project_names(root)
    projects = [project for folder, project in state.projects.items() if Path(folder) in names]
    parse_servers(user, state.mcp_servers or {}, "mcpServers", needs_type=True)
    disabled: set[str] = set()
    for project in projects:
        parse_servers(local, project.mcp_servers or {}, "mcpServers", needs_type=True)
        disabled.update(project.disabled_mcp_servers, project.disabled_mcpjson_servers)
    return ClaudeState(user, local, frozenset(disabled))


def project_names(root: Path) -> set[Path]:
    """The paths that Claude Code may have recorded for a project: its own, or those of its repository."""
    top = repository_chain(root)[-1]
    return {root, top, identity_of(root), identity_of(top)}
