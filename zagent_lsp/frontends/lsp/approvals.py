"""Puts a question to the user by the best means that the client has. A command can always answer it too."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import msgspec
from lsprotocol import types
from msgspec.structs import replace
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import ChoiceQuestion, Decision, PermissionRequested
from zagent_lsp.api.questions import kind_of, options_of
from zagent_lsp.api.transcript import ChoiceAnswer
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.text import clean_data, head_and_tail
from zagent_lsp.frontends.escaping import strictly_visible
from zagent_lsp.frontends.lsp import protocol
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.ports.access import Answer, QuestionSupport

ACTIONS: dict[str, Decision] = {"Deny": "deny", "Allow": "allow", "Always allow": "allowAlways"}
"""Deny comes first, because Enter picks the first action in Emacs."""
ALLOW_TURN = "Allow all edits in this turn"
MORE = "More…"
"""Leaves the question to the code actions, which can leave out files and open the plan."""
MESSAGE_CHARACTERS = 2000
REMINDER_SECONDS = 0.7
"""By then Helix has reported its auto-save of the chat file, which would replace a message."""


@dataclass(slots=True)
class Question:
    """One that waits. The fields after `asking` hold what code actions have put together so far."""

    request: PermissionRequested
    chat_name: str = ""
    """Set if the user is in another chat."""
    as_diagnostic: bool = False
    answer: Answer | None = None
    asking: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    excluded: set[str] = field(default_factory=set)
    answers: list[ChoiceAnswer] = field(default_factory=list)
    ticked: set[int] = field(default_factory=set)
    """The options of the current choice, if it takes several."""
    read_plan: Callable[[], str | None] | None = None

    @property
    def asker(self) -> str:
        return f"zagent in {self.chat_name}" if self.chat_name else "zagent"

    @property
    def current_choice(self) -> ChoiceQuestion | None:
        """The first of the model's questions that has no answer yet."""
        return None if self.answer else next(iter(self.request.questions[len(self.answers) :]), None)

    @property
    def prompt(self) -> str:
        """For a diagnostic or a message that has no buttons."""
        if (choice := self.current_choice) is None:
            left_out = f" — {len(self.excluded)} left out" if self.excluded else ""
            return f"{summary(self)}{left_out} — Answer with a code action."
        count = len(self.request.questions)
        place = f" ({len(self.answers) + 1} of {count})" if count > 1 else ""
        ticked = ", ".join(choice.options[index].label for index in sorted(self.ticked))
        how = "Pick with a code action, or send" if choice.options else "Send"
        parts = [
            f"{self.asker} asks{place}: {choice.question}",
            ticked and f"So far: {ticked}",
            f"{how} your answer in the chat.",
        ]
        return _on_one_line(parts)

    def settle(self, answer: Answer) -> None:
        """Raises `BadArgument`, and goes on waiting, if the answer does not fit."""
        answer = self._completed(answer)
        _check_plan(self.request, answer)
        _check_choices(self.request, answer)
        self.answer = self.answer or answer
        self.asking.cancel()

    def _completed(self, answer: Answer) -> Answer:
        """With what code actions have put together."""
        if self.excluded:
            answer = replace(answer, exclude=tuple(sorted({*self.excluded, *answer.exclude})))
        if (self.answers or self.ticked) and not answer.answers:
            given = [*self.answers, ChoiceAnswer(tuple(self.ticked)), *(ChoiceAnswer() for _ in self.request.questions)]
            answer = replace(answer, answers=tuple(given[: len(self.request.questions)]))
        if self.read_plan and answer.plan is None:
            answer = replace(answer, plan=self.read_plan())
        return answer


def _check_plan(request: PermissionRequested, answer: Answer) -> None:
    if answer.plan is not None and kind_of(request) != "plan":
        raise BadArgument("Only a plan's question takes a `plan`.")
    if answer.plan is not None and not answer.plan.strip() and answer.decision != "deny":
        raise BadArgument("The plan is empty. Write one, or keep planning.")


