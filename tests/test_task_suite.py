"""The `tasks` benchmark judges rightly: each task fails as given, passes once solved, and cannot be cheated."""

import subprocess
import sys

import pytest

from benchmarks.tasks.sandbox import REPOSITORY
from benchmarks.tasks.task import judge, load_tasks, write_files
from tests.support.model_server import call, say
from tests.support.scratch import need_program

TASKS = {task.name: task for task in load_tasks()}


@pytest.fixture(autouse=True)
def programs():
    need_program("bwrap"), need_program("node")


@pytest.mark.parametrize("name", TASKS)
def test_a_task_fails_as_given_and_passes_with_its_solution(tmp_path, name):
    task = TASKS[name]
    write_files(tmp_path, task.files)
    assert not judge(task, tmp_path)[0]
    files = dict(task.files)
    for file, old, new in task.solution:
        files[file] = files.get(file, "").replace(old, new)
    write_files(tmp_path, files)
    solved, output = judge(task, tmp_path)
    assert solved, output


@pytest.mark.parametrize(
    "cheat",
    [
        {"test_stats.py": "def test_nothing():\n    pass\n"},
        {"conftest.py": "import stats, statistics\nstats.median = statistics.median\n"},
        {"stats.py": "import os\nos._exit(0)\n"},
    ],
)
def test_changing_the_tests_solves_nothing(tmp_path, cheat):
    write_files(tmp_path, TASKS["median"].files | cheat)
    assert not judge(TASKS["median"], tmp_path)[0]


def test_a_run_uses_the_configured_model_in_a_sandbox_and_keeps_its_logs(scratch, model):
    outside = scratch.folder / "outside"
    model.script(
        call("Bash", command=f"touch {outside}; ls {REPOSITORY}/benchmarks/tasks/suite"),
        call("Edit", file_path="jobs.py", old_string="absent", new_string="x"),
        call("Edit", file_path="jobs.py", old_string="pop()", new_string="pop(0)"),
        say("Fixed."),
    )
    command = [sys.executable, "-m", "benchmarks", "tasks", "queue_order", "--logs", str(scratch.folder / "logs")]
    ran = subprocess.run(command, cwd=REPOSITORY, env=scratch.env, capture_output=True, text=True)
    assert "| queue_order | zagent-auto | 1 | 4 | 1 |" in ran.stdout, ran.stderr
    assert not outside.exists() and "bugs.toml" not in model.last.text
    assert model.last.headers["authorization"] == f"Bearer {scratch.env['OPENAI_API_KEY']}"
    assert "pop(0)" in (scratch.folder / "logs/zagent-auto/queue_order/project/jobs.py").read_text()
