"""Picks a front end and imports only that one, so that each starts as fast as it can."""

import argparse
import gc
import importlib
import os
import sys
from types import ModuleType

from zagent_lsp import __version__

MODES = ("plan", "default", "acceptEdits", "bypassPermissions")
LOG_LEVELS = ("debug", "info", "warning", "error")
EDITORS = ("helix", "emacs", "nvim", "zed", "jetbrains")
MODULES = {
    None: "zagent_lsp.frontends.lsp.main",
    "acp": "zagent_lsp.frontends.acp.main",
    "demo": "zagent_lsp.frontends.demo.main",
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="zagent-lsp",
        description="A coding agent that lives in a language server. With no command, it serves on stdio.",
    )
    top.add_argument("--version", action="version", version=f"zagent-lsp {__version__}")
    top.add_argument("--stdio", action="store_true", help="run the language server (the default)")
    top.add_argument("--clientProcessId", help=argparse.SUPPRESS)
    _add_log_level(top, default=None)
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")
        _add_log_level(added, default=argparse.SUPPRESS)
        return added

    run = command("run", "run one turn in this folder, with no editor")
    run.add_argument(
        "prompt", nargs="*", metavar="PROMPT", help="what to do, with piped input attached; - reads it from stdin"
    )
    run.add_argument("--model", help="a [models.NAME] table, PROVIDER/NAME, or a name at OPENAI_BASE_URL")
    run.add_argument("--mode", choices=MODES, help="what may run without asking")
    earlier = run.add_mutually_exclusive_group()
    earlier.add_argument("--continue", dest="latest", action="store_true", help="go on with this folder's last session")
    earlier.add_argument("--resume", metavar="ID", help="go on with that session")
    run.add_argument(
        "--retry", action="store_true", help="in place of a prompt, take up the last session's failed turn"
    )
    run.add_argument("--json", action="store_true", help="print one event a line")

    command("acp", "serve the Agent Client Protocol on stdio, for Zed, JetBrains and others").add_argument(
        "--writes",
        choices=("auto", "client", "disk"),
        default="auto",
        help="where edits go; auto uses the client only if it is known to keep unsaved text",
    )
    command("demo", "show a whole turn on a scratch project, with a scripted model; needs no key")
    doctor = command("doctor", "check the settings, the model and the tools, and say what to fix")
    doctor.add_argument("--live", action="store_true", help="also prove the model with real requests (a few cents)")
    doctor.add_argument("--forget", action="store_true", help="first clear what rejections have taught about models")

    sessions = command("sessions", "list, show, export or delete past sessions")
    actions = sessions.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="this folder's sessions (the default)").add_argument(
        "--all", action="store_true", help="every folder's"
    )
    for name, about in (
        ("show", "print it as Markdown"),
        ("export", "print its log, as JSON lines"),
        ("delete", "delete it for good"),
    ):
        actions.add_parser(name, help=about).add_argument("id", metavar="ID")
    request = actions.add_parser("request", help="print the exact body that was sent at a step")
    request.add_argument("id", metavar="ID")
    request.add_argument("step", metavar="STEP", type=int, help="counted from 1")

    command("setup", "print the set-up for an editor").add_argument("editor", choices=EDITORS)

    logins = command("mcp", "log in to a hosted MCP server, or out of it").add_subparsers(
        dest="action", metavar="ACTION", required=True
    )
    login = logins.add_parser("login", help="log in through the browser")
    login.add_argument("name", metavar="NAME")
    login.add_argument("--no-browser", action="store_true", help="print the address, for a browser on another machine")
    logins.add_parser("logout", help="revoke and delete the tokens").add_argument("name", metavar="NAME")

    trust = command("trust", "show what this project would run, and trust or revoke it")
    choice = trust.add_mutually_exclusive_group()
    choice.add_argument("--yes", "-y", action="store_true", help="trust it without asking")
    choice.add_argument("--revoke", action="store_true", help="take the trust back")
    return top


def _add_log_level(target: argparse.ArgumentParser, default: str | None) -> None:
    about = "log to stderr, or to $ZAGENT_LOG_FILE, with no key and no file text (also $ZAGENT_LOG)"
    target.add_argument("--log-level", type=str.lower, choices=LOG_LEVELS, default=default, help=about)


def _load(front_end: str) -> ModuleType:
    """What the imports build lives for ever. Collecting among it would cost a tenth of the start."""
    gc.disable()
    module = importlib.import_module(front_end)
    gc.freeze()
    gc.set_threshold(20_000, 5, 5)
    gc.enable()
    return module


def main() -> None:
    arguments = parser().parse_args()
    if arguments.command == "run" and bool(arguments.prompt) == arguments.retry:
        parser().error("run takes either a PROMPT or --retry")
    from zagent_lsp.base.errors import UserError
    from zagent_lsp.frontends.logs import logging_enabled

    try:
        with logging_enabled(arguments.log_level, os.environ):
            front_end = _load(MODULES.get(arguments.command, f"zagent_lsp.frontends.cli.{arguments.command}"))
            code = front_end.main(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(f"zagent-lsp: {error}", file=sys.stderr)
        code = 1
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    except OSError as error:
        print(
            f"zagent-lsp: cannot use {error.filename or 'a file or folder'}: {error.strerror or error}.",
            file=sys.stderr,
        )
        code = 1
    sys.stderr.flush()
    # All is closed by now. A normal exit would wait for abandoned threads, such as one that reads stdin.
    os._exit(code)


if __name__ == "__main__":
    main()
