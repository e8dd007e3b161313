"""Logs what a session's commands, hooks and MCP calls change, in the same entries as its own edits."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.lowlevel
import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api.events import ReviewChanged, Warned
from zagent_lsp.api.review import change_kind
from zagent_lsp.api.wording import one_line
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.log import LogError
from zagent_lsp.ports.facts import NotCovered, Watching
from zagent_lsp.workspace.changes.recording import Recording
from zagent_lsp.workspace.changes.tree import MAX_FILES
from zagent_lsp.workspace.changes.watcher import Watcher, Window
from zagent_lsp.workspace.files import SessionFiles

MAX_NAMED_CHARACTERS = 80
MAX_BACKGROUND_SECONDS = 300
"""After that, a change is more likely the user's, made in another program, than that of a server that still runs."""


class CommandChanges:
    """The `Watch` port of one session or subagent."""

    def __init__(self, watcher: Watcher, files: SessionFiles, parent: "CommandChanges | None") -> None:
        self._watcher, self._files, self._session = watcher, files, files.session
        self._is_prepared = parent is not None
        self._announced: set[Path] = parent._announced if parent else set()
        self._logged: set[tuple[str, NotCovered]] = parent._logged if parent else set()

    def prepare(self) -> None:
        if not self._is_prepared and self._session.settings.snapshots.commands:
            self._is_prepared = True
            self._session.spawn(partial(self._watcher.prepare, self._files.roots, self._files.commits))

    @asynccontextmanager
    async def watching(self, command: str, *, background: bool = False, is_hook: bool = False) -> AsyncIterator[None]:
        files, turn_id = self._files, self._session.turn_id
        if turn_id is None:
            yield
            return
        if not self._session.settings.snapshots.commands:
            self._log_gap(NotCovered("turned_off"), turn_id)
            yield
            return
        self._log_gap(NotCovered("unseen"), turn_id)
        roots = files.roots
        heads = await anyio.to_thread.run_sync(lambda: {root: files.commits.head_of(root) for root in roots})
        report = partial(self._report, turn_id, heads)
        window = Window(roots, command, background, files.snapshots, files.commits, files.name, report)
        await self._watcher.open(window)
        timer, watch_id = anyio.CancelScope(), new_id("watch")
        try:
            name = "" if is_hook else clean_text(one_line(command, MAX_NAMED_CHARACTERS))
            self._session.record(Watching(watch_id, name), turn_id)
            if background:
                self._session.spawn(partial(self._close_in_time, window, turn_id, timer))
            yield
        finally:
            timer.cancel()
            await self._watcher.close(window)
            with suppress(LogError):
                self._session.record(Watching(watch_id), turn_id)
            self._report_declined(roots, turn_id)

    def crediting_user(self, command: str) -> AbstractAsyncContextManager[None]:
        return self._watcher.crediting_user(command)

    async def settle(self) -> None:
        await self._watcher.settle()

    async def _close_in_time(self, window: Window, turn_id: str, timer: anyio.CancelScope) -> None:
        with timer:
            await anyio.sleep(MAX_BACKGROUND_SECONDS)
            await self._watcher.close(window)
            self._log_gap(NotCovered("background"), turn_id)

    async def _report(self, turn_id: str, heads: dict[Path, str | None], recording: Recording) -> None:
        # This may run in another session's task. A log that cannot be written stops its own session soon enough.
        with suppress(LogError):
            for path, existed, exists, changes, diff in recording.files:
                head = next((head for root, head in heads.items() if path.is_relative_to(root)), None)
                for change in changes:
                    self._session.record(replace(change, head=head, by_command=True), turn_id)
                self._files.announce(path, change_kind(existed=existed, exists=exists), diff)
                await anyio.lowlevel.checkpoint()
            for gap in recording.not_covered:
                self._log_gap(gap, turn_id)
            if recording.files:
                self._session.root.publish(ReviewChanged())

    def _report_declined(self, roots: list[Path], turn_id: str) -> None:
        for root in self._watcher.declined.intersection(roots):
            self._log_gap(NotCovered("declined", (clean_text(str(root)),), 1), turn_id)
            if root not in self._announced:
                self._announced.add(root)
                notice = (
                    f"What commands change in {root} cannot be reviewed or undone: it holds your home folder, or is "
                    f"too large to scan (over {MAX_FILES:,} files). Open a smaller folder, or add to .gitignore."
                )
                self._session.root.publish(Warned(clean_text(notice)))

    def _log_gap(self, gap: NotCovered, turn_id: str) -> None:
        if (turn_id, gap) not in self._logged:
            self._logged.add((turn_id, gap))
            self._session.record(gap, turn_id)
