"""`zagent-lsp sessions`: past sessions, read straight from their logs."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.history import entries as log
from zagent_lsp.history.history import past_steps
from zagent_lsp.history.log import encode_line, read_log
from zagent_lsp.history.store import Store

RESULT_CHARACTERS = 1000


def main(arguments: argparse.Namespace) -> int:
    store, out = Store(AppDirs.of(os.environ)), Terminal(sys.stdout)
    if arguments.action in (None, "list"):
        _list(store, None if getattr(arguments, "all", False) else [Path.cwd()], out)
        return 0
    if arguments.action == "delete":
        store.delete(arguments.id)
        out.line(f"Deleted {arguments.id}.")
        return 0
    header, entries, damaged = read_log(store.find(arguments.id))
    if damaged:
        Terminal(sys.stderr).line(f"Skipped {len(damaged)} damaged line(s), the first at line {damaged[0]}.", "yellow")
    if arguments.action == "export":
        sys.stdout.buffer.writelines(map(encode_line, [header, *entries] if header else entries))
    elif arguments.action == "request":
        sys.stdout.buffer.write(_request(entries, arguments.step))
    else:
        out.line("\n\n".join(_markdown(entries)))
    return 0


def _list(store: Store, folders: Sequence[Path] | None, out: Terminal) -> None:
    page = store.page(folders)
    if not page.sessions:
        Terminal(sys.stderr).line(
            "No sessions yet." if folders is None else "No sessions here. `sessions list --all` shows every folder's."
        )
    while True:
        for summary in page.sessions:
            out.line(f"{summary.session_id}  {summary.updated_at[:16]}Z  {summary.title}")
        if page.cursor is None:
            return
        page = store.page(folders, page.cursor)


def _request(entries: Sequence[log.Entry], step: int) -> bytes:
    from zagent_lsp.providers.render import render_request

    for setup, view in islice(past_steps(entries), step - 1, None) if 0 < step <= len(entries) else ():
        return render_request(setup.profile, view.messages(), setup.tools)
    raise UserError(f"There is no step {step}. This session has {sum(1 for _ in past_steps(entries))}, counted from 1.")


def _markdown(entries: Sequence[log.Entry]) -> Iterator[str]:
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
