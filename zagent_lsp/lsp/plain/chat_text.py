"""The chat file as text. What stands under the last `## You` is the user's draft; all that we write goes above it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from zagent_lsp.config.text import plain_lines
from zagent_lsp.events.payloads import PermissionRequested
from zagent_lsp.events.wording import fenced, subject_of
from zagent_lsp.history import entries as log
from zagent_lsp.history.view import in_force
from zagent_lsp.messages import head_and_tail
from zagent_lsp.workspace.diff import Splice

SUFFIX = ".zagent.md"
YOU, AGENT = "## You", "## zagent"
NEW_FILE = (
    f"<!-- Type under the last heading, then pick the code action Send. /help lists the commands. -->\n\n{YOU}\n\n\n"
)
HEADING = re.compile(r"^\ufeff?## (You|zagent)[ \t]*(?=\r?$)", re.MULTILINE)
RESERVED = re.compile(
    r"^([\s\ufeff>]*?)(#+[ \t]*(?:You\b|zagent\b|Permission\b)|<!--[ \t]*zagent)", re.MULTILINE | re.IGNORECASE
)
UNDECIDED = re.compile(r"[ \t\ufeff>]*(?:#+[ \t]*[A-Za-z]{0,10}|<!?-{0,2}[ \t]*[A-Za-z]{0,6})?\Z")
FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
SESSION = re.compile(r"ses_[0-9a-f]{12}")
MARKER = re.compile(rf"<!-- zagent session: ({SESSION.pattern}) -->")
RESULT_LINES = 12


def is_chat(path: Path) -> bool:
    return path.name.endswith(SUFFIX)


def session_of(path: Path, text: str) -> str | None:
    if marker := MARKER.search(text):
        return marker[1]
    return named[0] if (named := SESSION.search(path.name)) else None


def defused(text: str) -> str:
    """Text that imitates our headings or a question stays text."""
    return RESERVED.sub(r"\1\\\2", plain_lines(text))


def input_heading(text: str) -> re.Match[str] | None:
    at = len(text)
    while (at := text.rfind("## ", 0, at)) >= 0:
        if found := HEADING.match(text, at) or (at == 1 and HEADING.match(text)):
            return found if found[1] == "You" else None
    return None


def draft(text: str) -> tuple[int, int]:
    """Where the unsent text is. A file with none of our headings is all draft."""
    heading = input_heading(text)
    start = (
        heading.end()
        if heading
        else len(text)
        if HEADING.search(text)
        else (found.end() if (found := MARKER.match(text)) else 0)
    )
    rest = text[start:]
    return (
        (start + len(rest) - len(rest.lstrip()), start + len(rest.rstrip())) if rest.strip() else (len(text), len(text))
    )


def insertion(text: str, addition: str) -> Splice:
    """Adds to the end of the transcript, wherever that now is. If the user has removed their heading, it comes back."""
    eol = "\r\n" if "\r\n" in text else "\n"
    if (heading := input_heading(text)) is None:
        return Splice(len(text), len(text), f"{addition}\n\n{YOU}\n\n\n".replace("\n", eol))
    at = heading.start()
    if text.endswith(eol * 2, 0, at):
        return Splice(at - 2 * len(eol), at - 2 * len(eol), addition.replace("\n", eol))
    return Splice(at, at, f"{addition}\n\n".replace("\n", eol))


class Stream:
    """Defuses a reply that comes in pieces. It holds back the start of a line until it can tell what that is."""

    def __init__(self) -> None:
        self._line = ""
        self._released = 0
        self._fence = ""

    def feed(self, delta: str) -> str:
        out = []
        *whole, rest = delta.replace("\r", "").split("\n")
        for part in whole:
            self._line += part
            out.append(self._release() + "\n")
            self._end_line()
        self._line += rest
        if self._released or len(self._line) > 200 or not UNDECIDED.match(self._line):
            out.append(self._release())
        return "".join(out)

    def close(self) -> str:
        """What was held back, and the end of any code block that the reply left open."""
        rest = self._release()
        self._end_line()
        fence, self._fence = self._fence, ""
        return rest + f"\n{fence}" * bool(fence)

    def _release(self) -> str:
        text = self._line[self._released :] if self._released else defused(self._line)
        self._released = len(self._line)
        return text

    def _end_line(self) -> None:
        if found := FENCE.match(self._line):
            closes = self._fence and found[1].startswith(self._fence) and not found[2].strip()
            self._fence = "" if closes else self._fence or found[1]
        self._line, self._released = "", 0


def whole(text: str) -> str:
    stream = Stream()
    return stream.feed(text.strip()) + stream.close()


def prompt_block(text: str) -> str:
    return f"\n\n{YOU}\n\n{whole(text)}\n\n{AGENT}"


def remark(text: str) -> str:
    return "\n\n" + defused("\n".join(f"> {line}" for line in plain_lines(text).strip().split("\n")))


def call_line(title: str) -> str:
    title = " ".join(title.split())
    ticks = "`" * (max(map(len, re.findall("`+", title)), default=0) + 1)
    return f"\n\n- {ticks}{' ' * (len(ticks) > 1)}{title}{' ' * (len(ticks) > 1)}{ticks}"


def result_block(tool_name: str, output: str, diff: str | None, *, is_error: bool) -> str:
    if diff:
        return f"\n\n{defused(fenced(head_and_tail(diff, 20_000), 'diff'))}"
    lines = [line[:300] for line in output.rstrip().split("\n")[-RESULT_LINES:]]
    return f"\n\n{defused(fenced(chr(10).join(lines)))}" if (is_error or tool_name == "Bash") and output.strip() else ""


def question_heading(request: PermissionRequested) -> str:
    return f"### Permission {request.request_id}"


def question_block(request: PermissionRequested) -> str:
    """With all of the command or the diff."""
    subject = request.diff or subject_of(request)
    language = "diff" if request.diff else {"Bash": "sh", "ExitPlanMode": "markdown"}.get(request.tool_name, "")
    who = f"The {request.agent_name} subagent asks. " if request.agent_name else ""
    always = f" “Always” allows: {'; '.join(request.suggested_rule.splitlines())}" if request.suggested_rule else ""
    body = [f"{who}{request.reason} Risk: {request.risk_level}.{always}", fenced(subject, language) if subject else ""]
    return f"\n\n{question_heading(request)}\n\n" + defused("\n\n".join(filter(None, body)))


def missing_from(text: str, entries: Sequence[log.Entry]) -> str:
    """The end of the conversation, from the log, where the file does not have it."""
    text, said = plain_lines(text), [each for each in in_force(entries) if _words(each)]
    shown = next((index + 1 for index in range(len(said) - 1, -1, -1) if whole(_words(said[index]))[-200:] in text), 0)
    if shown == len(said):
        return ""
    first = log.entry_number(said[shown - 1].id) + 1 if shown else 0
    return "".join(_transcript([each for each in in_force(entries) if log.entry_number(each.id) >= first]))


def _words(entry: log.Entry) -> str:
    return (
        entry.text
        if isinstance(entry, log.UserEntry)
        else entry.message.text
        if isinstance(entry, log.AssistantEntry)
        else ""
    ).strip()


def _transcript(entries: Sequence[log.Entry]) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, log.UserEntry):
            yield prompt_block(entry.text)
        elif isinstance(entry, log.ResultEntry):
            yield call_line(entry.title) + result_block(
                entry.tool_name, entry.text, entry.diff, is_error=entry.is_error
            )
        elif words := _words(entry):
            yield f"\n\n{whole(words)}"
