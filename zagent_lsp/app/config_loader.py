"""Reads the settings for one session, and makes its permission policy and its shell environment from them."""

from collections.abc import Iterable

from msgspec.structs import replace

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_config import TurnConfig
from zagent_lsp.app.services import Services
from zagent_lsp.app.spec import SessionSpec
from zagent_lsp.config.settings import Problem
from zagent_lsp.history.store import session_folder
from zagent_lsp.hooks.exports import Exports
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.skills.library import skill_folders

MAX_WARNINGS = 20


class ConfigLoader:
    """The `ConfigSource` of one session. Its attributes change together, and only in `reload`."""

    def __init__(self, services: Services, spec: SessionSpec, recorder: Recorder, grants: Grants) -> None:
        self._services, self._spec, self._recorder, self._grants = services, spec, recorder, grants
        self._reported: set[Problem] = set()
        folder = session_folder(recorder.history.path) / "environment"
        self.exports: Exports = spec.parent.exports if spec.parent else Exports(folder, spec.project.root)
        self._load()

    def reload(self) -> None:
        settings_changed = self._services.configuration(self._spec.project) is not self.configuration
        if settings_changed or tuple(self._spec.roots()) != self.current.roots:
            self._load()

    def shell(self) -> ShellContext:
        home = self._services.dirs.home
        return ShellContext(self._environment, self._spec.cwd, self.current.roots, home, self.current.settings.shell)

    def command_shell(self) -> ShellContext:
        """The model's commands also get what the SessionStart hooks have exported."""
        shell = self.shell()
        return replace(shell, settings=replace(shell.settings, env=shell.settings.env | self.exports.variables))

    def report_problems(self) -> None:
        self.report([*self.configuration.problems, *self.current.policy.problems])

    def report(self, problems: Iterable[Problem]) -> None:
        """Warns of each problem once. A subagent leaves that to its parent."""
        if self._spec.parent:
            return
        new = [problem for problem in dict.fromkeys(problems) if not problem.minor and problem not in self._reported]
        self._reported.update(new)
        for problem in new[:MAX_WARNINGS]:
            self._recorder.warn(str(problem))
        if len(new) > MAX_WARNINGS:
            self._recorder.warn(f"There are {len(new) - MAX_WARNINGS} more. `zagent-lsp doctor` lists them.")

    def _load(self) -> None:
        services, spec = self._services, self._spec
        self.configuration = services.configuration(spec.project)
        settings, roots = self.configuration.settings, tuple(spec.roots())
        plugins = self.configuration.plugins
        self._environment = services.environment(settings)
        skills = skill_folders(spec.project.root, services.dirs, plugins) if settings.features.skill else []
        policy = PermissionPolicy(
            self.configuration,
            cwd=spec.cwd,
            roots=roots,
            dirs=services.dirs,
            grants=self._grants,
            environ=self._environment,
            readable=[session_folder(self._recorder.root.history.path), *skills],
            mcp_names=services.mcp_servers.plain_names,
        )
        self.current = TurnConfig(settings, policy, roots)
        self.system_environment = self.shell().system_environment()
