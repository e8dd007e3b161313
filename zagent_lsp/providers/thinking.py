"""Decides which earlier reasoning may go back to a model.

Claude signs each thinking block together with the system prompt, the tools and all messages before it, and refuses the
block once any of them has changed. So each reply is stamped with a digest of its request, and its reasoning is sent
only while the digest of what precedes it is the same. After a compaction only the kept replies lose theirs.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from zagent_lsp.base.messages import AssistantMessage, Message, ToolSpec
from zagent_lsp.providers.profile import RequestProfile, SerializationCache, digest

PREFIX = "prefix"
"""The key of the stamp in a message's opaque parts."""

_digests: SerializationCache[str] = SerializationCache()
_stripped: SerializationCache[AssistantMessage] = SerializationCache()


def drop_stale_reasoning(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec]
) -> tuple[Sequence[Message], str]:
    """The messages to send, and the stamp for their reply: "" for a model that does not bind its reasoning."""
    if profile.refused_reasoning:
        messages = _drop_refused(profile, messages)
    if "bound_reasoning" not in profile.quirks or "thinking_budget" in profile.quirks:
        return messages, ""
    prefix = digest([profile.quirks, *map(_cached_digest, tools)])
    kept = []
    for message in messages:
        if isinstance(message, AssistantMessage) and (message.opaque or {}).get(PREFIX, prefix) != prefix:
            message = _stripped.get(message, None, _without_reasoning)
        kept.append(message)
        prefix = digest(prefix + _cached_digest(message))
    return kept, prefix


def stamped(message: AssistantMessage, prefix: str) -> AssistantMessage:
    return replace(message, opaque=message.opaque | {PREFIX: prefix}) if prefix and message.opaque else message


def last_reasoning(profile: RequestProfile, messages: Sequence[Message]) -> str | None:
    """The digest of the newest message that holds this model's reasoning or signatures."""
    replies = (message for message in reversed(messages) if isinstance(message, AssistantMessage))
    signed = (reply for reply in replies if reply.source == profile.source and reply != _without_reasoning(reply))
    return next(map(_cached_digest, signed), None)


def _drop_refused(profile: RequestProfile, messages: Sequence[Message]) -> list[Message]:
    """Everything up to a refused message goes too, since a gap would invalidate the blocks after it."""
    replies = [(index, message) for index, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    last = max((index for index, reply in replies if _cached_digest(reply) in profile.refused_reasoning), default=-1)
    stripped = {index: _stripped.get(reply, None, _without_reasoning) for index, reply in replies if index <= last}
    return [stripped.get(index, message) for index, message in enumerate(messages)]


def _without_reasoning(message: AssistantMessage) -> AssistantMessage:
    phase = (message.opaque or {}).get("phase")
    calls = tuple(replace(call, opaque=None) for call in message.tool_calls)
    return replace(message, tool_calls=calls, reasoning="", opaque={"phase": phase} if phase else None)


def _cached_digest(thing: Message | ToolSpec) -> str:
    return _digests.get(thing, None, digest)
