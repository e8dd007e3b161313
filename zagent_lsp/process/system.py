"""All that differs between systems in starting and ending processes."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from zagent_lsp.messages import UserError

WATCHDOG = """
trap '' HUP INT TERM
groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    *" $group "*) groups="${groups%%" $group "*} ${groups#*" $group "}" ;;
  esac
done
for group in $groups; do kill -KILL "-$group"; pkill -KILL -s "$group"; done
"""

if sys.platform == "win32":
    SCRIPTS = "Scripts"
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}

    def end_group(leader: int, *, force: bool, running: bool) -> None:
        """The tree can be found only while its root is `running`."""
        if running:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader)], capture_output=True, check=False)

    def watch_group(leader: int, *, alive: bool) -> None:
        """Windows has no watchdog: children outlive a server that is killed."""

    def _default_shell(path: str | None) -> str | None:
        """Git Bash. The bash.exe on PATH is often the door to WSL, which sees other paths."""
        git = shutil.which("git", path=path)
        near = [folder / "bin" / "bash.exe" for folder in Path(git).parents[:3]] if git else []
        return next((str(each) for each in near if each.is_file()), None)

else:
    SCRIPTS = "bin"
    DETACHED: dict[str, Any] = {"start_new_session": True}

    def end_group(leader: int, *, force: bool, running: bool) -> None:
        """On Linux, also those that, like `timeout`, moved to a group of their own within the session."""
        chosen = signal.SIGKILL if force else signal.SIGTERM
        with suppress(OSError):
            os.killpg(leader, chosen)
        if sys.platform == "linux":
            for name in filter(str.isdecimal, os.listdir("/proc")):
                with suppress(OSError):
                    if os.getsid(int(name)) == leader and os.getpgid(int(name)) != leader:
                        os.kill(int(name), chosen)

    def watch_group(leader: int, *, alive: bool) -> None:
        """Has the group ended even if this process is killed outright."""
        with suppress(OSError):
            _watchdog()[1].write(f"{'+' if alive else '-'} {leader}\n".encode())

    @cache
    def _watchdog() -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
        """One for the process, since it stands for the process's own life: its pipe closes when we die."""
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **DETACHED}
        argv, env = ["/bin/sh", "-c", WATCHDOG], {"PATH": os.defpath}
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0, cwd="/", env=env, **quiet)
        assert process.stdin
        return process, process.stdin

    def _default_shell(path: str | None) -> str | None:
        return shutil.which("bash", path=path) or shutil.which("bash", path=os.defpath) or "/bin/sh"


def find_shell(program: str | None, environ: Mapping[str, str]) -> str:
    path = environ.get("PATH")
    if shell := shutil.which(os.path.expanduser(program), path=path) if program else _default_shell(path):
        return shell
    if program:
        raise UserError(f"The shell {program!r} was not found. Correct shell.program in the settings.")
    raise UserError("Git Bash was not found. Install Git for Windows, or set shell.program.")
