"""How each agent is set up for a task, and what can be read from its output."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tasks.relay import Relay
from benchmarks.tasks.task import Task
from tests.support.scratch import Scratch


def zagent_settings(relay: Relay, tool_calls: str) -> str:
    """The user's model, at the relay's address."""
    endpoint = relay.endpoint
    table = {
        "name": endpoint.model,
        "base_url": relay.base_url,
        "api": endpoint.api,
        "window": endpoint.table.window,
        "max_output_tokens": endpoint.max_output_tokens,
        "reasoning_effort": endpoint.effort,
        "tool_calls": tool_calls,
        **{f"extra_body.{json.dumps(key)}": value for key, value in endpoint.table.extra_body.items()},
    }
    lines = [f"{key} = {_toml(value)}" for key, value in table.items() if value is not None]
    return "\n".join(['model = "measured"', "[models.measured]", *lines, ""])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


class Zagent:
    """Is given the prompt and nothing else."""

    programs: Sequence[Path] = ()

    def __init__(self, tool_calls: str) -> None:
        self.name = f"zagent-{tool_calls}"
        self._tool_calls = tool_calls

    def command(self, task: Task, scratch: Scratch, relay: Relay, timeout: float) -> list[str]:
        limits = f"timeouts = {{ first_byte = {timeout}, idle = {timeout} }}\n[tools]\nmax_steps = 30\n"
        scratch.configure(zagent_settings(relay, self._tool_calls) + limits)
        return [sys.executable, "-m", "zagent_lsp", "run", "--mode", "bypassPermissions", "--json", task.prompt]

    def failed_calls(self, output: str) -> int:
        """Calls that were refused, and blocks that could not be applied. A command that fails has still run."""
        events = [json.loads(line) for line in output.splitlines() if line.startswith('{"') and line.endswith("}")]
        payloads = [(event["type"], event["payload"]) for event in events]
        refused = sum(
            kind == "tool_finished" and fields["isError"] and fields["toolName"] != "Bash" for kind, fields in payloads
        )
        return refused + sum(kind == "context_added" and fields["name"] == "not applied" for kind, fields in payloads)


class Aider:
    """Is also given every source to edit, the tests to read, and the command that runs them after each edit."""

    name = "aider"

    def __init__(self, program: Path) -> None:
        self._program = program.resolve()
        python = Path(self._program.read_text(errors="replace").partition("\n")[0].removeprefix("#!").strip())
        self.programs = (self._program.parents[1], python.resolve().parents[1])

    def command(self, task: Task, scratch: Scratch, relay: Relay, timeout: float) -> list[str]:
        scratch.env |= {"OPENAI_API_BASE": relay.base_url, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        quiet = "--no-check-update --no-analytics --no-show-model-warnings --no-show-release-notes --no-gitignore"
        command = [str(self._program), "--model", f"openai/{relay.endpoint.model}", "--edit-format", "whole"]
        command += [*quiet.split(), "--yes-always", "--no-stream", "--no-pretty", "--no-auto-commits"]
        command += ["--timeout", str(timeout)]
        if task.tests:
            command += ["--auto-test", "--test-cmd", shlex.join(task.test_command(task.tests))]
        command += (f"--read={name}" for name in task.tests)
        return [*command, "--message", task.prompt, *(name for name in task.files if name not in task.tests)]

    def failed_calls(self, output: str) -> int:
        return output.count("did not conform to the edit format")
