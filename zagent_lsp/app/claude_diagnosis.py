"""What `doctor` says of instruction files, of plugins, and of the parts of a Claude Code set-up that are not used."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from zagent_lsp.api.results import Finding
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.text import list_names
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.identity import identity_of
from zagent_lsp.config.settings import Configuration, Problem
from zagent_lsp.context.instruction_files import Candidate, InstructionReader, candidates, glob_matcher
from zagent_lsp.ports.reads import ReadPolicy

MAX_NAMED_PLACES = 3
MAX_SEARCHED_FOLDERS = 5000
MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED_FILES = ("managed-settings.json", "managed-settings.d", "managed-mcp.json", "CLAUDE.md")
UNUSED_FOLDERS = {
    "output-styles": "output styles are not supported; set `output_style`.",
    "workflows": "workflows are not supported.",
    "agent-memory": "the memory of subagents is not supported.",
}


def problem_findings(topic: str, problems: Iterable[Problem]) -> list[Finding]:
    """Each fault has a line of its own. What is only unsupported is named once, with the files that have it."""
    findings, unsupported = [], defaultdict[str, list[Problem]](list)
    for problem in dict.fromkeys(problems):
        if problem.minor:
            unsupported[problem.message].append(problem)
        else:
            findings.append(Finding(topic, str(problem), "problem"))
    for first, *others in unsupported.values():
        places = list(dict.fromkeys(problem.source for problem in others if problem.source != first.source))
        hint = f"Also in {list_names(places, MAX_NAMED_PLACES)}." if places else ""
        findings.append(Finding(topic, str(first), "note", hint))
    return findings


def claude_findings(
    configuration: Configuration, policy: ReadPolicy, root: Path, cwd: Path, dirs: AppDirs, environ: Mapping[str, str]
) -> Iterator[Finding]:
    yield from _instructions(InstructionReader(dirs, policy, configuration.instruction_excludes), cwd)
    yield from (Finding("plugins", f"{plugin.id}  from {plugin.root}") for plugin in configuration.plugins)
    unused = (Problem(str(path), message, minor=True) for path, message in _unused(root, dirs) if os.path.exists(path))
    yield from problem_findings("claude", unused)
    if environ.get("CLAUDE_ENV_FILE"):
        yield Finding("claude", "CLAUDE_ENV_FILE is set, but only what SessionStart hooks write is used.", "note")


def _instructions(reader: InstructionReader, cwd: Path) -> Iterator[Finding]:
    def applies(rule: Candidate, patterns: Sequence[str]) -> bool:
        glob_matcher(patterns)
        return True

    for file in candidates(reader.dirs, cwd, [real_path(cwd)], ()):
        if loaded := reader.read(file, applies):
            yield Finding("context", f"{file.path}  for {', '.join(loaded.patterns) or 'every session'}")
    yield from (Finding("context", problem, "problem") for problem in dict.fromkeys(reader.problems))


def _unused(root: Path, dirs: AppDirs) -> Iterator[tuple[Path, str]]:
    """The places where Claude Code looks and we do not. They need not exist."""
    managed = Path(MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
    yield from ((managed / name, "an organisation's managed files are not read.") for name in MANAGED_FILES)
    for top in (dirs.claude, root / ".claude"):
        yield from ((top / name, message) for name, message in UNUSED_FOLDERS.items())
        for manifest in sorted(top.glob("skills/*/.claude-plugin/plugin.json")):
            yield manifest, "a plugin in a skills folder gives only its skills. Install it to get the rest."
    key = re.sub(r"[^A-Za-z0-9]", "-", str(identity_of(repository_chain(root)[-1])))
    memory = dirs.claude / "projects" / key / "memory/MEMORY.md"
    yield memory, "Claude Code's own memory is not read. Copy its files to our memory folder."
    for folder, folders, _ in islice(os.walk(root), MAX_SEARCHED_FOLDERS):
        if ".claude" in folders and Path(folder) != root:
            for kind in ("skills", "commands", "agents"):
                yield Path(folder, ".claude", kind), "skills, commands and agents in a subfolder are not loaded."
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
