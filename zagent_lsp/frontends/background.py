"""How a part of a server starts work that outlasts the message that it is handling."""

from collections.abc import Awaitable, Callable

Spawn = Callable[[Callable[[], Awaitable[None]]], None]
"""Runs the work in the server's task group. A failure in it does not end the server."""
