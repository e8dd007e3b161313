"""Saves the buffers that a session has edited, before another program reads the disk and when a turn ends.

If an edit cannot be saved, the user and the model are both told why. The user's own text is saved only if they agree.
"""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from zagent_lsp.api.events import Warned
from zagent_lsp.base.paths import CHAT_SUFFIX
from zagent_lsp.base.text import list_names
from zagent_lsp.history.store import is_inline
from zagent_lsp.ports.access import ApprovalRequest
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.workspace.buffer_state import AgentEdit, BufferState, normalize_text
from zagent_lsp.workspace.locks import folder_lock
from zagent_lsp.workspace.unsaved import UnsavedEdits
from zagent_lsp.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

AUTO_SAVE_SECONDS = 0.8
WITHOUT_FORMATTING = str.maketrans("", "", " \t\r\n\ufeff,;(){}\\")
SETTLE_SECONDS = 2
MAX_NAMED_FILES = 20
SAVE_GRANT = "Save(*)"


class Obstacle(NamedTuple):
    """Why an edit is not on disk. The user is told what to do; the model, what it can and cannot rely on."""

    for_user: str
    for_model: str


WAIT_FOR_USER = "Commands see the old text until the user saves. Do not write the file another way; tell the user."
LOST = Obstacle(
    "it was undone or overwritten, or its buffer was closed unsaved. Ask again if you still want it.",
    "it was undone or overwritten, or its buffer was closed unsaved. Read the file before you rely on it.",
)
CONFLICT = Obstacle(
    "the file changed on disk before the edit was saved. In the editor, save to keep the edit or reload to drop it.",
    "the file changed on disk before the edit was saved. Commands see the disk's version. Only the user can choose "
    "between the two; tell them.",
)
MIXED = Obstacle(
    "saving would save your own changes too. Save when you are ready.",
    f"the buffer also holds the user's unsaved text. {WAIT_FOR_USER}",
)
TURNED_OFF = Obstacle(
    'edits.save is "never". Save it in the editor.',
    f"the user has turned off saving. {WAIT_FOR_USER}",
)
CANNOT_SAVE = Obstacle(
    "this editor cannot be told to save. Save it there.",
    f"the editor cannot be told to save. {WAIT_FOR_USER}",
)
SAVE_FAILED = Obstacle(
    "the editor did not save it when asked. Save it there to see why.",
    f"the editor failed to save it. {WAIT_FOR_USER}",
)


def looks_typed(before: str, after: str) -> bool:
    """Whether characters were only added, and not just those that a formatter adds."""
    old, new = (Counter(text.translate(WITHOUT_FORMATTING)) for text in (before, after))
    return old < new


