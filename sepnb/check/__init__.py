"""Certified verdicts for every pair of classes in a reader's own table."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

from sepnb._validation import Floats
from sepnb.check._result import PairCheck, TableCheck
from sepnb.datasets.tables import Table, quote, read_table
from sepnb.geometry import categorize, cover_probability

__all__ = ["PairCheck", "TableCheck", "check_table"]

_MAX_WORK = 10**8  # a pair's certificates can hold as many numbers as its rows do
_LIKELY = 0.05  # warn when random labels are separable at least this often


def check_table(
    table: Any,
    label: str | int,
    *,
    columns: Iterable[str | int] | None = None,
    drop: Iterable[str | int] = (),
    keep: Iterable[str | int] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    header: bool = True,
) -> TableCheck:
    """Find the category of separability of each pair of classes in a table.

    This is the command ``sepnb check``. Error messages spell options as the command does, so
    ``--drop id`` there is ``drop="id"`` here.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV, Excel, OpenDocument, Parquet or NPZ file, or a data frame. A row is a point.
    label : str or int
        The name of the column of classes. Letter case and stray spaces do not matter.
    columns : list of names, optional
        The features. By default, every other column.
    drop : list of names
        Columns to leave out.
    keep : list of names
        Columns to use although they look like identifiers.
    sheet : str, optional
        The sheet of a workbook. By default, the one that has the label.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where the numbers do not reveal it.
    header : bool
        False for a file with no header, whose columns are then called 1, 2, 3 and so on.

    Returns
    -------
    TableCheck
        It prints as a report. Read its ``warnings`` before trusting a verdict.

    Raises
    ------
    ValueError
        For a missing value, a text feature, an identifier or an ambiguous number, with its row or
        column. Also beyond the limits: 300 MB, 1,000,000 rows, 5,000 columns, 10,000,000 cells,
        100 classes, and 100,000,000 for the number of feature cells times (classes - 1).
    RuntimeError
        If a pair is too close to touching to be decided; see `linear_separability`.

    Examples
    --------
    >>> table = {"size": [1, 2, 5, 7, 6, 9], "kind": ["s", "s", "m", "m", "x", "x"]}
    >>> for pair in check_table(table, "kind").pairs:
    ...     print(pair.a, pair.b, pair.category, pair.margin)
    m s LINEARLY_SEPARABLE 1.5
    m x CONVEXLY_INSEPARABLE None
    s x LINEARLY_SEPARABLE 2.0
    """
    data = read_table(
        table,
        label,
        columns=columns,
        drop=drop,
        keep=keep,
        sheet=sheet,
        decimal=decimal,
        header=header,
    )
    count = len(data.classes)
    if data.X.size * (count - 1) > _MAX_WORK:
        raise ValueError(
            f"For a table of this size the limit is {_MAX_WORK // data.X.size + 1} classes, and it "
            f"has {count}. Check fewer classes, rows or columns at a time."
        )
    pairs = tuple(_check_pair(data, i, j) for i, j in combinations(range(count), 2))
    return TableCheck(pairs, (*data.notes, *_doubts(data, pairs)), data)


def _check_pair(data: Table, i: int, j: int) -> PairCheck:
    a, b = data.classes[i], data.classes[j]
    A, B = data.points(a), data.points(b)
    try:
        certificate = categorize(A, B, max_margin=True)
    except RuntimeError as error:
        error.add_note(f"The classes are {quote(a)} and {quote(b)}.")
        raise
    linear = certificate.linear
    rows_a, rows_b = (
        () if linear.separable or weights is None else tuple(data.rows_of(c)[weights > 0].tolist())
        for c, weights in [(a, linear.weights_a), (b, linear.weights_b)]
    )
    chance = _random_chance(np.concatenate([A, B]))
    margin = linear.margin if linear.separable else None
    return PairCheck(
        a, b, certificate.name, certificate.exact, margin, rows_a, rows_b, chance, certificate
    )


def _random_chance(X: Floats) -> float:
    """Cover's bound, for the dimension that the points really span."""
    chance = float(cover_probability(*X.shape))
    if chance < _LIKELY:  # so the rank of a long table is never needed
        return chance
    _, exponents = np.frexp(np.abs(X).max(axis=0))
    spread = np.ldexp(X, -exponents)  # no overflow, and each column's rounding error is alike
    spread -= spread[0]
    noise = max(X.shape) * np.finfo(float).eps
    rank = int(np.linalg.matrix_rank(spread, tol=noise))
    return float(cover_probability(len(X), max(rank, 1)))


def _doubts(data: Table, pairs: tuple[PairCheck, ...]) -> list[str]:
    """Warnings about verdicts that are true of these floats but may mean little."""
    sizes = np.abs(data.X).max(axis=0) * np.finfo(float).eps
    few = [pair for pair in pairs if pair.chance >= _LIKELY]
    thin = [
        pair
        for pair in pairs
        if (w := pair.certificate.linear.w) is not None
        and pair.certificate.linear.margin <= 4 * np.abs(w) @ sizes
    ]
    doubts = []
    if few:
        worst = max(few, key=lambda pair: pair.chance)
        rows = len(data.rows_of(worst.a)) + len(data.rows_of(worst.b))
        doubts.append(
            f"Too few rows for the dimension: {worst.a!r} and {worst.b!r} have {rows:,} rows, for "
            f"{len(data.columns):,} features. Random labels would be linearly separable too, up to "
            f"{worst.chance:.0%} of the time, so separability here is weak evidence of structure."
            + (f" This affects {len(few)} of the {len(pairs)} pairs." if len(few) > 1 else "")
        )
    doubts += [
        f"The margin of {pair.a!r} and {pair.b!r} is as small as the rounding of their numbers to "
        "binary, so the decimals as written may not be separable."
        for pair in thin
    ]
    return doubts
