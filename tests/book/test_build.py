"""The book's configuration, on a book of one cell."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml
from addresses import WHEEL
from bs4 import BeautifulSoup
from joblib import cpu_count
from sphinx.util.parallel import parallel_available

CELL = """
with open("number.txt") as file:
    print("the answer is", 84 // int(file.read()))
"""


def jupyter_book(book, **settings):
    command = [Path(sys.executable).with_name("jupyter-book"), "build", book]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)


def links(page, within):
    return [
        a["href"] for a in BeautifulSoup(page.read_bytes(), "html.parser").select(f"{within} a")
    ]


def test_an_unchanged_chapter_runs_again_and_its_error_fails_the_build(small_book):
    book = small_book(CELL)
    page = book / "_build/html/chapters/overview.html"

    def build(number):
        (book / "chapters/number.txt").write_text(str(number))
        return jupyter_book(book)

    for number, answer in [(2, 42), (4, 21)]:
        assert build(number).returncode == 0
        assert f"the answer is {answer}" in page.read_text("utf-8")
    assert links(page, ".article-header-buttons") == [  # with no address, none leads away
        "../_sources/chapters/overview.ipynb",
        "../_sources/chapters/overview.md",
    ]
    failed = build(0)
    assert failed.returncode != 0
    assert "ZeroDivisionError" in failed.stdout + failed.stderr


def test_a_build_that_knows_its_addresses_links_to_runnable_notebooks(small_book, root):
    book = small_book("import sepnb")
    for name in ("chapters/start.md", "pyproject.toml", "README.md"):
        shutil.copy(root / name, book / name)
    (book / "data").mkdir()
    with open(book / "_toc.yml", "a") as toc:
        toc.write("chapters: [{file: chapters/start}]")
    site, repository = "https://example.org/book", "https://github.com/OWNER/NAME"
    done = jupyter_book(book, SEPNB_SITE=f"{site}/", SEPNB_REPOSITORY=repository, SEPNB_PDF="a.pdf")
    assert done.returncode == 0, done.stderr

    html, launch, notebook = book / "_build/html", book / "_build/launch", "chapters/overview.ipynb"
    branch = "site-notebooks"
    assert f"push --force origin {branch}" in (root / ".github/workflows/pages.yml").read_text()
    assert set(links(html / "chapters/overview.html", ".article-header-buttons")) >= {
        f"https://colab.research.google.com/github/OWNER/NAME/blob/{branch}/{notebook}",
        f"https://mybinder.org/v2/gh/OWNER/NAME/{branch}?urlpath=lab/tree/{notebook}",
        f"{repository}/blob/main/chapters/overview.md?plain=1",
        "../a.pdf",
    }
    assert f'SITE = "{site}"' in nbformat.read(launch / notebook, 4).cells[1].source
    binder = yaml.safe_load((launch / "environment.yml").read_text())
    assert {"pip": [f"{site}/{WHEEL}"]} in binder["dependencies"]

    start = html / "chapters/start.html"
    assert {f"{site}/{WHEEL}", f"{site}/a.pdf", repository} <= set(links(start, "article"))
    assert (html / WHEEL).is_file()
    assert not any("colab" in link for link in links(start, ""))  # it has no notebook


MEETING = """
import os, pathlib, time

pathlib.Path(f"{os.getpid()}.kernel").touch()
for _ in range(600):
    if (count := len(list(pathlib.Path().glob("*.kernel")))) > 1:
        raise RuntimeError(f"{count} chapters met")
    time.sleep(0.1)
raise TimeoutError
"""


@pytest.mark.skipif(not parallel_available or cpu_count() < 2, reason="needs fork and two cores")
def test_chapters_run_side_by_side_and_an_error_in_one_fails_the_build(small_book):
    book = small_book(MEETING)
    pages = {"second": (book / "chapters/overview.md").read_text()}
    pages |= {f"text{i}": "# Text\n" for i in range(4)}  # Sphinx reads five or fewer in turn
    for name, text in pages.items():
        (book / f"chapters/{name}.md").write_text(text)
    with open(book / "_toc.yml", "a") as toc:
        yaml.safe_dump({"chapters": [{"file": f"chapters/{name}"} for name in pages]}, toc)
    failed = jupyter_book(book)
    assert failed.returncode != 0
    assert "2 chapters met" in failed.stdout + failed.stderr


def test_a_malformed_address_is_refused_by_name(small_book):
    done = jupyter_book(small_book("1"), SEPNB_REPOSITORY="OWNER/NAME")
    assert done.returncode != 0
    assert "SEPNB_REPOSITORY must have the form" in done.stdout + done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs socket files")
def test_a_chapters_kernel_needs_no_port_that_another_program_could_take(small_book):
    cell = (
        "import ipykernel\nassert ipykernel.get_connection_info(unpack=True)['transport'] == 'ipc'"
    )
    done = jupyter_book(small_book(cell))
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_a_cell_prints_is_one_output_however_it_arrives(small_book):
    book = small_book("print(1, flush=True)\nprint(2)")
    assert jupyter_book(book).returncode == 0
    cell = nbformat.read(book / "_build/html/_sources/chapters/overview.ipynb", 4).cells[-1]
    assert [output.text for output in cell.outputs] == ["1\n2\n"]
