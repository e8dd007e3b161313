"""Our own git calls, and whether looking at a repository could run a program that the repository chose.

A clone brings no config, but an unpacked archive can. All of this blocks: call it in a thread.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from zagent_lsp.process.repository import git_folder
from zagent_lsp.process.system import find_program

TIMEOUT_SECONDS = 5
MAX_SUBMODULES = 200
PROGRAM_KEY = re.compile(
    r"core\.(fsmonitor|alternaterefscommand)|filter\..*\.(clean|smudge|process)|diff\.(external|.*\.(command|textconv))|"
    r"merge\..*\.driver|gpg\.(.*\.)?(program|defaultkeycommand)|hook\..*|lfs\.(extension|customtransfer)\..*|"
    r"remote\..*\.(promisor|partialclonefilter)|extensions\.partialclone",
    re.DOTALL,
)
"""Settings that make a read-only command start a program. A partial clone does so to fetch what it lacks."""
HARMLESS_SETTINGS = frozenset(
    {
        ("core.fsmonitor", "true"),
        ("core.fsmonitor", "false"),
        ("filter.lfs.clean", "git-lfs clean -- %f"),
        ("filter.lfs.smudge", "git-lfs smudge -- %f"),
        ("filter.lfs.process", "git-lfs filter-process"),
    }
)
USER_SCOPES = frozenset({"system", "global", "command", "unknown"})
"""Apple's git reports its built-in config as `unknown`."""
GITLINK = re.compile(r"\x00160000 \w+ \d\t([^\x00]+)")

Setting = tuple[str, str, str]
"""Scope, key and value."""


class GitError(Exception):
    """git failed, or did not answer in time."""


def run_git(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], *, stdin: str = "", ok: Sequence[int] = (0,)
) -> str:
    """`env` is a `system_environment`. Raises `GitError`."""
    return os.fsdecode(git_output(arguments, folder, env, stdin=stdin, ok=ok))


def git_output(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], *, stdin: str = "", ok: Sequence[int] = (0,)
) -> bytes:
    """For the contents of files, which Windows cannot decode as it does their names."""
    if (program := find_program("git", env)) is None:
        raise GitError("git is not installed")
    try:
        finished = subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=env,
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitError(str(error)) from None
    if finished.returncode not in ok:
        raise GitError(finished.stderr.decode(errors="replace").strip())
    return finished.stdout


def config_runs_programs(folder: Path, env: Mapping[str, str]) -> bool:
    """The check for a call that has `system_environment`, which turns hooks off, and that ignores submodules."""
    try:
        return _is_bare(folder) or _names_programs(_settings(folder, env), folder, env)
    except GitError:
        return True


def runs_programs(folder: Path, env: Mapping[str, str]) -> bool:
    """The check for any read-only command: the config and hooks of the repository and of all that it nests."""
    if git_folder(folder) is None:
        return False
    pending = [folder]
    try:
        for _ in range(MAX_SUBMODULES):
            folder = pending.pop()
            settings = _settings(folder, env)
            if _is_bare(folder) or _names_programs(settings, folder, env):
                return True
            top = _location("--show-toplevel", folder, env)
            if any((hooks / "post-index-change").exists() for hooks in _hook_folders(settings, top, env)):
                return True
            pending += _nested_repositories(top, env)
            if not pending:
                return False
    except (GitError, OSError):
        pass
    return True


def _is_bare(folder: Path) -> bool:
    """A bare repository in a subfolder survives a clone, config and all."""
    found = git_folder(folder)
    return found is not None and found.name != ".git"


def _settings(folder: Path, env: Mapping[str, str]) -> list[Setting]:
    """git reads the config itself, so its includes and its syntax cannot be misread. That runs no program."""
    fields = run_git(["config", "--list", "--show-scope", "-z"], folder, env).split("\0")
    entries = ((scope, *entry.partition("\n")) for scope, entry in zip(fields[::2], fields[1::2], strict=False))
    return [(scope, key, value) for scope, key, _, value in entries]


def _names_programs(settings: Sequence[Setting], folder: Path, env: Mapping[str, str]) -> bool:
    for scope, key, value in settings:
        if scope in USER_SCOPES or (key, value) in HARMLESS_SETTINGS:
            continue
        # The second would run git in any nested repository that history names.
        if PROGRAM_KEY.fullmatch(key) or (key, value) == ("diff.submodule", "diff"):
            return True
        # A submodule names its own folder here. Any other folder would be read in place of the one that was judged.
        if key == "core.worktree" and _location("--show-toplevel", folder, env) / ".git" != git_folder(
            folder.resolve()
        ):
            return True
    return False


def _hook_folders(settings: Sequence[Setting], top: Path, env: Mapping[str, str]) -> Iterator[Path]:
    yield _location("--git-common-dir", top, env) / "hooks"
    for scope, key, value in settings:
        if key == "core.hookspath" and scope != "command":
            yield Path(env.get("HOME", ""), value[2:]) if value.startswith("~/") else top / os.path.expanduser(value)


def _nested_repositories(top: Path, env: Mapping[str, str]) -> list[Path]:
    """Those in the index, whether or not `.gitmodules` lists them. `git status` and `git diff` run git in each."""
    names = GITLINK.findall("\0" + run_git(["ls-files", "--stage", "-z"], top, env))
    return [top / name for name in names if os.path.lexists(top / name / ".git")]


def _location(option: str, folder: Path, env: Mapping[str, str]) -> Path:
    return folder / run_git(["rev-parse", option], folder, env).removesuffix("\n")
