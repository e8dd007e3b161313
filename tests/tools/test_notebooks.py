"""Notebooks are read and edited by their cells' source, and PDFs are read as text."""

import io
import json

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat import v4
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from tests.support.model_server import call, calls
from zagent_lsp.workspace.notebooks import Notebook

PLOT = v4.new_output("display_data", {"image/png": "iVBORw0KGgo" * 5000, "text/plain": "<Figure>"})
CELLS = [v4.new_markdown_cell("# Café", id="title"), v4.new_code_cell('plot("a")', id="plot", outputs=[PLOT])]
STORED = nbformat.writes(v4.new_notebook(cells=CELLS)) + "\n"


def sources(text):
    notebook = json.loads(text)
    nbformat.validate(notebook)
    return ["".join(cell["source"]) for cell in notebook["cells"]]


@given(
    st.lists(st.lists(st.sampled_from(["a", "\n", '"', "\\", "# %%", "# %% > b", "é"])).map("".join), max_size=4),
    st.sampled_from([None, 1, "\t"]),
)
def test_cells_survive_the_way_there_and_back(texts, indent):
    stored = json.dumps(v4.new_notebook(cells=[v4.new_code_cell(text) for text in texts]), indent=indent)
    notebook = Notebook(stored)
    assert notebook.rewritten(notebook.sources()) == stored
    assert sources(notebook.rewritten(notebook.sources() + "# %% [markdown]\nnew\n")) == [*texts, "new"]
    assert sources(Notebook(STORED).rewritten(notebook.sources())) == texts


@pytest.mark.parametrize("minor", [4, 5])
def test_a_cell_is_added_removed_or_changed_in_kind(minor):
    data = json.loads(STORED) | {"nbformat_minor": minor}
    if minor == 4:
        data["cells"] = [{key: cell[key] for key in cell if key != "id"} for cell in data["cells"]]
    notebook = Notebook(json.dumps(data))
    text = notebook.sources()
    assert sources(notebook.rewritten("# %%\nfirst\n" + text)) == ["first", "# Café", 'plot("a")']
    assert sources(notebook.rewritten(text.replace("[code]", "[raw]"))) == ["# Café", 'plot("a")']
    (kept,) = json.loads(notebook.rewritten(text[text.index("# %% [code]") :]))["cells"]
    assert kept == data["cells"][1]


async def test_a_notebook_is_read_and_edited_by_its_sources(agent, model, scratch):
    scratch.write("a.ipynb", STORED.replace("\n", "\r\n"))
    read = await agent.use("Read", file_path="a.ipynb")
    assert '4\tplot("a")\n5\t# %% > [image/png] <Figure>' in read.output
    assert "iVBOR" not in read.output
    await agent.use("Edit", file_path="a.ipynb", old_string='plot("a")', new_string='b = 1\nplot("a")')
    expected = STORED.replace('    "plot(', '    "b = 1\\n",\n    "plot(')
    assert scratch.read("a.ipynb") == expected.replace("\n", "\r\n").encode()
    model.script(
        calls(
            call("Write", file_path="a.ipynb", content="# %% [code] id=plot\nplot(2)\n"),
            call("Write", file_path="b.ipynb", content="# %% [markdown]\nHi\n# %% [code]\n1\n"),
            call("Write", file_path="c.ipynb", content='{"cells": 1}'),
            call("Write", file_path="d.ipynb", content=STORED),
        )
    )
    await agent.run()
    assert sources(scratch.read("a.ipynb")) == ["plot(2)"]
    assert b"iVBOR" in scratch.read("a.ipynb")
    assert sources(scratch.read("b.ipynb")) == ["Hi", "1"]
    assert "not a valid notebook" in model.last.results[-2]
    assert scratch.read("d.ipynb") == STORED.encode()


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf_of(*texts, password=None):
    writer, data = PdfWriter(), io.BytesIO()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page, content = writer.add_blank_page(200, 200), ContentStream(None, None)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(data)
    return data.getvalue()


async def test_a_pdf_is_read_as_text(agent, model, scratch):
    scratch.write("a.pdf", pdf_of("First", "Second"))
    scratch.write("locked.pdf", pdf_of("First", password="secret"))
    scratch.write("damaged.pdf", b"%PDF-1.7\n\0")
    reads = [call("Read", file_path=name) for name in ("locked.pdf", "damaged.pdf")]
    model.script(calls(call("Read", file_path="a.pdf", offset=2), *reads))
    await agent.run()
    text, locked, damaged = model.last.results
    assert text == "2\tFirst\n3\t[Page 2 of 2]\n4\tSecond"
    assert "password" in locked
    assert "cannot be read as a PDF" in damaged
