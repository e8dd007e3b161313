"""Times a local model's first token in a new chat, beside pi, with the model that you have set up."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.peers.agents import HOME, NODE, Pi
from benchmarks.tasks.agents import zagent_settings
from benchmarks.tasks.relay import Exchange, Relay, configured_endpoint
from benchmarks.tasks.sandbox import with_relay
from tests.support.scratch import Scratch
from zagent_lsp.providers.endpoint import Endpoint

PROMPT = "What does this project do?"
TIMEOUT_SECONDS = 900
WINDOW = 16_384


def with_cold_cache(endpoint: Endpoint) -> Callable[[bytes], bytes]:
    """Begins every request of one chat with the same random word, so that no earlier chat has left it in the cache."""
    word = os.urandom(3).hex()

    def rewrite(body: bytes) -> bytes:
        request = json.loads(body) | {"model": endpoint.model}
        request["messages"][0]["content"] = f"{word} {request['messages'][0]['content']}"
        return json.dumps(request).encode()

    return rewrite


def wait_for(relay: Relay, agent: subprocess.Popen[bytes], condition: Callable[[Exchange], object]) -> Exchange:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := next(filter(condition, relay.exchanges), None)):
        if agent.poll() is not None or time.monotonic() > deadline:
            sys.exit("No answer came. The model must be served by llama.cpp, Ollama or LM Studio.")
        time.sleep(0.01)
    return found


def measure(endpoint: Endpoint, tool_calls: str | None) -> str:
    """One row of the table: zagent in that mode, or pi for None."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(endpoint, Path(folder).resolve() / "relay", with_cold_cache(endpoint)) as relay,
    ):
        scratch = Scratch(folder)
        scratch.git("init", "-q")
        if tool_calls:
            scratch.configure(zagent_settings(relay, tool_calls))
            scratch.env["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
            command = [sys.executable, "-m", "benchmarks.peers.client", PROMPT, "--after-enter"]
        else:
            command = [str(NODE / "bin/node"), *Pi().command(scratch, relay.base_url, WINDOW, PROMPT)]
        keyboard = subprocess.PIPE if tool_calls else subprocess.DEVNULL
        command = with_relay(command, scratch, relay.socket_path, programs=[HOME])
        with subprocess.Popen(command, env=scratch.env, stdin=keyboard, stdout=subprocess.DEVNULL) as agent:
            try:
                return _row(relay, agent, tool_calls)
            finally:
                agent.kill()


def _row(relay: Relay, agent: subprocess.Popen[bytes], tool_calls: str | None) -> str:
    if tool_calls is None:
        answer = wait_for(relay, agent, lambda call: call.first_token_at)
        return f"| pi | | | {answer.first_token_at - answer.began_at:.1f} |"
    warm_up = wait_for(relay, agent, lambda call: call.purpose == "warmup" and call.ended_at)
    sent_at = time.monotonic()
    agent.stdin.close()
    answer = wait_for(relay, agent, lambda call: call.purpose == "turn" and call.first_token_at)
    reading = f"{warm_up.tokens('prompt_tokens'):,} | {warm_up.ended_at - warm_up.began_at:.1f}"
    return f"| zagent, {tool_calls} | {reading} | {answer.first_token_at - sent_at:.1f} |"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks first_token", description=__doc__)
    parser.add_argument("--model", help="as for `zagent-lsp run` (default: the one in your settings)")
    endpoint = configured_endpoint(parser.parse_args(arguments).model)
    Pi().install()
    print("| Agent | Tokens read beforehand | Seconds for that | Seconds to the first token |\n|---|---|---|---|")
    for tool_calls in ("text", "native", None):
        print(measure(endpoint, tool_calls), flush=True)
    return 0
