"""The chat files of one editor, and the commands that drive them. Each command returns at once."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from lsprotocol import types

from zagent_lsp.app.application import App
from zagent_lsp.config.store import write_private
from zagent_lsp.events import payloads as events
from zagent_lsp.events.payloads import Event, PermissionRequested
from zagent_lsp.lsp.editor import LspEditor
from zagent_lsp.lsp.mends import ClientError, MendedProtocol
from zagent_lsp.lsp.plain import chat_text
from zagent_lsp.lsp.plain.chat import Chat
from zagent_lsp.lsp.progress import Progress
from zagent_lsp.messages import UserError
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.ports.reports import Attachment
from zagent_lsp.runtime.session import Session
from zagent_lsp.workspace.diff import Splice

OPEN_SECONDS = 1.5
SHOW_SECONDS = 8


class Chats:
    def __init__(
        self,
        app: App,
        client: MendedProtocol,
        editor: LspEditor,
        progress: Progress,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
    ) -> None:
        self.current: Chat | None = None
        self._app, self._client, self._editor, self._progress, self._spawn = app, client, editor, progress, spawn
        self._chats: dict[Path, Chat] = {}
        self._showing = anyio.Lock()
        editor.watch(self._notice)
        for buffer in editor.buffers():
            self._notice("opened", buffer)

    def at(self, path: Path) -> Chat:
        if path not in self._chats:
            self._chats[path] = Chat(path, self._editor, self._spawn)
        return self._chats[path]

    def of(self, session_id: str) -> Chat | None:
        return next((chat for chat in reversed(self._chats.values()) if chat.session_id == session_id), None)

    def hear(self, event: Event) -> None:
        if (chat := self.of(event.session_id)) is None:
            return
        chat.hear(event)
        turn_id = event.turn_id or ""
        match payload := event.payload:
            case events.TurnStarted():
                self._progress.begin(turn_id, "zagent", self._app.session(event.session_id).cancel)
            case events.ToolStarted():
                self._progress.report(turn_id, payload.title)
            case events.PermissionRequested():
                self._progress.report(turn_id, f"Waiting for you: {payload.title}")
            case events.TurnCompleted():
                self._progress.end(turn_id, payload.status.capitalize())
            case _:
                pass

    async def show_question(self, request: PermissionRequested) -> None:
        if chat := self.of(request.session_id):
            if chat.was_open and not self._editor.buffer(chat.path):
                await self._reveal(chat, take_focus=False)
                async with chat.turnstile:
                    chat.add(chat_text.question_block(request) * (chat_text.question_heading(request) not in chat.text))
            await chat.flush(SHOW_SECONDS)

    async def show(self, *, fresh: bool = False, take_focus: bool = True) -> Chat:
        async with self._showing:
            chat = self.current if self.current and not fresh and self.current.path.exists() else await self._create()
            self.current = chat
            if take_focus or not self._editor.buffer(chat.path):
                await self._reveal(chat, take_focus=take_focus)
            return chat

    async def send(self, path: Path | None) -> None:
        chat = self.at(path) if path and chat_text.is_chat(path) else self.current
        if chat is None or not self._editor.buffer(chat.path):
            raise UserError("No chat file is open. Run the command zagent.chat first.")
        self.current = chat
        async with chat.turnstile:
            session = await self._session(chat)
            if not (text := await chat.take_draft()):
                raise UserError(f"There is nothing to send. Type under the last “{chat_text.YOU}” first.")
            await self._say(chat, session, text, ())

    async def ask(self, text: str, attachments: Sequence[Attachment], where: str) -> None:
        """`where` names the attachment as a mention, for steering, which takes none."""
        chat = await self.show(take_focus=False)
        async with chat.turnstile:
            session = await self._session(chat)
            await self._say(
                chat, session, f"{text}\n\n{where}".strip() if session.active_turn_id else text, attachments
            )

    async def session(self, chat: Chat | None = None) -> Session:
        """The chat's; with no chat, the one session that a plugin has open."""
        chat = chat or self.current
        if chat:
            async with chat.turnstile:
                return await self._session(chat)
        if not self._app.sessions:
            raise UserError("There is no session yet. Run the command zagent.chat first.")
        return next(reversed(self._app.sessions.values()))

    async def _say(self, chat: Chat, session: Session, text: str, attachments: Sequence[Attachment]) -> None:
        try:
            rejected = session.steer(text).rejected
            if rejected == "no_active_turn":
                # A turn that is just ending takes no more input.
                await self._editor.wait_until(lambda: session.active_turn_id is None, SHOW_SECONDS)
                session.start_turn(text, attachments)
            elif rejected:
                raise UserError("That is too long to send during a turn. Send it when the turn has ended.")
        except UserError:
            await chat.give_back(text)
            raise

    async def _session(self, chat: Chat) -> Session:
        known = chat.session_id = chat.session_id or chat_text.session_of(chat.path, chat.text)
        if known:
            try:
                return await self._app.resume_session(known)
            except UserError as error:
                with suppress(UserError):
                    session = await self._app.fork_session(known)
                    chat.add(chat_text.remark(f"{error} This file goes on with a copy."))
                    return await self._bind(chat, session)
        return await self._bind(chat, await self._app.new_session())

    async def _bind(self, chat: Chat, session: Session) -> Session:
        chat.session_id, marker = session.id, f"<!-- zagent session: {session.id} -->"

        def mark(text: str) -> Sequence[Splice]:
            old = chat_text.MARKER.search(text)
            return [Splice(*old.span(), marker) if old else Splice(0, 0, marker + ("\r\n" if "\r\n" in text else "\n"))]

        await chat.edit(mark)
        return session

    async def _create(self) -> Chat:
        home = self._app.home.resolve()
        folder = home / ".zagent" / "chat"
        if Path(os.path.realpath(folder)) != folder:
            raise UserError(f"{folder} is a link, and a chat is not written through one. Remove the link.")
        folder.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / ".gitignore"):
            (folder / ".gitignore").write_bytes(b"*\n")
        session = await self._app.new_session()
        chat = self.at(folder / f"{session.id}{chat_text.SUFFIX}")
        chat.session_id = session.id
        write_private(chat.path, chat_text.NEW_FILE.encode())
        return chat

    async def _reveal(self, chat: Chat, *, take_focus: bool) -> None:
        line = (chat.text or chat_text.NEW_FILE).count("\n") - 1
        end = {"line": max(0, line), "character": 0}
        params = {
            "uri": self._editor.uri_of(chat.path),
            "takeFocus": take_focus,
            "selection": {"start": end, "end": end},
        }
        try:
            with anyio.fail_after(SHOW_SECONDS):
                await self._client.call(types.WINDOW_SHOW_DOCUMENT, params)
            await self._editor.wait_until(lambda: self._editor.buffer(chat.path) is not None, OPEN_SECONDS)
        except (ClientError, TimeoutError):
            self._client.tell(
                types.WINDOW_SHOW_MESSAGE, {"type": 3, "message": f"Open {chat.path} to chat with zagent."}
            )

    async def _catch_up(self, chat: Chat) -> None:
        async with chat.turnstile:
            chat.session_id = chat.session_id or chat_text.session_of(chat.path, chat.text)
            with suppress(UserError):
                if chat.session_id:
                    await chat.flush(SHOW_SECONDS)
                    chat.add(
                        chat_text.missing_from(chat.text, (await self._app.resume_session(chat.session_id)).entries)
                    )

    def _notice(self, event: BufferEvent, buffer: Buffer) -> None:
        if event == "opened" and chat_text.is_chat(buffer.path):
            chat = self.current = self.at(buffer.path)
            chat.was_open = True
            self._spawn(partial(self._catch_up, chat))
