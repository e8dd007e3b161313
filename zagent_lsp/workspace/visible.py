"""The workspace as the model may see it. Tools and extensions list, search and read files only through this module.

Every function applies the session's read policy. `approved` are the paths that the running call was permitted to read.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import listing
from zagent_lsp.workspace.grep import Matches, Search, grep
from zagent_lsp.workspace.workspace import Content

if TYPE_CHECKING:
    from zagent_lsp.workspace.files import SessionFiles


def require_open(files: "SessionFiles", path: Path, approved: Sequence[Path] = ()) -> None:
    """Raises `ToolError` unless the file's text, or the folder's names, may be shown."""
    if not (visibility := files.session.policy.reads.visibility(path, approved=approved)).shows_text:
        raise ToolError(f"{files.name(path)} cannot be shown: {visibility.reason}.")


async def read(files: "SessionFiles", path: Path, approved: Sequence[Path] = ()) -> Content | None:
    """The file or its buffer, or None if there is neither. Raises `ToolError`."""
    require_open(files, path, approved)
    target = real_path(path)
    return await files.workspace.read(target, files.name(target))


async def read_to_edit(files: "SessionFiles", path: Path) -> Content | None:
    """For working out an edit that has yet to be approved. The caller must not pass the text on to the model."""
    if not files.session.policy.reads.visibility(path).shows_name:
        raise ToolError("A deny rule covers a file that would be changed")
    return await files.workspace.read(path, files.name(path))


async def list_files(files: "SessionFiles", tops: Sequence[Path], *, unsaved: bool = False) -> list[str]:
    """The files below real folders. With `unsaved`, also those that so far exist only as buffers."""
    found = await listing.list_files(tops, files.ripgrep())
    if unsaved:
        found += [path for path in await _unsaved_texts(files, tops) if not os.path.exists(path)]
    return await anyio.to_thread.run_sync(files.session.policy.reads.visible_names, found, abandon_on_cancel=True)


async def search(files: "SessionFiles", wanted: Search, approved: Sequence[Path] = ()) -> Matches:
    """Searches the disk and the unsaved buffers. `approved` are real."""
    shows_text = files.session.policy.reads.text_filter(approved)
    checked = wanted._replace(admits=lambda path: wanted.admits(path) and shows_text(path))
    texts = await _unsaved_texts(files, wanted.tops)
    return await grep(checked, {path: text for path, text in texts.items() if checked.admits(path)}, files.ripgrep())


async def _unsaved_texts(files: "SessionFiles", tops: Sequence[Path]) -> Mapping[str, str]:
    """The text of the buffers below the tops that differ from disk."""
    states = files.workspace.buffer_states()
    texts = {state.buffer.path: state.buffer.text for state in states if state.is_modified}

    def is_listed(path: Path) -> bool:
        return any(path.is_relative_to(top) and listing.is_listed(path, top) for top in tops)

    listed = await anyio.to_thread.run_sync(lambda: list(filter(is_listed, texts))) if texts else []
    return {str(path): texts[path] for path in listed}
