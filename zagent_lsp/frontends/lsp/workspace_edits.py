"""Reads another language server's `WorkspaceEdit` into the terms of the `Editor` port."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from zagent_lsp.base.value import Value
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.protocol import DocumentRef, Range
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.editor import Buffer, FileMove, Refactoring, TextChange
from zagent_lsp.ports.tool import ToolError


class TextEdit(Value):
    range: Range
    new_text: str


class DocumentChange(Value):
    """A `TextDocumentEdit`, or with a `kind` an operation on a file."""

    text_document: DocumentRef | None = None
    edits: tuple[TextEdit, ...] = ()
    kind: str | None = None
    old_uri: str = ""
    new_uri: str = ""


class WorkspaceEdit(Value):
    changes: dict[str, tuple[TextEdit, ...]] | tuple[()] = ()
    """Lua cannot tell an empty object from an empty list."""
    document_changes: tuple[DocumentChange, ...] = ()


def refactoring_of(raw_edit: dict[str, Any], encoding: str) -> Refactoring:
    try:
        edit = msgspec.convert(raw_edit, WorkspaceEdit)
    except msgspec.ValidationError as error:
        raise ToolError(f"The language server's edit is malformed: {error}") from None
    changes = edit.document_changes or [
        DocumentChange(DocumentRef(uri), edits) for uri, edits in dict(edit.changes).items()
    ]
    return [_change_of(change, encoding) for change in changes]


def _change_of(change: DocumentChange, encoding: str) -> TextChange | FileMove:
    if change.text_document:
        return TextChange(_path(change.text_document.uri), partial(_apply, change.edits, encoding))
    if change.kind == "rename":
        return FileMove(_path(change.old_uri), _path(change.new_uri))
    raise ToolError("The language server would create or delete a file, which Rename does not do")


def _path(uri: str) -> Path:
    if (path := path_of(uri)) is None:
        raise ToolError(f"The language server would change {uri[:200]!r}, which is not a file")
    return path


def _apply(edits: Sequence[TextEdit], encoding: str, text: str) -> str:
    """A server may report one place twice. Insertions at one place keep their order."""
    documents, buffer = DocumentStore(encoding), Buffer(Path(), "", 0, text)
    spans = [(documents.span(buffer, edit.range), edit.new_text) for edit in dict.fromkeys(edits)]
    pieces, at = [], 0
    for (start, end), new_text in sorted(spans, key=lambda span: span[0]):
        if start < at:
            raise ToolError("The language server's edits overlap")
        pieces += [text[at:start], new_text]
        at = end
    return "".join([*pieces, text[at:]])
