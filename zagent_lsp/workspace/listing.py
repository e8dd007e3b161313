"""Which files a folder holds, less what git ignores. ripgrep lists them where there is one; the result is the same.

A folder that is asked for by name is searched even if git ignores all of it.
"""

import heapq
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import anyio.to_thread

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import repository_chain
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.process.run import stream

TIMEOUT_SECONDS = 20
MAX_OUTPUT_BYTES = 50_000_000
MAX_FOLDERS_SURVEYED, MAX_FILES_SURVEYED = 200, 100
"""The files are counted for each folder."""
FRESH_SECONDS = 5
RIPGREP = ("--no-config", "--hidden", "--no-ignore-global", "--no-messages", "--null", "--glob=!.git")
IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")

Ignores = tuple[tuple[str, Any], ...]
"""Folders, outermost first, each with its patterns."""


def outermost(folders: Sequence[Path], home: Path) -> list[Path]:
    """Without repeats and folders inside another. A session in a subfolder searches that subfolder."""
    kept = [folder for folder in dict.fromkeys(folders) if folder == home or not home.is_relative_to(folder)]
    return [folder for folder in kept if not any(folder != other and folder.is_relative_to(other) for other in kept)]


def ripgrep_options(top: Path) -> tuple[str, ...]:
    """A .gitignore counts outside a repository too. Inside one, those above its top must not."""
    match ignore_rules(top)[0]:
        case "none":
            return (*RIPGREP, "--no-ignore")
        case "own":
            return (*RIPGREP, "--no-require-git", "--no-ignore-parent")
        case "all":
            return RIPGREP if _repository_above(top) else (*RIPGREP, "--no-require-git")


def _repository_above(top: Path) -> list[Path]:
    """From `top` up to the top of its repository. Empty outside one."""
    chain = repository_chain(top)
    return chain if os.path.exists(chain[-1] / ".git") else []


def with_own_patterns(ignores: Ignores, folder: str) -> Ignores:
    from pathspec import GitIgnoreSpec

    for name in IGNORE_FILES:
        with suppress(OSError, UserError, ValueError, re.error):
            lines = read_text(Path(folder, name)).split("\n")
            ignores = (*ignores, (folder.rstrip(os.sep) + os.sep, GitIgnoreSpec.from_lines(lines)))
    return ignores


def is_ignored(ignores: Ignores, path: str, *, is_folder: bool) -> bool:
    for folder, patterns in reversed(ignores):
        name = path[len(folder) :].replace(os.sep, "/")
        verdict = patterns.check_file(f"{name}/" if is_folder else name).include
        if verdict is not None:
            return bool(verdict)
    return False


def ignore_rules(top: Path) -> tuple[Literal["all", "own", "none"], Ignores]:
    """Which ignore files apply to a search of `top`, and the patterns that it inherits from the folders above.

    Those that would hide everything in it do not apply: its parents', or its own, as in a virtual environment.
    """

    def hides_everything(ignores: Ignores) -> bool:
        any_name = str(top / "any")
        return is_ignored(ignores, any_name, is_folder=True) and is_ignored(ignores, any_name, is_folder=False)

    if not os.path.exists(top / ".git") and hides_everything(with_own_patterns((), str(top))):
        return "none", ()
    inherited: Ignores = ()
    for folder in reversed((_repository_above(top) or [top, *top.parents])[1:]):
        inherited = with_own_patterns(inherited, str(folder))
    return ("own", ()) if hides_everything(inherited) else ("all", inherited)


def is_listed(path: Path, top: Path) -> bool:
    """Whether a walk of `top` would find this file, if it were on disk."""
    (rules, ignores), at = ignore_rules(top), top
    for part in path.relative_to(top).parts:
        ignores, at = with_own_patterns(ignores, str(at)), at / part
        if part == ".git" or (rules != "none" and is_ignored(ignores, str(at), is_folder=at != path)):
            return False
    return True


