"""Compresses bytes with zstd, alone or as a delta against other bytes."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MIN_BASE_BYTES = 8
"""zstd takes no shorter prefix."""
MIN_WINDOW_LOG, MAX_WINDOW_LOG = 10, 27


def compress(data: bytes, base: bytes = b"") -> bytes:
    if len(base) < MIN_BASE_BYTES:
        return zstd.compress(data, level=1)
    # Both must fit the window, or the end of `data` could not refer to the base.
    window_log = min(MAX_WINDOW_LOG, max(MIN_WINDOW_LOG, (len(base) + len(data)).bit_length()))
    options: dict[int, int] = {
        zstd.CompressionParameter.window_log: window_log,
        zstd.CompressionParameter.enable_long_distance_matching: 1,
    }
    return zstd.compress(data, options=options, zstd_dict=zstd.ZstdDict(base, is_raw=True).as_prefix)


def decompress(frame: bytes, base: bytes = b"") -> bytes:
    """Raises `ValueError` for damaged data."""
    prefix = zstd.ZstdDict(base, is_raw=True).as_prefix if len(base) >= MIN_BASE_BYTES else None
    try:
        return zstd.decompress(frame, zstd_dict=prefix)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None
