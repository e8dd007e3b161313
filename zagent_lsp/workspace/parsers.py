"""Finds the syntax errors in a text, with one function for each kind of parser. The text is never run."""

import importlib
import json
import re
import subprocess
import symtable
import warnings
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from zagent_lsp.workspace.diff import common_ends

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Tree

PYTHON_FILE_NAME = "<edited file>"
TYPE_PARAMETERS = r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])*+\]"
NEWER_PYTHON = re.compile(
    rf"""^[ \t]*+(?:
        (?:(?:async[ ]+)?def|class)[ ]+\w+(?P<generic>{TYPE_PARAMETERS})
        | (?P<alias>type[ ]+\w+(?:{TYPE_PARAMETERS})?)(?=[ ]*=)
        | except\*?[ ]+[\w.]+(?P<exceptions>(?:[ ]*,[ ]*[\w.]+)+)(?=[ ]*:)
        | (?P<lazy>lazy[ ]+)(?=import\b|from\b)
    )""",
    re.MULTILINE | re.VERBOSE,
)
"""Statements of Python 3.12 to 3.15. Each group is the part that an older interpreter rejects."""
FORMAT_STRING = re.compile(r"""\b(?:r?[ft]|[ft]r)["']""", re.IGNORECASE)
JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
JSON_COMMENT = re.compile(rf"({JSON_STRING})|//.*|/\*[\s\S]*?(?:\*/|\Z)")
JSON_TRAILING_COMMA = re.compile(rf"({JSON_STRING})|,(?=\s*+[\]}}])")
TYPESCRIPT_GAPS = (
    # A generic call signature that follows a member with no semicolon.
    (r"(?m)^([ \t]*+)(?=<[A-Z](?:[^<>]|<(?:[^<>]|<[^<>]*+>)*+>)*+>\()", r"\1method"),
    (r"""\bimport\((["'])[^"'\n]*\1\)""", "imported"),
    (r"\bexport default (async )?function ?(?=[(<])", r"export default \1function named"),
    (r"\bexport type \*", "export *"),
    (r"(?m)((?:[<,]|^)[ \t]*+)(?:in out|in|out) (?=[A-Z])", r"\1"),
)
"""Valid TypeScript that its grammar rejects, each with a form that it takes and that has as many lines."""
BASH_CHECK = ("/bin/bash", "--norc", "-O", "extglob", "-n")
"""`-n` reads a script and runs none of it."""
BASH_SECONDS = 5


class Problem(NamedTuple):
    """A syntax error. Lines count from 1; a parser that cannot place it exactly gives a range."""

    line: int
    last_line: int
    message: str


def python_errors(text: str) -> list[Problem]:
    """The first error. Syntax that is newer than this interpreter is none."""
    problems = _interpreter_errors(text)
    if problems and (older := NEWER_PYTHON.sub(_as_older_python, text)) != text:
        text, problems = older, _interpreter_errors(older)
    if problems:
        line = "".join(text.split("\n")[problems[0].line - 1 : problems[0].line])
        if "f-string" in problems[0].message or FORMAT_STRING.search(line):
            return _interpreter_errors(_without_format_strings(text))
    return problems


def _interpreter_errors(text: str) -> list[Problem]:
    # Warnings about the text, such as an odd escape, would go to our stderr.
    warnings.filterwarnings("ignore", module=PYTHON_FILE_NAME)
    try:
        # This is quicker than `ast.parse`, which makes an object of every node.
        symtable.symtable(text, PYTHON_FILE_NAME, "exec")
    except SyntaxError as error:
        return [Problem(error.lineno or 1, error.lineno or 1, error.msg)]
    return []


def _as_older_python(found: re.Match[str]) -> str:
    part = found.lastgroup or 0
    kept = found.string[found.start() : found.start(part)]
    return kept + ("alias " if part == "alias" else "") + "\\\n" * found[part].count("\n")


def _without_format_strings(text: str) -> str:
    """Python 3.12 allows more in an f-string, and 3.14 adds t-strings. Well-formed ones become plain strings."""
    source = bytearray(text.encode())
    pending = [Grammar("python").parse(text)]
    # From the end backwards, so that a replacement moves nothing that is still to come.
    while pending:
        node = pending.pop()
        if node.type != "string":
            pending += node.children
        elif not node.has_error and FORMAT_STRING.match(literal := source[node.start_byte : node.end_byte].decode()):
            source[node.start_byte : node.end_byte] = b' """ ' + b"\n" * literal.count("\n") + b'""" '
    return source.decode()


