"""Which messages are the user's own shell commands."""

import re

COMMAND = re.compile(r"!(?![\[=!])\s*\S")
"""A message may also begin with a Markdown image, with `!=`, or with several exclamation marks."""


def is_shell_command(text: str) -> bool:
    """It runs unasked, so the caller has to know that the user typed it."""
    return COMMAND.match(text) is not None
