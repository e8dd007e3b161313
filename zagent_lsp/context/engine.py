"""Keeps the view inside the window, by the cheapest measure that will do: cap, mask, summarise, fall back, trim.

A boundary never lands between building a request and recording its reply: `step` and a compaction share a lock.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

import anyio

from zagent_lsp.api.events import CompactionResult, MicrocompactBoundaryReached
from zagent_lsp.api.results import ContextReport
from zagent_lsp.base.errors import UserError
from zagent_lsp.context import budget as shares
from zagent_lsp.context.breakdown import breakdown, describe_parts
from zagent_lsp.context.budget import Budget, TokenCount
from zagent_lsp.context.compaction import Compaction, CompactionRequest
from zagent_lsp.context.growth import Backoff, GrowthEstimator
from zagent_lsp.context.host import ContextHost
from zagent_lsp.context.meter import IMAGE_TOKENS, TokenMeter
from zagent_lsp.context.shrink import can_trim, plan_masking, plan_trimming, rigid_size
from zagent_lsp.context.summary import LARGE_REQUEST_TOKENS
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import AssistantEntry, ContextEntry, MaskEntry, NoteEntry, TrimEntry
from zagent_lsp.ports.model import ModelError

FORCED_COMPACTIONS = 2
"""For one step. The first may be cancelled."""
MIN_TRIAL_TOKENS = 2000
"""The least room for the conversation in a request that is retried smaller."""
MAX_TOKEN_CHARACTERS = 16
"""Longer text than this for each token of the window is refused without a count."""


class WindowError(UserError):
    """What has to be sent does not fit the window."""


class ContextEngine:
    """Checks one session's view before each model call, and shrinks it when it nears the window."""

    def __init__(self, host: ContextHost, meter: TokenMeter) -> None:
        self.meter = meter
        self.tokens = 0
        """The estimate of the latest request."""
        self._host = host
        self._lock = anyio.Lock(fast_acquire=True)
        self._running: Compaction | None = None
        self._growth = GrowthEstimator()
        self._backoff = Backoff()
        self._last_answered_tokens = 0

    async def measure(self) -> TokenCount:
        return await self.meter.measure(self._host.history.view, self._host.specs, self._host.budget)

    async def report(self) -> ContextReport:
        history, budget = self._host.history, self._host.budget
        count = await self.measure()
        parts = breakdown(history.view, self._host.specs, count, self.meter)
        counter: Literal["tiktoken", "estimate"] = "tiktoken" if self.meter.tokenizer.exact else "estimate"
        stats = history.cache_stats()
        return ContextReport(budget.window, budget.threshold, count.tokens, parts, stats, counter, history.state.usage)

    async def admit(self, text: str, images: int) -> None:
        """Refuses a message that could not be sent even if all before it were compacted away."""
        budget = self._host.budget
        tokens = rough_count(text) + images * IMAGE_TOKENS
        count = await self.measure()
        if count.fixed + tokens <= budget.threshold:
            return
        if await self._renew_sections():
            count = await self.measure()
        if len(text) <= budget.window * MAX_TOKEN_CHARACTERS:
            tokens = await self.meter.count_with_tokenizer(text) + images * IMAGE_TOKENS
            count = await self.measure()
        if count.fixed >= budget.rigid_limit:
            raise self._window_error(count)
        if tokens > (room := budget.rigid_limit - count.fixed):
            raise WindowError(
                f"This message takes about {tokens:,} tokens, and the {budget.window:,}-token window has room for "
                f"{room:,}. Shorten it, or save it as a file and name the file."
            )

    @asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """Inside, the view fits the window and stays as it is."""
        self._backoff.step()
        waited, forced = False, 0
        while True:
            async with self._lock:
                needed = await self._ensure_fits(forced, waited=waited)
                if needed is None:
                    yield
                    self._last_answered_tokens = self.tokens
                    return
            began = time.monotonic()
            await self._wait_for(needed)
            self._growth.exclude_wait(time.monotonic() - began)
            waited = waited or not needed.request.background
            if needed.request.must_shrink:
                forced += 1

    def cap_batch(self) -> None:
        """Trims the results and notes that the model has yet to see, if together they take more than a batch may."""
        view = self._host.history.view
        unseen = [item for item in view.items[view.unseen_from :] if can_trim(item)]
        excess = sum(rough_count(item.message.text) for item in unseen) - self._host.budget.batch_cap
        if excess > 0:
            self._log_trimming(plan_trimming(unseen, excess))

    async def recover(self, error: ModelError) -> bool:
        """Learns from a provider's rejection of the view, and shrinks it. False if it would be sent as before."""
        host, count = self._host, await self.measure()
        large = count.messages >= LARGE_REQUEST_TOKENS
        if error.kind != "overflow":
            return large and await self._try_smaller(count)
        if error.window:
            host.learn_window(error.window)
        elif large:
            host.learn_window(int(count.tokens * shares.WINDOW_OF_REJECTED_SIZE))
        min_tokens = max(error.prompt_tokens or 0, host.budget.ceiling + 1)
        if error.prompt_tokens:
            self.meter.calibrate(error.prompt_tokens, count.counted)
        self.meter.has_overflowed = True
        masked = self._mask_last_calls(count)
        result = await self._compact_after_overflow(min_tokens)
        if result.state == "interrupted":
            result = await self._compact_after_overflow(min_tokens)
        # Over the ceiling, the next step takes its own measures, or says what fills the window.
        if masked or result.state == "completed" or count.tokens > host.budget.ceiling:
            return True
        return self._trim(max(count.tokens - host.budget.threshold, count.messages // 2))

    async def compact(self, instructions: str | None) -> CompactionResult:
        while self._running:
            await self._running.wait()
        return await self._wait_for(self._start(CompactionRequest("manual", instructions=instructions)))

    def cancel_compaction(self, compaction_id: str) -> None:
        if self._running and self._running.id == compaction_id:
            self._running.cancel()

    async def stop_compacting(self) -> None:
        while running := self._running:
            running.cancel()
            await running.wait()

    async def _compact_after_overflow(self, min_tokens: int) -> CompactionResult:
        await self.stop_compacting()
        return await self._wait_for(self._start(CompactionRequest("reactive", must_shrink=True, min_tokens=min_tokens)))

    async def _try_smaller(self, count: TokenCount) -> bool:
        """Shrinks the view for one retry, after a rejection that may be an overflow. No window is learnt from it.

        The conversation is halved, or cut to the last size that was answered if that is less.
        """
        half = count.fixed + (count.tokens - count.fixed) // 2
        target = min(half, max(self._last_answered_tokens, count.fixed + MIN_TRIAL_TOKENS))
        smaller = Budget(window=count.tokens, ceiling=count.tokens, threshold=target)
        await self.stop_compacting()
        result = await self._wait_for(
            self._start(CompactionRequest("reactive", must_shrink=True, trial_budget=smaller))
        )
        if result.state in ("failed", "interrupted"):
            return False
        excess = result.true_post_compact_token_count - smaller.threshold
        return (excess > 0 and self._trim(excess)) or result.state == "completed"

    async def _ensure_fits(self, forced: int, *, waited: bool) -> Compaction | None:
        """Takes the measures that are due. Returns a compaction that the step has to wait for, if any.

        `forced` counts the compactions of this step that had to shrink the view. One that the user began need not.
        """
        budget, count = self._host.budget, await self.measure()
        if not waited:
            self._growth.step(count.tokens)
        limit = budget.ceiling if self._running else budget.threshold
        if count.tokens > budget.ceiling and await self._renew_sections():
            count = await self.measure()
        if count.tokens > budget.ceiling and self._mask_last_calls(count):
            count = await self.measure()
        if count.tokens > limit and self._mask(count):
            count = await self.measure()
        self.tokens = self._growth.tokens = count.tokens
        if count.tokens <= budget.threshold:
            if not waited and self._should_start_early(count):
                self._start(CompactionRequest("auto", background=True))
            return None
        fits = count.tokens <= budget.ceiling
        if self._running:
            return None if fits else self._running
        if fits:
            return None if waited or self._backoff.active else self._start(CompactionRequest("auto"))
        if count.fixed >= budget.ceiling:
            raise self._window_error(count)
        if forced < FORCED_COMPACTIONS:
            return self._start(CompactionRequest("auto", must_shrink=True))
        # What is left is what the model has not seen.
        while count.tokens > budget.ceiling:
            if not self._trim(count.tokens - budget.threshold):
                raise self._window_error(count)
            count = await self.measure()
        self.tokens = count.tokens
        return None

    def _mask(self, count: TokenCount) -> bool:
        host, view = self._host, self._host.history.view
        if not host.settings.context.microcompact:
            return False
        wanted = (count.tokens - count.fixed - count.share(host.budget, shares.AFTER_MASKING)) / count.weight
        shown, saved = plan_masking(view.items[: view.unseen_from], count.sizes, wanted, self.meter.size)
        if not shown or saved * count.weight < count.share(host.budget, shares.MIN_GAIN):
            return False
        self._log_masking(shown, saved)
        return True

    async def _renew_sections(self) -> bool:
        """A section that has changed is in the view twice. This puts the new text in the place of the old."""
        history = self._host.history
        notes = [item for item in history.view.items if isinstance(item.entry, NoteEntry) and item.entry.section]
        if not (notes := [item for item in notes if item.shown != 0]):
            return False
        history.append(ContextEntry(await self._host.snapshot(), origin="system"))
        self._log_masking({item.entry.id: 0 for item in notes}, sum(self.meter.size(item.message) for item in notes))
        return True

    def _log_masking(self, shown: dict[str, int], saved: int) -> None:
        entry = self._host.history.append(MaskEntry(shown, origin="system"))
        self._host.publish(MicrocompactBoundaryReached(entry.id, len(shown), saved))

    def _mask_last_calls(self, count: TokenCount) -> bool:
        """The arguments that the model has just written, such as a whole file, if they leave their results no room."""
        view = self._host.history.view
        unseen = view.items[view.unseen_from :]
        if not unseen or not isinstance(unseen[0].entry, AssistantEntry):
            return False
        if count.fixed + rigid_size(unseen, self.meter.size) <= self._host.budget.threshold:
            return False
        shown, _ = plan_masking(unseen[:1], [self.meter.size(unseen[0].message)], 1, self.meter.size)
        return self._log_trimming(shown)

    def _trim(self, excess: int) -> bool:
        return self._log_trimming(plan_trimming(self._host.history.view.items, excess))

    def _log_trimming(self, shown: dict[str, int]) -> bool:
        """False if there is nothing to trim."""
        if shown:
            self._host.history.append(TrimEntry(shown, origin="system"))
        return bool(shown)

    def _should_start_early(self, count: TokenCount) -> bool:
        host, view, settings = self._host, self._host.history.view, self._host.settings.context
        if not settings.background or host.limits.single_slot or self._running or self._backoff.active:
            return False
        earliest = count.fixed + count.share(host.budget, shares.EARLIEST_SUMMARY)
        usual = count.fixed + count.share(host.budget, shares.USUAL_SUMMARY)
        if count.tokens < max(earliest, min(usual, host.budget.threshold - self._growth.lead)):
            return False
        if sum(count.sizes[: view.unseen_from]) * count.weight < count.share(host.budget, shares.MASKING_IS_ENOUGH / 2):
            return False
        if not settings.microcompact:
            return True
        # The unseen results count as masked too: they will have been seen by the time that the threshold is reached.
        saved = plan_masking(view.items, count.sizes, count.tokens, self.meter.size).saved * count.weight
        return count.tokens - saved > count.fixed + count.share(host.budget, shares.MASKING_IS_ENOUGH)

    def _start(self, request: CompactionRequest) -> Compaction:
        attempts = self._host.settings.context.max_attempts
        # Only the answer to a summary request shows whether size was the cause, so a trial always asks for one.
        if request.must_shrink and not request.trial_budget:
            attempts = self._backoff.attempts(attempts)
        compaction = self._running = Compaction(self._host, self.meter, self._lock, request, attempts)

        async def run() -> None:
            try:
                await compaction.run()
            finally:
                self._running = None
                self._learn_from(compaction)

        self._host.spawn(run)
        return compaction

    async def _wait_for(self, compaction: Compaction) -> CompactionResult:
        try:
            return await compaction.wait()
        except anyio.get_cancelled_exc_class():
            compaction.cancel()
            raise

    def _learn_from(self, compaction: Compaction) -> None:
        result, failure = compaction.result, compaction.failure
        if compaction.summary_seconds:
            self._growth.summary_seconds = compaction.summary_seconds
        if result is None or (compaction.request.trigger == "manual" and result.state != "completed"):
            return
        if result.state == "interrupted" or failure:
            self._backoff.fail(ask_again=result.state != "interrupted" and not (failure and failure.slow))
        elif result.will_retrigger_next_turn:
            self._backoff.fail(ask_again=True)
        elif compaction.summary_seconds:
            self._backoff.succeed()

    def _window_error(self, count: TokenCount) -> WindowError:
        budget = self._host.budget
        parts = describe_parts(breakdown(self._host.history.view, self._host.specs, count, self.meter))
        return WindowError(
            f"The request takes about {count.tokens:,} tokens and cannot shrink further, but the "
            f"{budget.window:,}-token window has room for {budget.ceiling:,}: {parts}. Shorten the project's "
            "instructions, turn off MCP servers or features, or use a model with a larger window (context.window)."
        )
