"""One open session, as an ACP client sees it: its prompts, its options and what it shows."""

import asyncio

import anyio
from acp import RequestError, schema

from zagent_lsp.agent.session import Session
from zagent_lsp.api import events
from zagent_lsp.api.questions import question_item
from zagent_lsp.api.results import Choices, CommandSummary
from zagent_lsp.api.transcript import AddItem, NoticeItem, QuestionItem, TranscriptChanged
from zagent_lsp.app.spec import SessionExtras
from zagent_lsp.frontends.acp.client import Client
from zagent_lsp.frontends.acp.options import Option, config_options, mode_state, set_option
from zagent_lsp.frontends.acp.prompts import Prompt
from zagent_lsp.frontends.acp.questions import Questions
from zagent_lsp.frontends.acp.updates import Updates
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.ports.access import Answer

INTERNAL_ERROR = -32603
RESEND_SECONDS = 1
RETRY = CommandSummary("retry", "Take up the turn that failed")
"""ACP has no request for it. The user's own command of that name wins."""
STOP_REASONS: dict[events.TurnStatus, schema.StopReason] = {
    "completed": "end_turn",
    "cancelled": "cancelled",
    "limit": "max_turn_requests",
    # At "refusal", a client takes back the turn and with it the hook's reason.
    "blocked": "end_turn",
}


class Chat:
    """It sends nothing before `begin`, since a client drops the updates of a session whose id it does not have yet."""

    modes: schema.SessionModeState
    options: list[Option]

    def __init__(self, client: Client, session: Session, extras: SessionExtras, spawn: Spawn) -> None:
        self.session, self.extras, self.updates = session, extras, Updates(client, session.id)
        self._client, self._spawn = client, spawn
        self._questions = Questions(client, session.id, self.updates)
        self._begun = anyio.Event()
        self._turn_ends: dict[str, asyncio.Future[events.TurnCompleted]] = {}
        self._cancel_count = 0
        self._title = ""
        self._commands: list[CommandSummary] = []
        self._refreshing = anyio.Lock()

    async def load_choices(self) -> None:
        choices = await self.session.configure()
        self.modes, self.options = mode_state(choices), config_options(choices, self.session.effort)

    async def begin(self, *, replay: bool) -> None:
        """Without `replay`, it shows only the warnings since the last turn, such as those about the settings."""
        transcript = self.session.transcript
        snapshot = await transcript.subscribe(self._on_changes)
        items, self._commands = transcript.items, []
        self.updates.forget()
        first_new = len(items)
        while first_new and isinstance(last := items[first_new - 1], NoticeItem) and last.turn_id is None:
            first_new -= 1
        self.updates.replay(items[:first_new] if replay else ())
        self.updates.apply(map(AddItem, items[first_new:]))
        self.updates.show_status(snapshot.status)
        self._begun.set()
        self._spawn(self._refresh)

    async def prompt(self, prompt: Prompt) -> schema.StopReason:
        """ACP has no steering. A prompt that comes during a turn joins it, and both end together."""
        cancel_count = self._cancel_count
        await self._begun.wait()
        turn_id = await self._send(prompt)
        ended = self._turn_ends.setdefault(turn_id, asyncio.get_running_loop().create_future())
        try:
            if self._cancel_count != cancel_count:
                self.session.cancel()
            end = await asyncio.shield(ended)
        except anyio.get_cancelled_exc_class():
            self.session.cancel()
            raise
        if self._cancel_count != cancel_count:
            return "cancelled"
        if end.status == "failed" and end.error:
            raise RequestError(INTERNAL_ERROR, end.error.message)
        return STOP_REASONS[end.status]

    def cancel(self) -> None:
        self._cancel_count += 1
        self.session.cancel()

    async def set_option(self, option_id: str, value: str | bool) -> None:
        async with self._refreshing:
            self._show_choices(await set_option(self.session, option_id, value))

    async def ask(self, request: events.PermissionRequested) -> Answer:
        await self._begun.wait()
        items = (item for item in reversed(self.session.transcript.items) if item.id == request.request_id)
        question = next((item for item in items if isinstance(item, QuestionItem)), None)
        return await self._questions.ask(question or question_item(request, self.session.cwd))

    def on_event(self, payload: events.Payload) -> None:
        match payload:
            case events.CompactFailed():
                self.updates.end_compaction(payload)
            case events.CompactionResult():
                self.updates.end_compaction(None)
            case events.SessionConfigured() if self._begun.is_set():
                self._spawn(self._refresh_choices)
            case events.TurnCompleted():
                if ended := self._turn_ends.pop(payload.turn_id, None):
                    ended.set_result(payload)
                self._spawn(self._refresh_commands)
            case _:
                pass

    def show_title(self, title: str) -> None:
        if title != self._title and self._begun.is_set():
            self._title = title
            self._client.update(self.session.id, schema.SessionInfoUpdate(title=title))

    async def _send(self, prompt: Prompt) -> str:
        """Returns the id of the turn that it starts or joins."""
        if prompt.is_typed and prompt.text.strip() == f"/{RETRY.name}" and RETRY in await self._offered_commands():
            return (await self.session.retry()).id
        return (await self.session.send(prompt.text, prompt.attachments, typed=prompt.is_typed)).turn_id

    async def _offered_commands(self) -> list[CommandSummary]:
        commands = list(await self.session.commands())
        return commands if any(command.name == RETRY.name for command in commands) else [*commands, RETRY]

    def _on_changes(self, changed: TranscriptChanged) -> None:
        self.updates.apply(changed.changes)

    async def _refresh(self) -> None:
        """The commands come once the session has loaded. By then it may have found a local model, too."""
        await self._refresh_commands()
        await self._refresh_choices()
        # Zed misses commands that come before it has drawn the chat, as after a load.
        await anyio.sleep(RESEND_SECONDS)
        self._commands = []
        await self._refresh_commands()

    async def _refresh_commands(self) -> None:
        if (commands := await self._offered_commands()) != self._commands:
            self._commands = commands
            update = schema.AvailableCommandsUpdate(available_commands=list(map(_command, commands)))
            self._client.update(self.session.id, update)

    async def _refresh_choices(self) -> None:
        async with self._refreshing:
            self._show_choices(await self.session.configure())

    def _show_choices(self, choices: Choices) -> None:
        if choices.mode != self.modes.current_mode_id:
            self.modes = mode_state(choices)
            self._client.update(self.session.id, schema.CurrentModeUpdate(current_mode_id=choices.mode))
        if (offered := config_options(choices, self.session.effort)) != self.options:
            self.options = offered
            self._client.update(self.session.id, schema.ConfigOptionUpdate(config_options=offered))


def _command(command: CommandSummary) -> schema.AvailableCommand:
    hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=command.argument_hint))
    return schema.AvailableCommand(
        name=command.name, description=command.description, input=hint if command.argument_hint else None
    )
