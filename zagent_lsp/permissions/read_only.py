"""The programs that only read, and the flags that keep them so. A flag that is not listed here asks."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from zagent_lsp.permissions.words import Word

Operands = Literal["none", "text", "names", "files", "tree"]
"""No operands; plain text; paths whose names or sizes are shown; paths whose contents are; the same, and all below."""


class GitCall(NamedTuple):
    """A read-only git subcommand with its parsed arguments."""

    name: str
    flags: frozenset[str]
    options: Sequence[str]
    """The words that give the flags."""
    operands: Sequence[Word]
    """With the `--` among them."""


class Reading(NamedTuple):
    """What a read-only command reads."""

    kind: Operands
    paths: Sequence[Word] = ()
    skips_hidden: bool = False
    only: Sequence[str] = ()
    """Globs for the names of the files that a recursive search opens."""
    never: Sequence[str] = ()
    ripgrep_options: Sequence[str] | None = None
    """For `rg`: the options with which `rg --files` lists what it would search."""
    git: GitCall | None = None
    git_folder: str = "."
    """That of `git -C FOLDER`."""

    def opens(self, name: str) -> bool:
        if self.only:
            return any(fnmatchcase(name, value) for value in self.only)
        return not any(fnmatchcase(name, value) for value in self.never)


class Usage(NamedTuple):
    """The operands and flags with which a program is read-only."""

    operands: Operands
    switches: str = ""
    """Short flags that take no value."""
    valued: str = ""
    """Short flags that take a value, which is not a path."""
    long: str = ""
    """Long flags. With `=`, one takes a value, here or in the next word; with `?`, only after an equals sign."""


Flags = dict[str, list[str]]
"""Each flag that was given, with its values."""

HERE = Word(".", ".")
SEARCHES = frozenset({"grep", "egrep", "fgrep", "rg", "git grep"})
_SUMS = Usage("files", "bt", long="tag")
_GREP = Usage(
    "files",
    "EFGHILPRabchilnoqrsvwxzZ",
    "ABCem",
    "after-context= before-context= context= color? colour? count exclude= exclude-dir= extended-regexp "
    "files-with-matches files-without-match fixed-strings ignore-case include= invert-match line-number max-count= "
    "no-filename only-matching perl-regexp quiet recursive regexp= with-filename word-regexp",
)
_DIFF = (
    "stat? numstat shortstat name-only name-status summary patch no-patch color? no-color unified? word-diff? check "
    "ignore-all-space ignore-space-change diff-filter= find-renames? no-renames no-ext-diff exit-code "
    "quiet raw relative?"
)
_LOG = (
    f"{_DIFF} oneline graph decorate? no-decorate all branches? tags? remotes? follow reverse merges no-merges "
    "first-parent abbrev-commit pretty? format? date= since= until= after= before= author= grep= max-count= skip="
)
PROGRAMS = {
    "[": Usage("names", "defLrswxnz"),
    "basename": Usage("text", "a", "s"),
    "cat": Usage("files", "AbeEnstTv", long="number"),
    "cd": Usage("names"),
    "cksum": Usage("files"),
    "cmp": Usage("files", "bls", "n"),
    "column": Usage("files", "t", "s"),
    "comm": Usage("files", "123"),
    "cut": Usage("files", "s", "bcdf", "complement delimiter= fields= characters="),
    "df": Usage("text", "hHikPT"),
    "diff": Usage("tree", "BNabciqrsuwy", "Ux", "brief color? recursive unified? exclude= side-by-side"),
    "dirname": Usage("text"),
    "du": Usage("names", "achkmsx", "d", "max-depth= apparent-size exclude= summarize human-readable"),
    "egrep": _GREP,
    "false": Usage("text"),
    "fgrep": _GREP,
    "file": Usage("names", "bi", long="mime mime-type brief"),
    "fold": Usage("files", "s", "w"),
    "free": Usage("none", "ghm"),
    "grep": _GREP,
    "head": Usage("files", "qv", "cn", "lines= bytes="),
    "hexdump": Usage("files", "Cbcdvx", "ns"),
    "hostname": Usage("none"),
    "id": Usage("text", "gGnu"),
    "jq": Usage("files", "CMSacejnrs", long="raw-output compact-output sort-keys slurp tab"),
    "ls": Usage("names", "1AFGRSadghiklnoprstu", long="all almost-all color? human-readable group-directories-first"),
    "md5sum": _SUMS,
    "nl": Usage("files", "", "bnsvw"),
    "nproc": Usage("none"),
    "od": Usage("files", "bcdvx", "ANjt"),
    "paste": Usage("files", "s", "d"),
    "pwd": Usage("none", "LP"),
    "readlink": Usage("names", "efmn"),
    "realpath": Usage("names", "ems"),
    "rev": Usage("files"),
    "rg": Usage(
        "tree",
        "FHINPSUchilnoqsuvwx",
        "ABCMTdegmt",
        "after-context= before-context= context= color= column count files files-with-matches files-without-match "
        "fixed-strings glob= heading hidden iglob= ignore-case invert-match json line-number max-count= max-depth= "
        "multiline no-filename no-heading no-ignore only-matching regexp= smart-case sort= stats type= type-not= "
        "vimgrep with-filename word-regexp",
    ),
    "sed": Usage("files", "Enr", "e"),
    "seq": Usage("text", "w", "s"),
    "sha1sum": _SUMS,
    "sha256sum": _SUMS,
    "sha512sum": _SUMS,
    "sleep": Usage("text"),
    "sort": Usage("files", "MVbdfghnrsu", "kt", "reverse unique numeric-sort key= human-numeric-sort version-sort"),
    "stat": Usage("names", "Lt", "c", "format="),
    "tac": Usage("files"),
    "tail": Usage("files", "qv", "cn", "lines= bytes="),
    "test": Usage("names", "defLrswxnz"),
    "tr": Usage("text", "cCds"),
    "tree": Usage("names", "CFadfhis", "ILP", "dirsfirst gitignore noreport"),
    "true": Usage("text"),
    "type": Usage("text", "apt"),
    "uname": Usage("none", "amnoprsv"),
    "uniq": Usage("files", "cdiu", "fsw", "count"),
    "uptime": Usage("none", "p"),
    "wc": Usage("names", "Lclmw", long="lines words bytes chars"),
    "which": Usage("text", "a"),
    "whoami": Usage("none"),
    "git blame": Usage("files", "CMelnstw", "L", "date= porcelain line-porcelain"),
    "git branch": Usage("none", "arv", long="all remotes show-current list merged? no-merged? contains? sort= verbose"),
    "git cat-file": Usage("files", "epst"),
    "git check-ignore": Usage("names", "qv"),
    "git describe": Usage("text", long="tags always abbrev? long all"),
    "git diff": Usage("files", "MRUbpuwz", long=f"{_DIFF} cached staged merge-base"),
    "git grep": Usage("tree", "EFHILPchilnovw", "ABCe", "cached count line-number ignore-case name-only"),
    "git log": Usage("files", "MUipsuw", "GSn", _LOG),
    "git ls-files": Usage("names", "cdimostz", long="cached others modified deleted ignored exclude-standard stage"),
    "git ls-tree": Usage("text", "dlrt", long="name-only full-tree long"),
    "git merge-base": Usage("text", long="is-ancestor all"),
    "git reflog": Usage("none", "", "n", "oneline date="),
    "git remote": Usage("none", "v", long="verbose"),
    "git rev-list": Usage("text", "", "n", "count all left-right max-count= no-merges first-parent reverse"),
    "git rev-parse": Usage("text", "q", long="abbrev-ref? short? verify show-toplevel git-dir is-inside-work-tree"),
    "git shortlog": Usage("text", "ens", long="all summary numbered email no-merges since="),
    "git show": Usage("files", "MUpsuw", "n", _LOG),
    "git show-ref": Usage("text", long="heads tags verify"),
    "git stash list": Usage("none"),
    "git stash show": Usage("text", "p", long=_DIFF),
    "git status": Usage("names", "bsuz", long="short branch porcelain? untracked-files? ignored?"),
    "git tag": Usage("none", "l", long="list sort= contains?"),
    "git worktree list": Usage("none"),
}
FIND_SWITCHES = frozenset("-print -print0 -prune -not ! ( ) -o -or -a -and -empty -ls -executable -depth".split())
FIND_VALUED = frozenset(
    "-name -iname -path -ipath -regex -iregex -type -maxdepth -mindepth -mtime -mmin -size -newer -perm -printf".split()
)
_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]*/)"
SED_SCRIPT = re.compile(
    rf"(?:(?:{_ADDRESS}(?:,{_ADDRESS})?)?(?:[pdq]|s/(?:[^/\\\[\n]|\\[^/\n])*/[^/\\\n]*/[gip]*)(?:; ?|$))+"
)
SECRET_VARIABLE = re.compile(r"\$\{?\w*(KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|URL|DSN)", re.IGNORECASE)
PLAIN_FORMAT = re.compile(r"([^%-]|%[sd%])([^%]|%[sd%])*")
JQ_REACHES_OUT = re.compile(r"(?<![\w.])(env|ENV|import|include|modulemeta)\b")
VERSION_QUERY = re.compile(r"(python3?|node|npm|git|gcc|make|java|ruby|bash) --version|python3? -V|(node|npm) -v")
"""Not go, cargo or rustc: a project can choose the toolchain that they start."""
GIT_QUERY = re.compile(r"config (--get )?user\.(name|email)")
RIPGREP_SELECTS = {
    **{flag: flag for flag in "glob iglob type type-not max-depth hidden no-ignore".split()},
    "g": "glob",
    "t": "type",
    "T": "type-not",
    "d": "max-depth",
    "u": "unrestricted",
}
UNTRACKED_MODES = frozenset({"-uno", "-unormal", "-uall"})


def reading_of(words: Sequence[Word]) -> Reading | None:
    """What the command reads, or None if it is not known to do nothing else."""
    name, arguments = words[0].value, list(words[1:])
    if name == "echo" or (name == "printf" and arguments and PLAIN_FORMAT.fullmatch(arguments[0].value or "")):
        secret = any(word.value is None and SECRET_VARIABLE.search(word.raw) for word in arguments)
        return None if secret else _text(arguments)
    if name is None or " " in name or any(word.value is None for word in arguments):
        return None
    values = [word.text for word in arguments]
    if VERSION_QUERY.fullmatch(" ".join([name, *values])) or (name == "command" and values[:1] in (["-v"], ["-V"])):
        return Reading("none")
    if name == "date":
        return (
            Reading("none") if all(value in ("-u", "-I", "-R") or value.startswith("+") for value in values) else None
        )
    if name == "find":
        return _find(arguments)
    return _git(arguments) if name == "git" else _listed(name, arguments)


def _text(arguments: Sequence[Word]) -> Reading:
    """The program reads nothing, but the shell lists names for a glob."""
    return Reading("names", [word for word in arguments if word.pattern])


def _git(arguments: Sequence[Word]) -> Reading | None:
    if len(arguments) > 1 and arguments[0].text == "-C":
        folder = arguments[1].text
        reading = _git(arguments[2:]) if not any(word.pattern or word.text == "-C" for word in arguments[1:]) else None
        if reading is None:
            return None
        paths = [Word(word.raw, posixpath.join(folder, word.text)) for word in reading.paths]
        return reading._replace(paths=paths, git_folder=folder)
    if arguments and arguments[0].text == "--no-pager":
        arguments = arguments[1:]
    values = [word.text for word in arguments]
    if GIT_QUERY.fullmatch(" ".join(values)):
        return Reading("none")
    if values[:1] == ["status"]:
        arguments = [word for word in arguments if word.text not in UNTRACKED_MODES]
    length = 2 if " ".join(["git", *values[:2]]) in PROGRAMS else 1
    name, arguments = " ".join(["git", *values[:length]]), arguments[length:]
    if (reading := _listed(name, arguments)) is None or (split := _split(PROGRAMS[name], arguments)) is None:
        return None
    trailing = {id(word) for word in arguments if word.text == "--"} | set(map(id, split[1]))
    options = [word.text for word in arguments if id(word) not in trailing]
    operands = [word for word in arguments if id(word) in trailing]
    return reading._replace(git=GitCall(name, frozenset(split[0]), options, operands))


def _listed(name: str, arguments: Sequence[Word]) -> Reading | None:
    usage = PROGRAMS.get(name)
    if usage is None or (split := _split(usage, arguments)) is None:
        return None
    kind, (flags, operands) = usage.operands, split
    has_glob = any(word.pattern for word in operands)
    match name:
        case _ if name in SEARCHES:
            return _search(name, kind, flags, operands)
        case "sed" | "jq":
            return _scripted(name, flags, operands)
        case "uniq" if len(operands) > 1 or has_glob:
            # Its second operand is where it writes.
            return None
        case "[" | "test" if has_glob or any("[" in word.text for word in operands):
            return None
        case "ls" | "du" | "tree":
            return Reading(kind, operands or [HERE])
        case "git branch" | "git tag" if flags.keys() & {"list", "l", "contains", "merged", "no-merged"}:
            return _text(operands)
        case _ if name.startswith("git ") and kind == "files":
            # `REVISION:PATH` shows a file too.
            shown = [Word(word.raw, word.text.rpartition(":")[2]) for word in operands if ":" in word.text]
            return Reading(kind, operands + shown)
        case _ if kind == "none" and operands:
            return None
        case _:
            return _text(operands) if kind == "text" else Reading(kind, operands)


def _search(name: str, kind: Operands, flags: Flags, operands: list[Word]) -> Reading | None:
    if "files" in flags:
        return Reading("names", operands or [HERE])
    if not flags.keys() & {"e", "regexp"}:
        if operands and operands[0].pattern:
            return None
        operands = operands[1:]
    if kind != "tree" and not flags.keys() & {"r", "R", "recursive"}:
        return Reading(kind, operands)
    # A glob or a type that names a hidden file makes ripgrep search it, and its shell type can name `.env`.
    types = {*flags.get("t", ()), *flags.get("type", ())}
    skips_hidden = name == "rg" and not (flags.keys() & {"u", "hidden", "g", "glob", "iglob"} or types & {"sh", "all"})
    only, never = flags.get("include", []), flags.get("exclude", [])
    # Where both are given their order decides, and fnmatch does not read every glob as grep does.
    if (only and never) or any(set(value) & set("[\\/") for value in only + never):
        only = never = []
    selecting = _ripgrep_selection(flags) if name == "rg" else None
    return Reading("tree", operands or [HERE], skips_hidden, only, never, selecting)


def _ripgrep_selection(flags: Flags) -> list[str]:
    """The options that choose files. A later one wins, so with the exclusions first no file is missed."""
    given = [(long, value) for flag, long in RIPGREP_SELECTS.items() for value in flags.get(flag, ())]
    given.sort(key=lambda option: not (option[0] == "type-not" or option[1].startswith("!")))
    return [f"--{long}={value}" if value else f"--{long}" for long, value in given]


def _scripted(name: str, flags: Flags, operands: list[Word]) -> Reading | None:
    """sed and jq, whose first operand is a script."""
    if name == "sed" and "e" in flags:
        return Reading("files", operands) if all(map(SED_SCRIPT.fullmatch, flags["e"])) else None
    if not operands:
        return None
    script, *files = operands
    if name == "sed":
        return Reading("files", files) if not script.pattern and SED_SCRIPT.fullmatch(script.text) else None
    # An unquoted `.[0]` is a glob too, and could turn into the names of files.
    return None if JQ_REACHES_OUT.search(script.text) else Reading("files", operands if script.pattern else files)


def _split(usage: Usage, arguments: Sequence[Word]) -> tuple[Flags, list[Word]] | None:
    """The flags and the operands."""
    flags: Flags = {}
    operands: list[Word] = []
    rest = iter(arguments)
    for word in rest:
        if word.text == "--":
            operands += rest
        elif word.text == "-" or not word.text.startswith("-"):
            operands.append(word)
        else:
            take = _take_long if word.text.startswith("--") else _take_short
            if not take(usage, word, rest, flags):
                return None
    return flags, operands


def _take_long(usage: Usage, word: Word, rest: Iterator[Word], flags: Flags) -> bool:
    known = usage.long.split()
    flag, equals, value = word.text[2:].partition("=")
    if f"{flag}=" in known and not equals:
        return not word.pattern and _take_value(flag, next(rest, None), flags)
    flags.setdefault(flag, []).append(value)
    if equals:
        return f"{flag}=" in known or f"{flag}?" in known
    return not word.pattern and (flag in known or f"{flag}?" in known)


def _take_short(usage: Usage, word: Word, rest: Iterator[Word], flags: Flags) -> bool:
    """A number is a count to every program here: `-5`, `-U0`."""
    if word.pattern:
        return False
    for after, letter in enumerate(word.text[1:], 2):
        if letter in usage.valued:
            attached = word.text[after:]
            if not attached:
                return _take_value(letter, next(rest, None), flags)
            flags.setdefault(letter, []).append(attached)
            break
        if letter not in usage.switches and not letter.isdecimal():
            return False
        flags.setdefault(letter, []).append("")
    return True


def _take_value(flag: str, word: Word | None, flags: Flags) -> bool:
    """Some programs take a flag's value only when it is attached, and would read this word as a flag of its own."""
    if word is None or word.pattern or re.match(r"-[^0-9]", word.text):
        return False
    flags.setdefault(flag, []).append(word.text)
    return True


def _find(arguments: Sequence[Word]) -> Reading | None:
    start = next((i for i, word in enumerate(arguments) if word.text[:1] in ("-", "(", "!")), len(arguments))
    rest = iter(arguments[start:])
    globs = []
    for word in rest:
        if word.text in FIND_VALUED and (value := next(rest, None)):
            globs += [value] if value.pattern else []
        elif word.text not in FIND_SWITCHES:
            return None
    return Reading("names", [*(arguments[:start] or [HERE]), *globs])
