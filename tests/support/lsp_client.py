"""An editor made of pytest-lsp's client: the real server over real stdio, with buffers, edits and answers."""

import asyncio
import json
import shutil
import sys
from codecs import BOM_UTF8
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcMethodNotFound
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCProtocol,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    default_converter,
)
from pytest_lsp import LanguageClient
from pytest_lsp.protocol import LanguageClientProtocol

from tests.support.buffers import range_of, spans_of
from tests.support.model_server import call, until
from zagent_lsp.frontends.uris import path_of

PLUGIN = {"permission": True, "save": True, "reload": True}
NOTIFICATIONS = (
    "zagent/event",
    "zagent/transcript",
    "zagent/session/state",
    "$/progress",
    "window/showMessage",
    "window/logMessage",
    "textDocument/publishDiagnostics",
)


class PlainProtocol(LanguageClientProtocol):
    """Messages stay plain JSON, so tests see what is on the wire."""

    def get_message_type(self, method):
        return None

    def get_result_type(self, method):
        return None

    def send_request_async(self, *arguments):
        """Sent at once, so that requests and notifications keep their order."""
        return asyncio.wrap_future(self.send_request(*arguments[:2], None, *arguments[2:]))

    def _handle_request(self, *arguments):
        JsonRPCProtocol._handle_request(self, *arguments)

    def _handle_notification(self, method, params):
        if method == "$/cancelRequest":
            self._handle_cancel_notification(params["id"])
        else:
            super()._handle_notification(method, params)

    def _send_data(self, data):
        if self.writer and not self.writer.is_closing():
            super()._send_data(data)


def plain_converter():
    converter = default_converter()
    for kind in (JsonRPCNotification, JsonRPCRequestMessage):
        converter.register_structure_hook(kind, lambda data, cls: cls(**({"params": None} | data)))
    converter.register_structure_hook(JsonRPCResponseMessage, lambda data, cls: cls(**data))
    return converter


