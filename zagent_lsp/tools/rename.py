"""Rename: the editor's language server works out the edits, and they are made here as one change."""

import os
import re
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from zagent_lsp.api.wording import count_of
from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.access import Edits, Reads
from zagent_lsp.ports.editor import FileMove, Location, Refactoring, TextChange
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.tools.intelligence import format_locations, position_of, require_existing, short_name, whole_word
from zagent_lsp.workspace import moving, transaction, visible
from zagent_lsp.workspace.diff import hunks
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.following import merge_typing
from zagent_lsp.workspace.grep import Search
from zagent_lsp.workspace.transaction import MoveStep, WriteStep
from zagent_lsp.workspace.workspace import Content, sized

DESCRIPTION = "Rename a symbol in all files, through the editor's language server. Prefer it to editing each use."
MAX_FILES = 500
MAX_NAME_CHARACTERS = 200
MAX_NAMED_FILES, MAX_LISTED_MATCHES = 30, 50
SYNTAX_WORDS = {"as", "r"}
"""What a rename may add or drop besides names: an import's alias, and the prefix of a raw identifier."""
BY_HAND = "Nothing was changed. Find the uses with Grep, and edit them."


class Rename(Arguments):
    file_path: str
    line: int
    symbol: str
    new_name: str

    aliases: ClassVar = {"path": "file_path", "filePath": "file_path", "old_name": "symbol", "newName": "new_name"}


class _Renamed(NamedTuple):
    """One file's text, as the language server saw it and as it is to be."""

    before: str
    after: str


def rename_tool(files: SessionFiles) -> Tool:
    return TypedTool("Rename", DESCRIPTION, Rename, partial(_plan, files))


def _plan(files: SessionFiles, arguments: Rename, _: CallContext) -> Action:
    path, old, new = files.locate(arguments.file_path), short_name(arguments.symbol.strip()), arguments.new_name.strip()
    if not all(len(name.split()) == 1 and len(name) <= MAX_NAME_CHARACTERS for name in (old, new)) or old == new:
        raise ToolError("symbol and new_name must be two different names, each without spaces.")

    async def resolve() -> Action:
        assert files.workspace.editor
        real = require_existing(files, real_path(path))
        at = await position_of(files, path, [path], old, arguments.line)
        try:
            refactoring = await files.workspace.editor.rename(real, at, new)
            return await _action(files, refactoring, old, new)
        except ToolError as error:
            raise ToolError(f"{str(error).rstrip('.')}. {BY_HAND}") from None

    async def run() -> ToolResult:
        raise AssertionError("it is resolved first")

    return Action(f"Rename {old} to {new}", run, Traits(side_effect_scope="workspace"), Reads((path,)), resolve=resolve)


async def _action(files: SessionFiles, refactoring: Refactoring, old: str, new: str) -> Action:
    moves = [change for change in refactoring if isinstance(change, FileMove)]
    paths = tuple(dict.fromkeys([*(change.path for change in refactoring), *(move.new_path for move in moves)]))
    if len(paths) > MAX_FILES:
        raise ToolError(f"The rename changes {len(paths):,} files, and the limit is {MAX_FILES}")
    if not all(files.session.policy.reads.visibility(path).shows_name for path in paths):
        raise ToolError("The rename would change a file that a deny rule covers")
    if any(os.path.isdir(move.path) for move in moves):
        raise ToolError("The rename would move a folder, which only Move can do")
    texts = await _new_texts(files, refactoring, old, new)
    # The moves come first, because a buffer that holds an unsaved edit cannot be moved.
    steps: list[transaction.Step] = [MoveStep(move.path, move.new_path) for move in moves]
    steps += (WriteStep(path, partial(_rewrite, files.name(path), text)) for path, text in texts.items())
    if not steps:
        raise ToolError("The language server found nothing to rename")
    changed = list(dict.fromkeys([*(move.new_path for move in moves), *texts]))

    async def run() -> ToolResult:
        results = await transaction.apply(files, steps)
        word = whole_word(new)
        places = sum(len(word.findall(text.after)) - len(word.findall(text.before)) for text in texts.values())
        names = ", ".join(map(files.name, changed[:MAX_NAMED_FILES])) + (", ..." if changed[MAX_NAMED_FILES:] else "")
        lines = [f"Renamed {old} to {new}: {count_of(places, 'place')} in {count_of(len(changed), 'file')} ({names})."]
        lines += (f"Moved {files.name(move.path)} to {files.name(move.new_path)}." for move in moves)
        lines += (result.edited.external_changes for result in results if result.edited)
        lines.append(await _remaining(files, old))
        return ToolResult("\n".join(filter(None, lines)), diff="".join(result.diff for result in results))

    return Action(
        f"Rename {old} to {new} in {count_of(len(changed), 'file')}",
        run,
        Traits(side_effect_scope="workspace"),
        Edits(paths, ("Move",) if moves else (), tuple((move.path, move.new_path) for move in moves)),
        partial(transaction.preview, files, steps),
    )


