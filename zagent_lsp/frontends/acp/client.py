"""The editor at the other end: what it has announced, and the requests and updates that we send it."""

import logging
from collections.abc import Awaitable
from typing import Literal, TypeVar

from acp import RequestError, schema
from acp.agent.connection import AgentSideConnection
from pydantic import ValidationError

from zagent_lsp.frontends.acp.transport import Transport
from zagent_lsp.ports.access import QuestionSupport

logger = logging.getLogger(__name__)

T = TypeVar("T")

Writes = Literal["auto", "client", "disk"]
Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.SessionInfoUpdate
    | schema.UsageUpdate
    | schema.SessionUpdateNotice
    | schema.SessionUpdateCompactionUpdate
    | schema.SessionUpdateSubagentUpdate
    | schema.SessionUpdateSessionMessage
)


class Client:
    """Until `initialize`, it can do nothing that is optional."""

    connection: AgentSideConnection

    def __init__(self, transport: Transport, writes: Writes) -> None:
        self._transport, self._writes = transport, writes
        self.introduce(None, None)

    def introduce(self, capabilities: schema.ClientCapabilities | None, info: schema.Implementation | None) -> None:
        capabilities = capabilities or schema.ClientCapabilities()
        files, session, elicitation = capabilities.fs, capabilities.session, capabilities.elicitation
        # No capability says whether a write keeps unsaved text, or whether an error's message and a request's second
        # diff are shown. Of the clients that were tried, only Zed does all three.
        is_zed = info is not None and info.name.lower() == "zed"
        self.reads_files = bool(files and files.read_text_file)
        can_write = self.reads_files and bool(files and files.write_text_file)
        self.writes_files = can_write and (self._writes == "client" or (self._writes == "auto" and is_zed))
        self.shows_errors = is_zed
        self.shows_notices = session is not None and session.notices is not None
        self.shows_compaction = session is not None and session.compaction is not None
        self.shows_terminals = (capabilities.field_meta or {}).get("terminal_output") is True
        self.shows_subagents = capabilities.subagents is not None
        # A question sent as a permission request could be answered by a client that approves everything.
        shows_forms = elicitation is not None and elicitation.form is not None
        self.question_support = QuestionSupport(batches=is_zed, choices=shows_forms)

    def update(self, session_id: str, update: Update) -> None:
        """The SDK's `session_update` is a coroutine, and a transcript's subscriber cannot wait."""
        notification = schema.SessionNotification(session_id=session_id, update=update)
        params = notification.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)
        self._transport.post({"jsonrpc": "2.0", "method": "session/update", "params": params})

    async def choose(
        self, session_id: str, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]
    ) -> str | None:
        """The id of the option that the user picked. None for a dismissal or an error."""
        response = await unless_refused(self.connection.request_permission(session_id, call, options))
        return response.outcome.option_id if response and isinstance(response.outcome, schema.AllowedOutcome) else None


async def unless_refused(request: Awaitable[T]) -> T | None:
    """None if the client answers with an error or with nonsense, or has gone."""
    try:
        return await request
    except (RequestError, ValidationError, ConnectionError) as error:
        logger.debug("A request to the client failed: %s", type(error).__name__)
        return None


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)
