"""What the chat file says of a session: live from its events, and from its log where the file has missed some.

Each block starts with the blank line that parts it from the one before.
"""

import re
from collections import Counter
from collections.abc import Sequence

from zagent_lsp.api import events
from zagent_lsp.api.wording import subject_of, todo_line
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.frontends.lsp.plain import markdown
from zagent_lsp.frontends.lsp.plain.chat_text import AGENT, YOU
from zagent_lsp.history import entries as log
from zagent_lsp.history.view import active_branch

GAP = "\n\n"
RESULT_LINES, RESULT_COLUMNS, DIFF_CHARACTERS = 12, 300, 20_000
TELLTALE_CHARACTERS = 200
"""So much of a message has to be in the file for the message to count as shown."""
ANSWERS = {"allow": "Allowed.", "allowSession": "Allowed.", "allowAlways": "Allowed from now on.", "deny": "Denied."}
ENDINGS = {"cancelled": "Stopped.", "blocked": "Blocked.", "limit": "", "failed": "The turn failed."}
LANGUAGES = {"Bash": "sh", "ExitPlanMode": "markdown"}


class Narrator:
    def __init__(self) -> None:
        self._stream: markdown.Stream | None = None
        self._reply: list[str] = []
        """What has streamed of a reply that is not yet in the log."""
        self._questions: dict[str, str] = {}
        self._titles: dict[str, str] = {}
        self._last_call = ""
        self._asked_diff: str | None = None
        self._compacts_by_command = False

    def tell(self, payload: events.Payload) -> str:
        """The text to add to the transcript."""
        if isinstance(payload, events.TextDelta):
            return self._go_on(payload.text)
        block = self._block(payload)
        if block or isinstance(payload, events.UsageReported | events.TurnCompleted):
            return self.interject(block)
        return ""

    def interject(self, block: str) -> str:
        """The block, after the end of any reply that is streaming."""
        rest = self._as_reply(self._stream.close()) if self._stream else ""
        self._stream, self._reply = None, []
        return rest + block

    def missed_by(self, transcript: str, entries: Sequence[log.Entry]) -> str:
        """What brings a transcript up to date. One that breaks off in mid-sentence goes on from there."""
        self._last_call = ""
        missed = "".join([*map(_logged, _unshown(transcript, active_branch(entries))), *self._reply])
        questions = (block for key, block in self._questions.items() if key not in transcript)
        return missed[_overlap(transcript, missed) :] + "".join(questions)

    def _go_on(self, delta: str) -> str:
        self._stream = self._stream or markdown.Stream()
        return self._as_reply(self._stream.feed(delta))

    def _as_reply(self, text: str) -> str:
        if text:
            self._reply.append(text := text if self._reply else GAP + text)
        return text

    def _block(self, payload: events.Payload) -> str:
        match payload:
            case events.TurnInputReceived() | events.TurnSteerDrained():
                self._compacts_by_command = payload.text.startswith("/compact")
                return _prompt(payload.text)
            case events.ToolStarted():
                self._titles[payload.tool_call_id], self._last_call = payload.title, payload.tool_call_id
                return _call(payload.title)
            case events.ToolFinished():
                return self._finished(payload)
            case events.PermissionRequested():
                self._asked_diff, self._questions[payload.request_id] = payload.diff, _question(payload)
                return self._questions[payload.request_id]
            case events.PermissionResolved():
                self._questions.pop(payload.request_id, None)
                return remark("No longer waiting." if payload.withdrawn else ANSWERS[payload.decision])
            case events.TodosChanged(todos=[_, *_]):
                return GAP + markdown.defused("\n".join(f"- {todo_line(todo)}" for todo in payload.todos))
            case events.CompactionResult() | events.CompactFailed() if self._compacts_by_command:
                # The command's own answer says how it went.
                return ""
            case events.TurnCompleted():
                self._compacts_by_command = False
                return remark(f"{ENDINGS.get(payload.status, '')} {payload.error.message if payload.error else ''}")
            case _:
                return remark(_news(payload, streaming=bool(self._reply)))

    def _finished(self, result: events.ToolFinished) -> str:
        title = self._titles.pop(result.tool_call_id, result.tool_name)
        if result.diff and result.diff == self._asked_diff:
            self._asked_diff = None
            return ""
        block = _result(result.tool_name, result.output, result.diff, is_error=result.is_error)
        # Calls that run together end in any order.
        return _call(title) + block if block and result.tool_call_id != self._last_call else block


def remark(text: str) -> str:
    return GAP + markdown.quote(text) if text.strip() else ""


