"""Finds the scripts that a hook's or an MCP server's command line names, so that trust covers their content.

What counts as a script is part of the stored trust digest. Data that a hook writes, such as a log, must not count.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base.decoding import MAX_FILE_BYTES, read_bytes
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import stamp

SUFFIXES = frozenset(
    ".sh .bash .zsh .fish .py .js .mjs .cjs .ts .mts .cts .rb .pl .php .lua .awk .go .jar .ps1 .bat .cmd .exe".split()
)
INTERPRETER = re.compile(r"(.*/)?((ba|z|da|k|fi)?sh|source|\.|python[\d.]*|node|ruby|perl)")
SOME_FOLDER = re.compile(r"""(\$\w+|\$\{[^{}]*\}|\$\([^()]*\))"?(?=/)""")
"""Such as `$CLAUDE_PROJECT_DIR`. Any of them may be the project."""
QUOTED_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;&|<>()])+|>""")
BARE_WORD = re.compile(r"[\w~@+./-]+|>")
"""Two ways to split a line. `>` is a word, so that what a program writes does not seem to be given to it."""
MAX_WORDS = 200
MAX_FOLDERS = 4

Fingerprints = tuple[tuple[str, str], ...]
"""Scripts by their path in the project, each with the digest of its bytes."""


def paths_named(root: Path, line: Sequence[str]) -> dict[Path, bool]:
    """All that its words could name, there or not, and for each whether it is given to an interpreter."""
    text = " ".join(line)
    here = SOME_FOLDER.sub(lambda found: "." + found[0].removeprefix(found[1]), text)
    readings = (
        [SOME_FOLDER.sub(".", word) for word in line],
        [re.sub(r"""\\(.)|["']""", r"\1", word) for word in QUOTED_WORD.findall(here)],
        BARE_WORD.findall(here.replace('"', "")),
        BARE_WORD.findall(text),
    )
    words: dict[str, bool] = {}
    for reading in readings:
        for before, word in zip(["", *reading], reading[:MAX_WORDS], strict=False):
            if word and len(word) < 1000 and "\0" not in word:
                name = os.path.expanduser(word)
                words[name] = words.get(name, False) or INTERPRETER.fullmatch(before) is not None
    # As in `cd tools && ./check`, or `uv --directory server run main.py`.
    folders = dict.fromkeys([root, *(root / word for word in words if os.path.isdir(root / word))])
    named: dict[Path, bool] = {}
    for folder in list(folders)[:MAX_FOLDERS]:
        for word, interpreted in words.items():
            path = Path(os.path.normpath(folder / word))
            named[path] = named.get(path, False) or interpreted
    return named


def scripts_named(root: Path, line: Sequence[str]) -> list[Path]:
    named = paths_named(root, line).items()
    return [path for path, interpreted in named if os.path.isfile(path) and (interpreted or _is_script(path))]


def fingerprints(root: Path, line: Sequence[str], known: dict[str, str]) -> Fingerprints:
    """Adds them to `known`, so that a script which many lines name is read once."""
    inside = (path for path in scripts_named(root, line) if path.is_relative_to(root))
    names = sorted(path.relative_to(root).as_posix() for path in inside)
    known |= {name: _fingerprint(root / name) for name in names if name not in known}
    return tuple((name, known[name]) for name in names)


def _is_script(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES or (not path.suffix and os.name == "posix" and os.access(path, os.X_OK)):
        return True
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"#!"
    return False


def _fingerprint(path: Path) -> str:
    """A file that is too large to read at each prompt goes by its time and size."""
    try:
        return hashlib.sha256(read_bytes(path, MAX_FILE_BYTES)).hexdigest()
    except (OSError, UserError):
        return " ".join(map(str, (stamp(path) or ())[:2]))
