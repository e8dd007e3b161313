"""Token counts for text: a rule of thumb, and tiktoken once it has been asked for and has loaded.

The vocabulary costs about 80 MB and may need a download, so it loads in a thread that nothing has to wait for.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from zagent_lsp.base.ids import new_id
from zagent_lsp.base.value import Value
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.network import is_offline

Encode = Callable[[str], list[int]]

SLICE_CHARACTERS = 16_384
"""tiktoken panics on a very long run of spaces; slices move a count by about 0.03%."""
DOWNLOAD_SECONDS = 30
MAX_DOWNLOAD_BYTES = 16 << 20


class Vocabulary(Value):
    url: str
    sha256: str

    @property
    def file_name(self) -> str:
        """As tiktoken names it in its cache."""
        return hashlib.sha1(self.url.encode(), usedforsecurity=False).hexdigest()


O200K = Vocabulary(
    "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken",
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
)


def rough_count(text: str) -> int:
    """A third of the UTF-8 bytes: three ASCII characters, or one CJK character, to a token."""
    return ((len(text) if text.isascii() else len(text.encode(errors="replace"))) + 2) // 3


def load_o200k(folder: Path) -> Encode:
    import tiktoken

    # tiktoken takes its cache folder from the environment alone. Children are given a copy made at start-up.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)
    return tiktoken.get_encoding("o200k_base").encode_ordinary


class Tokenizer:
    """Counts tokens: by an estimate at first, and with tiktoken once its vocabulary has loaded."""

    def __init__(
        self,
        environ: Mapping[str, str],
        vocabulary: Vocabulary = O200K,
        build: Callable[[Path], Encode] = load_o200k,
    ) -> None:
        self.folder = Path(environ.get("TIKTOKEN_CACHE_DIR") or AppDirs.of(environ).cache / "tiktoken")
        self.offline = is_offline(environ)
        self.failure = ""
        self._vocabulary = vocabulary
        self._build = build
        self._encode: Encode | None = None
        self._loader: threading.Thread | None = None

    @property
    def exact(self) -> bool:
        return self._encode is not None

    @property
    def on_disk(self) -> bool:
        return (self.folder / self._vocabulary.file_name).is_file()

    def count(self, text: str) -> int:
        if (encode := self._encode) is None:
            return rough_count(text)
        return sum(
            len(encode(text[start : start + SLICE_CHARACTERS])) for start in range(0, len(text), SLICE_CHARACTERS)
        )

    def start_loading(self) -> None:
        if self._loader is None:
            self._loader = threading.Thread(target=self._load, name="tokenizer", daemon=True)
            self._loader.start()

    def wait(self, seconds: float) -> None:
        """Blocks until loading has ended, one way or the other."""
        if self._loader:
            self._loader.join(seconds)

    def _load(self) -> None:
        path = self.folder / self._vocabulary.file_name
        try:
            # Checked here, because tiktoken would answer a bad file with a download that has no time-out.
            if not (path.is_file() and self._has_right_checksum(path.read_bytes())):
                self._download(path)
            self._encode = self._build(self.folder)
        except Exception as error:
            self.failure = str(error)

    def _has_right_checksum(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self._vocabulary.sha256

    def _download(self, path: Path) -> None:
        if self.offline:
            raise OSError(f"no vocabulary in {self.folder}, and ZAGENT_OFFLINE forbids the download")
        from urllib.request import urlopen

        with urlopen(self._vocabulary.url, timeout=DOWNLOAD_SECONDS) as response:
            data = response.read(MAX_DOWNLOAD_BYTES)
        if not self._has_right_checksum(data):
            raise OSError("the downloaded vocabulary has the wrong checksum")
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(new_id("draft"))
        draft.write_bytes(data)
        draft.replace(path)
