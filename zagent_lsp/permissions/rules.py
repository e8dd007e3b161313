"""Permission rules, `Tool` or `Tool(specifier)`, and what each matches. A rule that cannot be read never allows."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from zagent_lsp.base.paths import real_path
from zagent_lsp.config.layer import nearest
from zagent_lsp.config.settings import Problem, RuleSetting
from zagent_lsp.permissions.patterns import PathPattern
from zagent_lsp.ports.mcp import McpNames

RULE = re.compile(r"([\w*.-]+)\s*(?:\((.*)\))?", re.DOTALL)
DRIVE = re.compile(r"//+([A-Za-z]):?[/\\]|([A-Za-z]):[/\\]")
READERS = frozenset(["Read", "Glob", "Grep", "Diagnostics", "Navigate"])
EDIT_VARIANTS = frozenset(["MultiEdit", "apply_patch", "Rename", "NotebookEdit"])
"""Other forms of Edit. Whatever names Edit names them too."""
EDITORS = frozenset(["Edit", "Write", "Move", "Delete"]) | EDIT_VARIANTS
PATH_TOOLS = READERS | EDITORS
"""Their specifier is a pattern for paths."""
OTHERS = frozenset(
    "Bash WebFetch Agent Skill Memory TodoWrite Recall ExitPlanMode AskUserQuestion TaskOutput TaskStop "
    "SendMessage McpSearch".split()
)
TOOLS = PATH_TOOLS | OTHERS
OLDER_NAMES = {"Task": "Agent", "LS": "Glob", "BashOutput": "TaskOutput", "KillShell": "TaskStop"}
FOREIGN_TOOLS = frozenset(
    "WebSearch NotebookEdit NotebookRead SlashCommand PowerShell LSP Artifact CronCreate CronDelete "
    "CronList EndConversation EnterPlanMode EnterWorktree ExitWorktree ListAgents ListMcpResourcesTool Monitor "
    "PushNotification ReadMcpResourceTool RemoteTrigger ReportFindings ScheduleWakeup SendUserFile TaskCreate TaskGet "
    "TaskList TaskUpdate ToolSearch WaitForMcpServers Workflow".split()
)
"""Claude Code's tools that we do not have. A rule for one is no mistake."""
FOLDS_CASE = sys.platform != "linux"


