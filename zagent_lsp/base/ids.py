"""Ids and timestamps, as the log and the protocol write them."""

import os
from datetime import UTC, datetime


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(6).hex()}"


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
