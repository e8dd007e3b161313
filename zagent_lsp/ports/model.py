"""A model, as the runtime sees it: messages in, one whole reply out, or a classified error."""

from collections.abc import Container, Sequence
from typing import Any, Literal, Protocol

from zagent_lsp.base.messages import AssistantMessage, Message, ToolSpec, Usage
from zagent_lsp.base.value import Value

Purpose = Literal["turn", "subagent", "inline", "summary", "memory", "warmup", "doctor"]
ErrorKind = Literal["overflow", "output_reserve", "rate_limit", "quota", "auth", "transient", "fatal"]
Profile = dict[str, Any]
"""All that decides a request's body besides its messages and tools: API, model, limits, learnt quirks. It is logged,
so it is plain JSON and holds no key or header."""


class ModelRequest(Value):
    messages: Sequence[Message]
    """A message that has not changed is the same object from one request to the next."""
    tools: Sequence[ToolSpec]
    purpose: Purpose
    retry: bool = True
    """False for a caller that has retries of its own. A quirk is still learnt, and a Retry-After still waited out."""
    used_call_ids: Container[str] = ()
    """A call in the reply gets a new id if the provider gives it one of these."""


class Reply(Value):
    message: AssistantMessage
    usage: Usage | None
    profile: Profile
    """The one that the answered request was built with."""
    cut_off: bool = False
    """The output limit ended it."""


class Limits(Value):
    window: int | None = None
    """The model table's setting, else what the endpoint serves, else what is known for the model."""
    max_output_tokens: int | None = None
    """What requests reserve for the reply, if they name a figure."""
    images: bool = True
    single_slot: bool = False
    label: str = ""
    """The model as the user names it."""
    model_id: str = ""
    """The model's name at the endpoint."""
    text_mode: bool = False
    """It is sent no tool schemas, and its calls are read from the Markdown that it writes."""
    is_local: bool = False
    """It is served on this machine, or by one of the servers that people run for themselves."""
    warms_up: bool = False
    """Its server keeps a prompt that it has read, and nobody pays for its tokens."""


class ModelError(Exception):
    """A call that failed for good. The message names the cause and the fix, and holds no key."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        window: int | None = None,
        prompt_tokens: int | None = None,
        unexplained: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.window = window
        self.prompt_tokens = prompt_tokens
        self.unexplained = unexplained
        """A 400 or 413 in no known wording: it may be an overflow."""


class ToolsUnsupportedError(ModelError):
    """The server refused the tool schemas. The model's `limits` now say text mode."""


class ModelListener:
    """Receives a reply as it streams. This base class ignores it."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retry(self, attempt: int, delay: float, kind: ErrorKind, message: str) -> None:
        """All deltas so far are withdrawn."""

    def warning(self, message: str) -> None: ...


class Model(Protocol):
    @property
    def name(self) -> str:
        """As the user chose it."""

    @property
    def source(self) -> str:
        """What its replies are marked with. It stands for the endpoint and the model, whatever the user calls them."""

    @property
    def notices(self) -> Sequence[str]:
        """What to tell the user once, such as that a local server was found, or that its window is small."""

    @property
    def learnt_window(self) -> int | None:
        """The window that an overflow has shown it to have, for as long as that lesson holds."""

    def learn_window(self, window: int) -> None: ...

    async def limits(self) -> Limits:
        """Asks the endpoint once, briefly, and never raises."""

    async def complete(self, request: ModelRequest, listener: ModelListener) -> Reply:
        """Never half a call, and an empty reply only if a retry would not help. Raises `ModelError`."""

    async def warm_up(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        """Has the server read a prompt's prefix into its cache. A failure is ignored: the real request will meet it."""
