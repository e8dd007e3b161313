"""The edits that a session and its subagents have made in buffers, and that are not yet known to be on disk.

The list is also kept in the session's folder, so that a session that is resumed after a crash still knows them.
"""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from zagent_lsp.base.storage import write_private
from zagent_lsp.base.value import Value
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import AgentEdit, BufferState, plain_text
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.workspace import Workspace, sized

logger = logging.getLogger(__name__)


class _StoredEdit(Value):
    """An `AgentEdit`, with its texts named by their digests in the snapshot store. This is a stored format."""

    path: str
    base: str | None
    text: str
    mixed: bool = False
    changes_final_newline: bool = False


class UnsavedEdits:
    """The unsaved edits of a session and its subagents, in memory and in a file."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots, folder: Path, session_id: str) -> None:
        self._workspace, self._snapshots = workspace, snapshots
        # A fork gets a copy of the folder, and must not take these edits for its own.
        self._file = folder / f"unsaved-{session_id}.json"
        self._edits: list[AgentEdit] = []
        self.reported: dict[AgentEdit, object] = {}
        """The obstacle that this session last warned of. Two sessions can have a part in one edit."""
        self._is_loaded = False
        self._lock = anyio.Lock()

    def holder(self, edit: AgentEdit) -> BufferState | None:
        """The buffer in which the edit waits to be saved. None once it is saved or lost."""
        buffer_state = self._workspace.buffer_state(edit.path)
        return buffer_state if buffer_state and buffer_state.is_modified and buffer_state.edit is edit else None

    async def add(self, edit: AgentEdit) -> None:
        """Call it again whenever the edit grows."""
        async with self._lock:
            await self._load()
            if edit not in self._edits:
                self._edits.append(edit)
            await self._store()

    async def remove(self, edits: Iterable[AgentEdit]) -> None:
        async with self._lock:
            await self._replace([edit for edit in self._edits if edit not in edits])

    async def pending(self) -> list[AgentEdit]:
        """Drops the edits that have reached the disk, and returns the others. One with no `holder` is lost."""
        if self._is_loaded and not self._edits:
            return []
        async with self._lock:
            await self._load()
            found = [await self._follow(edit) for edit in self._edits]
            await self._replace(list(dict.fromkeys(edit for edit in found if not edit.saved)))
            return list(self._edits)

    async def _follow(self, edit: AgentEdit) -> AgentEdit:
        """Looks on disk and in the present buffer for an edit whose own buffer was closed, reloaded or forgotten."""
        buffer_state = self._workspace.buffer_state(edit.path)
        if buffer_state:
            await buffer_state.refresh()
        if edit.saved or self.holder(edit):
            return edit
        # A buffer's base was on disk once, so an edit in there was saved, whatever has replaced it since.
        saved_texts = [buffer_state.on_disk, buffer_state.base] if buffer_state else [await self._read(edit.path)]
        edit.saved = await sized(len(edit.text), lambda: any(map(edit.is_in, saved_texts)))
        if buffer_state and buffer_state.is_modified and not edit.saved:
            text = plain_text(buffer_state.buffer.text)
            if await sized(len(text), lambda: edit.is_in(text)):
                return buffer_state.adopt(edit)
        return edit

    async def _read(self, path: Path) -> str | None:
        try:
            content = await self._workspace.read(path, "")
        except ToolError:
            return None
        return content.plain if content else None

    async def _replace(self, edits: list[AgentEdit]) -> None:
        if edits != self._edits:
            self._edits = edits
            self.reported = {edit: obstacle for edit, obstacle in self.reported.items() if edit in edits}
            await self._store()

    async def _load(self) -> None:
        if not self._is_loaded and self._file.exists():
            self._edits = await anyio.to_thread.run_sync(self._read_file)
        self._is_loaded = True

    async def _store(self) -> None:
        await anyio.to_thread.run_sync(self._write_file, [edit for edit in self._edits if not edit.saved])

    def _read_file(self) -> list[AgentEdit]:
        def text_of(digest: str) -> str:
            return self._snapshots.get(digest).decode(errors="replace")

        try:
            return [
                AgentEdit(
                    Path(stored.path),
                    stored.base and text_of(stored.base),
                    text_of(stored.text),
                    mixed=stored.mixed,
                    changes_final_newline=stored.changes_final_newline,
                )
                for stored in msgspec.json.decode(self._file.read_bytes(), type=list[_StoredEdit])
            ]
        except (OSError, msgspec.MsgspecError, UnicodeError) as error:
            # Their buffers then count as the user's, which are named to the model before a command.
            logger.warning("Cannot read %s: %s", self._file, error)
            return []

    def _write_file(self, edits: Sequence[AgentEdit]) -> None:
        def digest_of(text: str, path: Path) -> str:
            return self._snapshots.put(text.encode(errors="replace"), path)

        try:
            stored = [
                _StoredEdit(
                    str(edit.path),
                    None if edit.base is None else digest_of(edit.base, edit.path),
                    digest_of(edit.text, edit.path),
                    mixed=edit.mixed,
                    changes_final_newline=edit.changes_final_newline,
                )
                for edit in edits
            ]
            if stored:
                write_private(self._file, msgspec.json.encode(stored))
            else:
                self._file.unlink(missing_ok=True)
        except (OSError, ToolError, UnicodeError) as error:
            # The edit is made, and this process still knows it.
            logger.warning("Cannot write %s: %s", self._file, error)
