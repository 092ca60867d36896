"""From the chosen columns to features: numbers or categories, with all that is wrong with them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepnb._validation import Floats
from sepnb.check._reader._categories import Categories
from sepnb.check._reader._cells import Cells, check_size, key, listing, name_cell, quote
from sepnb.check._reader._numbers import Numbers, is_text, settle_marks
from sepnb.check._reader._options import Options, find_each

_ID_NAME = re.compile(r"(.* )?id|id .*|index|idx|row ?(id|no|number|names?)|level 0")
_COUNTER_NAME = re.compile(r"#|row|(.* )?(no|nr|num|number)\.?")
_LONG_RUN = 20  # fewer distinct values may well be measurements, or categories


@dataclass
class Feature:
    """One vector of a column, which may be a matrix. Options can name only the `column`."""

    column: str
    name: str
    values: Floats | Categories

    def gaps(self) -> NDArray[np.bool_]:
        return self.values.gaps() if isinstance(self.values, Categories) else np.isnan(self.values)

    @property
    def width(self) -> int:
        return len(self.values.levels) if isinstance(self.values, Categories) else 1


class Survey:
    """The usable `features` of the `kept` rows, the `problems` met, and what mends them.

    That is to `drop` some columns, and to make the other changes to the options in `remedy`.
    """

    def __init__(
        self, cells: Cells, chosen: list[int], kept: NDArray[np.bool_], options: Options
    ) -> None:
        self.features: list[Feature] = []
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.drop: list[str] = []
        self.remedy: dict[str, Any] = {}
        self._rows, self._span, self._options = cells.rows[kept], len(kept), options
        self._text: dict[str, str] = {}  # columns of words that wait for --encode, with a cell each
        self._mixed = False  # whether a column that holds numbers too waits for it

        vectors = [(j, name, values[kept]) for j in chosen for name, values in _vectors(cells, j)]
        check_size(len(self._rows), len(vectors))
        named = [] if options.encode is True else find_each(cells.names, options.encode)
        trusted = {*named, *(chosen if options.columns else find_each(cells.names, options.keep))}
        parsed = [(j, self._parse(cells.names[j], n, v, j in named)) for j, n, v in vectors]
        numeric = [found for _, found in parsed if isinstance(found, Numbers)]
        if ambiguity := settle_marks(numeric, cells.comma_separated, self.notes):
            self.problems.append(ambiguity[0])
            self.remedy["decimal"] = ambiguity[1]
        for j, found in parsed:
            if found and (feature := self._finish(cells.names[j], found)):
                self.features.append(feature)
                if j not in trusted and cells.columns[j].ndim == 1:
                    self._suspect(feature, first=j == chosen[0], alone=len(vectors) == 1)
        self.features = [each for each in self.features if each.column not in self.drop]
        self._ask_to_encode(by_name=bool(named) or self._mixed)

    def _refuse(self, column: str, problem: ValueError) -> None:
        self.problems.append(f"{problem}, or leave the column out with --drop {quote(column)}.")
        self.drop.append(column)

    def _parse(
        self, column: str, name: str, values: NDArray[Any], encode: bool
    ) -> Numbers | Categories | None:
        if encode or is_text(values):
            found = Categories(name, values, self._rows)
            if not encode and self._options.encode is not True:
                self._text[column] = name_cell(name, values, self._rows, int(found.gaps().argmin()))
            return found
        try:
            return Numbers(name, values, self._rows, self._options.decimal)
        except ValueError as error:
            # Codes such as 0, 1, 2 and 3+ are categories, but a typing error looks just the same.
            found = Categories(name, values, self._rows)
            if len(found.levels) > min(_LONG_RUN, len(values) / 2):
                self._refuse(column, error)
                return None
            self.problems.append(f"{error}, or take categories with --encode {quote(column)}.")
            self._mixed = True
            return found

    def _finish(self, column: str, found: Numbers | Categories) -> Feature | None:
        try:
            return Feature(
                column, found.name, found.floats() if isinstance(found, Numbers) else found
            )
        except ValueError as error:
            self._refuse(column, error)
            return None

    def _suspect(self, feature: Feature, *, first: bool, alone: bool) -> None:
        if reason := _identifier(feature, self._span, first=first, alone=alone):
            name = quote(feature.column)
            self.problems.append(
                f"Column {name} looks like an identifier or index ({reason}), which can separate "
                f"classes by itself. Leave it out with --drop {name}, or use it with --keep {name}."
            )
            self.drop.append(feature.column)

    def _ask_to_encode(self, *, by_name: bool) -> None:
        text = [column for column in self._text if column not in self.drop]
        if len(text) == 1:
            self.problems.append(
                f"{self._text[text[0]]} is text, not a number. Write bare numbers, give each "
                "category a column of 0 and 1 with --encode, or leave the column out with "
                f"--drop {quote(text[0])}."
            )
        elif text:
            self.problems.append(
                f"Columns {listing(text, 12)} are text, not numbers. Give each category a column "
                "of 0 and 1 with --encode, or leave them out with --drop."
            )
        if text or self._mixed:
            columns = (each.column for each in self.features if isinstance(each.values, Categories))
            self.remedy["encode"] = tuple(dict.fromkeys(columns)) if by_name else True


def _vectors(cells: Cells, j: int) -> list[tuple[str, NDArray[Any]]]:
    name, values = cells.names[j], cells.columns[j]
    if values.ndim == 1:
        return [(name, values)]
    return [(f"{name}[{k}]", vector) for k, vector in enumerate(values.T)]


def _identifier(feature: Feature, rows: int, *, first: bool, alone: bool) -> str:
    """Why a column of a table with so many rows seems to name them, if it does."""
    words, values = key(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", feature.name)), feature.values
    if words.startswith("unnamed: "):
        return "it has no name"
    if isinstance(values, Categories):
        count = len(values.levels)
        if count == len(values.codes) and _ID_NAME.fullmatch(words):
            return "by its name"
        many = count >= _LONG_RUN and 2 * count > np.count_nonzero(~values.gaps())
        return f"text with {count:,} different values" if many else ""
    values = values[~feature.gaps()]
    if np.any(values % 1) or not values.size:
        return ""
    distinct = len(np.unique(values)) == len(values)
    if _ID_NAME.fullmatch(words) or (distinct and _COUNTER_NAME.fullmatch(words)):
        return "by its name"
    if distinct and len(values) >= max(_LONG_RUN, rows / 2) and not alone:
        if values.max() < values.min() + rows:
            return "it counts the rows"
        if first and np.all(values[1:] > values[:-1]):
            return "its whole numbers rise from row to row"
    return ""
