"""Finds skill, command and agent files, in our folders and in those of other tools."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from zagent_lsp.base.decoding import plain_lines, read_text  # noqa: TID251 (`_load` asks the read policy first)
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.settings import Problem
from zagent_lsp.ports.extension import AgentType
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.skills.formats import Kind, Parsed, Skill, parse

MAX_FILE_BYTES = 256 << 10
MAX_FILES = 10_000
MAX_FOLDER_DEPTH = 3
KINDS: dict[str, Kind] = {"skills": "skill", "commands": "command", "agents": "agent"}


class SearchFolder(NamedTuple):
    folder: Path
    kind: Kind


class Found(NamedTuple):
    skills: dict[str, Skill]
    agents: dict[str, AgentType]
    problems: list[Problem]


def search_folders(root: Path | None, dirs: AppDirs) -> list[SearchFolder]:
    """Of two with one name, the first wins: the project's before the user's, ours before another tool's."""
    project = [root / ".zagent", root / ".agents", root / ".claude"] if root else []
    owners = [*project, dirs.config, dirs.home / ".agents", dirs.home / ".claude"]
    found = [
        SearchFolder(owner / name, kind)
        for owner in owners
        for name, kind in KINDS.items()
        if owner.name != ".agents" or kind == "skill"
    ]
    return list(dict.fromkeys([*found, SearchFolder(dirs.home / ".zcode/agents", "both")]))


def skill_folders(root: Path, dirs: AppDirs) -> list[Path]:
    """Where a skill's bundled files may be read without asking.

    The user's links are followed, and a project's are not.
    """
    own = [
        place.folder for place in search_folders(None, dirs) if place.kind == "skill" and os.path.isdir(place.folder)
    ]
    linked = [
        link
        for folder in own
        for link in folder.glob("*")
        if os.path.islink(link) and os.path.isfile(link / "SKILL.md")
    ]
    project = [
        place.folder for place in search_folders(root, dirs) if place.kind == "skill" and os.path.isdir(place.folder)
    ]
    return own + linked + [folder for folder in project if folder.resolve() == folder]


def check_text(path: Path, text: str, root: Path, dirs: AppDirs) -> Sequence[Problem] | None:
    """None if it is not one of these files."""
    for folder, kind in search_folders(root, dirs):
        named_so = path.name.lower() == "skill.md" if kind == "skill" else path.suffix == ".md"
        if named_so and path.is_relative_to(folder.resolve()):
            return parse(path, plain_lines(text).lstrip("\ufeff"), kind, "name").problems
    return None


class Library:
    """A project's skills, commands and agent types. A file is parsed again only when it has changed."""

    def __init__(self, root: Path, dirs: AppDirs) -> None:
        self._folders = search_folders(root, dirs)
        self._users_folders = search_folders(None, dirs)
        self._top = repository_chain(root)[-1]
        self._parsed: dict[str, tuple[Stamp, Parsed]] = {}

    async def load(self, kinds: Sequence[Kind], policy: ReadPolicy | None) -> Found:
        """`policy` is None only where nothing goes to a model."""
        present = [place for place in self._folders if place.kind in kinds and os.path.isdir(place.folder)]
        return await anyio.to_thread.run_sync(self._load, present, policy) if present else Found({}, {}, [])

    def _load(self, present: Sequence[SearchFolder], policy: ReadPolicy | None) -> Found:
        found = Found({}, {}, [])
        for place in present:
            kind, is_users = place.kind, place in self._users_folders
            for path, name in islice(_files(str(place.folder), kind, ()), MAX_FILES):
                # The user's own links may lead anywhere. A project's have to stay in its repository.
                chosen = [Path(path) if is_users else self._top]
                if policy and not (visibility := policy.visibility(Path(path), chosen=chosen)).shows_text:
                    found.problems.append(
                        Problem(path, f"not loaded: {visibility.reason}.", minor=not visibility.shows_name)
                    )
                    continue
                known = self._parsed.get(path)
                if known is None or known[0] != stamp(path):
                    known = self._parsed[path] = (stamp(path), _read(Path(path), kind, name))
                parsed = known[1]
                found.problems.extend(parsed.problems)
                if parsed.agent:
                    found.agents.setdefault(parsed.agent.name, parsed.agent)
                if skill := parsed.skill:
                    first = found.skills.setdefault(skill.name, skill)
                    if first.body != skill.body:
                        found.problems.append(Problem(path, f"not used: {first.path} has the same name.", minor=True))
        return found


def _files(folder: str, kind: Kind, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each file, with the name that it has if it gives none."""
    with suppress(OSError):
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
        entries.sort(key=lambda entry: entry.name)
        own = next((entry for entry in entries if entry.name.lower() == "skill.md"), None)
        if own and above and kind == "skill":
            yield own.path, above[-1]
            return
        for entry in entries:
            stem, suffix = os.path.splitext(entry.name)
            if entry.is_dir() and len(above) < MAX_FOLDER_DEPTH and entry.name != "node_modules":
                yield from _files(entry.path, kind, (*above, entry.name))
            elif suffix.lower() == ".md" and stem.upper() != "README" and not (kind == "skill" and above):
                yield entry.path, ":".join((*above, stem)) if kind == "command" else stem


def _read(path: Path, kind: Kind, name: str) -> Parsed:
    try:
        # A repository could link a skill to a key, whose first line would then be sent as its description.
        if path.is_symlink() and path.resolve().suffix.lower() != ".md":
            raise UserError("it is a link to something that is not Markdown")
        loose = kind == "skill" and path.name.lower() != "skill.md"
        return parse(path, read_text(path, MAX_FILE_BYTES), "command" if loose else kind, name)
    except (OSError, UserError, RuntimeError) as error:
        return Parsed(problems=(Problem(str(path), f"not loaded: {getattr(error, 'strerror', None) or error}."),))
