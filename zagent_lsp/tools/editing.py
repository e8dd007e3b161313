"""Write, Edit, MultiEdit, Move and Delete."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.ports.access import Edits
from zagent_lsp.ports.edits import FileEdit
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)
from zagent_lsp.tools import apply_patch
from zagent_lsp.tools.changes import Target, preview_if_readable
from zagent_lsp.tools.intelligence import errors_in
from zagent_lsp.workspace import guards, matching, moving, notebooks, transaction
from zagent_lsp.workspace.disk import MAX_FILE_BYTES, shared_identity
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.matching import NotFoundError
from zagent_lsp.workspace.transaction import DeleteStep, MoveStep, WriteStep
from zagent_lsp.workspace.workspace import Rewrite

MAX_EDITS = 200

PATH_ALIASES = dict.fromkeys("path filePath filepath file filename target_file notebook_path".split(), "file_path")
REPLACEMENT_ALIASES = {
    **dict.fromkeys("old_str oldString old_text oldText".split(), "old_string"),
    **dict.fromkeys("new_str newString new_text newText".split(), "new_string"),
    **dict.fromkeys("replaceAll allow_multiple".split(), "replace_all"),
}


class Write(Arguments):
    file_path: str
    content: str

    aliases: ClassVar[Mapping[str, str]] = PATH_ALIASES | dict.fromkeys(["contents", "file_text", "text"], "content")


class Replacement(Arguments):
    old_string: str
    new_string: str
    replace_all: bool = False
    expected_replacements: Annotated[int, Meta(ge=0), UNLISTED] = 0
    """Gemini CLI's way to replace all: the number of places that there must be."""


class Edit(Arguments):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    expected_replacements: Annotated[int, Meta(ge=0), UNLISTED] = 0
    instruction: Annotated[str, UNLISTED] = ""
    """Gemini CLI's explanation of the edit, which changes nothing."""

    aliases: ClassVar[Mapping[str, str]] = PATH_ALIASES | REPLACEMENT_ALIASES


class MultiEdit(Arguments):
    file_path: str
    edits: list[Replacement]

    aliases: ClassVar[Mapping[str, str]] = PATH_ALIASES


class Move(Arguments):
    file_path: str
    new_path: str

    aliases: ClassVar[Mapping[str, str]] = {
        **PATH_ALIASES,
        **dict.fromkeys("source source_path src old_path from".split(), "file_path"),
        **dict.fromkeys("destination destination_path dest dst newPath to".split(), "new_path"),
    }


class Delete(Arguments):
    file_path: str
    recursive: Annotated[bool, UNLISTED] = True

    aliases: ClassVar[Mapping[str, str]] = PATH_ALIASES


class _MultiEditTool(TypedTool[MultiEdit]):
    """Takes other agents' argument names inside each of the edits too. Hooks and the user see our own."""

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        if isinstance(edits := arguments.get("edits"), list):
            arguments = {**arguments, "edits": list(map(_with_our_names, edits))}
        return super().plan(arguments, context)


def _with_our_names(edit: object) -> object:
    if not isinstance(edit, dict):
        return edit
    renamed = {REPLACEMENT_ALIASES.get(key, key): value for key, value in edit.items()}
    # An argument that is given under two names stays as it is, to be refused by name.
    return renamed if len(renamed) == len(edit) else edit


def editing_tools(files: SessionFiles, *, patches: bool) -> Sequence[Tool]:
    """With `patches`, apply_patch takes the place of Edit and MultiEdit."""
    edit_tool = apply_patch.NAME if patches else "Edit"
    return (
        TypedTool(
            "Write",
            f"Create a file, or replace all of one that you have read. To change part of a file, use {edit_tool}.",
            Write,
            partial(_write, files, edit_tool),
        ),
        *([apply_patch.apply_patch_tool(files)] if patches else _replacing_tools(files)),
        TypedTool(
            "Move",
            "Move or rename a file or folder.",
            Move,
            lambda given, _: _relocate(files, given.file_path, given.new_path),
        ),
        TypedTool("Delete", "Delete a file or folder.", Delete, partial(_delete, files)),
    )


def _replacing_tools(files: SessionFiles) -> Sequence[Tool]:
    def edit(given: Edit, _: CallContext) -> Action:
        replacement = Replacement(given.old_string, given.new_string, given.replace_all, given.expected_replacements)
        return _replace(files, given.file_path, [replacement])

    return (
        TypedTool(
            "Edit",
            "Replace old_string with new_string in a file. Copy old_string exactly, without Read's line numbers, with "
            "just enough lines to match one place; or set replace_all.",
            Edit,
            edit,
        ),
        _MultiEditTool(
            "MultiEdit",
            "Several Edits to one file, in order; all apply or none.",
            MultiEdit,
            lambda given, _: _replace(files, given.file_path, given.edits),
        ),
    )


