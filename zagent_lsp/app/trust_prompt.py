"""Asks the user whether to trust a project's settings. All sessions of the project share one question."""

from collections.abc import Callable
from dataclasses import dataclass

import anyio
import anyio.to_thread

from zagent_lsp.agent.approvals import Approvals
from zagent_lsp.agent.recorder import Recorder, Spawn
from zagent_lsp.app.services import Services
from zagent_lsp.app.spec import SessionSpec
from zagent_lsp.config import trust
from zagent_lsp.config.settings import TrustRequest
from zagent_lsp.ports.access import ApprovalRequest

TRUST_WAIT_SECONDS = 0.3


@dataclass(frozen=True, slots=True)
class ProjectTrustPrompt:
    """The `TrustPrompt` of one session. The question is asked in the background, so a turn need not wait for it."""

    _services: Services
    _spec: SessionSpec
    _recorder: Recorder
    _approvals: Approvals
    _spawn: Spawn

    async def ask_if_needed(self, on_trusted: Callable[[], None]) -> None:
        project = self._spec.project
        configuration = self._services.configuration(project)
        request = configuration.untrusted
        in_turns = self._services.asks_for_trust_in_turns
        if request is None or self._spec.parent or (in_turns and not self._recorder.turn_id):
            return
        if project.trust_question is None or project.trust_question[0] != request:
            answered = anyio.Event()
            project.trust_question = (request, answered)
            self._spawn(lambda: self._ask(request, answered, on_trusted))
            with anyio.move_on_after(TRUST_WAIT_SECONDS):
                await answered.wait()
        has_model = self._recorder.history.state.model or configuration.settings.model
        needs_answer = in_turns or (request.names_model and not has_model)
        if needs_answer and self._recorder.turn_id and project.trust_question:
            await project.trust_question[1].wait()

    async def _ask(self, request: TrustRequest, answered: anyio.Event, on_trusted: Callable[[], None]) -> None:
        try:
            if await self._is_trusted_by_user(request):
                await anyio.to_thread.run_sync(trust.grant, self._services.dirs, request)
                on_trusted()
            else:
                some = "1 setting is" if len(request.items) == 1 else f"{len(request.items)} settings are"
                self._recorder.warn(f"{some} not trusted, and so not used. See `zagent-lsp trust`.")
        except anyio.get_cancelled_exc_class():
            self._spec.project.trust_question = None
            raise
        finally:
            answered.set()

    async def _is_trusted_by_user(self, request: TrustRequest) -> bool:
        if not self._services.asks_for_trust:
            return False
        listed = "\n".join(f"- {item}" for item in request.items)
        question = ApprovalRequest(
            tool_name="Trust",
            title=f"Trust {request.root.name}",
            reason=f"These settings need your trust, once. Until then they are not used:\n{listed}",
            input={"folder": str(request.root), "items": list(request.items)},
            risk="high",
        )
        return (await self._approvals.ask_user("trust", question)).decision != "deny"
