"""Questions in `zagent-lsp run`, on a real terminal."""

import json
import shlex
import sys

from tests.support.model_server import call, calls, say
from tests.support.terminal import Terminal

STORE = {"question": "Which store?", "options": [{"label": "SQLite", "description": "One file"}, {"label": "Redis"}]}
EXTRAS = {"question": "Which extras?", "multiSelect": True, "options": ["Cache", "Logs", "Metrics"]}


async def test_a_terminal_takes_choices_an_edited_plan_and_a_batch_without_one_file(scratch, model):
    add_step = "import sys; open(sys.argv[1], 'a').write('\\n2. Test')"
    scratch.env["VISUAL"] = shlex.join([sys.executable, "-c", add_step])
    model.script(
        call("AskUserQuestion", questions=[STORE, EXTRAS]),
        call("ExitPlanMode", plan="1. Read"),
        calls(*(call("Write", file_path=f"{name}.txt", content="x\n") for name in "abc")),
        call("Write", file_path="d.txt", content="x\n"),
        call("Bash", command="touch made"),
    )
    dialogue = {
        "2. Redis": "neither",
        "3. Metrics": "1 3",
        "[e]dit": "e",
        "2. Test": "y",
        "3. c.txt (+1 -0, created)": "-4",
        "numbered from 1 to 3": "t -2",
        "Bash(touch": "",
    }
    model.script(say("Finished."))
    with Terminal(scratch) as terminal:
        terminal.start(sys.executable, "-m", "zagent_lsp", "run", "--mode", "plan", "go")
        for shown, typed in dialogue.items():
            await terminal.shows(shown)
            terminal.type(f"{typed}\n")
        await terminal.until(lambda: len(model.sent()) == 6)

    assert sorted(path.name for path in scratch.root.iterdir()) == ["a.txt", "c.txt", "d.txt"]
    assert all(words in model.last.text for words in ("→ neither", "→ Cache, Metrics", "2. Test", "left out b.txt"))


def test_a_run_with_no_terminal_offers_no_questions(scratch, model):
    assert scratch.cli("run", "go").returncode == 0
    assert "Read" in model.last.tools and "AskUserQuestion" not in json.dumps(model.last.body)
