"""One compaction, from `started` to its final state. The view changes only when a boundary is appended."""

import time
from collections.abc import Sequence

import anyio

from zagent_lsp.api import events
from zagent_lsp.api.events import CompactionResult, CompactionState, CompactionTrigger
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.value import Value
from zagent_lsp.context import budget as shares
from zagent_lsp.context.budget import Budget, TokenCount
from zagent_lsp.context.carried import carried_facts
from zagent_lsp.context.host import ContextHost
from zagent_lsp.context.meter import TokenMeter, fit_text
from zagent_lsp.context.shrink import choose_cut, forced_cut, rigid_size, round_starts
from zagent_lsp.context.summary import MAX_SUMMARY_TOKENS, Head, Summariser, SummaryError
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import CarriedEntry, CompactEntry, entry_number
from zagent_lsp.history.view import Item
from zagent_lsp.ports.model import ModelError

RETRY_SECONDS = 0.25
MIN_MANUAL_GAIN_TOKENS = 1000
"""A manual compaction goes into the retained rounds if they hold this much before the last."""
SUMMARY_SHARE_OF_PROGRESS = 90


class CompactionRequest(Value):
    """What a compaction is asked to do."""

    trigger: CompactionTrigger
    must_shrink: bool = False
    """The carried facts stand in for a summary that cannot be had."""
    background: bool = False
    instructions: str | None = None
    min_tokens: int = 0
    """The least size that a provider's rejection shows the view to have, whatever we count."""
    trial_budget: Budget | None = None
    """The budget to meet after a rejection that may or may not be an overflow."""


