"""`/review` and `/init`."""

import random

import pytest

from tests.support.model_server import call, say, until
from zagent_lsp.code_review.report import findings_in

OLD = "def mean(values):\n    total = sum(values)\n    return total / len(values)\n"
NEW = OLD.replace("len(values)", "(len(values) - 1)")


@pytest.fixture
def repository(scratch):
    scratch.write("src/stats.py", OLD)
    scratch.write("caller.py", "mean([1])\n")
    scratch.git("init", "-b", "main")
    scratch.git("add", ".")
    scratch.git("commit", "-m", "Begin")
    return scratch


async def test_findings_are_diagnostics_that_follow_typing(editor, model, repository):
    repository.configure('[permissions]\ndeny = ["Read(private/**)"]\n')
    for name, text in {"new.py": "fresh = 1\n", ".env": "KEY=hush\n", "private/plan.txt": "hush\n"}.items():
        repository.write(name, text)
    await editor.start()
    editor.open("src/stats.py")
    editor.type("src/stats.py", NEW, 0, len(OLD))
    index = repository.read(".git/index")

    def shown(name):
        published = editor.notifications["textDocument/publishDiagnostics"]
        latest = {params["uri"]: params["diagnostics"] for params in published}.get(editor.uri(name), [])
        return [(found["range"]["start"]["line"], found["severity"], found["message"]) for found in latest]

    report = (
        "Two faults.\n\n- `stats.py:3` error: One too few.\n- `caller.py:1` note: It divides by zero.\n- `x.py:1` No."
    )
    model.script(call("Write", file_path="fix.py", content=""), say(report))
    await editor.run("/review")
    asked = model.sent()[0].text
    assert all(text in asked for text in ("   3 +    return total / (len(values) - 1)", "fresh = 1", "reviewed: .env"))
    assert not any(text in asked for text in ("hush", "plan.txt"))
    assert ("Permission denied" in model.last.results[0], repository.read(".git/index")) == (True, index)
    await until(lambda: shown("src/stats.py") == [(2, 1, "One too few.")])
    assert shown("caller.py") == [(0, 3, "It divides by zero.")]

    editor.type("src/stats.py", "import os\n", 0)
    await until(lambda: shown("src/stats.py") == [(3, 1, "One too few.")])
    typed = editor.text("src/stats.py")
    editor.type("src/stats.py", typed.replace("- 1", "- 0"), 0, len(typed))
    await until(lambda: not shown("src/stats.py"))
    editor.type("src/stats.py", typed, 0, len(typed))
    await until(lambda: shown("src/stats.py"))
    await editor.run("/review clear")
    await until(lambda: not shown("src/stats.py") and not shown("caller.py"))


async def test_what_is_compared(agent, model, repository):
    async def reviewed(arguments=""):
        await agent.start(mode="default")
        result = await agent.run(f"/review {arguments}")
        return result.error.message if result.error else model.last.text if result.text == "done" else result.text

    assert "nothing to review" in await reviewed()
    repository.git("switch", "-c", "feature")
    repository.write("src/stats.py", NEW)
    repository.git("commit", "-am", "Change")
    for arguments in ("", "main", "feature", "HEAD~1", "main...feature", "main mind the edges"):
        assert "+    return total / (len" in await reviewed(arguments), arguments
    repository.git("switch", "main")
    assert all(
        text in asked for asked in [await reviewed("feature")] for text in ("(len(values) - 1)", "not checked out")
    )
    for name in ("mian", "--output=x"):
        assert "knows no branch" in await reviewed(name)


async def test_init_drafts_and_a_command_of_the_user_wins(agent, model, scratch):
    scratch.write("src/a.py", "")
    scratch.write("Makefile", "check: lint\n")
    assert "in no repository" in (await agent.run("/review")).error.message
    model.script(call("Write", file_path="AGENTS.md", content="Run make.\n"))
    await agent.run("/init")
    assert all(text in model.sent()[0].text for text in ("Write an AGENTS.md", "src/a.py", "check: lint"))
    await agent.run("/init")
    assert all(text in model.last.text for text in ("Improve this", "Run make."))
    for name in ("init", "review"):
        scratch.write(f".claude/commands/{name}.md", f"My own {name}.")
        await agent.run(f"/{name}")
        assert f"My own {name}." in model.last.text


@pytest.mark.parametrize(
    ("reply", "last", "severity"),
    [
        ("- `src/a.py:12` error: It fails.", 12, "error"),
        ("src/a.py:12: It fails.", 12, "warning"),
        ("1. **src/a.py:12-14** - **High**: It\n   fails.\nMore prose.", 14, "error"),
        ("* [nit] src/a.py:12:5 — It fails.", 12, "note"),
        ("### `src/a.py` (line 12)\nWarning: It fails.\n\nDone.", 12, "warning"),
    ],
)
def test_the_forms_of_a_finding(reply, last, severity):
    assert findings_in(reply) == [("src/a.py", 12, last, severity, "It fails.")]


def test_any_reply_can_be_read():
    rng = random.Random(0)
    pieces = ["a.py", ":", "1", "0", "-", " ", "\n", "`", "*", "error", "nıt", "line ", "[", "]", "#L", "٣", "x"]
    found = [item for _ in range(3000) for item in findings_in("".join(rng.choices(pieces, k=30)))]
    assert found
    assert all(item.message and item.first <= item.last for item in found)
    assert findings_in(" " * 1_000_000 + "*" * 1_000_000) == []
