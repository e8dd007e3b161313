"""The limits that a skill or an agent type puts on the tools. A limit narrows the rules, and allows nothing."""

from collections.abc import Sequence

from zagent_lsp.base.value import Value
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.ports.access import Access
from zagent_lsp.ports.facts import SkillUse

CONVERSATION_TOOLS = frozenset({"TodoWrite", "Recall", "ExitPlanMode", "AskUserQuestion", "SendMessage"})
"""Tools that reach nothing outside the conversation. A list of allowed tools need not name them."""


class Restriction(Value):
    """The permission rules of one skill or agent type."""

    owner: str
    allowed: tuple[str, ...] | None = None
    denied: tuple[str, ...] = ()
    read_only: bool = False

    def objection(self, policy: PermissionPolicy, tool_name: str, access: Access) -> str | None:
        """Why the call is refused, if it is."""
        if self.read_only and policy.may_change(tool_name, access):
            return f"{self.owner} is read-only."
        if policy.touches(self.denied, tool_name, access):
            return f"{self.owner} may not make this call."
        if self.allowed is None or tool_name in CONVERSATION_TOOLS or policy.covers(self.allowed, tool_name, access):
            return None
        return f"{self.owner} may use only: {', '.join(self.allowed) or 'no tools'}."

    def hides(self, policy: PermissionPolicy, tool_name: str) -> bool:
        """Whether every call of the tool is refused."""
        if tool_name in self.denied:
            return True
        if self.allowed is None or tool_name in CONVERSATION_TOOLS:
            return False
        return not policy.names_tool(self.allowed, tool_name)


class Restrictions:
    """The restrictions in one session. A subagent's last for its whole life, and a skill's until the next prompt."""

    def __init__(self, permanent: Sequence[Restriction]) -> None:
        self.permanent = tuple(permanent)
        self.active = self.permanent
        self.approved: tuple[str, ...] = ()
        """The allow rules of the trusted skills in use. A subagent does not inherit them."""

    def add_skill(self, skill: SkillUse) -> None:
        self.approved += skill.approved
        if skill.allowed is not None or skill.denied:
            self.active += (Restriction(f"the skill {skill.name}", skill.allowed, skill.denied),)

    def drop_skills(self) -> None:
        self.active, self.approved = self.permanent, ()
