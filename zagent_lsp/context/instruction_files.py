"""Finds and reads instruction files: AGENTS.md, CLAUDE.md, the rules in `.claude/rules`, and what they import.

A project's files can import only what lies in the project. Every file passes the read policy.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base import frontmatter
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.identity import is_other_worktree
from zagent_lsp.config.settings import Exclusion
from zagent_lsp.ports.reads import ReadPolicy

CLAUDE_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
NAMES = ("AGENTS.md", *CLAUDE_NAMES)
RULES_FOLDER = ".claude/rules"
MAX_IMPORT_DEPTH = 4
MAX_FILES = 500
MAX_FILE_BYTES = 1 << 20
MAX_RULE_FOLDERS = 200
MAX_GLOB_ALTERNATIVES = 1000
CODE = re.compile(r"^(```|~~~).*?(^\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
CODE_OR_COMMENT = re.compile(r"^(```|~~~).*?(?:^\1|\Z)|^ {0,3}(<!--).*?(?:(-->)[ \t]*\n?|\Z)", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"(?<!\S)@([\w~./][^\s]{0,500})")
GLOB_SEPARATOR = re.compile(r",(?![^{}]*\})")


class Candidate(NamedTuple):
    """A file that is loaded if it exists."""

    path: Path
    folder: Path
    """The folder that it is about, which a rule's `paths` are relative to."""
    within: tuple[Path, ...] | None
    """Where it and its imports have to lie. None for the user's own files."""
    is_rule: bool = False


class Loaded(NamedTuple):
    file: Candidate
    text: str
    patterns: tuple[str, ...]
    """The `paths` of a rule that has some."""


def imported_names(text: str) -> list[str]:
    """The `@path` references outside code."""
    return [name.rstrip(".,;:!?)") for name in IMPORT.findall(CODE.sub("", text))]


def candidates(dirs: AppDirs, cwd: Path, roots: Sequence[Path], touched: Collection[Path]) -> Iterator[Candidate]:
    """From the widest to the narrowest. `roots` and `touched` are real paths."""
    chain = repository_chain(cwd)[::-1]
    top, project = chain[0], (chain[0], *roots)
    yield from (Candidate(path, top, None) for path in (dirs.config / "AGENTS.md", dirs.claude / "CLAUDE.md"))
    # The user's rules name paths in whatever project is open.
    yield from (Candidate(path, top, None, is_rule=True) for path in _rule_files(dirs.claude / "rules"))
    for folder in reversed(top.parents):
        found = _files_in(folder, CLAUDE_NAMES, (*project, folder))
        files = [file for file in found if not file.path.is_relative_to(dirs.claude)]
        # A worktree that lies inside the main checkout has its own copy of those files.
        if files and not is_other_worktree(folder, cwd):
            yield from (file for file in files if _is_owned_by_user(file.path))
    for folder in dict.fromkeys([*chain, *roots, *touched]):
        yield from _files_in(folder, NAMES, project)


def has_instructions(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (*NAMES, RULES_FOLDER))


