"""Judges a shell command part by part. Every part has to be allowed, and what is not understood asks."""

import glob
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from zagent_lsp.messages import Mode
from zagent_lsp.permissions.paths import SECRET, PathJudge, real
from zagent_lsp.permissions.read_only import PROGRAMS, Reading, reading_of
from zagent_lsp.permissions.rules import RuleSet
from zagent_lsp.permissions.script import Folders, Part, Redirect, Script, parse_script
from zagent_lsp.permissions.verdict import ALLOW, PLAN_MODE, Verdict, by_rule, strictest
from zagent_lsp.permissions.words import Word
from zagent_lsp.permissions.wrappers import disguises, inner_scripts, spellings, suggest, unwrap
from zagent_lsp.process.environment import project_programs
from zagent_lsp.process.git import runs_programs

MOST_MATCHES = 300
MOST_WALKED = 5000
DEEPEST_SHELL = 4
STREAMS = frozenset({"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"})


class CommandJudge:
    def __init__(self, deny: RuleSet, ask: RuleSet, paths: PathJudge, home: Path) -> None:
        self._deny, self._ask, self._paths, self._home = deny, ask, paths, home
        self._names_commands = deny.mentions("Bash") or ask.mentions("Bash")
        self._hides_files = bool(deny.paths["Read"] or ask.paths["Read"])
        self._guards_files = self._hides_files or bool(deny.paths["Edit"] or ask.paths["Edit"])

    def parse(self, command: str) -> Script:
        return parse_script(command, frozenset({self._paths.cwd}), self._home)

    def judge(self, command: str, mode: Mode, allow: RuleSet, *, sandboxed: bool) -> Verdict:
        free = mode == "bypassPermissions" or (mode != "plan" and (sandboxed or allow.whole("Bash") is not None))
        if mode == "bypassPermissions" and not (self._names_commands or self._guards_files):
            return ALLOW
        script = self.parse(command)
        verdicts = list(self._by_rules(command, script, 0))
        if free:
            if mode != "bypassPermissions":
                verdicts += self._secrets_named(script, mode, allow)
            return strictest(verdicts)
        if script.unclear:
            exact = next(
                (rule for rule in allow.specific("Bash", command) if rule.is_exact and rule.matches_text(command)), None
            )
            if mode == "plan" or not exact:
                verdicts.append(_needs_leave(f"The command is not fully understood: {script.unclear}.", mode))
            if not exact:
                verdicts += (self._part(part, mode, allow) for part in script.parts[:20])
        else:
            verdicts += (self._part(part, mode, allow) for part in script.parts)
            verdicts += (self._redirect(each, mode, allow) for each in script.redirects)
        verdict = strictest(verdicts)
        return Verdict(verdict.effect, verdict.reason, "high", verdict.suggested_rule, verdict.firm)

    def touched_by(self, rules: RuleSet, command: str) -> bool:
        script = self.parse(command)
        return bool(
            script.unclear or rules.for_text("Bash", (text for part in script.parts for text in disguises(part)))
        )

    def covered_by(self, rules: RuleSet, command: str) -> bool:
        script = self.parse(command)
        writes = any(each.writes and each.target.value not in STREAMS for each in script.redirects)
        parts = (rules.for_text("Bash", spellings(*unwrap(part))) for part in script.parts)
        return not script.unclear and not writes and all(parts)

    def _by_rules(self, command: str, script: Script, depth: int) -> Iterator[Verdict]:
        """Deny and ask rules, which hold in every mode and inside the sandbox."""
        texts = [command.strip(), *(text for part in script.parts for text in disguises(part))]
        for rules in (self._deny, self._ask):
            if rule := rules.for_text("Bash", texts):
                yield by_rule(rule, "this command", "high")
        hidden = (not script.parts and script.unclear) or any(_program_is_unknown(part) for part in script.parts)
        for part in script.parts:
            for inner in inner_scripts(part):
                if inner.value is None or depth >= DEEPEST_SHELL:
                    hidden = True
                else:
                    yield from self._by_rules(
                        inner.value, parse_script(inner.value, part.folders, self._home), depth + 1
                    )
        if self._names_commands and (hidden or "parse" in script.unclear or "here-document" in script.unclear):
            yield Verdict("ask", "What the command runs cannot be told, and a rule may forbid it.", "high", firm=True)
        if self._guards_files:
            yield from self._files_by_rules(script)

    def _files_by_rules(self, script: Script) -> Iterator[Verdict]:
        named = [(each.target, each.folders, "Edit" if each.writes else "Read") for each in script.redirects]
        for part in script.parts:
            words = unwrap(part)[1]
            reading = reading_of(words) if words else None
            changes = (
                bool(words)
                and words[0].text in ("rm", "mv", "tee", "touch", "truncate", "chmod", "sed")
                and not reading
            )
            operands = reading.paths if reading else words[1:]
            named += ((word, part.folders, "Edit" if changes else "Read") for word in operands)
            if reading and reading.kind == "tree" and self._hides_files:
                yield from self._tree(reading, part.folders, secrets=False)
        for word, folders, family in named:
            for path in _expand(word, folders) or ():
                if word.value not in STREAMS and (rule := self._paths.rule_for(family, path, target := real(path))):
                    yield by_rule(rule, self._paths.show(target), "high")

    def _secrets_named(self, script: Script, mode: Mode, allow: RuleSet) -> Iterator[Verdict]:
        for part in script.parts:
            words = unwrap(part)[1]
            if words and (reading := reading_of(words)) and reading.kind != "names":
                paths = (path for word in reading.paths for path in _expand(word, part.folders) or ())
                yield from (self._paths.read(path, mode, allow) for path in paths if SECRET.fullmatch(path.name))

    def _part(self, part: Part, mode: Mode, allow: RuleSet) -> Verdict:
        assignments, words = unwrap(part)
        texts = [*spellings(assignments, words), *spellings(part.assignments, part.words)]
        rules = [rule for text in texts for rule in allow.specific("Bash", text) if rule.matches_text(text)]
        if mode != "plan" and any(rule.is_exact for rule in rules):
            return ALLOW
        reading = reading_of(words) if words and not assignments and self._is_genuine(part, words) else None
        if rules and mode != "plan" and not _program_is_unknown(part):
            return strictest(self._secrets_named(Script([part]), mode, allow))
        if reading is None:
            listed = bool(words) and any(" ".join(each.text for each in words[:n]) in PROGRAMS for n in (1, 2))
            return _needs_leave(f"It runs `{texts[0][:200]}`.", mode, suggest(assignments, words, exact=listed))
        verdict = strictest(self._reads(reading, part.folders, mode, allow))
        if verdict.effect == "ask" and not verdict.firm and verdict.suggested_rule is None:
            return Verdict("ask", verdict.reason, "high", suggest(assignments, words, exact=True))
        return verdict

    def _is_genuine(self, part: Part, words: Sequence[Word]) -> bool:
        """A project can bring its own `ls`, or a git config that names programs."""
        folders = project_programs(self._paths.cwd)
        names = [each.text for each in part.words[: len(part.words) - len(words) + 2]] + [words[0].text]
        if any(
            (folder / name).exists() for folder in folders for name in names if name.isalnum() or name == words[0].text
        ):
            return False
        if words[0].text != "git":
            return True
        return all(self._paths.inside(real(each)) and not runs_programs(each) for each in part.folders)

    def _reads(self, reading: Reading, folders: Folders, mode: Mode, allow: RuleSet) -> Iterator[Verdict]:
        for word in reading.paths:
            if word.value in STREAMS or word.value == "-":
                continue
            if (paths := _expand(word, folders)) is None:
                yield Verdict("ask", f"What `{word.raw[:80]}` stands for cannot be told.", "high")
            for path in paths or ():
                yield self._paths.read(path, mode, allow, contents=reading.kind != "names")
        if not reading.paths:
            yield from (self._paths.read(folder, mode, allow, contents=False) for folder in folders)
        if reading.kind == "tree":
            yield from self._tree(reading, folders, secrets=True)

    def _tree(self, reading: Reading, folders: Folders, *, secrets: bool) -> Iterator[Verdict]:
        """A recursive search reads files that it does not name."""
        tops = [path for word in reading.paths for path in _expand(word, folders) or () if path.is_dir()]
        below = (path for top in tops for path in self._paths.walk(top, skip_hidden=reading.skips_hidden))
        for count, path in enumerate(below):
            if count >= MOST_WALKED:
                if self._hides_files or not reading.skips_hidden:
                    yield Verdict("ask", "It searches more files than can be checked. Grep needs no leave.", "high")
                return
            link = path.is_symlink()
            target = real(path) if link else path
            rule = self._paths.rule_for("Read", path, target) if self._hides_files else None
            if rule or (secrets and (SECRET.fullmatch(target.name) or (link and not self._paths.inside(target)))):
                reason = f"The search would read {self._paths.show(target)}. Grep leaves such files out."
                yield Verdict(
                    "deny" if rule and rule.setting.effect == "deny" else "ask", reason, "high", firm=bool(rule)
                )
                return

    def _redirect(self, redirect: Redirect, mode: Mode, allow: RuleSet) -> Verdict:
        target = redirect.target
        if target.value in STREAMS:
            return ALLOW
        if target.pattern or (paths := _expand(target, redirect.folders)) is None or target.text.startswith("/dev/"):
            return _needs_leave(f"Where `{target.raw[:80]}` leads cannot be told.", mode)
        judge = self._paths.edit if redirect.writes else self._paths.read
        return strictest(judge(path, mode, allow) for path in paths)


def _needs_leave(reason: str, mode: Mode, suggestion: str | None = None) -> Verdict:
    if mode == "plan":
        return Verdict("deny", f"{reason} Only read-only commands run now: {PLAN_MODE}")
    return Verdict("ask", reason, "high", suggestion)


def _program_is_unknown(part: Part) -> bool:
    words = unwrap(part)[1]
    return bool(words) and (words[0].value is None or (words[0].pattern is not None and words[0].raw != "["))


def _expand(word: Word, folders: Folders) -> list[Path] | None:
    """None where it cannot be told, or where a file's name would be taken for a flag."""
    if word.value is None or "\0" in word.value or len(word.value) > 4000:
        return None
    paths = [folder / word.value for folder in folders]
    if word.pattern and word.pattern.count("*") > 6:
        return None
    for folder in folders if word.pattern else ():
        names = list(islice(glob.iglob(word.pattern or "", root_dir=folder), MOST_MATCHES + 1))
        if (
            len(names) > MOST_MATCHES
            or any(name.startswith("-") for name in names)
            or ".*" in (word.pattern or "").split("/")[:-1]
        ):
            return None
        paths += (folder / name for name in names)
    return paths
