"""`zagent-lsp sessions`: past sessions, read straight from their logs."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from zagent_lsp.api.wording import fenced
from zagent_lsp.app.session_logs import SessionLogs
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.history import entries as log

RESULT_CHARACTERS = 1000


def main(arguments: argparse.Namespace) -> int:
    logs, out = SessionLogs(os.environ), Terminal(sys.stdout)
    if arguments.action in (None, "list"):
        _list(logs, None if getattr(arguments, "all", False) else [Path.cwd()], out)
        return 0
    if arguments.action == "delete":
        logs.delete(arguments.id)
        out.line(f"Deleted {arguments.id}.")
        return 0
    stored = logs.read(arguments.id)
    if damaged := stored.damaged:
        Terminal(sys.stderr).line(f"Skipped {len(damaged)} damaged line(s), the first at line {damaged[0]}.", "yellow")
    if arguments.action == "export":
        sys.stdout.buffer.writelines(stored.json_lines())
    elif arguments.action == "request":
        sys.stdout.buffer.write(stored.request_at(arguments.step))
    else:
        out.line("\n\n".join(_markdown(stored.entries)))
    return 0


def _list(logs: SessionLogs, folders: Sequence[Path] | None, out: Terminal) -> None:
    is_empty = True
    for summary in logs.summaries(folders):
        is_empty = False
        out.line(f"{summary.session_id}  {summary.updated_at[:16]}Z  {summary.title}")
    if is_empty:
        Terminal(sys.stderr).line(
            "No sessions yet." if folders is None else "No sessions here. `sessions list --all` shows every folder's."
        )


def _markdown(entries: Sequence[log.Entry]) -> Iterator[str]:
    """Unlike the transcript, it keeps the turns that were rewound."""
    for entry in entries:
        match entry:
            case log.UserEntry():
                yield f"## You\n\n{entry.text}\n\n## zagent"
            case log.CommandOutputEntry():
                yield fenced(head_and_tail(entry.text, RESULT_CHARACTERS))
            case log.CommandEntry():
                yield f"## You\n\n{head_and_tail(entry.text, 10_000)}\n\n## zagent\n\n{entry.reply}".rstrip()
            case log.AssistantEntry() if entry.message.text:
                yield entry.message.text
            case log.ResultEntry():
                shortened = head_and_tail(entry.text, RESULT_CHARACTERS)
                body = fenced(entry.diff, "diff") if entry.diff else fenced(shortened)
                yield f"**{entry.title or entry.tool_name}**{' (failed)' if entry.is_error else ''}\n\n{body}"
            case log.CompactEntry():
                yield f"*Compacted. The summary:*\n\n{fenced(entry.summary)}"
            case log.ResetEntry():
                yield "*Cleared.*"
            case log.RewindEntry():
                yield f"*Rewound to before {entry.target_turn_id}.*"
            case log.TurnEndEntry() if entry.status != "completed":
                yield f"*Turn {entry.status}.* {entry.error.message if entry.error else ''}".strip()
            case _:
                pass
