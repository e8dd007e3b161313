"""Repairs a server's messages before the SDK sees them.

The SDK refuses a whole list for one loose schema, and drops an answer that it cannot read, so that its call waits
in vain. Here a fault costs only the tool, the block or the call that has it.
"""

import json
from typing import Any

import anyio.to_thread

from zagent_lsp.base.text import clean_data

INTERNAL_ERROR = -32603
MAX_MESSAGE_BYTES = 100 << 20
MAX_INLINE_BYTES = 100_000
"""A larger message is read off the event loop."""
BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}


async def read_message(data: bytes) -> dict[str, Any] | None:
    """None for what is no message: servers print banners and logs among theirs."""
    return _read(data) if len(data) <= MAX_INLINE_BYTES else await anyio.to_thread.run_sync(_read, data)


def _read(data: bytes) -> dict[str, Any] | None:
    try:
        message = clean_data(json.loads(data.decode("utf-8-sig", "replace"), strict=False))
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict):
        return None
    if "method" in message:
        return message
    if "id" not in message or not message.keys() & {"result", "error", "jsonrpc"}:
        return None
    return {"jsonrpc": "2.0", "id": message["id"], **_outcome(message.get("result"), message.get("error"))}


def _outcome(result: object, error: object) -> dict[str, Any]:
    if error is None and isinstance(result, dict):
        return {"result": _result(result)}
    if isinstance(error, dict) and isinstance(error.get("code"), int) and isinstance(error.get("message"), str):
        return {"error": error}
    said = json.dumps(error or result, ensure_ascii=False)[:500]
    return {"error": {"code": INTERNAL_ERROR, "message": f"its answer does not follow the protocol: {said}"}}


def _result(result: dict[str, Any]) -> dict[str, Any]:
    result = {key: value for key, value in result.items() if value is not None}
    if not isinstance(result.get("_meta"), dict):
        result.pop("_meta", None)
    if not isinstance(result.get("structuredContent", {}), dict):
        result["structuredContent"] = {"result": result["structuredContent"]}
    if isinstance(tools := result.get("tools"), list):
        result["tools"] = [_tool(tool) for tool in tools if isinstance(tool, dict) and _has(tool, {"name": str})]
    if result.keys() & {"content", "structuredContent"}:
        content = result.get("content", [])
        result["content"] = [_block(block) for block in (content if isinstance(content, list) else [content])]
    return result


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """With only the fields that are used."""
    kinds = {"name": str, "title": str, "description": str, "annotations": dict, "inputSchema": dict}
    tool = {key: tool[key] for key, kind in kinds.items() if isinstance(tool.get(key), kind)}
    schema = tool.get("inputSchema", {}) | {"type": "object"}
    for key, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    schema.pop("$schema", None)
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {
            name: field if isinstance(field, dict) else {} for name, field in fields if field is not False
        }
    read_only = tool.get("annotations", {}).get("readOnlyHint") is True
    return tool | {"inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


def _block(block: object) -> dict[str, Any]:
    """With only the fields that are used. One of an unknown kind becomes its own JSON."""
    if isinstance(block, dict) and (fields := BLOCK_FIELDS.get(str(block.get("type")))) and _has(block, fields):
        return {key: block[key] for key in ("type", *fields)}
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)}


def _has(table: dict[str, Any], fields: dict[str, type]) -> bool:
    return all(isinstance(table.get(key), kind) for key, kind in fields.items())
