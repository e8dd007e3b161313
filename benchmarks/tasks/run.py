"""Gives each task to the agent, in a sandbox, with the model that you have set up, and judges the result by tests."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.tasks.agents import Aider, Zagent
from benchmarks.tasks.relay import Relay, configured_endpoint
from benchmarks.tasks.sandbox import with_relay
from benchmarks.tasks.task import NO_PLUGINS, Task, judge, load_tasks, write_files
from tests.support.scratch import Scratch
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.providers.endpoint import Endpoint

HEADING = "| Task | Agent | Solved | Steps | Failed calls | Tokens in | Tokens out | Seconds |\n" + "|---" * 8 + "|"


class Result(NamedTuple):
    solved: int
    steps: int
    failed_calls: int
    tokens_in: int
    tokens_out: int
    seconds: int


def add_python(scratch: Scratch) -> None:
    """Gives the project a Python with pytest, as a real one has. The product keeps its own from commands."""
    for name in ("python", "python3"):
        scratch.write(f".venv/bin/{name}", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n').chmod(0o755)
    scratch.write(".venv/bin/pytest", '#!/bin/sh\nexec python -m pytest "$@"\n').chmod(0o755)
    scratch.write(".venv/.gitignore", "*\n")


def attempt(task: Task, agent: Zagent | Aider, endpoint: Endpoint, logs: Path, timeout: float) -> Result:
    logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Relay(endpoint, Path(folder).resolve() / "relay") as relay:
        scratch = Scratch(folder)
        scratch.env |= NO_PLUGINS
        add_python(scratch)
        write_files(scratch.root, task.files)
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            scratch.git(*arguments)
        command = with_relay(agent.command(task, scratch, relay, timeout), scratch, relay.socket_path, agent.programs)
        began = time.monotonic()
        with (logs / "output.txt").open("w") as output:
            try:
                subprocess.run(
                    command, env=scratch.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=timeout
                )
            except subprocess.TimeoutExpired:
                print(f"\nStopped after {timeout:g} s.", file=output)
        seconds = time.monotonic() - began
        solved, test_output = judge(task, scratch.root)
        (logs / "tests.txt").write_text(test_output, encoding="utf-8")
        relay.save(logs / "requests.jsonl")
        shutil.copytree(
            scratch.root, logs / "project", symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__")
        )
    return Result(
        int(solved),
        len(relay.exchanges),
        agent.failed_calls((logs / "output.txt").read_text(errors="replace")),
        sum(call.tokens("prompt_tokens", "input_tokens") for call in relay.exchanges),
        sum(call.tokens("completion_tokens", "output_tokens") for call in relay.exchanges),
        round(seconds),
    )


def row(task: str, agent: str, result: Result) -> str:
    return f"| {task} | {agent} | {' | '.join(f'{figure:,}' for figure in result)} |"


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks tasks", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="tasks or groups, by name (default: all)")
    parser.add_argument("--model", help="as for `zagent-lsp run` (default: the one in your settings)")
    parser.add_argument("--tool-calls", nargs="*", choices=("auto", "native", "text"), help="zagent's modes to measure")
    parser.add_argument("--aider", type=Path, metavar="PROGRAM", help="also run this installed Aider")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one task (default: 600)")
    parser.add_argument("--jobs", type=int, default=1, help="tasks to run at once (default: 1)")
    parser.add_argument("--logs", type=Path, help="a new folder for the logs (default: one in the cache)")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str]) -> int:
    options, suite = parse_arguments(arguments), load_tasks()
    if unknown := set(options.tasks).difference(name for task in suite for name in (task.name, task.group)):
        sys.exit(f"There is no task {', '.join(unknown)}. The tasks are: {', '.join(task.name for task in suite)}.")
    if missing := [program for program in ("bwrap", "git", "node") if not shutil.which(program)]:
        sys.exit(f"The tasks need Linux with bubblewrap, git and Node.js. Not on PATH: {', '.join(missing)}.")
    endpoint = configured_endpoint(options.model)
    logs = options.logs or AppDirs.of(os.environ).cache / "tasks" / time.strftime("%Y%m%d-%H%M%S")
    if logs.exists():
        sys.exit(f"{logs} exists. Name a new folder for the logs.")
    tasks = [task for task in suite if not options.tasks or {task.name, task.group} & set(options.tasks)]
    modes = [endpoint.table.tool_calls] if options.tool_calls is None else options.tool_calls
    agents: list[Zagent | Aider] = [Zagent(mode) for mode in modes]
    agents += [Aider(options.aider)] if options.aider else []
    print(f"Model: {endpoint.label}. Logs: {logs}\n\n{HEADING}", flush=True)
    results: dict[str, list[Result]] = {agent.name: [] for agent in agents}
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        started = [
            (task, agent, pool.submit(attempt, task, agent, endpoint, logs / agent.name / task.name, options.timeout))
            for task in tasks
            for agent in agents
        ]
        try:
            for task, agent, future in started:
                results[agent.name].append(future.result())
                print(row(task.name, agent.name, future.result()), flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    for name, attempts in results.items():
        print(row(f"**All {len(tasks)}**", name, Result(*map(sum, zip(*attempts, strict=True)))))
    return 0
