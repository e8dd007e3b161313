"""Parses a shell command into the simple commands and redirects in it, with tree-sitter-bash.

Only syntax that is listed here is understood. Anything else sets `unclear`, and is still searched for commands, so
that deny rules see them.
"""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from zagent_lsp.base.paths import real_path
from zagent_lsp.base.value import Value
from zagent_lsp.permissions.heredocs import without_bodies
from zagent_lsp.permissions.words import Word, read_word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_COMMAND_CHARACTERS = 10_000
MAX_FOLDERS = 16
SEQUENCES = frozenset(
    "program subshell compound_statement do_group if_statement elif_clause else_clause pipeline "
    "negated_command while_statement command_substitution process_substitution".split()
)
PUNCTUATION = frozenset(
    ["\n", *"; & | |& ( ) { } ! if then elif else fi while until do done $( ` <( >( comment".split()]
)
KEYWORDS = frozenset("coproc if then elif else while until do { !".split())
"""The parser sometimes takes one for a program, and the command after it for arguments."""
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
ODD_SPACING = re.compile(r"[\xa0\u1680\u2000-\u200f\u2028-\u202f\u205f\u3000\ufeff]|\S\\\n")
PLAIN_EXPANSION = re.compile(r"\$(?:[A-Za-z_]\w*|[0-9?#@*$!]|\{[A-Za-z_]\w*\})", re.ASCII)
LOCAL_VARIABLE = re.compile(r"(?!npm_|.*proxy$)[a-z][a-z0-9_]*|[A-Z]")
"""A name that no program or shell takes orders from."""
DASH_BEFORE_REDIRECT = re.compile(rb"(?<=[ \t])-(?=[ \t]*<<|[ \t]+[0-9][<>])")
STDERR_AFTER_HEREDOC = re.compile(rb"""(<<-?[ \t]*['"]?\w+['"]?[ \t]+)2>&1(?=[ \t]*\|)""")
HEREDOC_START = re.compile(r"""<<(?P<dash>-?)[ \t]*(?P<quote>['"]?)(?P<end>\w[\w.-]*)(?P=quote)(?=[ \t]|$)""")
BLANK = rb"(?:[ \t]|\\\n)*"

Folders = frozenset[Path]


class Part(Value):
    """One simple command."""

    assignments: tuple[Word, ...]
    words: tuple[Word, ...]
    folders: Folders
    """Wherever an earlier `cd` may have left it."""


class Redirect(Value):
    target: Word
    writes: bool
    folders: Folders


@dataclass(slots=True)
class Script:
    """The simple commands and redirects of a shell command."""

    parts: list[Part] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    unclear: str = ""
    """Why it is not fully understood."""
    incomplete: bool = False
    """It may run commands that are not among `parts`."""
    heredocs: set[int] = field(default_factory=set)
    """The byte offset of each here-document outside a substitution. Inside one, shells disagree on where it ends."""


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse_script(command: str, folders: Folders, home: Path) -> Script:
    shortened, offsets = without_bodies(command, MAX_COMMAND_CHARACTERS)
    if offsets and not CONTROL_CHARACTER.search(command):
        script = _parse(shortened, folders, home)
        if not script.unclear and script.heredocs.issuperset(offsets):
            return script
    return _parse(command, folders, home)


def _parse(command: str, folders: Folders, home: Path) -> Script:
    from tree_sitter import Parser

    if len(command) > MAX_COMMAND_CHARACTERS:
        return Script(unclear=f"it is longer than {MAX_COMMAND_CHARACTERS:,} characters", incomplete=True)
    source = command.encode(errors="replace")
    # A parser of its own, since several threads may be judging.
    root = Parser(_bash()).parse(_for_the_parser(source)).root_node
    reader = _Reader(source, home)
    if root.has_error or source[: root.start_byte].strip() or source[root.end_byte :].strip():
        reader.mark_incomplete("it does not parse")
    try:
        reader.statement(root, folders)
    except RecursionError:
        reader.mark_incomplete("it is nested too deeply")
    if CONTROL_CHARACTER.search(command) or ODD_SPACING.search(reader.code.decode(errors="replace")):
        reader.mark_incomplete("it holds a control character, an unusual space or a split word")
    return reader.script


def _for_the_parser(source: bytes) -> bytes:
    """The parser drops the `-` of `python3 - <<END`, and fails on `<<END 2>&1 | tail`.

    It gets a letter for the one and spaces for the other. Nothing moves, and words are read from the original.
    """
    return STDERR_AFTER_HEREDOC.sub(rb"\1    ", DASH_BEFORE_REDIRECT.sub(b"x", source))


def _is_in_substitution(node: "Node") -> bool:
    return node.parent is not None and (node.type.endswith("_substitution") or _is_in_substitution(node.parent))


