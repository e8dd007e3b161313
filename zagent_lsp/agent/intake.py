"""Takes in one message from the user, a prompt or steering: run it as a command, or check it and add it to the view."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from zagent_lsp.agent.attachments import attach
from zagent_lsp.agent.commands import commands_of
from zagent_lsp.agent.core import SessionCore
from zagent_lsp.api.events import TextDelta
from zagent_lsp.api.results import Attachment
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Image
from zagent_lsp.history.entries import CommandEntry, UserEntry
from zagent_lsp.ports.extension import LocalReply, Note, PromptExpansion

COMMAND = re.compile(r"\s*/([\w][\w:.-]*)(?:\s+(.*))?", re.DOTALL)


class BlockedByHook(UserError):
    """A hook refused the message."""


class Accepted(NamedTuple):
    """A message that is ready for the view."""

    entry: UserEntry
    notes: Sequence[Note]

    def enter(self, core: SessionCore) -> None:
        """The notes go first, so that the user's own words are the last thing that the model reads."""
        core.tell(self.notes)
        core.history.append(self.entry)
        core.engine.cap_batch()


async def accept_input(
    core: SessionCore, text: str, attachments: Sequence[Attachment], origin: Literal["user", "steering", "subagent"]
) -> Accepted | LocalReply:
    """Raises `UserError` for a message that is refused."""
    notes: list[Note] = []
    images = tuple(each for each in attachments if isinstance(each, Image))
    command = None
    if origin != "subagent" and (match := COMMAND.fullmatch(text)):
        known = commands_of(core)
        command = known.get(match[1])
        # "/tmp is full" is a sentence; "/compcat" alone is a slip.
        if command is None and not match[2] and not core.files.exists(core.cwd / text.strip()):
            raise UserError(f"There is no command /{match[1][:80]}. /help lists the commands.")
        if command and isinstance(answer := await command.run((match[2] or "").strip(), core), LocalReply):
            return _answer(core, text, answer, origin)
        if command and isinstance(answer, PromptExpansion):
            notes.append(Note(f"command: /{command.name}", answer.text, "skill"))
    await core.connect()
    await core.refresh_sections(new_turn=origin != "steering")
    await core.engine.admit(text, len(images))
    if origin != "subagent":
        outcome = await core.kit.hooks.user_prompt_submit(text)
        if outcome.block is not None or outcome.halt is not None:
            raise BlockedByHook(f"A hook blocked the message: {outcome.block or outcome.halt or 'no reason given'}")
        notes += (Note("UserPromptSubmit hook", each, "hook") for each in outcome.context)
        notes += await attach(core, text, attachments)
    for extension in core.kit.extensions:
        notes += await extension.on_prompt(text, core)
    notes += await core.file_change_notes()
    return Accepted(UserEntry(text, images, origin=origin), notes)


def _answer(core: SessionCore, text: str, answer: LocalReply, origin: Literal["user", "steering"]) -> LocalReply:
    core.history.append(CommandEntry(text, answer.text, origin=origin))
    core.publish(TextDelta(answer.text if origin == "user" else f"\n\n{answer.text}\n\n"))
    return answer
