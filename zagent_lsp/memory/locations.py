"""Where a project's memory is kept, and where earlier releases may have kept more of it."""

import os
from functools import partial
from pathlib import Path

from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs, project_key, project_root
from zagent_lsp.config.identity import has_identity, identity_of, storage_key
from zagent_lsp.history.store import Store
from zagent_lsp.memory.folder import MemoryFolder
from zagent_lsp.memory.requests import Scope


def memory_folders(dirs: AppDirs, root: Path) -> dict[Scope, MemoryFolder]:
    top = dirs.data / "memory"
    project = MemoryFolder(top / "projects" / storage_key(root), partial(_former_folders, dirs, root))
    return {"user": MemoryFolder(top / "user"), "project": project}


def _former_folders(dirs: AppDirs, root: Path, cwd: Path) -> list[Path]:
    """A worktree, or a subfolder that was opened through a link, used to count as a project of its own.

    A memory folder does not record its project, so the names are taken from the sessions.
    """
    projects, identity = dirs.data / "memory/projects", identity_of(root)
    others = {path.name for path in projects.glob("*")} - {project_key(identity)}
    found = set()
    for folder in filter(os.path.isdir, [cwd, *Store(dirs).folders_by_key().values()] if others else ()):
        its_root = project_root(folder, dirs.home)
        keys = others & {project_key(its_root), project_key(real_path(folder))}
        if keys and has_identity(its_root, identity):
            found |= keys
    return [projects / key for key in sorted(found)]
