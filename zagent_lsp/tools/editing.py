"""Write, Edit, MultiEdit, Move and Delete."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import anyio.to_thread

from zagent_lsp.config.text import plain_lines
from zagent_lsp.ports.access import Edits
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.tools.intelligence import errors_in, introduced
from zagent_lsp.workspace import matching, moving, syntax
from zagent_lsp.workspace.disk import LARGEST_FILE, shared_identity
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.workspace import Content, Rewrite

MOST_EDITS = 200


class Write(Arguments):
    file_path: str
    content: str


class Replacement(Arguments):
    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(Arguments):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class MultiEdit(Arguments):
    file_path: str
    edits: list[Replacement]


class Move(Arguments):
    file_path: str
    new_path: str


class Delete(Arguments):
    file_path: str


def editing_tools(files: SessionFiles) -> Sequence[Tool]:
    def edit(given: Edit, _: CallContext) -> Action:
        return _replace(files, given.file_path, [Replacement(given.old_string, given.new_string, given.replace_all)])

    return (
        TypedTool(
            "Write",
            "Create a file, or replace all of one that you have read. For a change to part of a file, use Edit.",
            Write,
            partial(_write, files),
        ),
        TypedTool(
            "Edit",
            "Replace old_string with new_string in a file. Copy old_string exactly, without Read's line numbers, with "
            "just enough lines to match one place; or set replace_all.",
            Edit,
            edit,
        ),
        TypedTool(
            "MultiEdit",
            "Several Edits to one file, in order; all apply or none.",
            MultiEdit,
            lambda given, _: _replace(files, given.file_path, given.edits),
        ),
        TypedTool(
            "Move",
            "Move or rename a file or folder.",
            Move,
            lambda given, _: _relocate(files, given.file_path, given.new_path),
        ),
        TypedTool(
            "Delete", "Delete a file or folder.", Delete, lambda given, _: _relocate(files, given.file_path, None)
        ),
    )


def _write(files: SessionFiles, arguments: Write, _: CallContext) -> Action:
    path, text = files.locate(arguments.file_path), arguments.content

    def rewrite(content: Content | None) -> str:
        if content is None:
            return text
        real = Path(os.path.realpath(path))
        if content.is_binary:
            raise ToolError(f"{files.name(real)} is a binary file. Delete it first, if it is to be replaced.")
        files.knowledge.require_seen(real, files.name(real), content.plain)
        return plain_lines(text).removeprefix("\ufeff")

    if arguments.file_path.endswith(("/", os.sep)):
        raise ToolError("That names a folder. Write a file, and its folders are made with it.")
    return _change(files, "Write", path, rewrite)


def _replace(files: SessionFiles, given: str, edits: Sequence[Replacement]) -> Action:
    path = files.locate(given)
    if not 0 < len(edits) <= MOST_EDITS:
        raise ToolError(f"Give between 1 and {MOST_EDITS} edits.")

    def rewrite(content: Content | None) -> str:
        if content is None and edits[0].old_string:
            raise ToolError(f"{files.name(path)} does not exist. Find it with Glob, or create it with Write.")
        if content and content.is_binary:
            raise ToolError(f"{files.name(path)} is a binary file, which cannot be edited as text.")
        text = content.plain if content else ""
        for number, edit in enumerate(edits, 1):
            try:
                text = _apply(text, edit)
            except ToolError as error:
                if len(edits) == 1:
                    raise
                raise ToolError(f"Edit {number} of {len(edits)} failed, so none was made: {error}") from None
        return text

    return _change(files, "Edit", path, rewrite)


def _apply(text: str, edit: Replacement) -> str:
    places = text.count(edit.old_string) if edit.replace_all else 1
    if len(text) + len(edit.new_string) * places > 2 * LARGEST_FILE:
        raise ToolError(f"The file would grow past {2 * LARGEST_FILE >> 20} MB.")
    return matching.replace(text, edit.old_string, edit.new_string, every=edit.replace_all)


def _change(files: SessionFiles, verb: str, path: Path, rewrite: Rewrite) -> Action:
    real = Path(os.path.realpath(path))
    name = files.name(real)

    async def run() -> ToolResult:
        known = await errors_in(files, real)
        edited = await files.edit(path, rewrite)
        if not edited.diff:
            return ToolResult(f"{name} already has that content.")
        marks = [line[:1] for line in edited.diff.split("\n")[2:]]
        done = f"{'Created' if edited.created else 'Edited'} {name} (+{marks.count('+')} -{marks.count('-')} lines)."
        errors = await introduced(files, real, [] if edited.created else known)
        check = partial(syntax.report, real, edited.before, edited.after, quote=files.session.guard.may_read(path))
        text = "\n".join(filter(None, [done, edited.drift, await anyio.to_thread.run_sync(check), errors]))
        return ToolResult(text, diff=edited.diff, response={"filePath": str(real)})

    async def preview() -> str:
        try:
            return await files.preview(path, rewrite)
        except ToolError:
            # Why an edit fails tells what the file holds, so that waits for the leave that a read would need.
            if any(map(real.is_relative_to, files.roots)) and files.session.guard.may_read(path):
                raise
            return ""

    # The scheduler compares paths, and cannot see that two hard links are one file.
    traits = Traits(concurrent_safe=shared_identity(real) is None, side_effect_scope="paths", paths=(real,))
    return Action(f"{verb} {name}", run, traits, Edits((path,)), preview)


def _relocate(files: SessionFiles, given: str, new: str | None) -> Action:
    path = moving.itself(files.locate(given))
    new_path = None if new is None else moving.itself(files.locate(new))
    if new and new.endswith(("/", os.sep)) and not path.is_dir():
        raise ToolError("new_path names a folder. Give the full new path, with the file's name.")
    subject = f"{files.name(path)} to {files.name(new_path)}" if new_path else files.name(path)
    title = f"{'Move' if new_path else 'Delete'} {subject}"
    paths = (path, new_path) if new_path else (path,)

    async def run() -> ToolResult:
        diff = await moving.relocate(files, path, new_path)
        return ToolResult(f"{'Moved' if new_path else 'Deleted'} {subject}", diff=diff)

    traits = Traits(destructive=True, side_effect_scope="paths", paths=paths)
    return Action(title, run, traits, Edits(paths), lambda: moving.preview(files, path, new_path))
