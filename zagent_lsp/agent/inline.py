"""The turn of an inline edit: one request with no tools and no conversation, and then one edit.

Asking for it is the permission, so it asks no question. Deny rules and hooks hold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.intake import BlockedByHook, run_prompt_hooks
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.turn_errors import TurnAborted
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import SystemMessage, SystemPart, UserMessage
from zagent_lsp.base.regions import Region
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.budget import Budget
from zagent_lsp.context.prompting import prompt
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import AssistantEntry, UserEntry
from zagent_lsp.hooks.runner import HookCall, Hooks
from zagent_lsp.ports.access import Edits
from zagent_lsp.ports.extension import Extension, Note, Section
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.inline import InlineEditor, InlineRequest
from zagent_lsp.ports.model import ModelListener, ModelRequest, Reply
from zagent_lsp.ports.tool import ToolResult

UNCHANGED = "The model left the lines as they are."


@dataclass
class InlineOutcome:
    """Filled in as the turn goes, since an edit that has landed stays if the turn is then cancelled."""

    landed: Region | None = None
    message: str = ""


@dataclass(frozen=True, slots=True)
class InlineRunner:
    _session: Handle
    _recorder: Recorder
    _models: ModelClient
    _files: Files
    _hooks: Hooks
    _new_instructions: Callable[[], Extension]
    _editor: InlineEditor

    async def run(self, request: InlineRequest, outcome: InlineOutcome) -> str:
        """Returns the model's reply."""
        verdict = self._session.policy.judge("Edit", Edits((request.path,)), "default")
        if verdict.effect == "deny":
            raise UserError(f"Permission denied: {verdict.reason}")
        text = await self._editor.prompt(request, await self._instructions(request))
        notes = await run_prompt_hooks(self._hooks, request.instruction)
        text = clean_text("\n\n".join([*(note.text for note in notes), text]))
        self._recorder.add_notes([Note("inline edit", text, "editor")])
        self._recorder.history.append(UserEntry(request.instruction, origin="user"))
        reply = await self._ask_model(request, text)
        if proposal := await self._editor.propose(request, reply):
            if proposal.text != request.selection.text:
                await self._apply(request, proposal.text, outcome)
            outcome.message = proposal.remark or ("" if outcome.landed else UNCHANGED)
        elif reply.message.text.strip():
            outcome.message = reply.message.text.strip()
        else:
            raise TurnAborted("failed", "no_answer", "The model gave no answer. Ask again.")
        return reply.message.text

    async def _instructions(self, request: InlineRequest) -> Sequence[Section]:
        """Those for this file alone, whatever was edited before."""
        instructions = self._new_instructions()
        await instructions.on_paths([request.path], self._session)
        return await instructions.sections(self._session)

    async def _ask_model(self, request: InlineRequest, text: str) -> Reply:
        settings, system = self._session.settings, prompt("inline")
        model = await self._models.open(request.model or settings.model)
        budget = Budget.of(settings.context, await model.limits(), model.learnt_window)
        # The reply holds the selection once more.
        if rough_count(system + text + request.selection.text) > budget.window:
            message = f"That is too much for the model's window of {budget.window:,} tokens. Select less."
            raise TurnAborted("failed", "context_overflow", message)
        messages = (SystemMessage((SystemPart(system),)), UserMessage(text))
        reply = await model.complete(ModelRequest(messages, (), "inline"), ModelListener())
        self._recorder.history.append(AssistantEntry(reply.message, reply.usage, origin="model"))
        if reply.usage:
            self._recorder.count_usage(reply.usage)
        return reply

    async def _apply(self, request: InlineRequest, text: str, outcome: InlineOutcome) -> None:
        """Hooks see it as the Edit call that it amounts to."""
        arguments = {"file_path": str(request.path), "old_string": request.selection.text, "new_string": text}
        call = HookCall(new_id("call"), "Edit", arguments, Edits((request.path,)))
        before = await self._hooks.pre_tool_use(call)
        if before.decision == "deny" or before.halt is not None:
            raise BlockedByHook(f"A hook denied the edit: {before.reason or before.halt or 'no reason given'}")
        if before.decision == "ask":
            reason = before.reason or "A hook wants to ask."
            raise BlockedByHook(f"Nothing changed, since an inline edit cannot ask. {reason}\nThe model wrote:\n{text}")
        rewritten = (before.updated_input or {}).get("new_string")
        await self._recorder.history.sync()
        outcome.landed = await self._editor.apply(request, rewritten if isinstance(rewritten, str) else text)
        if outcome.landed and self._hooks.wants("PostToolUse", "Edit"):
            async with self._files.on_disk():
                await self._hooks.post_tool_use(call, ToolResult(f"Edited {self._files.name(request.path)}."))