class Rule:
    """One parsed permission rule."""

    def __init__(
        self, setting: RuleSetting, tool: str, specifier: str | None, roots: Sequence[Path], home: Path
    ) -> None:
        self.setting, self.tool, self.specifier = setting, tool, specifier
        self._roots, self._home = roots, home
        self._tightens = setting.effect != "allow"
        self._folds_case = self._tightens and FOLDS_CASE
        fragments = re.split(r"[*?/\\]|\[.*\]", specifier or "") if tool in PATH_TOOLS else [""]
        self.fragment = max(
            (fragment for fragment in fragments if fragment not in (".", "..", "~")), key=len, default=""
        ).lower()
        """Text that every matching path holds: a quick way to rule most paths out."""

    def __str__(self) -> str:
        setting = self.setting
        if setting.stands_for:
            problem = f"{setting.stands_for} at {self.location} cannot be read and may forbid this"
            return f"{problem}. Fix it to stop these questions"
        return f"the {setting.effect} rule {setting.text} ({setting.source})"

    @property
    def location(self) -> str:
        return f"{self.setting.source}:{self.setting.line}" if self.setting.line else self.setting.source

    @property
    def is_exact(self) -> bool:
        return self.specifier is not None and not re.search(r"(?<!\\)[*?]", self.specifier)

    def matches_text(self, text: str) -> bool:
        """A command, or the name of a skill or an agent.

        `*` is any text; a last ` *` or `:*` is any arguments or none.
        """
        return self.specifier is None or any(_wildcard_match(pieces, text) for pieces in self._pieces)

    def matches_host(self, host: str) -> bool:
        return self.specifier is None or fnmatchcase(host, self.host)

    @cached_property
    def host(self) -> str:
        return (self.specifier or "").removeprefix("domain:").strip().rstrip(".").lower()

    def matches_path(self, path: str) -> bool:
        """`path` is absolute and has forward slashes. A rule for a folder covers all below it."""
        if self.specifier is None:
            return True
        for base, pattern in self._patterns:
            start = path[: len(base)]
            if start == base or (self._folds_case and start.lower() == base.lower()):
                if pattern.covers(path[len(base) :].split("/"), widely=self._tightens):
                    return True
        return False

    def candidates(self, names: Sequence[str]) -> Iterable[str]:
        """Those names in a folder that the rule may match, given that it does not match the folder."""
        tests = {pattern.last_step() for _, pattern in self._patterns}
        return {name for test in tests for name in filter(test, names)}

    @property
    def text_pattern(self) -> str:
        """The specifier, with a last `:*` spelled as ` *`."""
        return re.sub(r":\*$", " *", (self.specifier or "").strip())

    @cached_property
    def _pieces(self) -> list[list[str]]:
        text = self.text_pattern
        forms = [text, text[:-2]] if text.endswith(" *") else [text]
        return [[piece.replace("\\*", "*") for piece in re.split(r"(?<!\\)\*", form)] for form in forms]

    @cached_property
    def anchors(self) -> list[tuple[Path, str]]:
        """Folders, and the gitignore pattern that holds in each.

        Where a rule could mean two things, a deny means both.
        """
        text, top = (self.specifier or "").strip(), Path(self._roots[0].anchor)
        if drive := DRIVE.match(text) if sys.platform == "win32" else None:
            found = [(Path(f"{drive[1] or drive[2]}:/"), "/" + text[drive.end() :].replace("\\", "/"))]
        elif text.startswith("//"):
            found = [(top, text[1:])]
        elif text.startswith("~/"):
            found = [(self._home, text[1:])]
        elif text.startswith("/"):
            found = [(self.setting.base, text), *([(top, text)] if self._tightens else [])]
        elif text.startswith("../"):
            found = [(self._roots[0], f"/{text}")]
        elif not self._tightens:
            found = [(self._roots[0], text.removeprefix(".") if text.startswith("./") else text)]
        else:
            text = text.removeprefix("./")
            found = [(root, text) for root in {*self._roots, self.setting.base}]
            if "/" not in text.rstrip("/") or text.startswith("**/"):
                found.append((top, text))
        return [anchor for folder, pattern in found for anchor in _descend(folder, pattern, follow=self._tightens)]

    @cached_property
    def _patterns(self) -> list[tuple[str, PathPattern]]:
        return [
            (folder.as_posix().rstrip("/") + "/", PathPattern(pattern, fold_case=self._folds_case))
            for folder, pattern in self.anchors
        ]

    def check(self) -> None:
        """Raises `ValueError`."""
        specifier = self.specifier
        if specifier is None:
            return
        if self.tool == "WebFetch" and not re.fullmatch(r"domain:\s*[\w*.:\[\]-]+\s*", specifier):
            raise ValueError("write it as WebFetch(domain:example.com)")
        if self.tool.startswith("mcp__") or (
            self.tool in OTHERS and self.tool not in ("Bash", "WebFetch", "Agent", "Skill", "Memory")
        ):
            raise ValueError(f"{self.tool} takes nothing in brackets")
        if self.tool in PATH_TOOLS and re.search(r"[\[\\\0]", specifier):
            _ = self._patterns


def _descend(folder: Path, pattern: str, *, follow: bool) -> Iterator[tuple[Path, str]]:
    """Moves a pattern's plain leading folders into its base, so that links among them can be followed."""
    base = folder
    anchored = pattern.startswith("/") or "/" in pattern.rstrip("/")
    while anchored and (step := re.match(r"/?([^*?\[\\/]+)/(?=.)", pattern)):
        folder, pattern = folder.parent if step[1] == ".." else folder / step[1], pattern[step.end() - 1 :]
    # An allow rule follows only the links of its own base: one that a repository brings must not carry it elsewhere.
    if follow:
        real = real_path(folder)
    else:
        real = Path(os.path.realpath(base), folder.relative_to(base)) if folder.is_relative_to(base) else folder
    yield from ((name, pattern) for name in {folder, real})


def _wildcard_match(pieces: Sequence[str], text: str) -> bool:
    """In linear time, which a regex with many stars is not."""
    if len(pieces) == 1:
        return text == pieces[0]
    at, end = len(pieces[0]), len(text) - len(pieces[-1])
    if at > end or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
        return False
    for piece in pieces[1:-1]:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


