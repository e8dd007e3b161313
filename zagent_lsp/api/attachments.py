"""What a message can carry: attachments in the form that is logged and shown, and the one rule for `@path` mentions."""

import re
from collections.abc import Iterable
from pathlib import Path

from zagent_lsp.api.results import AttachedFile, AttachedText, Attachment
from zagent_lsp.api.transcript import LineRange, PromptAttachment
from zagent_lsp.api.wording import display_name
from zagent_lsp.base.messages import Image
from zagent_lsp.base.text import clean_text

MAX_ATTACHMENTS = 100
MAX_ATTACHED_TEXT_CHARACTERS = 1_000_000
MENTION = re.compile(r'(?<![A-Za-z0-9_@/.-])@(?:"([^"\n]{1,500})"|([^\s"`，。；！？、（）]{1,500}))')
"""The name is in the first group if it is quoted, and else in the second."""


def mention_of(path: Path, cwd: Path, lines: tuple[int, int] | None = None) -> str | None:
    """The text that attaches this file when it stands in a message. None for a name that no mention can hold."""
    name = label_of(path, cwd, lines)
    return quote_mention(f"./{name}" if name.startswith("~") else name)


def quote_mention(name: str) -> str | None:
    """`@name`, with quotes if it needs them."""
    for mention in (f"@{name}", f'@"{name}"'):
        if (found := MENTION.fullmatch(mention)) and name in found.groups():
            return mention
    return None


def label_of(path: Path, cwd: Path, lines: tuple[int, int] | None) -> str:
    name = display_name(cwd / path, cwd)
    return f"{name}:{lines[0]}-{lines[1]}" if lines else name


def describe_attachments(attachments: Iterable[Attachment], cwd: Path) -> tuple[PromptAttachment, ...]:
    return tuple(_describe(attachment, cwd) for attachment in attachments)


def restore_attachments(described: Iterable[PromptAttachment]) -> list[Attachment]:
    return [_restore(attachment) for attachment in described]


def _describe(attachment: Attachment, cwd: Path) -> PromptAttachment:
    match attachment:
        case AttachedFile(path, lines):
            label = label_of(path, cwd, lines)
            return PromptAttachment("file", label, clean_text(str(cwd / path)), LineRange(*lines) if lines else None)
        case AttachedText(name, text, source):
            return PromptAttachment(
                "text", clean_text(name), clean_text(str(source)) if source else None, text=clean_text(text)
            )
        case Image(media_type, data):
            return PromptAttachment("image", "Image", media_type=media_type, data=data)


def _restore(attachment: PromptAttachment) -> Attachment:
    match attachment.kind:
        case "file":
            lines = attachment.lines
            return AttachedFile(Path(attachment.path or ""), (lines.first, lines.last) if lines else None)
        case "text":
            return AttachedText(
                attachment.name, attachment.text or "", Path(attachment.path) if attachment.path else None
            )
        case "image":
            return Image(attachment.media_type or "", attachment.data or "")
