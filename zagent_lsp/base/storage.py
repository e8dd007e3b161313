"""Reads and writes small private files that several processes share, under a lock and atomically."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id

VERSION = 1
LOCK_SECONDS = 20

Stamp = tuple[int, int, int] | None


def stamp(path: Path | str) -> Stamp:
    """Changes when the file does. None if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Blocks, so use it in a thread."""
    from filelock import FileLock, Timeout

    make_private_folder(path.parent)
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), mode=0o600).acquire(LOCK_SECONDS, poll_interval=0.005):
            yield
    except Timeout:
        raise UserError(f"Another window has held {path} for {LOCK_SECONDS} s. Try again.") from None


def write_private(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Replaces the file in one step. With `sync`, it is on the disk when this returns."""
    make_private_folder(path.parent)
    temporary = path.with_name(f".{new_id('draft')}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_field(path: Path, key: str) -> object:
    return (_read(path) or {}).get(key)


def read_list(path: Path, key: str) -> list[str]:
    """What is missing or damaged is empty, which grants nothing."""
    values = read_field(path, key)
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []


def update_list(path: Path, key: str, change: Callable[[list[str]], list[str]], **about: str) -> None:
    with locked(path):
        record = _read(path)
        if record is None and path.exists():
            path.replace(path.with_name(f"{path.name}.{new_id('damaged')}"))
        if record and record.get("version", VERSION) != VERSION:
            raise UserError(f"{path} comes from a newer zagent-lsp. Upgrade to change it.")
        record = {**(record or {}), "version": VERSION, **about, key: change(read_list(path, key))}
        write_private(path, json.dumps(record, indent=2).encode() + b"\n")


def _read(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(read_text(path, 16 << 20))
    except (OSError, UserError, ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
