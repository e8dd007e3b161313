"""Code actions, code lenses, completion, hover and commands. Each is silent where it has nothing to offer."""

import re
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
from lsprotocol import types

from zagent_lsp.app.application import App
from zagent_lsp.events import payloads as events
from zagent_lsp.events.payloads import Decision, Event
from zagent_lsp.events.wording import fenced
from zagent_lsp.history.entries import UserEntry
from zagent_lsp.lsp.approvals import Approvals, choices
from zagent_lsp.lsp.methods import selected_lines
from zagent_lsp.lsp.mirror import Mirror, path_of, real_path_of
from zagent_lsp.lsp.plain import chat_text
from zagent_lsp.lsp.plain.authorship import Author, Authorship
from zagent_lsp.lsp.plain.chats import Chats
from zagent_lsp.lsp.plain.notices import SOURCE, Notices
from zagent_lsp.lsp.protocol import Position, Range
from zagent_lsp.messages import UserError, Value, clean_text
from zagent_lsp.ports.editor import Buffer
from zagent_lsp.ports.reports import AttachedFile
from zagent_lsp.runtime.commands import describe_reverted
from zagent_lsp.runtime.session import Session

COMMANDS = tuple(
    f"zagent.{name}" for name in ["chat", "send", "ask", "attach", "allow", "deny", "cancel", "compact", "undo"]
)
COMMENT = re.compile(
    r"(?:#|//|--|;|%|/\*|<!--|\*|\"|')[ \t]*zagent:[ \t]*(\S.*?)[ \t]*(?:\*/|-->)?[ \t]*\r?$", re.MULTILINE
)
MOST_LENSES = 50
TURNS_RESTORED = 20


class Document(Value):
    uri: str


class Reported(Value):
    range: Range
    message: Any = ""
    source: str | None = None


class ActionContext(Value):
    diagnostics: tuple[Reported, ...] = ()
    only: tuple[str, ...] | None = None


class ActionParams(Value):
    text_document: Document
    range: Range
    context: ActionContext = ActionContext()


class CommandParams(Value):
    command: str
    arguments: list[Any] | None = None


def command(title: str, name: str, *arguments: object) -> dict[str, Any]:
    return {"title": title, "command": f"zagent.{name}", "arguments": arguments}


