"""The book's configuration, on a book of one cell."""

import subprocess
import sys
from pathlib import Path

CELL = """
with open("number.txt") as file:
    print("the answer is", 84 // int(file.read()))
"""


def test_an_unchanged_chapter_runs_again_and_its_error_fails_the_build(small_book):
    book = small_book(CELL)
    page = book / "_build/html/chapters/overview.html"

    def build(number):
        (book / "chapters/number.txt").write_text(str(number))
        command = [Path(sys.executable).with_name("jupyter-book"), "build", book]
        return subprocess.run(command, capture_output=True, text=True)

    for number, answer in [(2, 42), (4, 21)]:
        assert build(number).returncode == 0
        assert f"the answer is {answer}" in page.read_text("utf-8")
    failed = build(0)
    assert failed.returncode != 0
    assert "ZeroDivisionError" in failed.stdout + failed.stderr