class _Reader:
    """Walks a syntax tree and fills in a `Script`."""

    def __init__(self, source: bytes, home: Path) -> None:
        self.script = Script()
        self.code = bytearray(source)
        """The source, with the bodies of quoted here-documents blanked: they are only data."""
        self._source = source
        self._home = home

    def mark_unclear(self, reason: str) -> None:
        self.script.unclear = self.script.unclear or reason

    def mark_incomplete(self, reason: str) -> None:
        self.mark_unclear(reason)
        self.script.incomplete = True

    def statement(self, node: "Node", folders: Folders) -> tuple[Folders, Folders]:
        """Returns where the shell may be after it succeeds, and where it may be after it at all."""
        match node.type:
            case "command" | "test_command":
                return self._command(node, folders)
            case "list" if node.child_count == 3:
                left, operator, right = node.children
                succeeded, after = self.statement(left, folders)
                last, end = self.statement(right, succeeded if operator.type == "&&" else after)
                return (last if operator.type == "&&" else last | succeeded), after | end
            case "redirected_statement":
                return self._redirected(node, folders)
            case "variable_assignment":
                self._local_variable(node.child_by_field_name("name"))
                self._word(node, folders)
                return folders, folders
            case "for_statement":
                self._local_variable(node.child_by_field_name("variable"))
                for value in node.children_by_field_name("value"):
                    self._word(value, folders)
                body = node.child_by_field_name("body")
                after = self.statement(body, folders)[1] if body else folders
            case kind:
                if kind not in SEQUENCES or (kind == "compound_statement" and self._text(node).startswith("((")):
                    self.mark_unclear(f"`{self._text(node)[:40]}` is not understood")
                self._check_gaps(node, rb"(?:\s|\\\n)*")
                after = folders
                for child in node.children:
                    if child.type == "comment" and self._source[child.start_byte - 1 : child.start_byte].strip():
                        self.mark_incomplete("a `#` may or may not begin a comment")
                    if child.type not in PUNCTUATION:
                        after = self.statement(child, after)[1]
        if after != folders and node.type in ("for_statement", "while_statement"):
            self.mark_unclear("it changes folder in a loop")
        return after, after

    def _command(self, node: "Node", folders: Folders) -> tuple[Folders, Folders]:
        assignments: list[Word] = []
        words: list[Word] = []
        children = self._test_words(node) if node.type == "test_command" else node.children
        self._check_gaps(node, BLANK)
        for before, child in zip([None, *children], children, strict=False):
            if child.type.endswith("_redirect"):
                words += self._redirect(child, folders)
                continue
            if before and before.end_byte == child.start_byte:
                self.mark_incomplete("two words touch")
            (assignments if child.type == "variable_assignment" else words).append(self._word(child, folders))
        self.script.parts.append(Part(tuple(assignments), tuple(words), folders))
        if words and words[0].raw in KEYWORDS:
            self.mark_incomplete(f"`{words[0].raw}` is not understood there")
        if not words or words[0].value != "cd":
            return folders, folders
        target = words[1] if len(words) == 2 else Word("", None)
        if target.value is None or target.pattern or target.value.startswith("-") or len(folders) > MAX_FOLDERS:
            self.mark_unclear("where `cd` goes is not known")
            return folders, folders
        moved = frozenset(Path(os.path.normpath(folder / target.value)) for folder in folders)
        moved |= {real_path(folder / target.value) for folder in folders}
        # In a pipeline or after `||` or `!`, success does not mean that the shell has moved.
        certain = not self._source[: node.start_byte].rstrip().endswith((b"|", b"|&", b"!"))
        return (moved if certain else moved | folders), moved | folders

    def _test_words(self, node: "Node") -> list["Node"]:
        """`[ ... ]` is a command like any other. `[[ ... ]]` can evaluate its operands."""
        if node.type == "test_command" and node.children[0].type != "[":
            self.mark_unclear("`[[ ]]` is not understood")
        if node.type not in ("test_command", "unary_expression", "binary_expression"):
            return [node]
        self._check_gaps(node, BLANK)
        return [leaf for child in node.children for leaf in self._test_words(child)]

    def _redirected(self, node: "Node", folders: Folders) -> tuple[Folders, Folders]:
        body = node.child_by_field_name("body")
        succeeded, after = self.statement(body, folders) if body else (folders, folders)
        last = len(self.script.parts) - 1
        self._check_gaps(node, BLANK)
        for child in node.children:
            # The parser hangs the words that follow a redirect on it. They are the command's.
            if child != body and (stray := self._redirect(child, after)):
                self.mark_unclear("arguments follow a redirect")
                if last >= 0:
                    part = self.script.parts[last]
                    self.script.parts[last] = Part(part.assignments, (*part.words, *stray), part.folders)
        return (succeeded if succeeded == after or node.child_count == 2 else after), after

    def _redirect(self, node: "Node", folders: Folders) -> list[Word]:
        if node.type == "heredoc_redirect":
            self._heredoc(node, folders)
            return []
        self._check_gaps(node, BLANK)
        words = [self._word(child, folders) for child in node.named_children if child.type != "file_descriptor"]
        operator = next((child.type for child in node.children if not child.is_named), "")
        if node.type == "herestring_redirect" or operator in (">&-", "<&-"):
            return words[node.type == "herestring_redirect" :]
        if not words or operator not in (">", ">>", ">|", "&>", "&>>", ">&", "<", "<&"):
            self.mark_unclear(f"the redirect `{self._text(node)[:40]}` is not understood")
        elif operator.endswith("&") and not re.fullmatch(r"[\w./-]+", words[0].raw):
            self.mark_incomplete("the shell expands the word after `>&` twice")
        elif not (operator.endswith("&") and re.fullmatch(r"[0-9]+|-", words[0].raw)):
            self.script.redirects.append(Redirect(words[0], ">" in operator, folders))
        return words[1:]

    def _heredoc(self, node: "Node", folders: Folders) -> None:
        """Understood only in its plain form: one terminator, at the end, and a body in which nothing expands."""
        if not _is_in_substitution(node):
            self.script.heredocs.add(node.start_byte)
        head, _, rest = self._text(node).partition("\n")
        start = HEREDOC_START.match(head)
        lines = [line.lstrip("\t") if start and start["dash"] else line for line in rest.split("\n")]
        ends_once = start and lines[-1] == start["end"] and start["end"] not in lines[:-1] and "<<" not in head[2:]
        # The parser ends it at a line that only begins with the terminator. The shell reads on, and expands.
        ends_line = self._source[node.end_byte : node.end_byte + 1] in (b"", b"\n")
        if not (start and ends_once and ends_line and (start["quote"] or not re.search(r"[$`\\]", rest))):
            self.mark_incomplete("a here-document may run commands")
        # Inside `$( )`, some versions of bash join continued lines before they look for the terminator.
        elif start["end"] not in map(str.strip, rest.replace("\\\n", "").split("\n")[:-1]):
            size = len(rest.encode())
            self.code[node.end_byte - size : node.end_byte] = b" " * size
        for child in node.named_children:
            if child.type.endswith("_redirect"):
                if self._redirect(child, folders):
                    self.mark_unclear("arguments follow a redirect")
            elif child.type == "heredoc_body":
                self._expansions(child, folders)
            elif child.type not in ("heredoc_start", "heredoc_end"):
                if "\n" in self._text(child) or self.statement(child, folders)[1] != folders:
                    self.mark_incomplete("what follows a here-document is not understood")

    def _word(self, node: "Node", folders: Folders) -> Word:
        raw = self._text(node)
        word = read_word(raw, self._home)
        if raw.endswith("}") and self._source[node.end_byte : node.end_byte + 1] in (b"<", b">"):
            # `{name}>file` sets a variable, and evaluates its subscript.
            self.mark_incomplete("a redirect may set a variable")
        rest, at = b"", node.start_byte
        for inner in self._expansions(node, folders):
            rest, at = rest + self._source[at : inner.start_byte] + b"_", inner.end_byte
        # What is left once the understood expansions are taken out has to be plain text.
        if word.value is None:
            plain = (rest + self._source[at : node.end_byte]).decode(errors="replace")
            if read_word(re.sub(r"[{}~\[]", "_", plain), self._home).value is None:
                self.mark_unclear(f"`{raw[:40]}` is not understood")
                self.script.incomplete |= "`" in plain or "(" in plain
        return word

    def _expansions(self, node: "Node", folders: Folders) -> list["Node"]:
        """Reads the commands inside a word. Returns the expansions that are understood."""
        text = self._text(node)
        if node.type in ("command_substitution", "process_substitution"):
            self.statement(node, folders)
            nested = text.startswith("`") and ("\\" in text or text.count("`") != 2)
            if nested:
                self.mark_incomplete("it has backquotes within backquotes")
            return [] if nested or text.startswith("$((") else [node]
        if node.type in ("simple_expansion", "expansion") and PLAIN_EXPANSION.fullmatch(text.lstrip()):
            return [node]
        return [inner for child in node.children for inner in self._expansions(child, folders)]

    def _local_variable(self, name: "Node | None") -> None:
        if name is None or not LOCAL_VARIABLE.fullmatch(self._text(name)):
            self.mark_unclear("it sets a variable that may change what runs")

    def _check_gaps(self, node: "Node", blank: bytes) -> None:
        """The parser skips some text that the shell does not."""
        for before, after in zip(node.children, node.children[1:], strict=False):
            if not re.fullmatch(blank, self._source[before.end_byte : after.start_byte]):
                self.mark_incomplete("it does not parse cleanly")

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")
