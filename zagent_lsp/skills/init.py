"""The `/init` command, which has the model draft the project's AGENTS.md."""

from collections.abc import Sequence
from pathlib import Path

import anyio.to_thread

from zagent_lsp.context.prompting import prompt
from zagent_lsp.ports.extension import Command, Extension, PromptExpansion
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.workspace import visible
from zagent_lsp.workspace.files import SessionFiles

MAX_LISTED_FILES = 60
DRAFT = "Write an AGENTS.md for this project, in the working folder."
REVISE = "Improve this project's AGENTS.md. Keep what is still true, correct what is not, and add what is missing."


class Init(Extension):
    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        return [Command("init", "Draft or improve the project's AGENTS.md", self._run, "[what to include]")]

    async def _run(self, _: str, session: SessionHandle) -> PromptExpansion:
        paths = await visible.list_files(self._files, [session.cwd.resolve()])
        shallowest = await anyio.to_thread.run_sync(
            lambda: sorted(map(Path, paths), key=lambda path: (len(path.parts), path))
        )
        names = [self._files.name(path) for path in shallowest[:MAX_LISTED_FILES]]
        if len(paths) > MAX_LISTED_FILES:
            names.append(f"[{len(paths) - MAX_LISTED_FILES:,} more]")
        task = REVISE if self._files.exists(session.cwd / "AGENTS.md") else DRAFT
        return PromptExpansion(prompt("init").format(task=task, files="\n".join(names) or "There are none yet."))
