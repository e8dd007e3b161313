"""Puts the agent's questions to the user, as permission requests or as a form."""

from acp import schema

from zagent_lsp.api.transcript import QuestionItem, QuestionOption
from zagent_lsp.frontends.acp.calls import markdown, question_content
from zagent_lsp.frontends.acp.client import Client
from zagent_lsp.frontends.acp.forms import ask_by_form
from zagent_lsp.frontends.acp.updates import Updates
from zagent_lsp.frontends.escaping import visible
from zagent_lsp.ports.access import Answer

OPTION_KINDS: dict[str, schema.PermissionOptionKind] = {"allow": "allow_once", "deny": "reject_once"}
"""Every other decision lasts for a while."""


class Questions:
    """The questions of one session. A dismissal or an error is a denial."""

    def __init__(self, client: Client, session_id: str, updates: Updates) -> None:
        self._client, self._session_id, self._updates = client, session_id, updates

    async def ask(self, question: QuestionItem) -> Answer:
        if question.question_kind == "choice":
            return await ask_by_form(self._client, self._session_id, question)
        call = self._updates.call(question.tool_call_ids[-1] if question.tool_call_ids else question.tool_call_id)
        if call and question.question_kind != "save":
            return await self._about_call(question, call)
        return await self._by_itself(question)

    async def _about_call(self, question: QuestionItem, call: schema.ToolCall) -> Answer:
        """The client shows the question in the place of the call's content, which then comes back.

        A batch of edits is asked on its last call, which is in view.
        """
        asked = schema.ToolCallUpdate(**dict(call))
        asked.status, asked.content = "pending", question_content(question, call.title)
        if question.tool_call_ids:
            asked.title = question.title
            asked.locations = [schema.ToolCallLocation(path=diff.path) for diff in question.diffs if diff.path]
        try:
            return await self._choose(question, asked)
        finally:
            self._updates.redraw_call(call.tool_call_id)

    async def _by_itself(self, question: QuestionItem) -> Answer:
        """A request must name a call. Trust, a save or a subagent's call has none of its own, so it gets one."""
        kind: schema.ToolKind = "edit" if question.diffs else "other"
        content, title = question_content(question, question.title), visible(question.title)
        call = schema.ToolCall(tool_call_id=question.id, title=title, kind=kind, status="pending", content=content)
        self._updates.start_call(call)
        end = schema.ToolCallProgress(tool_call_id=question.id, status="failed")
        try:
            answer = await self._choose(question, schema.ToolCallUpdate(**dict(call)))
            if answer.decision != "deny":
                end.status, end.content = "completed", [markdown("Allowed.")]
            return answer
        finally:
            self._client.update(self._session_id, end)

    async def _choose(self, question: QuestionItem, call: schema.ToolCallUpdate) -> Answer:
        picked = await self._client.choose(self._session_id, call, list(map(_option, question.options)))
        return Answer(next((option.decision for option in question.options if option.id == picked), "deny"))


def _option(option: QuestionOption) -> schema.PermissionOption:
    kind = OPTION_KINDS.get(option.decision, "allow_always")
    return schema.PermissionOption(option_id=option.id, name=option.label, kind=kind)
