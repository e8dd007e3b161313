"""Puts a question to the user by the best means that the client has. A command can always answer it too."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
import msgspec
from lsprotocol import types

from zagent_lsp.events.payloads import Decision, PermissionRequested
from zagent_lsp.events.wording import subject_of
from zagent_lsp.lsp.mends import METHOD_NOT_FOUND, ClientError, MendedProtocol
from zagent_lsp.messages import UserError, clean_data, head_and_tail
from zagent_lsp.ports.access import Answer

ACTIONS: dict[str, Decision] = {"Deny": "deny", "Allow": "allow", "Always allow": "allowAlways"}
"""Deny comes first, because Enter picks the first action in Emacs."""
MESSAGE_CHARACTERS = 2000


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
    who = f"zagent ({request.agent_name})" if request.agent_name else "zagent"
    what = f"run: {subject_of(request)}" if request.tool_name == "Bash" else request.title or request.tool_name
    reason = (
        "" if request.reason.startswith(("It runs", "It changes")) and request.risk_level != "high" else request.reason
    )
    return " — ".join(filter(None, [f"{who} asks: {head_and_tail(what, MESSAGE_CHARACTERS)}", reason]))


class Approvals:
    def __init__(
        self,
        client: MendedProtocol,
        prepare: Callable[[PermissionRequested], Awaitable[None]],
        changed: Callable[[], None],
        *,
        has_prompt: bool,
    ) -> None:
        """`prepare` shows the whole command or diff, for a client whose prompt is one line."""
        self.open: dict[str, Question] = {}
        self._client, self._prepare, self._changed = client, prepare, changed
        self._has_prompt, self._has_messages = has_prompt, True

    async def ask(self, request: PermissionRequested) -> Answer:
        question = self.open[request.request_id] = Question(request)
        try:
            with question.asking:
                question.answer = await self._put(question)
            return question.answer or Answer("deny")
        finally:
            del self.open[request.request_id]
            self._changed()

    def answer(self, request_id: str | None, decision: Decision) -> None:
        if request_id is None and len(self.open) != 1:
            raise UserError(
                f"{len(self.open)} requests are waiting. Name one: {', '.join(self.open)}."
                if self.open
                else "No request is waiting."
            )
        question = self.open.get(request_id or next(iter(self.open)))
        if question is None or question.answer:
            raise UserError("That request is no longer waiting.")
        question.answer = Answer(decision)
        question.asking.cancel()

    async def _put(self, question: Question) -> Answer:
        request = question.request
        try:
            if self._has_prompt:
                return msgspec.convert(
                    clean_data(await self._client.call("zagent/permission/request", request)), Answer
                )
        except (ClientError, msgspec.ValidationError) as error:
            if not (isinstance(error, ClientError) and error.code == METHOD_NOT_FOUND):
                return Answer("deny")
            self._has_prompt = False
        await self._prepare(request)
        try:
            if self._has_messages:
                params = {
                    "type": 2,
                    "message": summary(request),
                    "actions": [{"title": title} for title in choices(request)],
                }
                picked = await self._client.call(types.WINDOW_SHOW_MESSAGE_REQUEST, params)
                return Answer(ACTIONS.get(str(picked.get("title")), "deny") if isinstance(picked, dict) else "deny")
        except ClientError as error:
            if error.code != METHOD_NOT_FOUND:
                return Answer("deny")
            self._has_messages = False
        question.as_diagnostic = True
        self._changed()
        await anyio.sleep_forever()
        return Answer("deny")
