"""The PDF that ``make pdf`` prints from the site."""

import re
import subprocess
import sys
from collections import Counter

import pytest
from pypdf import PdfReader


@pytest.fixture(scope="module")
def pdf(root, site, tmp_path_factory):
    target = tmp_path_factory.mktemp("pdf") / "book.pdf"
    subprocess.run([sys.executable, root / "_ext" / "pdf.py", site, target], check=True)
    return PdfReader(target)


def squeezed(text):
    return re.sub(r"\s", "", text).replace("ﬁ", "fi").replace("ﬂ", "fl")


def test_contents_and_bookmarks_lead_to_every_chapter(pdf, chapters):
    _, overview, *rest = pdf.outline
    parts = [items for items in rest if isinstance(items, list)]
    parts = parts[isinstance(rest[0], list) :]  # less the first page's own sections, if it has any
    marks = [overview, *(item for part in parts for item in part if not isinstance(item, list))]
    assert len(marks) == len(chapters)
    first = pdf.get_destination_page_number(overview)
    contents = squeezed("".join(page.extract_text() for page in pdf.pages[1:first]))
    for mark in marks:
        index = pdf.get_destination_page_number(mark)
        assert squeezed(pdf.pages[index].extract_text()).count(squeezed(mark.title)) >= 2
        assert f"{squeezed(mark.title)}{index + 1}" in contents


def test_no_wide_thing_has_shrunk_the_pages(pdf):
    """Chromium scales the whole book down until its widest line fits."""
    letters = Counter()

    def count(text, page_matrix, text_matrix, font, size):
        letters[round(size * page_matrix[0] * text_matrix[0], 1)] += len(text)

    pdf.pages[pdf.get_destination_page_number(pdf.outline[1])].extract_text(visitor_text=count)
    assert letters.most_common(1)[0][0] == 11


def test_solutions_are_unfolded_and_sliders_have_stills(pdf, root, chapters):
    source = "".join((root / f"{name}.md").read_text(encoding="utf-8") for name in chapters)
    printed = squeezed("".join(page.extract_text() for page in pdf.pages))
    assert printed.count("SolutiontoExercise") == len(re.findall(r"\{solution(-start)?\}", source))
    assert printed.count("Thewebsitehassliders") == len(re.findall(r"^explore\(", source, re.M))
