"""Runs the hooks that match an event, in parallel, each under a time-out."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal

import anyio
import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api.events import HookRunFinished, HookRunStarted, Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.value import Value
from zagent_lsp.config.parse_hooks import matcher_pattern
from zagent_lsp.config.plugins import make_data_folder
from zagent_lsp.config.scripts import fingerprints
from zagent_lsp.config.settings import HookSetting
from zagent_lsp.hooks.exports import Exports
from zagent_lsp.hooks.outcome import HookResult, broken, combine, interpret
from zagent_lsp.hooks.patch_calls import COMPOUND_TOOLS, FILE_TOOLS, FileCall, file_calls
from zagent_lsp.ports.access import Access, Edits
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.mcp import McpNames
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import ToolResult
from zagent_lsp.process.run import FLOOD_BYTES, capture

TIMEOUT_SECONDS = 600
PROMPT_TIMEOUT_SECONDS = 30
UNMATCHED_EVENTS = ("UserPromptSubmit", "Stop")
PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "ZAGENT_PROJECT_DIR")
ALSO_MATCHES = {"MultiEdit": "Edit", "Agent": "Task"}
"""A guard written for Edit must not be passed by way of MultiEdit. Task is the Agent tool's older name."""


class HookCall(Value):
    id: str
    name: str
    input: dict[str, Any]
    access: Access


class HookEnvironment(Value):
    """What hooks are run with."""

    shell: Callable[[], str]
    environment: Callable[[bool], Mapping[str, str]]
    """For a hook of the project, or of the user."""
    project: Path
    transcript: Path
    root_session_id: str
    agent_name: str | None
    matches: Callable[[str, str, Access], bool]
    """Whether a permission rule, a hook's `if`, touches a call."""
    watch: Watch
    mcp_names: Callable[[str], McpNames]
    exports: Exports


