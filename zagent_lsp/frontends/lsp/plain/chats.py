"""The chat files of one editor: which session each shows, which is current, and how text in one becomes a turn."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from zagent_lsp.agent.session import Session
from zagent_lsp.api import events
from zagent_lsp.api.events import Event, PermissionRequested
from zagent_lsp.api.results import Attachment
from zagent_lsp.api.wording import duration, one_line
from zagent_lsp.app.application import App
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import CHAT_SUFFIX, real_path
from zagent_lsp.base.storage import write_private
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.editor import LspEditor
from zagent_lsp.frontends.lsp.plain import chat_text
from zagent_lsp.frontends.lsp.plain.chat import Chat
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.history.store import UNUSED_SECONDS
from zagent_lsp.ports.editor import Buffer, BufferEvent

OPEN_SECONDS = 3
SHOW_SECONDS = 8
NAME_CHARACTERS = 40


class Chats:
    """Opens and creates chat files, and sends what the user types in them."""

    def __init__(
        self,
        app: App,
        client: Connection,
        editor: LspEditor,
        progress: Progress,
        spawn: Spawn,
        inform: Callable[[str], None],
    ) -> None:
        self.current: Chat | None = None
        """The one that the user last opened, typed in or sent from."""
        self.in_sight: Chat | None = None
        """None if the user was last seen in another kind of file. LSP does not tell which window has the focus."""
        self.sight_listeners: list[Callable[[], None]] = []
        self._app, self._client, self._editor, self._progress, self._spawn = app, client, editor, progress, spawn
        self._inform = inform
        self._chats: dict[Path, Chat] = {}
        self._showing = anyio.Lock()
        editor.watch(self._on_buffer_event)
        for buffer in editor.buffers():
            self._on_buffer_event("opened", buffer)

    @property
    def all(self) -> Collection[Chat]:
        return self._chats.values()

    def note_activity(self, buffer: Buffer | None) -> None:
        """The user has done something in that buffer."""
        self._look_at(self.at(buffer.path) if buffer and chat_text.is_chat(buffer.path) else None)

    def at(self, path: Path) -> Chat:
        if path not in self._chats:
            self._chats[path] = Chat(path, self._editor, self._spawn)
        return self._chats[path]

    def of(self, session_id: str) -> Chat | None:
        """Where a copy of a file shows the same session, the current one has it."""
        candidates = (self.current, *reversed(self._chats.values()))
        return next((chat for chat in candidates if chat and chat.session_id == session_id), None)

    def name_of(self, session_id: str) -> str:
        """Empty for the current chat, and for a session that has no chat file."""
        if self.of(session_id) in (None, self.current):
            return ""
        return f"“{one_line(self._app.activity_of(session_id).title, NAME_CHARACTERS)}”"

    def on_event(self, event: Event) -> None:
        """Shows a turn as progress. The file itself follows the transcript."""
        if isinstance(event.payload, events.FileChanged) and (edited := self._chats.get(Path(event.payload.path))):
            edited.guard.on_agent_edit(edited.text)
        if (chat := self.of(event.session_id)) is None:
            return
        turn_id = event.turn_id or ""
        match payload := event.payload:
            case events.SessionResumed():
                self._spawn(partial(self._resume, chat))
            case events.TurnStarted():
                self._progress.begin(turn_id, "zagent", self._app.session(event.session_id).cancel)
            case events.ToolStarted():
                self._progress.report(turn_id, payload.title)
            case events.PermissionRequested():
                self._progress.report(turn_id, f"Waiting for you: {payload.title}")
            case events.ModelRetry():
                self._progress.report(turn_id, f"Trying again in {duration(payload.delay_ms / 1000)}")
            case events.ToolFinished() | events.PermissionResolved():
                self._progress.report(turn_id, "Working")
            case events.TurnSteerQueued():
                self._inform("Your message is queued for the next step.")
            case events.TurnCompleted():
                self._progress.end(turn_id, payload.status.capitalize())
            case _:
                pass

    async def show(self, *, fresh: bool = False, take_focus: bool = True) -> Chat:
        async with self._showing:
            chat = self.current
            if fresh or chat is None or not (chat.buffer or await anyio.Path(chat.path).exists()):
                chat = self.current = await self._create()
            if take_focus or not chat.buffer:
                await self._reveal(chat, take_focus=take_focus)
            if take_focus:
                self._look_at(chat)
            return chat

    async def show_session(self, session_id: str) -> None:
        """A session that has no chat file, such as one from the terminal, gets one."""
        async with self._showing:
            chat = self.of(session_id)
            if chat is None or not (chat.buffer or await anyio.Path(chat.path).exists()):
                chat = await self._add_file(await self.folder(), await self._app.resume_session(session_id))
            await self._reveal(chat, take_focus=True)
            self._look_at(chat)

    async def show_question(self, request: PermissionRequested) -> None:
        """Returns when the chat file has all of it. A file that the user has closed is opened again."""
        if chat := self.of(request.session_id):
            if chat.was_open and not chat.buffer:
                await self._reveal(chat, take_focus=False)
            await chat.flush()

    async def folder(self) -> Path:
        return await anyio.to_thread.run_sync(_make_chat_folder, self._app.home)

    async def show_file(self, path: Path, purpose: str) -> None:
        """For a file that is no chat."""
        await self._show_document(path, purpose, Position(0, 0), take_focus=True)

    async def send(self, path: Path | None, take_as_answer: Callable[[str, str], bool]) -> None:
        """`take_as_answer` gets the session's id and the draft, and says whether that has answered a question."""
        chat = self.at(path) if path and chat_text.is_chat(path) else self.current
        if chat is None or not chat.buffer:
            raise UserError("No chat file is open. Run the command zagent.chat first.")
        self._look_at(chat)
        async with chat.send_lock:
            session = await self._session(chat)
            chat.guard.check()
            if not (text := await chat.take_draft()):
                raise UserError(f"There is nothing to send. Type under the last “{chat_text.YOU}” first.")
            if not take_as_answer(session.id, text):
                await self._send_text(chat, session, text, (), typed=True)

    async def ask(self, text: str, attachments: Sequence[Attachment]) -> None:
        chat = await self.show(take_focus=False)
        async with chat.send_lock:
            await self._send_text(chat, await self._session(chat), text, attachments)

    async def session(self, chat: Chat | None = None) -> Session:
        """The chat's; with no chat, the newest that a plugin has open."""
        if chat := chat or self.current:
            async with chat.send_lock:
                return await self._session(chat)
        if not (sessions := [session for session in self._app.sessions.values() if not session.is_inline]):
            raise UserError("There is no session yet. Run the command zagent.chat first.")
        return sessions[-1]

    async def _send_text(
        self, chat: Chat, session: Session, text: str, attachments: Sequence[Attachment], *, typed: bool = False
    ) -> None:
        """Text that the session does not take goes back to the draft."""
        try:
            await session.send(text, attachments, typed=typed)
        except UserError:
            await chat.add_to_draft(text)
            raise

    async def _session(self, chat: Chat) -> Session:
        if chat.session_id is None:
            await chat.bind(session := await self._app.new_session())
            return session
        try:
            session = await self._app.resume_session(chat.session_id)
        except UserError as error:
            return await self._substitute(chat, chat.session_id, str(error))
        await chat.follow(session)
        return session

    async def _substitute(self, chat: Chat, session_id: str, problem: str) -> Session:
        """For a session that another window holds, or that is gone."""
        try:
            session = await self._app.fork_session(session_id)
            remark = f"{problem} This file goes on with a copy."
        except UserError:
            session = await self._app.new_session()
            remark = "The log of this chat is gone, so a new session starts here. It knows nothing of the above."
        await chat.bind(session)
        chat.remark(remark)
        return session

    async def _create(self) -> Chat:
        folder = await self.folder()
        await anyio.to_thread.run_sync(_delete_unused_files, folder, set(self._chats))
        return await self._add_file(folder, await self._app.new_session())

    async def _add_file(self, folder: Path, session: Session) -> Chat:
        """A file that is there already follows the session once the editor has opened it."""
        chat = self.at(folder / f"{session.id}{CHAT_SUFFIX}")
        if not await anyio.Path(chat.path).exists():
            chat.session_id = session.id
            await anyio.to_thread.run_sync(write_private, chat.path, chat_text.NEW_FILE.encode())
            await chat.follow(session)
            await chat.flush()
        return chat

    def _look_at(self, chat: Chat | None) -> None:
        self.current, left, self.in_sight = chat or self.current, self.in_sight, chat
        if left is chat:
            return
        for changed in (left, chat):
            if changed and changed.session_id:
                self._app.set_left(changed.session_id, is_left=changed is left)
        for listen in self.sight_listeners if chat else ():
            listen()

    async def _reveal(self, chat: Chat, *, take_focus: bool) -> None:
        text = chat.text if chat.buffer else await anyio.to_thread.run_sync(chat.text_on_disk)
        last_line = Position(max(0, text.count("\n") - 1), 0)
        if await self._show_document(chat.path, "chat", last_line, take_focus=take_focus):
            if not await self._editor.wait_until(lambda: chat.buffer is not None, OPEN_SECONDS):
                self._inform("The chat is not connected. Have the editor use zagent-lsp for Markdown files too.")

    async def _show_document(self, path: Path, purpose: str, cursor: Position, *, take_focus: bool) -> bool:
        """False if the editor would not, so that the user was asked to open it."""
        params = {"uri": self._editor.uri_of(path), "takeFocus": take_focus, "selection": Range(cursor, cursor)}
        try:
            with anyio.fail_after(SHOW_SECONDS):
                await self._client.request(types.WINDOW_SHOW_DOCUMENT, params)
        except (JsonRpcException, TimeoutError):
            self._inform(f"Open {path} to {purpose}.")
            return False
        return True

    def _on_buffer_event(self, event: BufferEvent, buffer: Buffer) -> None:
        if chat_text.is_chat(buffer.path):
            chat = self.at(buffer.path)
            chat.guard.on_buffer_event(event, buffer.text)
            if event == "opened":
                self._opened(chat)
            elif event == "closed":
                chat.pause()
                self._look_at(None if self.in_sight is chat else self.in_sight)
        if event == "opened" or (event == "changed" and buffer not in self._editor.editing):
            self.note_activity(buffer)

    def _opened(self, chat: Chat) -> None:
        chat.was_open = True
        chat.session_id = chat.session_id or chat_text.session_of(chat.path, chat.text)
        chat.catch_up()
        if chat.session_id:
            self._spawn(partial(self._resume, chat))

    async def _resume(self, chat: Chat) -> None:
        """Whatever stands in the way is told when the user sends."""
        async with chat.send_lock:
            with suppress(UserError):
                await chat.follow(await self._app.resume_session(chat.session_id or ""))


def _delete_unused_files(folder: Path, kept: Collection[Path]) -> None:
    """Old chat files in which nothing was ever typed go, as their sessions do."""
    untouched, oldest = chat_text.NEW_FILE.encode(), time.time() - UNUSED_SECONDS
    for path in folder.glob(f"ses_*{CHAT_SUFFIX}"):
        with suppress(OSError):
            status = path.lstat()
            if (
                path not in kept
                and status.st_mtime < oldest
                and status.st_size == len(untouched)
                and path.read_bytes() == untouched
            ):
                path.unlink()


def _make_chat_folder(home: Path) -> Path:
    folder = home.resolve() / ".zagent" / "chat"
    if real_path(folder) != folder:
        raise UserError(f"{folder} is a link, and a chat is not written through one. Remove the link.")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        (folder / ".gitignore").write_bytes(b"*\n")
    return folder
