"""What the model believes each file holds, so that it hears of changes and never overwrites what it has not seen."""

from dataclasses import dataclass
from pathlib import Path

from zagent_lsp.messages import head_and_tail
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.diff import unified
from zagent_lsp.workspace.standing import essence
from zagent_lsp.workspace.workspace import Workspace

MOST_WATCHED = 40
LARGEST_WATCHED = 300_000
DIFF_CHARACTERS = 2500
MOST_DIFFS = 5
UNKNOWN_CAUSE = "outside your edits (the user, a formatter or a command)"


@dataclass(slots=True)
class _Watched:
    name: str
    text: str
    version: object
    cause: str = UNKNOWN_CAUSE


class Knowledge:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: dict[Path, int] = {}
        self._watched: dict[Path, _Watched] = {}

    def saw(self, path: Path, name: str, text: str, version: object) -> None:
        self._seen[path] = hash(essence(text))
        self._watch(path, name, text, version)

    def edited(self, path: Path, name: str, before: str | None, after: str) -> str:
        """Returns what had changed unseen before the edit, if anything."""
        if before is None or self._seen.get(path) == hash(essence(before)):
            self._seen[path] = hash(essence(after))
        known = self._watched.get(path)
        self._watch(path, name, after, None)
        return _report(name, known.text, before) if known and before is not None else ""

    def require_seen(self, path: Path, name: str, text: str) -> None:
        if not text.strip():
            return
        if path not in self._seen:
            raise ToolError(f"{name} exists and you have not read it. Read it first, or use Edit.")
        if self._seen[path] != hash(essence(text)):
            raise ToolError(f"{name} has changed since you read it. Read it again first, or use Edit.")

    def drop(self, path: Path) -> None:
        self._seen.pop(path, None)
        self._watched.pop(path, None)

    def forget(self) -> None:
        self._seen.clear()
        self._watched.clear()

    def blame(self, path: Path, cause: str) -> None:
        if known := self._watched.get(path):
            known.cause = cause

    async def drift(self) -> list[str]:
        reports: list[str] = []
        for path, known in list(self._watched.items()):
            if (version := self._workspace.version_of(path)) == known.version:
                continue
            known.version, cause, known.cause = version, known.cause, UNKNOWN_CAUSE
            try:
                now = await self._workspace.read(path, known.name)
            except ToolError:
                continue
            if now is None:
                reports.append(f"{known.name} has been deleted or moved.")
                self.drop(path)
            elif len(now.plain) > LARGEST_WATCHED or len(reports) >= MOST_DIFFS:
                if essence(now.plain) != essence(known.text):
                    reports.append(f"{known.name} has changed {cause}. Read it again.")
                del self._watched[path]
            else:
                reports += filter(None, [_report(known.name, known.text, now.plain, cause)])
                known.text = now.plain
        return reports

    def _watch(self, path: Path, name: str, text: str, version: object) -> None:
        self._watched.pop(path, None)
        if len(text) <= LARGEST_WATCHED:
            self._watched[path] = _Watched(name, text, version)
        if len(self._watched) > MOST_WATCHED:
            del self._watched[next(iter(self._watched))]


def _report(name: str, known: str, now: str, cause: str = UNKNOWN_CAUSE) -> str:
    if essence(known) == essence(now):
        return ""
    diff = unified(essence(known) + "\n", essence(now) + "\n", name, context=1).split("\n", 2)[2]
    return f"{name} has changed {cause}. Keep these changes:\n{head_and_tail(diff, DIFF_CHARACTERS, 'Read has them')}"
