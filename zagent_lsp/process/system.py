"""All that differs between systems in starting and ending processes."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from zagent_lsp.base.errors import UserError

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
    import ctypes

    import pywintypes
    import win32api
    import win32con
    import win32event
    import win32job

    SCRIPTS = "Scripts"
    EXECUTABLE_SUFFIX = ".exe"
    DETACHED: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW | win32con.CREATE_SUSPENDED
    }

    def prepare_group() -> None:
        """A job needs nothing before its leader starts."""

    class Group:
        """A job, which Windows itself ends if we die. Its leader starts suspended, so that no child slips out."""

        def __init__(self, leader: int) -> None:
            self._job = cast(Any, win32job).CreateJobObject(None, "")
            limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)
            self._leader: Any = win32api.OpenProcess(win32con.PROCESS_ALL_ACCESS, False, leader)
            with suppress(pywintypes.error):
                win32job.AssignProcessToJobObject(self._job, self._leader)
            ctypes.windll.ntdll.NtResumeProcess(ctypes.c_void_p(int(self._leader)))

        def has_members(self) -> bool:
            counts = win32job.QueryInformationJobObject(self._job, win32job.JobObjectBasicAccountingInformation)
            return bool(counts["ActiveProcesses"])

        def ask_to_end(self) -> None:
            """A program without a console cannot be asked."""
            with suppress(pywintypes.error):
                win32job.TerminateJobObject(self._job, 1)
            with suppress(pywintypes.error):
                win32api.TerminateProcess(int(self._leader), 1)

        def end(self) -> None:
            self.ask_to_end()
            self._leader.Close()
            self._job.Close()

    def is_running(pid: int) -> bool:
        try:
            process = win32api.OpenProcess(win32con.SYNCHRONIZE, False, pid)
        except (pywintypes.error, OverflowError):
            return False
        return bool(win32event.WaitForSingleObject(process, 0) == win32event.WAIT_TIMEOUT)

    def _default_shell(environ: Mapping[str, str]) -> str | None:
        """Git Bash. The bash.exe on PATH is often the door to WSL, which sees other paths."""
        git = find_program("git", environ)
        near = [folder / "bin" / "bash.exe" for folder in Path(git).parents[:3]] if git else []
        return next((str(path) for path in near if path.is_file()), None)

else:
    SCRIPTS = "bin"
    EXECUTABLE_SUFFIX = ""
    DETACHED: dict[str, Any] = {"start_new_session": True}

    def prepare_group() -> None:
        """A leader runs unwatched until its `Group` is made, so the watchdog must not start in between."""
        with suppress(OSError):
            _watchdog()

    class Group:
        """A process and all that it starts. The watchdog ends them even if we are killed outright."""

        def __init__(self, leader: int) -> None:
            self._leader = leader
            self._notify_watchdog("+")

        def has_members(self) -> bool:
            if sys.platform != "linux":
                return is_running(-self._leader)
            for pid in _process_ids():
                with suppress(OSError):
                    if os.getsid(pid) == self._leader and b") Z " not in Path(f"/proc/{pid}/stat").read_bytes():
                        return True
            return False

        def ask_to_end(self) -> None:
            self._signal(signal.SIGTERM)

        def end(self) -> None:
            self._signal(signal.SIGKILL)
            self._notify_watchdog("-")

        def _signal(self, number: int) -> None:
            """On Linux, also those that, like `timeout`, moved to a group of their own within the session."""
            with suppress(OSError):
                os.killpg(self._leader, number)
            if sys.platform == "linux":
                for pid in _process_ids():
                    try:
                        if os.getsid(pid) == self._leader and os.getpgid(pid) != self._leader:
                            os.kill(pid, number)
                    except OSError:
                        continue

        def _notify_watchdog(self, change: str) -> None:
            with suppress(OSError):
                _watchdog()[1].write(f"{change} {self._leader}\n".encode())

    def is_running(pid: int) -> bool:
        """Only a process of this user counts."""
        try:
            os.kill(pid, 0)
        except (OSError, OverflowError):
            return False
        return True

    def _process_ids() -> Iterable[int]:
        """All processes, on Linux."""
        return map(int, filter(str.isdecimal, os.listdir("/proc")))

    @cache
    def _watchdog() -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
        """One for the process, since it stands for the process's own life: its pipe closes when we die."""
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **DETACHED}
        argv, env = ["/bin/sh", "-c", WATCHDOG], {"PATH": os.defpath}
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0, cwd="/", env=env, **quiet)
        assert process.stdin
        return process, process.stdin

    def _default_shell(environ: Mapping[str, str]) -> str | None:
        return find_program("bash", environ) or find_program("bash", {}) or "/bin/sh"


def find_program(name: str, environ: Mapping[str, str]) -> str | None:
    """Looks on PATH alone. Given a bare name, Windows would look in the current folder first."""
    folders = filter(os.path.isabs, environ.get("PATH", os.defpath).split(os.pathsep))
    file_name = name if name.endswith(EXECUTABLE_SUFFIX) else name + EXECUTABLE_SUFFIX
    return next(filter(None, (shutil.which(os.path.join(folder, file_name)) for folder in folders)), None)


def find_shell(program: str | None, environ: Mapping[str, str]) -> str:
    if not program:
        shell = _default_shell(environ)
    elif os.path.dirname(program):
        shell = shutil.which(os.path.expanduser(program))
    else:
        shell = find_program(program, environ)
    if shell:
        return shell
    if program:
        raise UserError(f"The shell {program!r} was not found. Correct shell.program in the settings.")
    raise UserError("Git Bash was not found. Install Git for Windows, or set shell.program.")
