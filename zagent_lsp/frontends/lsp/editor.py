"""Implements the `Editor` port over LSP: edits, saves, reloads, diagnostics, navigation and renames.

An edit counts as made when our copy of the buffer shows it, whatever the client answered.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio
import anyio.to_thread
import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.frontends.lsp import protocol
from zagent_lsp.frontends.lsp.documents import DocumentStore, real_path_of
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.frontends.lsp.rpc import Connection
from zagent_lsp.frontends.lsp.workspace_edits import refactoring_of
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.editor import Buffer, BufferEvent, Capabilities, Diagnostic, Location, Refactoring
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import normalize_text
from zagent_lsp.workspace.diff import Splice, splices, with_line_ends
from zagent_lsp.workspace.nearness import is_nearer
from zagent_lsp.workspace.workspace import sized

T = TypeVar("T")

ANSWER_SECONDS = 60
"""Some editors ask the user before they apply an edit."""
CONFIRM_SECONDS = 10
LATE_SECONDS = 1.5
"""The slowest editor reports a change after about half of this."""
SECOND_LOOK_SECONDS = 0.3
POLL_SECONDS = 0.25
SEVERITIES: dict[int, Literal["error", "warning", "information", "hint"]] = {2: "warning", 3: "information", 4: "hint"}


class LspEditor:
    """The editor as the workspace sees it. Each method is one or more requests to the client."""

    def __init__(
        self,
        client: Connection,
        documents: DocumentStore,
        capabilities: Capabilities,
        name: str,
        roots: Callable[[], Sequence[Path]],
    ) -> None:
        self.capabilities = capabilities
        self.editing: dict[Buffer, str] = {}
        """Buffers with an edit under way, and what each should become."""
        self._client, self._documents, self._name, self._roots = client, documents, name, roots
        self._landed: set[Buffer] = set()
        self._buffer_event: anyio.Event | None = None
        documents.has_returns_in_lines = name == "Neovim"
        documents.watch(self._on_buffer_event)

    def buffer(self, path: Path) -> Buffer | None:
        return self._documents.at(path)

    def buffers(self) -> Sequence[Buffer]:
        return list(self._documents.by_uri.values())

    def watch(self, listener: Callable[[BufferEvent, Buffer], None]) -> None:
        self._documents.watch(listener)

    def uri_of(self, path: Path) -> str:
        """As the editor spells it, or it would open the file a second time under its real name."""
        return buffer.uri if (buffer := self.buffer(path)) else self._uri_on_disk(path)

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = anyio.current_time() + seconds
        while not condition():
            if (left := deadline - anyio.current_time()) <= 0:
                return False
            self._buffer_event = self._buffer_event or anyio.Event()
            with anyio.move_on_after(min(left, POLL_SECONDS)):
                await self._buffer_event.wait()
        return True

    async def replace(self, buffer: Buffer, text: str) -> bool:
        before = buffer.text
        changes = await sized(len(before), lambda: splices(before, text))
        return buffer.text is before and await self.splice(buffer, changes)

    async def splice(self, buffer: Buffer, changes: Sequence[Splice]) -> bool:
        """`changes` are to the buffer's present text. False if the user typed first."""
        before = buffer.text
        if buffer.version == 0 and self._name == "Neovim":
            # Neovim does not check version 0. An edit that changes nothing moves it on.
            await self._apply(_document_edit(buffer.uri, 0, [_text_edit(Position(0, 0), Position(0, 0), "")]))
            await self.wait_until(lambda: buffer.version != 0, LATE_SECONDS)
            if buffer.text != before:
                return False
        version, expected = buffer.version, spliced(before, changes)
        self.editing[buffer] = expected

        def moved() -> bool:
            return buffer.version != version or buffer.text != before or not self._is_open(buffer)

        def landed() -> bool:
            if buffer in self._landed or (moved() and normalize_text(buffer.text) == normalize_text(expected)):
                return True
            return buffer.text != before and is_nearer(buffer.text, expected, before)

        try:
            refusal = await self._apply(_document_edit(buffer.uri, version, self._text_edits(before, changes)))
            if not await self.wait_until(moved, CONFIRM_SECONDS if refusal is None else LATE_SECONDS):
                cause = (
                    f"refused the edit: {refusal}"
                    if refusal
                    else "took the edit but has not shown it. Read the file to see"
                )
                raise ToolError(f"The editor {cause}.")
            return refusal is None and await self.wait_until(landed, SECOND_LOOK_SECONDS)
        finally:
            self.editing.pop(buffer, None)
            self._landed.discard(buffer)

    async def edit_unopened(self, path: Path, before: str | None, after: str) -> bool:
        if normalize_text(after) == normalize_text(before or ""):
            # Our copy could not show that such an edit, to line ends alone, had arrived.
            return False
        uri = self.uri_of(path)
        changes = await sized(len(after), lambda: splices(before or "", after))
        create = [{"kind": "create", "uri": uri}] if before is None else []
        edit = _document_edit(uri, None, self._text_edits(before or "", changes))
        if self.buffer(path) or await self._apply(*create, edit) is not None:
            return False

        def in_buffer() -> bool:
            buffer = self.buffer(path)
            return buffer is not None and normalize_text(buffer.text) != normalize_text(before or "")

        async def arrives(seconds: float) -> bool:
            for _ in range(round(seconds / POLL_SECONDS)):
                if await self.wait_until(in_buffer, POLL_SECONDS):
                    return True
                if not self.buffer(path) and await anyio.to_thread.run_sync(_on_disk, path) == normalize_text(after):
                    return True
            return False

        if not await arrives(LATE_SECONDS * 2):
            # The editor holds the file, and has not told us of it.
            if not (self.capabilities.save and await self.save(path) and await arrives(LATE_SECONDS)):
                raise ToolError("The editor took the edit but has not shown it. Read the file to see.")
        # Neovim gives a new file a blank line of its own, and an editor may choose other line ends.
        if (
            (buffer := self.buffer(path))
            and before is None
            and normalize_text(buffer.text) == normalize_text(after) + "\n"
        ):
            await self.replace(buffer, with_line_ends(buffer.text, after))
        return True

    async def move(self, path: Path, new_path: Path) -> bool:
        refusal = await self._apply({"kind": "rename", "oldUri": self._own_uri(path), "newUri": self.uri_of(new_path)})
        return (
            refusal is None
            and await self.wait_until(lambda: os.path.lexists(new_path), LATE_SECONDS)
            and await self._wait_until_closed(path)
        )

    async def delete(self, path: Path) -> bool:
        refusal = await self._apply({"kind": "delete", "uri": self._own_uri(path), "options": {"recursive": True}})
        return (
            refusal is None
            and await self.wait_until(lambda: not os.path.lexists(path), LATE_SECONDS)
            and await self._wait_until_closed(path)
        )

    async def save(self, path: Path) -> bool:
        with suppress(ToolError):
            return (
                await self._ask("document/save", protocol.DocumentRef(self.uri_of(path)), protocol.SaveResult)
            ).saved
        return False

    async def reload(self, buffer: Buffer) -> bool:
        with suppress(ToolError):
            return (
                await self._ask("document/reload", protocol.DocumentRef(buffer.uri), protocol.ReloadResult)
            ).reloaded
        return False

    async def diagnostics(self, path: Path | None, wait_seconds: float = 0) -> Sequence[Diagnostic]:
        params = protocol.DiagnosticsParams(self.uri_of(path) if path else None, int(wait_seconds * 1000))
        found = (
            await self._ask("editor/diagnostics", params, protocol.DiagnosticsResult, wait_seconds + 3)
        ).diagnostics
        return [
            Diagnostic(
                where, reported.range.start.line + 1, _describe(reported), SEVERITIES.get(reported.severity, "error")
            )
            for reported in found
            if reported.source != "zagent" and (where := real_path_of(reported.uri))
        ]

    async def navigate(
        self,
        action: Literal["definition", "references", "symbols"],
        path: Path | None,
        at: tuple[int, str] | None,
        query: str | None,
    ) -> Sequence[Location]:
        position = Position(at[0] - 1, self._documents.width(at[1])) if at else None
        params = protocol.NavigateParams(action, self.uri_of(path) if path else None, position, query)
        found = (await self._ask("editor/navigate", params, protocol.NavigateResult)).locations
        return [
            Location(where, reported.range.start.line + 1, " ".join(filter(None, [reported.kind, reported.name])))
            for reported in found
            if (where := real_path_of(reported.uri))
        ]

    async def rename(self, path: Path, at: tuple[int, str], new_name: str) -> Refactoring:
        params = protocol.RenameParams(self.uri_of(path), Position(at[0] - 1, self._documents.width(at[1])), new_name)
        result = await self._ask("editor/rename", params, protocol.RenameResult, ANSWER_SECONDS)
        if result.edit is None:
            raise ToolError(f"The editor cannot rename that: {(result.failure_reason or 'no reason given')[:500]}")
        return refactoring_of(result.edit, result.position_encoding)

    def _uri_on_disk(self, path: Path) -> str:
        root = next((folder for folder in self._roots() if path.is_relative_to(folder.resolve())), None)
        return (root / path.relative_to(root.resolve()) if root else path).as_uri()

    def _own_uri(self, path: Path) -> str:
        """Never that of a link through which the file is open: the editor would move or delete the link."""
        spelled = path_of(uri := self.uri_of(path))
        return self._uri_on_disk(path) if spelled and spelled.is_symlink() else uri

    async def _wait_until_closed(self, path: Path) -> bool:
        """Editors close the buffers a moment later, and Helix not at all."""
        await self.wait_until(
            lambda: not any(buffer.path.is_relative_to(path) for buffer in self.buffers()), SECOND_LOOK_SECONDS
        )
        return True

    async def _ask(self, method: str, params: object, result: type[T], seconds: float = CONFIRM_SECONDS * 2) -> T:
        try:
            with anyio.fail_after(seconds):
                answer = await self._client.request(f"zagent/{method}", params)
            return msgspec.convert(_without_nulls(answer), result, strict=False)
        except (JsonRpcException, TimeoutError, msgspec.ValidationError) as error:
            if isinstance(error, JsonRpcMethodNotFound) and method.startswith("document/"):
                self.capabilities = msgspec.structs.replace(self.capabilities, **{method.partition("/")[2]: False})
            raise ToolError(f"The editor did not answer zagent/{method}: {error or 'it took too long'}.") from None

    async def _apply(self, *document_changes: dict[str, Any]) -> str | None:
        """Why it was refused, if it was."""
        try:
            with anyio.fail_after(ANSWER_SECONDS):
                # No label: Neovim would print it, at each edit of a streaming chat file.
                params = {"edit": {"documentChanges": document_changes}}
                answer = await self._client.request(types.WORKSPACE_APPLY_EDIT, params)
        except JsonRpcException as error:
            return str(error)
        except TimeoutError:
            raise ToolError(
                f"The editor did not answer an edit within {ANSWER_SECONDS} s. Read the file to see."
            ) from None
        answer = answer if isinstance(answer, dict) else {}
        return None if answer.get("applied") else str(answer.get("failureReason") or "no reason given")

    def _text_edits(self, text: str, changes: Sequence[Splice]) -> list[dict[str, Any]]:
        changes = (
            [*changes[:-1], _before_last_line_end(text, changes[-1], changes[-2].end if changes[1:] else 0)]
            if changes
            else []
        )
        places = self._documents.positions(
            text, [offset for change in changes for offset in (change.start, change.end)]
        )
        return [_text_edit(next(places), next(places), change.text) for change in changes]

    def _is_open(self, buffer: Buffer) -> bool:
        return self._documents.by_uri.get(buffer.uri) is buffer

    def _on_buffer_event(self, _: BufferEvent, buffer: Buffer) -> None:
        if self.editing.get(buffer) == buffer.text:
            self._landed.add(buffer)
        if buffer_event := self._buffer_event:
            self._buffer_event = None
            buffer_event.set()


