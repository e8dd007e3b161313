"""The user's review of a session's changes: list, keep and reject. It may go on while a turn runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.reverter import Reverter
from zagent_lsp.api.events import ReviewChanged
from zagent_lsp.api.review import ReviewFile, Selection
from zagent_lsp.api.wording import fenced
from zagent_lsp.base.errors import BadArgument
from zagent_lsp.base.text import clean_text, head_and_tail
from zagent_lsp.history.entries import FactEntry, RevertEntry
from zagent_lsp.ports.changes import Restored, Reviewer, Watch
from zagent_lsp.ports.files import Files, Reverted
from zagent_lsp.ports.session import SessionHandle

MAX_COMMENT_CHARACTERS = 20_000
MAX_QUOTED_CHARACTERS = 3000
MAX_DIFF_CHARACTERS = 200_000


@dataclass(frozen=True, slots=True)
class SessionReview:
    """Logs what the user keeps and rejects, and tells the model of the latter."""

    _session: SessionHandle
    _recorder: Recorder
    _files: Files
    _reviewer: Reviewer
    _watch: Watch
    _reverter: Reverter

    async def files(self) -> Sequence[ReviewFile]:
        return await self._reviewer.files()

    async def keep(self, selection: Selection) -> Reverted:
        async with self._reverter.lock:
            kept = await self._reviewer.plan_keep(self._located(selection))
            for fact in kept:
                self._recorder.history.append(FactEntry(fact, origin="user"))
            if kept:
                self._recorder.publish(ReviewChanged())
            return Reverted(tuple(fact.path for fact in kept), ())

    async def reject(self, selection: Selection, comment: str | None) -> Reverted:
        comment = clean_text(comment or "").strip()
        if len(comment) > MAX_COMMENT_CHARACTERS:
            raise BadArgument(f"A comment has at most {MAX_COMMENT_CHARACTERS:,} characters. Send it as a prompt.")
        async with self._reverter.lock:
            await self._watch.settle()
            rejections, blocked = await self._reviewer.plan_reject(self._located(selection))

            def entry_for(restored: Restored) -> RevertEntry:
                done = (rejection for rejection in rejections if rejection.file.path not in restored.conflicts)
                change_ids = tuple(name for rejection in done for name in rejection.change_ids)
                return RevertEntry(change_ids, "reject", rejections[-1].file.hunks[-1].turn_id, comment=comment)

            changes = [change for rejection in rejections for change in rejection.changes]
            restored = await self._reverter.revert(changes, entry_for, dry_run=False)
            conflicts = tuple(sorted({*blocked, *restored.conflicts}))
            rejected = [rejection.file for rejection in rejections if rejection.file.path not in restored.conflicts]
            self._notify_model(rejected, conflicts, comment)
            # A running turn saves in its own time: its other edits may be half made.
            if rejected and self._recorder.turn_id is None:
                await self._files.save()
            return Reverted(restored.files, conflicts, restored.expired)

    async def finish(self) -> None:
        """Waits for a keep or reject that is under way, so that it is logged before the log closes."""
        async with self._reverter.lock:
            pass

    async def describe(self) -> str:
        """The answer to `/diff`."""
        await self._watch.settle()
        if not (files := await self.files()):
            return "There are no unreviewed changes."
        count = sum(len(file.hunks) for file in files)
        diff = head_and_tail("".join(line for file in files for line in self._diff(file)), MAX_DIFF_CHARACTERS)
        return f"{count} unreviewed hunk(s) in {len(files)} file(s):\n\n{fenced(diff.rstrip(), 'diff')}"

    def _located(self, selection: Selection) -> Selection:
        paths = selection.paths and tuple(str(self._session.cwd / path) for path in selection.paths)
        return Selection(selection.hunk_ids, paths, selection.turn_id)

    def _notify_model(self, rejected: Sequence[ReviewFile], conflicts: Sequence[str], comment: str) -> None:
        quotable = (file for file in rejected if self._files.may_quote(Path(file.path)))
        diff = "".join(line for file in quotable for line in self._diff(file))
        opening = "The user rejected changes of yours, which are now taken back. Do not make them again unasked. Files"
        self._reverter.notify_model(
            "review",
            self._reverter.list_files(opening, [file.path for file in rejected]),
            f"The rejected changes were:\n{head_and_tail(diff.rstrip(), MAX_QUOTED_CHARACTERS)}" if diff else "",
            self._reverter.list_files("Rejected, but left in place because the user has edited them", conflicts),
            f"The user's comment: {comment}" if comment else "",
        )

    def _diff(self, file: ReviewFile) -> Iterator[str]:
        """A unified diff with no context."""
        name = self._files.name(Path(file.path))
        yield f"--- {'/dev/null' if file.status == 'created' else f'a/{name}'}\n"
        yield f"+++ {'/dev/null' if file.status == 'deleted' else f'b/{name}'}\n"
        # `/diff` may be answered in a chat file, which the model and other users can read.
        if not self._files.may_quote(Path(file.path)):
            yield "The text of a private file is not shown here\n"
            return
        shift = 0
        for hunk in file.hunks:
            before, after, start = hunk.before.split("\n")[:-1], hunk.after.split("\n")[:-1], hunk.range.start.line
            ranges = f"-{_line_range(start + shift, len(before))} +{_line_range(start, len(after))}"
            yield f"{hunk.summary}\n" if hunk.summary else f"@@ {ranges} @@\n"
            yield from (f"-{line}\n" for line in before)
            yield from (f"+{line}\n" for line in after)
            shift += len(before) - len(after)


def _line_range(start: int, count: int) -> str:
    return f"{start + 1 if count else start},{count}"
