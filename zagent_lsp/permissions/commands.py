"""Judges a shell command part by part. Every part has to be allowed, and what is not understood asks."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from zagent_lsp.base.messages import Mode
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.permissions.paths import PathJudge, as_prefixes, is_below
from zagent_lsp.permissions.programs import SystemPrograms
from zagent_lsp.permissions.read_only import PROGRAMS, GitCall, Reading, reading_of
from zagent_lsp.permissions.rules import Rule, RuleSet
from zagent_lsp.permissions.script import Folders, Part, Redirect, Script, parse_script
from zagent_lsp.permissions.sensitive import is_credential, is_git_config_with_token
from zagent_lsp.permissions.tracked import UnknownOutput, printed_by, tracked_files
from zagent_lsp.permissions.tree import Found, ripgrep_files, walk
from zagent_lsp.permissions.verdict import ALLOW, PLAN_MODE, Verdict, by_rule, strictest
from zagent_lsp.permissions.words import Word
from zagent_lsp.permissions.wrappers import command_variants, inner_scripts, spellings, suggest, unwrap
from zagent_lsp.ports.access import RunsCommand
from zagent_lsp.ports.reads import Visibility
from zagent_lsp.process.git import runs_programs
from zagent_lsp.process.repository import find_repository

MAX_GLOB_MATCHES = 300
MAX_WALKED_PATHS = 5000
MAX_LISTED_FILES = 20_000
MAX_NAMED_PARTS = 20
MAX_SHELL_DEPTH = 4
CHANGE_ALL = frozenset("rm rmdir mv tee touch truncate chmod chown sed mkdir shred unlink".split())
CHANGE_LAST = frozenset("cp ln install rsync".split())
"""Programs that are known to change all their operands, or the last."""
STREAMS = frozenset({"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"})


class CommandJudge:
    """Gives the verdict for a shell command."""

    def __init__(self, deny: RuleSet, ask: RuleSet, paths: PathJudge, dirs: AppDirs, programs: SystemPrograms) -> None:
        self._programs = programs
        self._deny, self._ask, self._paths, self._dirs = deny, ask, paths, dirs
        self._names_commands = deny.mentions("Bash") or ask.mentions("Bash")
        self._hides_files = bool(deny.paths["Read"] or ask.paths["Read"])
        self._guards_files = self._hides_files or bool(deny.paths["Edit"] or ask.paths["Edit"])

    def parse(self, access: RunsCommand) -> Script:
        return parse_script(access.command, frozenset({access.cwd or self._paths.cwd}), self._dirs.home)

    def is_read_only(self, access: RunsCommand) -> bool:
        return self._only_reads(self.parse(access))

    def writes_nothing(self, access: RunsCommand) -> bool:
        script = self.parse(access)
        return self._only_reads(script) and not _redirects_to_a_file(script)

    def _only_reads(self, script: Script) -> bool:
        return not script.unclear and all(self._reading(part, helpers=False) for part in script.parts)

    def allows_everything(self, mode: Mode) -> bool:
        return mode == "bypassPermissions" and not (self._names_commands or self._guards_files or self._has_tokens)

    @property
    def _has_tokens(self) -> bool:
        """The built-in rule for the tokens of MCP servers costs nothing until the first login."""
        return os.path.isdir(self._dirs.credentials)

    def judge(self, access: RunsCommand, mode: Mode, allow: RuleSet) -> Verdict:
        if self.allows_everything(mode):
            return ALLOW
        script = self.parse(access)
        verdicts = list(self._by_rules(access.command, script, 0))
        if access.cwd and (rule := self._paths.rule_for("Read", access.cwd, access.cwd)):
            verdicts.append(by_rule(rule, self._paths.show(access.cwd), "high"))
        if mode != "bypassPermissions":
            if mode != "plan" and (access.sandboxed or allow.whole("Bash")):
                verdicts += self._secrets_named(script.parts, mode, allow, sandboxed=access.sandboxed)
                if rule := allow.whole("Bash"):
                    verdicts.append(by_rule(rule))
            else:
                verdicts += self._by_parts(access, script, mode, allow)
        return replace(strictest(verdicts), risk="high")

    def _by_parts(self, access: RunsCommand, script: Script, mode: Mode, allow: RuleSet) -> Iterator[Verdict]:
        if access.cwd:
            yield self._paths.read(access.cwd, mode, allow, contents=False)
        if not script.unclear:
            yield from (self._part(part, mode, allow, access.system_only) for part in script.parts)
            yield from (self._redirect(redirect, mode, allow) for redirect in script.redirects)
        elif any(rule.is_exact for rule in _matching(allow, [access.command])):
            yield _allowed_by_rule(access.command, mode)
        else:
            yield _needs_permission(f"The command is not fully understood: {script.unclear}.", mode)
            yield from (self._part(part, mode, allow, access.system_only) for part in script.parts[:MAX_NAMED_PARTS])

    def touched_by(self, rules: RuleSet, access: RunsCommand) -> bool:
        script = self.parse(access)
        texts = (text for part in script.parts for text in command_variants(part))
        return bool(script.unclear or rules.for_text("Bash", texts))

    def covered_by(self, rules: RuleSet, access: RunsCommand) -> bool:
        script = self.parse(access)
        parts = (rules.for_text("Bash", spellings(*unwrap(part))) for part in script.parts)
        return not script.unclear and not _redirects_to_a_file(script) and all(parts)

    def _by_rules(self, command: str, script: Script, depth: int) -> Iterator[Verdict]:
        """Deny and ask rules, which hold in every mode and inside the sandbox."""
        texts = [command.strip(), *(text for part in script.parts for text in command_variants(part))]
        for rules in (self._deny, self._ask):
            if rule := rules.for_text("Bash", texts):
                yield by_rule(rule, "this command", "high")
        hidden = (not script.parts and script.unclear) or any(_program_is_unknown(part) for part in script.parts)
        for part in script.parts:
            for inner in inner_scripts(part):
                if inner.value is None or depth >= MAX_SHELL_DEPTH:
                    hidden = True
                else:
                    parsed = parse_script(inner.value, part.folders, self._dirs.home)
                    yield from self._by_rules(inner.value, parsed, depth + 1)
        if self._names_commands and (hidden or script.incomplete):
            yield Verdict(
                "ask", "What the command runs cannot be determined, and a rule may forbid it.", "high", firm=True
            )
        if self._guards_files or self._has_tokens:
            yield from self._files_by_rules(script)

    def _files_by_rules(self, script: Script) -> Iterator[Verdict]:
        named = [
            (redirect.target, redirect.folders, "Edit" if redirect.writes else "Read") for redirect in script.redirects
        ]
        for part in script.parts:
            words = unwrap(part)[1]
            reading = reading_of(words) if words else None
            if reading:
                named += ((word, part.folders, "Read") for word in reading.paths)
            elif words:
                named += ((word, part.folders, family) for word, family in _operands(words))
            if reading and self._hides_files:
                if reading.kind == "tree":
                    yield from self._tree(reading, part.folders, None)
                if reading.git:
                    yield from self._git_by_rules(reading.git, _git_folders(reading, part))
        for word, folders, family in named:
            if word.value in STREAMS or (family == "Read" and not (self._hides_files or self._has_tokens)):
                continue
            for path in _expand(word, folders) or ():
                target = real_path(path)
                if rule := self._paths.rule_for(family, path, target):
                    is_denied = rule.setting.effect == "deny"
                    yield by_rule(rule, word.text[:200] if is_denied else self._paths.show(target), "high")

    def _printed_by_git(self, call: GitCall, folder: Path) -> Iterator[Path]:
        """The command need not name these files, and they need not be on disk. Raises `UnknownOutput`."""
        operands = [name for word in call.operands for name in _as_the_shell_passes(word, folder)]
        return (Path(os.path.normpath(path)) for path in printed_by(call, operands, folder, self._programs.env))

    def _git_by_rules(self, call: GitCall, folders: Folders) -> Iterator[Verdict]:
        for folder in filter(os.path.isdir, folders):
            try:
                for path in self._printed_by_git(call, folder):
                    if rule := self._paths.rule_for("Read", path, path):
                        reason = f"git may print {self._paths.show(path)}, which {rule} covers."
                        yield Verdict("ask", reason, "high", firm=True, sources=(rule.location,))
                        return
            except UnknownOutput:
                reason = "Which files git would print cannot be determined, and a rule may hide one."
                yield Verdict("ask", reason, "high", firm=True)

    def _git_by_contents(self, call: GitCall, folders: Folders, allow: RuleSet, *, allowed: bool) -> Iterator[Verdict]:
        """Asks if git would print secrets or, unless the command is `allowed`, a file outside the workspace."""
        for folder in filter(os.path.isdir, folders):
            try:
                paths = list(self._printed_by_git(call, folder))
            except UnknownOutput:
                paths = list(filter(is_credential, tracked_files(folder, self._programs.env)))
            if call.name == "git remote" and call.flags and (repository := find_repository(folder)):
                paths += filter(is_git_config_with_token, [repository.common_dir / "config"])
            for path in paths:
                # Not all that git prints between the names is a name, so only what exists counts as outside.
                visibility, _ = self._paths.classify(
                    path, path, allow, in_workspace=allowed or not os.path.isfile(path)
                )
                if visibility in (Visibility.SECRET, Visibility.OUTSIDE):
                    yield Verdict("ask", f"git may print {self._paths.show(path)}: {visibility.reason}.", "high")
                    return

    def _secrets_named(
        self, parts: Iterable[Part], mode: Mode, allow: RuleSet, *, sandboxed: bool
    ) -> Iterator[Verdict]:
        """Judges the secrets that allowed parts would print. `Bash(cat *)` was not written with them in mind."""
        for part in parts:
            words = unwrap(part)[1]
            if words and (reading := reading_of(words)) and reading.kind != "names":
                paths = (path for word in reading.paths for path in _expand(word, part.folders) or ())
                secrets = (path for path in paths if self._paths.is_secret(path, real_path(path)))
                yield from (self._paths.read(path, mode, allow) for path in secrets)
                if reading.git and not (sandboxed and _compares_working_tree(reading.git)):
                    yield from self._git_by_contents(reading.git, _git_folders(reading, part), allow, allowed=True)

    def _part(self, part: Part, mode: Mode, allow: RuleSet, system_only: bool) -> Verdict:
        assignments, words = unwrap(part)
        texts = [*spellings(assignments, words), *spellings(part.assignments, part.words)]
        rules = _matching(allow, texts)
        exact = any(rule.is_exact for rule in rules)
        allowed = exact or (bool(rules) and not _program_is_unknown(part))
        if allowed and mode != "plan":
            secrets = () if exact else self._secrets_named([part], mode, allow, sandboxed=False)
            return strictest([by_rule(rules[0]), *secrets])
        reading = self._reading(part, helpers=not system_only)
        if reading is None or (words[0].text == "git" and not self._git_is_safe(reading, part)):
            if allowed:
                return _allowed_by_rule(texts[0], mode)
            listed = bool(words) and any(" ".join(word.text for word in words[:n]) in PROGRAMS for n in (1, 2))
            verdict = _needs_permission(f"It runs `{texts[0][:200]}`.", mode, suggest(assignments, words, exact=listed))
            return replace(verdict, routine=True)
        verdict = strictest(self._reads(reading, part, mode, allow))
        if verdict.effect == "ask" and not verdict.firm and verdict.suggested_rule is None:
            return Verdict("ask", verdict.reason, "high", suggest(assignments, words, exact=True))
        return verdict

    def _reading(self, part: Part, *, helpers: bool) -> Reading | None:
        """What a part reads, if it is on the read-only list and the project does not bring its own program for it."""
        assignments, words = unwrap(part)
        reading = reading_of(words) if words and not assignments else None
        return None if reading is None or self._programs.is_replaced(part, words, helpers=helpers) else reading

    def _git_is_safe(self, reading: Reading, part: Part) -> bool:
        folders, env = _git_folders(reading, part), self._programs.env
        return all(
            self._paths.inside(folder) and not (os.path.isdir(folder) and runs_programs(folder, env))
            for folder in folders
        )

    def _reads(self, reading: Reading, part: Part, mode: Mode, allow: RuleSet) -> Iterator[Verdict]:
        for word in reading.paths:
            if word.value in STREAMS or word.value == "-":
                continue
            if (paths := _expand(word, part.folders)) is None:
                yield Verdict("ask", f"What `{word.raw[:80]}` stands for cannot be determined.", "high")
            for path in paths or ():
                yield self._paths.read(path, mode, allow, contents=reading.kind != "names")
        if reading.git:
            yield from self._git_by_contents(reading.git, _git_folders(reading, part), allow, allowed=False)
        elif reading.kind == "tree":
            yield from self._tree(reading, part.folders, allow)

    def _tree(self, reading: Reading, folders: Folders, allow: RuleSet | None) -> Iterator[Verdict]:
        """A recursive search reads files that it does not name. Without `allow`, only deny and ask rules count."""
        tops = [path for word in reading.paths for path in _expand(word, folders) or () if os.path.isdir(path)]
        # The tops themselves are judged as named paths.
        below_tops = as_prefixes(map(real_path, tops))
        for count, (path, target) in enumerate(self._searched(reading, folders, tops)):
            if count >= (MAX_WALKED_PATHS if reading.ripgrep_options is None else MAX_LISTED_FILES):
                if self._hides_files or not reading.skips_hidden:
                    reason = "It searches more files than can be checked. Grep needs no permission."
                    yield Verdict("ask", reason, "high")
                return
            if not reading.opens(path.name) and not os.path.isdir(target):
                continue
            rule = self._paths.rule_for("Read", path, target) if self._hides_files else None
            is_below_top = is_below(target, below_tops)
            if rule or (
                allow and not self._paths.classify(path, target, allow, in_workspace=is_below_top)[0].shows_text
            ):
                denied = rule is not None and rule.setting.effect == "deny"
                # The model is given the reason of a denial, and only the user that of a question.
                what = f"a file that {rule} covers" if denied else self._paths.show(target)
                reason = f"The search would read {what}. Grep leaves such files out."
                sources = (rule.location,) if rule else ()
                yield Verdict("deny" if denied else "ask", reason, "high", firm=rule is not None, sources=sources)
                return

    def _searched(self, reading: Reading, folders: Folders, tops: Sequence[Path]) -> Iterator[Found]:
        """ripgrep is asked, since it skips much. Any other program is taken to open all below its tops."""
        if tops and reading.ripgrep_options is not None and len(folders) == 1:
            (folder,) = folders
            with suppress(UnknownOutput):
                operands = [name for word in reading.paths for name in _as_the_shell_passes(word, folder)]
                if listed := ripgrep_files(reading.ripgrep_options, operands, folder, self._programs.env):
                    return listed
        return (found for top in tops for found in walk(top, skip_hidden=reading.skips_hidden))

    def _redirect(self, redirect: Redirect, mode: Mode, allow: RuleSet) -> Verdict:
        target = redirect.target
        if target.value in STREAMS:
            return ALLOW
        if target.pattern or (paths := _expand(target, redirect.folders)) is None or target.text.startswith("/dev/"):
            return _needs_permission(f"Where `{target.raw[:80]}` leads cannot be determined.", mode)
        judge = self._paths.edit if redirect.writes else self._paths.read
        return strictest(judge(path, mode, allow) for path in paths)


def _needs_permission(reason: str, mode: Mode, suggestion: str | None = None) -> Verdict:
    if mode == "plan":
        return Verdict("deny", f"{reason} Only read-only commands run now: {PLAN_MODE}")
    return Verdict("ask", reason, "high", suggestion)


def _allowed_by_rule(text: str, mode: Mode) -> Verdict:
    """The user often wants the tests run while a plan is made, but only they know that a command changes nothing."""
    if mode == "plan":
        return Verdict(
            "ask", f"A rule allows `{text[:200]}`, but plan mode asks: it may change files.", "high", firm=True
        )
    return ALLOW


def _program_is_unknown(part: Part) -> bool:
    words = unwrap(part)[1]
    return bool(words) and (words[0].value is None or (words[0].pattern is not None and words[0].raw != "["))


def _compares_working_tree(call: GitCall) -> bool:
    """In the sandbox such a diff prints no hidden file, since git takes it for unchanged."""
    return call.name == "git diff" and not call.operands and not call.flags & {"cached", "staged"}


def _git_folders(reading: Reading, part: Part) -> Folders:
    return frozenset(real_path(folder / reading.git_folder) for folder in part.folders)


def _as_the_shell_passes(word: Word, folder: Path) -> list[str]:
    names = _matches(word.pattern, folder) if word.pattern else []
    if names is None:
        raise UnknownOutput
    return names or [word.text]


def _matching(rules: RuleSet, texts: Sequence[str]) -> list[Rule]:
    return [rule for text in dict.fromkeys(texts) for rule in rules.specific("Bash", text) if rule.matches_text(text)]


def _operands(words: Sequence[Word]) -> Iterator[tuple[Word, str]]:
    """Any argument of an unknown program may be a file that it reads; of a few programs, one that it changes."""
    name = os.path.basename(words[0].text)
    for word in words[1:]:
        changed = name in CHANGE_ALL or (name in CHANGE_LAST and word is words[-1])
        yield word, "Edit" if changed else "Read"


def _expand(word: Word, folders: Folders) -> list[Path] | None:
    """The paths that a word stands for. None if they are not known."""
    if word.value is None or "\0" in word.value or len(word.value) > 4000:
        return None
    paths = [folder / word.value for folder in folders]
    if word.pattern:
        for folder in folders:
            names = _matches(word.pattern, folder)
            if names is None:
                return None
            paths += (folder / name for name in names)
    return paths


def _matches(pattern: str, folder: Path) -> list[str] | None:
    """One level at a time, so that a pattern over a whole disk is given up early."""
    *parents, _ = steps = pattern.split("/")
    # Before bash 5.2, `.*` and `.?` match `..` too.
    if pattern.count("*") > 6 or any(step.startswith(".") and glob.has_magic(step) for step in parents):
        return None
    names: list[str] = []
    for depth, step in enumerate(steps, 1):
        if depth == len(steps) or glob.has_magic(step):
            so_far = "/".join(steps[:depth]) + ("/" if depth < len(steps) else "")
            names = list(islice(glob.iglob(so_far, root_dir=folder), MAX_GLOB_MATCHES + 1))
            if len(names) > MAX_GLOB_MATCHES:
                return None
    # Such a name would be taken for a flag.
    return None if any(name.startswith("-") for name in names) else names


def _redirects_to_a_file(script: Script) -> bool:
    return any(redirect.writes and redirect.target.value not in STREAMS for redirect in script.redirects)
