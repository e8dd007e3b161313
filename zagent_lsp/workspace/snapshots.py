"""A session's store of file contents, named by their SHA-256. It is what makes an undo outlive a restart."""

import hashlib
import re
from pathlib import Path

from zagent_lsp.base.storage import write_private
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.workspace import Content

FROM_BUFFER = "buffer"
"""As a `FileChange`'s encoding: both contents are a buffer's text in UTF-8, not the file's bytes."""


def bytes_of(content: Content) -> bytes:
    return content.file.data if content.file else content.plain.encode(errors="replace")


class Snapshots:
    def __init__(self, session_folder: Path) -> None:
        self._folder = session_folder / "snapshots"

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        try:
            if not (self._folder / digest).exists():
                write_private(self._folder / digest, data)
        except OSError as error:
            raise ToolError(
                f"Cannot keep a copy for undo in {self._folder}: {error.strerror}. "
                "The user has to free some space there first."
            ) from None
        return digest

    def get(self, digest: str) -> bytes:
        """Raises `OSError` for one that is missing or damaged."""
        data = (self._folder / digest).read_bytes() if re.fullmatch(r"[0-9a-f]{64}", digest) else None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise OSError(f"the snapshot {digest[:12]} is damaged")
        return data
