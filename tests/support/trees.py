"""Everything about a folder that an undo has to bring back."""

import stat


def state_of(folder, skipped=(".git",)):
    """By relative path: a link's target, a file's bytes and mode, or None for a folder."""
    state = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if set(skipped).isdisjoint(name.parts):
            if path.is_symlink():
                state[name.as_posix()] = path.readlink()
            else:
                state[name.as_posix()] = (
                    None if path.is_dir() else (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
                )
    return state
