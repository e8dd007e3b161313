"""The methods of ACP's agent side. The SDK checks each request's params, and calls the method of its name."""

import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from acp import PROTOCOL_VERSION, RequestError, schema
from anyio.abc import TaskGroup

from zagent_lsp import __version__
from zagent_lsp.agent.session import Session
from zagent_lsp.api import events
from zagent_lsp.api.sessions import SessionActivity
from zagent_lsp.app.application import App
from zagent_lsp.app.spec import SessionExtras
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.config.identity import is_same_folder
from zagent_lsp.config.settings import McpServerSetting
from zagent_lsp.frontends.acp.chat import INTERNAL_ERROR, Chat
from zagent_lsp.frontends.acp.client import Client
from zagent_lsp.frontends.acp.client_files import ClientFiles
from zagent_lsp.frontends.acp.editor import AcpEditor
from zagent_lsp.frontends.acp.prompts import Block, read_prompt
from zagent_lsp.history.titles import UNTITLED
from zagent_lsp.ports.access import Answer
from zagent_lsp.ports.model import ModelError

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio

INVALID_PARAMS, NOT_FOUND = -32602, -32002
MCP_SOURCE = "your editor's settings"
CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        delete=schema.SessionDeleteCapabilities(),
        additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


def as_request_errors(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Puts an error's words in the response's `message`, which is all that most clients show."""

    @functools.wraps(method)
    async def run(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return await method(*arguments, **options)
        except BadArgument as error:
            raise RequestError(INVALID_PARAMS, str(error)) from None
        except (UserError, ModelError, OSError) as error:
            raise RequestError(INTERNAL_ERROR, str(error)) from None

    return run


class Agent:
    """The open sessions of one client. The SDK passes a request's `_meta` as further keywords, which are ignored."""

    app: App

    def __init__(self, client: Client, group: TaskGroup) -> None:
        self._client, self._group = client, group
        self._files = ClientFiles(client)
        self.editor = AcpEditor(self._files)
        self._chats: dict[str, Chat] = {}
        self._unannounced: set[str] = set()

    async def initialize(
        self,
        client_capabilities: schema.ClientCapabilities | None,
        client_info: schema.Implementation | None,
        **_: Any,
    ) -> schema.InitializeResponse:
        self._client.introduce(client_capabilities, client_info)
        self._spawn(self.app.warm_up)
        info = schema.Implementation(name="zagent-lsp", title="zagent", version=__version__)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION, agent_capabilities=CAPABILITIES, agent_info=info, auth_methods=[]
        )

    async def authenticate(self, **_: Any) -> None:
        raise RequestError(
            INVALID_PARAMS, "There is no login. Keys come from the environment; see `zagent-lsp doctor`."
        )

    @as_request_errors
    async def new_session(
        self, cwd: str, additional_directories: list[str] | None, mcp_servers: list[McpServer] | None, **_: Any
    ) -> schema.NewSessionResponse:
        folder, extras = _folder(cwd), _extras(additional_directories, mcp_servers)
        chat = await self._chat_for(await self.app.new_session(folder, extras=extras), folder, extras)
        self._unannounced.add(chat.session.id)
        return schema.NewSessionResponse(session_id=chat.session.id, modes=chat.modes, config_options=chat.options)

    @as_request_errors
    async def load_session(
        self,
        session_id: str,
        cwd: str,
        additional_directories: list[str] | None,
        mcp_servers: list[McpServer] | None,
        **_: Any,
    ) -> schema.LoadSessionResponse:
        chat = await self._reopen(session_id, _folder(cwd), _extras(additional_directories, mcp_servers), replay=True)
        return schema.LoadSessionResponse(modes=chat.modes, config_options=chat.options)

    @as_request_errors
    async def resume_session(
        self,
        session_id: str,
        cwd: str,
        additional_directories: list[str] | None,
        mcp_servers: list[McpServer] | None,
        **_: Any,
    ) -> schema.ResumeSessionResponse:
        chat = await self._reopen(session_id, _folder(cwd), _extras(additional_directories, mcp_servers), replay=False)
        return schema.ResumeSessionResponse(modes=chat.modes, config_options=chat.options)

    @as_request_errors
    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: Any) -> schema.ListSessionsResponse:
        rows, following = await self.app.list_stored_sessions(None if cwd is None else _folder(cwd), cursor)
        sessions = [
            schema.SessionInfo(session_id=row.session_id, cwd=str(folder), title=row.title, updated_at=row.updated_at)
            for row, folder in rows
        ]
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=following)

    @as_request_errors
    async def close_session(self, session_id: str, **_: Any) -> None:
        self._chat(session_id).cancel()
        await self.app.close_session(session_id)

    @as_request_errors
    async def delete_session(self, session_id: str, **_: Any) -> None:
        if session_id in self.app.sessions:
            await self.close_session(session_id)
        await self.app.delete_session(session_id)

    @as_request_errors
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._chat(session_id).set_option("mode", mode_id)

    @as_request_errors
    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        chat = self._chat(session_id)
        await chat.set_option(config_id, value)
        return schema.SetSessionConfigOptionResponse(config_options=chat.options)

    @as_request_errors
    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        chat = self._chat(session_id)
        return schema.PromptResponse(stop_reason=await chat.prompt(read_prompt(prompt, chat.session)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        """The id is a session's, or a background subagent's."""
        for chat in list(self._chats.values()):
            if chat.session.id == session_id:
                chat.cancel()
            elif session_id in chat.updates.subagents.shown:
                await chat.session.stop_task(session_id)

    async def ask(self, request: events.PermissionRequested) -> Answer:
        chat = self._chats.get(request.session_id)
        return await chat.ask(request) if chat else Answer("deny")

    def on_event(self, event: events.Event) -> None:
        match event.payload:
            case events.TurnStarted():
                self.editor.on_turn_started()
            case events.FileChanged(path=path):
                self.editor.on_file_changed(Path(path))
            case events.SessionEnded():
                self._chats.pop(event.session_id, None)
                self._files.remove_session(event.session_id)
            case _:
                pass
        if chat := self._chats.get(event.session_id):
            chat.on_event(event.payload)

    def on_activity(self, activity: SessionActivity) -> None:
        if (chat := self._chats.get(activity.session_id)) and activity.title != UNTITLED:
            chat.show_title(activity.title)

    def on_result(self, result: Any) -> None:
        """A new session begins once the client has its id."""
        if isinstance(result, dict) and (session_id := result.get("sessionId")) in self._unannounced:
            self._unannounced.remove(session_id)
            self._spawn(lambda: self._chat(session_id).begin(replay=False))

    def _chat(self, session_id: str) -> Chat:
        if session_id not in self._chats or session_id not in self.app.sessions:
            raise RequestError(NOT_FOUND, f"Session {session_id[:80]!r} is not open. Load it, or start a new one.")
        self._files.work_for(session_id)
        return self._chats[session_id]

    async def _reopen(self, session_id: str, folder: Path, extras: SessionExtras, *, replay: bool) -> Chat:
        """A session that is open already keeps its work and its grants, unless the client now gives it other extras."""
        if (chat := self._chats.get(session_id)) and chat.extras != extras:
            await self.close_session(session_id)
        try:
            session = await self.app.resume_session(session_id, extras, fallback_cwd=folder)
        except BadArgument as error:
            raise RequestError(NOT_FOUND, str(error)) from None
        if not is_same_folder(session.cwd, folder):
            session.warn(f"This session began in {session.cwd}, and goes on there.")
        await self._chat_for(session, folder, extras)
        await self._chat(session_id).begin(replay=replay)
        return self._chat(session_id)

    async def _chat_for(self, session: Session, folder: Path, extras: SessionExtras) -> Chat:
        self._files.add_session(session.id, [folder, *extras.roots])
        chat = self._chats.setdefault(session.id, Chat(self._client, session, extras, self._spawn))
        await chat.load_choices()
        return chat

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except UserError as error:
                logger.debug("Background work was refused, as in a closed session: %s", type(error).__name__)
            except Exception:
                logger.exception("Background work failed")

        self._group.start_soon(guarded)


def _folder(given: str) -> Path:
    if "\0" in given or not Path(given).is_absolute():
        raise BadArgument(f"A folder must be an absolute path, and {given[:200]!r} is not.")
    return Path(given)


def _extras(folders: Sequence[str] | None, servers: Sequence[McpServer] | None) -> SessionExtras:
    return SessionExtras(tuple(map(_folder, folders or ())), tuple(map(_server_setting, servers or ())))


def _server_setting(server: McpServer) -> McpServerSetting:
    match server:
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {header.name: header.value for header in server.headers}
            return McpServerSetting(server.name, MCP_SOURCE, server.type, url=server.url, headers=headers)
        case schema.McpServerStdio():
            environment = {variable.name: variable.value for variable in server.env}
            return McpServerSetting(server.name, MCP_SOURCE, "stdio", server.command, tuple(server.args), environment)
        case schema.AcpMcpServer():
            raise BadArgument(f"The MCP server {server.name[:80]!r} must use stdio, http or sse.")
