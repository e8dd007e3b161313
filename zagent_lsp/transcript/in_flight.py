"""What a session is in the middle of, from its events: the part of the transcript that the log does not have yet.

It is kept whether or not anybody has subscribed, so it only collects. Items are made when they are asked for.
"""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from zagent_lsp.api import events
from zagent_lsp.api.questions import outcome_of, question_item
from zagent_lsp.api.transcript import (
    CompactionProgress,
    ContextFill,
    Item,
    PromptItem,
    QuestionItem,
    ReasoningItem,
    Retry,
    SubagentRun,
    SubagentStep,
    TextItem,
    ToolItem,
    ToolStatus,
)
from zagent_lsp.api.wording import duration
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.transcript import calls
from zagent_lsp.transcript.fold import Fold

MAX_SUBAGENT_STEPS = 50


@dataclass(slots=True)
class _Call:
    started: events.ToolStarted
    output: str = ""
    denied: bool = False
    finished: events.ToolFinished | None = None
    """A result is logged only after those of the calls before it."""
    item: ToolItem | None = None


@dataclass(slots=True)
class _Subagent:
    call_id: str
    """The session's own call that it belongs to, at whatever depth it runs."""
    run: SubagentRun


@dataclass(slots=True)
class _Question:
    request: events.PermissionRequested
    item: QuestionItem | None = None
    outcome: str | None = None


@dataclass(slots=True)
class _Reply:
    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)


class LiveStatus:
    """The parts of the status that only events tell."""

    def __init__(self) -> None:
        self.mode: Mode = "default"
        self.model: str | None = None
        self.turn_id: str | None = None
        self.context: ContextFill | None = None
        self.compaction: CompactionProgress | None = None
        self.retry: Retry | None = None
        self._hooks: dict[str, str] = {}
        self._is_stopping = False

    @property
    def activity(self) -> str:
        if self._is_stopping:
            return "Stopping"
        if retry := self.retry:
            return f"Trying again in {duration(retry.delay_ms / 1000)} (attempt {retry.attempt}): {retry.message}"
        return next((f"Running the {event} hook" for event in self._hooks.values()), "")

    def on_event(self, event: events.Event) -> None:
        match payload := event.payload:
            case events.SessionStarted() | events.SessionResumed() | events.SessionConfigured():
                self.mode, self.model = payload.mode, payload.model
            case events.TurnStarted():
                self.turn_id = event.turn_id
            case events.TurnCompleted():
                self.turn_id, self.retry, self._is_stopping = None, None, False
            case events.Cancelled():
                self._is_stopping = True
            case events.ModelRetry():
                self.retry = Retry(payload.attempt, payload.delay_ms, payload.message)
            case events.TextDelta() | events.ReasoningDelta() | events.Resumed():
                self.retry = None
            case events.UsageReported():
                self.retry, self.context = None, ContextFill(payload.context_tokens, payload.window)
            case events.HookRunFinished():
                self._hooks.pop(payload.run_id, None)
            case events.HookRunStarted():
                self._hooks[payload.run_id] = payload.event
            case events.CompactStarted():
                self.compaction = CompactionProgress(payload.compaction_id, 0, payload.reason, payload.background)
            case events.CompactProgress() if self.compaction:
                self.compaction = replace(self.compaction, percentage=payload.percentage, message=payload.message)
            case events.CompactionResult() | events.CompactFailed():
                if self.compaction and self.compaction.compaction_id == payload.compaction_id:
                    self.compaction = None
                if self.context and isinstance(payload, events.CompactionResult):
                    self.context = replace(self.context, tokens=payload.true_post_compact_token_count)
            case _:
                pass


