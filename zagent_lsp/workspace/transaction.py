"""Applies several file changes as one unit: all of them, or none.

    steps = [WriteStep(a, rewrite), MoveStep(a, b), DeleteStep(c)]
    diff = await transaction.preview(files, steps)
    results = await transaction.apply(files, steps)

Steps run in order, and each sees what the earlier ones did. Paths are absolute, as `SessionFiles.locate` gives them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.edits import Overlay, StepPreview
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import moving
from zagent_lsp.workspace.diff import rename_diff, unified_for_approval
from zagent_lsp.workspace.files import Edited, SessionFiles
from zagent_lsp.workspace.workspace import Content, Rewrite, sized


class WriteStep(NamedTuple):
    """Changes or creates a file. `rewrite` gets None if there is no file, may run more than once, and may refuse."""

    path: Path
    rewrite: Rewrite


class DeleteStep(NamedTuple):
    path: Path


class MoveStep(NamedTuple):
    path: Path
    new_path: Path


Step = WriteStep | DeleteStep | MoveStep


class StepResult(NamedTuple):
    diff: str
    edited: Edited | None = None
    """Set for a `WriteStep`."""


async def preview(files: SessionFiles, steps: Sequence[Step]) -> str:
    """Checks every step without changing anything, and returns their diffs. Raises `ToolError` for one that fails."""
    trial = _DryRun(files, {}, warns=True)
    return "".join([(await trial.check(step)).diff for step in steps])


async def dry_run(files: SessionFiles, steps: Sequence[Step], overlay: Overlay) -> list[StepPreview]:
    """Like `preview`, for steps that follow those in the overlay. The user is not told of a failure."""
    trial = _DryRun(files, overlay, warns=False)
    return [await trial.check(step) for step in steps]


async def apply(files: SessionFiles, steps: Sequence[Step]) -> list[StepResult]:
    """Checks every step, then makes them as `SessionFiles.edit` and `moving.relocate` do. Returns one result a step.

    If a step fails or the call is cancelled, the earlier steps are taken back. The `ToolError` says so, and names any
    file that could not be restored because someone changed the same lines meanwhile.
    """
    await preview(files, steps)
    journal: list[FileChange] = []
    try:
        return [await _apply_step(files, step, journal) for step in steps]
    except (ToolError, OSError) as error:
        left = await _roll_back(files, journal)
        outcome = f"These files could not be restored: {', '.join(left)}." if left else "No file was changed."
        raise ToolError(f"{error}\n{outcome}") from None
    except BaseException:
        await _roll_back(files, journal)
        raise


async def _apply_step(files: SessionFiles, step: Step, journal: list[FileChange]) -> StepResult:
    if isinstance(step, WriteStep):
        edited = await files.edit(step.path, step.rewrite, journal)
        return StepResult(edited.diff, edited)
    new_path = moving.resolve_parent(step.new_path) if isinstance(step, MoveStep) else None
    return StepResult(await moving.relocate(files, moving.resolve_parent(step.path), new_path, journal))


async def _roll_back(files: SessionFiles, journal: Sequence[FileChange]) -> list[str]:
    """Returns the names of the files that stay changed."""
    left = await files.roll_back(journal)
    # The log only grows, so the way back is recorded as changes too.
    for change in reversed(journal):
        if change.path not in left:
            files.reads.set_change_cause(Path(change.path), "because your failed change was taken back")
            files.record([replace(change, before=change.after, after=change.before, mode=None, new_folders=0)], [])
    return sorted(files.name(Path(path)) for path in left)


class _Overlaid(NamedTuple):
    """A path in the overlay."""

    content: Content | None
    original: str | None
    """Its text before the first write, or when it was moved here."""
    total: str | None = None
    """The diff from that text, once it has been written."""


class _DryRun:
    """Applies steps to an in-memory overlay of the workspace, to check them."""

    def __init__(self, files: SessionFiles, overlay: dict[Path, _Overlaid], *, warns: bool) -> None:
        self._files, self._overlay, self._warns = files, overlay, warns

    async def check(self, step: Step) -> StepPreview:
        if isinstance(step, WriteStep):
            return await self._write(real_path(step.path), step.rewrite)
        new_path = moving.resolve_parent(step.new_path) if isinstance(step, MoveStep) else None
        diff = await self._relocate(moving.resolve_parent(step.path), new_path)
        return StepPreview(diff, diff)

    async def _read(self, path: Path) -> Content | None:
        if path in self._overlay:
            return self._overlay[path].content
        return await self._files.workspace.read(path, self._files.name(path))

    async def _write(self, path: Path, rewrite: Rewrite) -> StepPreview:
        files, name = self._files, self._files.name(path)
        if self._warns:
            await files.check_editable(path)
        elif buffer_state := files.workspace.buffer_state(path):
            await files.workspace.check_editable(buffer_state, name)
        before = await self._read(path)
        old = before.plain if before else None
        earlier = self._overlay.get(path, _Overlaid(before, old))

        def compare() -> StepPreview:
            after = plain_lines(rewrite(before))
            if before and before.file:
                before.file.encode(after, name)
            diff = unified_for_approval(old, after, name)
            total = diff if earlier.total is None else unified_for_approval(earlier.original, after, name)
            self._overlay[path] = _Overlaid(Content(after, before.file if before else None), earlier.original, total)
            return StepPreview(diff, total, earlier.total)

        return await sized(len(old or ""), compare)

    async def _relocate(self, path: Path, new_path: Path | None) -> str:
        files, name = self._files, self._files.name(path)
        is_file = path in self._overlay or (path.is_file() and not path.is_symlink())
        content = await self._read(path) if is_file else None
        if path not in self._overlay and new_path not in self._overlay:
            diff = await moving.preview(files, path, new_path)
        elif content is None:
            raise ToolError(f"{name} does not exist, or is not a plain file.")
        elif new_path is None:
            diff = unified_for_approval(content.plain, None, name)
        elif await self._read(new_path):
            raise ToolError(f"{files.name(new_path)} already exists.")
        else:
            diff = rename_diff(name, files.name(new_path))
        moving.refuse_unsaved(files, path)
        self._overlay[path] = _Overlaid(None, None)
        if new_path:
            self._overlay[new_path] = _Overlaid(content, content.plain if content else None)
        return diff
