"""One workspace root that is watched for the changes of commands: its last scan, and the contents seen then."""

from collections.abc import Collection, Sequence
from pathlib import Path

from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.workspace.changes import copies
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.copies import Copies, read_checkout
from zagent_lsp.workspace.changes.tree import Difference, Tree


class WatchedTree:
    """Everything here blocks. The constructor takes the first snapshot, and raises `TreeTooLargeError`."""

    def __init__(self, root: Path, dirs: AppDirs, commits: Commits) -> None:
        checkout = read_checkout(root, commits)
        own_folders = [folder.resolve() for folder in (dirs.data, dirs.cache)]
        self._tree = Tree(root, checkout.tracked() if checkout else (), own_folders)
        self.copies = Copies(dirs.cache, commits)
        files = {found.path: found.new for found in self._tree.scan() if found.new and not found.is_ignored}
        if checkout:
            self.copies.borrow(checkout, files)
        for nested in map(Path, self._tree.repositories):
            if nested != root and len(files) >= copies.MIN_BORROWED_FILES and (inner := read_checkout(nested, commits)):
                self.copies.borrow(inner, files)
        self.copies.copy_all(files)

    def scan(self, within: Collection[Path] | None) -> list[Difference]:
        return self._tree.scan(within)

    def accept(self, differences: Sequence[Difference]) -> None:
        """Takes note of changes that are no command's."""
        changed = [found for found in differences if not found.is_ignored]
        for found in changed:
            if found.new is None:
                self.copies.replace(found.path, None)
        self.copies.copy_all({found.path: found.new for found in changed if found.new})