def glob_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A pattern for a folder covers what is in it. Raises `UserError`."""
    from wcmatch import glob

    for pattern in patterns:
        # With more, its regex would backtrack for too long.
        if pattern.count("*") > 12 or any(len(re.findall(r"\*+", part)) > 4 for part in pattern.split("/")):
            raise UserError(f"the pattern {pattern[:200]} has too many stars")
    names = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.FORCEUNIX
    try:
        return glob.compile(
            [*names, *(f"{name}/**" for name in names)], flags=flags, limit=2 * MAX_GLOB_ALTERNATIVES
        ).match
    except Exception as error:  # Its error for too many alternatives has no public name.
        raise UserError(f"its patterns cannot be used ({error})") from None


@dataclass
class InstructionReader:
    """One pass over the files. It blocks. A file that is named twice is read once."""

    dirs: AppDirs
    policy: ReadPolicy
    excludes: Sequence[Exclusion]
    problems: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)

    def read(self, file: Candidate, applies: Callable[[Candidate, Sequence[str]], bool]) -> Loaded | None:
        """`applies` is asked about a rule that has `paths`, before its imports are read."""
        try:
            if self._is_excluded(file) or (text := self._text(file.path, file)) is None:
                return None
            patterns: tuple[str, ...] = ()
            if file.is_rule:
                text, patterns = _parse_rule(text)
            if patterns and not applies(file, patterns):
                self._seen.discard(os.path.realpath(file.path))
                return None
        except (OSError, ValueError, UserError) as error:
            self.problems.append(f"The instructions in {file.path} are not loaded: {error}")
            return None
        whole = "\n\n".join(self._with_imports(text, file.path, file, 0))
        return Loaded(file, whole, patterns) if whole else None

    def _with_imports(self, text: str, path: Path, file: Candidate, depth: int) -> Iterator[str]:
        if text:
            yield f"Imported from {path.name}:\n{text}" if depth else text
        for name in imported_names(text) if depth < MAX_IMPORT_DEPTH else ():
            target = self.dirs.home / name[2:] if name.startswith("~/") else path.parent / name
            try:
                if (imported := self._text(target, file)) is not None:
                    yield from self._with_imports(imported, target, file, depth + 1)
            except (OSError, ValueError, UserError) as error:
                self.problems.append(f"The instructions in {target} are not loaded: {error}")

    def _text(self, path: Path, file: Candidate) -> str | None:
        if not os.path.isfile(path) or (real := os.path.realpath(path)) in self._seen:
            return None
        if len(self._seen) >= MAX_FILES:
            self.problems.append(f"Only the first {MAX_FILES} instruction files are loaded.")
            return None
        self._seen.add(real)
        text = self.policy.read_text(path, MAX_FILE_BYTES, chosen=file.within or [path])
        if file.is_rule or path.name.startswith("CLAUDE."):
            # In Claude Code's files, a comment on lines of its own is a note for people.
            text = CODE_OR_COMMENT.sub(lambda found: "" if found[3] else found[0], text)
        return text.strip()

    def _is_excluded(self, file: Candidate) -> bool:
        patterns = [rule.pattern for rule in self.excludes if file.within or not rule.in_project]
        if not patterns or file.path.name == "AGENTS.md":
            return False
        try:
            matches = glob_matcher([pattern.replace("\\", "/").lstrip("/") for pattern in patterns])
        except UserError as error:
            self.problems.append(f"`claudeMdExcludes` is ignored: {error}")
            return False
        return any(matches(Path(name).as_posix().lstrip("/")) for name in (file.path, os.path.realpath(file.path)))


def _parse_rule(text: str) -> tuple[str, tuple[str, ...]]:
    """Its body and its `paths`, which may be a list or one line with commas."""
    document = frontmatter.parse(text + "\n")
    value = document.fields.get("paths", "")
    if isinstance(value, str):
        line = document.word("paths")
        value = GLOB_SEPARATOR.split(line[1:-1] if line.startswith("[") and line.endswith("]") else line)
    patterns = (re.split(r"\s#", pattern)[0].strip().strip("\"'").removeprefix("/") for pattern in value)
    return document.body, tuple(filter(None, patterns))


def _files_in(folder: Path, names: Sequence[str], within: tuple[Path, ...]) -> Iterator[Candidate]:
    yield from (Candidate(folder / name, folder, within) for name in names if os.path.isfile(folder / name))
    yield from (Candidate(path, folder, within, is_rule=True) for path in _rule_files(folder / RULES_FOLDER))


def _rule_files(top: Path) -> Iterator[Path]:
    """Links are followed, each to its target once."""
    if not os.path.isdir(top):
        return
    visited = {os.path.realpath(top)}
    for folder, folders, names in islice(os.walk(top, followlinks=True), MAX_RULE_FOLDERS):
        targets = {os.path.realpath(os.path.join(folder, name)): name for name in folders if not name.startswith(".")}
        folders[:] = sorted(name for target, name in targets.items() if target not in visited)
        visited.update(targets)
        yield from (Path(folder, name) for name in sorted(names) if name.lower().endswith(".md") and name[0] != ".")


def _is_owned_by_user(path: Path) -> bool:
    """Or by the administrator. Above a project lie folders such as /tmp, in which anyone can leave a file."""
    if hasattr(os, "getuid"):
        with suppress(OSError):
            return os.lstat(path).st_uid in (0, os.getuid())
        return False
    return True
