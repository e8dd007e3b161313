"""Judges reads and edits. A deny rule may match the link or its target; an allow rule has to match the target."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from zagent_lsp.config.places import Places
from zagent_lsp.messages import Mode
from zagent_lsp.permissions.rules import Rule, RuleSet
from zagent_lsp.permissions.verdict import ALLOW, PLAN_MODE, Verdict, by_rule

SECRET = re.compile(
    r"\.env(\.(?!example$|sample$|template$|dist$).+)?|.+\.env|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|"
    r".*\.(key|p12|pfx|ppk|jks|keystore)|(?!.*(cert|chain|bundle|public|ca\b)).*\.pem|.*(key|private).*\.pem|"
    r"\.netrc|\.pgpass|\.git-credentials",
    re.IGNORECASE | re.DOTALL,
)
PROTECTED = frozenset(".git .zagent .claude .agents .zcode .mcp.json .husky .githooks .envrc .nvim.lua .exrc".split())
EDITOR_SETTINGS = frozenset({".vscode", ".helix"})
MOST_MOVED = 1000


class PathJudge:
    def __init__(
        self,
        deny: RuleSet,
        ask: RuleSet,
        *,
        cwd: Path,
        roots: Sequence[Path],
        places: Places,
        readable: Sequence[Path],
        hook_files: Sequence[Path],
    ) -> None:
        self.cwd = cwd
        self._deny, self._ask = deny, ask
        self.roots = list(dict.fromkeys(real(root) for root in (cwd, *roots)))
        self._readable = [real(folder) for folder in readable]
        self.protected = [real(each) for each in (places.config, places.data, *hook_files)]
        # Where a settings folder is a link, its target is the settings.
        self.protected += (
            real(root / name) for root in self.roots for name in PROTECTED if os.path.islink(root / name)
        )

    def read(self, path: Path, mode: Mode, allow: RuleSet, *, tool: str = "Read", contents: bool = True) -> Verdict:
        target = real(path)
        shown, secret = self.show(target), contents and is_secret(path, target)
        if rule := self.rule_for("Read", path, target):
            return by_rule(rule, f"reading {shown}", "low")
        known = self.inside(target) or any(map(target.is_relative_to, self._readable))
        if mode == "bypassPermissions" or (known and not secret):
            return ALLOW
        rules = list(allow.for_path("Read", target))
        if secret:
            # A rule for a whole folder was not written with its secrets in mind.
            if any(SECRET.fullmatch((each.specifier or "").rpartition("/")[2].replace("*", "x")) for each in rules):
                return ALLOW
            if not any(each.is_exact and each.specifier and each.specifier.endswith(target.name) for each in rules):
                return Verdict("ask", f"{shown} may hold secrets.", "high", self._suggest("Read", target))
        if rules or allow.whole("Read") or allow.whole(tool):
            return ALLOW
        folder = target if os.path.isdir(target) else target.parent
        wide = len(folder.parts) <= 3 or any(root.is_relative_to(folder) for root in self.roots)
        if wide:
            suggestion = None if target == folder else self._suggest("Read", target)
        else:
            suggestion = self._suggest("Read", folder, "/**")
        return Verdict("ask", f"{shown} is outside the workspace.", "high", suggestion)

    def edit(self, path: Path, mode: Mode, allow: RuleSet, *, tool: str = "Edit") -> Verdict:
        target = real(path)
        shown, inside = self.show(target), self.inside(target) and self.inside(real(path.parent))
        rule = self.rule_for("Edit", path, target)
        if rule and rule.setting.effect == "deny":
            return by_rule(rule, f"changing {shown}", "high")
        if mode == "plan":
            return Verdict("deny", PLAN_MODE)
        protected = self._is_protected(target) or self._is_protected(Path(os.path.abspath(path)))
        if rule:
            return by_rule(rule, f"changing {shown}", "medium" if inside and not protected else "high")
        if mode == "bypassPermissions":
            return ALLOW
        if protected:
            reason = f"{shown} decides what runs on this machine: settings, hooks or git's own files."
            return Verdict("ask", reason, "high")
        rules = list(allow.for_path("Edit", target))
        if is_secret(path, target) and not any(each.is_exact for each in rules):
            return Verdict("ask", f"{shown} may hold secrets.", "high", self._suggest("Edit", target))
        if rules or allow.whole("Edit") or allow.whole(tool) or (inside and mode == "acceptEdits"):
            return ALLOW
        if inside:
            return Verdict("ask", f"It changes {shown}.", "medium", self._suggest("Edit", target))
        return Verdict("ask", f"It changes {shown}, outside the workspace.", "high", self._suggest("Edit", target))

    def edit_below(self, folders: Sequence[Path], mode: Mode) -> Iterator[Verdict]:
        """What a move or a deletion of the first folder does to all in it, there and where it lands."""
        if not folders or os.path.islink(source := folders[0]) or not os.path.isdir(source):
            return
        members = (Path(parent, name) for parent, _, names in os.walk(source) for name in names)
        # A larger folder is refused by the tool.
        for member in islice(members, MOST_MOVED):
            for path in (folder / member.relative_to(source) for folder in folders):
                if rule := self.rule_for("Edit", path, path):
                    yield by_rule(rule, f"changing {self.show(path)}", "high")
                elif mode != "bypassPermissions" and (self._is_protected(path) or SECRET.fullmatch(path.name)):
                    yield Verdict("ask", f"It changes {self.show(path)}, which holds settings or secrets.", "high")

    def rule_for(self, family: str, path: Path, target: Path) -> Rule | None:
        """The deny rule, else the ask rule, that covers it. An edit can show a file, so rules for reading count too."""
        names = {Path(os.path.abspath(path)), target}
        for rules in (self._deny, self._ask):
            if rule := rules.whole(family) or (rules is self._deny and rules.whole("Read")):
                return rule
            for each in dict.fromkeys((family, "Read")):
                if rule := next((rule for name in names for rule in rules.for_path(each, name)), None):
                    return rule
        return None

    def inside(self, target: Path) -> bool:
        return any(map(target.is_relative_to, self.roots))

    def show(self, target: Path) -> str:
        return target.relative_to(self.roots[0]).as_posix() if target.is_relative_to(self.roots[0]) else str(target)

    def walk(self, folder: Path, *, skip_hidden: bool = False) -> Iterator[Path]:
        for parent, folders, files in os.walk(folder):
            folders[:] = [each for each in folders if each != ".git" and not (skip_hidden and each.startswith("."))]
            yield from (Path(parent, each) for each in folders + files if not (skip_hidden and each.startswith(".")))

    def _is_protected(self, path: Path) -> bool:
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        parts = [part.lower().rstrip(". ") for part in (path.relative_to(root) if root else path).parts]
        named = not PROTECTED.isdisjoint(parts) or not EDITOR_SETTINGS.isdisjoint(parts[:-1])
        return named or any(map(path.is_relative_to, self.protected))

    def _suggest(self, family: str, target: Path, below: str = "") -> str | None:
        here = target.is_relative_to(self.roots[0])
        text = "/" + (self.show(target) if here else target.as_posix().replace(":", "", target.drive != ""))
        text = re.sub(r"[*?\[\]\\]", r"\\\g<0>", text if here or text.startswith("//") else f"/{text}")
        return (
            None
            if "\n" in text or text != text.strip() or target in (*self.roots, target.parent)
            else f"{family}({text}{below})"
        )


def real(path: Path) -> Path:
    """Also of a path that does not exist, or a link that dangles."""
    return Path(os.path.realpath(path))


def is_secret(path: Path, target: Path) -> bool:
    return any(SECRET.fullmatch(each.name) for each in (path, target)) and not os.path.isdir(target)
