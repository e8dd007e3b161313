"""Memory in a session: the index in the context, the relevant few at each prompt, and what the user asks to keep."""

import os
import re
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, TypeVar

import anyio
import anyio.to_thread

from zagent_lsp.api.events import Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.memory import consolidation
from zagent_lsp.memory.folder import MAX_MEMORY_CHARACTERS, RETIRED, MemoryFolder
from zagent_lsp.memory.requests import Scope, requested
from zagent_lsp.ports.access import NoAccess, Remembers
from zagent_lsp.ports.extension import Command, Extension, LocalReply, Note, Section
from zagent_lsp.ports.facts import Remark
from zagent_lsp.ports.model import ModelError
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import INERT, Action, Arguments, CallContext, Tool, ToolError, ToolResult, Traits, TypedTool

T = TypeVar("T")

MAX_RECALLED = 3
"""From each scope."""
CONSOLIDATION_INTERVAL = 10
"""Each time that a scope has grown by this many."""
MAX_REQUESTS = 20
"""In one prompt."""


class MemoryCall(Arguments):
    action: Literal["save", "search", "forget"]
    text: str
    scope: Scope | None = None

    aliases: ClassVar = {"command": "action", "query": "text", "content": "text", "fact": "text"}


class Memory(Extension):
    """The Memory tool, the /remember and /memory commands, and automatic recall."""

    def __init__(self, folders: dict[Scope, MemoryFolder]) -> None:
        self._folders = folders
        self._in_context: set[str] = set()
        self._logged: set[str] = set()
        """The skips that are logged only once in a session."""
        about = (
            "Keep a lasting fact or preference for later sessions, search them, or forget one. Save only "
            "what the code cannot tell you."
        )
        self._tool = TypedTool("Memory", about, MemoryCall, self._plan)

    async def prepare(self, session: SessionHandle) -> None:
        for folder in self._folders.values():
            folder.use_policy(session.root.policy.reads)
        folder = self._folders["project"]
        if session.cwd not in folder.migrated_for and (session.settings.memory.use or session.settings.memory.write):
            try:
                await anyio.to_thread.run_sync(folder.migrate, session.cwd)
            except (OSError, UserError) as error:
                session.publish(Warned(f"Memory kept under another name of this project is not loaded: {error}"))

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,) if session.settings.memory.use or session.settings.memory.write else ()

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        return (
            Command("remember", "Keep a fact for later sessions", self._remember, "[--user] fact"),
            Command("memory", "Show, tidy or forget memories", self._manage, "[tidy | forget text]"),
        )

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if not session.settings.memory.use:
            self._log_skip(session, "load", "memory.use is off", once=True)
            return ()
        indexes = await self._read_scopes(MemoryFolder.index)
        for problem in [text for folder in self._folders.values() for text in folder.problems.values()]:
            if self._log_skip(session, "load", problem, once=True):
                session.publish(Warned(problem))
        self._in_context.update(memory for index in indexes.values() for memory in index)
        parts = [
            f"About {'the user' if scope == 'user' else 'this project'}:\n{_listed(index)}"
            for scope, index in indexes.items()
            if index
        ]
        if not parts:
            return ()
        return (Section("memory", "\n".join(["Remembered from earlier sessions.", *parts]), cache="dynamic"),)

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        notes = []
        if not session.settings.memory.use:
            self._log_skip(session, "recall", "memory.use is off")
        else:
            found = await self._read_scopes(lambda folder: folder.search(text, MAX_RECALLED))
            if fresh := [
                memory for memories in found.values() for memory in memories if memory not in self._in_context
            ]:
                self._in_context.update(fresh)
                notes.append(Note("recalled memories", f"These may bear on the request:\n{_listed(fresh)}", "memory"))
            elif found:
                self._log_skip(session, "recall", "nothing relevant that is not already in the context")
        for fact, scope in () if session.depth else requested(text)[:MAX_REQUESTS]:
            try:
                outcome = f"{await self._save(fact, scope, session)} Do not save it again."
            except UserError as error:
                session.publish(Warned(outcome := f"Not remembered: {error}"))
            notes.append(Note("memory saved", outcome, "memory"))
        return notes

    def on_boundary(self) -> None:
        self._in_context.clear()

    async def on_turn_end(self, session: SessionHandle) -> None:
        """A subagent's session ends with its turn, so what it made due is left to the user's."""
        due = [scope for scope, folder in self._folders.items() if folder.needs_consolidation]
        if session.depth or not due:
            return
        for scope in due:
            self._folders[scope].needs_consolidation = False
        done = self.housekeeping = anyio.Event()

        async def tidy() -> None:
            try:
                for scope in due:
                    await self._consolidate(scope, session)
            finally:
                done.set()

        session.spawn(tidy)

    def _plan(self, arguments: MemoryCall, context: CallContext) -> Action:
        session, scope = context.session, arguments.scope or "project"
        if arguments.action == "forget" and not arguments.scope:
            scope = self._scope_of(arguments.text)

        async def run() -> ToolResult:
            if arguments.action == "save":
                return ToolResult(await self._save(arguments.text, scope, session))
            if arguments.action == "forget":
                return ToolResult(await self._forget(arguments.text, scope, session))
            if not session.settings.memory.use:
                self._log_skip(session, "recall", "memory.use is off")
                raise ToolError("Memory cannot be read: memory.use is off.")
            found = await self._read_scopes(lambda folder: folder.search(arguments.text, 10))
            lines = [
                f"- ({name}) {memory}"
                for name, memories in found.items()
                for memory in memories
                if arguments.scope in (None, name)
            ]
            return ToolResult("\n".join(lines) or "No memory matches.")

        title = f"Memory {arguments.action}: {' '.join(arguments.text.split())[:200]}"
        if arguments.action == "search":
            return Action(title, run, INERT, NoAccess())
        return Action(title, run, Traits(), Remembers(scope == "user"))

    async def _save(self, fact: str, scope: Scope, session: SessionHandle) -> str:
        folder = self._folders[scope]
        if not await self._write(lambda: folder.add(fact), session):
            self._log_skip(session, "write", "it is remembered already")
            return "That is remembered already."
        session.record(Remark("memory", f"saved to the {scope} scope: {fact[:MAX_MEMORY_CHARACTERS]}"))
        if await anyio.to_thread.run_sync(folder.count) % CONSOLIDATION_INTERVAL == 0:
            folder.needs_consolidation = True
        return f"Remembered for {'all projects' if scope == 'user' else 'this project'}: {' '.join(fact.split())}"

    async def _forget(self, text: str, scope: Scope, session: SessionHandle) -> str:
        return f"Forgotten: {await self._write(lambda: self._folders[scope].forget(text), session)}"

    def _scope_of(self, text: str) -> Scope:
        """The scope that holds `text`, as last read. The project's comes first."""
        only_the_users = self._folders["user"].holding(text) and not self._folders["project"].holding(text)
        return "user" if only_the_users else "project"

    async def _write(self, change: Callable[[], T], session: SessionHandle) -> T:
        try:
            if not session.settings.memory.write:
                raise UserError("memory.write is off.")
            return await anyio.to_thread.run_sync(change)
        except (OSError, UserError) as error:
            self._log_skip(session, "write", str(error))
            raise UserError(str(error)) from None

    async def _consolidate(self, scope: Scope, session: SessionHandle) -> int:
        folder = self._folders[scope]
        if not (session.settings.memory.use and session.settings.memory.write):
            self._log_skip(session, "consolidation", "it needs both memory.use and memory.write")
            return 0
        memories = await anyio.to_thread.run_sync(folder.index)
        if len(memories) < 2:
            return 0
        try:
            reply = await session.consult(consolidation.instructions(), consolidation.numbered(memories))
            changes = consolidation.accepted(memories, reply)
            changed = await self._write(lambda: folder.revise(changes), session)
        except (ModelError, UserError, ValueError) as error:
            self._log_skip(session, "consolidation", str(error))
            return 0
        session.record(Remark("memory", f"consolidation revised {changed} in the {scope} scope; see {RETIRED}"))
        return changed

    async def _remember(self, arguments: str, session: SessionHandle) -> LocalReply:
        flag = re.match(r"--(user|global)\b", arguments)
        if not (fact := arguments[flag.end() :] if flag else arguments).strip():
            raise UserError("Say what to remember: /remember [--user] fact")
        return LocalReply(await self._save(fact, "user" if flag else "project", session))

    async def _manage(self, arguments: str, session: SessionHandle) -> LocalReply:
        verb, _, text = arguments.partition(" ")
        if verb in ("tidy", "consolidate"):
            return LocalReply(
                f"Revised {sum([await self._consolidate(scope, session) for scope in self._folders])} memories."
            )
        if verb == "forget":
            await self._read_scopes(MemoryFolder.count)
            return LocalReply(await self._forget(text, self._scope_of(text), session))
        counts, indexes = await self._read_scopes(MemoryFolder.count), await self._read_scopes(MemoryFolder.index)
        parts = (
            f"{scope}: {counts.get(scope, 0)} in `{folder.path}`\n\n{_listed(indexes.get(scope, ()))}"
            for scope, folder in self._folders.items()
        )
        return LocalReply("\n\n".join(part.strip() for part in parts))

    async def _read_scopes(self, read: Callable[[MemoryFolder], T]) -> dict[Scope, T]:
        present = {scope: folder for scope, folder in self._folders.items() if os.path.isdir(folder.path)}
        if not present:
            return {}
        return await anyio.to_thread.run_sync(lambda: {scope: read(folder) for scope, folder in present.items()})

    def _log_skip(self, session: SessionHandle, what: str, reason: str, *, once: bool = False) -> bool:
        """False if it is to be logged only once, and has been."""
        remark = f"skipped {what}: {reason}"
        if fresh := not (once and remark in self._logged):
            session.record(Remark("memory", remark))
        if once:
            self._logged.add(remark)
        return fresh


def _listed(memories: Sequence[str]) -> str:
    return "\n".join(f"- {memory[:MAX_MEMORY_CHARACTERS]}" for memory in memories)
