"""One tool call: validate, hook, permit, run. Whatever happens to it, it ends with a result for the model."""

import json
import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.agent.approvals import Approvals, Denied, HookAnswer
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api import events
from zagent_lsp.api.diffs import changed_lines
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import ToolCall
from zagent_lsp.base.storage import write_private
from zagent_lsp.base.text import clean_data, clean_text, head_and_tail
from zagent_lsp.history.log import LogError
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.hooks.runner import HookCall, Hooks
from zagent_lsp.permissions.verdict import Verdict
from zagent_lsp.ports.access import Access, Answer, ApprovalRequest, Edits, NoAccess, Reads, RunsCommand
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.edits import FileEdit
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.files import Ask, Files
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import INERT, Action, Tool, ToolError, ToolResult, Traits
from zagent_lsp.process.output import RESULTS_FOLDER

logger = logging.getLogger(__name__)

MAX_LOGGED_CHARACTERS = 1_000_000
"""A longer result goes to a file in the session's folder, and the log keeps its head and tail."""
MAX_EVENT_CHARACTERS = 50_000
MAX_PARTIAL_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class ToolEnvironment:
    """The parts of a session that a tool call passes through."""

    session: SessionHandle
    recorder: Recorder
    models: ModelClient
    files: Files
    watch: Watch
    hooks: Hooks
    approvals: Approvals
    extensions: Extensions


