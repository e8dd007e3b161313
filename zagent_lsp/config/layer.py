"""One source of settings while it is read: what it gives, and what is wrong with it, each with its line."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zagent_lsp.config.settings import HookSetting, McpServerSetting, Problem, RuleSetting


@dataclass(slots=True)
class Layer:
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

    def line_of(self, *keys: str) -> int | None:
        """Finds each key after the one before. The parsers keep no positions, and this is near enough."""
        at = found = -1
        for key in keys:
            spellings = (key, json.dumps(key, ensure_ascii=False)[1:-1])
            if hits := [index for each in spellings if (index := self.text.find(each, max(at, 0))) >= 0]:
                at = found = min(hits)
        return self.text.count("\n", 0, found) + 1 if found >= 0 else None

    def complain(self, message: str, *keys: str, minor: bool = False) -> None:
        self.problems.append(Problem(self.source, message, self.line_of(*keys), minor))

    def ask_instead(self, what: str, *keys: str) -> None:
        """Something that may have forbidden a call cannot be read, so every call asks until it is mended."""
        self.rules.append(RuleSetting("ask", "*", self.source, self.base, self.line_of(*keys), what))


def nearest(name: str, known: Iterable[str]) -> str | None:
    spelt = re.sub(r"[-_ ]", "", name[:100]).lower()
    by_spelling = {re.sub(r"[-_]", "", each).lower(): each for each in known}
    return next((by_spelling[each] for each in difflib.get_close_matches(spelt, by_spelling, 1, 0.7)), None)


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> str:
    known = list(known)
    hint = f"Did you mean `{prefix}{near}`?" if (near := nearest(name, known)) else f"Known: {', '.join(known)}."
    return f"unknown {kind} `{prefix}{name[:100]}`. {hint}"
