"""The steps of a turn. Each one does its work and returns what happens next."""

import re
from collections.abc import Container
from enum import Enum, auto

from zagent_lsp.agent.intake import file_change_notes
from zagent_lsp.agent.parts import SessionParts
from zagent_lsp.agent.repeats import STOP_AFTER, WARN_AFTER, Repeats, RepeatTracker
from zagent_lsp.agent.turn_errors import TurnAborted
from zagent_lsp.base.messages import AssistantMessage
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.model import Reply

MAX_STOP_HOOK_CONTINUES = 8

NUDGE = "That reply held no answer and no real tool call. Answer in plain text, or call a tool through the tool API."
TEXT_MODE_NUDGE = "That reply held no answer. You have no tool API: answer in Markdown, as you were told at the start."
GO_ON = "Your reply was interrupted, and the user has added nothing. Go on from where it stopped."
FAILING_IN_CIRCLES = f"That exact call has failed {WARN_AFTER} times. Do something different."
GOING_IN_CIRCLES = (
    f"That exact call has given the same result {WARN_AFTER} times. Use the result, try something else, or answer. "
    "If you are waiting for something, use TaskOutput with a timeout, or sleep."
)
NO_ANSWER = "The model gave no answer, or wrote a tool call as text. Check that the server has tool calling turned on."
NO_ROOM_TO_ANSWER = "The output limit ended the reply before any answer. Raise context.max_output_tokens."

CALL_MARKUP = re.compile(r"\s*(<tool_call>|<function[= ]|<\|tool_calls?_?|\[TOOL_CALLS\]|<｜tool▁call)")
CLOSING_CALL = re.compile(r"^(<tool_call>|<function[= ])", re.MULTILINE)
JSON_CALL = re.compile(r'\[?\s*\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters)"\s*:.*[}\]]', re.DOTALL)
CALL_ENDS = ("</tool_call>", "</function>")


class Next(Enum):
    """What a turn does next."""

    ASK_MODEL = auto()
    ASK_MODEL_AGAIN = auto()
    """Its last reply was empty. A second empty one fails the turn."""
    RUN_STOP_HOOKS = auto()
    FINISH = auto()


class Steps:
    """Runs the steps of one turn, and stops a turn that takes too many or goes round in circles."""

    def __init__(self, parts: SessionParts) -> None:
        self.count = 0
        self.last_text = ""
        self.repeats = RepeatTracker()
        self._parts, self._recorder = parts, parts.recorder
        self._tool_calls = 0
        self._stop_hook_continues = 0

    async def run(self, action: Next) -> Next:
        if action is Next.RUN_STOP_HOOKS:
            return await self._run_stop_hooks()
        self._count_step()
        await self._update_view()
        reply, notes = await self._parts.model_caller.query(self._keep_text)
        self._keep_text(reply.message.text)
        self._recorder.add_notes(notes)
        if reply.message.tool_calls or notes:
            return await self._run_tools(reply)
        if is_empty(reply.message, self._parts.extensions.tools):
            return self._nudge(reply, action)
        if reply.cut_off:
            self._recorder.warn("The reply was cut off. Say “go on”, or raise context.max_output_tokens.")
        return Next.RUN_STOP_HOOKS

    def _count_step(self) -> None:
        limit = self._parts.handle.settings.tools.max_steps
        limit = min(limit, self._parts.max_steps or limit)
        if self.count >= limit:
            message = f"Stopped after {limit} steps. Say “go on”, or raise tools.max_steps."
            raise TurnAborted("limit", "max_steps", message)
        self.count += 1

    async def _update_view(self) -> None:
        self._recorder.add_notes(await file_change_notes(self._parts.files))
        await self._parts.context.refresh(new_turn=False)
        if self._recorder.history.view.ends_in_reply:
            self._recorder.add_notes([Note("reminder", GO_ON)])

    def _keep_text(self, text: str) -> None:
        self.last_text = text or self.last_text

    async def _run_tools(self, reply: Reply) -> Next:
        self._tool_calls += len(reply.message.tool_calls)
        calls = await self._parts.tool_runner.run(reply)
        for call in calls:
            if call.halt is not None:
                raise TurnAborted("blocked", "hook", f"A hook stopped the turn: {call.halt or 'no reason given'}")
        self._break_loop(self.repeats.count(calls))
        return Next.ASK_MODEL

    def _break_loop(self, repeats: Repeats) -> None:
        if repeats.failed >= STOP_AFTER:
            message = f"Stopped, because the same call failed {repeats.failed} times."
            raise TurnAborted("limit", "repeated_failure", message)
        if repeats.unchanged > STOP_AFTER:
            message = f"Stopped, because the same call gave the same result {repeats.unchanged} times."
            raise TurnAborted("limit", "repeated_call", message)
        if repeats.failed == WARN_AFTER:
            self._recorder.add_notes([Note("loop", FAILING_IN_CIRCLES)])
        elif repeats.unchanged == WARN_AFTER and not repeats.failed:
            self._recorder.add_notes([Note("loop", GOING_IN_CIRCLES)])

    def _nudge(self, reply: Reply, action: Next) -> Next:
        if action is Next.ASK_MODEL_AGAIN:
            raise TurnAborted("failed", "no_answer", NO_ROOM_TO_ANSWER if reply.cut_off else NO_ANSWER)
        self._recorder.add_notes([Note("reminder", TEXT_MODE_NUDGE if self._parts.models.limits.text_mode else NUDGE)])
        return Next.ASK_MODEL_AGAIN

    async def _run_stop_hooks(self) -> Next:
        hooks, continues = self._parts.hooks, self._stop_hook_continues
        if self._parts.handle.depth or not hooks.wants("Stop"):
            return Next.FINISH
        async with self._parts.files.on_disk():
            result = await hooks.stop(self.last_text, self._tool_calls, already_continued=continues > 0)
        self._recorder.add_hook_context("Stop", result)
        if result.block is None or result.halt is not None:
            return Next.FINISH
        if continues >= MAX_STOP_HOOK_CONTINUES:
            self._recorder.warn(f"A Stop hook still objects after {continues} tries: {result.block}")
            return Next.FINISH
        self._stop_hook_continues += 1
        self._recorder.add_notes([Note("Stop hook", result.block or "Do not stop yet.", "hook")])
        return Next.ASK_MODEL


def is_empty(message: AssistantMessage, tools: Container[str]) -> bool:
    """Whether a reply only thought, or wrote a call as text where a real one belongs. Quoted markup does not count."""
    text = message.text.strip()
    if bare := JSON_CALL.fullmatch(text):
        return bare[1] in tools
    ends_in_call = text.endswith(CALL_ENDS) and CLOSING_CALL.search(text) is not None
    return not text or ends_in_call or CALL_MARKUP.match(text) is not None
