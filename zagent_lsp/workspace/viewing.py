"""Shows a file or a folder to the model, and remembers what it has then seen."""

import os
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.messages import Image
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk, listing, notebooks, pdf
from zagent_lsp.workspace.pages import Page, as_block, image_of, is_image, page
from zagent_lsp.workspace.workspace import sized

if TYPE_CHECKING:
    from zagent_lsp.workspace.files import SessionFiles

ATTACHMENT_BYTES = 200_000
MAX_LISTED_NAMES = 200


async def show(files: "SessionFiles", given: Path, first: int, count: int | None, limit: int) -> str | Image:
    path = Path(os.path.realpath(given))
    name, version = files.name(path), files.workspace.version_of(path)
    content = await files.workspace.read(path, name)
    if content is None:
        raise ToolError(f"{name} does not exist.{await anyio.to_thread.run_sync(listing.did_you_mean, path)}")
    # An editor may hold a PDF as text, and then only the disk has its bytes.
    is_open_pdf = content.file is None and path.suffix.lower() == ".pdf"
    if file := (await anyio.to_thread.run_sync(disk.load, path, name) if is_open_pdf else content.file):
        if pdf.is_pdf(file.data):
            text = await anyio.to_thread.run_sync(pdf.text_of, file.data, name, abandon_on_cancel=True)
            return (await sized(len(text), lambda: page(plain_lines(text), first, count, limit))).text
        if is_image(file.data):
            if files.session.accepts_images:
                return image_of(file.data, name)
            return f"{name} is an image, and this model takes none ({len(file.data):,} bytes)."
        if content.is_binary:
            return f"{name} is a binary file ({len(file.data):,} bytes)."
    editable, (text, lines) = await sized(len(content.plain), lambda: _page(path, content.plain, first, count, limit))
    if files.session.limits.text_mode:
        text = as_block(text, name)
    files.reads.reached_by(path, given)
    files.reads.saw(path, name, editable, version, lines, len(text.encode(errors="replace")))
    if content.buffer_state and content.buffer_state.state == "conflict":
        return f"{text}\n[This is the editor's unsaved text. The file on disk has changed too.]"
    return text


def _page(path: Path, text: str, first: int, count: int | None, limit: int) -> tuple[str, Page]:
    """The text that edits apply to, and a page whose `whole_lines` are lines of that text."""
    notebook = notebooks.load(path, text)
    if notebook is None:
        return text, page(text, first, count, limit)
    full = notebook.with_outputs()
    shown = page(full, first, count, limit - len(notebooks.HOW_TO_EDIT))
    is_source = [not line.startswith(notebooks.OUTPUT_PREFIX) for line in full.split("\n")]
    source_index = list(accumulate(is_source, initial=0))
    lines = [source_index[line] for line in shown.whole_lines if is_source[line]]
    return notebook.sources(), Page(f"{shown.text}\n{notebooks.HOW_TO_EDIT}", lines)


async def attach(files: "SessionFiles", path: Path, lines: tuple[int, int] | None = None) -> str | Image:
    if path.is_dir():
        found = await listing.list_files([path.resolve()], files.ripgrep())
        shown = (file for file in map(Path, found[: 10 * MAX_LISTED_NAMES]) if not files.session.policy.is_denied(file))
        names = sorted(map(files.name, shown))[:MAX_LISTED_NAMES]
        if len(found) > MAX_LISTED_NAMES:
            names.append(f"[{len(found) - MAX_LISTED_NAMES:,} more]")
        return "\n".join(names)
    first, last = sorted(lines) if lines else (1, None)
    limit = min(ATTACHMENT_BYTES, files.session.window * 3 // 4)
    return await show(files, path, first or 1, last - (first or 1) + 1 if last else None, limit)
