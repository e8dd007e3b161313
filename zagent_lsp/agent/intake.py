"""Takes in one message from the user, a prompt or steering: run it as a command, or check it and add it to the view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from zagent_lsp.agent.attachments import Attacher
from zagent_lsp.agent.commands import Commands
from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api.attachments import describe_attachments
from zagent_lsp.api.events import TextDelta
from zagent_lsp.api.results import Attachment
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Image
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.history.entries import CommandEntry, UserEntry
from zagent_lsp.hooks.runner import Hooks
from zagent_lsp.ports.extension import LocalReply, Note, PromptExpansion
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.session import SessionHandle

Sender = Literal["user", "steering", "subagent"]


class BlockedByHook(UserError):
    """A hook refused the message."""


class Accepted(NamedTuple):
    """A message that is ready for the view."""

    entry: UserEntry
    notes: Sequence[Note]


@dataclass(frozen=True, slots=True)
class Intake:
    """Accepting a message may wait or fail, so it is apart from entering it, which does neither."""

    _session: SessionHandle
    _recorder: Recorder
    _models: ModelClient
    _files: Files
    _hooks: Hooks
    _extensions: Extensions
    _context: ContextBuilder
    _engine: ContextEngine
    _commands: Commands
    _attacher: Attacher

    async def accept(self, text: str, attachments: Sequence[Attachment], origin: Sender) -> Accepted | LocalReply:
        """Raises `UserError` for a message that is refused."""
        notes: list[Note] = []
        if origin != "subagent" and (invocation := self._commands.parse(text)):
            command, arguments = invocation
            match await command.run(arguments, self._session):
                case LocalReply() as reply:
                    self._recorder.history.append(CommandEntry(text, reply.text, origin=origin))
                    self._recorder.publish(TextDelta(reply.text if origin == "user" else f"\n\n{reply.text}\n\n"))
                    return reply
                case PromptExpansion() as expansion:
                    notes.append(Note(f"command: /{command.name}", expansion.text, "skill"))
        images = tuple(attachment for attachment in attachments if isinstance(attachment, Image))
        await self._models.connect()
        await self._context.refresh(new_turn=origin != "steering")
        await self._engine.admit(text, len(images))
        if origin != "subagent":
            notes += await run_prompt_hooks(self._hooks, text)
            notes += await self._attacher.attach(text, attachments)
        for extension in self._extensions:
            notes += await extension.on_prompt(text, self._session)
        notes += await file_change_notes(self._files)
        chosen = (attachment for attachment in attachments if not isinstance(attachment, Image))
        return Accepted(UserEntry(text, images, describe_attachments(chosen, self._session.cwd), origin=origin), notes)

    def enter(self, message: Accepted) -> None:
        """The notes go first, so that the user's own words are the last thing that the model reads."""
        self._recorder.add_notes(message.notes)
        self._recorder.history.append(message.entry)
        self._engine.cap_batch()


async def run_prompt_hooks(hooks: Hooks, text: str) -> list[Note]:
    result = await hooks.user_prompt_submit(text)
    if result.block is not None or result.halt is not None:
        raise BlockedByHook(f"A hook blocked the message: {result.block or result.halt or 'no reason given'}")
    return [Note("UserPromptSubmit hook", context, "hook") for context in result.context]


async def file_change_notes(files: Files) -> list[Note]:
    """What has changed, unseen by the model, in the files that it knows."""
    return [Note("file changes", text, "editor") for text in await files.external_changes()]
