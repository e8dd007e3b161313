"""What all sessions of one process share."""

import gc
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from zagent_lsp.api.findings import Findings
from zagent_lsp.api.results import Focus
from zagent_lsp.app.project import Project
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.settings import Configuration, McpServerSetting, Settings
from zagent_lsp.context.tokenizer import Tokenizer
from zagent_lsp.history.store import Store
from zagent_lsp.mcp.pool import ServerPool
from zagent_lsp.ports.access import Approver, QuestionSupport
from zagent_lsp.process.environment import base_environment, project_environment
from zagent_lsp.process.login import LoginPath
from zagent_lsp.process.sandbox import Sandbox
from zagent_lsp.providers.catalogue import Providers
from zagent_lsp.providers.endpoint import EDITOR_KEY_PREFIX, key_variables
from zagent_lsp.workspace.changes.expiry import Expiry
from zagent_lsp.workspace.changes.watcher import Watcher
from zagent_lsp.workspace.workspace import Workspace

COLLECT_AFTER_SECONDS = 2


class Services:
    """The editor's buffers, the user, connections to models and MCP servers, and what is cached for each project."""

    def __init__(
        self,
        group: TaskGroup,
        workspace: Workspace,
        approver: Approver,
        environ: Mapping[str, str],
        *,
        asks_for_trust: bool,
        question_support: Callable[[str], QuestionSupport],
    ) -> None:
        self.workspace, self.approver, self.environ, self.asks_for_trust = workspace, approver, environ, asks_for_trust
        self.question_support = question_support
        self.dirs = AppDirs.of(environ)
        self.store = Store(self.dirs)
        self.watcher = Watcher(workspace, self.dirs)
        self.providers = Providers(environ)
        self.tokenizer = Tokenizer(environ)
        self.sandbox = Sandbox(environ)
        self.login_path = LoginPath(environ)
        self.mcp_servers = ServerPool(group, environ)
        self.editor_settings: Mapping[str, Any] = {}
        self.focus: Focus | None = None
        self.asks_for_trust_in_turns = False
        self.findings = Findings()
        self._group = group
        self._projects: dict[Path, Project] = {}
        self._will_collect = False
        self._expiry = Expiry(self.store.root)

    def project(self, cwd: Path) -> Project:
        root = project_root(cwd, self.dirs.home)
        if root not in self._projects:
            self._projects[root] = Project(root, self.dirs, self.environ)
        return self._projects[root]

    def configuration(self, project: Project) -> Configuration:
        return project.configuration(self.editor_settings)

    def expiry(self) -> Expiry:
        """Its limits are the user's own: they hold for the snapshots of all projects together."""
        self._expiry.limits = self.configuration(self.project(self.dirs.config)).settings.snapshots
        return self._expiry

    def environment(self, settings: Settings) -> dict[str, str]:
        """A variable that holds a model's key under another name is left out too."""
        names = key_variables(settings) | {name for name in self.environ if name.startswith(EDITOR_KEY_PREFIX)}
        keys = {value for name in names if len(value := self.environ.get(name, "")) >= 16}
        hidden = names | {name for name, value in self.environ.items() if value in keys}
        return base_environment(self.environ, hidden, settings.shell.pass_env)

    def server_environment(self, settings: Settings, cwd: Path, server: McpServerSetting) -> dict[str, str]:
        """An MCP server gets the user's whole PATH: it is often installed beside us."""
        folders = filter(os.path.isabs, self.environ.get("PATH", os.defpath).split(os.pathsep))
        base = self.environment(settings) | {"PATH": os.pathsep.join(folders) or os.defpath}
        return project_environment(base, cwd, settings.shell, server.in_project)

    def collect_garbage_soon(self) -> None:
        """A closed session is a cycle that holds its whole log. Python goes by the count of objects, not their size."""

        async def collect() -> None:
            await anyio.sleep(COLLECT_AFTER_SECONDS)
            self._will_collect = False
            gc.collect()

        if not self._will_collect:
            self._will_collect = True
            self._group.start_soon(collect)
