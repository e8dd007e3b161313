"""The built-in kinds of subagent."""

from collections.abc import Collection

from zagent_lsp.context.prompting import prompt
from zagent_lsp.ports.extension import AgentType

OTHER_NAMES = {
    "general-purpose": "general",
    "default": "general",
    "worker": "general",
    "plan": "explore",
    "explorer": "explore",
}
CLAUDE_NAMES = {"general": "general-purpose", "explore": "Explore"}
FOREIGN_MODELS = ("sonnet", "opus", "haiku", "fable")
"""Claude Code's aliases for its models."""


def built_in() -> dict[str, AgentType]:
    tools = ("Read", "Glob", "Grep", "Bash", "Diagnostics", "Navigate", "WebFetch")
    return {
        "general": AgentType("general", "Any task, with all tools.", ""),
        "explore": AgentType(
            "explore", "Finds and explains code; changes nothing.", prompt("explore"), tools, read_only=True
        ),
    }


def other_names(agent: AgentType, types: Collection[str]) -> tuple[str, ...]:
    """How Claude Code's rules name a built-in type, as in `Agent(Explore)`."""
    name = CLAUDE_NAMES.get(agent.name)
    return (name,) if name and name not in types else ()


def role(agent: AgentType) -> str:
    return f"{prompt('subagent')}\n\n{agent.prompt}".strip()
