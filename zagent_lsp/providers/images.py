"""Leaves out of a request the images that its server has refused, or has no room for. The log keeps them all."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from zagent_lsp.base.messages import AssistantMessage, Image, Message, ToolMessage, UserMessage
from zagent_lsp.providers.profile import RequestProfile, SerializationCache, digest

REFUSED = "[An image is left out: the server refused it. A smaller copy, as PNG or JPEG, may pass.]"
NO_ROOM = "[An image is left out: the server takes only so many in one request. Read it again if you need it.]"

_image_digests: SerializationCache[list[str]] = SerializationCache()


class PlacedImage(NamedTuple):
    """An image, and where it stands in a request."""

    image: Image
    digest: str
    message_index: int
    position: int
    """Among the images of its message."""
    last_reply_index: int
    """Of the assistant message before it; -1 if there is none."""


def placed_images(messages: Sequence[Message]) -> Iterator[PlacedImage]:
    last_reply = -1
    for index, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            last_reply = index
        elif isinstance(message, UserMessage | ToolMessage) and message.images:
            digests = _image_digests.get(message, None, _digest_images)
            for position, image in enumerate(message.images):
                yield PlacedImage(image, digests[position], index, position, last_reply)


def limit_images(profile: RequestProfile, messages: Sequence[Message]) -> Sequence[Message]:
    """The same messages, with a note in the place of each image that cannot be sent."""
    if not (profile.refused_images or profile.max_images or profile.max_image_bytes):
        return messages
    notes: dict[int, dict[int, str]] = {}
    for placed, note in _left_out(profile, messages):
        notes.setdefault(placed.message_index, {})[placed.position] = note
    return [_without(message, notes[index]) if index in notes else message for index, message in enumerate(messages)]


def _left_out(profile: RequestProfile, messages: Sequence[Message]) -> Iterator[tuple[PlacedImage, str]]:
    """At a limit, old images go until half of it is free, so that the cached prefix changes only now and then."""
    kept: deque[PlacedImage] = deque()
    for placed in placed_images(messages):
        if placed.digest in profile.refused_images:
            yield placed, REFUSED
            continue
        kept.append(placed)
        if _share_of_limit(profile, kept) > 1:
            while kept[0].message_index < placed.last_reply_index and _share_of_limit(profile, kept) > 0.5:
                yield kept.popleft(), NO_ROOM
            # The newest is always tried: the limit in bytes is only a guess.
            while len(kept) > 1 and _share_of_limit(profile, kept) > 1:
                yield kept.popleft(), NO_ROOM


def _share_of_limit(profile: RequestProfile, images: Sequence[PlacedImage]) -> float:
    by_count = len(images) / profile.max_images if profile.max_images else 0
    by_size = total_bytes(images) / profile.max_image_bytes if profile.max_image_bytes else 0
    return max(by_count, by_size)


def total_bytes(images: Sequence[PlacedImage]) -> int:
    """Their size as they are sent, in base64."""
    return sum(len(placed.image.data) for placed in images)


def _without(message: Message, notes: dict[int, str]) -> Message:
    assert isinstance(message, UserMessage | ToolMessage)
    images = tuple(image for position, image in enumerate(message.images) if position not in notes)
    return replace(message, text="\n".join([message.text, *notes.values()]), images=images)


def _digest_images(message: UserMessage | ToolMessage) -> list[str]:
    return [digest(image) for image in message.images]
