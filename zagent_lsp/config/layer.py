"""The parsed content of one settings source, with the problems found in it."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from zagent_lsp.config.settings import HookSetting, McpServerSetting, Problem, RuleSetting


class ClaudeKeys(msgspec.Struct, rename="camel"):
    """The keys of Claude Code's settings that we honour, besides rules and hooks."""

    variables: dict[str, str] = msgspec.field(default_factory=dict, name="env")
    disable_all_hooks: bool | None = None
    disabled_mcpjson_servers: list[str] = []
    enabled_plugins: dict[str, bool] = {}
    plugin_configs: dict[str, dict[str, Any]] = {}
    skill_overrides: dict[str, str] = {}
    claude_md_excludes: list[str] = []


@dataclass(slots=True)
class Layer:
    """One source of settings. The parsers fill it in, and `load` merges it with the others."""

    source: str
    base: Path
    text: str = ""
    values: dict[tuple[str, ...], Any] = field(default_factory=dict)
    """Checked settings, by their path of keys."""
    rules: list[RuleSetting] = field(default_factory=list)
    hooks: list[HookSetting] = field(default_factory=list)
    servers: list[McpServerSetting] = field(default_factory=list)
    scripts: dict[str, str] = field(default_factory=dict)
    """The fingerprints of the project's scripts that its hooks and servers name."""
    problems: list[Problem] = field(default_factory=list)
    claude: ClaudeKeys = field(default_factory=ClaudeKeys)
    switches: dict[str, bool] = field(default_factory=dict)
    """Keys with which a project turns the user's own hooks or plugins on or off."""
    files: list[Path] = field(default_factory=list)
    """Other files that were looked for on its behalf."""

    @property
    def needs_trust(self) -> bool:
        """Whether a layer that is held back has anything in it."""
        return bool(self.values or self.rules or self.hooks or self.servers or self.switches)

    def line_of(self, *keys: str) -> int | None:
        """Finds each key after the one before. The parsers keep no positions, and this is near enough."""
        at = found = -1
        for key in keys:
            spellings = (key, json.dumps(key, ensure_ascii=False)[1:-1])
            if hits := [index for spelling in spellings if (index := self.text.find(spelling, max(at, 0))) >= 0]:
                at = found = min(hits)
        return self.text.count("\n", 0, found) + 1 if found >= 0 else None

    def report(self, message: str, *keys: str, minor: bool = False) -> None:
        self.problems.append(Problem(self.source, message, self.line_of(*keys), minor))

    def fail_closed(self, what: str, *keys: str) -> None:
        """Makes every call ask, because `what` cannot be read and may have held a deny rule or a guard."""
        self.rules.append(RuleSetting("ask", "*", self.source, self.base, self.line_of(*keys), what))


def nearest(name: str, known: Iterable[str]) -> str | None:
    spelt = re.sub(r"[-_ ]", "", name[:100]).lower()
    by_spelling = {re.sub(r"[-_]", "", option).lower(): option for option in known}
    return next((by_spelling[match] for match in difflib.get_close_matches(spelt, by_spelling, 1, 0.7)), None)


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> str:
    known = list(known)
    hint = f"Did you mean `{prefix}{near}`?" if (near := nearest(name, known)) else f"Known: {', '.join(known)}."
    return f"unknown {kind} `{prefix}{name[:100]}`. {hint}"