class Features:
    def __init__(
        self,
        app: App,
        mirror: Mirror,
        chats: Chats,
        approvals: Approvals,
        notices: Notices,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
        inform: Callable[[str], None],
    ) -> None:
        self._app, self._mirror, self._chats, self._approvals, self._notices = app, mirror, chats, approvals, notices
        self._spawn, self._inform = spawn, inform
        self._authorship = Authorship()
        self._prompts: dict[str, str] = {}

    def hear(self, event: Event) -> None:
        match payload := event.payload:
            case events.TurnInputReceived():
                self._prompts[event.session_id] = payload.text[:500]
            case events.FileChanged() if event.turn_id:
                self._authorship.note(
                    Path(payload.path),
                    payload.diff,
                    Author(event.session_id, event.turn_id, self._prompts[event.session_id]),
                )
            case events.RewindTriggered():
                turns = list(self._app.session(event.session_id).core.history.ledger.turns)
                undone = (
                    turns[turns.index(payload.target_turn_id) :]
                    if payload.scope != "undo"
                    else [payload.target_turn_id]
                )
                self._authorship.drop(payload.files, [*undone, event.turn_id or ""])
            case events.SessionResumed():
                self._spawn(partial(self._restore_authorship, event.session_id))
            case _:
                pass

    async def code_actions(self, params: Any) -> list[dict[str, Any]]:
        given = msgspec.convert(params, ActionParams)
        buffer, only = self._mirror.find(given.text_document.uri), given.context.only
        self._notices.see(buffer, given.range.start.line)
        offered = [("quickfix", each) for each in self._answers()]
        if buffer and chat_text.is_chat(buffer.path):
            offered += (("quickfix", each) for each in self._chat_commands(buffer))
        elif buffer:
            offered += self._source_commands(buffer, given)
        return [
            {"title": each["title"], "kind": kind, "command": each}
            for kind, each in offered
            if not only or kind in only
        ]

    async def code_lenses(self, params: types.CodeLensParams) -> list[dict[str, Any]]:
        buffer = self._mirror.find(params.text_document.uri)
        found: list[tuple[int, dict[str, Any]]] = []
        if buffer and chat_text.is_chat(buffer.path):
            heading = chat_text.input_heading(buffer.text)
            line = buffer.text.count("\n", 0, heading.start()) if heading else 0
            found = [(line, each) for each in (*self._answers(), *self._chat_commands(buffer))]
        elif buffer and "zagent:" in buffer.text:
            comments = list(COMMENT.finditer(buffer.text))[:MOST_LENSES]
            lines = (each.line for each in self._mirror.positions(buffer.text, [each.start() for each in comments]))
            found = [
                (line, _run_comment(buffer, line, comment[1])) for line, comment in zip(lines, comments, strict=True)
            ]
        return [{"range": Range(Position(line, 0), Position(line, 0)), "command": each} for line, each in found]

    async def hover(self, params: types.HoverParams) -> dict[str, Any] | None:
        buffer = self._mirror.find(params.text_document.uri)
        self._notices.see(buffer, params.position.line)
        if author := buffer and self._author(buffer, params.position.line):
            text = (
                f"zagent wrote this for the prompt:\n\n{fenced(author.prompt)}\n\nTo take it back, pick the "
                "code action “Undo that turn” here."
            )
            return {"contents": {"kind": "markdown", "value": text}}
        return None

    async def complete(self, params: types.CompletionParams) -> dict[str, Any] | None:
        buffer, end = (
            self._mirror.find(params.text_document.uri),
            Position(params.position.line, params.position.character),
        )
        if buffer is None or not chat_text.is_chat(buffer.path):
            return None
        before = buffer.text[slice(*self._mirror.span(buffer, Range(Position(end.line, 0), end)))]
        if (typed := re.search(r"^\s*(/[\w:.-]*)$|(?<![\w@])(@[^\s@]*)$", before)) is None:
            return None
        word, session = typed[1] or typed[2], await self._chats.session(self._chats.at(buffer.path))
        if typed[1]:
            offers = [
                (f"/{each.name}", f"{each.argument_hint} {each.description}".strip(), 3)
                for each in await session.commands()
            ]
        else:
            offers = [(mention(name), "", 17) for name in await session.core.files.find(word[1:])]
        replaced = Range(Position(end.line, self._mirror.width(before[: -len(word)])), end)
        items = [
            {
                "label": label,
                "detail": detail,
                "kind": kind,
                "sortText": f"{index:04}",
                "textEdit": {"range": replaced, "newText": label},
            }
            for index, (label, detail, kind) in enumerate(offers)
        ]
        return {"isIncomplete": not typed[1], "items": items}

    async def execute(self, params: Any) -> None:
        given = msgspec.convert(params, CommandParams)
        first, second, third = [*(given.arguments or ()), None, None, None][:3]
        first, second = (
            None if each in (None, "") else clean_text(msgspec.convert(each, str))
            for each in (first, second if given.command != "zagent.attach" else None)
        )
        match given.command.removeprefix("zagent."):
            case "chat":
                self._spawn(partial(self._show_chat, fresh=first == "new"))
            case "send":
                self._spawn(partial(self._chats.send, real_path_of(first) if first else None))
            case "ask" if first and first.strip():
                file = _file(second, third)
                self._spawn(partial(self._chats.ask, first, [file] if file else [], self._mention(file)))
            case "ask":
                raise UserError("zagent.ask takes the text to send, then optionally a uri and a range.")
            case "attach":
                self._spawn(
                    partial(self._add_to_draft, self._mention(_file(first, [*(given.arguments or ()), None, None][1])))
                )
            case "allow":
                self._approvals.answer(
                    first, msgspec.convert(second, Decision) if second in get_args(Decision) else "allow"
                )
            case "deny":
                self._approvals.answer(first, "deny")
            case "cancel":
                for session in self._app.sessions.values():
                    session.cancel()
            case "compact":
                self._spawn(partial(self._compact, first))
            case "undo":
                self._spawn(partial(self._undo, first, second))
            case _:
                raise UserError(f"Unknown command {given.command[:80]!r}. The commands are: {', '.join(COMMANDS)}.")

    def _answers(self) -> Iterator[dict[str, Any]]:
        for request_id, question in self._approvals.open.items():
            for title, decision in sorted(choices(question.request).items(), key=lambda each: each[0] != "Allow"):
                extra = [decision] * (decision == "allowAlways")
                yield command(
                    f"{title}: {question.request.title[:80]}",
                    "deny" if decision == "deny" else "allow",
                    request_id,
                    *extra,
                )

    def _chat_commands(self, buffer: Buffer) -> Iterator[dict[str, Any]]:
        yield command("Send", "send", buffer.uri)
        session = self._app.sessions.get(self._chats.at(buffer.path).session_id or "")
        if session and session.active_turn_id:
            yield command("Stop the turn", "cancel")

    def _source_commands(self, buffer: Buffer, given: ActionParams) -> Iterator[tuple[str, dict[str, Any]]]:
        where, line = given.range, given.range.start.line
        if comment := COMMENT.search(self._mirror.line(buffer, line)[:2000]):
            yield "quickfix", _run_comment(buffer, line, comment[1])
        if others := [each for each in given.context.diagnostics if each.source != SOURCE][:20]:
            listed = "\n".join(
                f"- line {each.range.start.line + 1}: {' '.join(str(each.message).split())[:500]}" for each in others
            )
            first, last = min(each.range.start.line for each in others), max(each.range.end.line for each in others)
            around = Range(Position(max(0, first - 5), 0), Position(last + 6, 0))
            yield (
                "quickfix",
                command(
                    "zagent: Fix these diagnostics",
                    "ask",
                    f"Fix these diagnostics in {buffer.path.name}:\n{listed}",
                    buffer.uri,
                    around,
                ),
            )
        # Helix's bare cursor is a selection of one character.
        start, end = self._mirror.span(buffer, where)
        if len(buffer.text[start:end].strip()) > 1:
            yield "refactor", command("zagent: Explain this", "ask", "Explain this code.", buffer.uri, where)
            yield (
                "refactor",
                command(
                    "zagent: Write tests for this", "ask", "Write tests for this code, and run them.", buffer.uri, where
                ),
            )
            yield "refactor", command("zagent: Add to the chat", "attach", buffer.uri, where)
        if author := self._author(buffer, line):
            yield "refactor", command("zagent: Undo that turn", "undo", author.session_id, author.turn_id)

    def _author(self, buffer: Buffer, number: int) -> Author | None:
        if not self._authorship.knows(buffer.path):
            return None
        before, line, after = (
            self._mirror.line(buffer, each) if each >= 0 else "" for each in range(number - 1, number + 2)
        )
        return self._authorship.of(buffer.path, before, line, after, unique=buffer.text.count(line) == 1)

    async def _restore_authorship(self, session_id: str) -> None:
        if (session := self._app.sessions.get(session_id)) is None:
            return
        ledger = session.core.history.ledger
        turns = list(
            dict.fromkeys(
                each.turn_id for each in ledger.changes if each.turn_id and each.entry_id not in ledger.reverted
            )
        )
        prompts = (
            {each.turn_id: each.text for each in reversed(session.entries) if isinstance(each, UserEntry)}
            if turns
            else {}
        )
        for turn_id in turns[-TURNS_RESTORED:]:
            for file in await session.changes(turn_id):
                self._authorship.note(
                    Path(file.path), file.diff, Author(session_id, turn_id, prompts.get(turn_id, "")[:500])
                )

    def _mention(self, file: AttachedFile | None) -> str:
        if file is None:
            return ""
        name = file.path.relative_to(self._app.home) if file.path.is_relative_to(self._app.home) else file.path
        return mention(name.as_posix() + (f":{file.lines[0]}-{file.lines[1]}" if file.lines else ""))

    async def _show_chat(self, *, fresh: bool) -> None:
        await self._chats.show(fresh=fresh)

    async def _add_to_draft(self, words: str) -> None:
        await (await self._chats.show()).give_back(words)

    async def _compact(self, instructions: str | None) -> None:
        if (result := await (await self._chats.session()).compact(instructions)).state == "skipped":
            self._inform(f"Nothing was compacted: {result.reason}.")

    async def _undo(self, session_id: str | None, turn_id: str | None) -> None:
        session: Session = await (self._app.resume_session(session_id) if session_id else self._chats.session())
        outcome = describe_reverted(await session.undo(turn_id))
        if chat := self._chats.of(session.id):
            chat.add(chat_text.remark(outcome))
        self._inform(outcome)


def mention(name: str) -> str:
    return f'@"{name}"' if re.search(r"\s", name) else f"@{name}"


def _file(uri: str | None, where: Any) -> AttachedFile | None:
    path = path_of(uri) if uri else None
    return AttachedFile(path, selected_lines(msgspec.convert(where, Range | None))) if path else None


def _run_comment(buffer: Buffer, line: int, task: str) -> dict[str, Any]:
    text = (
        f"Do what the `zagent:` comment at line {line + 1} of {buffer.path.name} asks, then remove the comment: {task}"
    )
    return command(
        "Run with zagent", "ask", text, buffer.uri, Range(Position(max(0, line - 10), 0), Position(line + 40, 0))
    )
