"""What `doctor` finds. It starts nothing that is not trusted, and shows no key."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anyio.to_thread
import msgspec

from zagent_lsp.api.results import Finding
from zagent_lsp.app.claude_diagnosis import claude_findings, problem_findings
from zagent_lsp.app.model_diagnosis import diagnose_models
from zagent_lsp.app.project import Project
from zagent_lsp.app.project_trust import awaiting_trust
from zagent_lsp.app.services import Services
from zagent_lsp.app.snapshot_diagnosis import diagnose_snapshots
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.settings import Configuration, Settings
from zagent_lsp.mcp.pool import diagnose_servers
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.system import find_program

SECRET_TABLES = ("headers", "env", "extra_body", "proxy", "base_url")
TOKENIZER_SECONDS = 20


async def diagnose(services: Services, cwd: Path, *, live: bool) -> AsyncIterator[Finding]:
    project = services.project(cwd)
    configuration = services.configuration(project)
    settings = configuration.settings
    for finding in _settings(services, configuration, cwd):
        yield finding
    untrusted = await awaiting_trust(project.root, services.dirs, configuration)
    for item in untrusted.items if untrusted else ():
        yield Finding("trust", f"not in use: {item}", "note", "`zagent-lsp trust` trusts it.")
    async for finding in diagnose_models(services.providers, settings, live=live):
        yield finding
    yield await _tokenizer(services)
    for finding in (
        *await _programs(services, settings, cwd),
        *await _extensions(services, project, configuration, cwd),
        *await diagnose_snapshots(services),
    ):
        yield finding


def _settings(services: Services, configuration: Configuration, cwd: Path) -> Iterator[Finding]:
    values = dict(_flattened(msgspec.to_builtins(configuration.settings), ""))
    for key, source in configuration.origins.items():
        yield Finding("settings", f"{key} = {_shown(key, values.get(key))}  from {source}")
    if not configuration.origins:
        yield Finding("settings", f"all defaults; yours go in {services.dirs.config / 'config.toml'}")
    grants = Grants(services.dirs, cwd)
    policy = PermissionPolicy(
        configuration,
        cwd=cwd,
        roots=(),
        dirs=services.dirs,
        grants=grants,
        environ=services.environment(configuration.settings),
    )
    yield from problem_findings("settings", [*configuration.problems, *policy.problems])
    for rule in configuration.rules:
        if not rule.stands_for:
            yield Finding("rules", f"{rule.effect} {rule.text}  from {rule.source}")
    yield from (Finding("rules", f"allow {rule}  from {path}") for rule, path in grants.stored())
    yield from (
        Finding("hooks", f"{hook.event} {hook.command}  from {hook.source}")
        for hook in configuration.hooks
        if not hook.broken
    )
    yield from claude_findings(
        configuration, policy.reads, services.project(cwd).root, cwd, services.dirs, services.environ
    )


def _shown(key: str, value: object) -> str:
    key_in_place_of_name = key.endswith("api_key_env") and not str(value).isidentifier()
    if key_in_place_of_name or any(part in SECRET_TABLES for part in key.split(".")):
        return "(hidden)"
    return msgspec.json.encode(value).decode()


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path[1:], value
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from _flattened(item, f"{path}.{key}")


async def _tokenizer(services: Services) -> Finding:
    tokenizer = services.tokenizer
    tokenizer.start_loading()
    await anyio.to_thread.run_sync(tokenizer.wait, TOKENIZER_SECONDS)
    if tokenizer.exact:
        return Finding("tokenizer", f"tiktoken, from {tokenizer.folder}")
    return Finding("tokenizer", f"counting by a rule of thumb: {tokenizer.failure or 'the download is slow'}", "note")


async def _programs(services: Services, settings: Settings, cwd: Path) -> list[Finding]:
    shell = ShellContext(services.environment(settings), cwd, (), services.dirs.home, settings.shell)
    environment = shell.system_environment()
    try:
        findings = [Finding("shell", shell.program())]
    except UserError as error:
        findings = [Finding("shell", str(error), "problem")]
    ripgrep = find_program("rg", environment)
    if ripgrep:
        findings.append(Finding("search", ripgrep))
    else:
        findings.append(Finding("search", "no ripgrep, so Grep is slower", "note", "Install ripgrep."))
    await services.sandbox.probe(environment)
    return [*findings, _sandbox(services, settings)]


def _sandbox(services: Services, settings: Settings) -> Finding:
    failure = services.sandbox.failure
    if not settings.sandbox.enabled:
        return Finding("sandbox", f"off; {failure or 'sandbox.enabled turns it on'}")
    if failure:
        return Finding("sandbox", f"on, but cannot start: {failure}", "problem", "Until it can, every command asks.")
    return Finding("sandbox", "on")


async def _extensions(services: Services, project: Project, configuration: Configuration, cwd: Path) -> list[Finding]:
    features, findings = configuration.settings.features, []
    if features.skill:
        found = await project.library.load(("skill", "command", "both"), None)
        findings += [Finding("skills", ", ".join(found.skills) or "none"), *problem_findings("skills", found.problems)]
    if features.subagent:
        found = await project.library.load(("agent", "both"), None)
        findings += [
            Finding("agents", ", ".join(["general", "explore", *found.agents])),
            *problem_findings("agents", found.problems),
        ]
    for scope, folder in project.memory.items() if features.memory else ():
        findings.append(Finding("memory", f"{scope}: {folder.count()} in {folder.path}"))
        findings += (Finding("memory", problem, "problem") for problem in folder.problems.values())
    if features.mcp:
        environment = partial(services.server_environment, configuration.settings, cwd)
        servers = await diagnose_servers(services.mcp_servers, configuration.mcp_servers, project.root, environment)
        findings += servers or [Finding("mcp", "no servers in use")]
    return findings + [Finding(name, "off") for name, on in msgspec.structs.asdict(features).items() if not on]
