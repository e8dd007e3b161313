"""All that awaits trust in a project: its settings, and the skills that have not been used yet."""

from pathlib import Path

import anyio.to_thread

from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.settings import Configuration, TrustRequest
from zagent_lsp.skills.library import Library
from zagent_lsp.skills.trust import missing_trust


async def awaiting_trust(root: Path, dirs: AppDirs, configuration: Configuration) -> TrustRequest | None:
    requests = [configuration.untrusted]
    if configuration.settings.features.skill:
        found = await Library(root, dirs, lambda: configuration).load(("skill", "command"), None)
        skills = found.skills.values()
        requests += await anyio.to_thread.run_sync(lambda: [missing_trust(skill, root, dirs) for skill in skills])
    digests = tuple(digest for request in requests if request for digest in request.digests)
    items = tuple(item for request in requests if request for item in request.items)
    names_model = any(request and request.names_model for request in requests)
    return TrustRequest(root, digests, items, names_model) if digests else None
