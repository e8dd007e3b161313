"""Turns what an MCP server returns into text and images for the model."""

import base64
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from zagent_lsp.base.messages import Image
from zagent_lsp.ports.tool import ToolError, ToolResult
from zagent_lsp.workspace.pages import image_of, is_image

MAX_IMAGES = 4


def tool_result(result: Any, *, images: bool) -> ToolResult:
    """Structured content is given once: servers are asked to repeat it as text, and only some do."""
    text, pictures = content_of(result.content, images=images)
    structured = result.structured_content
    texts = [block.text for block in result.content if block.type == "text"]
    if structured is not None and not _is_repeated(structured, texts):
        text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".removeprefix("\n")
    return ToolResult(text, bool(result.is_error), pictures)


def content_of(blocks: Iterable[Any], *, images: bool) -> tuple[str, tuple[Image, ...]]:
    """`blocks` are content blocks, or the contents of a resource."""
    texts: list[str] = []
    pictures: list[Image] = []
    for block in blocks:
        part = getattr(block, "resource", block)
        data = getattr(part, "data", None) or getattr(part, "blob", None)
        if isinstance(text := getattr(part, "text", None), str):
            texts.append(text)
        elif data and images and len(pictures) < MAX_IMAGES and (picture := _picture(data)):
            pictures.append(picture)
            texts.append(f"[image {len(pictures)}]")
        else:
            kind = getattr(part, "mime_type", None) or getattr(block, "type", "binary data")
            texts.append(f"[{kind}, not shown] {getattr(part, 'uri', '')}".strip())
    return "\n".join(texts), tuple(pictures)


def _is_repeated(structured: object, texts: Sequence[str]) -> bool:
    """SDKs wrap a value that is no object under one key, and send each item of a list as a block of its own."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    values = [_parsed(text) for text in texts]
    if texts and any(form in (*texts, *values, texts, values) for form in forms):
        return True
    compact = "".join(json.dumps(structured, ensure_ascii=False).split())
    return any(compact in "".join(text.split()) for text in texts)


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _picture(encoded: str) -> Image | None:
    """By its bytes, whatever it is declared to be: a provider refuses an image whose type is wrong."""
    try:
        data = base64.b64decode(encoded.rpartition("base64,")[2])
        return image_of(data, "The image") if is_image(data) else None
    except (ValueError, ToolError):
        return None
