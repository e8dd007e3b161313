"""Converts between ACP's content blocks and a message's text and attachments."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from acp import schema

from zagent_lsp.agent.session import Session
from zagent_lsp.api.attachments import MAX_ATTACHED_TEXT_CHARACTERS, MAX_ATTACHMENTS, label_of
from zagent_lsp.api.results import AttachedFile, AttachedText, Attachment
from zagent_lsp.api.transcript import PromptItem
from zagent_lsp.base.errors import BadArgument
from zagent_lsp.frontends.acp.client import text_block
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.workspace.disk import DiskFile
from zagent_lsp.workspace.pages import image_of, is_image

LINES = re.compile(r"#L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?$")

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


class Prompt(NamedTuple):
    text: str
    attachments: list[Attachment]
    is_typed: bool
    """It is one block of text. In any other prompt, the first words may be a file's and not the user's."""


def read_prompt(blocks: Sequence[Block], session: Session) -> Prompt:
    """A resource leaves its name in the text, since it is often a word of the user's sentence."""
    text, attachments, follows_text = "", [], False
    for block in blocks:
        words, attachment = _read_block(block, session)
        is_text = isinstance(block, schema.TextContentBlock)
        if text[-1:].strip() and words[:1].strip():
            text += "\n\n" if is_text and follows_text else " "
        text, follows_text = text + words, is_text
        if attachment:
            attachments.append(attachment)
        if len(attachments) > MAX_ATTACHMENTS:
            raise BadArgument(f"A prompt takes at most {MAX_ATTACHMENTS} attachments.")
    return Prompt(text, attachments, is_typed=len(blocks) == 1 and follows_text)


def blocks_of(prompt: PromptItem) -> Iterator[Block]:
    if prompt.text:
        yield text_block(prompt.text)
    for attached in prompt.attachments:
        if attached.kind == "image":
            yield schema.ImageContentBlock(data=attached.data or "", mime_type=attached.media_type or "")
        elif f"`{attached.name}`" in prompt.text:
            continue
        elif attached.path and Path(attached.path).is_absolute():
            yield schema.ResourceContentBlock(name=attached.name, uri=Path(attached.path).as_uri())
        else:
            yield text_block(f" `{attached.name}`")


def _read_block(block: Block, session: Session) -> tuple[str, Attachment | None]:
    cwd = session.cwd
    if file := _to_read_here(block, session):
        return f"`{label_of(file.path, cwd, file.lines)}`", file
    match block:
        case schema.TextContentBlock():
            return block.text, None
        case schema.ImageContentBlock():
            if not is_image(data := _decode(block.data)):
                raise BadArgument("An image must be a PNG, JPEG, GIF or WebP in base64.")
            return "", image_of(data, "The image")
        case schema.AudioContentBlock():
            raise BadArgument("Audio is not supported. Send the words as text.")
        case schema.ResourceContentBlock():
            if file := _file_at(block.uri):
                return f"`{label_of(file.path, cwd, file.lines)}`", file
            return f"[{block.name}]({block.uri})", None
        case schema.EmbeddedResourceContentBlock():
            return _read_embedded(block.resource, cwd)


def _to_read_here(block: Block, session: Session) -> AttachedFile | None:
    """The source of content that would get past the read policy: an image has no path, and a folder has many."""
    match block:
        case schema.ImageContentBlock(uri=str(uri)):
            is_text = False
        case schema.EmbeddedResourceContentBlock(resource=resource):
            uri, is_text = resource.uri, isinstance(resource, schema.TextResourceContents)
        case _:
            return None
    file = _file_at(uri)
    return file if file and (os.path.isdir(file.path) or (not is_text and session.is_withheld(file.path))) else None


def _read_embedded(
    resource: schema.TextResourceContents | schema.BlobResourceContents, cwd: Path
) -> tuple[str, Attachment]:
    file = _file_at(resource.uri)
    name = label_of(file.path, cwd, file.lines) if file else resource.uri[:200]
    if isinstance(resource, schema.TextResourceContents):
        text = resource.text
    elif is_image(data := _decode(resource.blob)):
        return f"`{name}`", image_of(data, name)
    elif (decoded := DiskFile.of(data)).encoding:
        text = decoded.plain
    elif file:
        return f"`{name}`", file
    else:
        raise BadArgument(f"{name} is neither text nor an image. Save it as a file, and attach that.")
    if len(text) > MAX_ATTACHED_TEXT_CHARACTERS:
        raise BadArgument(f"{name} has over {MAX_ATTACHED_TEXT_CHARACTERS:,} characters. Name it as @path instead.")
    return f"`{name}`", AttachedText(name, text, file.path if file else None)


def _file_at(uri: str) -> AttachedFile | None:
    """Zed names a selection's lines as `#L3:7`."""
    if (path := path_of(uri)) is None:
        return None
    lines = LINES.search(uri)
    return AttachedFile(path, (int(lines[1]), int(lines[2] or lines[1])) if lines else None)


def _decode(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise BadArgument("An attachment's data is not base64.") from None
