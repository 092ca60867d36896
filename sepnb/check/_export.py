"""Output files: never the table itself, and with text that stays text."""

import csv
import logging
import re
from pathlib import Path
from typing import Any


def check_output(path: Path, suffixes: tuple[str, ...], table: Path | None) -> None:
    """Refuse a name that cannot be written, or that is the table's."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path.name} needs a name that ends in {', '.join(suffixes)}.")
    if table and path.exists() and table.exists() and path.samefile(table):
        raise ValueError(f"Writing {path} would overwrite the table. Choose another name.")


def announce(path: Path) -> None:
    """Say so if writing here replaces a file."""
    if path.exists():
        logging.getLogger("sepnb").warning("Replacing %s.", path)


def writable(text: str) -> str:
    """The text without the characters that XML, and so .xlsx and .svg, cannot hold."""
    text = re.sub(r"[\x00-\x1f]", " ", text).strip()
    return re.sub(r"[\ud800-\udfff\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)


def write_csv(path: Path, rows: list[list[Any]]) -> None:
    # Without the byte-order mark Excel would not read the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([_defuse(_flat(value)) for value in row] for row in rows)


def write_xlsx(path: Path, rows: list[list[Any]]) -> None:
    from openpyxl import Workbook

    book = Workbook()
    for i, row in enumerate(rows, start=1):
        for j, value in enumerate(map(_flat, row), start=1):
            cell = book.worksheets[0].cell(i, j, value)
            if isinstance(value, str):
                cell.data_type = "s"  # openpyxl takes a leading = for a formula
    book.save(path)


def _flat(value: Any) -> Any:
    if isinstance(value, tuple):
        value = ", ".join(map(str, value))
    return writable(value) if isinstance(value, str) else value


def _defuse(value: Any) -> Any:
    runs = isinstance(value, str) and re.match(r"[=+\-@]", value)
    return f"'{value}" if runs and not re.fullmatch(r"-\d+(\.\d+)?", value) else value
