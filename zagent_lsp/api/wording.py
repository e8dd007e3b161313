"""Wording that every front end needs."""

import json
import re

from zagent_lsp.api.events import PermissionRequested
from zagent_lsp.base.messages import Todo

MARKS = {"pending": " ", "in_progress": "~", "completed": "x"}


def todo_line(todo: Todo) -> str:
    return f"[{MARKS[todo.status]}] {' '.join(todo.content.split())}"


def subject_of(request: PermissionRequested) -> str:
    """All that the user is asked to allow, uncut: the command, the plan, or else the call's input."""
    if request.tool_name in ("Trust", "Save"):
        return ""
    key = {"Bash": "command", "ExitPlanMode": "plan", "WebFetch": "url"}.get(request.tool_name, "")
    return str(request.input[key]) if key in request.input else json.dumps(request.input, ensure_ascii=False, indent=2)


def fenced(text: str, language: str = "") -> str:
    """As a Markdown code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
