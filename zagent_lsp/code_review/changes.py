"""The diff to review. It is made here, not by git, so that it has unsaved text and obeys the read policy."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import CHAT_SUFFIX
from zagent_lsp.base.text import list_names
from zagent_lsp.code_review.scope import Git, Scope
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import listing, visible
from zagent_lsp.workspace.diff import unified
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.files import SessionFiles

MAX_FILES = 1000
CONTEXT_LINES = 6
MAX_NAMED_FILES = 50
HUNK_HEADER = re.compile(r"@@ -\S+ \+(\d+)")


class Changes(NamedTuple):
    texts: dict[Path, str]
    """The new text of each changed file that the model may read."""
    diffs: dict[Path, str]
    withheld: list[Path]


async def changes_in(scope: Scope, git: Git, files: SessionFiles) -> Changes:
    origins = await anyio.to_thread.run_sync(git.changed, scope)
    if scope.tip is None:
        origins = {path: path for path in _unsaved(files, git.top)} | origins
    if len(origins) > MAX_FILES:
        raise UserError(f"{len(origins):,} files differ, and /review takes {MAX_FILES:,}. Name a nearer commit.")
    policy = files.session.policy.reads

    def load() -> tuple[list[Path], dict[Path, bytes], dict[Path, bytes]]:
        readable = [
            path for path in origins if all(policy.visibility(name).shows_text for name in (path, origins[path]))
        ]
        return (
            readable,
            git.contents(scope.base, [origins[path] for path in readable]),
            git.contents(scope.tip, readable),
        )

    readable, old, new = await anyio.to_thread.run_sync(load)
    withheld = [path for path in origins.keys() - readable if policy.visibility(path).shows_name]
    changes = Changes({}, {}, sorted(withheld))
    for path in sorted(readable):
        if os.path.islink(path) or os.path.isdir(path):
            continue
        try:
            before = _text_of(old.get(origins[path]))
            after = _text_of(new.get(path)) if scope.tip else await _present_text(files, path)
        except ToolError:
            continue
        if before != after:
            changes.diffs[path] = await anyio.to_thread.run_sync(_numbered_diff, before, after)
            changes.texts[path] = after or ""
    return changes


def describe(changes: Changes, files: SessionFiles, room: int) -> str:
    """In about `room` characters. The largest diffs are left out first."""
    fitting = set()
    for path in sorted(changes.diffs, key=lambda path: len(changes.diffs[path])):
        if (room := room - len(changes.diffs[path]) - 100) >= 0:
            fitting.add(path)
    parts = [f"{files.name(path)}\n{fenced(diff)}" for path, diff in changes.diffs.items() if path in fitting]
    for title, paths in (
        (
            "These changed too, and their diffs do not fit here. Read those that matter",
            sorted(changes.diffs.keys() - fitting),
        ),
        ("These changed too, and reading them needs permission. Say that they were not reviewed", changes.withheld),
    ):
        if paths:
            parts.append(f"{title}: {list_names(paths, MAX_NAMED_FILES, files.name)}")
    return "\n\n".join(parts)


def _unsaved(files: SessionFiles, top: Path) -> Iterator[Path]:
    folder = files.session.cwd.resolve()
    for state in files.workspace.buffer_states():
        path = state.buffer.path
        is_chat = path.name.endswith(CHAT_SUFFIX)
        if state.is_modified and not is_chat and path.is_relative_to(folder) and listing.is_listed(path, top):
            yield path


def _text_of(data: bytes | None) -> str | None:
    if data is None:
        return None
    if (file := DiskFile.of(data)).encoding is None:
        raise ToolError("It is not text.")
    return file.plain


async def _present_text(files: SessionFiles, path: Path) -> str | None:
    content = await visible.read(files, path)
    if content and content.is_binary:
        raise ToolError("It is not text.")
    return content.plain if content else None


def _numbered_diff(before: str | None, after: str | None) -> str:
    """A model cannot count lines from a hunk's header, so each line of the new text has its number."""
    if after is None:
        return "The file is deleted."
    rows: list[str] = []
    number = 0
    for line in unified(before, after, "", CONTEXT_LINES).split("\n")[2:]:
        if header := HUNK_HEADER.match(line):
            rows += ["..."] if rows else []
            number = int(header[1])
        elif line.startswith(("+", " ")):
            rows.append(f"{number:>4} {line}")
            number += 1
        elif not line.startswith("\\"):
            rows.append(f"     {line}")
    return "\n".join(rows)
