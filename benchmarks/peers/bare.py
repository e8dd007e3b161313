"""The least that a step can cost on the openai SDK and anyio: no log, rules, events or budget, and bytes in and out."""

import json
import sys
from pathlib import Path

import anyio
import httpx2
import openai


async def step(client: openai.AsyncOpenAI, messages: list[bytes]) -> bool:
    """False when the model calls no tool."""
    body = b'{"model":"mock","stream":true,"messages":[%b]}' % b",".join(messages)
    response = await client.post("/chat/completions", content=body, cast_to=httpx2.Response, stream=True)
    events = [json.loads(line[5:]) for line in (await response.aread()).splitlines() if line.startswith(b"data: {")]
    pieces = [
        piece for event in events for choice in event["choices"] for piece in choice["delta"].get("tool_calls", ())
    ]
    if not pieces:
        return False
    call = pieces[0]
    call["function"]["arguments"] = "".join(piece["function"].get("arguments", "") for piece in pieces)
    given = json.loads(call["function"]["arguments"])
    if "command" in given:
        result = (await anyio.run_process(["bash", "-c", given["command"]])).stdout.decode()
    else:
        result = Path(given["file_path"]).read_text()
    added = (
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    )
    messages += (json.dumps(message).encode() for message in added)
    return True


async def main(prompt: str) -> None:
    messages = [json.dumps({"role": "user", "content": prompt}).encode()]
    async with openai.AsyncOpenAI() as client:
        while await step(client, messages):
            pass


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
