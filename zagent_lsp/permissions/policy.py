"""The permission policy of one session. Deny comes first, then ask, then the mode and the allow rules."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from zagent_lsp.api.events import Risk
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.scripts import scripts_named
from zagent_lsp.config.settings import Configuration, RuleSetting
from zagent_lsp.permissions.commands import CommandJudge
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.paths import PathJudge
from zagent_lsp.permissions.programs import SystemPrograms
from zagent_lsp.permissions.reads import SessionReadPolicy
from zagent_lsp.permissions.rules import EDIT_VARIANTS, EDITORS, Rule, RuleSet, server_in_name
from zagent_lsp.permissions.survey import Survey
from zagent_lsp.permissions.verdict import ALLOW, PLAN_MODE, Verdict, by_rule, strictest
from zagent_lsp.ports.access import Access, CallsMcp, Edits, Fetches, NoAccess, Reads, Remembers, RunsCommand
from zagent_lsp.ports.mcp import McpNames
from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.mounts import GuardedPaths

logger = logging.getLogger(__name__)


class PermissionPolicy:
    """Decides, for one session, whether a call is allowed, asks or is denied."""

    def __init__(
        self,
        configuration: Configuration,
        *,
        cwd: Path,
        roots: Sequence[Path],
        dirs: AppDirs,
        grants: Grants,
        environ: Mapping[str, str],
        readable: Sequence[Path] = (),
        mcp_names: Callable[[str], McpNames] | None = None,
    ) -> None:
        """`readable` are folders outside the workspace that are free to read: the session's own, and skills."""
        self._cwd, self._roots, self._dirs, self.grants = cwd, [cwd, *roots], dirs, grants
        self.configured_rules = configuration.rules
        self._mcp_names = mcp_names
        self._approved: dict[tuple[RuleSet, tuple[str, ...]], RuleSet] = {}
        by_effect = {
            name: [rule for rule in configuration.rules if rule.effect == name] for name in ("allow", "ask", "deny")
        }
        self._deny, asking = self._rule_set(by_effect["deny"]), self._rule_set(by_effect["ask"])
        fallbacks = self._deny.fallbacks + asking.fallbacks
        self._ask = self._rule_set(by_effect["ask"] + fallbacks) if fallbacks else asking
        self._allowed = by_effect["allow"]
        self._granted: tuple[str, ...] = ()
        self._allow = self._rule_set(self._allowed)
        self._given: dict[tuple[tuple[str, ...], bool], RuleSet] = {}
        conditions = self._rule_set(
            [RuleSetting("ask", h.condition, h.source, cwd, h.line) for h in configuration.hooks if h.condition]
        )
        self.problems = [*self._deny.problems, *asking.problems, *self._allow.problems, *conditions.problems]
        project = project_root(cwd, dirs.home)
        scripts = [path for hook in configuration.hooks for path in scripts_named(project, hook.command_line)]
        system = SystemPrograms(ShellContext(environ, cwd, roots, dirs.home, configuration.settings.shell))
        programs = [*scripts, *system.folders]
        self._paths = PathJudge(
            self._deny, self._ask, cwd=cwd, roots=roots, dirs=dirs, readable=readable, programs=programs
        )
        self._commands = CommandJudge(self._deny, self._ask, self._paths, dirs, system)
        self.reads = SessionReadPolicy(self._paths, self._deny, self._ask, self._allow_rules)
        self._survey = Survey(self._deny, self._paths, dirs, self.reads)

    def is_slow(self, access: Access, mode: Mode) -> bool:
        """Whether `judge` may walk folders or wait for git, and so belongs in a thread."""
        if isinstance(access, RunsCommand):
            return not self._commands.allows_everything(mode)
        return isinstance(access, Edits) and any(map(os.path.isdir, access.paths[:1]))

    def judge(self, tool_name: str, access: Access, mode: Mode, approved: Sequence[str] = ()) -> Verdict:
        """`approved` are allow rules for this call alone, from a skill that is in use."""
        verdict = self._judge(tool_name, access, mode, self._allow_rules_with(approved))
        if isinstance(access, RunsCommand) and access.cwd and verdict.effect == "ask":
            reason = f"{verdict.reason} It starts in {self._paths.show(access.cwd)}."
            verdict = replace(verdict, reason=reason, routine=False)
        # Neither the reason nor a rule's text is logged: both can quote a command line.
        decided_by = ", ".join(verdict.sources) or "no rule"
        logger.debug("%s in %s mode: %s (%s)", tool_name, mode, verdict.effect, decided_by)
        return verdict

    def may_change(self, tool_name: str, access: Access) -> bool:
        """Whether a read-only agent must not make the call. Unlike in plan mode, no allow rule softens that."""
        if isinstance(access, RunsCommand):
            return self._commands.judge(access, "plan", self._rule_set([])).effect == "deny"
        return self._judge(tool_name, access, "plan", self._allow_rules()).effect == "deny"

    def is_read_only(self, access: RunsCommand) -> bool:
        return self._commands.is_read_only(access)

    def writes_nothing(self, access: RunsCommand) -> bool:
        return self._commands.writes_nothing(access)

    def hides(self, tool_name: str) -> bool:
        edits = tool_name in EDITORS and self._deny.whole("Edit")
        return bool(edits or self._deny.whole(tool_name, server_in_name(tool_name)))

    def covers(self, rules: Sequence[str], tool_name: str, access: Access) -> bool:
        """Whether the rules match every part of the call."""
        given = self._given_rules(rules, tighten=False)
        # Edit can create a file, but it can neither move nor delete one.
        has_other_tools = all(given.whole(name) for name in _counts_as(access) if name != "Write")
        if self._names_whole(given, tool_name, access) and (has_other_tools or given.whole(tool_name)):
            return True
        if isinstance(access, RunsCommand):
            return self._commands.covered_by(given, access)
        if isinstance(access, Reads | Edits):
            family = "Read" if isinstance(access, Reads) else "Edit"
            return all(any(given.for_path(family, real_path(path))) for path in access.paths)
        return self._specific(given, tool_name, access) is not None

    def touches(self, rules: Sequence[str], tool_name: str, access: Access) -> bool:
        """Whether the rules match, or may match, some part of the call."""
        if not rules:
            return False
        given = self._given_rules(rules, tighten=True)
        if any(map(given.whole, _counts_as(access))):
            return True
        if self._names_whole(given, tool_name, access) or any(
            setting.text in (tool_name, "*") for setting in given.fallbacks
        ):
            return True
        if isinstance(access, RunsCommand):
            return given.mentions("Bash") and self._commands.touched_by(given, access)
        if isinstance(access, Reads | Edits):
            family = "Read" if isinstance(access, Reads) else "Edit"
            return any(any(given.for_path(family, name)) for path in access.paths for name in (path, real_path(path)))
        return self._specific(given, tool_name, access) is not None

    def names_tool(self, rules: Sequence[str], tool_name: str) -> bool:
        return self._given_rules(rules, tighten=False).mentions(tool_name)

    def names_host(self, host: str) -> bool:
        return any(rule.host.strip("[]") == host.lower() for rule in self._allow_rules().specific("WebFetch"))

    def guarded_paths(self) -> GuardedPaths:
        return self._survey.run()

    def _judge(self, tool_name: str, access: Access, mode: Mode, allow: RuleSet) -> Verdict:
        server = access.server if isinstance(access, CallsMcp) else ""
        names = (tool_name, *_counts_as(access))
        for name in names:
            if rule := self._deny.whole(name, server):
                return by_rule(rule, _as_subject(name, tool_name), "high")
        verdict = self._judge_access(tool_name, access, mode, allow)
        for name in names:
            rule = self._ask.whole(name, server)
            if rule and verdict.effect != "deny" and not (rule.tool == "*" and isinstance(access, NoAccess)):
                risk: Risk = "low" if isinstance(access, Reads | NoAccess) else "high"
                asked = by_rule(rule, _as_subject(name, tool_name), risk)
                # The question still has to say what else is risky about the call.
                return asked if verdict.routine or rule.location in verdict.sources else strictest([asked, verdict])
        return verdict

    def _judge_access(self, tool_name: str, access: Access, mode: Mode, allow: RuleSet) -> Verdict:
        match access:
            case Reads():
                names_only = tool_name == "Glob"
                return strictest(
                    self._paths.read(p, mode, allow, tool=tool_name, contents=not names_only) for p in access.paths
                )
            case Edits():
                named = (self._paths.edit(path, mode, allow, tool=tool_name) for path in access.paths)
                moved = (self._paths.moved_into_view(old, new, mode, allow) for old, new in access.moves)
                return strictest(chain(named, self._paths.edit_below(access.paths, mode), moved))
            case RunsCommand():
                verdict = self._commands.judge(access, mode, allow)
                bare = Verdict("ask", "The sandbox cannot start, so this would run without it.", "high", firm=True)
                return strictest([bare, verdict]) if access.unconfined else verdict
            case _:
                pass
        if rule := self._specific(self._deny, tool_name, access) or self._specific(self._ask, tool_name, access):
            return by_rule(rule, _subject(access) or tool_name, "high")
        changes = isinstance(access, Remembers) or (isinstance(access, CallsMcp) and not access.read_only)
        if mode == "plan" and changes:
            return Verdict("deny", PLAN_MODE)
        if rule := self._names_whole(allow, tool_name, access) or self._specific(allow, tool_name, access):
            return by_rule(rule)
        if mode == "bypassPermissions":
            return ALLOW
        match access:
            case NoAccess() | Remembers(user_scope=False):
                return ALLOW
            case Remembers():
                return Verdict(
                    "ask", "It changes your own memory, which reaches every project.", "high", "Memory(user)"
                )
            case Fetches():
                return Verdict(
                    "ask", f"It contacts {_subject(access)}.", "high", f"WebFetch(domain:{_subject(access)})"
                )
            case CallsMcp():
                return Verdict("ask", f"It calls the MCP server {access.server}.", "high", tool_name)

    def _specific(self, rules: RuleSet, tool_name: str, access: Access) -> Rule | None:
        if isinstance(access, Fetches):
            return next((rule for rule in rules.specific("WebFetch") if rule.matches_host(_subject(access))), None)
        return rules.for_text(tool_name, [_subject(access), *(access.aliases if isinstance(access, NoAccess) else ())])

    def _names_whole(self, rules: RuleSet, tool_name: str, access: Access) -> Rule | None:
        server = access.server if isinstance(access, CallsMcp) else ""
        return rules.whole(tool_name, server) or (rules.whole("Edit") if tool_name in EDIT_VARIANTS else None)

    def _allow_rules(self) -> RuleSet:
        if (granted := self.grants.rules()) != self._granted:
            self._granted, self._allow = granted, self._allow_set(granted)
        return self._allow

    def _allow_rules_with(self, approved: Sequence[str]) -> RuleSet:
        if not approved:
            return self._allow_rules()
        if (key := (self._allow_rules(), tuple(approved))) not in self._approved:
            self._approved[key] = self._allow_set(self._granted, approved)
        return self._approved[key]

    def _allow_set(self, granted: Sequence[str], approved: Sequence[str] = ()) -> RuleSet:
        from_grants = [RuleSetting("allow", text, str(self.grants.path), self._cwd) for text in granted]
        from_skills = [RuleSetting("allow", text, "a skill's allowed-tools", self._cwd) for text in approved]
        return self._rule_set(self._allowed + from_grants + from_skills)

    def _given_rules(self, rules: Sequence[str], *, tighten: bool) -> RuleSet:
        if (key := (tuple(rules), tighten)) not in self._given:
            settings = [RuleSetting("deny" if tighten else "allow", text, "", self._cwd) for text in rules]
            self._given[key] = self._rule_set(settings)
        return self._given[key]

    def _rule_set(self, settings: Sequence[RuleSetting]) -> RuleSet:
        return RuleSet(settings, self._roots, self._dirs.home, self._mcp_names)


def _counts_as(access: Access) -> tuple[str, ...]:
    return access.counts_as if isinstance(access, Edits) else ()


def _as_subject(name: str, tool_name: str) -> str:
    return name if name == tool_name else f"what this call does in the place of {name}"


def _subject(access: Access) -> str:
    match access:
        case Fetches():
            return (urlsplit(access.url).hostname or "").rstrip(".")
        case Remembers():
            return "user" if access.user_scope else "project"
        case NoAccess():
            return access.subject
        case _:
            return ""