class InFlight:
    """The prompt, reply, calls, subagents and questions that are under way. Each goes when the log has it."""

    def __init__(self, cwd: Path) -> None:
        self.prompt: PromptItem | None = None
        self._cwd = cwd
        self._reply = _Reply()
        self._calls: dict[str, _Call] = {}
        self._subagents: dict[str, _Subagent] = {}
        self._questions: dict[str, _Question] = {}
        self._next_text_is_logged = False

    def on_entry(self, entry: Entry) -> None:
        # A command's answer is logged first, and then sent as a delta.
        self._next_text_is_logged = isinstance(entry, log.CommandEntry) and not (entry.refused or entry.shell)
        match entry:
            case log.UserEntry() | log.CommandEntry() if entry.origin != "steering":
                self.prompt = None
            case log.AssistantEntry():
                self._reply = _Reply()
            case log.ResultEntry() | log.CommandOutputEntry():
                self._calls.pop(entry.tool_call_id, None)
            case _:
                pass

    def on_event(self, payload: events.Payload) -> None:
        match payload:
            case events.TextDelta() if not self._next_text_is_logged:
                self._reply.text.append(payload.text)
            case events.ReasoningDelta():
                self._reply.reasoning.append(payload.text)
            case events.ModelRetry() | events.Resumed():
                self._reply = _Reply()
            case events.ToolStarted():
                self._calls[payload.tool_call_id] = _Call(payload)
            case events.ToolOutput() if call := self._calls.get(payload.tool_call_id):
                call.output += payload.text
                # Cut rarely, since a cut makes the whole item go out again.
                if len(call.output) > 2 * calls.MAX_TEXT_CHARACTERS:
                    call.output = call.output[-calls.MAX_TEXT_CHARACTERS :]
            case events.PermissionDenied() if call := self._calls.get(payload.tool_call_id):
                call.denied = True
            case events.ToolFinished() if call := self._calls.get(payload.tool_call_id):
                call.finished, call.item = payload, None
            case events.PermissionRequested():
                self._questions[payload.request_id] = _Question(payload)
            case events.PermissionResolved() if question := self._questions.get(payload.request_id):
                question.outcome = outcome_of(question.request, payload, self._cwd)
            case events.SubagentSpawned():
                self._add_subagent(payload)
            case events.SubagentProgress() if subagent := self._subagents.get(payload.task_id):
                subagent.run = _with_step(
                    subagent.run, SubagentStep(payload.tool_call_id, payload.title, payload.status)
                )
            case events.SubagentMessage() if subagent := self._subagents.get(payload.task_id):
                subagent.run = replace(subagent.run, messages=(*subagent.run.messages, payload.text))
            case _:
                pass

    def end_turn(self) -> PromptItem | None:
        """Returns the turn's prompt if it never got into the log."""
        prompt, self.prompt, self._reply = self.prompt, None, _Reply()
        self._calls.clear()
        return prompt

    def remove_question(self, request_id: str) -> None:
        self._questions.pop(request_id, None)

    def stop_subagent(self, stopped: events.SubagentStopped) -> log.SubagentEntry | None:
        """Returns the entry that takes its place."""
        if (subagent := self._subagents.pop(stopped.task_id, None)) is None:
            return None
        steps = tuple(
            replace(step, status="error") if step.status == "running" else step for step in subagent.run.steps
        )
        report = head_and_tail(stopped.text, calls.MAX_TEXT_CHARACTERS)
        run = replace(subagent.run, status=stopped.status, steps=steps, report=report)
        return log.SubagentEntry(subagent.call_id, run, origin="subagent")

    def items(self, fold: Fold, turn_id: str | None) -> list[Item]:
        """An item stands in for the fold's slot of the same id, or else goes at the end, in this order."""
        items: list[Item] = [self.prompt] if self.prompt else []
        items += self._call_items(fold, turn_id)
        if (reasoning := _joined(self._reply.reasoning)).strip():
            items.append(
                ReasoningItem(reasoning, streaming=True, id=f"{fold.next_reply_id}:reasoning", turn_id=turn_id)
            )
        if (text := _joined(self._reply.text)).strip():
            items.append(TextItem(text, streaming=True, id=f"{fold.next_reply_id}:text", turn_id=turn_id))
        return items + [self._question_item(question, turn_id) for question in self._questions.values()]

    def _add_subagent(self, spawned: events.SubagentSpawned) -> None:
        run = SubagentRun(
            spawned.task_id,
            spawned.tool_call_id,
            spawned.agent_name,
            spawned.description,
            spawned.background,
            status="running",
            step_count=0,
            steps=(),
            messages=(),
            report="",
            parent_task_id=spawned.parent_task_id,
        )
        parent = self._subagents.get(spawned.parent_task_id or "")
        self._subagents[spawned.task_id] = _Subagent(parent.call_id if parent else spawned.tool_call_id, run)

    def _call_items(self, fold: Fold, turn_id: str | None) -> list[ToolItem]:
        items = []
        for call_id in dict.fromkeys([*self._calls, *(subagent.call_id for subagent in self._subagents.values())]):
            call = self._calls.get(call_id)
            item = self._call_item(call, turn_id) if call else fold.slots.get(calls.item_id_of(call_id))
            if isinstance(item, ToolItem):
                running = (subagent.run for subagent in self._subagents.values() if subagent.call_id == call_id)
                items.append(calls.with_subagents(item, [*fold.subagents.get(call_id, ()), *running]))
        return items

    def _call_item(self, call: _Call, turn_id: str | None) -> ToolItem:
        if call.item is None:
            started = call.started
            item = calls.running_call(started.tool_call_id, started.tool_name, started.title, started.input, self._cwd)
            if end := call.finished:
                status: ToolStatus = "done" if not end.is_error else "denied" if call.denied else "error"
                item = calls.finished_call(item, status, end.output, end.diff, end.duration_ms, self._cwd)
            call.item = replace(item, turn_id=turn_id, by_user=started.by_user)
        return call.item if call.finished else replace(call.item, text=call.output)

    def _question_item(self, question: _Question, turn_id: str | None) -> QuestionItem:
        if question.item is None:
            request = question.request
            is_own_call = request.tool_call_id in self._calls and not request.agent_name
            call_id = request.tool_call_id if is_own_call else None
            call_ids = request.tool_call_ids if is_own_call else ()
            item = question_item(request, self._cwd)
            question.item = replace(item, turn_id=turn_id, tool_call_id=call_id, tool_call_ids=call_ids)
        return replace(question.item, outcome=question.outcome)


def _joined(pieces: list[str]) -> str:
    """Joins them in place, so that a long reply is not joined from thousands of pieces at every delta."""
    pieces[:] = ["".join(pieces)]
    return pieces[0]


def _with_step(run: SubagentRun, step: SubagentStep) -> SubagentRun:
    if step.status == "running":
        return replace(run, step_count=run.step_count + 1, steps=(*run.steps, step)[-MAX_SUBAGENT_STEPS:])
    return replace(run, steps=tuple(step if old.tool_call_id == step.tool_call_id else old for old in run.steps))
