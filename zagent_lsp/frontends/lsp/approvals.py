"""Puts a question to the user by the best means that the client has. A command can always answer it too."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound

from zagent_lsp.api.events import Decision, PermissionRequested
from zagent_lsp.api.questions import options_of
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.text import clean_data, head_and_tail
from zagent_lsp.frontends.lsp.plain.markdown import visible
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.ports.access import Answer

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
        self._is_drawn = is_drawn

    async def ask(self, request: PermissionRequested) -> Answer:
        question = self.open[request.request_id] = Question(request)
        try:
            with question.asking:
                await self._present(question)
            return question.answer or Answer("deny")
        finally:
            del self.open[request.request_id]
            self._changed()

    def answer(self, request_id: str | None, decision: Decision, feedback: str | None = None) -> None:
        if not self.open:
            raise UserError("No request is waiting.")
        if request_id is None and len(self.open) > 1:
            raise UserError(f"{len(self.open)} requests are waiting. Name one: {', '.join(self.open)}.")
        question = self.open.get(request_id or next(iter(self.open)))
        if question is None or question.answer:
            raise UserError("That request is no longer waiting.")
        question.answer = Answer(decision, feedback)
        question.asking.cancel()

    def choose(self, session_id: str, request_id: str, option_id: str, feedback: str | None) -> None:
        """Answers with one of the options that the transcript's item has."""
        question = self.open.get(request_id)
        if question is None or question.request.session_id != session_id:
            raise UserError("That question is no longer waiting.")
        decisions = {option.id: option.decision for option in options_of(question.request)}
        if option_id not in decisions:
            raise BadArgument(f"The question has no option {option_id[:80]!r}. It has: {', '.join(decisions)}.")
        self.answer(request_id, decisions[option_id], (feedback or "").strip() or None)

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
        return msgspec.convert(clean_data(await self._client.request("zagent/permission/request", request)), Answer)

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