class Compaction:
    """Summarises the older part of the view, with retries, and reports its progress as events."""

    def __init__(
        self, host: ContextHost, meter: TokenMeter, boundary_lock: anyio.Lock, request: CompactionRequest, attempts: int
    ) -> None:
        self.id = new_id("compaction")
        self.request = request
        self.failure: SummaryError | None = None
        self.summary_seconds = 0.0
        self.result: CompactionResult | None = None
        self._host, self._meter, self._boundary_lock = host, meter, boundary_lock
        self._attempts = attempts
        self._scope = anyio.CancelScope()
        self._done = anyio.Event()
        self._attempt = 1
        self._reported = (-1, "")
        self._before = TokenCount(0, 0, (), 0)
        self._summarised: list[Item] = []
        self._kept: list[Item] = []
        self._summary_ids: list[str] = []
        self._carried_ids: list[str] = []
        self._hook_ids: list[str] = []

    @property
    def _budget(self) -> Budget:
        known, trial_budget = self._host.budget, self.request.trial_budget
        return trial_budget if trial_budget and trial_budget.threshold < known.threshold else known

    def cancel(self) -> None:
        self._scope.cancel()

    async def wait(self) -> CompactionResult:
        await self._done.wait()
        assert self.result
        return self.result

    async def run(self) -> None:
        state: CompactionState = "interrupted"
        reason = "cancelled"
        self._publish_state("started")
        try:
            with self._scope:
                state, reason = await self._compact()
        except (UserError, ModelError) as error:
            state, reason = "failed", str(error)
        except Exception as error:
            state, reason = "failed", repr(error)
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await self._finish("completed" if self._summary_ids else state, reason)

    async def _compact(self) -> tuple[CompactionState, str]:
        async with self._boundary_lock:
            count = self._before = await self._measure(self.request.min_tokens)
            head = self._choose_head(count, tight=False)
        if head is None:
            return "skipped", "there is nothing to gain"
        while True:
            summary = await self._summarise(head, count)
            disproved = self.request.trial_budget and self.failure and self.failure.at_any_size
            if summary is None and (disproved or not self.request.must_shrink):
                return "failed", str(self.failure)
            self._report(95, "Applying")
            async with self._boundary_lock:
                await self._apply(head, count, summary)
                count = await self._measure()
                over = count.tokens > self._budget.threshold and self._attempt < self._attempts
                head = self._choose_head(count, tight=True) if over else None
            if head is None:
                return "completed", "" if summary else f"carried facts only: {self.failure or 'no summary was tried'}"
            self._retry("the view is still over the threshold")

    async def _measure(self, min_tokens: int = 0) -> TokenCount:
        count = await self._meter.measure(self._host.history.view, self._host.specs, self._host.budget)
        return TokenCount(count.fixed, count.compacted, count.sizes, max(count.tokens, min_tokens))

    def _choose_head(self, count: TokenCount, *, tight: bool) -> Head | None:
        view, budget = self._host.history.view, self._budget
        cut = self._choose_cut(count, tight=tight)
        gain = sum(count.sizes[:cut]) * count.weight
        optional = self.request.trigger == "auto" and not self.request.must_shrink
        worth_it = cut > 0 and (not optional or gain >= count.share(budget, shares.MIN_GAIN))
        # What was carried under a larger window, or beside a smaller prompt, can be too much with nothing else to cut.
        allowed = min(count.share(budget, shares.MASKING_IS_ENOUGH), self._spare(count, view.items[view.unseen_from :]))
        oversized = self.request.must_shrink and not tight and 0 < allowed < count.compacted
        return Head(view.front, view.items[:cut], self._host.specs, view.summary) if worth_it or oversized else None

    def _choose_cut(self, count: TokenCount, *, tight: bool) -> int:
        view, budget = self._host.history.view, self._budget
        room = (budget.rigid_limit - count.fixed) / count.weight
        if self.request.must_shrink and (forced := forced_cut(view.items, view.unseen_from, self._meter.size, room)):
            return forced
        cut = choose_cut(
            view.items,
            count.sizes,
            unseen_from=view.unseen_from,
            rounds=0 if tight else self._host.settings.context.min_retain_rounds,
            for_rounds=count.share(budget, shares.KEPT_ROUNDS) / count.weight,
            for_steps=count.share(budget, shares.KEPT_STEPS) / count.weight,
        )
        if cut == 0 and self.request.trigger != "auto":
            last_round = max(round_starts(view.items), default=0)
            cut = min(last_round or len(view.items), view.unseen_from)
            if self.request.trigger == "manual" and sum(count.sizes[:cut]) < MIN_MANUAL_GAIN_TOKENS:
                cut = 0
        return cut

    def _spare(self, count: TokenCount, unseen: Sequence[Item]) -> int:
        """What the window has left beside all that must be sent as it is."""
        return self._budget.ceiling - count.fixed - rigid_size(unseen, self._meter.size)

    def _largest_part(self, count: TokenCount, cut: int) -> int:
        """The most that the summary, or one kind of carried fact, may take."""
        view = self._host.history.view
        spare = self._spare(count, view.items[max(cut, view.unseen_from) :])
        if (newest := view.carried.newest) and not any(item.entry is newest for item in view.items[cut:]):
            spare -= rough_count(newest.text)
        # Where nothing would fit, cutting these short would lose them for no gain.
        return int(spare * shares.CARRIED_OF_SPARE) if spare > 0 else self._budget.ceiling

    async def _summarise(self, head: Head, count: TokenCount) -> str | None:
        if not self._attempts or not head.items:
            return None
        host, began = self._host, time.monotonic()
        model = await host.summary_model()
        is_session_model = not host.settings.summary_model
        budget = self._budget if is_session_model else Budget.of(host.settings.context, await model.limits(), None)
        summariser = Summariser(
            model,
            self._meter,
            ceiling=budget.ceiling,
            length=self._summary_length(count),
            timeout=host.settings.context.summary_timeout,
            instructions=self.request.instructions,
            spend=host.spend,
            learn_window=host.learn_window if is_session_model else lambda _: None,
            report=lambda done, message: self._report(int(done * SUMMARY_SHARE_OF_PROGRESS), message),
        )
        while True:
            try:
                summary = await summariser.summarise(head, extend_prefix=is_session_model and self.failure is None)
            except SummaryError as error:
                self.failure = error
                if error.permanent or self._attempt >= self._attempts:
                    return None
                self._retry(str(error))
                await anyio.sleep(RETRY_SECONDS * (self._attempt - 1))
            else:
                self.failure, self.summary_seconds = None, time.monotonic() - began
                return summary

    def _summary_length(self, count: TokenCount) -> int:
        return max(150, min(MAX_SUMMARY_TOKENS, count.share(self._budget, shares.SUMMARY)))

    async def _apply(self, head: Head, count: TokenCount, summary: str | None) -> None:
        host = self._host
        sections = await host.snapshot()
        # Read only now: the turn may have gone on while the summary was written.
        view = host.history.view
        self._kept = view.items[len(head.items) :]
        first_kept_id = self._kept[0].entry.id if self._kept else None
        largest = self._largest_part(count, len(head.items))
        carried = carried_facts(
            view.carried,
            first_kept_id,
            host.tasks.running(),
            host.reads,
            for_messages=min(largest, count.share(self._budget, shares.CARRIED_MESSAGES)),
            for_skills=min(largest, count.share(self._budget, shares.CARRIED_SKILLS)),
        )
        carried_id = host.history.append(CarriedEntry(carried, origin="system")).id if carried else None
        summary = fit_text(summary or head.previous, min(largest, self._summary_length(count)))
        boundary = CompactEntry(summary, first_kept_id, sections, self.request.trigger, carried_id, origin="system")
        boundary = host.history.append(boundary)
        self._summarised += head.items
        self._summary_ids.append(boundary.id)
        self._carried_ids += filter(None, [carried_id])
        host.publish(events.CompactBoundaryReached(boundary.id, summary))
        host.publish(events.CheckpointCreated("compaction"))
        self._hook_ids += await host.after_compaction()

    def _retry(self, reason: str) -> None:
        self._attempt += 1
        self._publish_state("retrying", reason)

    def _publish_state(self, state: CompactionState, reason: str = "") -> None:
        trigger, background = self.request.trigger, self.request.background
        self._host.publish(events.CompactStarted(self.id, state, trigger, self._attempt, background, reason))

    def _report(self, percentage: int, message: str) -> None:
        report = (max(percentage, self._reported[0]), message)
        if report != self._reported:
            self._reported = report
            self._host.publish(events.CompactProgress(self.id, *report))

    async def _finish(self, state: CompactionState, reason: str) -> None:
        after, threshold = await self._measure(), self._host.budget.threshold
        kept = _ids(self._kept if self._summary_ids else self._host.history.view.items)
        self.result = CompactionResult(
            self.id,
            state,
            self.request.trigger,
            pre_compact_token_count=(self._before.tokens or after.tokens) - (self._before.fixed or after.fixed),
            post_compact_token_count=after.tokens - after.fixed,
            true_post_compact_token_count=after.tokens,
            auto_compact_threshold=threshold,
            will_retrigger_next_turn=after.tokens > threshold,
            summarized_message_count=len(self._summarised),
            kept_message_count=len(kept),
            last_summarized_message_id=max(_ids(self._summarised), key=entry_number, default=None),
            preserved_segment=events.PreservedSegment(kept[0], kept[-1]) if kept else None,
            summary_message_ids=tuple(self._summary_ids),
            attachment_message_ids=tuple(self._carried_ids),
            hook_result_message_ids=tuple(self._hook_ids),
            reason=reason,
        )
        failed = state in ("failed", "interrupted")
        self._host.publish(
            events.CompactFailed(self.id, state, self.request.trigger, reason) if failed else self.result
        )
        self._done.set()


def _ids(items: Sequence[Item]) -> list[str]:
    return [item.entry.id for item in items if item.entry.id]
