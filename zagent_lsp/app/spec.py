"""The one way into a session: all that `build_session` needs to know besides the log."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.session import Source
from zagent_lsp.agent.subagents.spec import SubagentSpec
from zagent_lsp.app.project import Project
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.identity import is_other_worktree
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.hooks.exports import Exports
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.workspace.changes.command_changes import CommandChanges
from zagent_lsp.workspace.files import SessionFiles


@dataclass(frozen=True, slots=True, kw_only=True)
class Parent:
    """What a subagent shares with the session that started it."""

    handle: Handle
    recorder: Recorder
    options: SessionOptions
    files: SessionFiles
    watch: CommandChanges
    grants: Grants
    exports: Exports
    running_subagents: set[str]


@dataclass(frozen=True, slots=True)
class SessionExtras:
    """What a client gives one session for as long as it is open. None of it is logged."""

    roots: tuple[Path, ...] = ()
    mcp_servers: tuple[McpServerSetting, ...] = ()
    """Each takes the place of a configured server of the same name."""


NO_EXTRAS = SessionExtras()


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionSpec:
    cwd: Path
    project: Project
    """Whose settings, skills and memory it uses."""
    roots: Callable[[], Sequence[Path]]
    """The folders that it works in, besides `cwd`. Asked before each turn, since the user can add one."""
    mcp_servers: tuple[McpServerSetting, ...] = ()
    """Besides the configured ones."""
    source: Source = "startup"
    parent: Parent | None = None
    subagent: SubagentSpec | None = None


def roots_for(cwd: Path, editor_folders: Sequence[Path]) -> list[Path]:
    """A session in one of the editor's folders works in all of them, except in other checkouts of its repository."""
    folders = [folder for folder in editor_folders if folder == cwd or not is_other_worktree(folder, cwd)]
    real = real_path(cwd)
    return folders if any(real.is_relative_to(os.path.realpath(folder)) for folder in folders) else []
