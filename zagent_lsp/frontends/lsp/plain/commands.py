"""The `zagent.*` commands. Each checks its arguments and returns at once, since some editors freeze until it does."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from zagent_lsp.agent.session import Session
from zagent_lsp.api.attachments import mention_of
from zagent_lsp.api.events import Decision
from zagent_lsp.api.results import AttachedFile
from zagent_lsp.app.application import App
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.text import clean_text
from zagent_lsp.base.value import Value
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.approvals import Approvals
from zagent_lsp.frontends.lsp.documents import real_path_of, selected_lines
from zagent_lsp.frontends.lsp.plain import chat_text, in_place, review_commands
from zagent_lsp.frontends.lsp.plain.answers import Answers
from zagent_lsp.frontends.lsp.plain.chats import Chats
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import Range
from zagent_lsp.frontends.uris import path_of

NAMES = (
    "chat send ask edit attach allow deny reply choose leaveOut editPlan cancel retry compact undo redo keep reject"
).split()
COMMANDS = tuple(f"zagent.{name}" for name in NAMES)
CURRENT = "current"
LASTING: dict[str | None, Decision] = {
    "allowTurn": "allowTurn",
    "allowSession": "allowSession",
    "allowAlways": "allowAlways",
}


class Call(Value):
    command: str
    arguments: Sequence[Any] | None = None

    def at(self, index: int) -> Any:
        return self.arguments[index] if self.arguments and index < len(self.arguments) else None

    def text(self, index: int) -> str | None:
        return clean_text(msgspec.convert(self.at(index), str | None) or "").strip() or None

    def file(self, index: int) -> AttachedFile | None:
        """A uri, and the range that may follow it."""
        if (uri := self.text(index)) is None:
            return None
        if (path := path_of(uri)) is None:
            raise BadArgument(f"{self.command} takes a file: uri, not {uri[:80]!r}. Text with spaces needs quotes.")
        return AttachedFile(path, selected_lines(msgspec.convert(self.at(index + 1), Range | None)))


class Commands:
    """Answers `workspace/executeCommand`."""

    def __init__(
        self,
        app: App,
        chats: Chats,
        approvals: Approvals,
        answers: Answers,
        progress: Progress,
        spawn: Spawn,
        inform: Callable[[str], None],
    ) -> None:
        self._answers, self._progress = answers, progress
        self._app, self._chats, self._approvals, self._spawn, self._inform = app, chats, approvals, spawn, inform

    async def execute(self, params: Any) -> None:
        call = msgspec.convert(params, Call)
        first = call.text(0)
        match call.command:
            case "zagent.chat" if first and chat_text.SESSION.fullmatch(first):
                self._spawn(partial(self._chats.show_session, first))
            case "zagent.chat":
                self._spawn(partial(self._show_chat, fresh=first == "new"))
            case "zagent.send":
                self._spawn(partial(self._chats.send, real_path_of(first) if first else None, self._answers.take_typed))
            case "zagent.ask":
                if first is None:
                    raise BadArgument("zagent.ask takes the text to send, then optionally a uri and a range.")
                self._spawn(partial(self._ask, first, call.file(1)))
            case "zagent.edit":
                params = in_place.params_of(first, call.text(1), call.at(2), self._app.home)
                self._spawn(partial(in_place.edit, self._app, self._progress, params, self._inform))
            case "zagent.attach":
                if (file := call.file(0)) is None:
                    raise BadArgument("zagent.attach takes a uri, then optionally a range.")
                self._spawn(partial(self._attach, file))
            case "zagent.allow":
                self._approvals.answer(first or self._current_question(), LASTING.get(call.text(1), "allow"))
            case "zagent.deny":
                self._approvals.answer(first or self._current_question(), "deny")
            case "zagent.reply":
                decision: Decision = "allow" if call.text(1) == "allow" else "deny"
                self._spawn(partial(self._answers.reply, first or self._current_question(), decision))
            case "zagent.choose":
                self._answers.pick(first, call.text(1), call.text(2))
            case "zagent.leaveOut":
                self._answers.toggle_file(first, msgspec.convert(call.at(1), str | None))
            case "zagent.editPlan":
                self._spawn(partial(self._answers.open_plan, first or self._current_question()))
            case "zagent.cancel" if first == CURRENT and not call.text(1) and (editing := self._running_inline()):
                for session in editing:
                    session.cancel()
            case "zagent.cancel" if first and (call.text(1) or first == CURRENT or first.startswith("file:")):
                self._spawn(partial(self._stop, first, call.text(1)))
            case "zagent.cancel":
                for session in [self._app.session(first)] if first else self._app.sessions.values():
                    session.cancel()
            case "zagent.retry":
                self._spawn(partial(self._retry, first))
            case "zagent.compact":
                self._spawn(partial(self._compact, first))
            case "zagent.undo":
                self._spawn(partial(self._undo, first, call.text(1), even_in_part=call.text(2) == "partial"))
            case "zagent.redo":
                self._spawn(partial(self._redo, first, even_in_part=call.text(1) == "partial"))
            case "zagent.keep" if first:
                self._spawn(partial(review_commands.keep, self._app, first))
            case "zagent.reject" if first:
                self._spawn(partial(review_commands.reject, self._app, first, call.text(1)))
            case "zagent.keep" | "zagent.reject":
                raise BadArgument(f"{call.command} takes `all`, a file's uri, or ids of hunks with commas between.")
            case _:
                raise BadArgument(f"Unknown command {call.command[:80]!r}. The commands are: {', '.join(COMMANDS)}.")

    def _current_question(self) -> str | None:
        """Where several chats wait, a key answers the one that the user is in."""
        session_id = self._chats.in_sight and self._chats.in_sight.session_id
        own = [key for key, question in self._approvals.open.items() if question.request.session_id == session_id]
        if session_id and self._approvals.open and not own:
            # A key that is pressed twice must not allow a command that the user has not seen.
            raise UserError("Nothing waits in this chat. Open the chat that waits, or answer with a code action.")
        return own[0] if len(own) == 1 else None

    async def _show_chat(self, *, fresh: bool) -> None:
        await self._chats.show(fresh=fresh)

    async def _ask(self, text: str, file: AttachedFile | None) -> None:
        """The file shows only the text, so a mention tells the user what was sent with it."""
        if file is None:
            await self._chats.ask(text, ())
        else:
            await self._chats.ask(
                f"{text}\n\n{mention_of(file.path, self._app.home, file.lines) or ''}".strip(), (file,)
            )

    async def _attach(self, file: AttachedFile) -> None:
        if (mention := mention_of(file.path, self._app.home, file.lines)) is None:
            raise UserError(f"No mention can hold the name {file.path.name!r}. Use “Explain this”, or rename the file.")
        chat = await self._chats.show(take_focus=False)
        await chat.add_to_draft(mention)

    def _running_inline(self) -> list[Session]:
        """An inline edit is what the user is looking at, so the key for Stop ends it before a chat's turn."""
        return [session for session in self._app.sessions.values() if session.is_inline and session.active_turn_id]

    async def _stop(self, session_id: str | None, task_id: str | None) -> None:
        session = await self._session(session_id)
        if task_id is None:
            session.cancel()
        elif not await session.stop_task(task_id):
            raise UserError("That task is not running.")

    async def _retry(self, session_id: str | None) -> None:
        await (await self._session(session_id)).retry()

    async def _compact(self, instructions: str | None) -> None:
        session = await self._chats.session()
        result = await session.compact(instructions)
        if result.state == "skipped":
            self._inform(f"Nothing was compacted: {result.reason.rstrip('.')}.")

    async def _undo(self, session_id: str | None, turn_id: str | None, *, even_in_part: bool) -> None:
        session = await self._session(session_id)
        preview = await session.undo(turn_id, dry_run=True)
        if preview.turn_id not in session.undoable_turn_ids and not preview.not_covered:
            self._inform(f"Nothing of {preview.turn_name} is left to undo.")
        elif preview.is_partial and not even_in_part:
            command = f"zagent.undo {session.id} {preview.turn_id} partial"
            self._inform_in_one_line(f"{preview.describe_preview()}\nTo take back what it can, run: {command}")
        else:
            self._inform_in_one_line((await session.undo(preview.turn_id)).describe_undo())

    async def _redo(self, session_id: str | None, *, even_in_part: bool) -> None:
        session = await self._session(session_id)
        preview = await session.redo(dry_run=True)
        if preview.is_partial and not even_in_part:
            command = f"zagent.redo {session.id} partial"
            self._inform_in_one_line(f"{preview.describe_redo_preview()}\nTo redo what it can, run: {command}")
        else:
            self._inform_in_one_line((await session.redo()).describe_redo())

    async def _session(self, name: str | None) -> Session:
        """By its id, by the uri of its chat file, or else the current chat's."""
        if name is None or name == CURRENT:
            return await self._chats.session()
        if (path := real_path_of(name)) and chat_text.is_chat(path):
            return await self._chats.session(self._chats.at(path))
        return await self._app.resume_session(name)

    def _inform_in_one_line(self, text: str) -> None:
        """A message of several lines makes Neovim wait for a key."""
        heading, *lines = (line.removeprefix("- ") for line in text.splitlines() if line)
        self._inform(f"{heading} {'; '.join(lines)}")
