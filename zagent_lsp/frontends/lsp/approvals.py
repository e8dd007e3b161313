"""Puts a question to the user by the best means that the client has. A command can always answer it too."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import Decision, PermissionRequested
from zagent_lsp.api.questions import kind_of, options_of
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.text import clean_data, head_and_tail
from zagent_lsp.frontends.lsp import protocol
from zagent_lsp.frontends.lsp.plain.markdown import visible
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.ports.access import Answer, QuestionSupport

ACTIONS: dict[str, Decision] = {"Deny": "deny", "Allow": "allow", "Always allow": "allowAlways"}
"""Deny comes first, because Enter picks the first action in Emacs."""
MESSAGE_CHARACTERS = 2000
HOW_TO_ANSWER = "Answer with a code action."
REMINDER_SECONDS = 0.7
"""By then Helix has reported its auto-save of the chat file, which would replace a message."""


@dataclass(slots=True)
class Question:
    request: PermissionRequested
    as_diagnostic: bool = False
    answer: Answer | None = None
    asking: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def settle(self, answer: Answer) -> None:
        """Raises `BadArgument`, and goes on waiting, if the answer does not fit."""
        _check_plan(self.request, answer)
        _check_choices(self.request, answer)
        self.answer = answer
        self.asking.cancel()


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
    return {
        title: decision for title, decision in ACTIONS.items() if request.suggested_rule or decision != "allowAlways"
    }


def summary(request: PermissionRequested) -> str:
    """On one line, since a toast or a status line shows no more."""
    who = f"zagent ({request.agent_name})" if request.agent_name else "zagent"
    what = f"Run {request.input.get('command')}" if request.tool_name == "Bash" else request.title or request.tool_name
    parts = [f"{who} asks: {head_and_tail(what, MESSAGE_CHARACTERS)}"]
    if not request.routine:
        parts.append(request.reason)
    return visible(" — ".join(filter(None, parts)).replace("\n", " ⏎ "))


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
        *,
        has_prompt: bool,
    ) -> None:
        """`prepare` shows the whole command or diff, for a client whose prompt is one line.

        `is_drawn` says whether the client draws a session's questions from its transcript.
        """
        self.open: dict[str, Question] = {}
        self._client, self._prepare, self._changed = client, prepare, changed
        self._has_prompt, self._has_messages = has_prompt, True
        self._announced_prompt, self._is_drawn = has_prompt, is_drawn

    async def ask(self, request: PermissionRequested) -> Answer:
        question = self.open[request.request_id] = Question(request)
        try:
            with question.asking:
                await self._present(question)
            return question.answer or Answer("deny")
        except anyio.get_cancelled_exc_class():
            # The client was told that its answer was taken. The cancellation strikes again at the next checkpoint.
            if question.answer is None:
                raise
            return question.answer
        finally:
            del self.open[request.request_id]
            self._changed()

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

    async def _present(self, question: Question) -> None:
        if self._is_drawn(question.request.session_id):
            await anyio.sleep_forever()
        if self._has_prompt:
            question.answer = await _unless_unknown(self._by_prompt(question.request))
            self._has_prompt = question.answer is not None
        if question.answer is None:
            await self._prepare(question.request)
        if question.answer is None and self._has_messages:
            question.answer = await _unless_unknown(self._by_message(question.request))
            self._has_messages = question.answer is not None
        if question.answer is None:
            await self._by_diagnostic(question)

    async def _by_prompt(self, request: PermissionRequested) -> Answer:
        result = await self._client.request("zagent/permission/request", request)
        given = msgspec.convert(clean_data(result), protocol.Answer)
        return Answer(given.decision, given.feedback)

    async def _by_message(self, request: PermissionRequested) -> Answer:
        offered = choices(request)
        actions = [{"title": title} for title in offered]
        always = visible(f" — “Always allow” covers {rules_of(request)}") if request.suggested_rule else ""
        params = {"type": types.MessageType.Warning, "message": summary(request) + always, "actions": actions}
        picked = await self._client.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
        return Answer(offered.get(str(picked.get("title")), "deny") if isinstance(picked, dict) else "deny")

    async def _by_diagnostic(self, question: Question) -> None:
        """Only a command ends this. The message is for a user whose window does not show the diagnostic."""
        question.as_diagnostic = True
        self._changed()
        await anyio.sleep(REMINDER_SECONDS)
        message = f"{summary(question.request)} — {HOW_TO_ANSWER}"
        self._client.notify(types.WINDOW_SHOW_MESSAGE, {"type": types.MessageType.Warning, "message": message})
        await anyio.sleep_forever()


async def _unless_unknown(asking: Awaitable[Answer]) -> Answer | None:
    """None if the client does not know that way of asking. Any other failure is a denial."""
    try:
        return await asking
    except JsonRpcException as error:
        return None if isinstance(error, JsonRpcMethodNotFound) else Answer("deny")
    except msgspec.ValidationError:
        return Answer("deny")
