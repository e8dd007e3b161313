"""What is piped into `run` is attached, and a pipe that stays open does not hang it."""

import subprocess
import sys

import pytest


def run(scratch, piped, *, closes=True):
    command, pipe = [sys.executable, "-m", "zagent_lsp", "run", "review this"], subprocess.PIPE
    with subprocess.Popen(command, cwd=scratch.root, env=scratch.env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        if closes:
            errors = process.communicate(piped, timeout=60)[1]
        else:
            process.stdin.write(piped)
            process.stdin.flush()
            process.wait(60)
            errors = process.stderr.read()
    return process.returncode, errors.decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_pipe_is_attached_as_text(scratch, model, encoding):
    scratch.write("a.txt", "not asked for")
    assert run(scratch, "+新 line\r\n+see @a.txt\r\n".encode(encoding)) == (0, "")
    assert "+新 line\n+see @a.txt" in model.last.text and "review this" in model.last.text
    assert "not asked for" not in model.last.text


@pytest.mark.parametrize(("piped", "warning"), [(b"", "nothing is attached"), (b"partial", "only its first 7 bytes")])
def test_a_pipe_that_falls_silent_is_given_up_on_aloud(scratch, model, piped, warning):
    scratch.env["ZAGENT_STDIN_WAIT"] = "0.5"
    code, errors = run(scratch, piped, closes=False)
    assert code == 0 and warning in errors and "ZAGENT_STDIN_WAIT" in errors
    assert ("partial\n[The input had not ended" in model.last.text) == bool(piped)


@pytest.mark.parametrize(
    ("piped", "cause"), [(b"y\n" * 3_000_000, "more than 5 MB"), (b"\0\1\2\0" * 9, "not text")], ids=["large", "binary"]
)
def test_too_much_or_binary_input_is_refused(scratch, model, piped, cause):
    code, errors = run(scratch, piped)
    assert code == 1 and cause in errors and not model.requests


def test_the_user_is_told_when_the_pipe_does_not_fit_the_window(scratch, model):
    scratch.configure("[context]\nwindow = 16000")
    code, errors = run(scratch, b"a line of a diff\n" * 10_000)
    assert code == 0 and "saw only part of it" in errors and "a line of a diff" in model.last.text
