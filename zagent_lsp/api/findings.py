"""What `/review` has found. It outlasts the chat that asked for it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from zagent_lsp.base.regions import Region

Severity = Literal["error", "warning", "note"]


class ReviewFinding(NamedTuple):
    path: Path
    """Real."""
    region: Region
    """In the text that was reviewed."""
    severity: Severity
    message: str


class Findings:
    """Passes the findings of the latest review to a front end that can show them at their lines."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Sequence[ReviewFinding]], None]] = []

    def replace(self, findings: Sequence[ReviewFinding]) -> None:
        for listen in self.listeners:
            listen(findings)
