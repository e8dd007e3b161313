"""The log entries that keep what an event tells the user, where no other entry does."""

from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.api import events
from zagent_lsp.api.wording import display_name
from zagent_lsp.base.text import clean_text, head_and_tail, list_names
from zagent_lsp.history.entries import CompactedEntry, Entry, NoticeEntry
from zagent_lsp.transcript.calls import MAX_TEXT_CHARACTERS

MAX_NAMES = 20


def entries_for(payload: events.Payload, cwd: Path, *, by_command: bool) -> list[Entry]:
    """With `by_command`, a slash command is running, and its own answer will say how it went."""
    match payload:
        case events.Warned():
            return [NoticeEntry("warning", clean_text(head_and_tail(payload.message, MAX_TEXT_CHARACTERS)))]
        case events.CompactionResult(summary_message_ids=[*_, boundary_id]):
            return [CompactedEntry(boundary_id, *payload.request_tokens)]
        case events.CompactionResult(trigger="manual") if not by_command:
            return [NoticeEntry("info", f"Nothing was compacted: {payload.reason}.")]
        case events.CompactFailed(state="failed") if not (by_command and payload.trigger == "manual"):
            return [NoticeEntry("warning", clean_text(f"Compaction failed: {payload.reason}"))]
        case events.RewindTriggered() if not by_command:
            return _file_notices(payload, cwd)
        case _:
            return []


def _file_notices(rewind: events.RewindTriggered, cwd: Path) -> list[Entry]:
    notices: list[Entry] = []
    if rewind.files:
        turn = f" That undid the turn “{rewind.prompt}”." if rewind.scope == "undo" and rewind.prompt else ""
        notices.append(NoticeEntry("info", f"Took back the changes to {_names(rewind.files, cwd)}.{turn}"))
    if rewind.conflicts:
        names = _names(rewind.conflicts, cwd)
        notices.append(NoticeEntry("warning", f"Not taken back, because later changes overlap: {names}."))
    if rewind.not_covered:
        notices.append(NoticeEntry("info", f"Not covered: {'; '.join(rewind.not_covered)}."))
    return notices


def _names(paths: Sequence[str], cwd: Path) -> str:
    return list_names(paths, MAX_NAMES, lambda path: display_name(Path(path), cwd))
