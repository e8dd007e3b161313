"""Answers that take several steps in an editor with no plugin: files left out, choices, and an edited plan.

Each step is a code action. What the user has picked so far is kept on the waiting `Question`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import anyio.to_thread

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import ChoiceQuestion, Decision
from zagent_lsp.api.questions import MAX_PLAN_BYTES, decision_for, kind_of, options_of, parse_choice
from zagent_lsp.api.transcript import ChoiceAnswer
from zagent_lsp.app.application import App
from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.storage import write_private
from zagent_lsp.frontends.lsp.approvals import Approvals, Question, rules_of
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.plain.actions import ActionOffer, menu_title
from zagent_lsp.frontends.lsp.plain.chat import Chat
from zagent_lsp.frontends.lsp.plain.chats import Chats
from zagent_lsp.ports.access import Answer

DONE = "done"
MODE_COMMANDS: dict[str, Mode] = {f"/mode {mode}": mode for mode in get_args(Mode)}


class Answers:
    """Offers the answers to the waiting questions as code actions, and carries out the commands behind them."""

    def __init__(
        self, app: App, documents: DocumentStore, chats: Chats, approvals: Approvals, inform: Callable[[str], None]
    ) -> None:
        self._app, self._documents, self._chats = app, documents, chats
        self._approvals, self._inform = approvals, inform

    def offers(self, chat: Chat | None = None) -> Iterator[ActionOffer]:
        """Within a chat, not those for another chat's question: that is answered where its command or diff is."""
        for question in self._approvals.open.values():
            if chat and self._chats.of(question.request.session_id) not in (chat, None):
                continue
            if choice := question.current_choice:
                yield from _choice_offers(question, choice)
            else:
                yield from _decision_offers(question, can_edit_plan=self._has_plan(question))
            if question.request.can_exclude:
                yield from self._file_offers(question)

    def offers_with_draft(self, session_id: str | None) -> Iterator[ActionOffer]:
        """For a chat whose draft holds text. A choice needs none, since Send answers it."""
        for request in (question.request for question in self._approvals.open.values()):
            if request.session_id == session_id and kind_of(request) in ("permission", "plan"):
                for verb, decision in (("Deny", "deny"), ("Allow", "allow")):
                    title = menu_title(f"{verb} with my message: {request.title}")
                    yield ActionOffer(title, "zagent.reply", (request.request_id, decision))

    def toggle_file(self, request_id: str | None, path: str | None) -> None:
        question = self._approvals.find(request_id)
        files = self._files_of(question) if question.request.can_exclude else {}
        if path is None or path not in files:
            raise BadArgument("zagent.leaveOut takes a request's id, and the absolute path of one of its files.")
        question.excluded ^= {path}
        self._approvals.changed()
        names = ", ".join(name for file, name in files.items() if file in question.excluded)
        self._inform(f"Left out: {names or 'nothing'}. The question still waits.")

    def pick(self, request_id: str | None, number: str | None, option: str | None) -> None:
        """Both count from 1. The question's number keeps an outdated menu from answering the next one."""
        question = self._approvals.find(request_id)
        if (choice := question.current_choice) is None or number != str(len(question.answers) + 1):
            raise UserError("That question is no longer waiting.")
        given = parse_choice(choice, option or "")
        if option == DONE:
            self._advance(question, ChoiceAnswer())
        elif not given.selected:
            raise BadArgument("zagent.choose takes a request's id, the question's number, and an option's number.")
        elif choice.multi_select:
            question.ticked ^= set(given.selected)
            self._approvals.remind(question)
        else:
            self._advance(question, given)

    def take_typed(self, session_id: str, text: str) -> bool:
        """What is sent while a choice waits answers it. `/mode` acts at once, since it may settle what waits."""
        waiting = [question for question in self._approvals.open.values() if question.request.session_id == session_id]
        if waiting and (mode := MODE_COMMANDS.get(" ".join(text.split()))):
            self._app.session(session_id).choose(mode=mode)
            self._inform(f"The mode is {mode}.")
            return True
        for question in waiting:
            if choice := question.current_choice:
                self._advance(question, parse_choice(choice, text))
                return True
        return False

    async def reply(self, request_id: str | None, decision: Decision) -> None:
        """Answers with the chat's draft as the feedback. If that fails, the draft comes back."""
        question = self._approvals.find(request_id)
        if (chat := self._chats.of(question.request.session_id)) is None:
            raise UserError("That question has no chat file to take a message from.")
        async with chat.send_lock:
            chat.guard.check()
            text = await chat.take_draft()
            try:
                self._approvals.answer(question.request.request_id, decision, text or None)
            except UserError:
                await chat.add_to_draft(text)
                raise

    async def open_plan(self, request_id: str | None) -> None:
        """The file stays beside the chat, so the user's version outlives a turn that is stopped."""
        question = self._approvals.find(request_id)
        request = question.request
        if not self._has_plan(question):
            raise UserError("No plan is waiting in a chat file.")
        path = await self._chats.folder() / f"plan-{request.request_id.removeprefix('request_')}.md"
        if question.read_plan is None:
            await anyio.to_thread.run_sync(write_private, path, f"{str(request.input['plan']).rstrip()}\n".encode())
            question.read_plan = partial(self._read_plan, path)
        await self._chats.show_file(path, "edit the plan")

    def _has_plan(self, question: Question) -> bool:
        return kind_of(question.request) == "plan" and self._chats.of(question.request.session_id) is not None

    def _read_plan(self, path: Path) -> str | None:
        if buffer := self._documents.at(path):
            return buffer.text
        return read_text(path, MAX_PLAN_BYTES) if path.exists() else None

    def _advance(self, question: Question, given: ChoiceAnswer) -> None:
        question.answers.append(ChoiceAnswer((*question.ticked, *given.selected), given.text))
        question.ticked.clear()
        if question.current_choice:
            self._approvals.remind(question)
        else:
            question.settle(Answer(decision_for(question.answers)))

    def _file_offers(self, question: Question) -> Iterator[ActionOffer]:
        for path, name in self._files_of(question).items():
            title = f"{'Put back' if path in question.excluded else 'Leave out'}: {name}"
            yield ActionOffer(menu_title(title), "zagent.leaveOut", (question.request.request_id, path))

    def _files_of(self, question: Question) -> dict[str, str]:
        cwd = self._app.session(question.request.session_id).cwd
        return {diff.path: diff.name for diff in split_diff(question.request.diff, cwd)}


