"""One scope's memory: a folder of Markdown files, in which each list item or paragraph is one memory.

`MEMORY.md` is the index, which is always in the context. What outgrows it moves to `archive.md`, which is searched
like any other file there. Every method blocks; those that write take the folder's lock and read again first.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base.decoding import read_bytes, read_text  # noqa: TID251 (our own files; links are checked)
from zagent_lsp.base.errors import UserError, reason_of
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.search import Index
from zagent_lsp.base.storage import Stamp, locked, stamp, write_private
from zagent_lsp.ports.reads import ReadPolicy

INDEX, ARCHIVE, RETIRED = "MEMORY.md", "archive.md", "retired.txt"
HEADING = "# Memory\n\n"
MAX_FILE_BYTES = 32 << 20
MAX_MEMORY_CHARACTERS = 2000
INDEX_MEMORIES, INDEX_CHARACTERS = 40, 4000
BULLET = r"(?:[-*+•]|\d+[.)])[^\S\n]"
BLOCK = re.compile(
    rf"""
    ^ (?: (\ *) {BULLET} | (?! \#+\s | --- | <!-- ) [ \t]* (?=\S) )
    # It goes on to a blank line, a heading, a rule, or an item that is not nested in it.
    (?P<text> .* (?: \n (?! \1? {BULLET} | \#+\s | --- ) [ \t]* \S .* )* ) \n?
    """,
    re.MULTILINE | re.VERBOSE,
)
FRONTMATTER = re.compile(r"---\n.*?\n---\n", re.DOTALL)


class Block(NamedTuple):
    text: str
    start: int
    end: int


def blocks(text: str) -> Iterator[Block]:
    header = FRONTMATTER.match(text)
    found = BLOCK.finditer(text, header.end() if header else 0)
    return (Block(" ".join(match["text"].split()), *match.span()) for match in found if match["text"].strip())


def fingerprint(memory: str) -> str:
    return " ".join(memory.casefold().split()).rstrip(".。!！")


def in_index(memories: Sequence[str]) -> list[str]:
    """The newest, as many as the index may hold."""
    kept, room = [], INDEX_CHARACTERS
    for memory in reversed(memories[-INDEX_MEMORIES:]):
        if (room := room - len(memory[:MAX_MEMORY_CHARACTERS])) < 0:
            break
        kept.append(memory)
    return kept[::-1]


def _is_markdown(path: Path) -> bool:
    """Not an editor's lock or swap file."""
    return path.suffix.lower() == ".md" and not path.name.startswith(".")


class MemoryFolder:
    """Reads, searches and changes the memories in one folder."""

    def __init__(self, path: Path, find_former: Callable[[Path], Sequence[Path]] = lambda cwd: ()) -> None:
        """`find_former` gives the folders that held this memory under other names, for a session's folder."""
        self.path = path
        self.migrated_for: set[Path] = set()
        self._find_former = find_former
        self._policy: ReadPolicy | None = None
        self.problems: dict[str, str] = {}
        self.needs_consolidation = False
        """It has grown enough for a consolidation, which no session has begun yet."""
        self._files: dict[str, tuple[Stamp, list[str]]] = {}
        self._search: Index | None = None
        self._searchable: set[str] = set()
        self._search_is_stale = True
        self._lock = threading.RLock()

    def use_policy(self, policy: ReadPolicy) -> None:
        """It decides whether a link in the folder is followed. A new one has all files read again."""
        if policy is not self._policy:
            self._policy = policy
            self._files = {name: (None, memories) for name, (_, memories) in self._files.items()}

    def index(self) -> list[str]:
        with self._lock:
            self._refresh()
            return in_index(self._files.get(INDEX, (None, []))[1])

    def count(self) -> int:
        with self._lock:
            self._refresh()
            return sum(len(memories) for _, memories in self._files.values())

    def search(self, query: str, limit: int) -> list[str]:
        with self._lock:
            self._refresh()
            if self._search_is_stale:
                now = self._all_memories()
                self._search = self._search or Index()
                self._search.remove(self._searchable - now.keys())
                self._search.add((memory, memory) for memory in now if memory not in self._searchable)
                self._searchable, self._search_is_stale = set(now), False
            return self._search.search(query, limit) if self._search else []

    def add(self, memory: str) -> bool:
        """False if it is there already."""
        memory = " ".join(memory.split())
        if not 0 < len(memory) <= MAX_MEMORY_CHARACTERS:
            raise UserError(
                f"A memory has between 1 and {MAX_MEMORY_CHARACTERS:,} characters. Put longer notes in AGENTS.md."
            )
        with self._lock, locked(self.path / INDEX):
            self._refresh()
            if fingerprint(memory) in map(fingerprint, self._all_memories()):
                return False
            self._append(INDEX, [memory])
            self._bound_index()
        return True

    def holding(self, text: str) -> list[str]:
        """The memories that are `text`, or else those that hold it, as last read. It alone does not block."""
        wanted = fingerprint(text)
        found = [memory for memory in self._all_memories() if wanted and wanted in fingerprint(memory)]
        return [memory for memory in found if fingerprint(memory) == wanted] or found

    def forget(self, text: str) -> str:
        """Removes the one memory that is, or holds, `text`, and returns it."""
        with self._lock, locked(self.path / INDEX):
            self._refresh()
            found = self.holding(text)
            if len({fingerprint(memory) for memory in found}) != 1:
                near = "".join(f"\n- {memory}" for memory in (found or self.search(text, 5))[:10])
                raise UserError(
                    f"{'Several memories hold' if found else 'No memory holds'} that text. Quote one of them.{near}"
                )
            for name, (_, memories) in list(self._files.items()):
                if not set(found).isdisjoint(memories):
                    self._rewrite(name, dict.fromkeys(found))
        return found[0]

    def revise(self, changes: Mapping[str, str | None]) -> int:
        """Rewords or drops memories of the index. Each is copied to `retired.txt` first. Returns how many changed."""
        with self._lock, locked(self.path / INDEX):
            present = set(self._read_memories(INDEX))
            # Another window, or the user, has changed what the revision was made from.
            if not changes or not present >= changes.keys():
                return 0
            self._append(RETIRED, list(changes))
            self._rewrite(INDEX, changes)
        return len(changes)

    def migrate(self, cwd: Path) -> None:
        """Copies the former folders into this one. They are then renamed, so that what is forgotten stays so."""
        self.migrated_for.add(cwd)
        for former in self._find_former(cwd):
            with self._lock, locked(self.path / INDEX):
                if former.is_dir() and not former.samefile(self.path):
                    for file in sorted(former.iterdir()):
                        if file.is_file() and not file.name.startswith("."):
                            self._copy_in(file)
                    self._bound_index()
                    former.rename(former.with_name(f"{former.name}.{new_id('merged')}"))

    def _copy_in(self, file: Path) -> None:
        target = self.path / file.name
        if file.name == INDEX and target.exists():
            known = set(map(fingerprint, self._read_memories(INDEX)))
            theirs = (block.text for block in blocks(read_text(file, MAX_FILE_BYTES)))
            self._append(INDEX, [memory for memory in theirs if fingerprint(memory) not in known])
            return
        if target.exists():
            target = target.with_stem(f"{file.stem}-{file.parent.name}")
        write_private(target, read_bytes(file, MAX_FILE_BYTES))

    def _all_memories(self) -> dict[str, None]:
        return dict.fromkeys(memory for _, memories in list(self._files.values()) for memory in memories)

    def _bound_index(self) -> None:
        memories = self._read_memories(INDEX)
        if overflow := memories[: len(memories) - len(in_index(memories))]:
            # The copy comes first, so that a crash between the two loses nothing.
            self._append(ARCHIVE, overflow)
            self._rewrite(INDEX, dict.fromkeys(overflow))

    def _append(self, name: str, memories: Sequence[str]) -> None:
        text = self._read(name) or HEADING
        if not text.endswith("\n"):
            text += "\n"
        self._write(name, text + "".join(f"- {memory}\n" for memory in memories))

    def _rewrite(self, name: str, changes: Mapping[str, str | None]) -> None:
        """All else in the file stays as the user wrote it."""
        text, pieces, at = self._read(name), [], 0
        for block in blocks(text):
            if block.text in changes:
                pieces += [text[at : block.start], f"- {changes[block.text]}\n" if changes[block.text] else ""]
                at = block.end
        if pieces:
            self._write(name, "".join(pieces) + text[at:])

    def _write(self, name: str, text: str) -> None:
        write_private((self.path / name).resolve(), text.encode(errors="replace"))
        # What was read stays until the next reading, which the missing stamp calls for.
        self._files[name] = (None, self._files.get(name, (None, []))[1])

    def _read_memories(self, name: str) -> list[str]:
        return [block.text for block in blocks(self._read(name))]

    def _read(self, name: str) -> str:
        try:
            if self._policy and os.path.islink(path := self.path / name):
                return self._policy.read_text(path, MAX_FILE_BYTES, chosen=[path])
            return read_text(self.path / name, MAX_FILE_BYTES)
        except FileNotFoundError:
            return ""
        except (OSError, UserError) as error:
            raise UserError(f"Cannot read {self.path / name}: {reason_of(error)}.") from None

    def _refresh(self) -> None:
        stamps: dict[str, Stamp] = {}
        with suppress(OSError):
            stamps = {file.name: stamp(file) for file in sorted(self.path.iterdir()) if _is_markdown(file)}
        if stamps == {name: known[0] for name, known in self._files.items()}:
            return
        files, problems = {}, {}
        for name, now in stamps.items():
            try:
                unchanged = name in self._files and self._files[name][0] == now and name not in self.problems
                memories = self._files[name][1] if unchanged else self._read_memories(name)
            except UserError as error:
                memories, problems[name] = [], str(error)
            files[name] = (now, memories)
        self._files, self.problems, self._search_is_stale = files, problems, True
