"""Hover remembers who wrote a line, within a limit."""

from tests.support.model_server import call
from zagent_lsp.frontends.lsp.plain.authorship import BYTES_PER_LINE, MAX_BYTES


async def test_the_oldest_changes_are_forgotten_once_there_are_too_many_lines(editor, model):
    async def has_author(name):
        where = {"textDocument": {"uri": editor.open(name)}, "position": {"line": 0, "character": 0}}
        return "Write the file" in str(await editor.request("textDocument/hover", **where))

    await editor.start(features=None, options={"mode": "acceptEdits"})
    content = "x\n" * (MAX_BYTES // BYTES_PER_LINE * 2 // 5)
    for name in "abc":
        model.script(call("Write", file_path=name, content=content))
        await editor.run("Write the file")
    await editor.ask("review/keep")
    assert [await has_author(name) for name in "abc"] == [False, True, True]
