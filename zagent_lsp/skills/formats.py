"""Parses the text of a skill, command or agent file. It does no I/O."""

import re
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from zagent_lsp.base import frontmatter
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.frontmatter import Document
from zagent_lsp.base.value import Value
from zagent_lsp.config.layer import nearest
from zagent_lsp.config.settings import Problem, Variables
from zagent_lsp.permissions.rules import check_rules
from zagent_lsp.ports.extension import AgentType

Kind = Literal["skill", "command", "agent", "both"]
Owner = Literal["user", "project", "plugin"]

MAX_DESCRIPTION_CHARACTERS = 1024
APPROVED = ("allowed-tools", "allowed_tools", "allowedtools")
ALLOWED = ("tools", *APPROVED)
DISALLOWED = ("disallowed-tools", "disallowedtools", "disallowed_tools")
COMMON_FIELDS = ("name", "description", "license", "compatibility", "metadata", "version", *ALLOWED, *DISALLOWED)
SKILL_FIELDS = ("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable")
AGENT_FIELDS = ("model", "maxturns", "background", "permissionmode", "color", "skills")


class Skill(Value):
    """A skill or a slash command, as its file defines it."""

    name: str
    description: str
    body: str
    path: Path
    bundled: bool
    """It has a folder of its own, whose other files belong to it."""
    allowed: tuple[str, ...] | None
    """From `tools`: nothing else may be used."""
    denied: tuple[str, ...]
    approved: tuple[str, ...]
    """From `allowed-tools`: these need no prompt, if the skill is trusted."""
    argument_hint: str
    argument_names: tuple[str, ...]
    for_model: bool
    for_user: bool
    aliases: tuple[str, ...] = ()
    """Other names that start it: its folder's, and a plugin's skill without the plugin."""
    is_described: bool = True
    owner: Owner = "project"
    variables: Variables = ()
    """Its plugin's."""

    def folders(self, project: Path) -> dict[str, str]:
        """What `${NAME}` stands for in its text and its rules."""
        named = {"SKILL_DIR": self.path.parent, "PROJECT_DIR": project}
        own = {f"{tool}_{name}": path.as_posix() for name, path in named.items() for tool in ("CLAUDE", "ZAGENT")}
        return dict(self.variables) | own


class Parsed(Value):
    skill: Skill | None = None
    agent: AgentType | None = None
    problems: tuple[Problem, ...] = ()
    preloads: tuple[str, ...] = ()
    """The skills that the agent starts with."""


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
    name = _command_name(written or default_name)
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
    description = description[:MAX_DESCRIPTION_CHARACTERS]
    skill = _skill(document, name, description, path, bundled=kind == "skill") if kind != "agent" else None
    if skill and kind == "skill" and (folder_name := _command_name(default_name)) != name:
        skill = replace(skill, aliases=(folder_name,))
    if skill and kind == "both":
        skill = replace(skill, allowed=document.rules(*ALLOWED), approved=())
    if kind not in ("agent", "both"):
        return Parsed(skill, None, tuple(problems))
    return Parsed(skill, _agent(document, name, description), tuple(problems), document.rules("skills") or ())


def _command_name(text: str) -> str:
    return re.sub(r"[^\w:.-]+", "-", text).strip("-.:")[:64] or "unnamed"


def _skill(document: Document, name: str, description: str, path: Path, *, bundled: bool) -> Skill:
    return Skill(
        name,
        description,
        document.body or description,
        path,
        bundled=bundled,
        allowed=document.rules("tools"),
        denied=document.rules(*DISALLOWED) or (),
        approved=document.rules(*APPROVED) or (),
        argument_hint=document.text("argument-hint"),
        argument_names=document.rules("arguments") or (),
        for_model=not document.flag("disable-model-invocation", False),
        for_user=document.flag("user-invocable", True),
    )


def _split_agent_lists(rules: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """In an agent file, `Agent(a, b)` lists the types that it may start."""

    def split(rule: str) -> list[str]:
        found = re.fullmatch(r"(?:Agent|Task)\((.*)\)", rule)
        return [f"Agent({name.strip()})" for name in found[1].split(",")] if found else [rule]

    return rules and tuple(part for rule in rules for part in split(rule))


def _agent(document: Document, name: str, description: str) -> AgentType:
    """Of `permissionMode`, only `plan` counts: a file can tighten the mode and never loosen it."""
    steps = document.word("maxturns")
    return AgentType(
        name,
        description,
        document.body or description,
        _split_agent_lists(document.rules(*ALLOWED)),
        document.rules(*DISALLOWED) or (),
        document.word("model") or None,
        read_only=document.word("permissionmode").lower() == "plan",
        max_steps=int(steps) if steps.isdecimal() and len(steps) < 9 else None,
        background=document.flag("background", False),
    )
