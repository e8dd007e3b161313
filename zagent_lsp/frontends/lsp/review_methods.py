"""The `zagent/review/` requests, and redo."""

from zagent_lsp.api.review import Selection
from zagent_lsp.frontends.lsp import protocol as p
from zagent_lsp.frontends.lsp.server import Server
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.files import Reverted


def register_review(server: Server) -> None:
    @server.request("zagent/review/list")
    async def list_hunks(params: p.SessionRef) -> p.ReviewResult:
        return p.ReviewResult(tuple(await server.host.app.session(params.session_id).review()))

    @server.request("zagent/review/keep")
    async def keep(params: p.KeepParams) -> Reverted:
        return await server.host.app.session(params.session_id).keep(_selection(params))

    @server.request("zagent/review/reject")
    async def reject(params: p.RejectParams) -> Reverted:
        return await server.host.app.session(params.session_id).reject(_selection(params), params.comment)

    @server.request("zagent/turn/redo")
    async def redo(params: p.RedoParams) -> Reverted:
        return await server.host.app.session(params.session_id).redo(dry_run=params.dry_run)


def _selection(params: p.KeepParams) -> Selection:
    """A file may be named by its uri too."""
    paths = params.paths and tuple(str(path_of(name) or name) for name in params.paths)
    return Selection(params.hunk_ids, paths, params.turn_id)
