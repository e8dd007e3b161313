"""The built-in kinds of subagent."""

from zagent_lsp.context.prompting import prompt
from zagent_lsp.ports.extension import AgentType

OTHER_NAMES = {
    "general-purpose": "general",
    "default": "general",
    "worker": "general",
    "plan": "explore",
    "explorer": "explore",
}
FOREIGN_MODELS = ("sonnet", "opus", "haiku")
"""Claude Code's aliases. Unless a model table has such a name, they mean the usual model."""


def built_in() -> dict[str, AgentType]:
    tools = ("Read", "Glob", "Grep", "Bash", "Diagnostics", "Navigate", "WebFetch")
    return {
        "general": AgentType("general", "Any task, with all tools.", ""),
        "explore": AgentType(
            "explore", "Finds and explains code; changes nothing.", prompt("explore"), tools, read_only=True
        ),
    }


def role(agent: AgentType) -> str:
    return f"{prompt('subagent')}\n\n{agent.prompt}".strip()
