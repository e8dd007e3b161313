"""Fills in a skill's placeholders, and finds the commands and files that its text asks for. It does no I/O."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from zagent_lsp.config.plugins import substitute
from zagent_lsp.context.instruction_files import imported_names
from zagent_lsp.ports.extension import split_arguments
from zagent_lsp.skills.formats import Skill

PLACEHOLDER = re.compile(
    r"""
    (?P<escape> (?<!\\) \\ )?
    \$ (?: ARGUMENTS (?: \[ (?P<index> \d{1,2} ) \] )?
         | (?P<digit> \d ) (?! [\d.,]\d | \d )
         | \{ (?P<variable> [\w.]+ ) \}
         | (?P<name> [a-z][\w-]* ) )
    """,
    re.VERBOSE,
)
SHELL_COMMAND = re.compile(r"^[ \t]*```![ \t]*\n(.*?)\n[ \t]*```|(?<!\S)!`([^`\n]+)`", re.MULTILINE | re.DOTALL)
PATH_RULE = re.compile(r"(Read|Edit|Write|Glob|Grep)\((?=\$\{)")


class Expansion(NamedTuple):
    text: str
    commands: list[str]
    """From !`command` and from a block that opens with ```!."""
    mentions: list[str]
    """From `@path`. Not all of them need be files."""


def expand(skill: Skill, arguments: str, variables: Mapping[str, str]) -> Expansion:
    """Commands are found before arguments are filled in, so that an argument cannot add one."""
    text, has_arguments = _fill(skill.body, skill, arguments, variables)
    commands = [
        _fill((block or line).strip(), skill, arguments, variables)[0]
        for block, line in SHELL_COMMAND.findall(skill.body)
    ]
    # The user's own mentions are attached with their prompt.
    mentions = [name for name in imported_names(text) if f"@{name}" not in arguments]
    if arguments and not has_arguments:
        text += f"\n\nArguments: {arguments}"
    return Expansion(text, list(dict.fromkeys(commands)), list(dict.fromkeys(mentions)))


def expand_rules(rules: Iterable[str], variables: Mapping[str, str]) -> tuple[str, ...]:
    """A folder's name stays text in a rule, and an absolute path starts with two slashes there."""
    escaped = {name: value.replace("*", r"\*") for name, value in variables.items()}
    as_paths = {name: "//" + re.sub(r"^(\w):", r"\1", value).lstrip("/") for name, value in escaped.items()}
    return tuple(substitute(rule, as_paths if PATH_RULE.match(rule) else escaped) for rule in rules)


def _fill(text: str, skill: Skill, arguments: str, variables: Mapping[str, str]) -> tuple[str, bool]:
    """In one pass, so that an argument that looks like a placeholder stays text. Also says if any was used."""
    words = split_arguments(arguments)
    used = False

    def value(found: re.Match[str]) -> str:
        nonlocal used
        escape = found["escape"] or ""
        if found["variable"]:
            return escape + variables[found["variable"]] if found["variable"] in variables else found[0]
        if found["name"] and found["name"] not in skill.argument_names:
            return found[0]
        if escape:
            return found[0].removeprefix(escape)
        if found["digit"] and int(found["digit"]) >= len(words):
            return found[0]
        used = True
        if found["name"]:
            index = skill.argument_names.index(found["name"])
        elif position := found["index"] or found["digit"]:
            index = int(position)
        else:
            return arguments
        return words[index] if index < len(words) else ""

    return PLACEHOLDER.sub(value, text), used
