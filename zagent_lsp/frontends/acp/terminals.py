"""Shows a command's output in a terminal of the client's that runs nothing itself.

This is an extension in `_meta`, for a client that announces `terminal_output`. Zed shows the output no other way.
"""

from typing import Any

from zagent_lsp.api.transcript import ToolItem
from zagent_lsp.frontends.escaping import visible

RESET = "\x1bc"


def opening(call: ToolItem) -> dict[str, Any]:
    return {"terminal_info": {"terminal_id": call.tool_call_id}}


def progress(before: ToolItem | None, call: ToolItem) -> dict[str, Any]:
    """A terminal can only be written to. It is reset if the output has been cut, or replaced by the result."""
    sent, terminal = before.text if before else "", {"terminal_id": call.tool_call_id}
    meta: dict[str, Any] = {}
    if call.text != sent:
        data = visible(call.text[len(sent) :]) if call.text.startswith(sent) else RESET + visible(call.text)
        meta["terminal_output"] = terminal | {"data": data.replace("\n", "\r\n")}
    if call.status != "running" and (before is None or before.status == "running"):
        # The exit code of a failed command is known only as words of its result.
        meta["terminal_exit"] = terminal | {"exit_code": 0 if call.status == "done" else None}
    return meta
