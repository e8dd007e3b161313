"""What rejections have taught about each model, kept in one file that `doctor` shows and clears.

A lesson covers only what its evidence does. It ends when its time is up, when the model's settings change, or when
the server reports something new about the model.
"""

import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import anyio
import anyio.to_thread
import msgspec
from msgspec.structs import replace

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.base.storage import Stamp, locked, stamp, write_private
from zagent_lsp.base.value import Value
from zagent_lsp.providers.profile import RequestProfile, digest

logger = logging.getLogger(__name__)

LessonKind = Literal[
    "quirk",
    "no_quirk",
    "tool",
    "images",
    "image_count",
    "image_bytes",
    "reasoning",
    "output",
    "credit",
    "window",
    "text",
]

LIFETIME_SECONDS = 24 * 3600
CREDIT_LIFETIME_SECONDS = 600
"""The user may top the account up at any moment."""
MAX_RECORDS = 200
LOSSES = {
    "no_images": "takes no images, so they are left out",
    "no_effort": "refuses the reasoning effort, so its default is used",
    "effort_none": 'takes tools over Chat only with reasoning off. To keep it, set api = "responses"',
}
"""The quirks that cost the user something."""


class Lesson(Value):
    """One change to a model's requests."""

    kind: LessonKind
    name: str = ""
    """Of the quirk or the tool."""
    limit: int = 0
    digests: tuple[str, ...] = ()
    """Of the refused images or tool schema, or of the last message whose reasoning was refused."""

    @property
    def is_loss(self) -> bool:
        """Whether the user should be told at once."""
        if self.kind == "quirk":
            return self.name in LOSSES
        return self.kind not in ("no_quirk", "reasoning", "output", "window")

    def describe(self) -> str:
        """Completes a sentence that begins with the model's name."""
        match self.kind:
            case "quirk":
                return LOSSES.get(self.name, f"needs the request option {self.name}")
            case "no_quirk":
                return f"refuses the request option {self.name}"
            case "tool":
                return f"rejects the schema of {self.name}, so that tool is left out"
            case "images" if len(self.digests) == 1:
                return "refused one image, which is left out"
            case "images":
                return f"refused {len(self.digests)} images, which are left out"
            case "image_count":
                return f"takes at most {self.limit} images in a request, so older ones are left out"
            case "image_bytes":
                return f"limits a request's size, so older images are left out beyond {self.limit / 1e6:.1f} MB"
            case "reasoning":
                return "refused the earlier reasoning of one conversation, which is left out"
            case "output":
                return f"writes at most {self.limit:,} tokens in a reply"
            case "credit":
                return f"has little credit left, so replies are limited to {self.limit:,} tokens"
            case "window":
                return f"takes only about {self.limit:,} tokens"
            case "text":
                return "cannot call tools, so it works in text mode: its edits and commands are read from its Markdown"


class Record(Value):
    """A lesson as it is stored."""

    lesson: Lesson
    model: str
    source: str
    basis: str
    """A digest of the settings and the server's report that it was learnt under."""
    expires: float
    reason: str = ""
    """What the server said."""


def apply_lessons(profile: RequestProfile, lessons: Iterable[Lesson], tools: Sequence[ToolSpec]) -> RequestProfile:
    for lesson in lessons:
        profile = _apply(profile, lesson, tools)
    return profile


def _apply(profile: RequestProfile, lesson: Lesson, tools: Sequence[ToolSpec]) -> RequestProfile:
    match lesson.kind:
        case "quirk":
            return replace(profile, quirks=(*profile.quirks, lesson.name))
        case "no_quirk":
            return replace(profile, quirks=tuple(quirk for quirk in profile.quirks if quirk != lesson.name))
        case "tool":
            is_unchanged = any(tool.name == lesson.name and digest(tool) in lesson.digests for tool in tools)
            return replace(profile, quirks=(*profile.quirks, f"without:{lesson.name}")) if is_unchanged else profile
        case "images":
            return replace(profile, refused_images=profile.refused_images + lesson.digests)
        case "image_count":
            return replace(profile, max_images=_lower(profile.max_images, lesson.limit))
        case "image_bytes":
            return replace(profile, max_image_bytes=_lower(profile.max_image_bytes, lesson.limit))
        case "reasoning":
            return replace(profile, refused_reasoning=profile.refused_reasoning + lesson.digests)
        case "output" | "credit":
            return replace(profile, max_tokens=_lower(profile.max_tokens, lesson.limit))
        case "text":
            return replace(profile, text_mode=True)
        case "window":
            return profile


def _lower(limit: int | None, other: int) -> int:
    return other if limit is None else min(limit, other)


class LessonStore:
    """The lessons of all models. Processes share them through `path`, if there is one and it can be written."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._saved: list[Record] = []
        self._unsaved: list[Record] = []
        self._is_save_due = False
        self._stamp: Stamp = None
        self._lock = anyio.Lock(fast_acquire=True)

    @property
    def records(self) -> list[Record]:
        return _unexpired([*self._saved, *self._unsaved])

    def add(self, lesson: Lesson, *, model: str, source: str, basis: str, reason: str) -> None:
        """It holds at once, and `sync` saves it."""
        logger.debug("%s %s", model, lesson.describe())
        lifetime = CREDIT_LIFETIME_SECONDS if lesson.kind == "credit" else LIFETIME_SECONDS
        self._unsaved.append(Record(lesson, model, source, basis, time.time() + lifetime, reason))
        self._is_save_due = True

    async def sync(self) -> None:
        """Saves new lessons, and takes up what other processes have learnt or cleared."""
        async with self._lock:
            if self._path is None or not (self._is_save_due or stamp(self._path) != self._stamp):
                return
            new, self._is_save_due = list(self._unsaved), False
            try:
                self._saved, self._stamp = await anyio.to_thread.run_sync(_merge, self._path, new)
            except (OSError, UserError) as error:
                logger.warning("Cannot save %s: %s", self._path, error)
                self._saved, self._stamp = [], stamp(self._path)
            else:
                del self._unsaved[: len(new)]

    async def clear(self) -> int:
        """Returns how many lessons there were."""
        await self.sync()
        count, self._saved, self._unsaved = len(self.records), [], []
        if self._path:
            await anyio.Path(self._path).unlink(missing_ok=True)
        return count


def _merge(path: Path, new: Sequence[Record]) -> tuple[list[Record], Stamp]:
    if not new:
        read_at = stamp(path)
        return _read(path), read_at
    with locked(path):
        records = _unexpired([*_read(path), *new])[-MAX_RECORDS:]
        write_private(path, msgspec.json.encode(records))
        return records, stamp(path)


def _read(path: Path) -> list[Record]:
    """A missing or damaged file holds no lessons: they are learnt again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Record])
    except (OSError, ValueError, msgspec.MsgspecError, RecursionError):
        return []


def _unexpired(records: Iterable[Record]) -> list[Record]:
    now = time.time()
    return [record for record in records if now < record.expires <= now + LIFETIME_SECONDS]
