"""Shows a file or a folder to the model, and remembers what it has then seen."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from zagent_lsp.messages import Image
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import listing
from zagent_lsp.workspace.presenting import image_of, is_image, page
from zagent_lsp.workspace.workspace import sized

if TYPE_CHECKING:
    from zagent_lsp.workspace.files import SessionFiles

ATTACHMENT_BYTES = 200_000
MOST_LISTED = 200


async def show(files: "SessionFiles", given: Path, first: int, count: int | None, limit: int) -> str | Image:
    path = Path(os.path.realpath(given))
    name, version = files.name(path), files.workspace.version_of(path)
    content = await files.workspace.read(path, name)
    if content is None:
        raise ToolError(f"{name} does not exist.{await anyio.to_thread.run_sync(listing.did_you_mean, path)}")
    if file := content.file:
        if is_image(file.data):
            if files.session.accepts_images:
                return image_of(file.data, name)
            return f"{name} is an image, and this model takes none ({len(file.data):,} bytes)."
        if content.is_binary or path.suffix.lower() == ".pdf":
            return f"{name} is a binary file ({len(file.data):,} bytes)."
    text = await sized(len(content.plain), lambda: page(content.plain, first, count, limit))
    files.knowledge.saw(path, name, content.plain, version)
    if content.standing and content.standing.state == "conflict":
        return f"{text}\n[This is the editor's unsaved text. The file on disk has changed too.]"
    return text


async def attach(files: "SessionFiles", path: Path, lines: tuple[int, int] | None = None) -> str | Image:
    if path.is_dir():
        found = await listing.list_files([path.resolve()], files.ripgrep())
        shown = (each for each in map(Path, found[: 10 * MOST_LISTED]) if not files.session.guard.is_denied(each))
        names = sorted(map(files.name, shown))[:MOST_LISTED]
        if len(found) > MOST_LISTED:
            names.append(f"[{len(found) - MOST_LISTED:,} more]")
        return "\n".join(names)
    first, last = sorted(lines) if lines else (1, None)
    limit = min(ATTACHMENT_BYTES, files.session.window * 3 // 4)
    return await show(files, path, first or 1, last - (first or 1) + 1 if last else None, limit)
