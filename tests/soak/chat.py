"""One session of the soak, as its client sees it, with the checks of its log, its events and its requests."""

import json
from itertools import pairwise

from tests.support.chat_view import ChatView

BOUNDARIES = ("microcompact_boundary", "compact_boundary", "trim", "setup", "rewind", "reset")


class Chat:
    """No two open chats have one model, so that their requests can be told apart."""

    def __init__(self, user, model_name, session_id):
        self.user, self.model_name, self.session_id = user, model_name, session_id
        self.turn_ids, self.view = [], None
        self._prompts, self._log = [], b""

    def ask(self, method, **params):
        return self.user.request(f"zagent/{method}", sessionId=self.session_id, **params)

    async def subscribe(self):
        self.view = None
        snapshot, view = await self.ask("session/subscribe"), ChatView()
        view.start(snapshot)
        self.view = view

    async def run(self, prompt):
        result = await self.ask("turn/run", text=prompt)
        assert result.get("error", {}).get("code") in (None, "auth", "repeated_failure", "repeated_call"), result
        self.turn_ids.append(result["turnId"])
        self._prompts.append(prompt)
        return result["status"]

    def check_log(self):
        (path,) = self.user.scratch.home.glob(f".local/share/zagent/sessions/*/{self.session_id}.jsonl")
        earlier, self._log = self._log, path.read_bytes()
        is_whole = all(f'"{prompt}"'.encode() in self._log for prompt in self._prompts)
        assert self._log.startswith(earlier[: earlier.rfind(b"\n")]) and is_whole, "nothing said is lost"

    def check_closed(self):
        self.check_log()
        events = [event for event in self.user.notifications["zagent/event"] if event["sessionId"] == self.session_id]
        assert [event["sequenceNumber"] for event in events] == list(range(1, len(events) + 1))
        ends = ("turn_started", "turn_completed")
        turns = [(event["type"], event["turnId"]) for event in events if event["type"] in ends]
        assert turns == [(kind, turn) for _, turn in turns[::2] for kind in ends], "each turn ends once"
        entries = [json.loads(line) for line in self._log.splitlines() if line.endswith(b"}")]
        sent = [request for request in self.user.model.sent() if request.body["model"] == self.model_name]
        # In text mode the last message may grow, since neighbouring ones of the user's are joined.
        breaks = sum(not later.raw.startswith(earlier.raw.rstrip(b'"}]')) for earlier, later in pairwise(sent))
        assert breaks <= sum(entry["type"] in BOUNDARIES for entry in entries), "the prefix is stable"
