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
MAX_ATTACHED_BYTES = 12_000
KEY_FILES = "AGENTS.md README.md README.rst pyproject.toml package.json Cargo.toml go.mod Makefile justfile".split()
IN_TEXT_MODE = "Write AGENTS.md alone on a line, and under it the whole file in one fenced block. Put no fence inside."
DRAFT = "Write an AGENTS.md for this project, in the working folder."
REVISE = "Improve this project's AGENTS.md. Keep what is still true, correct what is not, and add what is missing."


class Init(Extension):
    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self._to_attach: tuple[str | None, Sequence[Path]] = (None, ())
        """A turn's id, and the files that go with its `/init`."""

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        return [Command("init", "Draft or improve the project's AGENTS.md", self._run, "[what to include]")]

    async def files_to_attach(self, text: str, session: SessionHandle) -> Sequence[Path]:
        (turn_id, paths), self._to_attach = self._to_attach, (None, ())
        return paths if turn_id == session.turn_id else ()

    async def _run(self, _: str, session: SessionHandle) -> PromptExpansion:
        paths = await visible.list_files(self._files, [session.cwd.resolve()])
        shallowest = await anyio.to_thread.run_sync(
            lambda: sorted(map(Path, paths), key=lambda path: (len(path.parts), path))
        )
        names = [self._files.name(path) for path in shallowest[:MAX_LISTED_FILES]]
        if len(paths) > MAX_LISTED_FILES:
            names.append(f"[{len(paths) - MAX_LISTED_FILES:,} more]")
        task = REVISE if self._files.exists(session.cwd / "AGENTS.md") else DRAFT
        self._to_attach = (session.turn_id, await anyio.to_thread.run_sync(_key_files, session))
        text = prompt("init").format(task=task, files="\n".join(names) or "There are none yet.")
        return PromptExpansion(f"{text}\n\n{IN_TEXT_MODE}" if session.limits.text_mode else text)


def _key_files(session: SessionHandle) -> list[Path]:
    """They save a step, and a small model that is shown none makes the project up."""
    paths = (session.cwd / name for name in KEY_FILES)
    small = (path for path in paths if path.is_file() and path.stat().st_size <= MAX_ATTACHED_BYTES)
    return [path for path in small if session.policy.reads.visibility(path).shows_text]
