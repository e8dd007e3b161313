"""The user types while the agent edits, under each editor's timing. The clock is simulated; all else is the product."""

import asyncio
import random
import re

import msgspec
import pytest
from pygls.exceptions import JsonRpcException

from tests.support.buffers import range_of, spans_of
from tests.support.virtual_time import virtual_time_loop
from zagent_lsp.frontends.lsp.documents import Change, DocumentStore
from zagent_lsp.frontends.lsp.editor import LspEditor
from zagent_lsp.frontends.lsp.protocol import ClientFeatures
from zagent_lsp.workspace import matching
from zagent_lsp.workspace.workspace import Workspace

# How long a change takes to be reported, the position encoding, and what a stale version gets.
EDITORS = {
    "VS Code": (0.01, "utf-16", {"applied": False}),
    "Neovim": (0.15, "utf-8", {"applied": True}),
    "Helix": (0, "utf-8", {"applied": False}),
    "Eglot": (0.6, "utf-32", JsonRpcException("wrong version")),
}
KEYS = "é😀#$%&\n"
START = "".join(f"slot{number} 中\n" for number in range(5))


class Simulated:
    def __init__(self, name, uri, chance):
        self.name, self.uri, self.chance = name, uri, chance
        self.delay, self.encoding, self.stale = EDITORS[name]
        self.text, self.version, self.unsent = START, 0, []
        self.documents = DocumentStore(self.encoding)

    def change(self, start, end, new):
        self.unsent.append({"range": range_of(self.text, start, end, self.encoding), "text": new})
        self.text, self.version = self.text[:start] + new + self.text[end:], self.version + 1
        asyncio.get_running_loop().call_later(self.delay, self.report) if self.delay else self.report()

    def report(self):
        if self.unsent:
            changes, self.unsent = self.unsent, []
            if self.chance.random() < 0.2:
                changes = [{"text": self.text}]
            self.documents.change(self.uri, self.version, msgspec.convert(changes, list[Change]))

    async def request(self, _, params):
        (change,) = msgspec.json.decode(msgspec.json.encode(params))["edit"]["documentChanges"]
        await asyncio.sleep(self.chance.uniform(0, 0.05))
        version, answer = change["textDocument"]["version"], self.stale
        if version == self.version or (self.name == "Neovim" and version == 0):
            answer = {"applied": True}
            for span in spans_of(self.text, change["edits"], self.encoding):
                self.change(*span)
        await asyncio.sleep(self.chance.uniform(0, 0.005))
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def type(self):
        typed = ""
        for _ in range(self.chance.randint(1, 25)):
            await asyncio.sleep(self.chance.choice([0.001, 0.03, 0.1, 0.9]) * self.chance.random())
            at = self.chance.choice([found.start() for found in re.finditer(r"(?m)^|$|(?<= )", self.text)])
            self.change(at, at, key := self.chance.choice(KEYS))
            typed += key
        return typed


async def race(name, path, seed):
    chance = random.Random(seed)
    editor = Simulated(name, path.as_uri(), chance)
    workspace = Workspace([path.parent], LspEditor(editor, editor.documents, ClientFeatures(), name, list))
    editor.documents.open(editor.uri, 0, START)
    typing = asyncio.create_task(editor.type())
    for number in range(5):
        await asyncio.sleep(chance.random() * 0.2)

        # The new text holds the old, so an edit that landed twice would show.
        def rewrite(content, slot=f"slot{number}"):
            return matching.replace(content.plain, slot, f"{slot}_done")

        await workspace.change(path, "f", rewrite)
    typed = await typing
    await asyncio.sleep(1)
    assert sorted(editor.text) == sorted(START + typed + "_done" * 5), seed
    assert re.findall(r"slot\w+", editor.text, re.ASCII) == [f"slot{number}_done" for number in range(5)], seed
    assert editor.documents.by_uri[editor.uri].text == editor.text


@pytest.mark.parametrize("name", EDITORS)
def test_no_keystroke_and_no_edit_is_lost_or_doubled(name, scratch):
    path, loop = scratch.write("f", START), virtual_time_loop()
    try:
        # In the last two, a neighbouring line that looks alike misleads a diff by lines.
        for seed in (*range(250), 1029, 1452):
            loop.run_until_complete(race(name, path, seed))
    finally:
        loop.close()
