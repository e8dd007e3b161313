"""The environment of a child: the project's tools, none of ours, no model key, and nothing that waits for a person."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from zagent_lsp.base.value import Value
from zagent_lsp.config.app_dirs import repository_chain
from zagent_lsp.config.settings import ShellSettings
from zagent_lsp.process.system import SCRIPTS, find_shell

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    # git keeps a message that it has prepared, as in `rebase --continue`, and gives up on an empty one.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "ZAGENT": "1",
}
DROPPED = frozenset({"CDPATH", "BASH_ENV", "ENV", "GLOBIGNORE", "BASHOPTS", "SHELLOPTS", "PWD", "OLDPWD"})
"""They would make a command mean something other than what was judged."""
SEARCH_PATHS = (
    "PATH LD_LIBRARY_PATH LD_PRELOAD DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_INSERT_LIBRARIES PYTHONPATH "
    "NODE_PATH RUBYLIB PERL5LIB"
).split()
INTERPRETER_OPTIONS = frozenset(
    "NODE_OPTIONS RUBYOPT PERL5OPT JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS".split()
)
"""Each can load a file of the project at start-up, as Yarn's `--require ./.pnp.cjs` does."""
CONFIG_PATHS = ("RIPGREP_CONFIG_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
"""Each names a file that can name a program."""
GIT_OVERRIDES = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "diff.submodule": "short",
    "safe.bareRepository": "explicit",
}
"""Given in the environment, they outrank every repository's config and reach the git that runs in a submodule."""


def project_programs(cwd: Path) -> list[Path]:
    """The project's own program folders, from `cwd` up to the top of its repository."""
    names = (f".venv/{SCRIPTS}", f"venv/{SCRIPTS}", "node_modules/.bin")
    candidates = (os.path.join(folder, name) for folder in repository_chain(cwd) for name in names)
    return [Path(folder) for folder in candidates if os.path.isdir(folder)]


def base_environment(environ: Mapping[str, str], hidden: Collection[str], kept: Collection[str] = ()) -> dict[str, str]:
    """The user's environment, without the `hidden` variables and our own virtual environment."""
    env = {name: value for name, value in environ.items() if name in kept or not (name in hidden or name in DROPPED)}
    own = os.path.realpath(sys.prefix) if sys.prefix != sys.base_prefix else None
    folders = [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    folders = [
        folder for folder in folders if not own or os.path.realpath(os.path.dirname(folder.rstrip("/\\"))) != own
    ]
    if own and os.path.realpath(env.get("VIRTUAL_ENV", os.sep)) == own:
        del env["VIRTUAL_ENV"]
    return env | UNATTENDED | {"PATH": os.pathsep.join(folders) or os.defpath}


class ShellContext(Value):
    """What decides the shell and the environment of one session's children."""

    base: Mapping[str, str]
    """From `base_environment`."""
    cwd: Path
    roots: Sequence[Path]
    home: Path
    settings: ShellSettings

    def program(self) -> str:
        return find_shell(self.settings.program, self._without_project_folders(self.base))

    def project_environment(self, trusted: bool = True) -> dict[str, str]:
        """For what the user has allowed. `trusted` if they allowed it for this project."""
        base = self.base if trusted else self._without_project_folders(self.base)
        return project_environment(base, self.cwd, self.settings, trusted)

    def system_environment(self) -> dict[str, str]:
        """For what runs without anyone's permission: our own git and rg, and commands on the read-only list."""
        env = self._without_project_folders({**self.base, **self.settings.env}) | {"GIT_ALLOW_PROTOCOL": "none"}
        env = {name: value for name, value in env.items() if name not in INTERPRETER_OPTIONS}
        count = env.get("GIT_CONFIG_COUNT", "")
        for number, (key, value) in enumerate(GIT_OVERRIDES.items(), int(count) if count.isdecimal() else 0):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            env["GIT_CONFIG_COUNT"] = str(number + 1)
        return env

    def _without_project_folders(self, environ: Mapping[str, str]) -> dict[str, str]:
        """An activated virtual environment or direnv puts them on a search path, and so does a relative entry.

        A workspace that holds the home folder is not a project.
        """
        home = self.home.resolve()
        tops = {self.cwd, repository_chain(self.cwd)[-1], *self.roots, *project_programs(self.cwd)}
        names = {name for top in tops if not home.is_relative_to(top.resolve()) for name in (top, top.resolve())}
        project = tuple(os.path.normcase(os.path.join(name, "")) for name in names)

        def is_outside(entry: str) -> bool:
            spellings = (os.path.normcase(os.path.join(name, "")) for name in (entry, os.path.realpath(entry)))
            return os.path.isabs(entry) and not any(name.startswith(project) for name in spellings)

        env = dict(environ)
        for variable in (*SEARCH_PATHS, *CONFIG_PATHS):
            if variable in env and (kept := list(filter(is_outside, env.pop(variable).split(os.pathsep)))):
                env[variable] = os.pathsep.join(kept)
        return {"PATH": os.defpath} | env


def project_environment(base: Mapping[str, str], cwd: Path, shell: ShellSettings, trusted: bool) -> dict[str, str]:
    """Adds `shell.env` to `base`, and the project's programs if the command is `trusted`: allowed for this project.

    The user's own hooks and servers are not. They run in every project, and a clone could bring its own `jq`.
    """
    programs = project_programs(cwd) if trusted else []
    env = dict(base)
    if venv := next((folder.parent for folder in programs if folder.name == SCRIPTS), None):
        env["VIRTUAL_ENV"] = str(venv)
        env.pop("PYTHONHOME", None)
    env |= shell.env
    return env | {"PATH": os.pathsep.join([*map(str, programs), env["PATH"]])}
