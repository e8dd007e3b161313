"""The bubblewrap sandbox: only the workspace can be written, and neither the network nor the host's sockets reached."""

import os
import shutil
import stat
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.settings import SandboxSettings
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.mounts import GuardedPaths, Mounts
from zagent_lsp.process.repository import Repository, find_repository
from zagent_lsp.process.run import capture
from zagent_lsp.process.sandbox_git import CONTROL_FILES, adapt_repositories, git_folders, untracked_outside
from zagent_lsp.process.system import DETACHED, find_program

ISOLATED = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/")
FRESH = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run", "--tmpfs", "/var/tmp")
MAX_ARGUMENTS = 9000
"""bubblewrap's own limit."""
RESERVED_NAMES = (".zagent", ".claude", ".agents", ".mcp.json", ".vscode", ".helix", ".zed")
"""They cannot be created at the top of the workspace. Only what exists can be read-only, so each gets a placeholder."""
CACHES = {"npm_config_cache": ".npm", "UV_CACHE_DIR": ".cache/uv", "GOCACHE": ".cache/go-build"}
"""Tools that fail on a read-only cache, each with its variable and its usual place in the home folder."""
CLEAN_UP_IF_KILLED = """
read -r done && exit
sleep 0.3
rm -rf -- "$1"
shift
for path; do
  case $path in
    */commondir) rm -f -- "$path" ;;
    */info/exclude) [ -s "$path" ] || rm -f -- "$path" ;;
    *) rmdir -- "$path" ;;
  esac
done
"""