def _check_choices(request: PermissionRequested, answer: Answer) -> None:
    if answer.answers and len(answer.answers) != len(request.questions):
        raise BadArgument(f"`answers` needs one entry for each question, and there are {len(request.questions)}.")
    for number, (question, given) in enumerate(zip(request.questions, answer.answers, strict=False), 1):
        if not set(given.selected) <= set(range(len(question.options))):
            raise BadArgument(f"Question {number} has {len(question.options)} options, and `selected` counts from 0.")
        if len(given.selected) > 1 and not question.multi_select:
            raise BadArgument(f"Question {number} takes only one option.")
    has_words = answer.feedback or any(given.selected or given.text.strip() for given in answer.answers)
    if request.questions and answer.decision != "deny" and not has_words:
        raise BadArgument("Pick an option or type an answer, or else skip the question.")


def choices(request: PermissionRequested) -> dict[str, Decision]:
    offered = {
        title: decision for title, decision in ACTIONS.items() if request.suggested_rule or decision != "allowAlways"
    }
    return offered | {ALLOW_TURN: "allowTurn"} if request.can_allow_turn and request.tool_call_ids else offered


def summary(question: Question) -> str:
    """On one line, since a toast or a status line shows no more."""
    request = question.request
    who = f"{question.asker} ({request.agent_name})" if request.agent_name else question.asker
    what = f"Run {request.input.get('command')}" if request.tool_name == "Bash" else request.title or request.tool_name
    parts = [f"{who} asks: {head_and_tail(what, MESSAGE_CHARACTERS)}"]
    if not request.routine:
        parts.append(request.reason)
    return _on_one_line(parts)


def _on_one_line(parts: Iterable[str]) -> str:
    return strictly_visible(" — ".join(filter(None, parts)).replace("\n", " ⏎ "))


def rules_of(request: PermissionRequested) -> str:
    """What "always" would allow from now on."""
    return ", ".join((request.suggested_rule or "").splitlines())


