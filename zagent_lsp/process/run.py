"""Runs a program to its end. It has no terminal, and its whole group is gone when this returns, however it returns."""

import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from zagent_lsp.base.value import Value
from zagent_lsp.process.system import DETACHED, Group, prepare_group

Sink = Callable[[bytes], bool]
"""Takes a chunk of output. False means that it is past its limit, so the rest may be read slowly."""

DRAIN_SECONDS = 0.2
"""A child left in the background may hold the pipes open for ever."""
GRACE_SECONDS = 0.5
THROTTLE_SECONDS = 0.001
CAPTURE_BYTES = 1 << 20
FLOOD_BYTES = 32 << 20


class Finished(Value):
    exit_code: int | None
    """None if it had to be ended."""
    stdout: str
    stderr: str
    flooded: bool = False
    """It was ended for printing too much."""


@asynccontextmanager
async def started(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bool = False,
    merged: bool = False,
    on_leftovers: Callable[[], object] | None = None,
) -> AsyncIterator[Process]:
    """`on_leftovers` is called if the program has exited and left processes running, which are then ended."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    prepare_group()
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(
            list(argv),
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            **DETACHED,
        )
    group = Group(process.pid)
    try:
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                group.ask_to_end()
                with anyio.move_on_after(GRACE_SECONDS):
                    await process.wait()
            elif on_leftovers and group.has_members():
                on_leftovers()
            group.end()
            with anyio.move_on_after(GRACE_SECONDS), suppress(OSError, anyio.BrokenResourceError):
                await process.aclose()


async def stream(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    stdout: Sink,
    stderr: Sink | None = None,
    stdin: bytes = b"",
    on_leftovers: Callable[[], object] | None = None,
) -> int | None:
    """Returns the exit code, or None after a time-out. With no sink of its own, stderr is merged into stdout."""
    async with (
        started(argv, cwd=cwd, env=env, stdin=bool(stdin), merged=stderr is None, on_leftovers=on_leftovers) as process,
        anyio.create_task_group() as pipes,
    ):
        pipes.start_soon(drain, process.stdout, stdout)
        if stderr:
            pipes.start_soon(drain, process.stderr, stderr)
        if stdin:
            pipes.start_soon(_feed, process, stdin)
        exit_code = None
        with anyio.move_on_after(timeout):
            exit_code = await process.wait()
        pipes.cancel_scope.deadline = anyio.current_time() + (0 if exit_code is None else DRAIN_SECONDS)
    return exit_code


async def capture(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float, stdin: bytes = b""
) -> Finished:
    """Keeps the first megabyte of each stream, and ends a program that floods them."""
    out, err = bytearray(), bytearray()
    total, exit_code, flood = 0, None, anyio.CancelScope()

    def take(kept: bytearray, chunk: bytes) -> bool:
        nonlocal total
        total += len(chunk)
        if total > FLOOD_BYTES:
            flood.cancel()
        kept.extend(chunk[: CAPTURE_BYTES - len(kept)])
        return len(kept) < CAPTURE_BYTES

    with flood:
        exit_code = await stream(
            argv, cwd=cwd, env=env, timeout=timeout, stdout=partial(take, out), stderr=partial(take, err), stdin=stdin
        )
    return Finished(exit_code, out.decode(errors="replace"), err.decode(errors="replace"), flood.cancel_called)


async def drain(pipe: ByteReceiveStream | None, sink: Sink) -> None:
    assert pipe
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        async for chunk in pipe:
            # A read of data that is already there does not yield, and a flood must not starve the loop.
            await anyio.sleep(0 if sink(chunk) else THROTTLE_SECONDS)


async def _feed(process: Process, data: bytes) -> None:
    assert process.stdin
    with suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        await process.stdin.send(data)
        await process.stdin.aclose()
