"""An editor in miniature: one buffer, which it edits and saves when the server asks, and a running commentary."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from zagent_lsp import __version__


class DemoEditor:
    """An LSP client that allows every question, and narrates what the server does."""

    def __init__(self, path: Path, text: str, say: Callable[[str, str], None]) -> None:
        self.client = LanguageClient("zagent-demo", __version__)
        self.path, self.text, self._version, self._say = path, text, 1, say
        self._reply = ""
        handlers: dict[str, Callable[[Any], Any]] = {
            "zagent/event": self._event,
            "zagent/permission/request": self._permission,
            "zagent/document/save": self._save,
            types.WORKSPACE_APPLY_EDIT: self._apply_edit,
            types.WINDOW_WORK_DONE_PROGRESS_CREATE: lambda _: None,
            types.PROGRESS: self._progress,
        }
        for method, handler in handlers.items():
            self._register(method, handler)

    async def open(self) -> None:
        capabilities = types.ClientCapabilities(
            window=types.WindowClientCapabilities(work_done_progress=True),
            experimental={"zagent": {"permission": True, "save": True}},
        )
        await self.client.initialize_async(types.InitializeParams(capabilities, root_uri=self.path.parent.as_uri()))
        self.client.initialized(types.InitializedParams())
        document = types.TextDocumentItem(self.path.as_uri(), "python", self._version, self.text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(document))

    async def request(self, method: str, **params: object) -> Any:
        return await self.client.protocol.send_request_async(f"zagent/{method}", params)

    def _register(self, method: str, handler: Callable[[Any], Any]) -> None:
        self.client.feature(method)(lambda params: handler(params))

    def _event(self, event: Any) -> None:
        payload = event.payload
        if event.type == "text_delta":
            self._reply += payload.text
        elif event.type == "usage":
            self._say("model", self._reply)
            self._reply = ""
        elif event.type == "tool_started":
            self._say("tool", payload.title)
        elif event.type == "tool_finished" and payload.toolName != "Edit":
            self._say("", payload.output)
        elif event.type == "warning":
            self._say("warning", payload.message)

    def _permission(self, request: Any) -> dict[str, str]:
        self._say("asks", f"{request.reason} ({request.riskLevel} risk)\n{getattr(request, 'diff', '')}")
        self._say("you", "Allow" + (", and save my unsaved line too" if request.toolName == "Save" else ""))
        return {"decision": "allow"}

    def _apply_edit(self, params: types.ApplyWorkspaceEditParams) -> types.ApplyWorkspaceEditResult:
        (change,) = params.edit.document_changes or ()
        if not isinstance(change, types.TextDocumentEdit) or change.text_document.version != self._version:
            return types.ApplyWorkspaceEditResult(False)
        for edit in reversed(change.edits):
            assert isinstance(edit, types.TextEdit)
            lines = self.text.splitlines(keepends=True)
            start, end = (sum(map(len, lines[: at.line])) + at.character for at in (edit.range.start, edit.range.end))
            self.text = self.text[:start] + edit.new_text + self.text[end:]
        self._say("editor", f"workspace/applyEdit changed the buffer at version {self._version}; the disk is untouched")
        self._version += 1
        document = types.VersionedTextDocumentIdentifier(self._version, self.path.as_uri())
        whole = types.TextDocumentContentChangeWholeDocument(self.text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))
        return types.ApplyWorkspaceEditResult(True)

    def _save(self, _: object) -> dict[str, bool]:
        self.path.write_bytes(self.text.encode())
        self.client.text_document_did_save(
            types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(self.path.as_uri()))
        )
        self._say("editor", f"saved {self.path.name}")
        return {"saved": True}

    def _progress(self, params: types.ProgressParams) -> None:
        value = params.value or {}
        if value["kind"] != "report":
            self._say("progress", f"workDoneProgress {value['kind']}: {value.get('title') or value['message']}")