class BufferSaver:
    """Saves for one session or subagent. `unsaved` is shared by a session and all its subagents."""

    def __init__(
        self,
        workspace: Workspace,
        session: SessionHandle,
        unsaved: UnsavedEdits,
        name: Callable[[Path], str],
        reformatted: Callable[[Path, str, str], Awaitable[None]],
    ) -> None:
        self._workspace, self._session, self._name, self._reformatted = workspace, session, name, reformatted
        self._unsaved = unsaved
        self._is_quiet = is_inline(session.id)
        """An inline edit is made before the user's eyes, so one that stays unsaved is no news to them."""
        self._own_paths: set[Path] = set()
        self._reported_to_model: dict[AgentEdit, Obstacle] = {}
        self._reported_buffers = ""

    async def track(self, edit: AgentEdit) -> None:
        """The session has just changed a buffer."""
        self._own_paths.add(edit.path)
        self._reported_to_model.pop(edit, None)
        self._unsaved.reported.pop(edit, None)
        await self._unsaved.add(edit)

    async def before_disk_use(self, ask: Ask | None) -> list[str]:
        """Saves the edits, and returns notes for the model. Without `ask` it returns none: they wait for `notes`."""
        if edits := await self._edits_to_save(ask):
            await self._save_all(edits, ask)
            self._warn([] if self._is_quiet else await self._edits_to_save(ask))
        if ask is None:
            return []
        await self._workspace.refresh()
        return await self.notes() + self._modified_buffers()

    async def notes(self) -> list[str]:
        """What the model has not yet been told about edits that did not reach the disk."""
        edits = await self._unsaved.pending()
        lost = [edit for edit in edits if not self._unsaved.holder(edit)]
        self._warn(lost)
        # An edit that merely waits for the next command is not worth a note.
        obstacles = {edit: self._obstacle(edit) for edit in edits if edit in self._unsaved.reported}
        unreported = [edit for edit, obstacle in obstacles.items() if self._reported_to_model.get(edit) != obstacle]
        self._reported_to_model = obstacles
        if lost and self._session.depth == 0:
            await self._unsaved.remove(lost)
        return [
            f"Your edit to {names} is not on disk: {obstacle.for_model}"
            for obstacle, names in self._by_obstacle(unreported)
        ]

    def forget(self) -> None:
        """The model no longer has what it was told."""
        self._reported_to_model, self._reported_buffers = {}, ""

    async def save(self, buffer_state: BufferState) -> None:
        editor, buffer = self._workspace.editor, buffer_state.buffer
        assert editor
        async with self._workspace.locked([buffer.path]):
            async with folder_lock(buffer.path.parent):
                if await buffer_state.refresh() != "dirty":
                    return
                before, own = buffer.text, not buffer_state.holds_users_text
                logger.debug("%s: saving (holds the user's text: %s)", buffer.path, not own)
                if not await editor.save(buffer.path):
                    logger.debug("%s: the editor did not save it", buffer.path)
                    return
            await self._workspace.wait_until(
                lambda: buffer_state.state == "clean" or editor.buffer(buffer.path) is None, SETTLE_SECONDS
            )
            if own and buffer_state.state == "clean" and normalize_text(buffer.text) != normalize_text(before):
                await self._reformatted(buffer.path, before, buffer.text)

    async def _edits_to_save(self, ask: Ask | None) -> list[AgentEdit]:
        """A subagent's command needs its parent's edits too, but the end of its turn leaves them alone."""
        edits = await self._unsaved.pending()
        if ask or self._session.depth == 0:
            return edits
        return [edit for edit in edits if edit.path in self._own_paths]

    def _savable(self, edits: Sequence[AgentEdit]) -> dict[AgentEdit, BufferState]:
        holders = {edit: self._unsaved.holder(edit) for edit in edits}
        return {
            edit: buffer_state
            for edit, buffer_state in holders.items()
            if buffer_state and buffer_state.state == "dirty"
        }

    async def _save_all(self, edits: Sequence[AgentEdit], ask: Ask | None) -> None:
        if self._session.settings.edits.save == "never":
            return
        if not self._workspace.capabilities.save:
            if not self._is_quiet:
                await self._wait_for_user([edit for edit in edits if not edit.save_declined], ask)
            return
        savable = self._savable(edits)
        mixed = [edit for edit, buffer_state in savable.items() if self._needs_permission(buffer_state)]
        undecided = [edit for edit in mixed if not edit.save_declined]
        allowed = undecided if undecided and ask and await self._ask_to_save(undecided, ask) else []
        for edit, buffer_state in savable.items():
            # The user may have typed while the question was open, or while another file was saved.
            if edit in allowed or not self._needs_permission(buffer_state):
                await self.save(buffer_state)

    def _needs_permission(self, buffer_state: BufferState) -> bool:
        always = self._session.settings.edits.save == "always" or SAVE_GRANT in self._session.policy.grants.for_session
        return buffer_state.holds_users_text and not always

    async def _ask_to_save(self, edits: Sequence[AgentEdit], ask: Ask) -> bool:
        names = self._names([edit.path for edit in edits])
        reason = (
            f"A command needs the agent's edits on disk, and saving {names} also saves your own changes. "
            "If you do not save, the command runs on the old text."
        )
        answer = await ask(ApprovalRequest("Save", f"Save {names}", reason, _files(edits), "low", None, SAVE_GRANT))
        logger.debug("Asked to save %s with the user's text: %s", names, answer.decision)
        if answer.decision in ("allowSession", "allowAlways"):
            await self._session.policy.grants.add(SAVE_GRANT, always=False)
        for edit in edits:
            edit.save_declined = answer.decision == "deny"
        return answer.decision != "deny"

    async def _wait_for_user(self, edits: Sequence[AgentEdit], ask: Ask | None) -> None:
        """For an editor that cannot be told to save: its auto-save gets a moment, and then the user is asked."""

        def all_saved() -> bool:
            return not self._savable(edits)

        is_new = not all(edit in self._unsaved.reported for edit in edits)
        if await self._workspace.wait_until(all_saved, AUTO_SAVE_SECONDS if is_new else 0) or ask is None:
            return
        async with anyio.create_task_group() as race:

            async def watch() -> None:
                await self._workspace.wait_until(all_saved, float("inf"))
                race.cancel_scope.cancel()

            race.start_soon(watch)
            waiting = list(self._savable(edits))
            names = self._names([edit.path for edit in waiting])
            reason = (
                f"Save these files, so that the command sees the edits: {names}. It goes on when you do. Any "
                "answer runs it anyway."
            )
            await ask(ApprovalRequest("Save", f"Save {names}", reason, _files(waiting), "low"))
            for edit in waiting:
                edit.save_declined = True
            race.cancel_scope.cancel()

    def _obstacle(self, edit: AgentEdit) -> Obstacle:
        buffer_state = self._unsaved.holder(edit)
        if buffer_state is None:
            return LOST
        if buffer_state.state == "conflict":
            return CONFLICT
        if self._session.settings.edits.save == "never":
            return TURNED_OFF
        if not self._workspace.capabilities.save:
            return CANNOT_SAVE
        return MIXED if self._needs_permission(buffer_state) else SAVE_FAILED

    def _warn(self, edits: Sequence[AgentEdit]) -> None:
        """Tells the user, once for each edit and obstacle."""
        unreported = [edit for edit in edits if self._unsaved.reported.get(edit) != self._obstacle(edit)]
        for obstacle, names in self._by_obstacle(unreported):
            self._session.root.publish(Warned(f"The agent's edit to {names} is not on disk: {obstacle.for_user}"))
        for edit in unreported:
            self._unsaved.reported[edit] = obstacle = self._obstacle(edit)
            logger.debug("%s: not saved: %s", edit.path, obstacle.for_user)

    def _by_obstacle(self, edits: Sequence[AgentEdit]) -> list[tuple[Obstacle, str]]:
        paths: dict[Obstacle, list[Path]] = {}
        for edit in edits:
            paths.setdefault(self._obstacle(edit), []).append(edit.path)
        return [(obstacle, self._names(group)) for obstacle, group in paths.items()]

    def _modified_buffers(self) -> list[str]:
        modified = [
            buffer_state.buffer.path for buffer_state in self._workspace.buffer_states() if buffer_state.is_modified
        ]
        names = self._names([path for path in modified if self._matters_to_commands(path)])
        previous, self._reported_buffers = self._reported_buffers, names
        if not names or names == previous:
            return []
        return [f"Commands see the disk, where these unsaved buffers differ from what Read shows: {names}"]

    def _matters_to_commands(self, path: Path) -> bool:
        return not path.name.endswith(CHAT_SUFFIX) and self._session.policy.reads.visibility(path).shows_text

    def _names(self, paths: Sequence[Path]) -> str:
        return list_names(list(dict.fromkeys(map(self._name, paths))), MAX_NAMED_FILES)


def _files(edits: Sequence[AgentEdit]) -> dict[str, object]:
    return {"files": [str(edit.path) for edit in edits]}
