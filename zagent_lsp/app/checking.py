"""Checks the unsaved text of a settings, hooks, skill or agent file, with the parsers that will load it."""

from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.base.decoding import MAX_FILE_BYTES, plain_lines
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.load import sources
from zagent_lsp.config.parse import parse_file
from zagent_lsp.config.settings import Problem
from zagent_lsp.permissions.rules import RuleSet
from zagent_lsp.skills.library import check_text

OWN_FOLDERS = (".zagent", ".claude", ".agents")


def check_file(path: Path, text: str, dirs: AppDirs) -> Sequence[Problem] | None:
    """None if it is no file of ours."""
    if path.suffix not in (".toml", ".json", ".md") or len(text) > MAX_FILE_BYTES:
        return None
    root = next((folder.parent for folder in path.parents if folder.name in OWN_FOLDERS), path.parent)
    for source in sources(root, dirs):
        if source.path.resolve() == path.resolve():
            layer = parse_file(path, plain_lines(text).lstrip("\ufeff"), source.kind, source.base)
            return [*layer.problems, *RuleSet(layer.rules, [root], dirs.home).problems]
    return check_text(path.resolve(), text, root, dirs) if path.suffix == ".md" else None