class Sandbox:
    """Builds the command lines. One serves all sessions, which share its placeholders."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.failure: str | None = "it has not been tried yet"
        """Why it cannot start; None if it can."""
        self._program = ""
        self._placeholders: Counter[Path] = Counter()
        self._lock = threading.Lock()

    async def probe(self, env: Mapping[str, str]) -> None:
        """Looks for bubblewrap on the PATH of `env`, and tries it."""
        if self.failure is None:
            return
        program = find_program("bwrap", env) if sys.platform == "linux" else None
        if program is None:
            self.failure = "it needs Linux and bubblewrap (`apt install bubblewrap`)"
            return
        try:
            tried = await capture(
                [program, *ISOLATED, *FRESH, "true"], cwd=Path("/"), env={"PATH": os.defpath}, timeout=10
            )
        except OSError as error:
            self.failure = str(error)
            return
        self._program = program
        self.failure = None if tried.exit_code == 0 else tried.stderr.strip() or "bubblewrap failed"

    @contextmanager
    def confine(
        self, context: ShellContext, settings: SandboxSettings, guarded: GuardedPaths, cwd: Path
    ) -> Iterator[list[str]]:
        """Yields the start of a command line, to which the command is added. Entering and leaving both block."""
        roots = [root.resolve() for root in (context.cwd, *context.roots)]
        repositories = set(filter(None, map(find_repository, {*roots, *guarded.repositories})))
        mounts = _open_workspace(context, settings, roots, repositories)
        mounts.protect(guarded.denied_edits | guarded.autorun)
        git_dirs = [folder for folder in git_folders(repositories) if mounts.access(folder) == "writable"]
        reserved = [root / name for root in roots for name in RESERVED_NAMES if mounts.access(root) == "writable"]
        common_dirs = [folder for folder in git_dirs if (folder / "objects").is_dir()]
        # The sandbox's own list of ignored files needs a file to be mounted on.
        in_git = [folder / name for folder in common_dirs for name in ("hooks", "info", "info/exclude")]
        in_git = [path for path in in_git if mounts.access(real_path(path)) == "writable"]
        # This file would send git to another config. A placeholder would break git, so it is removed afterwards.
        redirects = [folder / "commondir" for folder in git_dirs if not os.path.lexists(folder / "commondir")]
        with self._temporary_files([*reserved, *in_git], redirects) as scratch:
            mounts.protect([*reserved, *(folder / name for folder in git_dirs for name in CONTROL_FILES)])
            mounts.protect(path for repository in repositories if (path := repository.top / ".git").is_file())
            mounts.pin([*git_dirs, *guarded.repositories, *guarded.pinned])
            hidden = set(mounts.hide([*guarded.hidden, *_sockets()]))
            autorun = {path.resolve() for path in (*reserved, *guarded.autorun) if os.path.exists(path)} - hidden
            env = context.system_environment()
            read_only = [path for path in autorun if any(map(path.is_relative_to, roots))]
            read_only += untracked_outside(mounts, repositories, env)
            adapt_repositories(mounts, hidden, read_only, scratch, env)
            argv = [self._program, *ISOLATED, *FRESH, *mounts.arguments(), *self._variables(mounts, context.home)]
            if settings.network:
                resolver = os.path.realpath("/etc/resolv.conf")
                argv += ["--share-net", "--ro-bind-try", resolver, resolver]
            if len(argv) > MAX_ARGUMENTS:
                raise UserError("The sandbox has too many files to hide or protect. Let the deny rules name folders.")
            yield [*argv, "--chdir", str(cwd.resolve()), "--"]

    def _variables(self, mounts: Mounts, home: Path) -> Iterator[str]:
        yield from ("--setenv", "TMPDIR", "/tmp")
        for variable, usual in CACHES.items():
            if mounts.access((home / self._environ.get(variable, usual)).resolve()) != "writable":
                yield from ("--setenv", variable, f"/tmp/{usual}")

    @contextmanager
    def _temporary_files(self, wanted: Sequence[Path], redirects: Sequence[Path]) -> Iterator[Path]:
        """Makes an empty placeholder wherever one of `wanted` is missing, and yields a scratch folder."""
        scratch = Path("/tmp", new_id("zagent-sandbox"))
        with self._lock:
            held = [path for path in dict.fromkeys(wanted) if path in self._placeholders or not os.path.lexists(path)]
            cleaner = _start_cleaner([scratch, *reversed(held), *redirects])
            self._placeholders.update(held)
            for path in held:
                with suppress(OSError):
                    if path.name == "exclude":
                        path.touch(exist_ok=False)
                    else:
                        path.mkdir()
        try:
            scratch.mkdir(0o700)
            yield scratch
        finally:
            self._release(held)
            for path in redirects:
                with suppress(OSError):
                    path.unlink()
            shutil.rmtree(scratch, ignore_errors=True)
            cleaner.communicate(b"done\n")

    def _release(self, held: Sequence[Path]) -> None:
        with self._lock:
            self._placeholders -= Counter(held)
            for path in reversed(held):
                if path not in self._placeholders:
                    _remove_if_empty(path)


def _open_workspace(
    context: ShellContext, settings: SandboxSettings, roots: Sequence[Path], repositories: set[Repository]
) -> Mounts:
    """A worktree, a submodule or a subfolder needs its repository's git folder too, which lies outside it."""
    mounts, home = Mounts(), context.home.resolve()
    extra = [
        home / name[2:] if name == "~" or name.startswith("~/") else context.cwd / name for name in settings.writable
    ]
    mounts.allow_writing([*roots, *extra])
    mounts.show([home])
    for repository in repositories:
        holds_a_root = any(root.is_relative_to(repository.top) for root in roots)
        if holds_a_root and not home.is_relative_to(repository.top) and repository.owns_git_dir():
            mounts.show([repository.top])
            mounts.allow_writing([repository.common_dir])
    return mounts


def _remove_if_empty(placeholder: Path) -> None:
    """What the user has put there meanwhile stays."""
    with suppress(OSError):
        if placeholder.is_dir():
            placeholder.rmdir()
        elif placeholder.name == "exclude" and placeholder.stat().st_size == 0:
            placeholder.unlink()


def _start_cleaner(paths: Sequence[Path]) -> "subprocess.Popen[bytes]":
    """A process that outlives us. Its input closes when we die, and then it removes the paths."""
    argv = ["/bin/sh", "-c", CLEAN_UP_IF_KILLED, "sh", *map(str, paths)]
    quiet, env = subprocess.DEVNULL, {"PATH": os.defpath}
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", env=env, **DETACHED)


def _sockets() -> Iterator[Path]:
    """The host's Unix sockets. They have to be hidden, since one can be connected to even on a read-only mount."""
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_text(errors="surrogateescape").splitlines():
            fields = line.split(None, 7)
            with suppress(OSError):
                if len(fields) == 8 and fields[7].startswith("/") and stat.S_ISSOCK(os.stat(fields[7]).st_mode):
                    yield Path(fields[7])
