"""A server on pygls as it comes, to show the faults that our `rpc.py` and `stdio.py` make up for."""

import anyio
from lsprotocol import types
from pygls.lsp.server import LanguageServer

server = LanguageServer("stock", "1")


@server.feature("zagent/session/list")
def list_sessions(params):
    if getattr(params, "cursor", None):
        raise ValueError("That cursor did not come from this list.")
    return {"sessions": []}


@server.feature("zagent/session/new")
def new_session(params):
    return {"sessionId": "s"}


@server.feature("zagent/turn/run")
async def run(params):
    """Asks for permission, and answers even when it is cancelled, as a turn does."""
    with anyio.CancelScope(shield=True):
        await server.window_show_message_request_async(types.ShowMessageRequestParams(types.MessageType.Info, "?"))
    return {"status": "cancelled"}


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
def code_lenses(params):
    start = types.Position(0, 0)
    has_comment = "# zagent: go" in server.workspace.get_text_document(params.text_document.uri).source
    return [types.CodeLens(types.Range(start, start))] if has_comment else []


server.start_io()
