"""A grid of cells from delimited text or a sheet, in which the header has to be found."""

from typing import Any, NamedTuple

import numpy as np

from sepnb.check._reader._cells import Cells, Problems, check_size, key, name_rows, tidy
from sepnb.check._reader._numbers import is_number
from sepnb.check._reader._options import TableOptions

Row = tuple[int, list[Any]]  # the row's number as the user sees it, and its cells

HEAD = 100  # the header is among this many first non-blank rows


class _Header(NamedTuple):
    """The row that is taken for the header, and what it says about the label."""

    line: int
    names: list[str]
    #: The columns in which it names the label.
    label_places: list[int]
    label_is_a_column_number: bool


def _names(cells: list[Any]) -> list[str]:
    names = [tidy(cell) for cell in cells]
    return [names[0].removeprefix("# "), *names[1:]]  # as numpy.savetxt writes a header


def _words(cells: list[Any]) -> int:
    return sum(bool(name) and not is_number(name) for name in map(tidy, cells))


def find_header(rows: list[Row], label: str) -> int | None:
    """Of the first rows that name the label, the first with the most words. A title has fewer."""
    wanted = key(label)
    found = [i for i, (_, cells) in enumerate(rows[:HEAD]) if wanted in map(key, _names(cells))]
    return max(found, key=lambda i: _words(rows[i][1]), default=None)


def under_header(rows: list[Row], options: TableOptions, numbering: str) -> Cells:
    """Split a grid into its header and the columns below it."""
    if not rows:
        raise Problems("The file is empty.")
    notes: list[str] = []
    if options.header:
        at = _header(rows, options, notes)
        line, header = rows[at]
        names = _names(header)
        rows = rows[at + 1 :]
        # A lone # marks the header as a comment, and names no column.
        if names[0] == "#" and rows and len(rows[0][1]) == len(names) - 1:
            del names[0]
        if _have_row_names(rows, len(names)):
            rows = [(number, cells[1:]) for number, cells in rows]
            notes.append(
                "The header is one cell short, so the first cell of each row was taken as its "
                "name, as R writes them."
            )
    else:
        line, first = rows[0]
        names = [str(j + 1) for j in range(len(first))]

    width = len(names)
    worded = _words(names) > 1  # a row of data may well equal a header of numbers
    check_size(len(rows), width)
    grid = np.full((len(rows), width), "", dtype=object)
    short = []
    for i, (number, cells) in enumerate(rows):
        if any(map(tidy, cells[width:])):
            raise Problems(
                f"Row {number} has {len(cells)} cells but row {line} has {width}. Give every "
                "column a name, and put quotes round cells that contain the separator."
            )
        if worded and str(cells[0]).strip() == names[0] and _names(cells) == names:
            raise Problems(f"Row {number} repeats the header. Delete it.")
        if len(cells) < width and any(names[len(cells) :]):
            short.append(number)
        grid[i, : len(cells)] = cells[:width]
    if short:
        notes.append(f"There are too few cells in {name_rows(short)}. Check that none has moved.")

    # A column with neither a name nor a value is only padding.
    used = [j for j in range(width) if (options.header and names[j]) or any(map(tidy, grid[:, j]))]
    names = [names[j] or f"Unnamed: {j}" for j in used]  # the name that pandas would give
    numbers = np.array([number for number, _ in rows])
    return Cells(names, [grid[:, j] for j in used], numbers, numbering, notes)


def _header(rows: list[Row], options: TableOptions, notes: list[str]) -> int:
    """The header's position. No row of data may be lost by being taken for it, or for a title."""
    at = find_header(rows, options.label)
    if at is None:  # take the likeliest header, for the message that lists the columns
        at = max(range(min(len(rows), HEAD)), key=lambda i: _words(rows[i][1]))
    line, cells = rows[at]
    names = _names(cells)
    header = _Header(
        line,
        names,
        label_places=[j for j, name in enumerate(names) if key(name) == key(options.label)],
        label_is_a_column_number=options.label in map(str, range(1, len(rows[0][1]) + 1)),
    )

    if above := rows[:at]:
        _require_no_data_above(header, above, options)
        skipped = name_rows(number for number, _ in above)
        notes.append(f"The header is row {line}. Skipped the text above it, in {skipped}.")
    if _looks_like_data(rows[at:], header.label_places):
        notes += _weigh_header(header, rows[at + 1 :], options)
    return at


def _require_no_data_above(header: _Header, above: list[Row], options: TableOptions) -> None:
    """A title may hold a few numbers. Data has one in nearly every column."""
    columns = sum(map(bool, header.names))
    numbers_in_data = max(2, columns - 1)
    for number, cells in above:
        if sum(is_number(tidy(cell)) for cell in cells) >= numbers_in_data:
            why = f"Row {number} looks like data, but has no header above it."
            raise _perhaps_no_header(why, header, options)


def _weigh_header(header: _Header, below: list[Row], options: TableOptions) -> list[str]:
    """Refuse a header that looks like data, or keep it, and return any note for the user."""
    names, places = header.names, header.label_places

    # The signs that it is data.
    whole_rows = (cells for _, cells in below if len(cells) == len(names))
    label_recurs = any(tidy(cells[j]) == names[j] for cells in whole_rows for j in places)
    doubtful = label_recurs or header.label_is_a_column_number or not _words(names)

    # The signs that it is a header: pandas wrote it, or the user has asked for its names.
    counts_up = bool(places) and _counts_up(names)
    named = options.columns and set(options.columns) <= set(names)
    vouched = named and not header.label_is_a_column_number

    if doubtful and not (counts_up or vouched):
        why = (
            f"Row {header.line} looks like data. "
            "If it is the header, name its features in --columns."
        )
        raise _perhaps_no_header(why, header, options)
    if counts_up and not doubtful:
        return []
    return [f"Row {header.line} was taken as the header. If it is data, use --no-header."]


def _perhaps_no_header(why: str, header: _Header, options: TableOptions) -> Problems:
    """A refusal, with the options that would read the file as having no header."""
    remedy: dict[str, Any] = {}
    if header.label_is_a_column_number:
        remedy = {"header": False, "label": options.label}
    elif len(header.label_places) == 1:  # the user named a class, which shows the column
        remedy = {"header": False, "label": str(header.label_places[0] + 1)}
    advice = "If the file has no header, use --no-header and give the label's column number."
    return Problems(f"{why} {advice}", **remedy)


def _counts_up(names: list[str]) -> bool:
    """Whether the numbers among them count from 0 or 1, as pandas names a matrix's columns."""
    numbers = [name for name in names if is_number(name)]
    from_zero = [str(i) for i in range(len(numbers) + 1)]
    return bool(numbers) and numbers in (from_zero[:-1], from_zero[1:])


def _looks_like_data(rows: list[Row], ignored: list[int]) -> bool:
    """Whether most cells of the first row are numbers, or else recur in their columns."""
    first, *below = (_names(cells) for _, cells in rows[:HEAD])
    below = [cells for cells in below if cells != first]
    alike = [
        is_number(name) or any(cells[j : j + 1] == [name] for cells in below)
        for j, name in enumerate(first)
        if name and j not in ignored
    ]
    return 2 * sum(alike) > len(alike)


def _have_row_names(rows: list[Row], width: int) -> bool:
    """Whether every row has a cell too many, and starts with a word or whole number of its own."""
    if not all(len(cells) == width + 1 for _, cells in rows):
        return False
    starts = {tidy(cells[0]) for _, cells in rows}
    return (
        len(starts) == len(rows)
        and all(name.isdecimal() or not is_number(name) for name in starts)
        and any(tidy(cells[-1]) for _, cells in rows)
    )
