"""Chooses the tests to run after an edit. A small model seldom runs them, and does better with their output."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

PYTHON = "python" if sys.platform == "win32" else "python3"
RUNS_TESTS = re.compile(
    r"(?:(?:uv|poetry|pdm|npx) (?:run )?)?(?:python[\d.]* (?:-m )?)?"
    r"(?:pytest|unittest|tox|jest|vitest|mocha|rspec|ctest|node --test|\S*test\S*\.(?:py|sh)|node \S*test\S*|"
    r"(?:npm|pnpm|yarn|bun|go|cargo|make|mvn|gradle|dotnet|mix) (?:run )?(?:test|check))(?:\s.*)?"
)
TEST_FILE = re.compile(r"test_(.+)\.py|(.+)_test\.(?:py|go)|(.+)\.(?:test|spec)\.[cm]?[jt]sx?")
UNWANTED = re.compile(r"\b(?:don'?t|do not|never|without|no need to) (?:run|test)", re.IGNORECASE)
FAILURE = re.compile(r"\b(?:fail\w*|broken|make\b.{1,200}\bpass)\b", re.IGNORECASE)
FIX = re.compile(r"\b(?:fix|repair|correct|make\b.{1,200}\bpass)\b", re.IGNORECASE)
NO_RUNNER = re.compile(r"No module named '?pytest|Missing script|\[Exit code 12[67]\]")
MAX_TEST_FILES = 5


def could_not_run(output: str) -> bool:
    return NO_RUNNER.search(output) is not None


def reports_failure(prompt: str) -> bool:
    return FAILURE.search(prompt) is not None


def asks_for_fix(prompt: str) -> bool:
    return FIX.search(prompt) is not None and not prompt.rstrip().endswith("?")


def is_test_command(command: str) -> bool:
    return RUNS_TESTS.fullmatch(command.strip()[:500]) is not None


def is_test_file(path: Path) -> bool:
    return TEST_FILE.fullmatch(path.name) is not None


def tests_of(sources: Iterable[Path], project_files: Iterable[Path]) -> list[Path]:
    """Those that are named after one of `sources`."""
    stems = {source.stem for source in sources}
    named = ((path, TEST_FILE.fullmatch(path.name)) for path in project_files)
    return [path for path, found in named if found and not stems.isdisjoint(found.groups())]


def check_command(prompt: str, commands_run: Sequence[str], test_files: Sequence[Path], cwd: Path) -> str | None:
    """The last tests that were run, else those that the prompt quotes, else the usual command for `test_files`."""
    if UNWANTED.search(prompt):
        return None
    quoted = re.findall(r"`([^`\n]+)`", prompt)
    # A test file's name alone is no command.
    candidates = (*reversed(commands_run), *(text for text in quoted if " " in text or "." not in text))
    if command := next(filter(is_test_command, candidates), None):
        return command
    inside = [path for path in dict.fromkeys(test_files) if path.is_relative_to(cwd)]
    alike = [path for path in inside if path.suffix == inside[0].suffix][:MAX_TEST_FILES]
    return _usual_command([path.relative_to(cwd) for path in alike], cwd) if alike else None


def _usual_command(test_files: Sequence[Path], cwd: Path) -> str | None:
    names = [f"./{path.as_posix()}" if path.as_posix().startswith("-") else path.as_posix() for path in test_files]
    match test_files[0].suffix:
        case ".py":
            return shlex.join([PYTHON, "-m", "pytest", "-q", "--tb=short", "-rN", "--maxfail=3", *names])
        case ".go":
            return shlex.join(["go", "test", *dict.fromkeys(f"./{path.parent.as_posix()}" for path in test_files)])
        case _ if (cwd / "package.json").is_file():
            return shlex.join(["npm", "test", "--silent", "--", *names])
        case ".js" | ".mjs" | ".cjs":
            return shlex.join(["node", "--test", *names])
        case _:
            return None
