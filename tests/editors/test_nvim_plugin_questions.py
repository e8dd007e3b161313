"""A batch of edits and the model's own questions, in real Neovim."""

import pytest

from tests.support.model_server import call, calls, say

pytestmark = pytest.mark.xdist_group("editors")


def writes(names):
    return calls(*(call("Write", file_path=f"{name}.txt", content=f"new {name}\n") for name in names))


def test_a_batch_is_one_question_whose_files_can_be_left_out(nvim, model, scratch):
    model.script(writes("abcdef"), writes("g"), say("Finished"))
    nvim.start().keys("grzgo<C-s>")
    nvim.see("6 files?")
    nvim.keys("and be brief<C-s>")
    nvim.see("» and be brief")
    nvim.answer("<Esc>2go")
    nvim.see("[ ] 2 b.txt  left out")
    assert "new b" not in nvim.text("zagent://tray")
    nvim.keys("<S-Tab>")
    nvim.see_notification("could allow the files that you left out")
    nvim.keys("<C-w>k/3 c.txt<CR><CR>")
    nvim.see("[ ] 3 c.txt")
    nvim.keys("gd")
    nvim.until(lambda: nvim.text("zagent://after/c.txt") == "new c")
    nvim.keys("go]fgo")
    nvim.see("[ ] 4 d.txt")
    nvim.keys("gy")
    nvim.see("Finished")
    assert sorted(path.stem for path in scratch.root.glob("*.txt")) == list("acefg")
    assert (nvim.state["mode"], nvim.lua("return vim.fn.tabpagenr('$')")) == ("default", 1)


def test_the_models_questions_take_keys_numbers_and_words_and_lose_none(nvim, model):
    def question(words, *labels, **fields):
        return {"question": words, "header": words[:-1], "options": [{"label": label} for label in labels]} | fields

    questions = [
        question("Database?", "SQLite", "Postgres"),
        question("Extras?", "Auth", "Search", "Mail", multiSelect=True),
        question("Name?", "app", "shop"),
    ]
    model.script(ask := call("AskUserQuestion", questions=questions), say("Thanks"), ask)
    nvim.start().keys("grzgo<C-s>")
    nvim.see("Database (1 of 3)")
    nvim.keys("1<C-s>")
    nvim.see("Extras (2 of 3)")
    nvim.answer("<Esc>gb")
    nvim.see("(x) 1 SQLite")
    nvim.keys("2ga1ga2ga3ga2gagaimy own name<C-s>")
    nvim.see("Thanks")
    result = model.last.results[0]
    assert all(words in result for words in ("Postgres", "Auth", "Mail", "my own name"))
    assert not any(words in result for words in ("SQLite", "Search"))
    assert "my own name" in nvim.screen

    nvim.keys("again<C-s>")
    nvim.see("Database (1 of 3)")
    nvim.command("Zagent answer whichever is free")
    nvim.command("Zagent cancel")
    nvim.until(lambda: nvim.draft == "Database? whichever is free")