def _scan(top: Path) -> Iterator[tuple[list[str], list[str]]]:
    """For each folder, nearest first: its files, and what is left out. A folder that is left out ends in a slash."""
    rules, inherited = ignore_rules(top)
    pending = deque([(str(top), inherited)])
    while pending:
        folder, ignores = pending.popleft()
        files, skipped = [], []
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
            if rules != "none" and any(entry.name in (".git", ".gitignore", ".ignore") for entry in entries):
                ignores = with_own_patterns(ignores, folder)
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name == ".git":
                    continue
                if is_ignored(ignores, entry.path, is_folder=is_folder):
                    skipped.append(entry.path + os.sep if is_folder else entry.path)
                elif is_folder:
                    pending.append((entry.path, ignores))
                elif entry.is_file(follow_symlinks=False):
                    files.append(entry.path)
            if skipped and len(skipped) == len(entries) and folder != str(top):
                skipped = [folder + os.sep]
        except OSError:
            skipped = [folder + os.sep]
        yield files, sorted(skipped)


def walk(top: Path, deadline: float) -> Iterator[str]:
    if os.path.isfile(top):
        yield str(top)
        return
    for files, _ in _scan(top):
        if time.monotonic() > deadline:
            raise TimeoutError
        yield from files


def survey(tops: Sequence[Path]) -> Iterator[tuple[str, bool]]:
    """What lies near the tops, nearest first, and whether a walk leaves it out as ignored or unreadable."""
    for top in filter(os.path.isdir, tops):
        for files, skipped in islice(_scan(top), MAX_FOLDERS_SURVEYED):
            yield from ((path, True) for path in skipped)
            yield from ((path, False) for path in files[:MAX_FILES_SURVEYED])


async def list_files(tops: Sequence[Path], ripgrep: str | None) -> list[str]:
    found: list[str] = []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        for top in tops:
            found += await _list_one(top, ripgrep, deadline)
    except TimeoutError:
        raise ToolError(f"There are too many files to list in {TIMEOUT_SECONDS} s. Name a smaller folder.") from None
    return found if len(tops) == 1 else list(dict.fromkeys(found))


async def _list_one(top: Path, ripgrep: str | None, deadline: float) -> list[str]:
    if not ripgrep:
        return await anyio.to_thread.run_sync(lambda: list(walk(top, deadline)), abandon_on_cancel=True)
    options = await anyio.to_thread.run_sync(ripgrep_options, top)
    output = await run_ripgrep([ripgrep, *options, "--files"], [str(top)], deadline) or b""
    if len(output) > MAX_OUTPUT_BYTES:
        raise TimeoutError
    return await anyio.to_thread.run_sync(lambda: os.fsdecode(output).split("\0")[:-1])


async def run_ripgrep(command: Sequence[str], paths: Sequence[str], deadline: float) -> bytes | None:
    """Its output, cut soon after `MAX_OUTPUT_BYTES`. None if it rejects the command. Raises `TimeoutError`."""
    output, errors = bytearray(), bytearray()
    with anyio.CancelScope() as enough:

        def take(chunk: bytes) -> bool:
            output.extend(chunk)
            if len(output) > MAX_OUTPUT_BYTES:
                enough.cancel()
            return True

        def note(chunk: bytes) -> bool:
            errors.extend(chunk[:100])
            return True

        argv, timeout = [*command, "--", *paths], max(0.01, deadline - time.monotonic())
        code = await stream(argv, cwd=Path(Path(paths[0]).anchor), env={}, timeout=timeout, stdout=take, stderr=note)
        if code is None:
            raise TimeoutError
        if code == 2 and errors and not output:
            return None
    return bytes(output)


class Finder:
    """Paths for completion. One listing serves the keystrokes of a few seconds."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._stale_at = 0.0

    async def find(self, roots: Sequence[Path], home: Path, query: str, ripgrep: str | None) -> list[str]:
        if time.monotonic() > self._stale_at:
            prefix = f"{home}{os.sep}"
            self._names = [path.removeprefix(prefix).replace(os.sep, "/") for path in await list_files(roots, ripgrep)]
            self._stale_at = time.monotonic() + FRESH_SECONDS
        query, names = query.lower()[:200], self._names
        scattered = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query))

        def rank(name: str) -> tuple[bool, bool, bool, int, str]:
            lowered = name.lower()
            base = lowered.rpartition("/")[2]
            return not base.startswith(query), query not in base, query not in lowered, len(name), name

        return await anyio.to_thread.run_sync(
            lambda: heapq.nsmallest(50, (n for n in names if scattered.match(n.lower())), rank)
        )
