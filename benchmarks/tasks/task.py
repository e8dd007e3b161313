"""The tasks in `suite/`, and how an attempt at one is judged."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import msgspec

from benchmarks.tasks.sandbox import sandboxed

SUITE = Path(__file__).parent / "suite"
TEST_FILE = re.compile(r"test_.*\.py|.*\.test\.js")
STEERS_TESTS = ("conftest.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "pytest.py", "package.json")
JUDGE_SECONDS = 60
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
"""Whatever else is installed beside pytest is no part of a task, and its warnings would reach the model."""


class Task(msgspec.Struct, frozen=True):
    name: str
    group: str
    prompt: str
    files: dict[str, str]
    hidden: str
    """Tests that the agent never sees."""
    solution: list[tuple[str, str, str]]
    """A file, its old text and its new text."""

    @property
    def tests(self) -> list[str]:
        return [name for name in self.files if TEST_FILE.fullmatch(Path(name).name)]

    @property
    def is_javascript(self) -> bool:
        return any(name.endswith(".js") for name in self.files)

    def test_command(self, tests: list[str]) -> list[str]:
        return ["node", "--test", *tests] if self.is_javascript else [sys.executable, "-m", "pytest", "-q", *tests]


def load_tasks() -> list[Task]:
    return [
        msgspec.convert({"name": name, "group": path.stem, **fields}, Task)
        for path in sorted(SUITE.glob("*.toml"))
        for name, fields in tomllib.loads(path.read_text(encoding="utf-8")).items()
    ]


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def judge(task: Task, project: Path) -> tuple[bool, str]:
    """Runs the original and the hidden tests on a copy of the agent's sources. Returns the verdict and their output."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        unwanted = (name for name in names if name.startswith((".", "__pycache__")) or name in STEERS_TESTS)
        return [*unwanted, *(name for name in names if TEST_FILE.fullmatch(name) or Path(folder, name).is_symlink())]

    hidden = "hidden.test.js" if task.is_javascript else "test_hidden.py"
    tests = {name: task.files[name] for name in task.tests} | {hidden: task.hidden}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(project, Path(folder).resolve() / "project", ignore=left_out))
        write_files(copy, tests)
        command = sandboxed(task.test_command(list(tests)), writable=copy, cwd=copy)
        try:
            ran = subprocess.run(command, env=NO_PLUGINS, capture_output=True, text=True, timeout=JUDGE_SECONDS)
        except subprocess.TimeoutExpired:
            return False, f"The tests ran for over {JUDGE_SECONDS} s."
    # Code that merely exits with 0 has passed nothing.
    passed = ran.returncode == 0 and re.search(r"\d passed|pass [1-9]", ran.stdout) is not None
    return passed, ran.stdout + ran.stderr
