"""Renders a conversation for a model in text mode, whose chat template may know neither tool calls nor results."""

from collections.abc import Sequence

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from zagent_lsp.history.render import frame
from zagent_lsp.providers.profile import arguments_object

MAX_LABEL_CHARACTERS = 200


def without_tool_messages(messages: Sequence[Message]) -> list[Message]:
    """Results become user messages, and neighbouring user messages become one, since many templates demand that."""
    rendered: list[Message] = []
    labels: dict[str, str] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            labels = {call.id: _label(call) for call in message.tool_calls}
            text = message.text or "\n".join(map(_as_written, message.tool_calls))
            message = AssistantMessage(text, (), message.reasoning, message.source, message.opaque)
        elif isinstance(message, ToolMessage):
            outcome = "failed" if message.is_error else "done"
            name = f"{outcome}: {labels.get(message.call_id, message.name)}"
            message = UserMessage(frame(name, message.text), message.images)
        if isinstance(message, UserMessage) and rendered and isinstance(previous := rendered[-1], UserMessage):
            rendered[-1] = UserMessage(f"{previous.text}\n\n{message.text}", previous.images + message.images)
        else:
            rendered.append(message)
    return rendered


def _as_written(call: ToolCall) -> str:
    """A call that came with no text, in the form that the model would have given it."""
    command = arguments_object(call.arguments).get("command")
    return f"Run:\n{fenced(str(command), 'sh')}" if call.name == "Bash" else _label(call)


def _label(call: ToolCall) -> str:
    arguments = arguments_object(call.arguments)
    subject = arguments.get("command") or arguments.get("file_path") or arguments.get("pattern") or ""
    verb = {"Bash": "Run", "MultiEdit": "Edit"}.get(call.name, call.name)
    return f"{verb} {subject}".strip()[:MAX_LABEL_CHARACTERS]
