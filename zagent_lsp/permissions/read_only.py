"""The programs that only read, and the flags that keep them so. A flag that is not listed here asks."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from zagent_lsp.permissions.words import Word

Operands = Literal["none", "text", "names", "files", "tree"]
"""No operands; plain text; paths whose names or sizes are shown; paths whose contents are; the same, and all below."""


class Reading(NamedTuple):
    kind: Operands
    paths: Sequence[Word] = ()
    skips_hidden: bool = False


class Usage(NamedTuple):
    operands: Operands
    switches: str = ""
    """Short flags that take no value."""
    valued: str = ""
    """Short flags that take a value, which is not a path."""
    long: str = ""
    """Long flags. With `=`, one takes a value, here or in the next word; with `?`, only after an equals sign."""


HERE = Word(".", ".")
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
    "sed": Usage("files", "Enr"),
    "seq": Usage("text", "w", "s"),
    "sha1sum": _SUMS,
    "sha256sum": _SUMS,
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
    "wc": Usage("names", "Lclmw", long="lines words bytes chars"),
    "which": Usage("text", "a"),
    "whoami": Usage("none"),
    "git blame": Usage("files", "CMelnstw", "L", "date= porcelain line-porcelain"),
    "git branch": Usage("none", "arv", long="all remotes show-current list merged? no-merged? contains? sort= verbose"),
    "git cat-file": Usage("files", "epst"),
    "git describe": Usage("text", long="tags always abbrev? long all"),
    "git diff": Usage("files", "MRbpuwz", "U", f"{_DIFF} cached staged merge-base"),
    "git grep": Usage("tree", "EFHILPchilnovw", "ABCe", "cached count line-number ignore-case name-only"),
    "git log": Usage("files", "Mipsuw", "GSUn", _LOG),
    "git ls-files": Usage("names", "cdimostz", long="cached others modified deleted ignored exclude-standard stage"),
    "git ls-tree": Usage("text", "dlrt", long="name-only full-tree long"),
    "git merge-base": Usage("text", long="is-ancestor all"),
    "git remote": Usage("none", "v", long="verbose"),
    "git rev-list": Usage("text", "", "n", "count all left-right max-count= no-merges first-parent reverse"),
    "git rev-parse": Usage("text", "q", long="abbrev-ref? short? verify show-toplevel git-dir is-inside-work-tree"),
    "git shortlog": Usage("text", "ens", long="all summary numbered email no-merges since="),
    "git show": Usage("files", "Mpsuw", "Un", _LOG),
    "git stash list": Usage("none"),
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
VERSION_ONLY = frozenset("python python3 node npm git go rustc gcc make java ruby bash".split())


def reading_of(words: Sequence[Word]) -> Reading | None:
    """What the command reads, or None if it is not known to do nothing else."""
    name, arguments = words[0].value, list(words[1:])
    if name == "echo" or (
        name == "printf" and arguments and re.fullmatch(r"([^%-]|%[sd%])([^%]|%[sd%])*", arguments[0].value or "")
    ):
        secret = any(each.value is None and SECRET_VARIABLE.search(each.raw) for each in arguments)
        return None if secret else Reading("names", [each for each in arguments if each.pattern])
    if name is None or any(each.value is None for each in arguments):
        return None
    values = [each.text for each in arguments]
    if (name in VERSION_ONLY and values == ["--version"]) or (name == "command" and values[:1] in (["-v"], ["-V"])):
        return Reading("none")
    if name == "date":
        return Reading("none") if all(each == "-u" or each.startswith("+") for each in values) else None
    if name == "find":
        return _find(arguments)
    if name == "git":
        arguments = arguments[values[:1] == ["--no-pager"] :]
        length = 2 if " ".join(["git", *(each.text for each in arguments[:2])]) in PROGRAMS else 1
        name, arguments = " ".join(["git", *(each.text for each in arguments[:length])]), arguments[length:]
    elif " " in name:
        return None
    usage = PROGRAMS.get(name)
    split = _split(usage, arguments) if usage else None
    return _reading(name, usage.operands, *split) if usage and split else None


def _split(usage: Usage, arguments: Sequence[Word]) -> tuple[set[str], list[Word]] | None:
    """The flags and the operands."""
    flags: set[str] = set()
    operands: list[Word] = []
    long, rest = usage.long.split(), iter(arguments)
    for word in rest:
        text = word.text
        if text == "--":
            operands += rest
        elif text == "-" or not text.startswith("-"):
            operands.append(word)
        elif text.startswith("--"):
            flag, equals, _ = text[2:].partition("=")
            if not ({f"{flag}=", f"{flag}?", "" if equals else flag} & set(long)) or (word.pattern and not equals):
                return None
            if f"{flag}=" in long and not equals and not _is_plain_value(next(rest, None)):
                return None
            flags.add(flag)
        elif word.pattern:
            return None
        elif not text[1:].isdecimal():
            for index, letter in enumerate(text[1:], 2):
                flags.add(letter)
                if letter in usage.valued:
                    if index == len(text) and not _is_plain_value(next(rest, None)):
                        return None
                    break
                if letter not in usage.switches:
                    return None
    return flags, operands


def _is_plain_value(word: Word | None) -> bool:
    """Some programs take a flag's value only when it is attached, and would read this word as a flag of its own."""
    return word is not None and word.pattern is None and not re.match(r"-[^0-9]", word.text)


def _reading(name: str, kind: Operands, flags: set[str], operands: list[Word]) -> Reading | None:
    if name in ("grep", "egrep", "fgrep", "rg", "git grep"):
        if "files" in flags:
            return Reading("names", operands)
        if not flags & {"e", "regexp"}:
            if operands and operands[0].pattern:
                return None
            operands = operands[1:]
        if kind == "tree" or flags & {"r", "R", "recursive"}:
            plain_rg = name == "rg" and not flags & {"u", "hidden", "g", "glob", "iglob"}
            return Reading("tree", operands or [HERE], skips_hidden=plain_rg)
    elif name in ("sed", "jq"):
        script = operands[0].text if operands and not (name == "sed" and operands[0].pattern) else ""
        if not (
            SED_SCRIPT.fullmatch(script)
            if name == "sed"
            else script and not re.search("env|ENV|import|include", script)
        ):
            return None
        operands = operands if operands[0].pattern else operands[1:]
    elif (name == "uniq" and (len(operands) > 1 or any(each.pattern for each in operands))) or (
        name in ("[", "test") and any("[" in each.text or each.pattern for each in operands)
    ):
        return None
    elif name in ("git branch", "git tag") and flags & {"list", "l"}:
        kind = "text"
    elif name.startswith("git ") and kind == "files":
        # `REVISION:PATH` shows a file too.
        operands = operands + [Word(w.raw, w.text.rpartition(":")[2]) for w in operands if ":" in w.text]
    if kind == "none" and operands:
        return None
    return Reading(kind, operands) if kind != "text" else Reading("names", [each for each in operands if each.pattern])


def _find(arguments: Sequence[Word]) -> Reading | None:
    start = next((i for i, each in enumerate(arguments) if each.text[:1] in ("-", "(", "!")), len(arguments))
    rest = iter(arguments[start:])
    globs = []
    for word in rest:
        if word.text in FIND_VALUED and (value := next(rest, None)):
            globs += [value] if value.pattern else []
        elif word.text not in FIND_SWITCHES:
            return None
    return Reading("names", [*(arguments[:start] or [HERE]), *globs])