def json_errors(text: str) -> list[Problem]:
    try:
        json.loads(text if text.strip() else "{}", parse_int=str)
    except json.JSONDecodeError as error:
        return [Problem(error.lineno, error.lineno, error.msg.removesuffix(" at"))]
    return []


def without_json_comments(text: str) -> str:
    return JSON_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


def jsonc_errors(text: str) -> list[Problem]:
    """For JSON that may have comments and trailing commas."""
    return json_errors(text) and json_errors(JSON_TRAILING_COMMA.sub(r"\1", without_json_comments(text)))


def toml_errors(text: str) -> list[Problem]:
    # This is the standard library's `tomllib`, compiled, and with TOML 1.1.
    import tomli

    try:
        tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        return [Problem(error.lineno, error.lineno, error.msg)]
    return []


def yaml_errors(text: str) -> list[Problem]:
    """No values are built, so any tag is fine."""
    import yaml

    try:
        for _ in yaml.parse(text, Loader=yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):
            pass
    except yaml.MarkedYAMLError as error:
        last = error.problem_mark.line + 1 if error.problem_mark else 1
        first = error.context_mark.line + 1 if error.context_mark else last
        # In an open quote or bracket the mistake is often near its start. In a block it is where parsing stopped.
        in_block = isinstance(error, yaml.parser.ParserError) and "block" in (error.context or "")
        return [Problem(last if in_block else first, last, error.problem or "invalid syntax")]
    except yaml.YAMLError:
        pass
    return []


class Grammar:
    """A tree-sitter parser. Of each text after the first, it parses only the part that differs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last: tuple[str, Tree] | None = None

    def errors(self, text: str) -> list[Problem]:
        """Every error, in order."""
        problems = _problems(self.parse(text))
        if self._name in ("typescript", "tsx"):
            for pattern, replacement in TYPESCRIPT_GAPS:
                if problems and (rewritten := re.sub(pattern, replacement, text)) != text:
                    if len(remaining := _problems(self.parse(rewritten))) <= len(problems):
                        text, problems = rewritten, remaining
        return problems

    def parse(self, text: str) -> "Node":
        from tree_sitter import Parser

        # Some grammars need the last line to be ended.
        text = text.removesuffix("\n") + "\n"
        parser = Parser(_language(self._name))
        if self._last:
            old, tree = self._last
            start, same_end = common_ends(old, text)
            heads = [head.encode() for head in (old[:start], old[: len(old) - same_end], text[: len(text) - same_end])]
            points = [(head.count(b"\n"), len(head) - head.rfind(b"\n") - 1) for head in heads]
            tree.edit(len(heads[0]), len(heads[1]), len(heads[2]), points[0], points[1], points[2])
            tree = parser.parse(text.encode(), tree)
        else:
            tree = parser.parse(text.encode())
        self._last = text, tree
        return tree.root_node


def shell_errors(grammar: Grammar, text: str) -> list[Problem]:
    """The grammar rejects one real script in ten, so where the system has bash, that has the last word."""
    problems = grammar.errors(text)
    if not problems:
        return []
    try:
        checked = subprocess.run(BASH_CHECK, input=text.encode(), capture_output=True, env={}, timeout=BASH_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return problems
    if checked.returncode == 0:
        return []
    found = re.search(r": line (\d+): (.*)", checked.stderr.decode(errors="replace"))
    return [Problem(int(found[1]), int(found[1]), found[2].removeprefix("syntax error: "))] if found else problems


def _problems(root: "Node") -> list[Problem]:
    """One for each innermost faulty node, since those place an error best."""
    problems = []
    pending = [root] if root.has_error else []
    while pending:
        node = pending.pop()
        if faulty := [child for child in node.children if child.has_error]:
            pending += reversed(faulty)
        else:
            message = f"missing {node.type}" if node.is_missing else "invalid syntax"
            problems.append(Problem(node.start_point[0] + 1, node.end_point[0] + 1, message))
    return problems


@cache
def _language(grammar: str) -> "Language":
    from tree_sitter import Language

    if grammar in ("typescript", "tsx"):
        import tree_sitter_typescript as package

        return Language(package.language_tsx() if grammar == "tsx" else package.language_typescript())
    return Language(importlib.import_module(f"tree_sitter_{grammar}").language())
