"""The answer to "may this run?", and how the answers for the parts of a call add up."""

from collections.abc import Iterable
from typing import Literal

from zagent_lsp.api.events import Risk
from zagent_lsp.base.value import Value
from zagent_lsp.permissions.rules import Rule

PLAN_MODE = "plan mode changes nothing. Present your plan with ExitPlanMode."
RISKS: tuple[Risk, ...] = ("low", "medium", "high")
MAX_REASONS = 8


class Verdict(Value):
    """Whether a call is allowed, asks or is denied, and why."""

    effect: Literal["allow", "ask", "deny"]
    reason: str = ""
    risk: Risk = "low"
    suggested_rule: str | None = None
    """What "always" would allow; one rule a line."""
    firm: bool = False
    """A rule asks, so a hook's allow does not settle it."""
    sources: tuple[str, ...] = ()
    """Where the rules that decided it are written."""
    routine: bool = False
    """The reason only repeats the call's title or command, so a question can leave it out."""


ALLOW = Verdict("allow")


def by_rule(rule: Rule, subject: str = "", risk: Risk = "low") -> Verdict:
    sources = (rule.location,)
    if rule.setting.effect == "allow":
        return Verdict("allow", sources=sources)
    if rule.setting.effect == "deny":
        return Verdict("deny", f"{rule} covers {subject}.", risk, sources=sources)
    reason = f"{subject}: {rule}." if rule.setting.stands_for else f"{subject} is covered by {rule}."
    return Verdict("ask", reason, risk, firm=True, sources=sources)


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    asks: list[Verdict] = []
    allows: list[Verdict] = []
    for verdict in verdicts:
        if verdict.effect == "deny":
            return verdict
        (asks if verdict.effect == "ask" else allows).append(verdict)
    sources = tuple(dict.fromkeys(source for verdict in asks or allows for source in verdict.sources))
    if not asks:
        return Verdict("allow", sources=sources)
    rules = dict.fromkeys(ask.suggested_rule for ask in asks)
    # The gravest come first, so that they are never among those that are cut.
    reasons = list(dict.fromkeys(ask.reason for ask in sorted(asks, key=lambda ask: -RISKS.index(ask.risk))))
    if len(reasons) > MAX_REASONS:
        reasons[MAX_REASONS:] = [f"There are {len(reasons) - MAX_REASONS} more reasons to ask."]
    return Verdict(
        "ask",
        " ".join(reasons),
        max((ask.risk for ask in asks), key=RISKS.index),
        None if None in rules else "\n".join(filter(None, rules)),
        any(ask.firm for ask in asks),
        sources,
        all(ask.routine for ask in asks),
    )
