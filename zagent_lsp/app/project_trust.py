"""Finds what awaits trust in a project, and grants or revokes that trust with no session."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.load import load_configuration
from zagent_lsp.config.settings import Configuration, TrustRequest
from zagent_lsp.skills.library import Library
from zagent_lsp.skills.trust import missing_trust


class TrustReport(NamedTuple):
    trusted: tuple[str, ...]
    request: TrustRequest | None
    """What is not trusted yet."""
    problems: tuple[str, ...]
    """The faults in the settings."""


class ProjectTrust:
    """The trust in the project that holds `cwd`."""

    def __init__(self, cwd: Path, environ: Mapping[str, str]) -> None:
        self._dirs, self._environ = AppDirs.of(environ), environ
        self.root = project_root(cwd, self._dirs.home)

    async def report(self) -> TrustReport:
        configuration = load_configuration(self.root, self._dirs, self._environ)
        request = await awaiting_trust(self.root, self._dirs, configuration)
        problems = tuple(str(problem) for problem in configuration.problems if not problem.minor)
        return TrustReport(configuration.trusted, request, problems)

    def grant(self, request: TrustRequest) -> None:
        trust.grant(self._dirs, request)

    def revoke(self) -> None:
        """That in the user's own Claude Code hooks, servers and plugins goes too."""
        for owner in (self.root, self._dirs.claude):
            trust.revoke(self._dirs, owner)


async def awaiting_trust(root: Path, dirs: AppDirs, configuration: Configuration) -> TrustRequest | None:
    """The project's settings, and its skills that have not been used yet."""
    requests = [configuration.untrusted]
    if configuration.settings.features.skill:
        found = await Library(root, dirs, lambda: configuration).load(("skill", "command"), None)
        skills = found.skills.values()
        requests += await anyio.to_thread.run_sync(lambda: [missing_trust(skill, root, dirs) for skill in skills])
    digests = tuple(digest for request in requests if request for digest in request.digests)
    items = tuple(item for request in requests if request for item in request.items)
    names_model = any(request and request.names_model for request in requests)
    return TrustRequest(root, digests, items, names_model) if digests else None
