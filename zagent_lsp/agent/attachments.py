"""Turns what the user attached, or named as `@path`, into notes. The Read rules hold for these too."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from zagent_lsp.agent.approvals import Approvals
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.api.attachments import MENTION, mention_of, quote_mention
from zagent_lsp.api.events import Warned
from zagent_lsp.api.results import AttachedFile, AttachedText, Attachment
from zagent_lsp.api.wording import display_name
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import Image
from zagent_lsp.history.entries import AssistantEntry, Entry, MaskEntry, NoteEntry
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.hooks.runner import HookCall
from zagent_lsp.ports.access import Reads
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.session import SessionHandle

MAX_ATTACHED_FILES = 50
EMPTY = "[It is empty.]"
"""A note with no text would read as the withdrawal of an earlier one."""
LINES = re.compile(r"(.+?)(?:#L?|:)(\d{1,9})(?:-L?(\d{1,9}))?")


@dataclass(frozen=True, slots=True)
class Attacher:
    """Adds a prompt's attachments and mentions to the conversation, as far as the read policy allows."""

    _session: SessionHandle
    _files: Files
    _approvals: Approvals
    _extensions: Extensions

    async def attach(self, text: str, attachments: Sequence[Attachment]) -> list[Note]:
        notes = [await self._attach_text(item) for item in attachments if isinstance(item, AttachedText)]
        chosen = [item for item in attachments if isinstance(item, AttachedFile)]
        files = list(dict.fromkeys([*chosen, *self._mentions(text)]))
        for extension in self._extensions:
            whole = {self._session.cwd / file.path for file in files if file.lines is None}
            files += (
                AttachedFile(path) for path in await extension.files_to_attach(text, self._session) if path not in whole
            )
        if len(files) > MAX_ATTACHED_FILES:
            self._session.publish(Warned(f"Only the first {MAX_ATTACHED_FILES} of {len(files)} files are attached."))
        return notes + [await self._attach_file(file, is_chosen=file in chosen) for file in files[:MAX_ATTACHED_FILES]]

    async def _attach_text(self, attached: AttachedText) -> Note:
        text = attached.text
        try:
            if attached.path:
                await self._permit(self._session.cwd / attached.path, is_chosen=True)
        except UserError as error:
            text = self._refuse(attached.name, error)
        return Note(note_name(attached.name), text or EMPTY, "editor")

    async def _attach_file(self, file: AttachedFile, *, is_chosen: bool) -> Note:
        path = self._session.cwd / file.path
        shown = display_name(path, self._session.cwd)
        try:
            await self._permit(path, is_chosen=is_chosen)
            content = await self._files.attach(path, file.lines, approved=True)
        except (UserError, OSError) as error:
            content = self._refuse(shown, error)
        text, images = (shown, (content,)) if isinstance(content, Image) else (content, ())
        return Note(note_name(shown), text or EMPTY, "editor", images)

    async def _permit(self, path: Path, *, is_chosen: bool) -> None:
        """Picking a file is permission to read it, unless it holds secrets. A mention may have been pasted."""
        if not is_chosen or is_withheld(path, self._session):
            call = HookCall(new_id("attachment"), "Read", {"file_path": str(path)}, Reads((path,)))
            await self._approvals.permit(call, f"Attach {display_name(path, self._session.cwd)}", HookResult())

    def _refuse(self, name: str, error: Exception) -> str:
        message = f"{name} is not attached: {error}"
        self._session.publish(Warned(message))
        return message

    def _mentions(self, text: str) -> Iterator[AttachedFile]:
        """Only what names a real file counts, so decorators and handles are left alone."""
        for quoted, bare in list(dict.fromkeys(MENTION.findall(text)))[: MAX_ATTACHED_FILES * 20]:
            for name in dict.fromkeys([quoted or bare, bare.rstrip(".,;:!?)]'")]):
                if found := self._find(name):
                    yield found
                    break

    def _find(self, name: str) -> AttachedFile | None:
        def existing(name: str) -> Path | None:
            path = Path(os.path.abspath(self._session.cwd / os.path.expanduser(name)))
            return path if name.strip("./") and "\0" not in name and self._files.exists(path) else None

        if path := existing(name):
            return AttachedFile(path)
        if (match := LINES.fullmatch(name)) and (path := existing(match[1])):
            return AttachedFile(path, (int(match[2]), int(match[3] or match[2])))
        return None


def is_withheld(path: Path, session: SessionHandle) -> bool:
    """Whether attaching the file would ask, or be denied, although the user has picked it."""
    return not session.policy.reads.visibility(path, chosen=[path]).shows_text


async def complete_mention(
    query: str, session: SessionHandle, files: Files, extensions: Extensions
) -> dict[str, str | None]:
    """Files come first, unless the query has the colon of an MCP resource."""
    paths = {name: mention_of(Path(name), session.cwd) for name in await files.find(query)}
    names = (name for extension in extensions for name in extension.mentions(query, session))
    resources = {name: quote_mention(name) for name in names}
    return resources | paths if ":" in query else paths | resources


def note_name(attachment_name: str) -> str:
    return f"attached: {attachment_name}"


def was_shortened(entries: Sequence[Entry], turn_id: str, attachment_name: str) -> bool:
    """Whether an attachment of that turn was cut to fit the window before the model first answered."""
    of_turn = (entry for entry in entries if entry.turn_id == turn_id)
    opening = list(takewhile(lambda entry: not isinstance(entry, AssistantEntry), of_turn))
    notes = {entry.id for entry in opening if isinstance(entry, NoteEntry) and entry.name == note_name(attachment_name)}
    return any(isinstance(entry, MaskEntry) and notes & entry.shown.keys() for entry in opening)