def _before_last_line_end(text: str, change: Splice, earliest: int) -> Splice:
    """The same change, kept off the place after the final newline, which Neovim takes for a line of its own."""
    eol = "\r\n" if text.endswith("\r\n") else "\n"
    start, end, new = change
    if (
        end == len(text)
        and text.endswith(eol)
        and start - len(eol) >= earliest
        and (text[:start] + new).endswith(eol)
        and text[:start].endswith(eol)
    ):
        return Splice(start - len(eol), end - len(eol), (eol + new).removesuffix(eol))
    return change


def spliced(text: str, changes: Sequence[Splice]) -> str:
    ends = [0, *(change.end for change in changes)]
    return "".join(
        [*(text[at : change.start] + change.text for at, change in zip(ends, changes, strict=False)), text[ends[-1] :]]
    )


def _text_edit(start: Position, end: Position, text: str) -> dict[str, Any]:
    return {"range": Range(start, end), "newText": text}


def _document_edit(uri: str, version: int | None, edits: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"textDocument": {"uri": uri, "version": version}, "edits": edits}


def _on_disk(path: Path) -> str | None:
    with suppress(OSError, UserError):
        return normalize_text(read_text(path, 2 << 20))
    return None


def _describe(diagnostic: protocol.EditorDiagnostic) -> str:
    origin = " ".join(str(part) for part in (diagnostic.source, diagnostic.code) if part)
    return f"{diagnostic.message} [{origin}]" if origin else diagnostic.message


def _without_nulls(data: Any) -> Any:
    """Many serialisers write null for an optional field that is not set."""
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(member) for member in data] if isinstance(data, list) else data
