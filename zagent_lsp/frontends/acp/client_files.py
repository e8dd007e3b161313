"""Reads and writes files through the client, in the name of the session that is at work.

All sessions share one workspace, but ACP's requests name a session, and Zed's review belongs to it. Every task of a
session descends from one of its requests, so the session is carried in a context variable.
"""

import logging
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path

import anyio
from acp import schema

from zagent_lsp.base.ids import new_id
from zagent_lsp.base.paths import real_path
from zagent_lsp.frontends.acp.calls import markdown
from zagent_lsp.frontends.acp.client import Client, unless_refused

logger = logging.getLogger(__name__)

READ_SECONDS = 10
WRITE_UNDER_OPTIONS = [
    schema.PermissionOption(option_id="write", name="Write both to disk", kind="allow_once"),
    schema.PermissionOption(option_id="leave", name="Only if I have saved it", kind="reject_once"),
]


class ClientFiles:
    """Paths are real ones. The client gets them as it spells its folders, and is asked only about files in those."""

    def __init__(self, client: Client) -> None:
        self.is_answering = True
        """False after a read has timed out, so that each further file does not cost as much."""
        self._client = client
        self._session_id: ContextVar[str] = ContextVar("session_id", default="")
        self._folders: dict[str, dict[Path, Path]] = {}

    @property
    def can_write(self) -> bool:
        return self._client.writes_files

    def add_session(self, session_id: str, folders: Sequence[Path]) -> None:
        self._folders[session_id] = {real_path(folder): folder for folder in folders}

    def remove_session(self, session_id: str) -> None:
        self._folders.pop(session_id, None)

    def work_for(self, session_id: str) -> None:
        """Holds for the calling task, and for those that it starts."""
        self._session_id.set(session_id)

    def covers(self, path: Path) -> bool:
        return self._client.reads_files and self._spelling(path) is not None

    async def read(self, path: Path) -> str | None:
        if not self.is_answering or (name := self._spelling(path)) is None:
            return None
        with anyio.move_on_after(READ_SECONDS):
            response = await unless_refused(self._client.connection.read_text_file(self._session_id.get(), name))
            return response.content if response else None
        logger.warning("The client did not answer a read in %d s. The disk is used until the next turn.", READ_SECONDS)
        self.is_answering = False
        return None

    async def write(self, path: Path, text: str) -> bool:
        async def request(name: str) -> bool:
            await self._client.connection.write_text_file(self._session_id.get(), name, text)
            return True

        name = self._spelling(path)
        return name is not None and bool(await unless_refused(request(name)))

    async def ask_to_write_under(self, path: Path) -> bool:
        """Whether the user lets their unsaved text go to the disk, along with an edit."""
        session_id, call_id = self._session_id.get(), new_id("request")
        reason = (
            "This editor is not known to take an edit safely. Your unsaved text can be written to disk together with "
            "the edit; reload the file afterwards. Or save it first."
        )
        call = schema.ToolCall(
            tool_call_id=call_id, title=f"{path.name} has unsaved changes", status="pending", content=[markdown(reason)]
        )
        picked = None
        self._client.update(session_id, schema.ToolCallStart(**dict(call)))
        try:
            picked = await self._client.choose(session_id, schema.ToolCallUpdate(**dict(call)), WRITE_UNDER_OPTIONS)
        finally:
            status: schema.ToolCallStatus = "completed" if picked else "failed"
            self._client.update(session_id, schema.ToolCallProgress(tool_call_id=call_id, status=status))
        return picked == "write"

    def _spelling(self, path: Path) -> str | None:
        folders = self._folders.get(self._session_id.get(), {})
        names = (str(given / path.relative_to(real)) for real, given in folders.items() if path.is_relative_to(real))
        return next(names, None)
