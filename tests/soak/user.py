"""The user at their editor. Like a real one, it keeps its buffers when the server dies, and reloads only clean ones."""

import sys
from itertools import count

from tests.soak.project import ANCHOR, SHARED, SOURCE, check_files, lay_out, users_lines
from tests.support.lsp_client import PLUGIN
from tests.support.peer import PeerEditor


class User(PeerEditor):
    def __init__(self, scratch, model, chance):
        super().__init__(scratch, model)
        self.chance, self.numbers = chance, count(10)
        self.on_transcript = lambda changed: None
        self._saved = {}
        self._typed = self._typed_and_saved = users_lines(SOURCE)

    async def start(self, features=PLUGIN):
        unsaved = {uri: text for uri, text in self.buffers.items() if text != self._saved[uri]}
        await self.close()
        await self.connect(sys.executable, features)
        for uri, text in unsaved.items():
            super().open(uri, text)

    def serve(self, method, params):
        return self.on_transcript(params) if method == "zagent/transcript" else super().serve(method, params)

    def open(self, name, text=None):
        is_new, uri = self.uri(name) not in self.buffers, super().open(name, text)
        if is_new:
            self._saved[uri] = self.text(uri)
        return uri

    def save(self, name):
        if self.uri(name) not in self.buffers:
            return False
        self._saved[self.uri(name)] = self.text(name)
        if self.uri(name) == self.uri(SHARED):
            self._typed_and_saved = self._typed
        return super().save(name)

    def reload(self, name):
        if self.buffers.get(self.uri(name)) != self._saved[self.uri(name)]:
            return False
        super().reload(name)
        self._saved[self.uri(name)] = self.text(name)
        return True

    def save_all(self):
        for uri, text in list(self.buffers.items()):
            if text != self._saved[uri]:
                self.save(uri)

    def type_somewhere(self):
        """A new line between any two, or more at the end of a line that they have typed."""
        lines = self.text(self.open(SHARED)).splitlines(keepends=True)
        self.check_buffer()
        at = self.chance.randrange(len(lines))
        offset = sum(map(len, lines[:at]))
        if lines[at].startswith("user") and self.chance.random() < 0.5:
            self.type(SHARED, " # 😀", offset + len(lines[at]) - 1)
        else:
            self.type(SHARED, f"user{next(self.numbers)} = 'é'\n", offset)
        self._typed = users_lines(self.text(SHARED))

    def edit_inline(self):
        line = self.text(self.open(SHARED)).split("\n").index(ANCHOR)
        where = {"start": {"line": line, "character": 0}, "end": {"line": line + 1, "character": 0}}
        return self.request("zagent/edit/inline", uri=self.uri(SHARED), range=where, instruction="Add a line")

    def check_buffer(self):
        present = users_lines(self.text(self.open(SHARED)))
        assert present == self._typed, f"what the user has typed stays: {set(present) ^ set(self._typed)}"

    def check_disk(self):
        """While no program runs."""
        assert users_lines(self.scratch.read(SHARED).decode()) == self._typed_and_saved, "what the user has saved stays"
        check_files(self.scratch)

    def start_over(self):
        for uri in list(self.buffers):
            self.shut(uri)
        lay_out(self.scratch)
        self._typed = self._typed_and_saved = users_lines(SOURCE)
        self.requests.clear()
        for received in self.notifications.values():
            received.clear()
