"""The notebooks that a reader downloads."""

import hashlib
import re
from itertools import pairwise, takewhile

import nbformat
import pandas as pd
from kernel_settings import configure_kernels
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

configure_kernels()

MYST = re.compile(r"\{[a-z:-]+\}`|^[> ]*(```|:::)+\{|^\([\w-]+\)=$", re.MULTILINE)
CLOSING = ("## Saving a figure", "## References", "## Numbers quoted")
# Records what each figure hands to matplotlib.
WATCH = """
import runpy as _runpy

import matplotlib.pyplot as _plt
import pandas as _pd

_spy = _runpy.run_path({spy!r})
_spy["watch"]()
_show, _plt.show = _plt.show, lambda: (globals().update(_figure=_plt.gcf()), _show())[1]
"""


def download(site, name):
    path = site / "_sources" / f"{name}.ipynb"
    assert f"_sources/{name}.ipynb" in (site / f"{name}.html").read_text(encoding="utf-8")
    return nbformat.read(path, as_version=4)


def code_cells(book):
    return [cell for cell in book.cells if cell.cell_type == "code"]


def results(cell):
    """Return what a cell printed, and a digest of each table and picture that it showed."""
    printed = "".join(output.get("text", "") for output in cell.outputs)
    shown = [
        value if kind == "text/plain" else hashlib.sha256(value.strip().encode()).hexdigest()
        for output in cell.outputs
        for kind, value in sorted(output.get("data", {}).items())
    ]
    return printed, shown


def test_notebook_is_the_whole_chapter_in_plain_markdown(root, site, notebook):
    book = download(site, notebook)
    nbformat.validate(book)
    source = (root / f"{notebook}.md").read_text(encoding="utf-8")
    prose = "\n".join(cell.source for cell in book.cells if cell.cell_type == "markdown")
    assert not MYST.search(prose)
    assert len(code_cells(book)) == 1 + source.count("```{code-cell}")  # one installs
    for myst, markdown in [
        ("{prf:theorem}", "> **Theorem"),
        ("{prf:proof}", "> Proof."),
        ("{exercise}", "### Exercise"),
        ("{solution-start}", "### Solution"),
        ("$$", "$$"),
    ]:
        assert prose.count(markdown) >= source.count(myst), myst


def drawn(site, book):
    """Each cell that draws a figure, with the CSV file that the notebook links to under it."""
    for cell, below in pairwise(book.cells):
        if any("image/png" in output.get("data", ()) for output in cell.get("outputs", ())):
            name = re.search(r"\[CSV\]\(\S+/(figures/\S+)\)", below.source)[1]
            yield cell, site / name


def test_notebook_runs_alone_and_repeats_the_books_results(root, site, notebook, tmp_path):
    """One run also checks that a chapter's own measurements are in their published CSV files."""
    built, rerun = download(site, notebook), download(site, notebook)
    pairs = list(zip(code_cells(built), code_cells(rerun), strict=True))
    for cell, csv in drawn(site, rerun):
        if re.search(r"(?s)(note_source|\.plot\(\)).*plt\.show\(\)", cell.source):
            cell.source += f"\n_spy['assert_holds'](_pd.read_csv({str(csv)!r}), _figure)"
    rerun.cells.insert(0, new_code_cell(WATCH.format(spy=str(root / "tests/plotting/spy.py"))))
    if notebook == "chapters/own-data":  # a reader may go back to its first example
        (iris,) = (cell for cell in code_cells(built) if "load_iris(" in cell.source)
        rerun.cells.append(new_code_cell(iris.source))
        pairs.append((iris, rerun.cells[-1]))
    NotebookClient(rerun, timeout=None, resources={"metadata": {"path": tmp_path}}).execute()
    for before, after in pairs:
        assert results(after) == results(before), before.source


def test_a_notebooks_recipe_writes_a_figures_files(site, tmp_path):
    book = download(site, "chapters/brlt")
    (saving,) = (cell for cell in book.cells if cell.source.startswith("## Saving a figure"))
    cell, csv = next(drawn(site, book))
    recipe = re.search(r"(?s)```python(.*)```", saving.source)[1]
    cell.source = cell.source.replace("plt.show()", recipe)
    book.cells = book.cells[: book.cells.index(cell) + 1]
    NotebookClient(book, timeout=None, resources={"metadata": {"path": tmp_path}}).execute()
    assert {path.suffix for path in tmp_path.iterdir()} == {".pdf", ".png", ".csv"}
    ours, published = map(pd.read_csv, (tmp_path / "figure.csv", csv))
    pd.testing.assert_frame_equal(ours, published, check_dtype=False)


def test_the_version_without_solutions_keeps_all_else(root, site, notebook):
    source = (root / f"{notebook}.md").read_text(encoding="utf-8")
    page = (site / f"{notebook}.html").read_text(encoding="utf-8")
    links = re.findall(r'href="\.\./(_sources/exercises/[^"]+)"', page)
    assert len(links) == ("{solution" in source)
    for link in links:
        whole, cells = download(site, notebook).cells, nbformat.read(site / link, 4).cells
        expected, solving = [], False
        for cell in whole:
            if cell.cell_type == "markdown" and cell.source.startswith("#"):
                solving = cell.source.startswith("### Solution")
                expected += ["# Your answer"] if solving else []
            expected += [] if solving else [cell.source]
        body = list(takewhile(lambda text: not text.startswith(CLOSING), expected))
        assert [cell.source for cell in cells[: len(body)]] == body
        # It runs, because the whole notebook does and begins with the same code.
        code = [c.source for c in cells if c.cell_type == "code" and c.source != "# Your answer"]
        assert code == [c.source for c in whole if c.cell_type == "code"][: len(code)]
