"""What a parent session says about a subagent that it starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zagent_lsp.agent.restrictions import Restriction
from zagent_lsp.ports.extension import AgentType


@dataclass(frozen=True, slots=True, kw_only=True)
class SubagentSpec:
    agent: AgentType
    task_id: str
    model: str | None
    restrictions: Sequence[Restriction]
    """The parent's, and those of its own agent type."""
    send_to_parent: Callable[[str], None]
