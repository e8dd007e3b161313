"""Reads text files, and detects their encoding."""

import codecs
import itertools
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base.errors import UserError

MAX_FILE_BYTES = 1 << 20
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
MULTIBYTE = ("gb18030", "cp932", "big5", "cp949", "euc_jp")
SAMPLE_BYTES = 1 << 16
READ_BYTES = 1 << 16


class IsFolderError(UserError):
    """A folder stands where a file was expected."""


class TooLargeError(UserError):
    """A file is over the reader's size limit."""


def read_bytes(path: Path | str, limit: int) -> bytes:
    """Reads a regular file of at most `limit` bytes. Opening a pipe or a device could wait for ever."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsFolderError("it is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise UserError("it is a device, a pipe or a socket")
    if status.st_size <= limit:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        try:
            # The size is only a guide: the file may grow, and those in /proc report none.
            data = os.read(descriptor, status.st_size + 1)
            # If it is saved again just now, another read would add the tail of its new content to the old.
            is_whole = 0 < len(data) == status.st_size
            while not is_whole and len(data) <= limit and (more := os.read(descriptor, READ_BYTES)):
                data += more
        finally:
            os.close(descriptor)
        if len(data) <= limit:
            return data
    raise TooLargeError(f"it has {max(status.st_size, limit + 1):,} bytes, and the limit is {limit:,}")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """With no byte order mark and plain line feeds. Raises `OSError` or `UserError`."""
    return decode_text(read_bytes(path, limit))


def decode_text(data: bytes) -> str:
    """Raises `UserError` for binary data."""
    mark, encoding = detect_encoding(data)
    if encoding is None:
        raise UserError("it is not text")
    return plain_lines(data[len(mark) :].decode(encoding, "replace")).lstrip("\ufeff")


def plain_lines(text: str) -> str:
    """The text with LF line ends."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def detect_encoding(data: bytes) -> tuple[bytes, str | None]:
    """The byte order mark, and the encoding of what follows it; None for binary data."""
    for mark, encoding in MARKS:
        if data.startswith(mark):
            return mark, encoding
    if b"\0" in data[:SAMPLE_BYTES]:
        return b"", _unmarked_utf16(data[:4096])
    return b"", "utf-8" if _decodes(data, "utf-8") else declared_encoding(data) or _guess(data)


def _unmarked_utf16(start: bytes) -> str | None:
    for zeros, others, encoding in ((start[1::2], start[::2], "utf-16-le"), (start[::2], start[1::2], "utf-16-be")):
        if len(start) >= 8 and zeros.count(0) > 0.7 * len(zeros) and others.count(0) < 0.02 * len(others):
            text = start.decode(encoding, "ignore")
            return encoding if all(character >= " " or character in "\t\r\n\f" for character in text) else None
    return None


def declared_encoding(data: bytes) -> str | None:
    found = re.search(rb"""(?:coding|charset)[:=][ \t"']*([\w-]{3,20})""", data[:400])
    with suppress(LookupError):
        name = codecs.lookup(found[1].decode()).name if found else "utf"
        return name if not name.startswith("utf") and _decodes(data, name) and b"a\\n".decode(name) == "a\\n" else None
    return None


def _guess(data: bytes) -> str:
    """Guesses an encoding. The common ones are scored first, since a statistical detector fails on a few bytes."""
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())[:SAMPLE_BYTES]
    whole_lines = sample if len(sample) < SAMPLE_BYTES else sample.rpartition(b"\n")[0] or sample
    loose = whole_lines.decode("utf-8", "replace")
    if loose.count("\ufffd") * 4 < sum(not character.isascii() for character in loose):
        return "utf-8"
    scores = {name: _plausibility(whole_lines, name) for name in MULTIBYTE if _decodes(data, name)}
    if scores and scores[best := max(scores, key=scores.__getitem__)] >= 0.7:
        return "gbk" if best == "gb18030" and _decodes(data, "gbk") else best
    western = "cp1252" if _decodes(data, "cp1252") and any(0x80 <= byte < 0xA0 for byte in sample) else "latin-1"
    letters = sum(byte >= 0x80 for byte in sample)
    runs = sum(a >= 0x80 and b >= 0x80 for a, b in itertools.pairwise(sample))
    if runs * 3 < letters or letters < 8:
        return western
    from charset_normalizer import from_bytes

    likely = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874", "cp866", "cp1252", *MULTIBYTE]
    match = from_bytes(whole_lines, cp_isolation=likely).best()
    return match.encoding if match and _decodes(data, match.encoding) else western


def _plausibility(sample: bytes, encoding: str) -> float:
    """The share of its characters that lie in that encoding's rows of everyday ones."""
    everyday = {
        "gb18030": ((0xA1A1, 0xA3FE), (0xB0A1, 0xD7F9)),
        "cp932": ((0x8140, 0x8396), (0x889F, 0x9872)),
        "big5": ((0xA140, 0xA1FE), (0xA440, 0xC67E)),
        "cp949": ((0xA1A1, 0xA1FE), (0xB0A1, 0xC8FE)),
        "euc_jp": ((0xA1A1, 0xA5F6), (0xB0A1, 0xCFD3)),
    }[encoding]
    text = sample.decode(encoding, "ignore")
    codes = [int.from_bytes(character.encode(encoding, "ignore")) for character in text if not character.isascii()]
    low_trail = encoding in ("cp932", "big5")
    common = sum(any(a <= code <= b for a, b in everyday) and (low_trail or code & 0x80 > 0) for code in codes)
    # An accent before a letter also reads as one such character, but in the middle of a Latin word.
    if low_trail and all(code & 0x80 == 0 for code in codes) and not any(map(_is_wide_pair, text, text[1:])):
        return 0
    # Korean text reads as everyday Chinese too; Chinese text soon leaves the Korean rows.
    korean_bonus = 0.01 if encoding == "cp949" and common == len(codes) >= 8 else 0
    return common / max(1, len(codes)) + korean_bonus


def _is_wide_pair(first: str, second: str) -> bool:
    return not first.isascii() and not second.isascii()


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeError:
        return False
    return True
