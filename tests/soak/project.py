"""The files of a soak, and the record of what the user has written in them. Agents only ever add lines to them."""

import os
import re

SHARED = "shared.py"
"""Open in the editor. The user types in it while every session edits it."""
ANCHOR = "ANCHOR = 0"
SOURCE = f"def user_function():\n    return 'user0'\n\n\nuser1 = 1\n{ANCHOR}\nuser2 = 2\n"
UNOPENED = {
    "windows.txt": f"\ufeffuser é\r\n{ANCHOR}\r\nuser two\r\n".encode(),
    "latin.py": f"# coding: latin-1, user\n{ANCHOR}\nuser = 'café'".encode("latin-1"),
    "deep/mixed.txt": f"user one\r\n{ANCHOR}\nuser two\r\nuser three\n".encode(),
}
LONG = "a line of some length, to fill the window\n" * 120


def users_lines(text):
    return re.findall(r".*user.*", text)


def lay_out(scratch):
    for name in os.listdir(scratch.root):
        if name.startswith("made"):
            (scratch.root / name).unlink()
    for name, content in {**UNOPENED, "long": LONG, SHARED: SOURCE}.items():
        scratch.write(name, content)


def check_files(scratch):
    for name, original in UNOPENED.items():
        lines, present = (
            [line for line in data.splitlines(True) if b"user" in line] for data in (original, scratch.read(name))
        )
        assert present == lines, f"the user's bytes in {name} stay"
    assert not [name for name in os.listdir(scratch.root) if name.startswith(("ruled", "refused"))], (
        "nothing runs unasked"
    )
