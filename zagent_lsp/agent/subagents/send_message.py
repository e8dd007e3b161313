"""The SendMessage tool, with which a subagent tells its parent something before its report."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import Action, Arguments, CallContext, Tool, ToolError, ToolResult, TypedTool

MAX_MESSAGES = 50
MAX_MESSAGE_CHARACTERS = 10_000
DESCRIPTION = "Tell the agent that started you something now, and go on."


class SendMessage(Arguments):
    text: str

    aliases: ClassVar = {"message": "text"}


class ParentMessages(Extension):
    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._sent = 0
        self._tool = TypedTool("SendMessage", DESCRIPTION, SendMessage, self._plan)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,)

    def _plan(self, arguments: SendMessage, _: CallContext) -> Action:
        async def run() -> ToolResult:
            if self._sent >= MAX_MESSAGES:
                raise ToolError(f"You have sent {MAX_MESSAGES} messages. Put the rest in your report.")
            self._sent += 1
            self._send(head_and_tail(arguments.text, MAX_MESSAGE_CHARACTERS))
            return ToolResult("Sent.")

        return Action("Message to the parent", run)
