"""How each buffer stands to its file.

LSP has no dirty flag, so this keeps the disk's text as of the last open or save.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from zagent_lsp.config.store import Stamp, stamp
from zagent_lsp.config.text import MULTIBYTE, plain_lines
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.disk import DiskFile, load

State = Literal["clean", "dirty", "behind", "conflict"]
"""`behind`: the disk has changed under a clean buffer. `conflict`: both have changed."""


def essence(text: str) -> str:
    """Editors differ on the byte order mark, line ends and the final newline."""
    return plain_lines(text).removeprefix("\ufeff").removesuffix("\n")


@dataclass(eq=False, slots=True)
class Standing:
    buffer: Buffer
    stamp: Stamp = None
    base: str = ""
    newer: str | None = None
    """The disk's text, where it has moved on from `base`."""
    encoding: str | None = None
    """What the editor seems to read the file as."""
    garbled: bool = False
    """The editor could not decode the file, and would save the damage."""
    agent_text: str | None = None
    """The buffer after the agent's last edit, while that is unsaved."""
    mixed: bool = False
    """It held the user's unsaved text too."""
    save_refused: bool = False

    @property
    def state(self) -> State:
        self.follow_disk()
        clean = essence(self.buffer.text) == self.base
        if clean:
            self.agent_text, self.mixed, self.save_refused = None, False, False
        if self.newer is None:
            return "clean" if clean else "dirty"
        return "behind" if clean else "conflict"

    @property
    def holds_users_text(self) -> bool:
        return self.state in ("dirty", "conflict") and (self.mixed or self.agent_text != essence(self.buffer.text))

    def note(self, event: BufferEvent) -> None:
        if event == "changed":
            self.follow_disk()
            return
        self.stamp, self.newer = stamp(self.buffer.path), None
        self.base = self._read()
        if event == "saved":
            self.agent_text, self.mixed, self.save_refused = None, False, False

    def follow_disk(self) -> None:
        if (now := stamp(self.buffer.path)) != self.stamp:
            self.stamp, text = now, self._read()
            self.newer = None if text == self.base else text
        # The editor has reloaded, or has saved without saying so.
        if self.newer is not None and self.newer == essence(self.buffer.text):
            self.base, self.newer = self.newer, None

    def _read(self) -> str:
        try:
            file = load(self.buffer.path, "")
        except ToolError:
            return essence(self.buffer.text)
        self.garbled = False
        return essence(self._as_the_editor_reads(file)) if file else ""

    def _as_the_editor_reads(self, file: DiskFile) -> str:
        shown = essence(self.buffer.text)
        if file.mark or file.data.isascii() or essence(file.text) == shown:
            self.encoding = file.encoding
            return file.text
        if "\ufffd" in shown and "\ufffd" not in file.text:
            self.garbled = True
            return file.data.decode(errors="replace")
        for encoding in filter(None, (self.encoding, "latin-1", "cp1252", "cp1251", *MULTIBYTE)):
            with suppress(UnicodeError):
                if essence(text := file.data.decode(encoding)) == shown:
                    self.encoding = encoding
                    return text
        return file.data.decode(self.encoding, "replace") if self.encoding and file.encoding != "utf-8" else file.text