async def _new_texts(files: SessionFiles, refactoring: Refactoring, old: str, new: str) -> dict[Path, _Renamed]:
    """By the real path that each file has in the end. A change may name a file before its move, or after it."""
    texts: dict[Path, _Renamed] = {}
    origins: dict[Path, Path] = {}
    for change in refactoring:
        if isinstance(change, FileMove):
            source, destination = moving.resolve_parent(change.path), moving.resolve_parent(change.new_path)
            origins[destination] = origins.pop(source, source)
            if source in texts:
                texts[destination] = texts.pop(source)
            continue
        path = real_path(change.path)
        if path not in texts:
            content = await visible.read_to_edit(files, origins.get(path, path))
            if content is None or content.is_binary:
                raise ToolError(f"The language server would change {files.name(path)}, which is missing or not text")
            texts[path] = _Renamed(content.plain, content.plain)
        texts[path] = await sized(len(texts[path].after), partial(_changed, texts[path], change))
    for path, text in texts.items():
        if not await sized(len(text.after), partial(_is_rename, text, old, new)):
            raise ToolError(f"The language server's edits do not fit {files.name(path)}. It may have older text")
    return {path: text for path, text in texts.items() if text.before != text.after}


def _changed(text: _Renamed, change: TextChange) -> _Renamed:
    return text._replace(after=plain_lines(change.apply(text.after)))


def _is_rename(text: _Renamed, old: str, new: str) -> bool:
    """Whether each word that goes holds the old name, and each that comes the new one. Both may be in any case.

    An edit that was worked out for older text would cut into other words.
    """
    before, after = (re.findall(r"\w+", version.lower()) for version in text)
    old_words, new_words = (re.findall(r"\w+", name.lower()) or [""] for name in (old, new))
    changes = list(hunks(before, after))
    went = {word for hunk in changes for word in before[hunk.start : hunk.end]}
    came = {word for hunk in changes for word in after[hunk.new_start : hunk.new_end]}
    # A word that only moves, as in imports that are sorted anew, does not count.
    went, came = went - came - SYNTAX_WORDS, came - went - SYNTAX_WORDS
    expected = {word.replace(old_words[-1], new_words[-1]) for word in went} | {*new_words, *old_words}
    return all(any(name in word for name in old_words) or word in new_words for word in went) and came <= expected


def _rewrite(name: str, text: _Renamed, content: Content | None) -> str:
    merged = merge_typing(text.before, text.after, content.plain) if content else None
    if merged is None:
        raise ToolError(f"{name} has changed where it was to be renamed. Call Rename again.")
    return merged


async def _remaining(files: SessionFiles, old: str) -> str:
    """Language servers differ widely in what they find, and none looks at text or at other languages."""
    edges = (r"\b" if re.match(r"\w", character) else "" for character in (old[0], old[-1]))
    search = Search(re.escape(old).join(edges), files.roots, lambda _: True, max_lines=MAX_LISTED_MATCHES)
    try:
        found = await visible.search(files, search)
    except ToolError:
        return f"The search for what is left of {old} failed. Look with Grep."
    if not (total := sum(found.counts.values())):
        return f"No match of {old} remains."
    lines = [Location(Path(hit.path), hit.line, hit.text) for hit in found.lines]
    more = f"\n[{total - len(lines):,} more]" if total > len(lines) else ""
    return (
        f"{old} still occurs on {count_of(total, 'line')}. Some may be other symbols; edit those that mean this one:\n"
        f"{format_locations(files, lines)}{more}"
    )