class Approvals:
    """The questions that are waiting for the user, in all sessions."""

    def __init__(
        self,
        client: Connection,
        prepare: Callable[[PermissionRequested], Awaitable[None]],
        changed: Callable[[], None],
        is_drawn: Callable[[str], bool],
        name_of: Callable[[str], str],
        *,
        has_prompt: bool,
    ) -> None:
        """`prepare` shows the whole command or diff, for a client whose prompt is one line.

        `is_drawn` says whether the client draws a session's questions from its transcript. `name_of` gives the name of
        its chat, or nothing if the user knows which asks.
        """
        self.open: dict[str, Question] = {}
        self._client, self._prepare, self.changed = client, prepare, changed
        self._has_prompt, self._has_messages = has_prompt, True
        self._announced_prompt, self._is_drawn, self._name_of = has_prompt, is_drawn, name_of

    async def ask(self, request: PermissionRequested) -> Answer:
        question = self.open[request.request_id] = Question(request, self._name_of(request.session_id))
        try:
            with question.asking:
                await self._present(question)
            return question.answer or Answer("deny")
        except anyio.get_cancelled_exc_class():
            # What the user has answered must reach the log. The cancellation strikes again at the next checkpoint.
            if question.answers:
                question.settle(Answer("deny"))
            if question.answer is None:
                raise
            return question.answer
        finally:
            del self.open[request.request_id]
            self.changed()

    def find(self, request_id: str | None) -> Question:
        """With no id, the only one that waits."""
        if not self.open:
            raise UserError("No request is waiting.")
        if request_id is None and len(self.open) > 1:
            raise UserError(f"{len(self.open)} requests are waiting. Name one: {', '.join(self.open)}.")
        question = self.open.get(request_id or next(iter(self.open)))
        if question is None or question.answer:
            raise UserError("That request is no longer waiting.")
        return question

    def answer(self, request_id: str | None, decision: Decision, feedback: str | None = None) -> None:
        self.find(request_id).settle(Answer(decision, feedback))

    def choose(self, params: protocol.AnswerParams, cwd: Path) -> None:
        """Answers with one of the options that the transcript's item has."""
        question = self.open.get(params.question_id)
        if question is None or question.answer or question.request.session_id != params.session_id:
            raise UserError("That question is no longer waiting.")
        decisions = {option.id: option.decision for option in options_of(question.request)}
        if params.option_id not in decisions:
            raise BadArgument(f"The question has no option {params.option_id[:80]!r}. It has: {', '.join(decisions)}.")
        if params.exclude:
            paths = {diff.path for diff in split_diff(question.request.diff, cwd) if question.request.can_exclude}
            if unknown := [path for path in params.exclude if path not in paths]:
                raise BadArgument(f"{unknown[0][:200]!r} is not the `path` of a diff that this question can leave out.")
        feedback = (params.feedback or "").strip() or None
        question.settle(Answer(decisions[params.option_id], feedback, params.exclude, params.answers, params.plan))

    def support(self, session_id: str, *, has_chat_file: bool) -> QuestionSupport:
        """`zagent/permission/request` has room for neither, and nor has a message with no chat file behind it."""
        is_shown = self._is_drawn(session_id) or (has_chat_file and not self._announced_prompt)
        return QuestionSupport(batches=is_shown, choices=is_shown)

    def remind(self, question: Question) -> None:
        """The message is for a user whose window does not show the diagnostic."""
        self.changed()
        self._client.notify(types.WINDOW_SHOW_MESSAGE, {"type": types.MessageType.Warning, "message": question.prompt})

    async def _present(self, question: Question) -> None:
        request = question.request
        if self._is_drawn(request.session_id):
            await anyio.sleep_forever()
        if self._has_prompt:
            self._has_prompt = await _is_supported(self._by_prompt(question), question)
        if question.answer is None:
            await self._prepare(request)
        # A message takes no free text, and in some editors nothing else can be done until it is answered.
        # So it is not used for a choice, nor for a chat that the user has left.
        if question.answer is None and self._has_messages and not (request.questions or question.chat_name):
            self._has_messages = await _is_supported(self._by_message(question), question)
        if question.answer is None:
            await self._by_diagnostic(question)

    async def _by_prompt(self, question: Question) -> None:
        result = await self._client.request("zagent/permission/request", question.request)
        given = msgspec.convert(clean_data(result), protocol.Answer)
        question.settle(Answer(given.decision, given.feedback))

    async def _by_message(self, question: Question) -> None:
        request = question.request
        offered = choices(request)
        has_more = request.can_exclude or (kind_of(request) == "plan" and not self._announced_prompt)
        actions = [{"title": title} for title in ([*offered, MORE] if has_more else offered)]
        always = strictly_visible(f" — “Always allow” covers {rules_of(request)}") if request.suggested_rule else ""
        params = {"type": types.MessageType.Warning, "message": summary(question) + always, "actions": actions}
        picked = await self._client.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
        title = str(picked.get("title")) if isinstance(picked, dict) else ""
        if title != MORE or not has_more:
            # If the plan's file was emptied, the question goes on waiting.
            with suppress(UserError):
                question.settle(Answer(offered.get(title, "deny")))

    async def _by_diagnostic(self, question: Question) -> None:
        """Only a command ends this."""
        question.as_diagnostic = True
        self.changed()
        await anyio.sleep(REMINDER_SECONDS)
        self.remind(question)
        await anyio.sleep_forever()


async def _is_supported(asking: Awaitable[None], question: Question) -> bool:
    """False if the client does not know that way of asking. Any other failure is a denial."""
    try:
        await asking
    except JsonRpcMethodNotFound:
        return False
    except (JsonRpcException, msgspec.ValidationError):
        question.settle(Answer("deny"))
    return True
