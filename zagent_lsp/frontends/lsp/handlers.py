"""The standard LSP methods. Notifications are plain functions, so buffers change in the order that the editor sent."""

from typing import Any

import msgspec
from lsprotocol import types

from zagent_lsp.base.value import Value
from zagent_lsp.frontends.lsp.documents import Change
from zagent_lsp.frontends.lsp.plain.commands import COMMANDS
from zagent_lsp.frontends.lsp.server import Server


class VersionedDocument(Value):
    uri: str
    version: int | None = None


class DidChangeParams(Value):
    text_document: VersionedDocument
    content_changes: tuple[Change, ...]


def register_lifecycle(server: Server) -> None:
    @server.feature(types.INITIALIZE)
    def initialize(_: types.InitializeParams) -> None:
        server.begin()

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        server.host.settings_changed()

    @server.request(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await server.close_sessions()

    @server.feature(types.EXIT)
    def exit_(_: None) -> None:
        server.request_exit()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def did_change_configuration(params: types.DidChangeConfigurationParams) -> None:
        server.host.settings_changed(params.settings)

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def did_change_folders(params: types.DidChangeWorkspaceFoldersParams) -> None:
        server.host.folders_changed(params.event)

    @server.feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL)
    def cancel_progress(params: types.WorkDoneProgressCancelParams) -> None:
        server.host.progress.cancel(params.token)


def register_documents(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: types.DidOpenTextDocumentParams) -> None:
        document = params.text_document
        server.documents.open(document.uri, document.version, document.text)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(raw_params: Any) -> None:
        params, host = msgspec.convert(raw_params, DidChangeParams), server.host
        buffer = server.documents.by_uri.get(params.text_document.uri)
        server.documents.change(params.text_document.uri, params.text_document.version, params.content_changes)
        if host.ready.is_set() and buffer not in host.editor.editing:
            where = params.content_changes[-1].range if params.content_changes else None
            host.publisher.note_cursor(buffer, where.start.line if where else 0)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def did_save(params: types.DidSaveTextDocumentParams) -> None:
        server.documents.save(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: types.DidCloseTextDocumentParams) -> None:
        server.documents.close(params.text_document.uri)


def register_plain_features(server: Server) -> None:
    """What an editor with no plugin is driven through."""
    server.protocol.commands = COMMANDS

    @server.request(types.TEXT_DOCUMENT_CODE_ACTION)
    async def code_actions(raw_params: Any) -> object:
        return await server.host.features.code_actions(raw_params)

    @server.request(types.TEXT_DOCUMENT_CODE_LENS, types.CodeLensOptions())
    async def code_lenses(params: types.CodeLensParams) -> object:
        return await server.host.features.code_lenses(params)

    @server.request(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> object:
        return await server.host.features.hover(params)

    @server.request(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["/", "@"]))
    async def complete(params: types.CompletionParams) -> object:
        return await server.host.features.complete(params)

    @server.request(types.WORKSPACE_EXECUTE_COMMAND)
    async def execute_command(raw_params: Any) -> None:
        await server.host.features.execute(raw_params)
