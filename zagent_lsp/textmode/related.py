"""Finds the files that a prompt is about, since a small model does not go looking for them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio.to_thread

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import visible
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.grep import Search

MAX_PROMPT_CHARACTERS = 20_000
MAX_NAMED_FILES = 10
MAX_GUESSED_FILES = 6
MAX_SYMBOLS = 4
GUESSED_CHARACTERS_PER_TOKEN = 0.4
"""Of the window: the guessed files together take about an eighth of it."""

FILE_NAME = re.compile(r"(?<![\w@/\\.:~-])((?:[A-Za-z]:)?[\w~./\\\[\]+-]*\w)", re.ASCII)
QUOTED = re.compile(r"`([^`\n]{1,200})`|\"([^\"\n]{1,200})\"")
SYMBOL = re.compile(r"`([A-Za-z_]\w{2,})[`(]|\b([A-Za-z_]\w{2,})\(|\b([A-Za-z]+_\w+|[A-Za-z][a-z]+[A-Z]\w+)\b(?!\.\w)")
IMPORT = re.compile(
    r"^[ \t]*from[ \t]+([\w.]+)[ \t]+import[ \t]+\(?([\w, ]*)|^[ \t]*import[ \t]+([\w.]+)[ \t]*(?:$|as\b)|"
    r"(?:\bfrom|\brequire\(?|\bimport\(?|#include)[ \t]*['\"]([\w./-]+)['\"]",
    re.MULTILINE,
)


class RelatedFiles:
    """The files of one project, listed once for one prompt."""

    def __init__(self, files: SessionFiles, listed: Sequence[str]) -> None:
        self._files = files
        self._cwd = files.session.cwd.resolve()
        self.paths = [Path(name) for name in listed]
        self._by_stem: dict[str, list[Path]] = {}
        for name, path in zip(listed, self.paths, strict=True):
            self._by_stem.setdefault(os.path.splitext(name)[0], []).append(path)

    @classmethod
    async def of(cls, files: SessionFiles) -> "RelatedFiles":
        listed: Sequence[str] = ()
        with suppress(ToolError):
            listed = await visible.list_files(files, files.roots)
        return await anyio.to_thread.run_sync(cls, files, listed)

    def named_in(self, prompt: str) -> list[Path]:
        """By its path, or by the end of its path where only one file has that."""
        prompt = prompt[:MAX_PROMPT_CHARACTERS]
        quoted = [name for pair in QUOTED.findall(prompt) for name in pair if name]
        words = [*quoted, *FILE_NAME.findall(prompt), *(word.strip(".,;:!?()'\"`") for word in prompt.split())]
        by_name: dict[str, list[Path]] = {}
        for path in self.paths:
            by_name.setdefault(path.name, []).append(path)
        found = []
        for word in dict.fromkeys(words):
            # A plain word such as "test" may also be the name of a file.
            if "\0" in word or word.startswith("@") or not ("." in word or "/" in word or word.endswith("file")):
                continue
            path = Path(os.path.abspath(self._cwd / os.path.expanduser(word)))
            same_end = [known for known in by_name.get(path.name, ()) if known.as_posix().endswith(f"/{word}")]
            if self._files.exists(path) and not os.path.isdir(path) and not word.startswith("/dev/"):
                found.append(path)
            elif len(same_end) == 1:
                found += same_end
        return list(dict.fromkeys(found))[:MAX_NAMED_FILES]

    async def guess(self, prompt: str, known: Sequence[Path], active: Path | None) -> list[Path]:
        """Files that use a name from the prompt, the active file, and what all these import, if free to read."""
        room = self._files.session.window * GUESSED_CHARACTERS_PER_TOKEN
        candidates = [*known, *await self._using_symbols(prompt), *([active] if active and not known else [])]
        visited: set[Path] = set()
        guessed: list[Path] = []
        # The list grows as imports are found, so the nearest files get the room first.
        for path in candidates:
            if path in visited or len(guessed) == MAX_GUESSED_FILES or len(visited) > 10 * MAX_GUESSED_FILES:
                continue
            visited.add(path)
            text = await self._text(path)
            if text.strip() and (path in known or len(text) <= room):
                candidates += self._imported_by(path, text)
                if path not in known:
                    guessed.append(path)
                    room -= len(text)
        return guessed

    async def _text(self, path: Path) -> str:
        with suppress(ToolError):
            content = await visible.read(self._files, path)
            return content.plain if content else ""
        return ""

    async def _using_symbols(self, prompt: str) -> list[Path]:
        """A name that many files use points at none of them."""
        symbols = dict.fromkeys(
            name for names in SYMBOL.findall(prompt[:MAX_PROMPT_CHARACTERS]) for name in names if name
        )
        found: list[Path] = []
        for symbol in list(symbols)[:MAX_SYMBOLS]:
            search = Search(rf"\b{symbol}\b", self._files.roots, lambda _: True, first_only=True)
            with suppress(ToolError):
                users = (await visible.search(self._files, search)).counts
                if len(users) <= MAX_GUESSED_FILES:
                    found += map(Path, users)
        return found

    def _imported_by(self, source: Path, text: str) -> Iterator[Path]:
        for package, names, module, relative in IMPORT.findall(text)[:30]:
            if relative:
                wanted = [os.path.splitext(os.path.normpath(source.parent / relative))[0]]
            else:
                dotted = [package or module, *(f"{package}.{name}" for name in re.findall(r"\w+", names)[:10])]
                tops = [source.parent] if package.startswith(".") else [source.parent, self._cwd, self._cwd / "src"]
                wanted = [str(top.joinpath(*name.split("."))) for name in dotted for top in tops]
            for stem in (*wanted, *(os.path.join(folder, name) for folder in wanted for name in ("__init__", "index"))):
                yield from (path for path in self._by_stem.get(stem, ()) if path.suffix in (source.suffix, ".h", ".ts"))
