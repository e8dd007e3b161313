"""`zagent.keep` and `zagent.reject`. Their target is `all`, a file's uri, or ids of hunks with commas between them."""

from collections.abc import AsyncIterator
from pathlib import Path

from zagent_lsp.agent.session import Session
from zagent_lsp.api.review import Selection
from zagent_lsp.api.wording import display_name
from zagent_lsp.app.application import App
from zagent_lsp.base.errors import UserError
from zagent_lsp.frontends.lsp.documents import real_path_of
from zagent_lsp.frontends.lsp.plain.hunks import EVERYTHING


async def keep(app: App, target: str) -> None:
    async for session, selection in _selections(app, target):
        await session.keep(selection)


async def reject(app: App, target: str, comment: str | None) -> None:
    conflicts: list[str] = []
    async for session, selection in _selections(app, target):
        conflicts += (await session.reject(selection, comment)).conflicts
    if conflicts:
        names = ", ".join(display_name(Path(path), app.home) for path in conflicts)
        raise UserError(f"Some changes in {names} are left. One that you have typed in must be rejected by itself.")


async def _selections(app: App, target: str) -> AsyncIterator[tuple[Session, Selection]]:
    """Each open session that has some of those hunks. Raises `UserError` if none has."""
    path, ids, is_found = real_path_of(target), set(target.split(",")), False
    for session in list(app.sessions.values()):
        files = await session.review()
        paths = tuple(file.path for file in files if target == EVERYTHING or Path(file.path) == path)
        hunk_ids = tuple(hunk.id for file in files for hunk in file.hunks if hunk.id in ids)
        if paths or hunk_ids:
            is_found = True
            yield session, Selection(hunk_ids, paths)
    if not is_found:
        raise UserError("There is no such unreviewed change. It may have changed, or been reviewed already.")
