"""Reads the text of a PDF."""

import io
import time
from functools import lru_cache

from zagent_lsp.ports.tool import ToolError

MAX_PAGES = 2000
TIMEOUT_SECONDS = 30


def is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip().startswith(b"%PDF-")


@lru_cache(maxsize=1)
def text_of(data: bytes, name: str) -> str:
    """Each page follows a line `[Page 1 of 9]`. Call it in a thread. The last text is kept for paging."""
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    deadline = time.monotonic() + TIMEOUT_SECONDS
    parts = []
    try:
        pages = PdfReader(io.BytesIO(data)).pages
        for number, page in enumerate(pages, 1):
            if number > MAX_PAGES or time.monotonic() > deadline:
                parts.append(f"[Pages {number}-{len(pages)} take too long to read. Use a command such as pdftotext.]")
                break
            text = page.extract_text().strip() or "[No text. The page may be a scanned image.]"
            parts.append(f"[Page {number} of {len(pages)}]\n{text}")
    except FileNotDecryptedError:
        raise ToolError(f"{name} is protected by a password. Ask the user for a copy without one.") from None
    except Exception as error:
        # pypdf raises errors of many kinds for a damaged file.
        raise ToolError(f"{name} cannot be read as a PDF: {error}. Try a command such as pdftotext.") from None
    return "\n".join(parts)
