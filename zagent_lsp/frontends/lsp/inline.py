"""Runs an inline edit for `zagent/edit/inline` or the command `zagent.edit`."""

import anyio
from pygls.exceptions import JsonRpcRequestCancelled

from zagent_lsp.api.inline import InlineResult
from zagent_lsp.app.application import App
from zagent_lsp.app.inline_edits import InlineTarget
from zagent_lsp.base.errors import BadArgument
from zagent_lsp.base.ids import new_id
from zagent_lsp.frontends.lsp.documents import selected_lines
from zagent_lsp.frontends.lsp.progress import Progress
from zagent_lsp.frontends.lsp.protocol import InlineParams
from zagent_lsp.frontends.uris import path_of


async def edit(
    app: App, progress: Progress, params: InlineParams, *, always_shows_progress: bool = False
) -> InlineResult:
    if (path := path_of(params.uri)) is None:
        raise BadArgument(f"An inline edit needs a file, not {params.uri[:80]!r}. Save the buffer first.")
    lines, cursor = selected_lines(params.range), params.range.start.line
    first, last = (lines[0] - 1, lines[1] - 1) if lines else (cursor, cursor)
    target = InlineTarget(path, first, last, is_cursor=lines is None)
    key = new_id("inline")
    try:
        with anyio.CancelScope() as scope:
            if always_shows_progress or params.work_done_token is not None:
                progress.begin(key, f"Editing {path.name}", scope.cancel, params.work_done_token)
            return await app.inline_edits.edit(
                target, params.instruction, follow_up=params.follow_up, model=params.model
            )
        raise JsonRpcRequestCancelled("The request was cancelled.")
    finally:
        progress.end(key, "")
