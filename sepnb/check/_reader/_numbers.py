"""From cells to numbers, under either decimal mark, without guessing where both would fit."""

import re
import sys
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepnb.check._reader._cells import name_cell, quote, tidy

# Among numbers these all mark a gap. Among words, "none" or "-" may well be a category.
ABSENT = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
ABSENT |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # a formula that failed
MISSING = ABSENT | {"none", "-", "--", ".", "–", "—"}

_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0"}
_UNIT = re.compile(r"[%$€£¥₹]")
_SIGNS = str.maketrans("−–’", "--'")


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_OTHER[mark]} ']"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_PLAIN = {mark: re.compile(rf"[0-9eE+\-\n{mark}]*") for mark in ".,"}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_text(values: NDArray[Any]) -> bool:
    """Whether a column has some words, and no number."""
    if values.dtype.kind in "biufc" or _is_numeric(values[0]):
        return False
    distinct = set(values)
    return not any(map(_is_numeric, distinct)) and not all(map(_is_gap, distinct))


class Numbers:
    """One numeric feature. Its methods raise a ValueError that names any cell they cannot read.

    `mark` is its decimal mark, if known, and `doubt` a cell that depends on it.
    """

    def __init__(
        self, name: str, values: NDArray[Any], rows: NDArray[Any], mark: str | None
    ) -> None:
        self.name, self.values, self.rows, self.mark = name, values, rows, mark
        self.doubt: int | None = None
        self.text: dict[int, str] = {}  # the cells that wait for a decimal mark
        self.percent = False
        self.numbers = np.full(len(values), np.nan)
        if values.dtype.kind in "biuf":
            self.numbers = values.astype(float)
        elif not self._read_plain(np.arange(len(values))):
            gaps = set(filter(_is_gap, set(values)))
            filled = np.flatnonzero([value == value and value not in gaps for value in values])
            if not (gaps and self._read_plain(filled)):
                self._read_each(filled)

    def where(self, i: int) -> str:
        return name_cell(self.name, self.values, self.rows, i)

    def _read_plain(self, filled: NDArray[np.intp]) -> bool:
        """The common cases, at speed: stored numbers, or bare ones that reveal their mark."""
        values = self.values[filled]
        kinds = set(map(type, values))
        if kinds <= {float, bool}:
            self.numbers[filled] = values
            return True
        if kinds != {str}:
            return False
        joined = "\n".join(values)
        mark = self.mark or ("," if "," in joined else ".")
        if not _PLAIN[mark].fullmatch(joined):
            return False
        clear = (mark in text and not _AMBIGUOUS.fullmatch(text) for text in values)
        if not self.mark and mark in joined and not any(clear):
            return False
        try:
            self.numbers[filled] = [float(text.replace(",", ".")) for text in values]
        except ValueError:
            return False
        self.mark = mark if mark in joined else self.mark
        return True

    def _read_each(self, filled: NDArray[np.intp]) -> None:
        revealed: dict[str, int] = {}
        units: dict[str, int] = {}
        for i, value in zip(filled.tolist(), self.values[filled], strict=True):
            if _is_stored_number(type(value)):
                self.numbers[i] = value if abs(value) <= sys.float_info.max else np.inf
                continue
            text, unit = _bare(tidy(value))
            self.text[i] = text
            fits = [mark for mark in self.mark or ".," if _NUMBER[mark].fullmatch(text)]
            if not fits and is_number(text):
                raise ValueError(
                    f"{self.where(i)} does not fit --decimal '{self.mark}'. Correct it"
                )
            if not fits:
                raise ValueError(f"{self.where(i)} is not a number. Write it as a bare number")
            units.setdefault(unit, i)
            if len(fits) == 1:
                revealed.setdefault(fits[0], i)
            elif self.doubt is None and _AMBIGUOUS.fullmatch(text):
                self.doubt = i
        for clash, what in [(revealed, "decimal marks"), (units, "units")]:
            if len(clash) > 1:
                first, second = list(clash.values())[:2]
                raise ValueError(
                    f"{self.where(second)} and {quote(tidy(self.values[first]))} in row "
                    f"{self.rows[first]} have different {what}. Write them in one way"
                )
        self.mark, self.percent = next(iter(revealed), None), "%" in units

    def floats(self) -> NDArray[np.float64]:
        """The column, with NaN in its gaps."""
        mark = self.mark or "."
        plain = str.maketrans(mark, ".", _OTHER[mark] + " '")
        for i, text in self.text.items():
            digits, e, exponent = text.translate(plain).lower().partition("e")
            digits = f"{Decimal(digits) / 100:f}" if self.percent else digits
            self.numbers[i] = float(digits + e + exponent)
        for i in np.flatnonzero(np.abs(self.numbers) >= 2**53).tolist():
            if np.isinf(self.numbers[i]):
                raise ValueError(f"{self.where(i)} is infinite. Correct it")
            digits = tidy(self.values[i]).lstrip("+-")
            if digits.isdecimal() and Decimal(digits) != Decimal(abs(self.numbers[i])):
                raise ValueError(
                    f"{self.where(i)} has more digits than a float can hold. Subtract an offset"
                )
        return self.numbers


def settle_marks(
    columns: list[Numbers], comma_separated: bool, notes: list[str]
) -> tuple[str, str] | None:
    """Give each column whose cells hide their decimal mark the one on which the others agree.

    If there is none, return a message, and the mark that the doubtful cell shows.
    """
    revealed = {column.mark for column in columns if column.mark}
    marks = revealed or ({"."} if comma_separated else set())
    for column in columns:
        if column.mark or column.doubt is None:
            continue
        where, text = column.where(column.doubt), column.text[column.doubt]
        whole = re.sub("[.,]", "", text)
        if len(revealed) != 1 and not (marks == {"."} and "." in text):
            return (
                f"{where} is ambiguous: it could be {float(text.replace(',', '.')):g} or {whole}. "
                "Name the decimal mark with --decimal . or --decimal ,"
            ), text[-4]
        (column.mark,) = marks
        if column.mark not in text:
            notes.append(
                f"{where} was read as {whole}, because other columns have {quote(column.mark)} "
                "as their decimal mark."
            )
    return None


def _is_numeric(value: Any) -> bool:
    return _is_stored_number(type(value)) or is_number(_bare(tidy(value))[0])


def _is_gap(value: Any) -> bool:
    if isinstance(value, str) and value[-1:].isdigit():  # the usual case, at speed
        return False
    return not _is_stored_number(type(value)) and tidy(value).casefold() in MISSING


def _is_stored_number(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and kind is not np.timedelta64


def _bare(text: str) -> tuple[str, str]:
    """A number as a spreadsheet displays it, split into the number and its unit sign."""
    unit = _UNIT.search(text)
    if unit and not re.search(rf"\d.*{re.escape(unit[0])}.*\d", text):
        text = re.sub(rf" ?{re.escape(unit[0])} ?", "", text, count=1)
    text = text.translate(_SIGNS)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    return _TRUTH.get(text.casefold(), text), unit[0] if unit else ""
