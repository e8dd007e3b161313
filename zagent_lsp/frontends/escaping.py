"""Spells out the characters that move the cursor or turn text around, and so could hide part of a command."""

import re

CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069"
CONTROL = re.compile(f"[{CONTROLS}]")
CONTROL_OR_SEPARATOR = re.compile(rf"[{CONTROLS}\u2028\u2029]")


def visible(text: str) -> str:
    """For a terminal or an ACP client. A CRLF becomes an LF."""
    return CONTROL.sub(_spelled_out, text.replace("\r\n", "\n"))


def strictly_visible(text: str) -> str:
    """For an LSP editor. Every line end but LF is spelled out too."""
    return CONTROL_OR_SEPARATOR.sub(_spelled_out, text)


def _spelled_out(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
