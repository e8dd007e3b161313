"""Which files a folder holds, less what git ignores. ripgrep lists them where there is one; the result is the same."""

import difflib
import heapq
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio.to_thread

from zagent_lsp.config.places import repository_chain
from zagent_lsp.config.text import read_text
from zagent_lsp.messages import UserError
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.process.run import stream

SECONDS = 20
MOST_FILES = 500_000
MOST_ALTERNATIVES = 64
FRESH_SECONDS = 5
RIPGREP = ("--no-config", "--hidden", "--no-ignore-global", "--no-messages", "--null", "--glob=!.git")
IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")

Ignores = tuple[tuple[str, Any], ...]
"""Folders, outermost first, each with its patterns."""


def outermost(folders: Sequence[Path], home: Path) -> list[Path]:
    """Without repeats and folders inside another. A session in a subfolder searches that subfolder."""
    kept = [each for each in dict.fromkeys(folders) if each == home or not home.is_relative_to(each)]
    return [each for each in kept if not any(each != other and each.is_relative_to(other) for other in kept)]


def ripgrep_options(tops: Sequence[Path]) -> tuple[str, ...]:
    """A .gitignore counts outside a repository too. Inside one, those above its top must not."""
    return RIPGREP if all(map(_repository_above, tops)) else (*RIPGREP, "--no-require-git")


def _repository_above(top: Path) -> list[Path]:
    """From `top` up to the top of its repository. Empty outside one."""
    chain = repository_chain(top)
    return chain if (chain[-1] / ".git").exists() else []


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """For paths relative to the searched folder. A pattern with no slash matches at any depth."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    alternatives = [pattern.removeprefix("!").replace("./", "/", pattern.startswith("./"))]
    while found := next(filter(None, (re.search(r"\{([^{}]*,[^{}]*)\}", each) for each in alternatives)), None):
        alternatives.remove(found.string)
        alternatives += (
            found.string[: found.start()] + each + found.string[found.end() :] for each in found[1].split(",")
        )
        if len(alternatives) > MOST_ALTERNATIVES:
            raise ToolError(f"That pattern has more than {MOST_ALTERNATIVES} alternatives. Use a simpler one.")
    try:
        if any(map(_too_many_stars, alternatives)):
            raise ValueError("it has too many stars")
        sources = [GitIgnoreBasicPattern.pattern_to_regex(each)[0] for each in alternatives]
        compiled = re.compile("|".join(str(each).replace("(?:/|$)", "$") for each in sources if each), re.DOTALL)
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern[:200]!r} is not a usable glob: {error}.") from None
    return lambda name: (compiled.search(name) is None) == pattern.startswith("!")


def _too_many_stars(pattern: str) -> bool:
    """Its regex would backtrack for too long."""
    return pattern.count("*") > 12 or any(len(re.findall(r"\*+", part)) > 4 for part in pattern.split("/"))


def _with_own(ignores: Ignores, folder: str) -> Ignores:
    from pathspec import GitIgnoreSpec

    for name in IGNORE_FILES:
        with suppress(OSError, UserError, ValueError, re.error):
            lines = read_text(Path(folder, name)).split("\n")
            ignores = (*ignores, (folder.rstrip(os.sep) + os.sep, GitIgnoreSpec.from_lines(lines)))
    return ignores


def _ignored(ignores: Ignores, path: str, *, is_folder: bool) -> bool:
    for folder, patterns in reversed(ignores):
        verdict = patterns.check_file(path[len(folder) :].replace(os.sep, "/") + "/" * is_folder).include
        if verdict is not None:
            return bool(verdict)
    return False


def _inherited(top: Path) -> Ignores:
    """The patterns of the folders above, up to the repository's. A folder that is asked for by name is searched."""
    ignores: Ignores = ()
    for folder in reversed((_repository_above(top) or [top, *top.parents])[1:]):
        ignores = _with_own(ignores, str(folder))
    return () if _ignored(ignores, str(top), is_folder=True) else ignores


def is_listed(path: Path, top: Path) -> bool:
    """Whether a walk of `top` would find this file, if it were on disk."""
    ignores, at = _inherited(top), top
    for part in path.relative_to(top).parts:
        ignores, at = _with_own(ignores, str(at)), at / part
        if part == ".git" or _ignored(ignores, str(at), is_folder=at != path):
            return False
    return True


def walk(top: Path, deadline: float) -> Iterator[str]:
    pending = [(str(top), _inherited(top))]
    while pending:
        folder, ignores = pending.pop()
        if time.monotonic() > deadline:
            raise TimeoutError
        with suppress(OSError), os.scandir(folder) as scan:
            entries = list(scan)
            if any(each.name in (".git", ".gitignore", ".ignore") for each in entries):
                ignores = _with_own(ignores, folder)
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name != ".git" and not _ignored(ignores, entry.path, is_folder=is_folder):
                    if is_folder:
                        pending.append((entry.path, ignores))
                    elif entry.is_file(follow_symlinks=False):
                        yield entry.path


async def list_files(tops: Sequence[Path], ripgrep: str | None) -> list[str]:
    too_much = ToolError(f"There are too many files to list in {SECONDS} s. Name a smaller folder.")
    if ripgrep:
        output = bytearray()

        def take(chunk: bytes) -> bool:
            if len(output) < MOST_FILES * 100:
                output.extend(chunk)
            return True

        argv = [ripgrep, *ripgrep_options(tops), "--files", "--", *map(str, tops)]
        code = await stream(argv, cwd=tops[0], env={}, timeout=SECONDS, stdout=take, stderr=lambda _: True)
        if code is None or len(output) >= MOST_FILES * 100:
            raise too_much
        return await anyio.to_thread.run_sync(lambda: os.fsdecode(bytes(output)).split("\0")[:-1])
    deadline = time.monotonic() + SECONDS
    try:
        return await anyio.to_thread.run_sync(
            lambda: [each for top in tops for each in walk(top, deadline)], abandon_on_cancel=True
        )
    except TimeoutError:
        raise too_much from None


def did_you_mean(path: Path) -> str:
    with suppress(OSError):
        if near := difflib.get_close_matches(path.name, os.listdir(path.parent)[:2000], 3, 0.7):
            return f" In that folder: {', '.join(near)}."
    return " Find it with Glob."


class Finder:
    """Paths for completion. One listing serves the keystrokes of a few seconds."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._stale_at = 0.0

    async def find(self, roots: Sequence[Path], home: Path, query: str, ripgrep: str | None) -> list[str]:
        if time.monotonic() > self._stale_at:
            prefix = f"{home}{os.sep}"
            self._names = [each.removeprefix(prefix).replace(os.sep, "/") for each in await list_files(roots, ripgrep)]
            self._stale_at = time.monotonic() + FRESH_SECONDS
        query, names = query.lower()[:200], self._names
        scattered = re.compile("".join(f"[^{re.escape(each)}]*+{re.escape(each)}" for each in query))

        def rank(name: str) -> tuple[bool, bool, bool, int, str]:
            lowered = name.lower()
            base = lowered.rpartition("/")[2]
            return not base.startswith(query), query not in base, query not in lowered, len(name), name

        return await anyio.to_thread.run_sync(
            lambda: heapq.nsmallest(50, (n for n in names if scattered.match(n.lower())), rank)
        )
