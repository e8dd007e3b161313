"""The values that every layer shares: messages, tool calls and usage. They know no provider's wire format."""

from typing import Any, Literal, Self

from zagent_lsp.base.value import Value

Mode = Literal["plan", "default", "acceptEdits", "bypassPermissions"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EffortChoice = Literal["default", Effort]
"""A session's reasoning effort. The default is what the settings say."""
CacheHint = Literal["stable", "dynamic"]


class Image(Value):
    media_type: str
    data: str
    """Base64."""


class ToolCall(Value):
    id: str
    """Unique in the session, and the same in every request."""
    name: str
    arguments: str
    """As the model wrote them, so not always JSON."""
    opaque: dict[str, Any] | None = None
    """Provider parts, such as a thought signature, that are replayed in place."""


class SystemPart(Value):
    text: str
    cache: CacheHint = "stable"


class SystemMessage(Value, tag="system", tag_field="role", weakref=True):
    parts: tuple[SystemPart, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts)


class UserMessage(Value, tag="user", tag_field="role", weakref=True):
    text: str
    images: tuple[Image, ...] = ()
    cache_point: bool = False
    """Ends a block that rarely changes: a good place for a cache breakpoint."""


class AssistantMessage(Value, tag="assistant", tag_field="role", weakref=True):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    source: str = ""
    """The provider that wrote it. Reasoning and opaque parts go back to that provider alone."""
    opaque: dict[str, Any] | None = None
    calls_in_text: bool = False
    """It was written in text mode: its calls were read from its text."""


class ToolMessage(Value, tag="tool", tag_field="role", weakref=True):
    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage


class ToolSpec(Value, weakref=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Usage(Value):
    input_tokens: int
    """The whole prompt, cached tokens included."""
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """US dollars; absent where the price is unknown."""

    def __add__(self, other: Self) -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            sum(costs) if costs else None,
        )


NO_USAGE = Usage(0, 0, 0)


class Todo(Value):
    content: str
    status: Literal["pending", "in_progress", "completed"]
