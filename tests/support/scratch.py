"""A scratch home and project, so that no test sees the user's settings, keys or network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from zagent_lsp.process.system import is_running

KEPT_VARIABLES = ("PATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "TMPDIR")


class Scratch:
    """A test's home folder, project folder and environment."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home, self.root = self.folder / "home", self.folder / "project"
        self.home.mkdir(parents=True, exist_ok=True)
        self.root.mkdir(exist_ok=True)
        self.env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ} | {
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "XDG_DATA_HOME": str(self.home / ".local/share"),
            "XDG_STATE_HOME": str(self.home / ".local/state"),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "LANG": "C.UTF-8",
            "OPENAI_API_KEY": "dummy-key-0123456789",
            "ZAGENT_OFFLINE": "1",
        }

    def use_model(self, base_url, name="mock"):
        self.env |= {"OPENAI_BASE_URL": base_url, "ZAGENT_MODEL": name}

    def write(self, name, content):
        """Write a file of the project (or any absolute path), byte for byte."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes()

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def cli(self, *arguments, stdin=""):
        command = [sys.executable, "-m", "zagent_lsp", *arguments]
        return subprocess.run(
            command, cwd=self.root, env=self.env, input=stdin, capture_output=True, encoding="utf-8", timeout=120
        )

    def configure(self, toml):
        """Write the user's settings."""
        return self.write(self.home / ".config/zagent/config.toml", toml)


def need_program(name):
    """The path of an outside program. Without it the test skips, or fails in CI."""
    if path := shutil.which(name):
        return path
    reason = f"{name} is not on PATH"
    return pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


def is_alive(pid):
    """A zombie that nobody has reaped counts as dead."""
    if sys.platform == "win32":
        return is_running(pid)
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
