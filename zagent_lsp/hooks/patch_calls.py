"""Presents a patch, or a rename, to hooks as the Edit, Write, Move and Delete calls that it amounts to."""

from typing import Any, NamedTuple

from zagent_lsp.base.patches import FilePatch, PatchError, parse_patch
from zagent_lsp.ports.access import Access, Edits

COMPOUND_TOOLS = ("apply_patch", "Rename")
FILE_TOOLS = ("Edit", "Write", "Move", "Delete")


class FileCall(NamedTuple):
    names: tuple[str, ...]
    """The tools that it counts as. A hook is given the first one that it matches."""
    input: dict[str, Any]


def file_calls(tool_name: str, arguments: dict[str, Any], access: Access, *, applied: bool) -> list[FileCall]:
    """An Edit hook gets every path before the change is made, and afterwards only the files that are still there."""
    if tool_name == "Rename":
        return _rename_calls(arguments, access, applied=applied) if isinstance(access, Edits) else []
    text = arguments.get("input")
    try:
        patches = parse_patch(text) if isinstance(text, str) else []
    except PatchError:
        return []
    return [call for patch in patches for call in _calls(patch, applied=applied)]


def _rename_calls(arguments: dict[str, Any], access: Edits, *, applied: bool) -> list[FileCall]:
    edit = {"old_string": arguments.get("symbol"), "new_string": arguments.get("new_name"), "replace_all": True}
    moves, calls = dict(access.moves), []
    for path in access.paths:
        named = edit | {"file_path": str(path)}
        if path in moves:
            calls.append(FileCall(("Move",) if applied else ("Move", "Edit"), named | {"new_path": str(moves[path])}))
        else:
            calls.append(FileCall(("Edit",), named))
    return calls


def _calls(patch: FilePatch, *, applied: bool) -> list[FileCall]:
    old = "\n".join(line for hunk in patch.hunks for line in hunk.old_lines)
    new = "\n".join(line for hunk in patch.hunks for line in hunk.new_lines)
    edit = {"file_path": patch.path, "old_string": old, "new_string": new}
    if patch.action == "add":
        return [FileCall(("Write", "Edit"), edit | {"content": patch.content})]
    if patch.action == "delete":
        return [FileCall(("Delete",) if applied else ("Delete", "Edit"), edit)]
    if patch.new_path is None:
        return [FileCall(("Edit",), edit)]
    move = FileCall(("Move",) if applied else ("Move", "Edit"), edit | {"new_path": patch.new_path})
    return [move, FileCall(("Edit", "Write"), edit | {"file_path": patch.new_path, "content": new})]
