"""What becomes of a reply to an inline edit. In each file, the lines between `[[` and `]]` are selected."""

import random
from pathlib import Path

import pytest

from zagent_lsp.api.wording import fenced
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.regions import Region
from zagent_lsp.inline.editor import proposal_in
from zagent_lsp.inline.reply import MAX_REPLY_CHARACTERS
from zagent_lsp.ports.inline import InlineRequest
from zagent_lsp.workspace.changes.hunks import lines_of, text_of
from zagent_lsp.workspace.following import follow, merge_typing

METHOD = "class A:\n    x = 1\n\n[[    def f(self):\n        return 1\n]]\n    def g(self):\n        return 3\n"
NEW_METHOD = "    def f(self):\n        return 2\n"
STATEMENT = "function f() {\n  begin();\n[[  run();\n]]}\n"


def proposed(file, reply, name="a.py", instruction="change it"):
    before, _, rest = file.partition("[[")
    inside, _, after = rest.partition("]]")
    selection = Region(lines_of(before + inside + after), before.count("\n"), (before + inside).count("\n"))
    return proposal_in(reply, InlineRequest(Path(name), selection, instruction))


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure!\n\n```python\n{NEW_METHOD}```\n\nIt now returns `2`.",
        f"~~~\n{NEW_METHOD}~~~",
        f"Here: ```python\n{NEW_METHOD}```",
        "```python\ndef f(self):\n    return 2```",
        "1. Use this:\n   ```py\n   def f(self):\n       return 2\n   ```",
        "```\ndef f(self):\n        return 2\n```",
        "```\r\n\r\ndef f(self):\r\n\treturn 2\r\n\r\n```\r\n",
        f"Old:\n```\ndef f(self):\n    return 1\n```\nNew:\n```\n{NEW_METHOD}```\nUse:\n```\nA().f()\n```",
        f"```sh\npytest\n```\n```python\n{NEW_METHOD}```",
        f"```\nclass A:\n    x = 1\n\n{NEW_METHOD}\n    def g(self):\n        return 3\n```",
        "```\nx = 1\n\ndef f(self):\n    return 2\n\ndef g(self):\n```",
    ],
)
def test_the_forms_of_one_answer(reply):
    assert proposed(METHOD, reply) == (NEW_METHOD, "")


@pytest.mark.parametrize(
    ("file", "code", "expected"),
    [
        (STATEMENT, "if (x) {\n  run();\n}", "  if (x) {\n    run();\n  }\n"),
        (STATEMENT, "  go();\n}", "  go();\n"),
        (STATEMENT, "function f() {\n  begin();\n  if (x) {\n    run();\n  }\n}", "  if (x) {\n    run();\n  }\n"),
        (STATEMENT, "", ""),
        ("f() {\n[[  for (x) {\n  }\n]]}\n", "f() {\n  go();\n}", "  go();\n"),
        ("{\n[[  a: 1\n}\nb = 2\n]]", "a: 1\n}\nb = 3", "  a: 1\n}\nb = 3\n"),
        ("do\n  f()\nend\n\n[[return x\n]]", "end\n\nreturn y", "return y\n"),
        ("def f\n[[  run\n]]end\n", "if x\n  run\nend", "  if x\n    run\n  end\n"),
        ("def f\n[[  run\n]]end\n", "  go\nend", "  go\n"),
        ("if a:\n[[    run()\n]]", "if b:\n    run()", "    if b:\n        run()\n"),
        ("[[def f():\n]]    return 1\n", 'def f():\n    """One."""\n    return 1', 'def f():\n    """One."""\n'),
        ("[[a()\nb()\n]]b()\n", "c()\nb()", "c()\nb()\n"),
        ("[[\nx = 1\n\n]]y = 2\n", "x = 3", "\nx = 3\n\n"),
        ("def f():\n[[\n]]\ndef g(): ...\n", "return 1", "    return 1\n"),
        ("func f() {\n\ta()\n[[\n]]}\n", "if x {\n    b()\n}", "\tif x {\n\t\tb()\n\t}\n"),
        ("def a():\n    return x\n[[\n]]", "def b():\n    return x", "def b():\n    return x\n"),
        ('if a:\n[[    s = """\ntext\n"""\n]]', 't = """\ntext\n"""', '    t = """\ntext\n"""\n'),
        ("[[x = 1\n]]", 'x = """\n```py\nx\n```\n"""', 'x = """\n```py\nx\n```\n"""\n'),
        ("[[def f(): ...\n]]", 'def f():\n    """\n    ```\n    f()\n    ```\n    """', None),
    ],
)
def test_code_is_fitted_to_its_place(file, code, expected):
    assert proposed(file, f"```x\n{code}\n```").text == (f"{code}\n" if expected is None else expected)


