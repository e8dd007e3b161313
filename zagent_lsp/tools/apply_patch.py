"""apply_patch, the editing tool that OpenAI's models are trained on."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

from zagent_lsp.base.patches import FilePatch, PatchHunk, parse_patch, render_patch
from zagent_lsp.base.text import list_names
from zagent_lsp.ports.access import Edits
from zagent_lsp.ports.edits import FileEdit
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool
from zagent_lsp.tools.changes import Target, preview_if_readable
from zagent_lsp.tools.intelligence import errors_in
from zagent_lsp.workspace import guards, moving, notebooks, transaction
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.patching import apply_hunks
from zagent_lsp.workspace.transaction import DeleteStep, MoveStep, WriteStep
from zagent_lsp.workspace.workspace import Content, Rewrite

NAME = "apply_patch"
DESCRIPTION = """Change files with one patch; all of it applies or none. Give 3 lines of context.
*** Begin Patch
*** Update File: a.py
*** Move to: b.py (optional)
@@ def enclosing_function():
 context
-old
+new
*** Add File: c.py
+line
*** Delete File: d.py
*** End Patch"""
FIRST_GPT_WITH_PATCHES = 5
GPT_VERSION = re.compile(r"(?<![a-z0-9])gpt-?(?!35)(\d{1,2})(?![\db])|(?<![a-z0-9])codex(?![a-z])")
"""Azure spells GPT-3.5 as gpt-35."""
MAX_NAMES_IN_TITLE = 3
TOOL_FOR_ACTION = {"add": "Write", "delete": "Delete"}


class ApplyPatch(Arguments):
    input: str

    aliases: ClassVar[Mapping[str, str]] = dict.fromkeys(["patch", "patchText", "patch_text", "command"], "input")


class _Part(NamedTuple):
    """One step of a patch, on the file `target`."""

    step: transaction.Step
    target: Target


def uses_patches(session: SessionHandle) -> bool:
    """Whether the session's model gets apply_patch in the place of Edit and MultiEdit."""
    if session.limits.text_mode:
        return False
    edit_format = session.settings.tools.edit_format
    return edit_format == "patch" or (edit_format == "auto" and is_trained_on_patches(session.limits.model_id))


def is_trained_on_patches(model_id: str) -> bool:
    """GPT-5 and later, and Codex, under any gateway's prefix."""
    found = GPT_VERSION.search(model_id.lower().rpartition("/")[2])
    return found is not None and (found[1] is None or int(found[1]) >= FIRST_GPT_WITH_PATCHES)


def apply_patch_tool(files: SessionFiles) -> Tool:
    return TypedTool(NAME, DESCRIPTION, ApplyPatch, partial(_plan, files))


def _plan(files: SessionFiles, arguments: ApplyPatch, _: CallContext) -> Action:
    patches = parse_patch(arguments.input)
    numbered = [(number, part) for number, patch in enumerate(patches) for part in _parts(files, patch)]
    parts = [part for _, part in numbered]
    steps, targets = [part.step for part in parts], [part.target for part in parts]
    moves = tuple((step.path, step.new_path) for step in steps if isinstance(step, MoveStep))
    paths = [target.path for target in targets] + [new_path for _, new_path in moves]
    counts_as = {TOOL_FOR_ACTION[patch.action] for patch in patches if patch.action in TOOL_FOR_ACTION}
    if moves:
        counts_as.add("Move")

    async def run() -> ToolResult:
        known_errors = [await errors_in(files, target.real) for target in targets]
        results = await transaction.apply(files, steps)
        lines = []
        for (step, target), result, known in zip(parts, results, known_errors, strict=True):
            if result.edited:
                lines.append(await target.describe(result.edited, known))
            elif isinstance(step, MoveStep):
                lines.append(f"Moved {files.name(step.path)} to {files.name(step.new_path)}")
            else:
                lines.append(f"Deleted {files.name(step.path)}")
        return ToolResult("\n".join(lines), diff="".join(result.diff for result in results))

    def without(skipped_steps: Collection[int]) -> Mapping[str, str]:
        skipped = {numbered[index][0] for index in skipped_steps}
        return {"input": render_patch(patch for number, patch in enumerate(patches) if number not in skipped)}

    names = list(dict.fromkeys(map(files.name, paths)))
    real_paths = tuple({*(target.real for target in targets), *map(moving.resolve_parent, paths)})
    destructive = not all(isinstance(step, WriteStep) for step in steps)
    return Action(
        f"Edit {list_names(names, MAX_NAMES_IN_TITLE)}",
        run,
        Traits(destructive=destructive, side_effect_scope="paths", paths=real_paths),
        Edits(tuple(dict.fromkeys(paths)), tuple(sorted(counts_as)), moves),
        partial(preview_if_readable, targets, partial(transaction.preview, files, steps)),
        edit=FileEdit(partial(transaction.dry_run, files, steps), without),
    )


def _parts(files: SessionFiles, patch: FilePatch) -> list[_Part]:
    target = Target(files, patch.path)
    for given in filter(None, [patch.path, patch.new_path]):
        if given.endswith(("/", os.sep)) or os.path.isdir(files.locate(given)):
            raise ToolError(f"{given} is a folder, and a patch changes only files. Use Move or Delete for a folder.")
    if patch.action == "add":
        return [_Part(WriteStep(target.path, target.overwrite(patch.content, "`*** Update File:`")), target)]
    if patch.action == "delete":
        return [_Part(DeleteStep(target.path), target)]
    hint = "Find it with Glob, or create it with `*** Add File:`."
    rewrite = _naming_the_file(target, target.edit(partial(_update, target, patch.hunks), hint))
    destination = Target(files, patch.new_path, origin=target) if patch.new_path else target
    if moving.resolve_parent(destination.path) == moving.resolve_parent(target.path):
        return [_Part(WriteStep(target.path, rewrite), target)]
    if patch.hunks and target.path.is_symlink():
        raise ToolError(f"{files.name(target.path)} is a link. Update it in one patch, and move it in another.")
    # The move comes first, because a buffer that holds an unsaved edit cannot be moved.
    parts = [_Part(MoveStep(target.path, destination.path), target)]
    if patch.hunks:
        parts.append(_Part(WriteStep(destination.path, rewrite), destination))
    return parts


def _update(target: Target, hunks: list[PatchHunk], text: str) -> str:
    if notebooks.is_notebook(target.real):
        hunks = [
            replace(hunk, lines=[line for line in hunk.lines if not notebooks.OUTPUT_LINE.match(line.text)])
            for hunk in hunks
        ]
    for hunk in hunks:
        old = "\n".join(hunk.old_lines)
        guards.refuse_line_numbers(target.real, old, "\n".join(line.text for line in hunk.lines if line.mark == "+"))
        guards.refuse_elision(old, "\n".join(hunk.new_lines))
    return apply_hunks(text, hunks)


def _naming_the_file(target: Target, rewrite: Rewrite) -> Rewrite:
    def named(content: Content | None) -> str:
        try:
            return rewrite(content)
        except ToolError as error:
            raise ToolError(f"The patch was not applied. In {target.name}: {error}") from None

    return named
