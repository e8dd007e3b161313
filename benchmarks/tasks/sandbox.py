"""Runs a command under bubblewrap: one writable folder, no home folder, and no network but its own loopback."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tasks import forward
from tests.support.scratch import Scratch

REPOSITORY = Path(__file__).resolve().parents[2]
PORT = 8400
"""Of the relay, inside the sandbox, where no other port is in use."""


def search_path() -> str:
    """This Python comes first, since it has pytest."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def sandboxed(command: Sequence[str], *, writable: Path, cwd: Path, programs: Sequence[Path] = ()) -> list[str]:
    """`programs` are installed folders that must be visible even if they lie in the home folder."""
    hidden = [Path.home(), Path("/tmp"), Path("/run"), Path("/var/tmp")]
    node = Path(shutil.which("node") or "/usr/bin/node").resolve().parent
    installed = [Path(sys.prefix), Path(sys.base_prefix), REPOSITORY, node, *programs]
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    arguments += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for folder in hidden:
        arguments += ["--tmpfs", str(folder)]
    for folder in installed:
        arguments += ["--ro-bind", str(folder), str(folder)]
    # The suite holds the hidden tests and the solutions, and so does git's history.
    for folder in (Path(__file__).parent / "suite", REPOSITORY / ".git"):
        arguments += ["--tmpfs", str(folder)] if folder.is_dir() else []
    arguments += ["--bind", str(writable), str(writable), "--setenv", "PATH", search_path(), "--chdir", str(cwd)]
    return [*arguments, "--", *command]


def with_relay(command: Sequence[str], scratch: Scratch, socket: Path, programs: Sequence[Path]) -> list[str]:
    """In the scratch project, with the relay's socket as a loopback port."""
    forwarded = [sys.executable, forward.__file__, str(socket), str(PORT), *command]
    return sandboxed(forwarded, writable=scratch.folder, cwd=scratch.root, programs=programs)
