"""What the model has seen of each file, so that it is told of changes and never overwrites what it has not seen."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from zagent_lsp.ports.reads import Visibility
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import normalize_text
from zagent_lsp.workspace.diff import changed_lines, unified
from zagent_lsp.workspace.disk import ON_LOOP_BYTES
from zagent_lsp.workspace.notebooks import editable_text
from zagent_lsp.workspace.workspace import Workspace, sized

MAX_WATCHED_FILES = 40
MAX_WATCHED_CHARACTERS = 300_000
MAX_DIFF_CHARACTERS = 1200
MAX_FILES_WITH_DIFFS = 3
UNKNOWN_CAUSE = "outside your edits (the user, a formatter or a command)"

# What is known of one line. It is PENDING from a Read until the request that carries that Read's result.
UNSEEN, SEEN, PENDING = b"\0", b"\1", b"\2"


@dataclass(slots=True)
class _Seen:
    digest: int
    lines: bytearray
    """UNSEEN, SEEN or PENDING for each line of the text."""


@dataclass(slots=True)
class _Watched:
    name: str
    text: str
    version: object
    cause: str = UNKNOWN_CAUSE


class ReadTracker:
    """Tracks one session's reads, line by line. Paths are real, and a notebook's text is its cells' source."""

    def __init__(self, workspace: Workspace, visibility: Callable[[Path], Visibility]) -> None:
        self._workspace, self._visibility = workspace, visibility
        self._seen: dict[Path, _Seen] = {}
        self._watched: dict[Path, _Watched] = {}
        self._links: dict[Path, set[Path]] = {}
        self._pending_pages: list[tuple[Path, int]] = []

    def reached_by(self, path: Path, given: Path) -> None:
        """The model named the file as `given`, so a read rule for that name covers it too."""
        if given != path:
            self._links.setdefault(path, set()).add(given)

    def may_quote(self, path: Path) -> bool:
        """Whether the read policy lets the model have the file's text, under every name that it has used for it."""
        return all(self._visibility(name).shows_text for name in (path, *self._links.get(path, ())))

    def saw(self, path: Path, name: str, text: str, version: object, lines: Iterable[int], page_bytes: int) -> None:
        """A page showed these `lines` of `text` in full. They count from 0."""
        digest = hash(normalize_text(text))
        seen = self._seen.get(path)
        if seen is None or seen.digest != digest:
            seen = self._seen[path] = _Seen(digest, bytearray(_line_count(text)))
        for line in lines:
            if seen.lines[line : line + 1] == UNSEEN:
                seen.lines[line : line + 1] = PENDING
        self._pending_pages.append((path, page_bytes))
        self._watch(path, name, text, version)

    def pending_page_bytes(self) -> list[int]:
        """The size of each page that was shown since the last request."""
        return [size for _, size in self._pending_pages]

    def pages_were_cut(self, max_bytes: int) -> None:
        """The longer of those pages were trimmed before the model got them, so they do not count."""
        for path, size in self._pending_pages:
            if size > max_bytes and (seen := self._seen.get(path)):
                seen.lines = seen.lines.replace(PENDING, UNSEEN)

    def edited(self, path: Path, name: str, before: str | None, after: str) -> str:
        """Returns what had changed unseen before the edit, if anything."""
        before, after = before and editable_text(path, before), editable_text(path, after)
        seen = self._seen.get(path)
        if before is None or not before.strip():
            self._seen[path] = _Seen(hash(normalize_text(after)), bytearray(SEEN * _line_count(after)))
        elif seen and seen.digest == hash(normalize_text(before)):
            self._seen[path] = _Seen(hash(normalize_text(after)), _carry_over(seen.lines, before, after))
        known = self._watched.get(path)
        self._watch(path, name, after, None)
        if known is None or before is None or normalize_text(known.text) == normalize_text(before):
            return ""
        return self._with_diff(path, known, before) or _names_only([name], known.cause)

    def require_seen(self, path: Path, name: str, text: str, new_text: str, edit_tool: str) -> None:
        """Raises `ToolError` if putting `new_text` in the place of `text` would drop what the model has not seen."""
        if not text.strip():
            return
        seen = self._seen.get(path)
        if seen is None:
            raise ToolError(f"{name} exists and you have not read it. Read it first, or use {edit_tool}.")
        if seen.digest != hash(normalize_text(text)):
            raise ToolError(f"{name} has changed since you read it. Read it again first, or use {edit_tool}.")
        if unseen := _unseen_dropped(seen, text, new_text):
            raise ToolError(
                f"Nothing was changed: this would drop {len(unseen):,} line(s) of {name} that you have not seen in "
                f"full, from line {unseen[0]} to {unseen[-1]}. Use {edit_tool} for the lines that change, or first "
                f"Read on with offset={unseen[0]}. To discard the whole file, Delete it first."
            )

    def known_paths(self) -> list[Path]:
        """The files that the model has lately read or edited, the latest last."""
        return list(self._watched)

    def known_text(self, path: Path) -> str | None:
        """The file as it was when the model last read it, edited it or was told of a change.

        None if the model has not seen that text and may not have it, as after a change that was only named.
        """
        known, seen = self._watched.get(path), self._seen.get(path)
        if known is None:
            return None
        has_seen = seen is not None and seen.digest == hash(normalize_text(known.text))
        return known.text if has_seen or self.may_quote(path) else None

    def first_unseen_line(self, path: Path, text: str, new_text: str) -> int | None:
        """Where the model would have to read before `new_text` may take the place of `text`. None if nowhere."""
        seen = self._seen.get(path)
        if seen is None or seen.digest != hash(normalize_text(text)):
            return 1
        return next(iter(_unseen_dropped(seen, text, new_text)), None)

    def drop(self, path: Path) -> None:
        self._seen.pop(path, None)
        self._watched.pop(path, None)

    def forget(self) -> None:
        self._seen.clear()
        self._watched.clear()
        self._pending_pages.clear()

    def set_change_cause(self, path: Path, cause: str) -> None:
        """What the model is told has caused the file's next change."""
        if known := self._watched.get(path):
            known.cause = cause

    async def external_changes(self) -> list[str]:
        """Notes on the files that have changed since the model saw them. Called before each request.

        Many changes or large ones, as a formatter makes, are only named.
        """
        self._confirm_pages()
        reports: list[str] = []
        changed: list[tuple[Path, _Watched, str]] = []
        for path, known in list(self._watched.items()):
            if (version := self._workspace.version_of(path)) == known.version:
                continue
            known.version = version
            if not self._visibility(path).shows_name:
                self.drop(path)
                continue
            try:
                text = await self._read(path, known.name)
            except ToolError:
                continue
            if text is None:
                reports.append(f"{known.name} has been deleted or moved.")
                self.drop(path)
            elif normalize_text(text) != normalize_text(known.text):
                changed.append((path, known, text))
            else:
                known.cause = UNKNOWN_CAUSE
        names_by_cause: dict[str, list[str]] = {}
        for path, known, text in changed:
            if len(changed) <= MAX_FILES_WITH_DIFFS and (report := self._with_diff(path, known, text)):
                reports.append(report)
            else:
                names_by_cause.setdefault(known.cause, []).append(known.name)
            self._watch(path, known.name, text, known.version)
        return reports + [_names_only(names, cause) for cause, names in names_by_cause.items()]

    async def _read(self, path: Path, name: str) -> str | None:
        content = await self._workspace.read(path, name)
        return await sized(len(content.plain), lambda: editable_text(path, content.plain)) if content else None

    def _confirm_pages(self) -> None:
        for path, _ in self._pending_pages:
            if seen := self._seen.get(path):
                seen.lines = seen.lines.replace(PENDING, SEEN)
        self._pending_pages.clear()

    def _watch(self, path: Path, name: str, text: str, version: object) -> None:
        self._watched.pop(path, None)
        if len(text) <= MAX_WATCHED_CHARACTERS:
            self._watched[path] = _Watched(name, text, version)
        if len(self._watched) > MAX_WATCHED_FILES:
            del self._watched[next(iter(self._watched))]

    def _with_diff(self, path: Path, known: _Watched, text: str) -> str | None:
        """None if the diff is large, or the read rules keep the file's text from the model."""
        if len(text) > MAX_WATCHED_CHARACTERS or not self.may_quote(path):
            return None
        old, new = normalize_text(known.text) + "\n", normalize_text(text) + "\n"
        _old_header, _new_header, diff = unified(old, new, known.name, context=1).split("\n", 2)
        if len(diff) > MAX_DIFF_CHARACTERS:
            return None
        return f"{known.name} has changed {known.cause}. Keep these changes:\n{diff}"


