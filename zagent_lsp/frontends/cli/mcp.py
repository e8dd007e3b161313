"""`zagent-lsp mcp`: logs in to a hosted MCP server, or out of it."""

import argparse
import os
import sys
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.app.mcp_login import Login, log_in, log_out
from zagent_lsp.base.errors import UserError
from zagent_lsp.frontends.cli.terminal import Terminal


def main(arguments: argparse.Namespace) -> int:
    out = Terminal(sys.stdout)

    def show_url(url: str) -> None:
        out.line(f"Log in to {arguments.name} in your browser. If none opens, go to {url}")
        out.line("For a browser on another machine, use --no-browser.", "dim")

    async def visit(url: str) -> str:
        out.line(f"Open this in a browser, and log in:\n{url}")
        out.write("It then fails to load a page on localhost. Paste that page's address here: ", "bold")
        if not (address := await anyio.to_thread.run_sync(out.read_line, abandon_on_cancel=True)):
            raise UserError("No address was given, so you are not logged in.")
        return address

    async def flow(login: Login) -> None:
        await (login.log_in_by_paste(visit) if arguments.no_browser else login.log_in(show_url))

    if arguments.action == "logout":
        out.line(anyio.run(log_out, arguments.name, Path.cwd(), os.environ))
    else:
        out.line(f"Logged in. {anyio.run(log_in, arguments.name, Path.cwd(), os.environ, flow)}")
    return 0
