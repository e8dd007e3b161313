"""Shows a file or a folder to the model, and remembers what it has then seen."""

import difflib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.messages import Image
from zagent_lsp.base.paths import real_path
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk, notebooks, pdf, visible
from zagent_lsp.workspace.pages import Page, as_block, image_of, is_image, page
from zagent_lsp.workspace.workspace import sized

if TYPE_CHECKING:
    from zagent_lsp.workspace.files import SessionFiles

ATTACHMENT_BYTES = 200_000
MAX_LISTED_NAMES = 200
MAX_COMPARED_NAMES = 2000
PDF_PAGE_MARKER = re.compile(r"\[Page (\d{1,9}) of \d+\]")


async def show(
    files: "SessionFiles", given: Path, first: int, count: int | None, limit: int, approved: Sequence[Path]
) -> str | Image:
    """Raises `ToolError`, also if the read policy withholds the file."""
    path = real_path(given)
    name, version = files.name(path), files.workspace.version_of(path)
    content = await visible.read(files, given, approved)
    if content is None:
        raise ToolError(f"{name} does not exist.{await anyio.to_thread.run_sync(_did_you_mean, files, path)}")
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


async def lines_of_pages(files: "SessionFiles", path: Path, pages: range, approved: Sequence[Path]) -> tuple[int, int]:
    """The first line and the number of lines that those pages take in a PDF's text."""
    visible.require_open(files, path, approved)
    return await anyio.to_thread.run_sync(_lines_of_pages, path, files.name(path), pages, abandon_on_cancel=True)


def _lines_of_pages(path: Path, name: str, pages: range) -> tuple[int, int]:
    file = disk.load(path, name)
    if file is None or not pdf.is_pdf(file.data):
        raise ToolError(f"`pages` is only for a PDF, and there is none at {name}. Leave it out.")
    lines = plain_lines(pdf.text_of(file.data, name)).split("\n")
    starts = {int(marker[1]): index for index, line in enumerate(lines) if (marker := PDF_PAGE_MARKER.fullmatch(line))}
    if pages.start not in starts:
        raise ToolError(f"`pages` is past the end: {len(starts)} page(s) of {name} can be read.")
    return starts[pages.start] + 1, starts.get(pages.stop, len(lines)) - starts[pages.start]


def _did_you_mean(files: "SessionFiles", path: Path) -> str:
    """Permission to read one file is not permission to list its folder."""
    policy = files.session.policy.reads
    with suppress(OSError):
        if policy.visibility(path.parent).shows_text:
            paths = (os.path.join(path.parent, name) for name in os.listdir(path.parent)[:MAX_COMPARED_NAMES])
            names = [os.path.basename(sibling) for sibling in policy.visible_names(paths)]
            if near := difflib.get_close_matches(path.name, names, 3, 0.7):
                return f" In that folder: {', '.join(near)}."
    return " Find it with Glob."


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


async def attach(
    files: "SessionFiles", path: Path, lines: tuple[int, int] | None, approved: Sequence[Path]
) -> str | Image:
    if path.is_dir():
        visible.require_open(files, path, approved)
        found = await visible.list_files(files, [path.resolve()])
        names = sorted(files.name(Path(name)) for name in found[: 10 * MAX_LISTED_NAMES])[:MAX_LISTED_NAMES]
        if len(found) > MAX_LISTED_NAMES:
            names.append(f"[{len(found) - MAX_LISTED_NAMES:,} more]")
        return "\n".join(names)
    first, last = sorted(lines) if lines else (1, None)
    limit = min(ATTACHMENT_BYTES, files.session.window * 3 // 4)
    return await show(files, path, first or 1, last - (first or 1) + 1 if last else None, limit, approved)
