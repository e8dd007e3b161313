"""`zagent-lsp trust`: shows what this project would run, and trusts or revokes it."""

import argparse
import os
import sys
from pathlib import Path

import anyio

from zagent_lsp.app.project_trust import ProjectTrust
from zagent_lsp.frontends.cli.terminal import Terminal


def main(arguments: argparse.Namespace) -> int:
    project, out = ProjectTrust(Path.cwd(), os.environ), Terminal(sys.stdout)
    if arguments.revoke:
        project.revoke()
        out.line(f"Revoked the trust in {project.root}, and in your own Claude Code hooks, servers and plugins.")
        return 0
    trusted, request, problems = anyio.run(project.report)
    for problem in problems:
        Terminal(sys.stderr).line(problem, "yellow")
    for heading, items in (
        ("Trusted:", trusted),
        ("Not trusted, so not in use:", request.items if request else ()),
    ):
        if items:
            out.line(heading, "bold")
            out.line("\n".join(f"  - {item}" for item in items))
    if request is None:
        out.line("`zagent-lsp trust --revoke` takes it back." if trusted else f"Nothing in {project.root} needs trust.")
        return 0
    if not arguments.yes:
        out.write("Trust these? [y/N] ", "bold")
        if out.read_line().lower() not in ("y", "yes"):
            out.line("Not trusted. `zagent-lsp trust --yes` trusts without asking.")
            return 1
    project.grant(request)
    out.line("Trusted. You will be asked again if any of it changes.")
    return 0