def _names_only(names: list[str], cause: str) -> str:
    if len(names) == 1:
        return f"{names[0]} has changed {cause}. Keep the changes. Read it again if you need its text."
    return f"These files have changed {cause}: {', '.join(names)}. Keep the changes. Read one again if you need it."


def _unseen_dropped(seen: _Seen, text: str, new_text: str) -> list[int]:
    """The numbers of the lines that `new_text` drops and that the model has not seen in full."""
    if seen.lines.count(SEEN) == len(seen.lines):
        return []
    old, new = normalize_text(text) + "\n", normalize_text(new_text) + "\n"
    lines = old.split("\n")
    dropped = (line for hunk in changed_lines(old, new) for line in range(hunk.start, hunk.end))
    return [line + 1 for line in dropped if seen.lines[line : line + 1] != SEEN and lines[line].strip()]


def _line_count(text: str) -> int:
    return normalize_text(text).count("\n") + 1


def _carry_over(lines: bytearray, before: str, after: str) -> bytearray:
    """What the model has seen after its own edit. A changed line may still hold a part that it has not."""
    if lines.count(SEEN) == len(lines):
        return bytearray(SEEN * _line_count(after))
    carried, at = bytearray(), 0
    for hunk in changed_lines(normalize_text(before) + "\n", normalize_text(after) + "\n", ON_LOOP_BYTES):
        state = UNSEEN if UNSEEN in lines[hunk.start : hunk.end] else SEEN
        carried += lines[at : hunk.start] + state * (hunk.new_end - hunk.new_start)
        at = hunk.end
    return carried + lines[at:]
