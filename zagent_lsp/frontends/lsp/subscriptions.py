"""The sessions whose transcript the client has subscribed to, and which of their events it still wants."""

from zagent_lsp.agent.session import Session
from zagent_lsp.api.events import Event, SessionEnded
from zagent_lsp.api.transcript import Snapshot, TranscriptChanged
from zagent_lsp.frontends.lsp.protocol import SubscribeParams
from zagent_lsp.frontends.lsp.rpc import Connection


class Subscriptions:
    def __init__(self, client: Connection) -> None:
        self._client = client
        self._params: dict[str, SubscribeParams] = {}

    async def subscribe(self, session: Session, params: SubscribeParams) -> Snapshot:
        self._params[session.id] = params
        return await session.transcript.subscribe(self._send_changes)

    def unsubscribe(self, session: Session) -> None:
        """Its choice of events still holds."""
        session.transcript.unsubscribe(self._send_changes)

    def on_event(self, event: Event) -> None:
        params = self._params.get(event.session_id)
        if params is None or _wants(params, event.type):
            self._client.notify("zagent/event", event)
        if isinstance(event.payload, SessionEnded):
            self._params.pop(event.session_id, None)

    def _send_changes(self, changed: TranscriptChanged) -> None:
        self._client.notify("zagent/transcript", changed)


def _wants(params: SubscribeParams, event_type: str) -> bool:
    return event_type not in params.skip_events and (params.events is None or event_type in params.events)
