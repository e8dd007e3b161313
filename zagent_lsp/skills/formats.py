"""Parses the text of a skill, command or agent file. It does no I/O."""

import re
from pathlib import Path
from typing import Literal

from zagent_lsp.base import frontmatter
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.frontmatter import Document
from zagent_lsp.base.value import Value
from zagent_lsp.config.layer import nearest
from zagent_lsp.config.settings import Problem
from zagent_lsp.permissions.rules import check_rules
from zagent_lsp.ports.extension import AgentType, split_arguments

Kind = Literal["skill", "command", "agent", "both"]

MAX_DESCRIPTION_CHARACTERS = 1024
ALLOWED = ("tools", "allowed-tools", "allowed_tools", "allowedtools")
DISALLOWED = ("disallowed-tools", "disallowedtools", "disallowed_tools")
COMMON_FIELDS = ("name", "description", "license", "compatibility", "metadata", "version", *ALLOWED, *DISALLOWED)
SKILL_FIELDS = ("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable")
AGENT_FIELDS = ("model", "maxturns", "background", "permissionmode", "color")
PLACEHOLDER = re.compile(
    r"\$ARGUMENTS(?:\[(\d{1,2})\])?|\$(\d)(?![\d.,]\d|\d)|\$\{(?:CLAUDE|ZAGENT)_SKILL_DIR\}|\$([a-z][\w-]*)"
)


class Skill(Value):
    """A skill or a slash command, as its file defines it."""

    name: str
    description: str
    body: str
    path: Path
    bundled: bool
    """It has a folder of its own, whose other files belong to it."""
    allowed: tuple[str, ...] | None
    denied: tuple[str, ...]
    argument_hint: str
    argument_names: tuple[str, ...]
    for_model: bool
    for_user: bool


class Parsed(Value):
    skill: Skill | None = None
    agent: AgentType | None = None
    problems: tuple[Problem, ...] = ()


def parse(path: Path, text: str, kind: Kind, default_name: str) -> Parsed:
    def problem(message: str, key: str = "", *, minor: bool = False) -> Problem:
        found = re.search(rf"^ ?{re.escape(key)}\s*:", text, re.MULTILINE | re.IGNORECASE) if key else None
        return Problem(str(path), message, text.count("\n", 0, found.start()) + 1 if found else 1, minor)

    try:
        document = frontmatter.parse(text)
    except UserError as error:
        return Parsed(problems=(problem(f"not loaded: {error}."),))
    first_line = next((line.strip("# ") for line in document.body.split("\n", 20)[:20] if line.strip("# ")), "")
    description = " ".join(f"{document.text('description') or first_line} {document.text('when_to_use')}".split())
    if not description:
        return Parsed(problems=(problem("not loaded: it is empty. Give it a `description` and a body."),))
    written = document.word("name") if kind != "command" else ""
    name = re.sub(r"[^\w:.-]+", "-", written or default_name).strip("-.:")[:64] or "unnamed"
    known = (
        *COMMON_FIELDS,
        *(SKILL_FIELDS if kind != "agent" else ()),
        *(AGENT_FIELDS if kind in ("agent", "both") else ()),
    )
    problems = []
    for key in document.fields:
        if key not in known and (near := nearest(key, known)):
            problems.append(problem(f"unknown field `{key}`. Did you mean `{near}`?", key))
        elif key not in known:
            problems.append(problem(f"the field `{key}` is not supported, and is ignored.", key, minor=True))
        elif key in ALLOWED + DISALLOWED:
            problems += (
                problem(fault.message, key, minor=fault.minor) for fault in check_rules(document.rules(key) or ())
            )
    if not document.text("description") and kind != "command":
        problems.append(problem("it has no `description`, so its first line is used.", minor=True))
    if "!`" in document.body:
        problems.append(problem("!`command` is not run when this loads; the model is shown it as text.", minor=True))
    description = description[:MAX_DESCRIPTION_CHARACTERS]
    skill = _skill(document, name, description, path, bundled=kind == "skill") if kind != "agent" else None
    return Parsed(skill, _agent(document, name, description) if kind in ("agent", "both") else None, tuple(problems))


def _skill(document: Document, name: str, description: str, path: Path, *, bundled: bool) -> Skill:
    return Skill(
        name,
        description,
        document.body or description,
        path,
        bundled,
        document.rules(*ALLOWED),
        document.rules(*DISALLOWED) or (),
        document.text("argument-hint"),
        document.rules("arguments") or (),
        for_model=not document.flag("disable-model-invocation", False),
        for_user=document.flag("user-invocable", True),
    )


def _agent(document: Document, name: str, description: str) -> AgentType:
    """Of `permissionMode`, only `plan` counts: a file can tighten the mode and never loosen it."""
    steps = document.word("maxturns")
    return AgentType(
        name,
        description,
        document.body or description,
        document.rules(*ALLOWED),
        document.rules(*DISALLOWED) or (),
        document.word("model") or None,
        read_only=document.word("permissionmode").lower() == "plan",
        max_steps=int(steps) if steps.isdecimal() and len(steps) < 9 else None,
        background=document.flag("background", False),
    )


def fill(skill: Skill, arguments: str) -> str:
    """In one pass, so that an argument that looks like a placeholder stays text."""
    words = split_arguments(arguments)
    used = False

    def value(found: re.Match[str]) -> str:
        nonlocal used
        if found[0].endswith("_SKILL_DIR}"):
            return str(skill.path.parent)
        if found[3] and found[3] not in skill.argument_names:
            return found[0]
        index = skill.argument_names.index(found[3]) if found[3] else int(found[1] or found[2] or -1)
        if found[2] and index >= len(words):
            return found[0]
        used = True
        return arguments if index < 0 else "".join(words[index : index + 1])

    body = PLACEHOLDER.sub(value, skill.body)
    return body if used or not arguments else f"{body}\n\nArguments: {arguments}"
