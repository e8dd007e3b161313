"""`zagent-lsp trust`: shows what this project would run, and trusts or revokes it."""

import argparse
import os
import sys
from pathlib import Path

import anyio

from zagent_lsp.app.trust_requests import awaiting_trust
from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.load import load_configuration
from zagent_lsp.frontends.cli.terminal import Terminal


def main(arguments: argparse.Namespace) -> int:
    dirs, out = AppDirs.of(os.environ), Terminal(sys.stdout)
    root = project_root(Path.cwd(), dirs.home)
    if arguments.revoke:
        for owner in (root, dirs.claude):
            trust.revoke(dirs, owner)
        out.line(f"Revoked the trust in {root}, and in your own Claude Code hooks, servers and plugins.")
        return 0
    configuration = load_configuration(root, dirs, os.environ)
    request = anyio.run(awaiting_trust, root, dirs, configuration)
    for problem in configuration.problems:
        if not problem.minor:
            Terminal(sys.stderr).line(str(problem), "yellow")
    for heading, items in (
        ("Trusted:", configuration.trusted),
        ("Not trusted, so not in use:", request.items if request else ()),
    ):
        if items:
            out.line(heading, "bold")
            out.line("\n".join(f"  - {item}" for item in items))
    if request is None:
        out.line(
            "`zagent-lsp trust --revoke` takes it back." if configuration.trusted else f"Nothing in {root} needs trust."
        )
        return 0
    if not arguments.yes:
        out.write("Trust these? [y/N] ", "bold")
        if out.read_line().lower() not in ("y", "yes"):
            out.line("Not trusted. `zagent-lsp trust --yes` trusts without asking.")
            return 1
    trust.grant(dirs, request)
    out.line("Trusted. You will be asked again if any of it changes.")
    return 0