class ToolCallRun:
    """One tool call on its way through validation, hooks, approval and execution. Its tool sees a `CallContext`."""

    def __init__(self, environment: ToolEnvironment, request: ToolCall, *, cut_off: bool) -> None:
        self.session = environment.session
        self.request = request
        self.call_id = request.id
        self.result_limit = environment.models.budget.result_cap * 3
        self.ask: Ask = self._ask
        self.name = self.title = request.name
        self.result: ToolResult | None = None
        self.denied = False
        self.duration_ms = 0
        self.notes: list[Note] = []
        self.paths: tuple[Path, ...] = ()
        """What it read or changed, once it has run."""
        self.halt: str | None = None
        """Why a hook wants the turn to end."""
        self.hook = HookResult()
        """What the last hook to judge it said."""
        self.refusal: Exception | None = None
        """Why it will not run, if that was found before its turn came."""
        self._pre_hooks_have_run = False
        self._approved: tuple[Verdict, list[str]] | None = None
        """The reason that the user was given in a batch, and the changed lines that they saw."""
        self._left_out = ""
        self._environment, self._hooks, self._approvals = environment, environment.hooks, environment.approvals
        self._input: dict[str, Any] = {}
        self._written_input = self._input
        self._began: float | None = None
        self._running = False
        self._output = ""
        self._plan: Action | ToolError
        try:
            self._input = self._written_input = _parse(request.arguments, cut_off=cut_off)
            self._plan = self._make_plan()
        except ToolError as error:
            self._plan = error
        except Exception as error:
            self._plan = ToolError(self._report_bug(error))

    @property
    def traits(self) -> Traits:
        return self._plan.traits if isinstance(self._plan, Action) else INERT

    @property
    def edit(self) -> FileEdit | None:
        return self._plan.edit if isinstance(self._plan, Action) else None

    @property
    def changed_input(self) -> dict[str, Any] | None:
        """The arguments that it runs with, if an alias or a hook made them differ from the model's."""
        return self._input if self._input != self._written_input else None

    def output(self, text: str) -> None:
        text = clean_text(text)
        self._output = (self._output + text)[-MAX_PARTIAL_CHARACTERS:]
        self.session.publish(events.ToolOutput(self.call_id, text))

    async def permit(self, access: Access) -> None:
        call = HookCall(self.call_id, self.name, self._input, access)
        self._apply_hook_result("PermissionRequest", await self._approvals.permit(call, self.title, HookResult()))

    async def run(self) -> None:
        self._start()
        try:
            if self.refusal:
                raise self.refusal
            await self._authorise()
            result = await self._perform(self._action)
        except LogError:
            raise
        except Exception as error:
            result = self._failure(error)
        if self._left_out:
            result = replace(result, text=f"{result.text}\n{self._left_out}")
        # A cancel during the hooks must not hide what the tool did.
        try:
            result = await self._spill(result)
            await self._run_post_hooks(result)
        finally:
            self._finish(result)

    def abandon(self) -> None:
        """Gives a call that was cut short its result."""
        if self.result is None and self.refusal:
            self._finish(self._failure(self.refusal))
        elif self.result is None:
            self._start()
            partial = f" Its output so far:\n{self._output}" if self._output else ""
            ran = f"Interrupted while it ran; it may have taken effect in part.{partial}"
            self._finish(ToolResult(ran if self._running else "Cancelled before it ran.", is_error=True))

    async def run_pre_hooks(self) -> None:
        """Runs the PreToolUse hooks, unless a batch has done so. They may rewrite the call. Raises `Denied`."""
        self._start()
        if self._pre_hooks_have_run:
            return
        self._pre_hooks_have_run = True
        if self._hooks.wants("PreToolUse", self.name):
            # A deny rule comes before the hook.
            await self._approvals.judge(self.hook_call())
            async with self._on_disk_if(self._action.uses_disk):
                self.hook = self._apply_hook_result("PreToolUse", await self._hooks.pre_tool_use(self.hook_call()))
            self._rewrite(self.hook)

    def take_permission_hook(self, answer: HookAnswer) -> bool:
        """For a call in a batch. Returns whether the hook has allowed it."""
        self._rewrite(self._apply_hook_result("PermissionRequest", answer.result))
        if answer.allows:
            self.hook = answer.result
        return answer.allows

    def approve(self, verdict: Verdict, diff: str) -> None:
        """The user has allowed it in a batch. If the verdict or the changes differ when it runs, it asks again."""
        self._approved = (verdict, changed_lines(diff))

    def leave_out(self, steps: Collection[int], remark: str) -> None:
        """Drops steps of its edit. The remark goes into the result."""
        assert self.edit and self.edit.without
        self._input, self._left_out = dict(self.edit.without(steps)), remark
        self._plan = self._make_plan()

    @contextmanager
    def deferring_errors(self) -> Iterator[None]:
        """For work that is done ahead of `run`. What goes wrong in it becomes the call's result."""
        try:
            yield
        except LogError:
            raise
        except Exception as error:
            self.refusal = error
            self._note_halt(error)

    def hook_call(self) -> HookCall:
        access = self._plan.access if isinstance(self._plan, Action) else NoAccess()
        return HookCall(self.call_id, self.name, self._input, access)

    @property
    def _action(self) -> Action:
        if isinstance(self._plan, ToolError):
            raise self._plan
        return self._plan

    def _failure(self, error: Exception) -> ToolResult:
        self._note_halt(error)
        if isinstance(error, Denied):
            self.denied = True
            self.session.publish(events.PermissionDenied(self.call_id, self.name, clean_text(str(error))))
            return ToolResult(f"Permission denied: {error}", is_error=True)
        is_expected = isinstance(error, UserError | OSError)
        return ToolResult(str(error) if is_expected else self._report_bug(error), is_error=True)

    def _note_halt(self, error: Exception) -> None:
        if isinstance(error, Denied) and error.halt is not None:
            self.halt = error.halt

    def _report_bug(self, error: Exception) -> str:
        logger.error("%s failed", self.name, exc_info=error)
        return f"{self.name} failed unexpectedly: {error!r}"

    def _find_tool(self) -> Tool:
        extensions = self._environment.extensions
        for extension in extensions:
            if found := extension.redirect(self.name, self._input):
                tool, self._input = found
                self.name = tool.spec.name
                return tool
        if self.name in extensions.tools:
            return extensions.tools[self.name]
        if self.session.policy.hides(self.name):
            raise Denied(f"a deny rule covers {self.name}.")
        raise ToolError(f"There is no tool named {self.name[:80]!r}. The tools are: {', '.join(extensions.tools)}.")

    def _make_plan(self) -> Action:
        tool = self._find_tool()
        try:
            action = tool.plan(self._input, self)
        except (UserError, OSError, ValueError) as error:
            raise ToolError(str(error)) from None
        self.title = clean_text(action.title)
        if action.input is not None:
            self._input = dict(action.input)
        return action

    async def _authorise(self) -> None:
        """Raises `Denied`. A hook may have rewritten the action by the time that it returns."""
        await self._resolve()
        if self._action.writes_files or isinstance(self._action.access, Edits):
            self._environment.watch.prepare()
        await self.run_pre_hooks()
        await self._resolve()
        if not await self._is_still_as_approved():
            hook_result = await self._approvals.permit(self.hook_call(), self.title, self.hook, self._action.preview)
            if self._rewrite(self._apply_hook_result("PermissionRequest", hook_result)):
                await self._resolve()
                await self._approvals.permit(self.hook_call(), self.title, hook_result, self._action.preview)
        if self.halt is not None:
            raise Denied(f"a hook stopped the turn: {self.halt}")

    async def _resolve(self) -> None:
        if resolve := self._action.resolve:
            await self.permit(self._action.access)
            self._plan = await resolve()
            self.title = clean_text(self._plan.title)

    async def _is_still_as_approved(self) -> bool:
        """Typing, or an earlier edit that was not made after all, can change what a call does."""
        if self._approved is None or (preview := self._action.preview) is None:
            return False
        verdict, changes = self._approved
        judged = await self._approvals.check(self.hook_call(), self.hook)
        return judged.verdict == verdict and changed_lines(await preview()) == changes

    def _rewrite(self, outcome: HookResult) -> bool:
        if outcome.updated_input is None or outcome.decision == "deny":
            return False
        self._input = clean_data(outcome.updated_input)
        self._plan = self._make_plan()
        self.notes.append(Note("hook", f"A hook changed the call to: {self.title}", "hook"))
        return True

    async def _perform(self, action: Action) -> ToolResult:
        async with self._on_disk_if(action.uses_disk, self.ask) as unsaved:
            self.notes += (Note("unsaved buffers", text, "editor") for text in unsaved)
            if action.traits.has_side_effects:
                await self._environment.recorder.history.sync()
            command = action.access.command if isinstance(action.access, RunsCommand) else action.title
            async with self._environment.watch.watching(command) if action.writes_files else nullcontext():
                # Its duration leaves out the wait for the user.
                self._running, self._began = True, time.monotonic()
                result = await action.run()
        if isinstance(action.access, Reads | Edits):
            self.paths = action.access.paths
        return result

    async def _run_post_hooks(self, result: ToolResult) -> None:
        event = "PostToolUseFailure" if result.is_error else "PostToolUse"
        if not self._hooks.wants(event, self.name):
            return
        call = self.hook_call()
        if result.is_error:
            cause = "denied" if self.denied else "error"
            self._apply_hook_result(event, await self._hooks.post_tool_use_failure(call, result.text, cause))
            return
        async with self._on_disk_if(isinstance(call.access, Edits)):
            self._apply_hook_result(event, await self._hooks.post_tool_use(call, result))

    def _on_disk_if(self, needed: bool, ask: Ask | None = None) -> AbstractAsyncContextManager[Sequence[str]]:
        return self._environment.files.on_disk(ask) if needed else nullcontext(())

    def _apply_hook_result(self, event: str, outcome: HookResult) -> HookResult:
        said = (*outcome.context, *filter(None, [outcome.block]))
        name = "permission" if event == "PermissionRequest" else f"{event} hook"
        self.notes += (Note(name, text, "hook") for text in said)
        if outcome.halt is not None:
            self.halt = outcome.halt
        return outcome

    async def _spill(self, result: ToolResult) -> ToolResult:
        if len(result.text) <= MAX_LOGGED_CHARACTERS:
            return result
        path = self.session.folder / RESULTS_FOLDER / f"{new_id('result')}.txt"

        def write() -> str:
            try:
                write_private(path, result.text.encode(errors="replace"))
            except OSError as error:
                return f"they could not be saved: {error.strerror}"
            return f"all of it is in {path}"

        text = head_and_tail(result.text, MAX_LOGGED_CHARACTERS, where := await anyio.to_thread.run_sync(write))
        return ToolResult(f"{text}\n[Too long to keep here; {where}]", result.is_error, result.images, result.diff)

    async def _ask(self, request: ApprovalRequest) -> Answer:
        return await self._approvals.ask_user(self.call_id, request)

    def _start(self) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self.session.publish(events.ToolStarted(self.call_id, self.name, self.title, self._input))

    def _finish(self, result: ToolResult) -> None:
        text, diff = head_and_tail(result.text, MAX_LOGGED_CHARACTERS + 1000), result.diff and clean_text(result.diff)
        self.result = result = ToolResult(clean_text(text), result.is_error, result.images, diff)
        self.duration_ms = elapsed = int((time.monotonic() - (self._began or 0)) * 1000)
        shown = head_and_tail(result.text, MAX_EVENT_CHARACTERS)
        self.session.publish(events.ToolFinished(self.call_id, self.name, result.is_error, shown, elapsed, diff))


def _parse(arguments: str, *, cut_off: bool) -> dict[str, Any]:
    try:
        # Raw line breaks inside strings are a common slip, and have only one meaning.
        parsed = json.loads(arguments.strip() or "{}", strict=False, parse_constant=str)
        if isinstance(parsed, str) and parsed.lstrip().startswith("{"):
            parsed = json.loads(parsed, strict=False, parse_constant=str)
        parsed = clean_data(parsed)
    except (ValueError, RecursionError) as error:
        hint = "Your reply hit the output limit: send less at a time." if cut_off else "Send the whole call again."
        raise ToolError(f"The arguments are not valid JSON ({error}), so nothing was run. {hint}") from None
    if parsed is not None and not isinstance(parsed, dict):
        raise ToolError("The arguments must be a JSON object, so nothing was run.")
    return parsed or {}
