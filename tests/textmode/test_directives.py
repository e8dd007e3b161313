"""Which parts of a Markdown reply are acted on, and which are only examples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.directives import MAX_REPLY_CHARACTERS, Block, Request, read_directives

CODE = "```python\nx = 1\n```"


def read(reply):
    return read_directives(reply, lambda name: name in ("calc.py", "my notes.txt"))


@pytest.mark.parametrize(
    "reply",
    [
        f"calc.py\n{CODE}",
        f"I will fix it.\n\n**calc.py**\n\n{CODE}\nDone.",
        f"### `calc.py`\n{CODE}",
        f"File: calc.py\n{CODE}",
        f"The fix:\ncalc.py:\n{CODE}".replace("\n", "\r\n"),
        "1. `calc.py`:\n   ```python\n   x = 1\n   ```",
        "```python\n# calc.py\nx = 1\n```",
        "```python calc.py\nx = 1\n```",
        "calc.py\n~~~python\nx = 1\n~~~",
        f"<answer>\ncalc.py\n{CODE}\n</answer>",
    ],
)
def test_a_block_under_a_name_is_for_that_file(reply):
    assert read(reply) == [Block("calc.py", "x = 1\n", "python")]


@pytest.mark.parametrize("name", ["new.py", "src/deep/new.weird", "Makefile", "my notes.txt", "app/[id]/page.tsx"])
def test_names_of_files(name):
    assert read(f"{name}\n{CODE}")[0].path == name


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"In calc.py you could write:\n{CODE}",
        f"calc.py\n\nFor example:\n{CODE}",
        f"### `os.path`\n{CODE}",
        f"Output:\n{CODE}",
        "```python\n# example.py\nx = 1\n```",
        "calc.py\n```sh\npython calc.py\n```",
        "```sh\nrm -rf build\n```",
        "To clean up, run:\n```sh\nrm -rf build\n```",
        "> Run:\n> ```sh\n> rm -rf build\n> ```",
        "> calc.py\n> ```python\n> x = 1\n> ```",
        "The form is:\n````\nRun:\n```sh\nrm -rf build\n```\nRead: calc.py\n````",
        "Run:\n```sh\nrm -rf build/cut-of",
        "Run:\n```python\nprint(1)\n```",
        "Read: the manual, before you begin to use it.",
        "You can Read: calc.py",
    ],
)
def test_an_example_asks_for_nothing(reply):
    assert all(isinstance(found, Block) and found.path is None for found in read(reply))


def test_requests_keep_their_order():
    reply = (
        "Read: calc.py\n- **Search:** `net price`\n\n**Run:**\n```console\n$ make\nok\n$ make test\n```\nRun: `ls -l`"
    )
    assert read(reply) == [
        Request("read", "calc.py"),
        Request("search", "net price"),
        Request("run", "make\nmake test"),
        Request("run", "ls -l"),
    ]


def test_a_block_that_is_cut_off_or_closed_early_is_marked():
    assert read("calc.py\n```python\nx = 1")[0].ending == "unclosed"
    readme = "# Title\n```sh\nmake\n```\nRun:\n```sh\nrm -rf build\n```\n"
    assert [found.ending for found in read(f"README.md\n```markdown\n{readme}```")] == ["nested"]
    assert read(f"README.md\n````markdown\n{readme}````") == [Block("README.md", readme, "markdown")]


@pytest.mark.parametrize(
    "reply", ["x" * (MAX_REPLY_CHARACTERS + 1), "".join(f"Read: {n}.py\n" for n in range(51))], ids=["long", "many"]
)
def test_too_much_is_refused(reply):
    with pytest.raises(ToolError, match="nothing was done"):
        read(reply)


@given(
    st.lists(st.sampled_from(["```", "```sh", "````", "calc.py", "rm x", "", "> ", "    ", "1. ", "\n", "\n", "\0"]))
)
def test_no_command_runs_without_its_label(pieces):
    assert not any(isinstance(found, Request) for found in read("".join(pieces)))
