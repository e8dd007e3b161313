"""Has a local server read a session's context before the first prompt, so that its first word comes at once."""

from collections.abc import Sequence

import anyio

from zagent_lsp.base.messages import Message, ToolSpec
from zagent_lsp.ports.model import Model


class WarmUp:
    """One session's warm-up. It changes nothing in the conversation."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._done: anyio.Event | None = None

    def has_warmed(self, model: Model | None) -> bool:
        return model is not None and model is self._model

    async def run(self, model: Model, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        if self.has_warmed(model):
            return
        self._model, self._done = model, (done := anyio.Event())
        try:
            await model.warm_up(messages, tools)
        finally:
            done.set()

    async def wait(self, model: Model) -> None:
        """A request that overtook the warm-up would get another slot of the server, and read everything again."""
        if self._done and self.has_warmed(model):
            await self._done.wait()