class Hooks:
    """A session's hooks, with one method for each event."""

    def __init__(
        self, settings: Callable[[], Sequence[HookSetting]], session: SessionHandle, context: HookEnvironment
    ) -> None:
        self._settings = settings
        self._session = session
        self._context = context

    def wants(self, event: str, tool_name: str | None = None) -> bool:
        names = (tool_name, *FILE_TOOLS) if tool_name in COMPOUND_TOOLS else (tool_name,)
        return bool(self._settings()) and any(self._matching(event, name) for name in names)

    async def session_start(self, source: str) -> HookResult:
        context = self._context
        outcome = await self._fire(
            "SessionStart", {"source": source, "agent_name": context.agent_name or "main"}, source
        )
        try:
            await context.exports.load(self._matching("SessionStart", None), context.shell, context.environment(False))
        except (OSError, UserError) as error:
            self._session.publish(Warned(f"What a SessionStart hook wrote to CLAUDE_ENV_FILE is not used: {error}"))
        return outcome

    async def user_prompt_submit(self, prompt: str) -> HookResult:
        return await self._fire("UserPromptSubmit", {"prompt": prompt})

    async def stop(self, reply: str, tool_call_count: int, already_continued: bool) -> HookResult:
        fields = {"last_assistant_message": reply, "tool_call_count": tool_call_count}
        return await self._fire("Stop", fields | {"stop_hook_active": already_continued})

    async def pre_tool_use(self, call: HookCall) -> HookResult:
        return await self._fire_for("PreToolUse", call, {})

    async def permission_request(self, call: HookCall, request_id: str) -> HookResult:
        return await self._fire_for("PermissionRequest", call, {"request_id": request_id, "permission_suggestions": []})

    async def post_tool_use(self, call: HookCall, result: ToolResult) -> HookResult:
        response = {"success": True, "output": result.text, **(result.response or {})}
        return await self._fire_for("PostToolUse", call, {"tool_response": response})

    async def post_tool_use_failure(self, call: HookCall, error: str, cause: str) -> HookResult:
        return await self._fire_for("PostToolUseFailure", call, {"error": error, "cause": cause, "is_interrupt": False})

    def _matching(self, event: str, subject: str | None) -> list[HookSetting]:
        names = None
        if subject and event not in UNMATCHED_EVENTS:
            names = [subject, ALSO_MATCHES.get(subject, subject), *self._context.mcp_names(subject).tool]
        hooks = ((hook, matcher_pattern(hook.matcher)) for hook in self._settings() if hook.event == event)
        return [hook for hook, pattern in hooks if names is None or any(map(pattern.search, names))]

    async def _fire_for(self, event: str, call: HookCall, fields: Mapping[str, Any]) -> HookResult:
        if call.name in COMPOUND_TOOLS and self.wants(event, call.name):
            return await self._fire_for_compound(event, call, fields)
        hooks, plain = self._matching(event, call.name), self._context.mcp_names(call.name).tool
        if not hooks or not plain or call.name == plain[0]:
            return await self._fire_with(hooks, event, call, fields)
        # A script compares `tool_name` with the plain name, unless its matcher names only the alias.
        by_plain = [hook for hook in hooks if any(map(matcher_pattern(hook.matcher).search, plain))]
        first = await self._fire_with(by_plain, event, call, {**fields, "tool_name": plain[0]})
        by_alias = [hook for hook in hooks if hook not in by_plain]
        return combine([first, await self._fire_with(by_alias, event, call, fields)])

    async def _fire_for_compound(self, event: str, call: HookCall, fields: Mapping[str, Any]) -> HookResult:
        """A hook for a file tool runs once for each file. One for this tool and not Edit gets the whole call."""
        per_file = self._matching(event, "Edit")
        whole = [hook for hook in self._matching(event, call.name) if hook not in per_file]
        outcome = await self._fire_with(whole, event, call, fields)
        parts = file_calls(call.name, outcome.updated_input or call.input, call.access, applied=event == "PostToolUse")
        if not parts:
            # The call is malformed, so a hook that matches every tool has not seen the call yet.
            rest = [hook for hook in self._matching(event, call.name) if hook in per_file]
            return combine([outcome, await self._fire_with(rest, event, call, fields)])
        outcomes = [await self._fire_for_file(event, call.id, part, fields) for part in parts]
        if any(found.decision != "allow" for found in outcomes):
            # To allow one file is not to allow the others.
            outcomes = [replace(found, decision=None) if found.decision == "allow" else found for found in outcomes]
        return combine([outcome, *outcomes])

    async def _fire_for_file(self, event: str, call_id: str, part: FileCall, fields: Mapping[str, Any]) -> HookResult:
        paths = [self._absolute(part.input[key]) for key in ("file_path", "new_path") if key in part.input]
        if "tool_response" in fields:
            fields = {**fields, "tool_response": fields["tool_response"] | {"filePath": paths[-1]}}
        outcomes = []
        done: list[HookSetting] = []
        for name in part.names:
            hooks = [hook for hook in self._matching(event, name) if hook not in done]
            done += hooks
            call = HookCall(call_id, name, part.input, Edits(tuple(map(Path, paths))))
            outcomes.append(await self._fire_with(hooks, event, call, fields))
        outcome = combine(outcomes)
        if outcome.updated_input is None:
            return outcome
        refusal = HookResult(
            decision="ask", reason="A hook gave updatedInput for one file of several, which is not applied."
        )
        return combine([replace(outcome, updated_input=None), refusal])

    def _absolute(self, path: str) -> str:
        return _without_dots(self._session.cwd / os.path.expanduser(path)) if "\0" not in path else path

    async def _fire_with(
        self, hooks: Sequence[HookSetting], event: str, call: HookCall, fields: Mapping[str, Any]
    ) -> HookResult:
        paths = {key: call.input.get(key) for key in ("file_path", "new_path", "path")}
        absolute = {
            key: self._absolute(path)
            for key, path in paths.items()
            if isinstance(path, str) and not call.name.startswith("mcp__")
        }
        tool = {"tool_name": call.name, "tool_input": call.input | absolute, "tool_use_id": call.id}
        return await self._run_all(hooks, event, tool | dict(fields), call)

    async def _fire(self, event: str, fields: Mapping[str, Any], subject: str | None = None) -> HookResult:
        return await self._run_all(self._matching(event, subject), event, fields, None)

    async def _run_all(
        self, matching: Sequence[HookSetting], event: str, fields: Mapping[str, Any], call: HookCall | None
    ) -> HookResult:
        hooks = {
            (hook.command, hook.args, hook.background, hook.plugin_env): hook
            for hook in matching
            if hook.condition is None or (call and self._context.matches(hook.condition, call.name, call.access))
        }
        if not hooks:
            return HookResult()
        stdin = json.dumps(self._common(event) | dict(fields), ensure_ascii=False).encode(errors="replace") + b"\n"
        outcomes = dict.fromkeys(hooks.values(), HookResult())

        async def run(hook: HookSetting) -> None:
            outcomes[hook] = await self._run(hook, stdin)

        async def run_in_background(hook: HookSetting) -> None:
            async with self._context.watch.watching(hook.command, background=True, is_hook=True):
                await self._run(hook, stdin)

        commands = " ".join(hook.command for hook in hooks.values() if not hook.background)
        watching = self._context.watch.watching(commands, is_hook=True) if commands else nullcontext()
        async with watching, anyio.create_task_group() as running:
            for hook in hooks.values():
                if hook.background:
                    self._session.spawn(partial(run_in_background, hook))
                else:
                    running.start_soon(run, hook)
        return combine(list(outcomes.values()))

    def _common(self, event: str) -> dict[str, Any]:
        session, context = self._session, self._context
        agent = {"agent_id": session.id, "agent_type": context.agent_name} if context.agent_name else {}
        return agent | {
            "session_id": context.root_session_id,
            "transcript_path": str(context.transcript),
            "cwd": str(session.cwd),
            "permission_mode": session.mode,
            "hook_event_name": event,
        }

    async def _run(self, hook: HookSetting, stdin: bytes) -> HookResult:
        run_id, began, publish = new_id("hook"), time.monotonic(), self._session.publish
        state: Literal["ok", "blocked", "error", "timeout", "cancelled"] = "cancelled"
        outcome, exit_code = HookResult(), None
        timeout = hook.timeout or (PROMPT_TIMEOUT_SECONDS if hook.event == "UserPromptSubmit" else TIMEOUT_SECONDS)
        publish(HookRunStarted(run_id, hook.event, hook.command))
        try:
            await self._check(hook)
            cwd, env = self._context.project, self._environment(hook)
            make_data_folder(hook.plugin_env)
            if hook.event == "SessionStart":
                env["CLAUDE_ENV_FILE"] = self._context.exports.new_file(hook).as_posix()
            finished = await capture(self._argv(hook), cwd=cwd, env=env, timeout=timeout, stdin=stdin)
            exit_code = finished.exit_code
            if finished.flooded:
                state, outcome = "error", broken(hook.event, f"it printed more than {FLOOD_BYTES >> 20} MB")
            elif exit_code is None:
                state, outcome = "timeout", broken(hook.event, f"it ran for more than {timeout:g} s")
            else:
                outcome = interpret(hook.event, finished)
                blocks = outcome.decision == "deny" or outcome.block is not None or outcome.halt is not None
                state = "blocked" if blocks else "error" if outcome.failure else "ok"
        except (OSError, ValueError, UserError) as error:
            state, outcome = "error", broken(hook.event, f"it cannot start: {error}")
        finally:
            message = outcome.failure or outcome.block or outcome.reason
            elapsed = int((time.monotonic() - began) * 1000)
            publish(HookRunFinished(run_id, hook.event, hook.command, state, elapsed, exit_code, message))
        if outcome.failure:
            place = f"{hook.source}:{hook.line}" if hook.line else hook.source
            publish(Warned(f"The {hook.event} hook at {place} failed: {outcome.failure}"))
        if outcome.notice:
            publish(Warned(outcome.notice))
        return outcome

    async def _check(self, hook: HookSetting) -> None:
        """Trust is settled before a turn, and a `git pull` may come in the middle of one."""
        if hook.broken:
            raise UserError(hook.broken)
        if hook.in_project:
            now = await anyio.to_thread.run_sync(
                fingerprints, self._context.project, hook.command_line, dict[str, str]()
            )
            if changed := {name for name, _ in set(now) ^ set(hook.scripts)}:
                raise UserError(f"{', '.join(sorted(changed))} has changed since you trusted it")

    def _environment(self, hook: HookSetting) -> dict[str, str]:
        variables = dict.fromkeys(PROJECT_VARIABLES, str(self._context.project))
        return {**self._context.environment(hook.in_project), **variables, **dict(hook.plugin_env)}

    def _argv(self, hook: HookSetting) -> list[str]:
        if hook.args is None:
            return [self._context.shell(), "-c", hook.command]
        argv = list(hook.command_line)
        for name in PROJECT_VARIABLES:
            argv = [word.replace(f"${{{name}}}", str(self._context.project)) for word in argv]
        return argv


def _without_dots(path: Path) -> str:
    """A guard that compares text must not be fooled by `..`, which after a link leads up from its target."""
    return os.path.realpath(path) if ".." in path.parts else str(path)
