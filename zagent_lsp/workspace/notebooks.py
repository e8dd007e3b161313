"""Shows a Jupyter notebook as text, and writes changes to that text back into its JSON.

Each cell is a marker line, such as `# %% [code] id=3f2a`, and then its source. Only the JSON of what changed is
written anew, so outputs, metadata and layout keep their bytes.
"""

import json
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import PurePath
from typing import Any, NamedTuple

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.tool import ToolError

MAX_OUTPUT_CHARACTERS = 1500
OUTPUT_PREFIX = "# %% > "
OUTPUT_LINE = re.compile(r"^# %% >.*\n?", re.MULTILINE)
MARKER = re.compile(r"^# %%(?: \[(code|markdown|raw)\](?: id=(\S+))?)?[ \t]*$\n?", re.MULTILINE)
LIKE_A_MARKER = re.compile(r"^(?=\\*# %%)", re.MULTILINE)
ESCAPE = re.compile(r"^\\(?=\\*# %%)", re.MULTILINE)
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
BASE64 = re.compile(r"(?<=;base64,)[\w+/=]{100,}")
SPACE = re.compile(r"[ \t\r\n]*")
FIRST_MINOR_WITH_IDS = 5
HOW_TO_EDIT = "[A notebook. Edit the cells as shown. A new line `# %% [code]` or `# %% [markdown]` starts a new cell.]"

Json = dict[str, Any]


class Cell(NamedTuple):
    kind: str
    id: str | None
    source: str


class _Span(NamedTuple):
    """Where a JSON value stands in a text. `key` is its name in an object."""

    key: str
    start: int
    end: int


