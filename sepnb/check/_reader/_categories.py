"""Columns of categories, be they the labels or a feature. Categories are compared as text."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepnb.check._reader._cells import name_rows, quote, tidy
from sepnb.check._reader._numbers import ABSENT, MISSING

_SUMMARIES = {"total", "totals", "grandtotal", "subtotal", "sum", "mean", "average"}
# 01 may be a code, and 1.000 may be a thousand.
_NUMERAL = re.compile(r"(?![+-]?[1-9]\d{0,2}[.,]\d{3}$)[+-]?(0|[1-9]\d*)([.,]\d+)?")


class Categories:
    """The sorted distinct `levels` of a column, and the position in them of each row's level."""

    def __init__(self, name: str, values: NDArray[Any], rows: NDArray[Any]) -> None:
        self.name, self.rows = name, rows
        spell = lru_cache(maxsize=None, typed=True)(tidy)
        texts = ["" if value != value else spell(value) for value in values]
        level = {text: text for text in sorted(set(texts), key=lambda text: (len(text), text))}
        self.merged: list[tuple[str, str]] = []
        if all(re.fullmatch(r"-?\d+([.,]00?)?|", text) for text in level):
            level = {text: re.sub(r"[.,].*", "", text) for text in level}  # 1.0 is the class 1
        shortest: dict[Decimal, str] = {}
        for text in filter(_NUMERAL.fullmatch, level):
            first = shortest.setdefault(Decimal(text.replace(",", ".")), level[text])
            if first != level[text]:
                self.merged.append((first, text))
                level[text] = first
        self.levels = sorted(set(level.values()), key=_natural)
        code = {text: k for k, text in enumerate(self.levels)}
        self.codes = np.array([code[level[text]] for text in texts], dtype=np.intp)

    def among(self, texts: set[str]) -> NDArray[np.bool_]:
        """For each row, whether its level is one of these in any letter case."""
        return np.array([level.casefold() in texts for level in self.levels])[self.codes]

    def gaps(self) -> NDArray[np.bool_]:
        """For each row, whether its value is missing."""
        return self.among(ABSENT)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Forget the other rows, and any level that only they had."""
        used, self.codes = np.unique(self.codes[kept], return_inverse=True)
        self.levels, self.rows = [self.levels[k] for k in used], self.rows[kept]

    def doubts(self, *, labels: bool) -> list[str]:
        """Notes on levels that may not be meant as they were taken."""
        where = "" if labels else f"In column {quote(self.name)}: "
        one, many = ("label", "classes") if labels else ("value", "categories")
        notes = [
            f"{where}The {one}s {quote(first)} and {quote(other)} were taken as the same number."
            for first, other in self.merged
        ]
        spellings: dict[str, str] = {}
        for text in self.levels:
            folded = re.sub(r"(?<=[^\W\d])[ _-]+(?=\w)|[.,:;]+$", "", text.casefold())
            missing = text.casefold() in MISSING and not (text == "-" and "+" in self.levels)
            if labels and (missing or folded in _SUMMARIES):
                what = "a missing label" if missing else "a summary of other rows"
                notes.append(
                    f"The label {quote(text)} in {self._rows_of(text)} was taken as a class. If it "
                    f"marks {what}, delete the row."
                )
            if (first := spellings.setdefault(folded, text)) != text:
                notes.append(
                    f"{where}The {one}s {quote(first)} ({self._rows_of(first)}) and {quote(text)} "
                    f"({self._rows_of(text)}) were taken as different {many}. If they are one, "
                    "spell them alike."
                )
        return notes

    def _rows_of(self, level: str) -> str:
        return name_rows(self.rows[self.codes == self.levels.index(level)].tolist())


def _natural(text: str) -> tuple[float, str, str]:
    """Sort numbers by value, then words alphabetically."""
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else np.inf, text.casefold(), text
