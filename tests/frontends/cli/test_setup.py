"""`zagent-lsp setup`."""

import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.scratch import need_program

EDITORS = Path(__file__).parents[3] / "editors"
OWN = """\ufeff[[language]]\r
name = "python"\r
language-servers = ["pyright", { name = "ruff", only-features = ["format"] }]\r
[[language]]\r
name = "rust"\r
auto-format = false\r
[[language]]\r
name = "c"\r
language-servers = [{ name = "zagent" }]"""


def servers_in(text):
    return {language["name"]: language.get("language-servers") for language in tomllib.loads(text).get("language", ())}


def languages_file(scratch):
    return scratch.home / ".config/helix/languages.toml"


@pytest.mark.parametrize("install", ["checkout", "wheel"])
def test_what_is_printed_agrees_with_the_files_in_the_repository(scratch, install):
    scratch.env |= {"PATH": "", "PYTHONIOENCODING": "ascii"}
    if install == "wheel":
        (wheel,) = WheelBuilder(str(EDITORS.parent)).build(directory=str(scratch.folder), versions=["standard"])
        # `python -m` takes the package in the current folder.
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch.root)
    helix = scratch.cli("setup", "helix")
    example = (EDITORS / "helix/languages.toml").read_text()
    commented = [line[2:] for line in helix.stdout.partition("config.toml:\n#\n")[2].splitlines()]

    assert scratch.cli("setup", "emacs").stdout == (EDITORS / "emacs/zagent.el").read_text()
    assert commented == (EDITORS / "helix/config.toml").read_text().splitlines()
    assert servers_in(example).items() <= servers_in(helix.stdout).items()
    assert tomllib.loads(example)["language-server"] == tomllib.loads(helix.stdout)["language-server"]
    assert "zagent-lsp is not on PATH" in helix.stderr


def test_the_users_own_servers_are_kept_and_a_second_run_adds_nothing(scratch):
    scratch.write(languages_file(scratch), OWN)
    printed = scratch.cli("setup", "helix").stdout
    servers = servers_in(printed)
    assert servers["python"] == ["pyright", {"name": "ruff", "only-features": ["format"]}, "zagent"]
    assert servers["rust"] == ["rust-analyzer", "zagent"]
    assert "c" not in servers
    assert len(servers) > 200

    scratch.write(languages_file(scratch), OWN + printed)
    assert tomllib.loads(scratch.cli("setup", "helix").stdout) == {}


def test_helix_takes_the_output_appended_to_the_users_file(scratch):
    program = need_program("hx")
    scratch.write(languages_file(scratch), '[[language]]\nname = "python"\nlanguage-servers = ["pyright"]')
    with languages_file(scratch).open("a") as file:
        file.write(scratch.cli("setup", "helix").stdout)
    health = subprocess.run([program, "--health", "python"], env=scratch.env, capture_output=True, text=True).stdout
    assert [name in health for name in ("pyright", "zagent", "pylsp")] == [True, True, False]


@pytest.mark.parametrize("text", ["[[language]\n", "language = 3\n", "[[language]]\nscope = 'x'\n", "\0\0\0"])
def test_a_broken_languages_file_is_named(scratch, text):
    scratch.write(languages_file(scratch), text)
    done = scratch.cli("setup", "helix")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"Cannot read {languages_file(scratch)}" in done.stderr
