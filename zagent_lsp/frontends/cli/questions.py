"""Puts a question on the terminal, and reads its answer a line at a time."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.api.diffs import join_diffs
from zagent_lsp.api.events import ChoiceQuestion, Decision
from zagent_lsp.api.questions import MAX_PLAN_BYTES, decision_for, parse_choice
from zagent_lsp.api.transcript import ChoiceAnswer, FileDiff, QuestionItem
from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.ports.access import Answer, QuestionSupport
from zagent_lsp.process.system import find_program

WORDS: dict[str, Decision] = {
    **dict.fromkeys(("y", "yes"), "allow"),
    **dict.fromkeys(("t", "turn"), "allowTurn"),
    **dict.fromkeys(("a", "always"), "allowAlways"),
    **dict.fromkeys(("", "n", "no"), "deny"),
}
LEAVING_OUT = re.compile(r"(y|yes|t|turn|a|always)?\s*(-\d{1,4}(?:[\s,]+-?\d{1,4})*)")


def has_user() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty()


def question_support(session_id: str) -> QuestionSupport:
    """A run whose messages go to a file is not being watched, so the model must not stop it with a question."""
    return QuestionSupport(batches=has_user(), choices=has_user() and sys.stderr.isatty())


async def ask(terminal: Terminal, question: QuestionItem) -> Answer:
    if question.questions:
        answers = [await _choose(terminal, asked) for asked in question.questions]
        return Answer(decision_for(answers), answers=tuple(answers))
    terminal.line(f"  {question.text or question.title} ({question.risk} risk)", "yellow")
    if question.diffs:
        terminal.diff(join_diffs(question.diffs))
    elif question.subject:
        terminal.line(_indented(question.subject.text))
    if question.question_kind == "plan" and question.subject:
        return await _approve_plan(terminal, question, question.subject.text)
    if question.can_exclude:
        return await _approve_files(terminal, question)
    return _answer_to(question, await _read(terminal, _prompt(question)))


async def _choose(terminal: Terminal, question: ChoiceQuestion) -> ChoiceAnswer:
    terminal.line(
        _indented(f"{question.header}: {question.question}" if question.header else question.question), "yellow"
    )
    for number, option in enumerate(question.options, 1):
        terminal.write(f"    {number}. {option.label}")
        terminal.write(f"  {option.description}" if option.description else "", "dim")
        terminal.end_line()
        if option.preview:
            terminal.line(_indented(option.preview, 7), "dim")
    if not question.options:
        prompt = "Your answer"
    elif question.multi_select:
        prompt = "Numbers, or your answer"
    else:
        prompt = "A number, or your answer"
    return parse_choice(question, await _read(terminal, f"{prompt} (Enter skips)"))


async def _approve_files(terminal: Terminal, question: QuestionItem) -> Answer:
    paths = list(dict.fromkeys(diff.path for diff in question.diffs))
    for number, path in enumerate(paths, 1):
        terminal.line(f"  {number:>3}. {_describe([diff for diff in question.diffs if diff.path == path])}")
    while True:
        typed = await _read(terminal, _prompt(question, "-NUMBER for all but that file"))
        if not (found := LEAVING_OUT.fullmatch(typed.lower())):
            return _answer_to(question, typed)
        numbers = [int(number) for number in re.findall(r"\d+", found[2])]
        if all(1 <= number <= len(paths) for number in numbers):
            decision = _answer_to(question, found[1] or "y").decision
            return Answer(decision, exclude=tuple(paths[number - 1] for number in numbers))
        terminal.line(f"  The files are numbered from 1 to {len(paths)}.", "red")


async def _approve_plan(terminal: Terminal, question: QuestionItem, proposed: str) -> Answer:
    plan = proposed
    file: Path | None = None
    try:
        while (typed := await _read(terminal, _prompt(question, "[e]dit"))).lower() in ("e", "edit"):
            try:
                if file is None:
                    file = _new_plan_file(proposed)
                plan = await anyio.to_thread.run_sync(_edit, file)
            except (OSError, UserError) as error:
                terminal.line(f"  {error}", "red")
            else:
                terminal.line(_indented(plan) if plan != proposed else "  The plan is unchanged.")
    except anyio.get_cancelled_exc_class():
        if file and plan != proposed:
            terminal.line(f"  Your version of the plan is in {file}", "yellow")
            file = None
        raise
    finally:
        if file:
            file.unlink(missing_ok=True)
    answer = _answer_to(question, typed)
    return Answer(answer.decision, answer.feedback, plan=plan)


def _new_plan_file(plan: str) -> Path:
    descriptor, name = tempfile.mkstemp(prefix="plan-", suffix=".md")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(plan)
    return Path(name)


def _edit(file: Path) -> str:
    """Blocks until the user's editor has ended, and returns what the file then holds."""
    on_windows = os.name == "nt"
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if on_windows else "vi")
    try:
        name, *arguments = (word.strip('"') for word in shlex.split(setting, posix=not on_windows))
    except ValueError:
        name, arguments = setting, []
    if (program := shutil.which(name) if os.path.dirname(name) else find_program(name, os.environ)) is None:
        raise UserError(f"There is no editor {name}. Set VISUAL or EDITOR, or say what to change.")
    # Our own stdout may be a pipe that waits for the answer.
    if status := subprocess.run([program, *arguments, str(file)], stdout=sys.stderr, check=False).returncode:
        raise UserError(f"{name} ended with status {status}, so the plan stays as it was.")
    if not (plan := read_text(file, MAX_PLAN_BYTES)).strip():
        raise UserError("The file is empty, so the plan stays as it was.")
    return plan


def _prompt(question: QuestionItem, *more: str) -> str:
    labels = {option.decision: option.label for option in question.options}
    keys = ["[y]es"]
    if "allowTurn" in labels:
        keys.append("all edits in this [t]urn")
    if "allowAlways" in labels:
        covered = "these files" if question.can_exclude else "; ".join(question.rules) or labels["allowAlways"]
        keys.append(f"[a]lways ({covered})")
    return f"Allow? {', '.join([*keys, *more])}, [N]o, or say what to do instead"


def _answer_to(question: QuestionItem, typed: str) -> Answer:
    """A lasting yes that is not on offer is a plain one."""
    if (decision := WORDS.get(typed.lower())) is None:
        return Answer("deny", typed)
    return Answer(decision if any(option.decision == decision for option in question.options) else "allow")


async def _read(terminal: Terminal, prompt: str) -> str:
    terminal.write(f"  {prompt}: ", "bold")
    try:
        return await anyio.to_thread.run_sync(terminal.read_line, abandon_on_cancel=True)
    except anyio.get_cancelled_exc_class():
        terminal.write("\n")
        raise


def _describe(parts: Sequence[FileDiff]) -> str:
    changes = "".join(f", {change}" for change in dict.fromkeys(part.change for part in parts) if change != "modified")
    return f"{parts[0].name} (+{sum(part.added for part in parts)} -{sum(part.removed for part in parts)}{changes})"


def _indented(text: str, columns: int = 2) -> str:
    return "\n".join(" " * columns + line for line in text.rstrip("\n").split("\n"))
