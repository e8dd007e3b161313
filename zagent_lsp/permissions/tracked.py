"""Which files a read-only git command would print. They come from the index and from history, so only git can tell.

It is asked for the names alone, and only where its config names no program. This blocks: call it in a thread.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from zagent_lsp.permissions.read_only import GitCall
from zagent_lsp.process.git import GitError, run_git, runs_programs
from zagent_lsp.process.repository import git_folder

PATCH = frozenset("p u U patch unified word-diff check".split())
SUMMARY = frozenset("s stat numstat shortstat summary raw no-patch".split())
NEVER_A_PATCH = frozenset("name-only name-status quiet".split())
NAME_STATUS = ("--name-status", "-z", "--no-relative")
NAMES_INSTEAD = {
    "git diff": NAME_STATUS,
    "git stash show": NAME_STATUS,
    "git log": (*NAME_STATUS, "--format="),
    "git show": (*NAME_STATUS, "--format="),
    "git grep": ("-l", "-z", "--full-name"),
}


class UnknownOutput(Exception):
    """git would not say, or not in time."""


def printed_by(call: GitCall, operands: Sequence[str], folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Every file whose text it may print, among other paths. Raises `UnknownOutput`.

    `operands` have their globs expanded.
    """
    prints_lines = _prints_lines(call)
    if not (prints_lines or (operands and call.name in ("git show", "git cat-file"))):
        return
    if runs_programs(folder, env):
        raise UnknownOutput
    found = git_folder(folder)
    top = found.parent if found else folder
    objects = _trees_and_blobs(operands, folder, env) if found else {}
    for name, kind in objects.items():
        # An object that is named by its hash has no path, and the paths in a tree do not start at the top.
        if (kind == "blob" and ":" not in name) or (kind == "tree" and call.name in ("git diff", "git grep")):
            raise UnknownOutput
        yield from (base / path for path in _after_colons(name) for base in (top, folder))
    rest = [operand for operand in operands if operand not in objects]
    if prints_lines and not (objects and (call.name == "git diff" or not rest)):
        options = [option for option in call.options if option != "--check"]
        output = _ask([*call.name.split()[1:], *options, *NAMES_INSTEAD[call.name], *rest], folder, env)
        for name in dict.fromkeys(output.split("\0")):
            yield from (top / path for path in (name, *_after_colons(name)) if path)


def tracked_files(folder: Path, env: Mapping[str, str]) -> list[Path]:
    """All files in the index of the repository that holds `folder`."""
    if (found := git_folder(folder)) is None:
        return []
    try:
        return [found.parent / name for name in run_git(["ls-files", "-z"], found.parent, env).split("\0") if name]
    except GitError:
        return []


def _prints_lines(call: GitCall) -> bool:
    if call.name not in NAMES_INSTEAD or call.flags & NEVER_A_PATCH:
        return False
    by_default = call.name != "git log" and not call.flags & SUMMARY
    return by_default or bool(call.flags & PATCH)


def _after_colons(name: str) -> list[str]:
    """The path of `REVISION:PATH`. Either side can hold a colon."""
    return [name[found.end() :] for found in re.finditer(":", name)]


def _trees_and_blobs(operands: Sequence[str], folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    names = list(
        dict.fromkeys(end for operand in operands for end in (operand, *re.split(r"\.\.\.?(?!/)", operand)) if end)
    )
    if any("\n" in operand for operand in names):
        raise UnknownOutput
    kinds = _ask(["cat-file", "--batch-check=%(objecttype)"], folder, env, names).split("\n") if names else []
    return {name: kind for name, kind in zip(names, kinds, strict=False) if kind in ("tree", "blob")}


def _ask(arguments: Sequence[str], folder: Path, env: Mapping[str, str], lines: Sequence[str] = ()) -> str:
    try:
        # 1 is "they differ" to diff, and "no match" to grep.
        return run_git(arguments, folder, env, stdin="".join(f"{line}\n" for line in lines), ok=(0, 1))
    except GitError:
        raise UnknownOutput from None
