"""Finds the syntax errors that an edit introduced. Errors that the file already had are left out."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from zagent_lsp.workspace import parsers
from zagent_lsp.workspace.diff import Hunk, changed_lines, common_ends
from zagent_lsp.workspace.parsers import Problem

MAX_CHECKED_CHARACTERS = 500_000
"""The parsers hold the interpreter's lock, so a longer text would stall the event loop even from a thread."""
MAX_REPORTED_ERRORS = 3
MAX_QUOTED_CHARACTERS = 160
MAX_SKIPPED_LINES = 4

SUFFIXES = {
    "python": ".py .pyi .pyw",
    "json": ".json .jsonc .code-workspace .webmanifest",
    "toml": ".toml",
    "yaml": ".yaml .yml",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "bash": ".sh .bash",
}
LANGUAGES = {suffix: language for language, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
SHEBANG = re.compile(r"#!.*?\b(?:(?P<python>python[\d.]*)|(?P<bash>(?:ba|da)?sh)|(?P<javascript>node))(?!\S)")
OTHER_DIALECTS = {
    "javascript": re.compile(r"@flow\b"),
    "typescript": re.compile(r"\A<(?:\?xml|!DOCTYPE)"),
    "bash": re.compile(r"\A#!.*\b(?:zsh|ksh|fish|t?csh)\b"),
}
"""Signs, near the top of a file, that it is not in the language that its suffix suggests."""
JSONC_FILES = re.compile(
    r"(?:\.jsonc|\.code-workspace|/(?:\.vscode|\.zed|\.devcontainer)/.*|/\.[^/]*rc\.json"
    r"|/\.?(?:[tj]sconfig|devcontainer|deno|turbo|biome|pyrightconfig|tslint|typedoc|appsettings)[^/]*)\Z"
)
TEMPLATE_STATEMENT = re.compile(r"^[ \t]*(?:\{\{|\{#|<%)|\{%", re.MULTILINE)
TEMPLATE_VALUE = re.compile(r"\{\{[^{}\n]*\}\}|<%=[^%\n]*%>")
DECLARATION = re.compile(r"\n\n(?=(?:def|class|function|export|func|fn|pub|impl) |\w+\(\) \{)")
"""The blank line before a declaration at the top level of a source file."""
LONG_QUOTE = re.compile(r"\"\"\"|'''|`|/\*|\*/|\"#|<<")
"""What may start or end a string or comment of many lines, in which a declaration is only text."""

Parser = Callable[[str], list[Problem]]


class NewError(NamedTuple):
    line: int
    message: str


def language_of(path: PurePath, text: str) -> str | None:
    language = LANGUAGES.get(path.suffix.lower())
    if not path.suffix and (shebang := SHEBANG.match(text[:200])):
        language = shebang.lastgroup
    dialect = OTHER_DIALECTS.get(language or "")
    return None if dialect and dialect.search(text[:2000]) else language


def introduced_errors(path: PurePath, before: str | None, after: str) -> list[NewError]:
    """`before` is None for a new file. Both texts have LF line ends."""
    language = language_of(path, after)
    if language is None or max(len(after), len(before or "")) > MAX_CHECKED_CHARACTERS:
        return []
    old, new = (text.removeprefix("\ufeff").encode(errors="replace").decode() for text in (before or "", after))
    grammar = parsers.Grammar(language)
    try:
        parse = _exact_parser(language, grammar, path, old or new)
        if parse and language in ("toml", "yaml"):
            return _compare(parse, partial(_skipping_bad_lines, parse), old, new)
        if (errors := _compare_nearby(parse or grammar.errors, old, new)) is not None:
            return errors
        return _compare(parse or grammar.errors, grammar.errors if parse else None, old, new)
    except (RecursionError, MemoryError, ValueError):
        # The text is nested too deeply for the parser, or holds a NUL.
        return []


def report(path: PurePath, before: str | None, after: str, *, quote: bool) -> str:
    """The new errors in words for the model, or "". Without `quote`, it holds nothing of the file's text."""
    errors = introduced_errors(path, before, after)[:MAX_REPORTED_ERRORS]
    if not errors:
        return ""
    lines = after.split("\n")
    described = ["The edit introduced a syntax error:" if len(errors) == 1 else "The edit introduced syntax errors:"]
    for line, message in errors:
        source = lines[line - 1].strip()[:MAX_QUOTED_CHARACTERS]
        described.append(f"line {line}: {message}\n    {source}".rstrip() if quote else f"line {line}")
    return "\n".join(described)


def _exact_parser(language: str, grammar: parsers.Grammar, path: PurePath, sample: str) -> Parser | None:
    """The language's usual parser, if we have it. It has better messages than a grammar, but stops at one error."""
    match language:
        case "python":
            return parsers.python_errors
        case "bash":
            return partial(parsers.shell_errors, grammar)
        case "toml":
            return partial(_unless_template, parsers.toml_errors)
        case "yaml":
            return partial(_unless_template, parsers.yaml_errors)
        case "json":
            lenient = _allows_comments(path, sample)
            return partial(_unless_template, parsers.jsonc_errors if lenient else parsers.json_errors)
        case _:
            return None


def _allows_comments(path: PurePath, sample: str) -> bool:
    if JSONC_FILES.search("/" + path.as_posix()):
        return True
    if path.name == "package.json" or not parsers.json_errors(sample):
        return False
    return parsers.without_json_comments(sample) != sample


def _unless_template(parse: Parser, text: str) -> list[Problem]:
    """A Helm, Jinja or ERB template need not parse until it is filled in."""
    problems = parse(text)
    if not problems or TEMPLATE_STATEMENT.search(text):
        return []
    filled = TEMPLATE_VALUE.sub("0", text)
    return problems if filled == text else parse(filled)


def _skipping_bad_lines(parse: Parser, text: str) -> list[Problem]:
    """The first few errors, in a format whose lines mostly stand alone."""
    lines = text.split("\n")
    problems: list[Problem] = []
    while len(problems) < MAX_SKIPPED_LINES and (found := parse("\n".join(lines))) and found[0] not in problems:
        problems.append(found[0])
        lines[min(found[0].line, len(lines)) - 1] = ""
    return problems


def _compare_nearby(parse: Parser, before: str, after: str) -> list[NewError] | None:
    """Checks only the declarations around the edit, which is far quicker. None if they do not settle it."""
    same_start, same_end = common_ends(before, after)
    start = max((found.end() for found in DECLARATION.finditer(before, 0, same_start)), default=0)
    following = DECLARATION.search(before, len(before) - same_end)
    end = following.end() if following else len(before)
    old, new = before[start:end], after[start : end + len(after) - len(before)]
    if 2 * len(old) >= len(before) or LONG_QUOTE.findall(old) != LONG_QUOTE.findall(new) or parse(old):
        return None
    errors = _compare(parse, None, old, new)
    # Only the whole text can tell that these lines are not inside a string.
    if not errors or not parse(after):
        return []
    lines_above = before.count("\n", 0, start)
    return [NewError(line + lines_above, message) for line, message in errors]


def _compare(parse: Parser, parse_past_errors: Parser | None, before: str, after: str) -> list[NewError]:
    problems = parse(after)
    if not problems:
        return []
    changes = changed_lines(before, after)
    if old_problems := parse(before):
        problems = _new_problems(old_problems, problems, changes)
        if not problems and parse_past_errors:
            problems = _new_problems(parse_past_errors(before), parse_past_errors(after), changes)
    last_line = after.rstrip("\n").count("\n") + 1
    messages = {min(_changed_line(found, changes) or found.line, last_line): found.message for found in problems}
    return [NewError(line, message) for line, message in sorted(messages.items())]


def _new_problems(old: Sequence[Problem], new: Sequence[Problem], changes: Sequence[Hunk]) -> list[Problem]:
    """Fixing one error can uncover another, so one far from the edit is new only if there are more than before."""
    known: set[int] = set()
    for problem in old:
        known.update(range(_moved(problem.line, changes)[0], _moved(problem.last_line, changes)[1] + 1))
    return [
        problem
        for problem in new
        if known.isdisjoint(range(problem.line, problem.last_line + 1))
        and (len(new) > len(old) or _changed_line(problem, changes))
    ]


def _moved(line: int, changes: Sequence[Hunk]) -> tuple[int, int]:
    """The first and last line where an old line may be now."""
    shift = 0
    for hunk in changes:
        if line <= hunk.start:
            break
        if line <= hunk.end:
            return hunk.new_start + 1, max(hunk.new_start + 1, hunk.new_end)
        shift = hunk.new_end - hunk.end
    return line + shift, line + shift


def _changed_line(problem: Problem, changes: Sequence[Hunk]) -> int | None:
    """The first line of the problem's range that the edit touched."""
    for hunk in changes:
        if hunk.new_start < problem.last_line and problem.line <= max(hunk.new_start + 1, hunk.new_end):
            return max(problem.line, hunk.new_start + 1)
    return None
