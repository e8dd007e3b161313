"""Glob patterns as models write them: what they match, and which folders they name."""

import fnmatch
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from zagent_lsp.ports.tool import ToolError

MAX_ALTERNATIVES = 64
MAX_PATTERN_CHARACTERS = 4096
BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
BRACKETS = re.compile(r"(?<!\\)(\[\[[^\[\]/]+\]\]|\[[!^]?\]?[^\]/]*\])")
SEPARATOR = re.compile(r"[\s,]+(?![^{\[]*[}\]])")

FILE_TYPES = {
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h,inl",
    "cs csharp": "cs",
    "css": "css,scss",
    "elixir": "ex,exs,eex,heex",
    "haskell": "hs,lhs",
    "html": "html,htm,ejs",
    "js javascript": "js,jsx,mjs,cjs,vue",
    "kotlin kt": "kt,kts",
    "md markdown": "md,markdown,mdx",
    "proto protobuf": "proto",
    "py python": "py,pyi",
    "ruby rb": "rb,gemspec,rake",
    "rust rs": "rs",
    "sh shell bash": "sh,bash,zsh,ksh",
    "tf terraform": "tf,tfvars",
    "ts typescript": "ts,tsx,cts,mts",
    "yaml yml": "yaml,yml",
}
"""ripgrep's names for the common languages, with their extensions."""
PLAIN_TYPES = "csv dart go java json jsx lua php rst scala sql svelte swift toml tsx txt vim vue xml zig"
"""Types that are named after their only extension."""


def extensions_of(file_type: str) -> tuple[str, ...]:
    wanted = file_type.lower()
    if wanted in PLAIN_TYPES.split():
        return (f".{wanted}",)
    for names, extensions in FILE_TYPES.items():
        if wanted in names.split():
            return tuple(f".{extension}" for extension in extensions.split(","))
    raise ToolError(f'`type` {file_type[:40]!r} is not known. Send a glob instead, such as "*.ext".')


def split_list(text: str) -> list[str]:
    """Splits a list such as `*.js, *.ts`. A space may also be part of a name, so the whole is kept as a pattern."""
    _check_length(text)
    if os.path.isabs(text) or text.startswith(("~/", "../")):
        return [text]
    patterns = [pattern for pattern in SEPARATOR.split(text) if pattern]
    if " " in text.strip() and "!" not in text:
        patterns.append(text.strip())
    return patterns


def split_absolute(pattern: str, base: Path) -> tuple[Path, str] | None:
    """For a pattern that starts outside `base`: the folder that it names, and the rest of it.

    `/src/*.py` is relative to `base`, as in a .gitignore, unless the system has a `/src`.
    """
    pattern = os.path.expanduser(pattern)
    if not os.path.isabs(pattern) and not pattern.startswith("../"):
        return None
    *folders, name = Path(pattern).parts
    if os.path.isabs(pattern) and not os.path.exists(Path(*Path(pattern).parts[:2])):
        return None
    while folders and (not re.search(r"[*?\[{]", folders[0]) or os.path.isdir(base / folders[0])):
        base /= folders.pop(0)
    return base, "/" + "/".join([*folders, name])


class PathFilter:
    """Glob patterns for paths relative to a searched folder. One that starts with `!` excludes.

    A pattern with no slash matches at any depth. Brackets match as a character class and also as themselves, since
    web frameworks put them in file names.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._included = _expand([pattern for pattern in patterns if not pattern.startswith("!")])
        self._includes = _compile(self._included)
        self._excludes = _compile(_expand([pattern[1:] for pattern in patterns if pattern.startswith("!")]), below=True)

    def matches(self, name: str) -> bool:
        return (not self._included or self._includes(name)) and not self._excludes(name)

    def starts(self, base: Path) -> list[str]:
        """Where in `base` to search: what each pattern names before its first wildcard. "" is `base` itself."""
        return list(dict.fromkeys(_existing_start(pattern, base) for pattern in self._included)) or [""]

    def file_names(self) -> list[str]:
        """Globs that cover the name of every matching file, for ripgrep to skip the others. Empty if there are none."""
        names = [pattern.rpartition("/")[2] for pattern in self._included]
        return names if all(re.fullmatch(r"[\w.*-]+", name) and "**" not in name for name in names) else []


def _check_length(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARACTERS or "\0" in pattern:
        raise ToolError(f"A glob has at most {MAX_PATTERN_CHARACTERS:,} characters, and no NUL.")


def _expand(patterns: Sequence[str]) -> list[str]:
    """One pattern for each choice in braces."""
    pending = [pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns]
    expanded: list[str] = []
    while pending:
        _check_length(pattern := pending.pop())
        if braces := BRACES.search(pattern):
            pending += (pattern[: braces.start()] + choice + pattern[braces.end() :] for choice in braces[1].split(","))
        else:
            expanded.append(pattern)
        if len(pending) + len(expanded) > MAX_ALTERNATIVES:
            raise ToolError(f"That pattern has more than {MAX_ALTERNATIVES} alternatives. Use a simpler one.")
    return expanded


def _existing_start(pattern: str, base: Path) -> str:
    if "/" not in pattern:
        return ""
    named: list[str] = []
    for part in pattern.strip("/").split("/"):
        if part in ("", ".", "..") or not os.path.exists(base.joinpath(*named, part)):
            break
        named.append(part)
    return "/".join(named)


def _compile(patterns: Sequence[str], *, below: bool = False) -> Callable[[str], bool]:
    """With `below`, a pattern that matches a folder matches all that it holds."""
    sources = []
    for pattern in patterns:
        try:
            sources.append(_translate(pattern, below=below))
        except (ValueError, re.error) as error:
            raise ToolError(f"{pattern[:200]!r} is not a usable glob: {error}.") from None
    regex = re.compile("|".join(filter(None, sources)) or "(?!)", re.DOTALL)
    return lambda name: regex.search(name) is not None


def _translate(pattern: str, *, below: bool) -> str:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    # With more, its regex would backtrack for too long.
    if pattern.count("*") > 12 or any(len(re.findall(r"\*+", part)) > 4 for part in pattern.split("/")):
        raise ValueError("it has too many stars")
    brackets = iter(BRACKETS.findall(pattern))
    source = str(GitIgnoreBasicPattern.pattern_to_regex(BRACKETS.sub("\0", pattern))[0] or "")
    if not below:
        source = source.replace("(?:/|$)", "$")
    source = re.sub("\0", lambda _: _class_or_literal(next(brackets)), source)
    return re.compile(source).pattern


def _class_or_literal(brackets: str) -> str:
    one_character = fnmatch.translate(brackets.replace("[^", "[!", 1)).removesuffix(r"\Z").removesuffix(r"\z")
    return f"(?:{re.escape(brackets)}|(?!/){one_character})"
