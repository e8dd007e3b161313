"""Shows the findings of `/review` as diagnostics. Each follows its lines, for as long as they are unchanged."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zagent_lsp.api import events
from zagent_lsp.api.findings import ReviewFinding, Severity
from zagent_lsp.base.regions import Region
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.plain.diagnostics import ERROR, INFORMATION, SOURCE, WARNING, DiagnosticPublisher
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import plain_text
from zagent_lsp.workspace.changes.hunks import lines_of
from zagent_lsp.workspace.following import follow
from zagent_lsp.workspace.workspace import Workspace, sized

CODE = "review"
SEVERITIES: dict[Severity, int] = {"error": ERROR, "warning": WARNING, "note": INFORMATION}


class FindingMarks:
    """Places them in the background, so a keystroke only notes its file."""

    def __init__(
        self,
        workspace: Workspace,
        documents: DocumentStore,
        publisher: DiagnosticPublisher,
        uri_of: Callable[[Path], str],
        spawn: Spawn,
    ) -> None:
        self._workspace, self._documents, self._publisher = workspace, documents, publisher
        self._uri_of, self._spawn = uri_of, spawn
        self._findings: Sequence[ReviewFinding] = ()
        self._placed: dict[Path, list[dict[str, Any]]] = {}
        self._outdated: set[Path] = set()
        self._is_placing = False
        workspace.listeners.append(self._on_buffer_event)

    def replace(self, findings: Sequence[ReviewFinding]) -> None:
        self._findings = findings
        self._place_again({*self._placed, *(finding.path for finding in findings)})

    def on_event(self, event: events.Event) -> None:
        """A file that is not open changes with no word from the editor."""
        if isinstance(event.payload, events.ReviewChanged | events.TurnCompleted):
            self._place_again(set(self._placed))

    def _on_buffer_event(self, _: BufferEvent, buffer: Buffer) -> None:
        if buffer.path in self._placed or self._is_placing:
            self._place_again({buffer.path})

    def _place_again(self, paths: set[Path]) -> None:
        self._outdated |= paths
        if self._outdated and not self._is_placing:
            self._is_placing = True
            self._spawn(self._place)

    async def _place(self) -> None:
        try:
            while self._outdated:
                path = self._outdated.pop()
                if findings := [finding for finding in self._findings if finding.path == path]:
                    self._placed[path] = await self._diagnostics(findings, await self._text_of(path))
                else:
                    self._placed.pop(path, None)
        finally:
            self._is_placing = False
        self._publisher.show(CODE, {self._uri_of(path): placed for path, placed in self._placed.items()})

    async def _text_of(self, path: Path) -> str:
        if buffer := self._documents.at(path):
            return plain_text(buffer.text)
        with suppress(ToolError, OSError):
            if content := await self._workspace.read(path, path.name):
                return content.plain
        return ""

    async def _diagnostics(self, findings: Sequence[ReviewFinding], text: str) -> list[dict[str, Any]]:
        def follow_all() -> list[Region]:
            lines = lines_of(text)
            return [follow(finding.region, lines) for finding in findings]

        return [
            {
                "range": self._range_of(region),
                "severity": SEVERITIES[finding.severity],
                "source": SOURCE,
                "code": CODE,
                "message": finding.message,
            }
            for finding, region in zip(findings, await sized(len(text) * len(findings), follow_all), strict=True)
            if region.inside and region.text.split() == finding.region.text.split()
        ]

    def _range_of(self, region: Region) -> Range:
        first, last = region.inside[0], region.inside[-1]
        start = Position(region.start, self._documents.width(first.removesuffix(first.lstrip())))
        return Range(start, Position(region.end - 1, self._documents.width(last)))
