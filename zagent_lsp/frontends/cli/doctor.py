"""`zagent-lsp doctor`: what is in force here, and what to fix. It exits with 1 if anything is wrong."""

import argparse
import os
import platform
import sys
from pathlib import Path

import anyio

from zagent_lsp import __version__
from zagent_lsp.app.application import open_app
from zagent_lsp.frontends.cli.progress import Progress
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.workspace.workspace import Workspace

MARKS = {"ok": ("ok", "green"), "note": ("note", "yellow"), "problem": ("FIX", "red")}
INDENT = " " * 15


def main(arguments: argparse.Namespace) -> int:
    return anyio.run(_print_findings, arguments)


async def _print_findings(arguments: argparse.Namespace) -> int:
    out, cwd, problems = Terminal(sys.stdout), Path.cwd(), 0
    out.line(f"zagent-lsp {__version__}, Python {platform.python_version()}, in {cwd}", "bold")
    async with open_app(
        workspace=Workspace([cwd]), approver=Progress(), listen=lambda _: None, environ=os.environ
    ) as app:
        if arguments.forget:
            out.line(f"Lessons from rejections forgotten: {await app.forget_lessons()}.")
        async for finding in app.diagnose(live=arguments.live):
            mark, style = MARKS[finding.level]
            out.write(f"{mark:5}", style)
            text = f"{finding.text}\n{finding.hint}" if finding.hint else finding.text
            out.write(f"{finding.topic:10}" + text.replace("\n", f"\n{INDENT}") + "\n")
            problems += finding.level == "problem"
    out.line(f"{problems} to fix." if problems else "Nothing to fix.", "bold")
    return int(problems > 0)
