"""The environment of a child: the project's tools, none of ours, no model key, and nothing that waits for a person."""

import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from zagent_lsp.config.places import repository_chain
from zagent_lsp.config.settings import ShellSettings
from zagent_lsp.process.system import SCRIPTS

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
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


def project_programs(cwd: Path) -> list[Path]:
    """The project's own program folders, from `cwd` up to the top of its repository."""
    names = (f".venv/{SCRIPTS}", f"venv/{SCRIPTS}", "node_modules/.bin")
    candidates = (os.path.join(folder, name) for folder in repository_chain(cwd) for name in names)
    return [Path(each) for each in candidates if os.path.isdir(each)]


def base_environment(environ: Mapping[str, str], hidden: Collection[str], kept: Collection[str] = ()) -> dict[str, str]:
    """For programs that we pick ourselves. Nothing of the project is on its PATH."""
    env = {name: value for name, value in environ.items() if name in kept or not (name in hidden or name in DROPPED)}
    own = os.path.realpath(sys.prefix) if sys.prefix != sys.base_prefix else None
    folders = [each for each in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(each)]
    folders = [each for each in folders if not own or os.path.realpath(os.path.dirname(each.rstrip("/\\"))) != own]
    if own and os.path.realpath(env.get("VIRTUAL_ENV", os.sep)) == own:
        del env["VIRTUAL_ENV"]
    return env | UNATTENDED | {"PATH": os.pathsep.join(folders) or os.defpath}


def project_environment(base: Mapping[str, str], cwd: Path, shell: ShellSettings, trusted: bool) -> dict[str, str]:
    """`trusted` if the user has allowed the command for this project.

    Their own hooks and servers run in every project, and a clone could bring its own `jq`.
    """
    programs = project_programs(cwd) if trusted else []
    env = {**base, "PATH": os.pathsep.join([*map(str, programs), base["PATH"]])}
    if venv := next((folder.parent for folder in programs if folder.name == SCRIPTS), None):
        env["VIRTUAL_ENV"] = str(venv)
        env.pop("PYTHONHOME", None)
    return env | shell.env
