"""Real llama.cpp, with a model of 135 million parameters: enough to check the wire, and nothing of task quality.

It runs only where ZAGENT_GGUF names the model's file. docs/models.md has the command.
"""

import os
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.model_server import until
from tests.support.scratch import need_program
from zagent_lsp.base.messages import AssistantMessage, ToolCall
from zagent_lsp.history import entries as log

pytestmark = [
    pytest.mark.skipif(not os.environ.get("ZAGENT_GGUF"), reason="opt-in: set ZAGENT_GGUF"),
    pytest.mark.timeout(1500),
]
OTHER_TOOLS = "Glob Grep Edit Bash TaskOutput TaskStop WebFetch TodoWrite ExitPlanMode Recall Agent Memory".split()


@pytest.fixture
async def llama(agent, scratch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    template = Path(__file__).parents[1] / "support/llama/tools.jinja"
    options = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 --temp 0 --jinja --chat-template-file".split()

    def healthy():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    command = [need_program("llama-server"), "-m", os.environ["ZAGENT_GGUF"], *options, template]
    with subprocess.Popen(command, env=scratch.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            await until(healthy, 120)
            scratch.use_model(f"http://127.0.0.1:{port}/v1", "smol")
            yield
        finally:
            server.kill()


def configure(scratch, context=""):
    scratch.configure(
        f"[permissions]\ndeny = {OTHER_TOOLS}\n[tools]\nmax_steps = 2\n[context]\nmax_output_tokens = 60\n{context}"
    )


async def test_a_turn_streams_and_the_window_is_discovered(llama, agent, scratch):
    configure(scratch)
    await (await agent.begin("Say hello.")).result()
    assert len(agent.seen("text_delta")) > 1 and agent.seen("usage")[0].step.input_tokens > 300
    assert (await agent.session.context()).window == 4096 and "-c 32768" in agent.warnings


async def test_a_tool_call_is_made_and_run(llama, agent, scratch):
    """So small a model makes a proper call only after it has been shown some."""
    configure(scratch)
    scratch.write("c.txt", "cherry\n")
    await agent.start()
    history = agent.history
    for name, fruit in (("a.txt", "apple"), ("b.txt", "banana")):
        history.append(log.UserEntry(f"Read {name}"))
        history.append(
            log.AssistantEntry(AssistantMessage("", (ToolCall(name, "Read", f'{{"file_path": "{name}"}}'),)))
        )
        history.append(log.ResultEntry(name, "Read", f"1\t{fruit}"))
        history.append(log.AssistantEntry(AssistantMessage(f"It says {fruit}.")))
    await (await agent.begin("Read c.txt")).result()
    assert agent.seen("tool_finished")[0].output == "1\tcherry"


async def test_a_real_overflow_is_recovered_from(llama, agent, scratch):
    configure(scratch, "window = 128000\nmax_attempts = 1")
    await agent.start()
    history = agent.history
    for number in range(12):
        history.append(log.UserEntry(f"Question {number}"))
        history.append(log.AssistantEntry(AssistantMessage("The quick brown fox jumps over the lazy dog. " * 40)))
    await (await agent.begin("Say hello.")).result()
    compaction = agent.seen("compact_completed")[0]
    assert (compaction.trigger, compaction.state) == ("reactive", "completed") and agent.seen("usage")
    assert (await agent.session.context()).window == 4096