def test_a_markdown_file_keeps_fences_of_the_same_length():
    text = "Run:\n\n```\nmake\n```\n\nThen:\n\n```sh\nmake test\n```\n"
    assert proposed("[[Run make.\n]]", f"```markdown\n{text}```\nDone.", "a.md").text == text


def test_indentation_is_left_to_the_model_if_that_is_what_was_asked():
    assert proposed("if a:\n    b()\n[[    c()\n]]", "```\nc()\n```", instruction="Dedent this").text == "c()\n"


def test_a_change_outside_the_selection_is_left_out_and_named():
    reply = f"```\nimport os\nclass A:\n    x = 1\n\n{NEW_METHOD}```"
    text, remark = proposed(METHOD, reply)
    assert (text, "outside the selection" in remark) == (NEW_METHOD, True)


@pytest.mark.parametrize("reply", ["It returns `1`.", "Run:\n```bash\npip install x\n```", "```diff\n-a\n+b\n```", ""])
def test_a_reply_with_no_code(reply):
    assert proposed(METHOD, reply) is None


@pytest.mark.parametrize(
    "reply", ["```python\ndef f(self):", "```", "```\n```py\nx\n```", "x" * (MAX_REPLY_CHARACTERS + 1)], ids=len
)
def test_an_unfinished_or_huge_reply_is_refused(reply):
    with pytest.raises(UserError):
        proposed(METHOD, reply)


PIECES = [
    "```",
    "````",
    "~~~",
    "```py",
    "\n",
    "\n",
    "\n",
    "\r\n",
    " ",
    "    ",
    "\t",
    "}",
    "end",
    "x = 1",
    ":",
    "\0",
    "é",
]


@pytest.mark.parametrize("seed", range(3))
def test_any_reply_gives_its_own_words_or_a_clear_refusal(seed):
    rng = random.Random(seed)
    for _ in range(1000):
        reply, *parts = ("".join(rng.choices(PIECES, k=rng.randrange(size))) for size in (40, 10, 10, 10))
        file = "{}\n[[{}\n]]{}".format(*parts).replace("\r", "")
        try:
            proposal = proposed(file, reply, rng.choice(["a.py", "a.md"]))
        except UserError:
            continue
        assert proposal is None or "".join(proposal.text.split()) in "".join(reply.replace("\0", "").split())


def test_new_code_survives_whatever_context_is_repeated_and_typed():
    rng = random.Random(0)
    for _ in range(300):
        old = [f"    old_{number}()" for number in range(12)]
        start = rng.randrange(12)
        selection = Region(old, start, rng.randint(start + 1, 12))
        new = [f"    new_{number}()" for number in range(rng.randint(1, 4))]
        echoed = [*old[rng.randint(0, start) : start], *new, *old[selection.end : rng.randint(selection.end, 12)]]
        reply = fenced(text_of([line.strip() for line in echoed] if rng.random() < 0.5 else echoed))
        text = proposal_in(reply, InlineRequest(Path("a.py"), selection, "x")).text
        above, below = (
            [typed for line in side for typed in rng.choice([[line], [line], [], [f"{line} # mine"], [line, "mine"]])]
            for side in (selection.before, selection.after)
        )
        present = follow(selection, [*above, *selection.inside, *below])
        assert (present.before, merge_typing(selection.text, text, present.text)) == (above, text_of(new))


@pytest.mark.parametrize(
    ("typed", "merged"),
    [
        ("rate = 0.5\nend\n", None),
        ("the_rate = 0.25\nend\n", "the_rate = 1.25\nend\n"),
        ("rate = 0.25 # \0\nmine\n", "rate = 1.25 # \0\nmine\n"),
    ],
)
def test_typing_is_merged_by_words_and_never_into_part_of_a_number(typed, merged):
    assert merge_typing("rate = 0.25\nend\n", "rate = 1.25\nend\n", typed) == merged
