"""A user of an editor that has no plugin: all that they do goes through standard LSP."""

import re

from tests.support.buffers import range_of
from tests.support.model_server import until
from zagent_lsp.frontends.lsp.plain import chat_text


class PlainUser:
    """Types into a chat file, sends it and reads the answers."""

    def __init__(self, editor):
        self.editor, self.uri = editor, None

    async def open_chat(self, *arguments):
        shown = len(self.editor.asked("window/showDocument"))
        await self.editor.command("zagent.chat", *arguments)
        self.uri = (await until(lambda: self.editor.asked("window/showDocument")[shown:]))[0]["uri"]
        return self

    @property
    def text(self):
        """Without the bookmark."""
        return re.sub(r"<!-- zagent shown:.*-->\r?\n", "", self.editor.text(self.uri))

    @property
    def draft(self):
        return self.text[slice(*chat_text.draft(self.text))]

    async def sees(self, words):
        await until(lambda: words in self.text)

    async def is_told(self, words):
        await until(lambda: any(words in shown["message"] for shown in self.editor.notifications["window/showMessage"]))

    async def send(self, words):
        self.editor.type(self.uri, words)
        await self.pick("Send", self.uri)

    async def turn(self, words):
        done = len(self.editor.seen("turn_completed"))
        await self.send(words)
        return await self.editor.wait_for("turn_completed", done + 1)

    async def actions(self, name, start=0, end=None, **context):
        where = range_of(self.editor.text(name), start, start if end is None else end, self.editor.encoding)
        context = {"diagnostics": []} | context
        return await self.request("codeAction", name, range=where, context=context)

    async def titles(self, *where, **context):
        return [action["title"] for action in await self.actions(*where, **context)]

    async def pick(self, title, *where, **context):
        offered = await self.actions(*where, **context)
        command = next(action["command"] for action in offered if title in action["title"])
        await self.editor.command(command["command"], *command["arguments"])

    async def hover(self, name, line):
        answer = await self.request("hover", name, position={"line": line, "character": 0})
        return answer and answer["contents"]["value"]

    async def request(self, method, name, **params):
        return await self.editor.request(
            f"textDocument/{method}", textDocument={"uri": self.editor.uri(name)}, **params
        )

    def diagnostics(self, name):
        published = self.editor.notifications["textDocument/publishDiagnostics"]
        return next(
            (params["diagnostics"] for params in reversed(published) if params["uri"] == self.editor.uri(name)), []
        )