def _decision_offers(question: Question, *, can_edit_plan: bool) -> Iterable[ActionOffer]:
    request, request_id = question.request, question.request.request_id
    but = f", except {len(question.excluded)}" if question.excluded else ""
    yield ActionOffer(menu_title(f"Allow: {request.title}{but}"), "zagent.allow", (request_id,))
    yield ActionOffer(menu_title(f"Deny: {request.title}"), "zagent.deny", (request_id,))
    if rules := rules_of(request):
        covered = "the plan and its edits" if kind_of(request) == "plan" else rules
        yield ActionOffer(menu_title(f"Always allow: {covered}"), "zagent.allow", (request_id, "allowAlways"))
    for option in options_of(request):
        if option.decision == "allowTurn":
            yield ActionOffer(option.label, "zagent.allow", (request_id, option.decision))
    if can_edit_plan:
        yield ActionOffer("Edit the plan", "zagent.editPlan", (request_id,))


def _choice_offers(question: Question, choice: ChoiceQuestion) -> Iterable[ActionOffer]:
    place = (question.request.request_id, str(len(question.answers) + 1))
    for index, option in enumerate(choice.options):
        tick = ("[x] " if index in question.ticked else "[ ] ") if choice.multi_select else ""
        title = f"{index + 1}. {tick}{option.label}" + (f" — {option.description}" if option.description else "")
        yield ActionOffer(menu_title(title), "zagent.choose", (*place, str(index + 1)))
    yield ActionOffer("Done choosing" if question.ticked else "Skip this question", "zagent.choose", (*place, DONE))