def _news(payload: events.Payload, *, streaming: bool) -> str:
    match payload:
        case events.Warned():
            return payload.message
        case events.TurnSteerDiscarded():
            return "Your queued message was not sent. It is back in your draft."
        case events.ModelRetry():
            withdrawn = "The text above is withdrawn. " if streaming else ""
            return f"{withdrawn}Retry {payload.attempt}: {payload.message}"
        case events.CompactionResult(state="completed"):
            return f"Compacted: {payload.pre_compact_token_count:,} tokens to {payload.post_compact_token_count:,}."
        case events.CompactFailed():
            return f"Compaction {payload.state}: {payload.reason}"
        case events.SubagentStopped():
            return f"A subagent ended: {payload.status}."
        case events.SubagentMessage():
            return f"From a subagent: {payload.text}"
        case _:
            return ""


def _prompt(text: str) -> str:
    return GAP + GAP.join([YOU, markdown.prose(text), AGENT])


def _call(title: str) -> str:
    return f"{GAP}- {markdown.inline_code(title)}"


def _result(tool_name: str, output: str, diff: str | None, *, is_error: bool) -> str:
    if diff:
        return GAP + markdown.code(head_and_tail(diff, DIFF_CHARACTERS), "diff")
    if not (output.strip() and (is_error or tool_name == "Bash")):
        return ""
    lines = output.rstrip().split("\n")
    cut = [f"[{len(lines) - RESULT_LINES} earlier lines]"] if len(lines) > RESULT_LINES else []
    return GAP + markdown.code("\n".join([*cut, *(line[:RESULT_COLUMNS] for line in lines[-RESULT_LINES:])]))


def _question(request: events.PermissionRequested) -> str:
    """With all of the command or the diff, however long."""
    asker = f"The {request.agent_name} subagent asks. " if request.agent_name else ""
    subject = subject_of(request)
    reason = "" if request.reason == f"It runs `{subject}`." else request.reason
    blocks = [f"### Permission {request.request_id}", markdown.prose(f"{asker}{reason}")]
    if request.diff:
        blocks.append(markdown.code(request.diff, "diff"))
    elif subject:
        blocks.append(markdown.code(subject, LANGUAGES.get(request.tool_name, "")))
    rules = ", ".join(map(markdown.inline_code, (request.suggested_rule or "").splitlines()))
    blocks.append(f"Risk: {request.risk_level}." + (f" “Always allow” covers {rules}." if rules else ""))
    return GAP + GAP.join(filter(None, blocks))


def _logged(entry: log.Entry) -> str:
    match entry:
        case log.UserEntry():
            return _prompt(entry.text)
        case log.AssistantEntry() if entry.message.text.strip():
            return GAP + markdown.prose(entry.message.text)
        case log.ResultEntry():
            result = _result(entry.tool_name, entry.text, entry.diff, is_error=entry.is_error)
            return _call(entry.title or entry.tool_name) + result
        case _:
            return ""


def _unshown(transcript: str, entries: Sequence[log.Entry]) -> Sequence[log.Entry]:
    """The entries after the last one that the transcript shows. What the user has cut from the middle stays cut."""
    text = _squeezed(transcript)
    shown, at = _last_prompt_shown(text, entries)
    for index, entry in enumerate(entries[shown:], shown):
        if isinstance(entry, log.UserEntry):
            break
        words = _call(entry.title or entry.tool_name) if isinstance(entry, log.ResultEntry) else _logged(entry)
        telltale = _squeezed(words)[-TELLTALE_CHARACTERS:]
        if telltale and (found := text.find(telltale, at)) >= 0:
            shown, at = index + 1, found + len(telltale)
    return entries[shown:]


def _last_prompt_shown(text: str, entries: Sequence[log.Entry]) -> tuple[int, int]:
    """How many entries go up to it, and where it ends in the text. A prompt that was sent twice must be there twice."""
    prompts = {
        index: _squeezed(_prompt(entry.text))[:TELLTALE_CHARACTERS]
        for index, entry in enumerate(entries)
        if isinstance(entry, log.UserEntry)
    }
    sent = Counter(prompts.values())
    for index, prompt in reversed(prompts.items()):
        if text.count(prompt) >= sent[prompt]:
            return index + 1, text.rfind(prompt) + len(prompt)
        sent[prompt] -= 1
    return 0, 0


def _overlap(transcript: str, missed: str) -> int:
    """How much of the start of `missed` the transcript already ends with. Only a reply is ever written in part."""
    if missed.startswith(GAP + YOU):
        return 0
    tail = transcript[max(0, len(transcript) - len(missed)) :]
    for gap in re.finditer(GAP, tail):
        at = gap.start()
        if missed.startswith(tail[at : at + TELLTALE_CHARACTERS]) and missed.startswith(tail[at:]):
            return len(tail) - at
    return 0


def _squeezed(text: str) -> str:
    """A formatter may have rewrapped the file."""
    return " ".join(text.split())
