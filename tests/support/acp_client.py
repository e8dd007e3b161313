"""A small client for `zagent-lsp acp`, on raw stdio. It checks every message that it gets against ACP's schema.

It plays an editor too: `unsaved` holds the text of its modified buffers, and like Zed it saves at each write.
"""

import asyncio
import functools
import json
import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import jsonschema
import pytest

TOOLS = Path(__file__).parents[2] / "editors/acp/node_modules"
FILES = {"fs": {"readTextFile": True, "writeTextFile": True}}
EVERYTHING = FILES | {"session": {"notices": {}, "compaction": {}}, "subagents": {}, "elicitation": {"form": {}}}
EVERYTHING |= {"_meta": {"terminal_output": True}}


def need_tool(name):
    """A file that `editors/acp/check` installs. Without it the test skips, or fails in CI."""
    if (TOOLS / name).exists():
        return TOOLS / name
    reason = f"{name} is missing: run editors/acp/check"
    return pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


@functools.cache
def definitions():
    return json.loads(need_tool("@agentclientprotocol/sdk/schema/v1/schema.json").read_bytes())["$defs"]


@functools.cache
def validator(name):
    return jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions()})


@functools.cache
def definition_of(method, suffix):
    """The envelopes take anything as an extension, so a message is checked against its own method's definition."""
    (name,) = (key for key, value in definitions().items() if value.get("x-method") == method and key.endswith(suffix))
    return name


def schema_errors(message, answered_method=None):
    """What is wrong with one message from the agent, by the stable schema of version 1."""
    if "method" in message:
        name, body = definition_of(message["method"], "Request" if "id" in message else "Notification"), "params"
    elif "error" in message:
        name, body = "Error", "error"
    else:
        name, body = definition_of(answered_method, "Response"), "result"
    errors = [f"{name}: {error.message[:500]}" for error in validator(name).iter_errors(message[body])]
    return errors if message.get("jsonrpc") == "2.0" else [*errors, "no jsonrpc field"]


class AcpError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class AcpClient:
    def __init__(self, scratch):
        self.scratch, self.session_id, self.process = scratch, None, None
        self.received, self.violations = [], []
        self.unsaved, self.may_log = {}, False
        self.answers = []
        """For permission requests, in order: an option's id, or an async function of the params. Then `otherwise`."""
        self.otherwise = "allow"
        self.handlers = {
            "session/request_permission": self._answer,
            "fs/read_text_file": self.read_file,
            "fs/write_text_file": self.write_file,
        }
        self._ids, self._waiting, self._tasks = count(1), {}, set()

    async def start(self, name="zed", capabilities=FILES, arguments=()):
        definitions()
        command = (sys.executable, "-m", "zagent_lsp", "acp", *arguments)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        self.process = await asyncio.create_subprocess_exec(
            *command, cwd=self.scratch.home, env=self.scratch.env, limit=1 << 28, **pipes
        )
        self._reader, self._log = asyncio.create_task(self._read()), asyncio.create_task(self.process.stderr.read())
        return await self.initialize(name, capabilities)

    async def initialize(self, name, capabilities):
        info = {"name": name, "version": "1"}
        return await self.request("initialize", protocolVersion=1, clientCapabilities=capabilities, clientInfo=info)

    async def close(self):
        """Goes away as an editor does, and checks what the agent has sent and logged."""
        if process := self.process:
            process.stdin.close()
            await asyncio.gather(process.wait(), self._reader)
            self.process = None
            for task in self._tasks:
                task.cancel()
            log = (await self._log).decode()
            assert not self.violations, self.violations
            assert self.may_log or not log, log
            return process.returncode
        return None

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(line + b"\n")

    def request(self, method, **params):
        """Sent at once. The result is a future."""
        self.last_id, future = next(self._ids), asyncio.get_running_loop().create_future()
        self._waiting[self.last_id] = method, future
        self.send({"id": self.last_id, "method": method, "params": params})
        return future

    async def open(self, method="session/new", **params):
        params = {"cwd": str(self.scratch.root), "mcpServers": []} | params
        result = await self.request(method, **params)
        self.session_id = result.get("sessionId") or params["sessionId"]
        return result

    def prompt(self, *blocks):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks or ["go"]]
        return self.request("session/prompt", sessionId=self.session_id, prompt=blocks)

    def set_option(self, name, value):
        return self.request("session/set_config_option", sessionId=self.session_id, configId=name, value=value)

    def cancel(self, session_id=None):
        self.send({"method": "session/cancel", "params": {"sessionId": session_id or self.session_id}})

    def asked(self, method="session/request_permission"):
        return [message["params"] for message in self.received if message.get("method") == method]

    def updates(self, *kinds, session_id=None):
        wanted = session_id or self.session_id
        updates = (params["update"] for params in self.asked("session/update") if params["sessionId"] == wanted)
        return [update for update in updates if not kinds or update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk", session_id=None):
        return "".join(update["content"].get("text", "") for update in self.updates(kind, session_id=session_id))

    def calls(self, session_id=None):
        """Each tool call as the client now shows it."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update", session_id=session_id):
            assert (update["toolCallId"] in calls) == (update["sessionUpdate"] == "tool_call_update"), update
            calls[update["toolCallId"]] = calls.get(update["toolCallId"], {}) | update | {"sessionUpdate": "tool_call"}
        return list(calls.values())

    async def read_file(self, params):
        path = Path(params["path"])
        if path in self.unsaved:
            return {"content": self.unsaved[path]}
        return {"content": path.read_text(encoding="utf-8-sig", errors="replace")}

    async def write_file(self, params):
        self.unsaved.pop(path := Path(params["path"]), None)
        path.write_bytes(params["content"].encode())
        return {}

    async def _answer(self, params):
        answer = self.answers.pop(0) if self.answers else self.otherwise
        picked = await answer(params) if callable(answer) else answer
        return {"outcome": {"outcome": "selected", "optionId": picked} if picked else {"outcome": "cancelled"}}

    async def _serve(self, request):
        try:
            response = {"result": await self.handlers[request["method"]](request["params"])}
        except OSError as error:
            response = {"error": {"code": -32603, "message": str(error)}}
        if self.process:
            self.send({"id": request["id"], **response})

    async def _read(self):
        while line := await self.process.stdout.readline():
            self.received.append(message := json.loads(line))
            method, future = (None, None) if "method" in message else self._waiting.pop(message["id"], (None, None))
            self.violations += schema_errors(message, method)
            if future:
                with suppress(asyncio.InvalidStateError):
                    if "error" in message:
                        future.set_exception(AcpError(message["error"]))
                    else:
                        future.set_result(message["result"])
            elif "method" in message and "id" in message:
                self._tasks.add(asyncio.create_task(self._serve(message)))
        for _, future in self._waiting.values():
            future.cancel()
        self._waiting.clear()
