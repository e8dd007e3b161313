"""Several chats with no plugin: code actions list them, a message tells of one that is out of sight, and a diagnostic
in each chat file names its background tasks and what the others are doing.
"""

from collections.abc import Callable, Iterator
from functools import partial

import anyio

from zagent_lsp.api.sessions import SessionActivity, SessionSummary
from zagent_lsp.api.wording import one_line
from zagent_lsp.app.application import App
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.escaping import strictly_visible
from zagent_lsp.frontends.lsp.approvals import REMINDER_SECONDS
from zagent_lsp.frontends.lsp.plain import actions
from zagent_lsp.frontends.lsp.plain.actions import ActionOffer
from zagent_lsp.frontends.lsp.plain.chat import Chat
from zagent_lsp.frontends.lsp.plain.chats import NAME_CHARACTERS, Chats
from zagent_lsp.frontends.lsp.plain.diagnostics import DiagnosticPublisher

MAX_LISTED_CHATS = 10


class ChatList:
    """Answers from memory, as code actions must."""

    def __init__(
        self, app: App, chats: Chats, publisher: DiagnosticPublisher, spawn: Spawn, inform: Callable[[str], None]
    ) -> None:
        self._app, self._chats, self._publisher, self._spawn, self._inform = app, chats, publisher, spawn, inform
        self._stored: list[SessionSummary] = []
        app.activity_listeners.append(self._on_activity)
        chats.sight_listeners.append(self._refresh)

    def offers(self, chat: Chat) -> Iterator[ActionOffer]:
        yield actions.new_chat()
        for row in self._others(chat)[:MAX_LISTED_CHATS]:
            yield actions.open_chat(row.session_id, one_line(row.title, 60), row.label)

    def _others(self, chat: Chat) -> list[SessionActivity]:
        """Those that wait come first, then those with other news, then the rest from newest to oldest."""
        # Only the open sessions know what is going on now.
        rows = {row.session_id: SessionActivity(row.session_id, row.title, "closed") for row in self._stored}
        for session_id, session in self._app.sessions.items():
            activity = self._app.activity_of(session_id)
            if not session.is_inline and (activity.label or session_id in rows):
                rows[session_id] = activity
        rows.pop(chat.session_id or "", None)
        return sorted(rows.values(), key=lambda row: (row.state != "waiting", not row.label))

    def _on_activity(self, activity: SessionActivity) -> None:
        if not self._chats.all:
            return
        self._show_notes()
        if activity.alert:
            self._refresh()
        chat = self._chats.of(activity.session_id)
        # A question announces itself.
        if chat and chat is not self._chats.in_sight and activity.alert and activity.alert.kind != "waiting":
            self._spawn(partial(self._announce, chat, activity.alert.message))

    def _refresh(self) -> None:
        self._spawn(self._read_stored)

    def _show_notes(self) -> None:
        self._publisher.show_notes({chat.path: note for chat in self._chats.all if (note := self._note_for(chat))})

    def _note_for(self, chat: Chat) -> str:
        session = self._app.sessions.get(chat.session_id or "")
        tasks = [f"In the background: {task.description}" for task in session.running_tasks] if session else []
        others = [f"“{one_line(row.title, NAME_CHARACTERS)}”: {row.label}" for row in self._others(chat) if row.label]
        return strictly_visible(" · ".join([*tasks, *others]))

    async def _read_stored(self) -> None:
        self._stored = [row for row in (await self._app.list_sessions()).sessions if not row.blank]
        self._show_notes()

    async def _announce(self, chat: Chat, message: str) -> None:
        await chat.flush()
        await anyio.sleep(REMINDER_SECONDS)
        self._inform(strictly_visible(message))
