"""Missing values: which rows or columns to give up for them, so as to keep the most cells."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from sepnb.check._reader._categories import Categories
from sepnb.check._reader._cells import listing, name_rows, quote
from sepnb.check._reader._features import Feature

Mask = NDArray[np.bool_]


class Gaps:
    """The rows in which each column has a missing value."""

    def __init__(self, features: list[Feature], labels: Categories) -> None:
        self.labels, self.sizes = labels, Counter(each.column for each in features)
        self.rows: dict[str, Mask] = {}
        for each in features:
            if (gaps := each.gaps()).any():
                self.rows[each.column] = self.rows.get(each.column, False) | gaps
        # Among categories a gap can be one more category. Among numbers it cannot.
        numeric = (each for each in features if not isinstance(each.values, Categories))
        self.numeric = list(dict.fromkeys(each.column for each in numeric if each.gaps().any()))

    def within(self, columns: list[str]) -> Mask:
        """The rows with a gap in any of these columns."""
        none = np.zeros(len(self.labels.codes), dtype=bool)
        return np.logical_or.reduce([none, *(self.rows[column] for column in columns)])

    def leave_classes(self, skipped: Mask) -> bool:
        """Whether two classes remain without these rows."""
        return len(set(self.labels.codes[~skipped].tolist())) > 1

    def problem(self) -> str:
        """The gaps among numbers, and what can be done about them."""
        rows = name_rows(self.labels.rows[self.within(self.numeric)].tolist())
        if len(self.numeric) == 1:
            name = quote(self.numeric[0])
            return (
                f"Column {name} has a missing value in {rows}. Fill it in, leave out incomplete "
                f"rows with --missing skip, or leave the column out with --drop {name}."
            )
        return (
            f"Columns {self.counts(self.numeric)} have missing values, in {rows}. Fill them in, "
            "leave out incomplete rows with --missing skip, or leave columns out with --drop."
        )

    def counts(self, columns: list[str]) -> str:
        """The first few columns, each with its number of gaps."""
        return listing(columns, notes=(f"{self.rows[c].sum():,} missing" for c in columns))

    def best(self, *, must_skip: bool) -> tuple[bool, list[str]]:
        """Whether to skip incomplete rows, and which columns to drop."""
        order = sorted(self.rows, key=lambda column: self.rows[column].sum())
        skipped, width = self.within([]), self.sizes.total() - sum(self.sizes[c] for c in order)
        plans: list[tuple[int, float, bool, list[str]]] = []  # ties go to the more columns
        for k in range(len(order) + 1):  # keep the k most complete of these columns
            cells = width * int(np.count_nonzero(~skipped)) * self.leave_classes(skipped)
            plans.append((cells, k, True, order[k:]))
            if k < len(order):
                skipped, width = skipped | self.rows[order[k]], width + self.sizes[order[k]]
        if not must_skip:
            width = self.sizes.total() - sum(self.sizes[column] for column in self.numeric)
            plans.append((width * len(skipped), 0.5, False, self.numeric))
        return max(plans)[2:]
