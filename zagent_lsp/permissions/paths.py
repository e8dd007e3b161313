"""Judges reads and edits. A deny rule may match the link or its target; an allow rule has to match the target."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from zagent_lsp.base.messages import Mode
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.settings import RuleSetting
from zagent_lsp.permissions.rules import Rule, RuleSet
from zagent_lsp.permissions.sensitive import (
    AUTORUN_NAMES,
    HOME_AUTORUN,
    SECRET_BY_PLACE,
    is_autorun,
    is_credential,
    is_git_config_with_token,
    possible_credentials,
)
from zagent_lsp.permissions.verdict import ALLOW, PLAN_MODE, Verdict, by_rule
from zagent_lsp.ports.reads import Visibility
from zagent_lsp.process.output import OUTPUT_FOLDER, RESULTS_FOLDER
from zagent_lsp.process.repository import find_repository

MAX_MOVED_PATHS = 1000
RESULT_FOLDERS = (OUTPUT_FOLDER, RESULTS_FOLDER)
"""Where a session's folder keeps the whole of a result that was cut for the model."""


class PathJudge:
    """Gives the verdict for reading or changing one path."""

    def __init__(
        self,
        deny: RuleSet,
        ask: RuleSet,
        *,
        cwd: Path,
        roots: Sequence[Path],
        dirs: AppDirs,
        readable: Sequence[Path],
        programs: Sequence[Path],
    ) -> None:
        """`programs` are files and folders whose contents run unasked: hooks' scripts, and the system's PATH."""
        self.cwd = cwd
        self._deny, self._ask = deny, ask
        self.roots = list(dict.fromkeys(real_path(root) for root in (cwd, *roots)))
        self._free_to_read = as_prefixes([*self.roots, *map(real_path, readable)])
        self._sessions = as_prefixes([real_path(dirs.data / "sessions")])
        self._tokens = as_prefixes([real_path(dirs.credentials)])
        built_in = RuleSetting("deny", "for the tokens of MCP servers", "built in", cwd)
        self._token_rule = Rule(built_in, "Read", None, self.roots, dirs.home)
        self._rule_fragments = [rule.fragment for rules in (deny, ask) for rule in rules.paths["Read"]]
        if deny.whole("Read") or ask.whole("Read"):
            self._rule_fragments.append("")
        self._dirs, self._programs = dirs, programs
        self._own_folders = (real_path(dirs.config), real_path(dirs.data))

    def protected(self) -> frozenset[Path]:
        """What decides what runs although its name does not say so, such as the folder in git's `core.hooksPath`."""
        repositories = filter(None, map(find_repository, self.roots))
        return self._always_protected.union(*(repository.files_that_git_runs() for repository in repositories))

    @cached_property
    def _always_protected(self) -> frozenset[Path]:
        dirs = self._dirs
        paths = [dirs.config, dirs.data, *self._programs, *(dirs.home / name for name in HOME_AUTORUN)]
        # Where `.claude` or `.bashrc` is a link, its target is the settings.
        named = (os.path.join(folder, name) for folder in (*self.roots, dirs.home) for name in AUTORUN_NAMES)
        paths += map(Path, filter(os.path.islink, named))
        return frozenset(map(real_path, paths))

    def classify(
        self,
        path: Path,
        target: Path,
        allow: RuleSet,
        *,
        tool: str = "Read",
        contents: bool = True,
        in_workspace: bool = False,
        waived: Collection[Rule] = (),
    ) -> tuple[Visibility, Rule | None]:
        """Decides every read, by a call or by any other route, and gives the rule that decided it.

        `in_workspace` has the path count as inside, and the ask rules in `waived` have been answered.
        """
        if rule := self.rule_for("Read", path, target, waived):
            return Visibility.DENIED if rule.setting.effect == "deny" else Visibility.ASK_RULE, rule
        if contents and self.is_secret(path, target):
            rule = next((rule for rule in allow.for_path("Read", target) if _names_secret(rule, target)), None)
            return Visibility.OPEN if rule else Visibility.SECRET, rule
        if in_workspace or is_below(target, self._free_to_read):
            return Visibility.OPEN, None
        rule = next(allow.for_path("Read", target), None) or allow.whole("Read") or allow.whole(tool)
        return Visibility.OPEN if rule else Visibility.OUTSIDE, rule

    def is_plainly_open(self, target: str) -> bool:
        """A shortcut for the many real paths of a search. False only means that `classify` has to decide."""
        normal, (folder, name) = os.path.normcase(target), os.path.split(target)
        if not normal.startswith(self._free_to_read) or normal.startswith(self._sessions + self._tokens):
            return False
        if name in SECRET_BY_PLACE or possible_credentials(folder.replace(os.sep, "/"), [name]):
            return False
        lowered = target.lower()
        return not any(fragment in lowered for fragment in self._rule_fragments)

    def is_secret(self, path: Path, target: Path) -> bool:
        """Whether the file may hold credentials. Our logs and undo snapshots hold copies of any file's text."""
        is_stored_copy = is_below(target, self._sessions) and target.parent.name not in RESULT_FOLDERS
        is_known = is_credential(target) or (path != target and is_credential(path)) or is_git_config_with_token(target)
        return (is_stored_copy or is_known) and not os.path.isdir(target)

    def read(self, path: Path, mode: Mode, allow: RuleSet, *, tool: str = "Read", contents: bool = True) -> Verdict:
        target = real_path(path)
        shown = self.show(target)
        visibility, rule = self.classify(path, target, allow, tool=tool, contents=contents)
        if rule:
            # The model is given the reason of a denial, which must not name the target of a link.
            named = self.show(Path(os.path.abspath(path))) if visibility is Visibility.DENIED else shown
            return by_rule(rule, f"reading {named}", "low")
        if visibility.shows_text or mode == "bypassPermissions":
            return ALLOW
        if visibility is Visibility.SECRET:
            return Verdict("ask", f"{shown} may hold secrets.", "high", self._suggest("Read", target))
        folder = target if os.path.isdir(target) else target.parent
        wide = len(folder.parts) <= 3 or any(root.is_relative_to(folder) for root in self.roots)
        if wide:
            suggestion = None if target == folder else self._suggest("Read", target)
        else:
            suggestion = self._suggest("Read", folder, "/**")
        return Verdict("ask", f"{shown} is outside the workspace.", "high", suggestion)

    def edit(self, path: Path, mode: Mode, allow: RuleSet, *, tool: str = "Edit") -> Verdict:
        target = real_path(path)
        shown, inside = self.show(target), self.inside(target) and self.inside(real_path(path.parent))
        rule = self.rule_for("Edit", path, target)
        if rule and rule.setting.effect == "deny":
            return by_rule(rule, f"changing {self.show(Path(os.path.abspath(path)))}", "high")
        if mode == "plan":
            return Verdict("deny", PLAN_MODE)
        others = self.protected()
        protected = any(self._is_protected(name, others) for name in {target, Path(os.path.abspath(path))})
        if rule:
            return by_rule(rule, f"changing {shown}", "medium" if inside and not protected else "high")
        if mode == "bypassPermissions":
            return ALLOW
        if protected:
            reason = f"{shown} decides what runs on this machine: settings, start-up files, hooks or git's own files."
            return Verdict("ask", reason, "high")
        rules = list(allow.for_path("Edit", target))
        if self.is_secret(path, target) and not any(rule.is_exact for rule in rules):
            return Verdict("ask", f"{shown} may hold secrets.", "high", self._suggest("Edit", target))
        if rule := next(iter(rules), None) or allow.whole("Edit") or allow.whole(tool):
            return by_rule(rule)
        if inside and mode == "acceptEdits":
            return ALLOW
        if inside:
            return Verdict("ask", f"It changes {shown}.", "medium", self._suggest("Edit", target), routine=True)
        return Verdict("ask", f"It changes {shown}, outside the workspace.", "high", self._suggest("Edit", target))

    def edit_below(self, folders: Sequence[Path], mode: Mode) -> Iterator[Verdict]:
        """What a move or a deletion of the first folder does to all in it, there and where it lands."""
        if not folders or os.path.islink(source := folders[0]) or not os.path.isdir(source):
            return
        members = (Path(parent, name) for parent, _, names in os.walk(source) for name in names)
        protected = self.protected()
        # A larger folder is refused by the tool.
        for member in islice(members, MAX_MOVED_PATHS):
            for folder in folders:
                path = folder / member.relative_to(source)
                if rule := self.rule_for("Edit", path, path):
                    is_denied = rule.setting.effect == "deny"
                    what = f"a file in {self.show(folder)}" if is_denied else self.show(path)
                    yield by_rule(rule, f"changing {what}", "high")
                elif mode != "bypassPermissions" and (self._is_protected(path, protected) or is_credential(path)):
                    yield Verdict("ask", f"It changes {self.show(path)}, which holds settings or secrets.", "high")

    def moved_into_view(self, source: Path, destination: Path, mode: Mode, allow: RuleSet) -> Verdict:
        """Permission to move a file is not permission to read it under its new name."""
        if os.path.islink(source):
            return ALLOW
        before, after = (self.classify(path, real_path(path), allow)[0] for path in (source, destination))
        if before.shows_text or not after.shows_text:
            return ALLOW
        if mode == "bypassPermissions" and before is not Visibility.ASK_RULE:
            return ALLOW
        reason = f"The model can then read what is in {self.show(real_path(source))}, without a question."
        return Verdict("ask", reason, "high")

    def rule_for(self, family: str, path: Path, target: Path, waived: Collection[Rule] = ()) -> Rule | None:
        """The deny rule, else the ask rule, that covers it. An edit can show a file, so rules for reading count too."""
        if is_below(target, self._tokens):
            return self._token_rule
        for rules in (self._deny, self._ask):
            whole = rules.whole(family) or (rules.whole("Read") if rules is self._deny else None)
            if whole and whole not in waived:
                return whole
            for kind in dict.fromkeys((family, "Read")):
                names = {Path(os.path.abspath(path)), target} if rules.paths[kind] else ()
                matching = (rule for name in names for rule in rules.for_path(kind, name))
                if rule := next((rule for rule in matching if rule not in waived), None):
                    return rule
        return None

    def inside(self, target: Path) -> bool:
        return any(map(target.is_relative_to, self.roots))

    def show(self, target: Path) -> str:
        return target.relative_to(self.roots[0]).as_posix() if target.is_relative_to(self.roots[0]) else str(target)

    def _is_protected(self, path: Path, protected: frozenset[Path]) -> bool:
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        if is_autorun((path.relative_to(root) if root else path).parts):
            return True
        # A workspace that was opened inside such a folder is there to be edited.
        inner = takewhile(lambda folder: folder != root, (path, *path.parents))
        return not protected.isdisjoint(inner) or any(map(path.is_relative_to, self._own_folders))

    def _suggest(self, family: str, target: Path, below: str = "") -> str | None:
        here = target.is_relative_to(self.roots[0])
        text = "/" + (self.show(target) if here else target.as_posix().replace(":", "", target.drive != ""))
        text = re.sub(r"[*?\[\]\\]", r"\\\g<0>", text if here or text.startswith("//") else f"/{text}")
        return (
            None
            if "\n" in text or text != text.strip() or target in (*self.roots, target.parent)
            else f"{family}({text}{below})"
        )


def as_prefixes(paths: Iterable[Path]) -> tuple[str, ...]:
    """For `str.startswith`, which is many times faster than `Path.is_relative_to`."""
    return tuple(os.path.normcase(os.path.join(path, "")) for path in paths)


def is_below(path: Path, prefixes: tuple[str, ...]) -> bool:
    return os.path.normcase(os.path.join(path, "")).startswith(prefixes)


def _names_secret(rule: Rule, target: Path) -> bool:
    """An allow rule for a whole folder was not written with its secrets in mind."""
    specifier = rule.specifier or ""
    return is_credential(Path("/", specifier.replace("*", "x"))) or (rule.is_exact and specifier.endswith(target.name))
