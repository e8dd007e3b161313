"""The standard requests that stand in for a plugin. Each is silent where it has nothing to offer.

Code actions, lenses and hover answer from memory and never wait, so a running turn does not slow them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from lsprotocol import types

from zagent_lsp.api.wording import fenced
from zagent_lsp.app.application import App
from zagent_lsp.base.value import Value
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.approvals import Approvals
from zagent_lsp.frontends.lsp.documents import LINE_END, DocumentStore
from zagent_lsp.frontends.lsp.plain import actions, chat_text, completion, findings, in_place
from zagent_lsp.frontends.lsp.plain.actions import ActionOffer, ClientDiagnostic
from zagent_lsp.frontends.lsp.plain.answers import Answers
from zagent_lsp.frontends.lsp.plain.authorship import Authorship
from zagent_lsp.frontends.lsp.plain.chat_list import ChatList
from zagent_lsp.frontends.lsp.plain.chats import Chats
from zagent_lsp.frontends.lsp.plain.commands import Commands
from zagent_lsp.frontends.lsp.plain.diagnostics import SOURCE, DiagnosticPublisher
from zagent_lsp.frontends.lsp.plain.hunks import HunkHints
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import DocumentRef, Position, Range
from zagent_lsp.ports.editor import Buffer

QUICK_FIX, REFACTOR = "quickfix", "refactor"
MAX_LENSES = 50


class ActionContext(Value):
    diagnostics: tuple[ClientDiagnostic, ...] = ()
    only: tuple[str, ...] | None = None


class ActionParams(Value):
    text_document: DocumentRef
    range: Range
    context: ActionContext = ActionContext()


class Features:
    """Answers code action, code lens, hover, completion and command requests."""

    def __init__(
        self,
        app: App,
        documents: DocumentStore,
        chats: Chats,
        approvals: Approvals,
        publisher: DiagnosticPublisher,
        hunks: HunkHints,
        progress: Progress,
        spawn: Spawn,
        inform: Callable[[str], None],
    ) -> None:
        self._app, self._documents, self._chats, self._publisher = app, documents, chats, publisher
        self._answers = Answers(app, documents, chats, approvals, inform)
        self._hunks = hunks
        self._authorship = Authorship(app, documents, spawn)
        self._chat_list = ChatList(app, chats, publisher, spawn, inform)
        self.on_event = self._authorship.on_event
        self.execute = Commands(app, chats, approvals, self._answers, progress, spawn, inform).execute
        self.complete = partial(completion.complete, documents, chats)

    async def code_actions(self, params: Any) -> list[dict[str, Any]]:
        given = msgspec.convert(params, ActionParams)
        buffer, only = self._documents.find(given.text_document.uri), given.context.only
        self._publisher.note_cursor(buffer, given.range.start.line)
        self._chats.note_activity(buffer)
        if buffer:
            await self._hunks.catch_up(buffer)
        if buffer and chat_text.is_chat(buffer.path):
            offers = [*self._in_chat(buffer), *self._chat_list.offers(self._chats.at(buffer.path))]
            offered = [(QUICK_FIX, offer) for offer in offers]
        else:
            offered = [(QUICK_FIX, offer) for offer in self._answers.offers()]
            offered += self._in_source(buffer, given) if buffer else ()
        wanted = ((kind, offer) for kind, offer in offered if not only or kind in only)
        return [{"title": offer.title, "kind": kind, "command": offer} for kind, offer in wanted]

    async def code_lenses(self, params: types.CodeLensParams) -> list[dict[str, Any]]:
        if (buffer := self._documents.find(params.text_document.uri)) is None:
            return []
        if chat_text.is_chat(buffer.path):
            # Lenses share one line, which has no room for a list of files.
            offers = (offer for offer in self._in_chat(buffer) if offer.command != "zagent.leaveOut")
            return [_lens(chat_text.input_line(buffer.text), offer) for offer in offers]
        return list(islice(_comment_lenses(buffer), MAX_LENSES)) if "zagent:" in buffer.text else []

    async def hover(self, params: types.HoverParams) -> dict[str, Any] | None:
        buffer = self._documents.find(params.text_document.uri)
        self._publisher.note_cursor(buffer, params.position.line)
        self._chats.note_activity(buffer)
        if buffer is None:
            return None
        await self._hunks.catch_up(buffer)
        text = self._hunks.hover(buffer, params.position.line)
        if author := self._authorship.of(buffer, params.position.line):
            advice = "To take it back, pick the code action “Undo that turn” here."
            text += f"\n\nzagent wrote this for the prompt:\n\n{fenced(author.prompt)}\n\n{advice}"
        return {"contents": {"kind": "markdown", "value": text.lstrip()}} if text else None

    def _in_chat(self, buffer: Buffer) -> list[ActionOffer]:
        """Someone who has typed a message expects Send at the top, and must not allow a command by habit."""
        chat = self._chats.at(buffer.path)
        answers, with_draft = self._answers.offers(chat), self._answers.offers_with_draft(chat.session_id)
        start, end = chat_text.draft(buffer.text)
        send, session_id, status = actions.send(buffer), chat.session_id or "", chat.status
        expected = [*answers, *([actions.retry(session_id)] if status and status.can_retry else [])]
        offered = [send, *expected, *with_draft] if start < end else [*expected, send]
        if status and status.running:
            offered.append(actions.stop(session_id))
        return offered + [actions.stop_task(session_id, task) for task in (status.tasks if status else ())]

    def _in_source(self, buffer: Buffer, given: ActionParams) -> Iterator[tuple[str, ActionOffer]]:
        line = given.range.start.line
        start, end = self._documents.span(buffer, given.range)
        # Helix's bare cursor is a selection of one character.
        has_selection = len(buffer.text[start:end].strip()) > 1
        if run := actions.for_comment(buffer, line, self._documents.line(buffer, line)):
            yield QUICK_FIX, run
        if edit := in_place.for_comment(buffer, given.range):
            yield QUICK_FIX, edit
        if others := [reported for reported in given.context.diagnostics if _is_fixable(reported)]:
            yield QUICK_FIX, actions.for_diagnostics(buffer, others)
            if not has_selection:
                yield QUICK_FIX, in_place.for_diagnostics(buffer, others)
        yield from ((QUICK_FIX, offer) for offer in self._hunks.actions(buffer, given.range))
        if has_selection:
            yield from ((REFACTOR, offer) for offer in actions.for_selection(buffer, given.range))
        if author := self._authorship.of(buffer, line):
            yield REFACTOR, actions.undo(author)


def _is_fixable(reported: ClientDiagnostic) -> bool:
    """Of our own diagnostics, only the findings of `/review` are faults in the code."""
    return reported.source != SOURCE or reported.code == findings.CODE


def _comment_lenses(buffer: Buffer) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(LINE_END.split(buffer.text)):
        if "zagent:" in line and (offer := actions.for_comment(buffer, number, line)):
            yield _lens(number, offer)


def _lens(line: int, offer: ActionOffer) -> dict[str, Any]:
    return {"range": Range(Position(line, 0), Position(line, 0)), "command": offer}
