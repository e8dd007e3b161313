"""Runs inside the sandbox: forwards a loopback port to the relay's socket for as long as a command runs.

usage: forward.py SOCKET PORT COMMAND...
"""

import asyncio
import sys
from contextlib import suppress


async def pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def main(socket: str, port: str, *command: str) -> int:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay_reader, relay_writer = await asyncio.open_unix_connection(socket)
        await asyncio.gather(pipe(reader, relay_writer), pipe(relay_reader, writer))

    await asyncio.start_server(forward, "127.0.0.1", int(port))
    return await (await asyncio.create_subprocess_exec(*command)).wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
