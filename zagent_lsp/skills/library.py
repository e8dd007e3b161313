"""Finds skill, command and agent files, in our folders and in those of other tools."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.base.decoding import plain_lines, read_text  # noqa: TID251 (`_load` asks the read policy first)
from zagent_lsp.base.errors import UserError, reason_of
from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.plugins import substitute
from zagent_lsp.config.settings import Configuration, Plugin, Problem
from zagent_lsp.ports.extension import AgentType
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.skills.expansion import expand
from zagent_lsp.skills.formats import Kind, Owner, Parsed, Skill, parse

MAX_FILE_BYTES = 256 << 10
MAX_FILES = 10_000
MAX_FOLDER_DEPTH = 3
KINDS: dict[str, Kind] = {"skills": "skill", "commands": "command", "agents": "agent"}


class SearchFolder(NamedTuple):
    folder: Path
    """A plugin may name a single file instead."""
    kind: Kind
    owner: Owner
    plugin: Plugin | None = None


class Found(NamedTuple):
    skills: dict[str, Skill]
    agents: dict[str, AgentType]
    problems: list[Problem]
    preloads: dict[str, tuple[str, tuple[str, ...]]]
    """For an agent that names `skills`, its file and those names."""

    def skills_by_alias(self) -> dict[str, Skill]:
        """Of two skills with one alias, the first has it. An alias never hides another skill's name."""
        skills = reversed(self.skills.values())
        return {alias: skill for skill in skills for alias in skill.aliases if alias not in self.skills}


def search_folders(root: Path, dirs: AppDirs, plugins: Sequence[Plugin] = ()) -> list[SearchFolder]:
    """Of two with one name, the first wins: the project's before the user's, ours before another tool's."""
    own = [*_folders_in([dirs.config, dirs.home / ".agents", dirs.claude], "user")]
    own.append(SearchFolder(dirs.home / ".zcode/agents", "both", "user"))
    tops = [folder / name for folder in _project_folders(root, dirs) for name in (".zagent", ".agents", ".claude")]
    project = [place for place in _folders_in(tops, "project") if all(place.folder != mine.folder for mine in own)]
    return [*project, *own, *(place for plugin in plugins for place in _plugin_folders(plugin))]


def _project_folders(root: Path, dirs: AppDirs) -> list[Path]:
    """A package in a monorepo also has the skills of the folders above it. A home under git is no project."""
    return [root, *(folder for folder in repository_chain(root)[1:] if not dirs.home.is_relative_to(folder))]


def _folders_in(tops: Sequence[Path], owner: Owner) -> Iterator[SearchFolder]:
    for top in tops:
        for name, kind in KINDS.items():
            if top.name != ".agents" or kind == "skill":
                yield SearchFolder(top / name, kind, owner)


def _plugin_folders(plugin: Plugin) -> Iterator[SearchFolder]:
    for kind, paths in zip(KINDS.values(), (plugin.skills, plugin.commands, plugin.agents), strict=True):
        yield from (SearchFolder(path, kind, "plugin", plugin) for path in paths)


def skill_folders(root: Path, dirs: AppDirs, plugins: Sequence[Plugin]) -> list[Path]:
    """Where the files that come with skills and plugins may be read without asking.

    The user's links are followed, and a project's are not.
    """
    places = [place for place in search_folders(root, dirs) if place.kind == "skill" and os.path.isdir(place.folder)]
    own = [place.folder for place in places if place.owner == "user"]
    links = (link for folder in own for link in folder.glob("*") if os.path.islink(link))
    linked = [link for link in links if os.path.isfile(link / "SKILL.md")]
    project = [place.folder for place in places if place.owner == "project" and place.folder.resolve() == place.folder]
    return [*own, *linked, *project, *(plugin.root for plugin in plugins)]


def check_text(path: Path, text: str, root: Path, dirs: AppDirs) -> Sequence[Problem] | None:
    """None if it is not one of these files."""
    for folder, kind, *_ in search_folders(root, dirs):
        named_so = path.name.lower() == "skill.md" if kind == "skill" else path.suffix == ".md"
        if named_so and path.is_relative_to(folder.resolve()):
            return parse(path, plain_lines(text).lstrip("\ufeff"), kind, "name").problems
    return None