class Editor:
    """An LSP client with buffers, which records what the server sends."""

    def __init__(self, scratch, model):
        self.scratch, self.model = scratch, model
        self.buffers, self.versions = {}, {}
        self.notifications = {method: [] for method in NOTIFICATIONS}
        self.requests = []
        """The method and params of each request from the server."""
        self.handlers = {
            "workspace/applyEdit": self._apply_edit,
            "zagent/permission/request": lambda _: {"decision": "allow"},
            "zagent/document/save": lambda params: {"saved": self.save(params["uri"])},
            "zagent/document/reload": lambda params: {"reloaded": self.reload(params["uri"])},
            "window/workDoneProgress/create": lambda _: None,
            "window/showMessageRequest": lambda params: params["actions"][1],
            "window/showDocument": lambda params: {"success": bool(self.open(params["uri"]))},
            "workspace/configuration": lambda _: [None],
            "zagent/editor/diagnostics": None,
            "zagent/editor/navigate": None,
            "zagent/editor/rename": None,
        }
        """Replace one to change the editor's ways. None answers method-not-found."""
        self.client = self.session_id = None

    async def start(self, features=PLUGIN, encoding="utf-16", options=None, **capabilities):
        self.encoding, self.client = (
            encoding,
            LanguageClient(protocol_cls=PlainProtocol, converter_factory=plain_converter),
        )
        for method, received in self.notifications.items():
            self.client.feature(method)(lambda params, received=received: received.append(params))
        for method in self.handlers:
            self._serve(method)
        await self.client.start_io(sys.executable, "-m", "zagent_lsp", env=self.scratch.env, cwd=self.scratch.folder)
        self.process, self.client.capabilities = self.client._server, types.ClientCapabilities()
        capabilities |= {"general": {"positionEncodings": [encoding]}, "window": {"workDoneProgress": True}}
        if features is not None:
            capabilities["experimental"] = {"zagent": features}
        params = {"rootUri": self.scratch.root.as_uri(), "capabilities": capabilities, "initializationOptions": options}
        self.initialize_result = await self.request("initialize", **params)
        self.notify("initialized")
        return self

    async def close(self):
        if self.client:
            if self.process.returncode is None:
                self.process.stdin.close()
            await asyncio.wait_for(self.process.wait(), 20)
            await self.client.stop()
        self.client, self.buffers = None, {}

    def request(self, method, **params):
        return self.client.protocol.send_request_async(method, params)

    def notify(self, method, **params):
        self.client.protocol.notify(method, params)

    async def session(self, **params):
        if self.session_id is None or params:
            self.session_id = (await self.request("zagent/session/new", **params))["sessionId"]
        return self.session_id

    async def ask(self, method, **params):
        """A `zagent/` request about the session."""
        return await self.request(f"zagent/{method}", sessionId=await self.session(), **params)

    async def run(self, text="go", **params):
        return await self.ask("turn/run", text=text, **params)

    async def use(self, name, /, **arguments):
        self.model.script(call(name, **arguments))
        assert (result := await self.run())["status"] == "completed", result
        return self.seen("tool_finished")[-1]

    async def command(self, name, *arguments):
        return await self.request("workspace/executeCommand", command=name, arguments=list(arguments))

    def seen(self, kind):
        return [event["payload"] for event in self.notifications["zagent/event"] if event["type"] == kind]

    def asked(self, method="zagent/permission/request"):
        return [params for name, params in self.requests if name == method]

    async def wait_for(self, kind, count=1):
        await until(lambda: len(self.seen(kind)) >= count)
        return self.seen(kind)[count - 1]

    def uri(self, name):
        return name if str(name).startswith("file:") else (self.scratch.root / name).as_uri()

    def text(self, name):
        return self.buffers[self.uri(name)]

    def open(self, name, text=None):
        uri = self.uri(name)
        if uri not in self.buffers:
            self.buffers[uri], self.versions[uri] = _read(uri) if text is None else text, 1
            self.notify(
                "textDocument/didOpen",
                textDocument={"uri": uri, "languageId": "", "version": 1, "text": self.buffers[uri]},
            )
        return uri

    def type(self, name, text, start=None, end=None):
        """At the end of the buffer, unless offsets are given."""
        old = self.text(name)
        start = len(old) if start is None else start
        self._change(self.uri(name), [(start, start if end is None else end, text)])

    def save(self, name):
        path, data = path_of(self.uri(name)), self.text(name).encode()
        had_mark = path.is_file() and path.read_bytes().startswith(BOM_UTF8)
        path.write_bytes(BOM_UTF8 + data.removeprefix(BOM_UTF8) if had_mark else data)
        self.notify("textDocument/didSave", textDocument={"uri": self.uri(name)})
        return True

    def reload(self, name):
        self.type(name, _read(self.uri(name)), 0, len(self.text(name)))
        return True

    def shut(self, name):
        if self.buffers.pop(self.uri(name), None) is not None:
            self.notify("textDocument/didClose", textDocument={"uri": self.uri(name)})

    def _serve(self, method):
        async def handle(params):
            self.requests.append((method, params))
            if self.handlers[method] is None:
                raise JsonRpcMethodNotFound
            answer = self.handlers[method](params)
            return await answer if asyncio.isfuture(answer) or asyncio.iscoroutine(answer) else answer

        self.client.feature(method)(handle)

    def _change(self, uri, spans):
        changes = []
        for start, end, new in spans:
            text = self.buffers[uri]
            changes.append({"range": range_of(text, start, end, self.encoding), "text": new})
            self.buffers[uri] = text[:start] + new + text[end:]
        self.versions[uri] += 1
        self.notify(
            "textDocument/didChange", textDocument={"uri": uri, "version": self.versions[uri]}, contentChanges=changes
        )

    def _apply_edit(self, params):
        for change in json.loads(json.dumps(params))["edit"]["documentChanges"]:
            path = path_of(change.get("uri") or change.get("oldUri") or change["textDocument"]["uri"])
            if change.get("kind") == "create":
                path.touch()
            elif change.get("kind") in ("delete", "rename"):
                for uri in [opened for opened in self.buffers if path_of(opened).is_relative_to(path)]:
                    self.shut(uri)
                if change["kind"] == "rename":
                    path.rename(path_of(change["newUri"]))
                else:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            else:
                uri = self.open(change["textDocument"]["uri"])
                if change["textDocument"]["version"] not in (None, self.versions[uri]):
                    return {"applied": False}
                self._change(uri, spans_of(self.buffers[uri], change["edits"], self.encoding))
        return {"applied": True}


def _read(uri):
    return Path(path_of(uri)).read_bytes().decode("utf-8-sig", "replace")
