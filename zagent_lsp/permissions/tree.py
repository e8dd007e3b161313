"""Lists what a recursive search by a shell command, such as `grep -r` or `rg`, may open. It blocks."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from zagent_lsp.base.paths import real_path
from zagent_lsp.process.system import find_program

TIMEOUT_SECONDS = 5

Found = tuple[Path, Path]
"""A path as the program reaches it, and its real path."""


def walk(top: Path, *, skip_hidden: bool) -> Iterator[Found]:
    """All below `top`. Links to folders are followed, since `grep -R` and `diff -r` follow them."""
    start = real_path(top)
    pending, visited = [(top, start)], {start}
    while pending:
        folder, real_folder = pending.pop()
        try:
            with os.scandir(real_folder) as scan:
                entries = [entry for entry in scan if not (skip_hidden and entry.name.startswith("."))]
        except OSError:
            continue
        for entry in entries:
            path, target = folder / entry.name, real_path(Path(entry)) if entry.is_symlink() else Path(entry)
            if entry.name == ".git":
                yield path / "config", target / "config"
                continue
            yield path, target
            if os.path.isdir(target) and target not in visited:
                visited.add(target)
                pending.append((path, target))


def ripgrep_files(
    options: Sequence[str], operands: Sequence[str], folder: Path, env: Mapping[str, str]
) -> Iterator[Found] | None:
    """The files that ripgrep would search, by its own account of globs, types and ignore files. None if it gives none.

    `env` is a `system_environment`.
    """
    if (program := find_program("rg", env)) is None:
        return None
    argv = [program, *options, "--files", "--null", "--color=never", "--no-messages", "--", *operands]
    try:
        listed = subprocess.run(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    # 1 means that there are no files.
    if listed.returncode not in (0, 1):
        return None
    real_folder = cache(real_path)
    paths = (folder / name for name in os.fsdecode(listed.stdout).split("\0")[:-1])
    return ((path, real_path(path) if os.path.islink(path) else real_folder(path.parent) / path.name) for path in paths)
