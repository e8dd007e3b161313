"""The one name under which a folder's sessions, trust, grants and memory are stored.

A folder has many names: links to it, other spellings on a disk that ignores case, and the same place in each git
worktree. Its identity is its real path in the main checkout. Earlier releases stored data under the name in use, so
readers also look under the other names.
"""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base.decoding import read_bytes
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.storage import read_field
from zagent_lsp.config.app_dirs import project_key, repository_chain

MAX_POINTER_BYTES = 8192


def identity_of(folder: Path) -> Path:
    return _spelled_as_on_disk(_in_main_checkout(folder))


def storage_key(folder: Path) -> str:
    return project_key(identity_of(folder))


def has_identity(folder: Path, identity: Path) -> bool:
    return is_same_folder(_in_main_checkout(folder), identity)


def is_same_folder(first: Path, second: Path) -> bool:
    try:
        return first == second or os.path.samefile(first, second)
    except (OSError, ValueError):
        return False


def is_other_worktree(folder: Path, cwd: Path) -> bool:
    """Whether `folder` is in another checkout of the repository that `cwd` is in."""
    theirs, ours = repository_chain(folder)[-1], repository_chain(cwd)[-1]
    return not is_same_folder(theirs, ours) and is_same_folder(_main_checkout(theirs), _main_checkout(ours))


def records_of(store: Path, folder: Path) -> list[Path]:
    """The JSON files in `store` that are about `folder`, under any of its names. The first is the one to write."""
    identity = identity_of(folder)
    records = [store / f"{project_key(name)}.json" for name in (identity, folder)]
    for record in sorted(store.glob("*.json")):
        named = read_field(record, "folder")
        if (
            isinstance(named, str)
            and os.path.isabs(named)
            and "\0" not in named
            and has_identity(Path(named), identity)
        ):
            records.append(record)
    return list(dict.fromkeys(records))


def _in_main_checkout(folder: Path) -> Path:
    chain = repository_chain(folder)
    return _main_checkout(chain[-1]) / chain[0].relative_to(chain[-1])


def _main_checkout(top: Path) -> Path:
    """`top` itself, unless it is a linked worktree. A bare repository stands in for the checkout that it lacks.

    The repository must point back at the worktree. Otherwise any unpacked archive could claim a trusted project.
    """
    with suppress(OSError, UserError, ValueError):
        admin = _follow_pointer(top / ".git", prefix="gitdir:")
        if admin.parent.name == "worktrees" and is_same_folder(_follow_pointer(admin / "gitdir").parent, top):
            repository = admin.parent.parent
            return repository.parent if repository.name == ".git" else repository
    return top


def _follow_pointer(file: Path, prefix: str = "") -> Path:
    target = os.fsdecode(read_bytes(file, MAX_POINTER_BYTES)).removeprefix(prefix).strip()
    return real_path(file.parent / target)


def _spelled_as_on_disk(path: Path) -> Path:
    """On macOS, a real path still has the case and the Unicode form that it was given in."""
    spelled = Path(path.anchor)
    for name in path.parts[1:]:
        other_spellings = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))} - {name}
        is_ambiguous = any(os.path.lexists(spelled / other) for other in other_spellings)
        spelled /= _stored_name(spelled, name) if is_ambiguous else name
    return spelled


def _stored_name(folder: Path, name: str) -> str:
    def folded(text: str) -> str:
        return unicodedata.normalize("NFD", text).casefold()

    with suppress(OSError):
        entries = os.listdir(folder)
        if name not in entries and os.path.lexists(folder / name):
            return next((entry for entry in entries if folded(entry) == folded(name)), name)
    return name