class Library:
    """A project's skills, commands and agent types. A file is parsed again only when it has changed."""

    def __init__(self, root: Path, dirs: AppDirs, configuration: Callable[[], Configuration]) -> None:
        self.root, self.dirs, self._configuration = root, dirs, configuration
        self._folders = search_folders(root, dirs)
        self._top = repository_chain(root)[-1]
        self._parsed: dict[tuple[str, SearchFolder], tuple[Stamp, Parsed]] = {}

    async def load(self, kinds: Sequence[Kind], policy: ReadPolicy | None) -> Found:
        """`policy` is None only where nothing goes to a model."""
        configuration = self._configuration()
        places = [*self._folders, *(place for plugin in configuration.plugins for place in _plugin_folders(plugin))]
        present = [place for place in places if place.kind in kinds and os.path.exists(place.folder)]
        if not present:
            return Found({}, {}, [], {})
        found = await anyio.to_thread.run_sync(self._load, present, policy)
        _apply_overrides(found.skills, configuration.skill_overrides)
        if found.preloads and "skill" not in kinds and configuration.settings.features.skill:
            others = await self.load(("skill", "command", "both"), policy)
            self._preload(found, others.skills | others.skills_by_alias())
        return found

    async def agent_types(self, policy: ReadPolicy) -> tuple[Mapping[str, AgentType], Sequence[Problem]]:
        found = await self.load(("agent", "both"), policy)
        return found.agents, found.problems

    def _preload(self, found: Found, skills: Mapping[str, Skill]) -> None:
        """Adds to each agent's prompt the text of the skills that it names. Their rules do not come with it."""
        for name, (path, wanted) in found.preloads.items():
            texts = [found.agents[name].prompt]
            for skill_name in wanted:
                if (skill := skills.get(skill_name)) and skill.for_model:
                    text = expand(skill, "", skill.folders(self.root)).text
                    texts.append(f"The skill {skill.name}, from {skill.path.parent}:\n{text}")
                else:
                    found.problems.append(Problem(path, f"there is no skill `{skill_name}` to preload.", minor=True))
            found.agents[name] = replace(found.agents[name], prompt="\n\n".join(texts))

    def _load(self, present: Sequence[SearchFolder], policy: ReadPolicy | None) -> Found:
        found = Found({}, {}, [], {})
        for place in present:
            # The user's own links may lead anywhere. Those of a project or a plugin have to stay inside it.
            top = place.plugin.root if place.plugin else self._top
            for path, name in islice(_files_of(place), MAX_FILES):
                chosen = [Path(path) if place.owner == "user" else top]
                if policy and not (visibility := policy.visibility(Path(path), chosen=chosen)).shows_text:
                    minor = not visibility.shows_name
                    found.problems.append(Problem(path, f"not loaded: {visibility.reason}.", minor=minor))
                    continue
                known = self._parsed.get((path, place))
                if known is None or known[0] != stamp(path):
                    parsed = self._adopt(_read(Path(path), place.kind, name), place)
                    known = self._parsed[path, place] = (stamp(path), parsed)
                _add(found, known[1], path)
        return found

    def _adopt(self, parsed: Parsed, place: SearchFolder) -> Parsed:
        """Gives what was parsed its owner, and a plugin's name and variables."""
        skill, agent, plugin = parsed.skill and replace(parsed.skill, owner=place.owner), parsed.agent, place.plugin
        if plugin is None:
            return replace(parsed, skill=skill)
        if skill:
            aliases = (*(f"{plugin.name}:{alias}" for alias in skill.aliases), skill.name)
            skill = replace(skill, name=f"{plugin.name}:{skill.name}", aliases=aliases, variables=plugin.variables)
        if agent:
            prompt = substitute(agent.prompt, dict(plugin.variables) | {"CLAUDE_PROJECT_DIR": self.root.as_posix()})
            agent = replace(agent, name=f"{plugin.name}:{agent.name}", prompt=prompt)
        # The user did not write these files, so their faults are for `doctor` alone.
        problems = tuple(replace(problem, minor=True) for problem in parsed.problems)
        return Parsed(skill, agent, problems, parsed.preloads)


def _add(found: Found, parsed: Parsed, path: str) -> None:
    found.problems.extend(parsed.problems)
    if (agent := parsed.agent) and found.agents.setdefault(agent.name, agent) is agent and parsed.preloads:
        found.preloads[agent.name] = (path, parsed.preloads)
    if (skill := parsed.skill) is None:
        return
    first = found.skills.setdefault(skill.name, skill)
    if first.body == skill.body:
        return
    # Two folders whose files give the same `name` are two skills to Claude Code.
    if free := next((alias for alias in skill.aliases if alias not in (*found.skills, *first.aliases)), None):
        found.skills[free] = replace(skill, name=free, aliases=())
    else:
        found.problems.append(Problem(str(skill.path), f"not used: {first.path} has the same name.", minor=True))


def _apply_overrides(skills: dict[str, Skill], overrides: Mapping[str, str]) -> None:
    """They can only hide a skill, so a project needs no trust for them."""
    for name, skill in list(skills.items()) if overrides else ():
        states = {overrides.get(known) for known in (name, *skill.aliases) if skill.owner != "plugin"}
        if "off" in states:
            del skills[name]
        elif "user-invocable-only" in states:
            skills[name] = replace(skill, for_model=False)
        elif "name-only" in states:
            skills[name] = replace(skill, is_described=False)


def _files_of(place: SearchFolder) -> Iterator[tuple[str, str]]:
    """A plugin's path may be a file, or the folder of a single skill."""
    path = place.folder
    if place.plugin and os.path.isfile(path):
        return iter([(str(path), path.stem)])
    if place.plugin and place.kind == "skill" and os.path.isfile(path / "SKILL.md"):
        return iter([(str(path / "SKILL.md"), place.plugin.name if path == place.plugin.root else path.name)])
    return _files(str(path), place.kind, ())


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
        return Parsed(problems=(Problem(str(path), f"not loaded: {reason_of(error)}."),))