def _write(files: SessionFiles, edit_tool: str, arguments: Write, _: CallContext) -> Action:
    target = Target(files, arguments.file_path)
    if arguments.file_path.endswith(("/", os.sep)):
        raise ToolError("That names a folder. Write a file, and its folders are made with it.")
    return _change(files, "Write", target, target.overwrite(arguments.content, edit_tool))


def _replace(files: SessionFiles, given: str, edits: Sequence[Replacement]) -> Action:
    target = Target(files, given)
    if not 0 < len(edits) <= MAX_EDITS:
        raise ToolError(f"Give between 1 and {MAX_EDITS} edits.")

    def change(text: str) -> str:
        for number, edit in enumerate(edits, 1):
            prefix = f"Edit {number} of {len(edits)} failed, so none was made: " if len(edits) > 1 else ""
            try:
                text = _apply(target, text, edit)
            except NotFoundError as error:
                raise NotFoundError(prefix + error.summary, error.nearest) from None
            except ToolError as error:
                raise ToolError(f"{prefix}{error}") from None
        return text

    if_missing = "Find it with Glob, or create it with Write." if edits[0].old_string else None
    creates = not edits[0].old_string
    return _change(files, "Edit", target, target.edit(change, if_missing), counts_as=("Write",) if creates else ())


def _apply(target: Target, text: str, edit: Replacement) -> str:
    old, new = plain_lines(edit.old_string), plain_lines(edit.new_string)
    if notebooks.is_notebook(target.real):
        old, new = notebooks.without_outputs(old), notebooks.without_outputs(new)
    every = edit.replace_all or edit.expected_replacements > 1
    places = text.count(old) if every else 1
    if edit.expected_replacements and places not in (0, edit.expected_replacements):
        raise ToolError(
            f"old_string matches {places} place(s), and expected_replacements is {edit.expected_replacements}."
        )
    if len(text) + len(new) * places > 2 * MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {2 * MAX_FILE_BYTES >> 20} MB.")
    result = matching.replace(text, old, new, every=every)
    # Where old_string has Read's line numbers too, both have lost them. In a table they are the rows' own.
    if "\t" in new and not matching.LINE_NUMBER.search(old) and not matching.LINE_NUMBER.search(text):
        guards.refuse_line_numbers(target.real, old, new)
    guards.refuse_elision(old, new)
    return result


def _change(
    files: SessionFiles, verb: str, target: Target, rewrite: Rewrite, counts_as: tuple[str, ...] = ()
) -> Action:
    path, real = target.path, target.real

    async def run() -> ToolResult:
        known_errors = await errors_in(files, real)
        edited = await files.edit(path, rewrite)
        text = await target.describe(edited, known_errors)
        return ToolResult(text, diff=edited.diff or None, response={"filePath": str(real)})

    # The scheduler compares paths, and cannot see that two hard links are one file.
    traits = Traits(concurrent_safe=shared_identity(real) is None, side_effect_scope="paths", paths=(real,))
    steps = [WriteStep(path, rewrite)]
    preview = partial(preview_if_readable, [target], partial(transaction.preview, files, steps))
    edit = FileEdit(partial(transaction.dry_run, files, steps))
    return Action(f"{verb} {target.name}", run, traits, Edits((path,), counts_as), preview, edit=edit)


def _delete(files: SessionFiles, arguments: Delete, _: CallContext) -> Action:
    if not arguments.recursive and os.path.isdir(files.locate(arguments.file_path)):
        raise ToolError(f"{arguments.file_path} is a folder, and `recursive` is false. Leave it out to delete it all.")
    return _relocate(files, arguments.file_path, None)


def _relocate(files: SessionFiles, given: str, new: str | None) -> Action:
    path = moving.resolve_parent(files.locate(given))
    new_path = None if new is None else moving.resolve_parent(files.locate(new))
    if new and new.endswith(("/", os.sep)) and not path.is_dir():
        raise ToolError("new_path names a folder. Give the full new path, with the file's name.")
    subject = f"{files.name(path)} to {files.name(new_path)}" if new_path else files.name(path)
    title = f"{'Move' if new_path else 'Delete'} {subject}"
    paths = (path, new_path) if new_path else (path,)

    async def run() -> ToolResult:
        diff = await moving.relocate(files, path, new_path)
        return ToolResult(f"{'Moved' if new_path else 'Deleted'} {subject}", diff=diff)

    traits = Traits(destructive=True, side_effect_scope="paths", paths=paths)
    access = Edits(paths, moves=((path, new_path),) if new_path else ())
    edit = FileEdit(partial(transaction.dry_run, files, [MoveStep(path, new_path) if new_path else DeleteStep(path)]))
    return Action(title, run, traits, access, lambda: moving.preview(files, path, new_path), edit=edit)