class Notebook:
    """A notebook of format 4, with the text that it was read from."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._data: Json = json.loads(text)
        self._cells = [
            Cell(cell["cell_type"], str(cell.get("id") or number), "".join(cell["source"]))
            for number, cell in enumerate(self._data["cells"], 1)
        ]

    def sources(self) -> str:
        """The text that edits apply to."""
        return "".join(map(_cell_text, self._cells))

    def with_outputs(self) -> str:
        """The text that Read shows."""
        cells = zip(self._cells, self._data["cells"], strict=True)
        return "".join(_cell_text(cell) + _output_text(stored) for cell, stored in cells)

    def rewritten(self, sources: str) -> str:
        """The notebook's JSON with the cells that `sources` describes."""
        (array,) = [span for span in _members(self._text, 0) if span.key == "cells"][-1:]
        spans = list(_members(self._text, array.start))
        cells = _parse_cells(sources)
        pieces = [
            self._dump(self._new_cell(cell), 2) if index is None else self._updated(index, spans[index], cell)
            for cell, index in zip(cells, self._origins(cells), strict=True)
        ]
        opening, closing = self._line_break(2), self._line_break(1)
        separator = self._text[spans[0].end : spans[1].start] if len(spans) > 1 else "," + opening
        if spans:
            opening, closing = self._text[array.start + 1 : spans[0].start], self._text[spans[-1].end : array.end - 1]
        body = opening + separator.join(pieces) + closing if pieces else ""
        return f"{self._text[: array.start]}[{body}]{self._text[array.end :]}"

    def _origins(self, cells: list[Cell]) -> list[int | None]:
        """For each cell, the index of the stored one that it is; None for a new one."""
        origins: list[int | None] = [None] * len(cells)
        # In an old notebook a cell's id is its position, which may be out of date, so the same source counts for more.
        for key in (attrgetter("id", "source"), attrgetter("kind", "source"), attrgetter("id")):
            taken = set(origins)
            free: dict[object, list[int]] = {}
            for index, stored in enumerate(self._cells):
                if index not in taken:
                    free.setdefault(key(stored), []).append(index)
            for position, cell in enumerate(cells):
                if origins[position] is None and (candidates := free.get(key(cell))):
                    origins[position] = candidates.pop(0)
        return origins

    def _updated(self, index: int, span: _Span, cell: Cell) -> str:
        old, stored = self._cells[index], self._data["cells"][index]
        if cell.kind != old.kind:
            kept = {key: stored[key] for key in ("id", "metadata") if key in stored}
            return self._dump(self._new_cell(cell) | kept, 2)
        if _cell_text(old) == _cell_text(old._replace(source=cell.source)):
            return self._text[span.start : span.end]
        (source,) = [member for member in _members(self._text, span.start) if member.key == "source"][-1:]
        value = cell.source if isinstance(stored["source"], str) else cell.source.splitlines(keepends=True)
        return self._text[span.start : source.start] + self._dump(value, 3) + self._text[source.end : span.end]

    def _new_cell(self, cell: Cell) -> Json:
        from nbformat import v4

        makers: Json = {"code": v4.new_code_cell, "markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}
        made = dict(makers[cell.kind](cell.source.splitlines(keepends=True)))
        if self._data.get("nbformat_minor", 0) < FIRST_MINOR_WITH_IDS:
            del made["id"]
        return dict(sorted(made.items()))

    def _line_break(self, depth: int) -> str:
        """With the file's own indentation. Empty if the file is one line."""
        indent = re.match(r"\s*\{\n([ \t]*)", self._text)
        return "\n" + indent[1] * depth if indent else ""

    def _dump(self, value: object, depth: int) -> str:
        indent = self._line_break(1)[1:] if self._line_break(1) else None
        return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", self._line_break(depth))


def is_notebook(path: PurePath) -> bool:
    return path.suffix.lower() == ".ipynb"


def load(path: PurePath, text: str) -> Notebook | None:
    """None for any other file, and for a damaged notebook, which is then plain text and can be repaired."""
    try:
        return Notebook(text) if is_notebook(path) else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def editable_text(path: PurePath, text: str) -> str:
    """What the model edits: a notebook's sources, or any other file as it is."""
    notebook = load(path, text)
    return notebook.sources() if notebook else text


def empty() -> Notebook:
    import nbformat

    library: Any = nbformat
    return Notebook(library.writes(library.v4.new_notebook()) + "\n")


def is_json(text: str) -> bool:
    """Whether the model wrote a notebook's JSON, and not its cells."""
    return text.lstrip().startswith("{")


def require_valid(text: str) -> None:
    from nbformat import validator

    library: Any = validator
    try:
        problem = next(library.iter_validate(json.loads(text)), None)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = error
    if problem is not None:
        raise ToolError(
            f"Nothing was changed: that is not a valid notebook ({str(problem).splitlines()[0][:200]}). Send the cells "
            "as plain text, each after a line `# %% [code]` or `# %% [markdown]`."
        )


def without_outputs(text: str) -> str:
    """Drops the lines that Read adds to the sources."""
    return OUTPUT_LINE.sub("", text.removesuffix(HOW_TO_EDIT))


def _cell_text(cell: Cell) -> str:
    source = LIKE_A_MARKER.sub(r"\\", plain_lines(cell.source))
    return f"# %% [{cell.kind}] id={cell.id}\n" + (f"{source}\n" if source else "")


def _parse_cells(text: str) -> list[Cell]:
    before_first, *parts = MARKER.split(text)
    if before_first.strip():
        parts = [None, None, before_first, *parts]
    return [
        Cell(kind or "code", cell_id, ESCAPE.sub("", source.removesuffix("\n")))
        for kind, cell_id, source in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def _output_text(cell: Json) -> str:
    try:
        text = "\n".join(_summary(output).rstrip("\n") for output in cell.get("outputs", ()))
    except (TypeError, AttributeError):
        text = "[outputs that cannot be read]"
    shown = head_and_tail(BASE64.sub("...", COLOUR_CODE.sub("", text)), MAX_OUTPUT_CHARACTERS)
    return "".join(f"{OUTPUT_PREFIX}{line}\n" for line in shown.splitlines())


def _summary(output: Json) -> str:
    if output.get("output_type") == "error":
        return "\n".join(output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"])
    data = output.get("data", {})
    text = "".join(output.get("text") or data.get("text/plain", ""))
    others = ", ".join(kind for kind in data if kind != "text/plain")
    return f"[{others}] {text}" if others else text


def _members(text: str, start: int) -> Iterator[_Span]:
    """The values of the object or array that begins at `start`, in a text that is known to be JSON."""
    decoder = json.JSONDecoder()
    at = _skip_space(text, start)
    is_object = text[at] == "{"
    while text[at] not in "]}" and text[at := _skip_space(text, at + 1)] not in "]}":
        key = ""
        if is_object:
            key, end = decoder.raw_decode(text, at)
            at = _skip_space(text, _skip_space(text, end) + 1)
        end = decoder.raw_decode(text, at)[1]
        yield _Span(key, at, end)
        at = _skip_space(text, end)


def _skip_space(text: str, at: int) -> int:
    space = SPACE.match(text, at)
    return space.end() if space else at
