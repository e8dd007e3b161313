"""A front end's copy of a transcript, kept as docs/protocol.md says. It fails on a change that does not fit."""

import msgspec


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


class ChatView:
    """The items, status and drafts that a subscriber has been sent."""

    def __init__(self):
        self.items, self.drafts, self.changes = [], [], []
        self.status = self.cursor = self.revision = None

    @classmethod
    async def of(cls, session):
        """Subscribes in this process, and fetches every page."""
        view = cls()
        view.start(as_json(await session.transcript.subscribe(lambda changed: view.apply(as_json(changed)))))
        view.fetch_older(session)
        return view

    def start(self, snapshot):
        self.items, self.cursor = snapshot["items"], snapshot.get("cursor")
        self.status, self.revision = snapshot["status"], snapshot["revision"]
        self.drafts += snapshot.get("drafts", [])

    def fetch_older(self, session):
        while self.cursor:
            self.prepend(as_json(session.transcript.page_before(self.cursor)))

    def prepend(self, page):
        self.items, self.cursor = page["items"] + self.items, page.get("cursor")

    def apply(self, changed):
        assert changed["revision"] == self.revision + 1
        self.revision += 1
        for change in changed["changes"]:
            self.changes.append(change)
            self._apply(change)

    def of_kind(self, kind):
        return [item for item in self.items if item["kind"] == kind]

    @property
    def outline(self):
        """Each item's kind and what it says, without the folded context."""
        shown = (item for item in self.items if item["kind"] != "context")
        return [(item["kind"], item.get("title") or item.get("text")) for item in shown]

    def _apply(self, change):
        ids = [item["id"] for item in self.items]
        match change:
            case {"op": "add", "item": item}:
                assert item["id"] not in ids
                self.items.insert(ids.index(change["before"]) if "before" in change else len(ids), item)
            case {"op": "update", "item": item} if item["id"] in ids or not self.cursor:
                self.items[ids.index(item["id"])] = item
            case {"op": "append", "id": item_id, "text": text}:
                item = self.items[ids.index(item_id)]
                self.items[ids.index(item_id)] = item | {"text": item["text"] + text}
            case {"op": "remove", "id": item_id}:
                del self.items[ids.index(item_id)]
            case {"op": "reset", "items": items}:
                self.items, self.cursor = list(items), change.get("cursor")
            case {"op": "status", "status": status}:
                self.status = status
            case {"op": "draft", "draft": draft}:
                self.drafts.append(draft)
            case _:
                assert change["op"] == "update"
