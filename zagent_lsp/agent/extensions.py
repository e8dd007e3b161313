"""The extensions that are turned on in a session, and the tools that they offer."""

from collections.abc import Callable, Iterator, Sequence

from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.restrictions import Restriction
from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.tool import Tool


class Extensions:
    """Iterates over the extensions, in the order of their sections and tools."""

    def __init__(
        self, session: Handle, enabled: Callable[[], Sequence[Extension]], restrictions: Sequence[Restriction]
    ) -> None:
        self.tools: dict[str, Tool] = {}
        self.specs: tuple[ToolSpec, ...] = ()
        """The schemas that the model is sent. In text mode there are none."""
        self._session, self._enabled, self._restrictions = session, enabled, restrictions
        self._active = enabled()

    def __iter__(self) -> Iterator[Extension]:
        return iter(self._active)

    def start(self) -> None:
        """Called when the session opens, and again whenever its settings have changed."""
        self._active = self._enabled()
        for extension in self:
            extension.start(self._session)

    async def prepare(self) -> None:
        """Settles the tools for one turn."""
        for extension in self:
            await extension.prepare(self._session)
        offered = (tool for extension in self for tool in extension.tools(self._session))
        self.tools = {tool.spec.name: tool for tool in offered if not self._is_hidden(tool.spec.name)}
        specs = () if self._session.limits.text_mode else tuple(tool.spec for tool in self.tools.values())
        # Equal schemas keep their objects, so that what is cached for them stays valid.
        if specs != self.specs:
            self.specs = specs

    def cross_boundary(self) -> None:
        for extension in self:
            extension.on_boundary()

    def _is_hidden(self, tool_name: str) -> bool:
        policy = self._session.policy
        return policy.hides(tool_name) or any(limit.hides(policy, tool_name) for limit in self._restrictions)
