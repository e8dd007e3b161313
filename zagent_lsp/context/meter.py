"""Measures a view. Each message is counted once, so the cost of a step does not grow with the log."""

from collections.abc import Sequence

import anyio.to_thread
import msgspec

from zagent_lsp.base.messages import AssistantMessage, Message, SystemMessage, ToolSpec
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.context.budget import TOKENIZER_FROM, Budget, TokenCount
from zagent_lsp.context.tokenizer import Tokenizer, rough_count
from zagent_lsp.history.view import View

FRAMING_TOKENS = 4
CALL_FRAMING_TOKENS = 12
IMAGE_TOKENS = 1200
ON_LOOP_CHARACTERS = 32_000
"""tiktoken takes about 3 ms for this much. More is counted in a thread."""
TOKENIZER_WAIT_SECONDS = 5
MAX_UNDERCOUNT_RATIO = 2.0

RequestPart = Message | ToolSpec


class TokenMeter:
    """Counts the tokens of messages and tool schemas, and corrects the total by the provider's last report."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.undercount = 1.0
        """The provider's last count of a request over ours, for sizing requests that have no report to go by."""
        self.has_overflowed = False
        """From then on, what was added since the last report is weighed by `undercount` too."""
        self._source: str | None = None
        self._exact = False
        self._known: dict[int, tuple[RequestPart, int]] = {}

    def use_model(self, source: str) -> None:
        """Resets the calibration when the model changes: another's reports say nothing of how this one counts."""
        if source != self._source:
            self._source, self.undercount, self.has_overflowed = source, 1.0, False

    async def measure(self, view: View, tools: Sequence[ToolSpec], budget: Budget) -> TokenCount:
        """Counts the view as it is when this returns, since it may grow while a thread counts."""
        counts = None
        while counts is None:
            counts = await self._count_all([*tools, *view.front, *(item.message for item in view.items)])
        anchor = view.anchor
        fixed_count, front_count = len(tools) + len(view.preamble), len(tools) + len(view.front)
        sizes, tokens = counts[front_count:], sum(counts)
        if anchor and (usage := anchor.usage) and self._source in (None, anchor.source):
            sent = sum(counts[: front_count + anchor.position])
            if 0 < usage.input_tokens <= max(budget.window, 2 * sent):
                written = min(max(0, usage.output_tokens - usage.reasoning_tokens), budget.window)
                self.calibrate(usage.input_tokens, sent)
                added = sum(sizes[anchor.position + 1 :]) * (self.undercount if self.has_overflowed else 1)
                tokens = max(tokens, usage.input_tokens + written + int(added))
        if tokens >= budget.threshold * TOKENIZER_FROM:
            self.tokenizer.start_loading()
        return TokenCount(sum(counts[:fixed_count]), sum(counts[fixed_count:front_count]), sizes, tokens)

    def calibrate(self, reported: int, counted: int) -> None:
        self.undercount = min(MAX_UNDERCOUNT_RATIO, max(1.0, reported / max(1, counted)))

    async def count_with_tokenizer(self, text: str) -> int:
        """For a decision that the rule of thumb should not make. It waits for a load, but never for a download."""
        self.tokenizer.start_loading()
        if self.tokenizer.on_disk:
            await anyio.to_thread.run_sync(self.tokenizer.wait, TOKENIZER_WAIT_SECONDS, abandon_on_cancel=True)
        return await anyio.to_thread.run_sync(self.tokenizer.count, text, abandon_on_cancel=True)

    def size(self, part: RequestPart) -> int:
        known = self._known.get(id(part))
        return known[1] if known else self._count(part)

    async def _count_all(self, parts: Sequence[RequestPart]) -> list[int] | None:
        """None if it had to wait for a thread. The counts are then known, but `parts` may be out of date."""
        if self._exact != self.tokenizer.exact:
            self._exact, self._known = self.tokenizer.exact, {}
        known = self._known
        new = [part for part in parts if id(part) not in known]

        def count_new() -> dict[int, tuple[RequestPart, int]]:
            return {id(part): (part, self._count(part)) for part in new}

        if self._exact and sum(len(_text(part)) for part in new) > ON_LOOP_CHARACTERS:
            counted = await anyio.to_thread.run_sync(count_new)
            self._known.update(counted)
            return None
        known.update(count_new())
        if len(known) > len(parts):
            self._known = {id(part): known[id(part)] for part in parts}
        return [known[id(part)][1] for part in parts]

    def _count(self, part: RequestPart) -> int:
        tokens = FRAMING_TOKENS + self.tokenizer.count(_text(part))
        if isinstance(part, AssistantMessage):
            return tokens + CALL_FRAMING_TOKENS * len(part.tool_calls)
        return tokens if isinstance(part, SystemMessage | ToolSpec) else tokens + IMAGE_TOKENS * len(part.images)


def _text(part: RequestPart) -> str:
    match part:
        case ToolSpec():
            return msgspec.json.encode(part).decode()
        case AssistantMessage(calls_in_text=True):
            return part.reasoning + part.text
        case AssistantMessage():
            return "".join([part.reasoning, part.text, *(call.name + call.arguments for call in part.tool_calls)])
        case _:
            return part.text


def characters_within(text: str, tokens: int) -> int | None:
    """How many characters of `text`, head and tail, fit `tokens` by the rule of thumb. None if all do."""
    if len(text) <= tokens * 3 and rough_count(text) <= tokens:
        return None
    shown = min(len(text) - 1, tokens * 3)
    while shown > 1 and (size := rough_count(head_and_tail(text, shown))) > tokens:
        shown = min(shown - 1, shown * tokens // size)
    return max(1, shown)


def fit_text(text: str, tokens: int, advice: str = "") -> str:
    shown = characters_within(text, tokens)
    return text if shown is None else head_and_tail(text, shown, advice)
