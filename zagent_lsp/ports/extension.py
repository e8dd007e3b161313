"""How anything outside the runtime adds to a session: context, tools and slash commands."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import anyio

from zagent_lsp.api.events import Origin
from zagent_lsp.base.messages import CacheHint, Image, ToolCall, ToolMessage
from zagent_lsp.base.value import Value
from zagent_lsp.ports.model import Reply
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Tool


class Section(Value):
    """A lasting part of the context. It is frozen in the prefix; a later change is appended at the tail."""

    name: str
    text: str
    target: Literal["system", "meta_user", "example_prompt", "example_reply"] = "meta_user"
    """An example is sent as a real exchange, which a small model follows far better than a description."""
    cache: CacheHint = "stable"


class Note(Value):
    """Something to tell the model once, at the tail."""

    name: str
    text: str
    origin: Origin = "system"
    images: tuple[Image, ...] = ()


class Interpretation(Value):
    """What a reply that was written in text mode asks for."""

    calls: tuple[ToolCall, ...] = ()
    notes: tuple[Note, ...] = ()
    """What the model must read and answer, such as why a block was not applied."""


class LocalReply(Value):
    """A command's answer to the user. No model is called."""

    text: str


class PromptExpansion(Value):
    """A command that goes on to the model: the user's message stays as typed, and `text` comes with it."""

    text: str


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    """Without the slash."""
    description: str
    run: Callable[[str, SessionHandle], Awaitable[LocalReply | PromptExpansion]]
    """Gets what follows the name. Raises `UserError`."""
    argument_hint: str = ""


def split_arguments(arguments: str) -> list[str]:
    """A command's words. Quotes group them, and a backslash is text, as in a Windows path."""
    try:
        return shlex.split(arguments.replace("\\", "\\\\")) if len(arguments) < 10_000 else arguments.split()
    except ValueError:
        return arguments.split()


class Extension:
    """Adds context, tools and commands to a session. Override the methods that apply.

    An instance belongs to one session, and outlives a reload of the settings.
    """

    refresh: Literal["snapshot", "turn", "step"] = "turn"
    """How often `sections` is asked again. It is always asked at the start and at each compaction."""
    housekeeping: anyio.Event | None = None
    """Set when the background work ends that `run` should wait for before it exits."""

    def start(self, session: SessionHandle) -> None:
        """The session has opened, or its settings have changed. Begin slow work here, in the background."""

    async def prepare(self, session: SessionHandle) -> None:
        """Called before each turn, and before commands are listed. Tools stay as they are until the next call."""

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return ()

    def redirect(self, name: str, arguments: dict[str, Any]) -> tuple[Tool, dict[str, Any]] | None:
        """The tool that a call really means, where its schema is not among those offered.

        Rules and hooks see that one.
        """
        return None

    def commands(self, session: SessionHandle) -> Sequence[Command]:
        return ()

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        return ()

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        """The user sent `text`, as a prompt or as steering."""
        return ()

    def mentions(self, query: str, session: SessionHandle) -> Sequence[str]:
        """Completions for `@query` that are not files, each without its `@`."""
        return ()

    async def files_to_attach(self, text: str, session: SessionHandle) -> Sequence[Path]:
        """Files that go with the user's `text` as if named with `@`, and so under the same read rules."""
        return ()

    def opening_calls(self, session: SessionHandle) -> Sequence[ToolCall]:
        """Calls to make in the model's name before it is asked, so that it has their results to go on."""
        return ()

    async def interpret(self, reply: Reply, session: SessionHandle) -> Interpretation | None:
        """Reads tool calls from the text of a reply that has none."""
        return None

    async def on_results(self, results: Sequence[ToolMessage], session: SessionHandle) -> Sequence[Note]:
        """A step's calls have ended. It is not called if one of them was denied."""
        return ()

    async def on_paths(self, paths: Sequence[Path], session: SessionHandle) -> Sequence[Note]:
        """A step's tools read or changed `paths`."""
        return ()

    def on_boundary(self) -> None:
        """Earlier notes may have left the view: it was summarised, cleared or rewound."""

    async def on_turn_end(self, session: SessionHandle) -> None:
        """The turn waits for this, so hand slow work to `session.spawn`."""


class AgentType(Value):
    """A kind of subagent."""

    name: str
    description: str
    prompt: str
    tools: tuple[str, ...] | None = None
    """Permission rules that narrow the parent's tools; None keeps them all."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    read_only: bool = False
    max_steps: int | None = None
    background: bool = False
