"""The bubblewrap sandbox: only the workspace can be written, and neither the network nor the host's sockets reached."""

import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zagent_lsp.config.settings import SandboxSettings
from zagent_lsp.process.run import capture

ISOLATED = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/")
FRESH = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run", "--tmpfs", "/var/tmp")
AGENT_SETTINGS = (".zagent", ".claude", ".agents", ".mcp.json")
RUN_BY_OTHERS = (".vscode", ".helix", ".husky", ".githooks", ".envrc", ".nvim.lua")
"""Kept read-only where they exist."""


class Sandbox:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._path = environ.get("PATH")
        self.failure: str | None = "it has not been tried yet"
        """Why it cannot start; None if it can."""
        self._program = ""
        self._placeholders: Counter[Path] = Counter()

    async def probe(self) -> None:
        if self.failure is None:
            return
        program = shutil.which("bwrap", path=self._path) if sys.platform == "linux" else None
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
    def wrap(
        self,
        argv: Sequence[str],
        settings: SandboxSettings,
        *,
        cwd: Path,
        roots: Sequence[Path],
        read_only: Sequence[Path],
        hidden: Sequence[Path],
    ) -> Iterator[list[str]]:
        """Yields the command line. `read_only` stays so even inside a root; `hidden` cannot be read either."""
        roots = [root.resolve() for root in roots]
        extra = [(cwd / os.path.expanduser(each)).resolve() for each in settings.writable]
        wrapped = [self._program, *ISOLATED, *FRESH, "--setenv", "TMPDIR", "/tmp"]
        if settings.network:
            resolver = os.path.realpath("/etc/resolv.conf")
            wrapped += ["--share-net", "--ro-bind-try", resolver, resolver]
        guarded = [root / name for root in roots for name in AGENT_SETTINGS]
        for folder in (*roots, *extra):
            wrapped += ["--bind-try", str(folder), str(folder)]
        for git in (root / ".git" for root in roots):
            if git.is_dir():
                # A mount point cannot be renamed, so the folder cannot be swapped for another.
                wrapped += ["--bind", str(git.resolve()), str(git.resolve())]
                guarded += [git / "hooks", git / "config", *git.glob("modules/*/config"), *git.glob("modules/*/hooks")]
            elif git.exists():
                guarded.append(git)
        held = [path for path in guarded if self._hold(path)]
        guarded += (root / name for root in roots for name in RUN_BY_OTHERS)
        # This file would send git to another config. A placeholder would break git, so it is removed afterwards.
        redirects = [path for root in roots if not os.path.lexists(path := root / ".git/commondir")]
        try:
            for path in (*guarded, *read_only):
                wrapped += ["--ro-bind-try", str(path.resolve()), str(path.resolve())]
            for path in _outermost([*hidden, *_sockets()], [*roots, *extra]):
                mask = ["--tmpfs", str(path), "--remount-ro"] if path.is_dir() else ["--ro-bind", os.devnull]
                wrapped += [*mask, str(path)]
            yield [*wrapped, "--chdir", str(cwd.resolve()), "--", *argv]
        finally:
            for path in held:
                self._release(path)
            for path in redirects:
                with suppress(OSError):
                    path.unlink()

    def _hold(self, path: Path) -> bool:
        """Only what exists can be made read-only. An empty folder holds the place, and git does not list it."""
        if path not in self._placeholders:
            try:
                path.mkdir()
            except OSError:
                return False
        self._placeholders[path] += 1
        return True

    def _release(self, path: Path) -> None:
        self._placeholders[path] -= 1
        if not self._placeholders[path]:
            del self._placeholders[path]
            with suppress(OSError):
                path.rmdir()


def _sockets() -> Iterator[Path]:
    """A socket can be connected to even on a read-only mount."""
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_text(errors="surrogateescape").splitlines():
            fields = line.split(None, 7)
            with suppress(OSError):
                if len(fields) == 8 and fields[7].startswith("/") and stat.S_ISSOCK(os.stat(fields[7]).st_mode):
                    yield Path(fields[7])


def _outermost(paths: Sequence[Path], bound: Sequence[Path]) -> list[Path]:
    """Those that the sandbox would otherwise show, less those inside another."""
    real = {path.resolve() for path in paths if path.exists()}
    fresh = [Path(each) for each in FRESH[1::2]]
    shown = (p for p in real if any(map(p.is_relative_to, bound)) or not any(map(p.is_relative_to, fresh)))
    return sorted(path for path in shown if real.isdisjoint(path.parents))
