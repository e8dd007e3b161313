"""The `/review` command."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from zagent_lsp.api.findings import Findings, ReviewFinding
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.regions import Region
from zagent_lsp.code_review.changes import Changes, changes_in, describe
from zagent_lsp.code_review.report import Reported, findings_in
from zagent_lsp.code_review.scope import Git, Scope
from zagent_lsp.context.prompting import prompt
from zagent_lsp.history.entries import AssistantEntry, Entry
from zagent_lsp.ports.extension import Command, Extension, LocalReply, Note, PromptExpansion
from zagent_lsp.ports.facts import SkillUse
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import visible
from zagent_lsp.workspace.changes.hunks import lines_of
from zagent_lsp.workspace.files import SessionFiles

CHARACTERS_PER_WINDOW_TOKEN = 0.6
"""The diff takes about a fifth of the window."""
MAX_DIFF_CHARACTERS = 60_000
EDITING_TOOLS = ("Edit", "Write", "Move", "Delete")


class _Pending(NamedTuple):
    """A review whose answer has yet to come. A retry of its turn may still bring it."""

    turn_id: str | None
    texts: dict[Path, str]


class CodeReview(Extension):
    """Gives the model a diff to review, and takes the findings from its answer."""

    def __init__(self, files: SessionFiles, entries: Callable[[], Sequence[Entry]], findings: Findings) -> None:
        self._files, self._entries, self._findings = files, entries, findings
        self._pending: _Pending | None = None

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        about = "Review the uncommitted changes or a branch, and mark the findings"
        return [Command("review", about, self._run, "[branch] [what to look for] | clear")]

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        if self._pending and self._pending.turn_id != session.turn_id:
            self._pending = None
        return ()

    async def on_turn_end(self, session: SessionHandle) -> None:
        if self._pending is None:
            return
        entries = (entry for entry in self._entries() if entry.turn_id == session.turn_id)
        replies = [entry.message for entry in entries if isinstance(entry, AssistantEntry) and not entry.interrupted]
        if all(reply.tool_calls for reply in replies):
            return
        texts, self._pending = self._pending.texts, None
        lines = {path: lines_of(text) for path, text in texts.items()}
        located: list[ReviewFinding] = []
        # Steering or a Stop hook may have drawn more replies after the report.
        for reply in reversed(replies):
            if located := [found for item in findings_in(reply.text) if (found := await self._locate(item, lines))]:
                break
        self._findings.replace(located)

    async def _run(self, arguments: str, session: SessionHandle) -> LocalReply | PromptExpansion:
        if arguments == "clear":
            self._findings.replace(())
            return LocalReply("The findings are cleared.")
        git = await anyio.to_thread.run_sync(Git, self._files.commits, session.cwd)
        scope, changes = await self._changes(git, arguments.split())
        if not changes.diffs:
            private = " Only files that need permission to read have changed." if changes.withheld else ""
            return LocalReply(f"There is nothing to review in {scope.title}.{private}")
        instructions = prompt("review").format(scope=scope.title)
        if scope.tip:
            instructions += f"\n\nThe branch is not checked out. To see a file of it, run `git show {scope.tip}:PATH`."
        session.record(SkillUse("review", instructions, denied=EDITING_TOOLS))
        self._pending = _Pending(session.turn_id, changes.texts)
        room = min(int(session.window * CHARACTERS_PER_WINDOW_TOKEN), MAX_DIFF_CHARACTERS)
        return PromptExpansion(f"{describe(changes, self._files, room)}\n\n{instructions}")

    async def _changes(self, git: Git, words: Sequence[str]) -> tuple[Scope, Changes]:
        """With no name, the uncommitted changes; if there are none, the branch that is checked out."""
        named = await anyio.to_thread.run_sync(git.named, words[0]) if words else None
        if named is None and len(words) == 1:
            raise UserError(
                f"git knows no branch or commit {words[0][:80]!r}. To say what to look for, use more words."
            )
        scope = named or await anyio.to_thread.run_sync(git.uncommitted)
        changes = await changes_in(scope, git, self._files)
        if not (named or changes.diffs) and (branch := await anyio.to_thread.run_sync(git.this_branch)):
            return branch, await changes_in(branch, git, self._files)
        return scope, changes

    async def _locate(self, reported: Reported, known: dict[Path, list[str]]) -> ReviewFinding | None:
        """A finding may be in a file that has not changed, such as a caller. A changed one may go by its last names."""
        with suppress(ToolError, OSError):
            path = real_path(self._files.locate(reported.name))
            ending = "/" + reported.name.replace("\\", "/").removeprefix("b/")
            alike = [other for other in known if other.as_posix().endswith(ending)]
            if path not in known and len(alike) == 1 and not self._files.exists(path):
                path = alike[0]
            if path not in known and (content := await visible.read(self._files, path)) and not content.is_binary:
                known[path] = lines_of(content.plain)
            if lines := known.get(path):
                first, last = (min(max(number, 1), len(lines)) for number in (reported.first, reported.last))
                return ReviewFinding(path, Region(lines, first - 1, last), reported.severity, reported.message)
        return None
