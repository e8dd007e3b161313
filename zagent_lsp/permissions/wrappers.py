"""Commands that run other commands, and the rule to offer for "always"."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from zagent_lsp.permissions.read_only import reading_of
from zagent_lsp.permissions.script import Part
from zagent_lsp.permissions.words import Word

HARMLESS_VARIABLE = re.compile(
    r"(LANG|LANGUAGE|LC_[A-Z]+|TZ|CI|DEBUG|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|NODE_ENV|RAILS_ENV|RUST_LOG|"
    r"RUST_BACKTRACE|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED|CGO_ENABLED|GOOS|GOARCH)=[\w.,:+-]*"
)
WRAPPERS = {
    "timeout": r"(?:(?:--foreground|--preserve-status|-k \d+[smh]?|-s [A-Z0-9]+) )*[\d.]+[smhd]? ",
    "time": r"(?:-p )?",
    "nice": r"(?:-n -?\d+ |-\d+ )?",
    "nohup": "",
    "stdbuf": r"(?:-[ioe] ?[0-9LKM]+ )+",
    "command": "",
    "builtin": "",
    "noglob": "",
    "xargs": "",
}
"""Programs that only run another, each with a pattern for its own harmless arguments."""
RUNNERS = frozenset(WRAPPERS) | frozenset(
    "sudo doas su env exec eval setsid ionice chroot flock watch strace find parallel busybox coproc".split()
)
SHELLS = frozenset(["sh", "bash", "zsh", "dash", "ksh", "fish"])
INTERPRETER = re.compile(r"(python|pypy|perl|ruby|php|lua|node|deno)[\d.]*")
EXACT_ONLY = re.compile(
    rf"{INTERPRETER.pattern}|rm|rmdir|mv|cp|ln|dd|tee|chmod|chown|kill|pkill|killall|curl|wget|"
    r"ssh|scp|rsync|nc|sed|g?awk|tar|unzip|truncate|shred|install|source|\.|export|trap|alias|printf|git (push|reset|"
    r"clean|checkout|restore|rebase|config|rm|branch|stash|bisect|submodule)|docker (run|exec|rm)|(npm|"
    r"pnpm|yarn) (exec|dlx)"
)
"""Any other arguments could do something quite different."""
WITH_SUBCOMMANDS = frozenset(
    "git npm pnpm yarn bun npx uvx cargo go docker podman kubectl gh pip pip3 uv poetry pdm hatch pipx conda "
    "make just mvn gradle dotnet bundle composer terraform helm brew apt apt-get systemctl aws gcloud az ruff "
    "mix swift".split()
)
MORE_ARGUMENTS = Word('"$@"', None)
STANDARD_INPUT = Word("-", None)
MAX_RUNNER_WORDS = 50
"""How far into the words of `sudo` and the like a command is looked for."""


def unwrap(part: Part) -> tuple[Sequence[Word], Sequence[Word]]:
    """The assignments that matter, and the command inside any harmless wrappers."""
    words = list(part.words)
    while len(words) > 1 and (own := WRAPPERS.get(words[0].raw)) is not None:
        found = re.match(own, "".join(f"{word.raw} " for word in words[1:]))
        inner = words[1 + len(found[0].split()) :] if found else []
        if not inner or inner[0].text.startswith("-") or inner[0].value in ("cd", None) or "=" in inner[0].text:
            break
        words = [*inner, MORE_ARGUMENTS] if words[0].raw == "xargs" else inner
    return [word for word in part.assignments if not HARMLESS_VARIABLE.fullmatch(word.raw)], words


def spellings(assignments: Sequence[Word], words: Sequence[Word]) -> list[str]:
    """For allow rules: as written, and with the quotes taken off."""
    texts = [" ".join(word.raw for word in (*assignments, *words))]
    if not assignments and words and words[0].value and not re.search(r"[\s=]", words[0].value):
        texts.append(" ".join(word.text for word in words))
    return texts


def command_variants(part: Part) -> Iterator[str]:
    """For deny and ask rules: every command that the part might come down to."""
    texts = [word.text for word in part.words]
    yield " ".join(word.raw for word in (*part.assignments, *part.words))
    runs_others = bool(texts) and PurePath(texts[0]).name in RUNNERS
    for start in range(min(len(texts), MAX_RUNNER_WORDS if runs_others else 1)):
        name, rest = PurePath(texts[start]).name, texts[start + 1 :]
        yield " ".join(texts[start:])
        yield " ".join([name, *rest])
        if name == "git":
            while rest and rest[0].startswith("-"):
                rest = rest[2 if rest[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1 :]
            yield " ".join([name, *rest])


def inner_scripts(part: Part) -> list[Word]:
    """The text that `bash -c`, `eval` and the like are given to run."""
    names = [PurePath(word.text).name for word in part.words]
    for index, name in enumerate(names if names and names[0] in RUNNERS else names[:1]):
        rest = part.words[index + 1 :]
        operands = [word for word in rest if not word.text.startswith("-")]
        if name in ("eval", "watch") and rest:
            text = " ".join(word.text for word in rest)
            return [Word(text, None if any(word.value is None for word in rest) else text)]
        if name == "trap" or (name == "env" and any(word.text in ("-S", "--split-string") for word in rest)):
            return operands
        if name in SHELLS or name == "su":
            if any(re.fullmatch(r"-\w*c\w*", word.text) for word in rest):
                return operands
            reads_input = not operands and not any(word.text == "--version" for word in rest)
            return [STANDARD_INPUT] if reads_input and names[0] not in ("find", "command") else []
    return []


def suggest(assignments: Sequence[Word], words: Sequence[Word], *, exact: bool) -> str | None:
    """The narrowest rule that is still of use the next time. None where no rule would mean one thing."""
    whole = spellings(assignments, words)[0]
    if not words or words[0].value is None or words[0].pattern:
        return None
    # With no script to name, the rule would allow whatever a pipe or a here-document feeds it.
    operands = [word.text for word in words[1:] if word.text == "-" or not word.text.startswith("-")]
    is_interpreter = PurePath(words[0].text).name in SHELLS or INTERPRETER.fullmatch(PurePath(words[0].text).name)
    if is_interpreter and operands[:1] in ([], ["-"], ["/dev/stdin"]) and reading_of(words) is None:
        return None
    if not (exact or assignments) and (prefix := _prefix([word.raw for word in words])):
        return f"Bash({' '.join(prefix)} *)"
    if "\n" in whole or any(word.value is None for word in words):
        return None
    return "Bash(" + whole.replace("*", "\\*") + ")"


def _prefix(words: Sequence[str]) -> list[str] | None:
    name = PurePath(words[0]).name
    length = 1
    if re.fullmatch(r"python[\d.]*", name) and words[1:2] == ["-m"]:
        length = 4 if words[2:3] == ["pip"] else 3
    elif name in ("uv", "poetry", "pdm", "hatch", "bundle") and words[1:2] in (["run"], ["exec"]):
        inner = _prefix(words[2:]) if words[2:] and not words[2].startswith("-") else None
        return [*words[:2], *inner] if inner else None
    elif name in RUNNERS | SHELLS or EXACT_ONLY.fullmatch(name) or EXACT_ONLY.fullmatch(" ".join([name, *words[1:2]])):
        return None
    elif name in WITH_SUBCOMMANDS:
        length = 3 if words[1:2] in (["run"], ["compose"]) or name in ("gh", "aws", "gcloud", "az") else 2
        if any(text.startswith("-") for text in words[1:length]):
            return None
    prefix = list(words[:length])
    return prefix if len(prefix) == length and all(re.fullmatch(r"[\w@:./+-]+", text) for text in prefix) else None