class RuleSet:
    """The rules of one effect, indexed so that a decision looks at few of them."""

    def __init__(
        self,
        settings: Iterable[RuleSetting],
        roots: Sequence[Path],
        home: Path,
        mcp_names: Callable[[str], McpNames] | None = None,
    ) -> None:
        """The first of `roots` is the session's folder."""
        self._mcp_names = mcp_names
        self.problems: list[Problem] = []
        self.fallbacks: list[RuleSetting] = []
        """Ask rules that stand in for deny and ask rules that cannot be read."""
        self.paths: dict[str, list[Rule]] = {"Read": [], "Edit": []}
        self._bare: dict[str, Rule] = {}
        self._starred: list[Rule] = []
        self._specific: dict[tuple[str, str], list[Rule]] = defaultdict(list)
        self._tools: set[str] = set()
        for setting in settings:
            self._add(setting, roots, home)

    def whole(self, tool_name: str, server: str = "") -> Rule | None:
        """The rule that names the tool with nothing in brackets."""
        tools, servers = [tool_name], [f"mcp__{server}"] if server else []
        if server and self._mcp_names:
            plain = self._mcp_names(tool_name)
            tools += plain.tool
            servers += plain.server
        for name in (*tools, *servers):
            if name in self._bare:
                return self._bare[name]
        return next((rule for rule in self._starred for name in tools if fnmatchcase(name, rule.tool)), None)

    def mentions(self, tool_name: str) -> bool:
        """Whether some call of the tool could match."""
        family = "Read" if tool_name in READERS else "Edit" if tool_name in EDITORS else ""
        by_family = bool(self.paths.get(family)) or (tool_name in EDIT_VARIANTS and "Edit" in self._bare)
        return tool_name in self._tools or by_family or self.whole(tool_name, server_in_name(tool_name)) is not None

    def specific(self, tool_name: str, text: str = "") -> list[Rule]:
        """The rules with a specifier that could match `text`."""
        first = text.partition(" ")[0]
        return self._specific.get((tool_name, ""), []) + (self._specific.get((tool_name, first), []) if first else [])

    def for_text(self, tool_name: str, texts: Iterable[str]) -> Rule | None:
        return next(
            (rule for text in texts for rule in self.specific(tool_name, text) if rule.matches_text(text)), None
        )

    def for_path(self, family: str, path: Path) -> Iterator[Rule]:
        text = path.as_posix()
        lowered = text.lower()
        return (rule for rule in self.paths[family] if rule.fragment in lowered and rule.matches_path(text))

    def _add(self, setting: RuleSetting, roots: Sequence[Path], home: Path) -> None:
        found = RULE.fullmatch(setting.text)
        name = found[1] if found else re.split(r"[^\w-]", setting.text)[0]
        tool = OLDER_NAMES.get(name, name)
        known = tool in TOOLS or tool.startswith("mcp__") or tool == "*"
        try:
            if tool in FOREIGN_TOOLS:
                self.problems.append(
                    Problem(setting.source, f"there is no {tool} tool here.", setting.line, minor=True)
                )
                return
            if not known:
                near = nearest(tool, TOOLS)
                tool = near or ("" if found else "*")
                raise ValueError(f"there is no tool `{name}`" + (f"; did you mean {near}?" if near else ""))
            if found is None or (found[2] is not None and not found[2].strip()):
                raise ValueError("write it as Tool or Tool(specifier)")
            specifier = found[2]
            if specifier and specifier.strip() == "*" and tool not in PATH_TOOLS:
                specifier = None
            rule = Rule(setting, tool, specifier, roots, home)
            rule.check()
        except ValueError as error:
            message = f"the rule `{setting.text[:200]}` cannot be read: {str(error).rstrip('.')}"
            ending = "" if message.endswith("?") else "."
            self.problems.append(Problem(setting.source, message + ending, setting.line))
            if setting.effect != "allow" and tool:
                what = f"the rule `{setting.text[:200]}`"
                self.fallbacks.append(RuleSetting("ask", tool, setting.source, setting.base, setting.line, what))
            return
        self._index(rule)

    def _index(self, rule: Rule) -> None:
        self._tools.add(rule.tool)
        if rule.specifier is None:
            if "*" in rule.tool:
                self._starred.append(rule)
            self._bare.setdefault(rule.tool, rule)
        elif rule.tool in PATH_TOOLS:
            self.paths["Read" if rule.tool in READERS else "Edit"].append(rule)
        else:
            first = rule.text_pattern.partition(" ")[0]
            self._specific[rule.tool, first if rule.tool == "Bash" and "*" not in first else ""].append(rule)


def server_in_name(tool_name: str) -> str:
    """The SERVER of `mcp__SERVER__TOOL`, and "" for a built-in tool."""
    return tool_name.split("__")[1] if tool_name.startswith("mcp__") else ""


def check_rules(texts: Iterable[str]) -> list[Problem]:
    """What is wrong with rules that stand outside the settings, such as a skill's `tools`."""
    nowhere = Path("/")
    return RuleSet([RuleSetting("allow", text, "", nowhere) for text in texts], [nowhere], nowhere).problems
