"""From cells to a labelled table, or to a refusal that lists every problem and a way past them."""

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sepnb.check._reader._categories import Categories
from sepnb.check._reader._cells import (
    MAX_CLASSES,
    Cells,
    Problems,
    fits,
    key,
    listing,
    name_rows,
    quote,
    tidy,
)
from sepnb.check._reader._features import Feature, Survey
from sepnb.check._reader._gaps import Gaps
from sepnb.check._reader._options import (
    Names,
    Options,
    Refusal,
    as_names,
    find,
    find_each,
)
from sepnb.check._reader._sources import load, read_bytes

_MAX_PROBLEMS = 20


@dataclass(frozen=True, eq=False)
class Table:
    """Points `X`, each with a class `classes[y[i]]` and the name `rows[i]` that the user sees."""

    X: NDArray[np.float64]
    y: NDArray[np.intp]
    classes: tuple[str, ...]
    label: str
    columns: tuple[str, ...]
    rows: NDArray[Any]
    numbering: str
    notes: tuple[str, ...]
    file: Path | None = None

    def points(self, name: str) -> NDArray[np.float64]:
        """The points of one class."""
        return self.X[self.y == self.classes.index(name)]

    def rows_of(self, name: str) -> NDArray[Any]:
        """The names of one class's rows."""
        return self.rows[self.y == self.classes.index(name)]


def read_table(
    source: Any,
    label: str | int,
    *,
    columns: Names | None = None,
    drop: Names = (),
    keep: Names = (),
    sheet: str | None = None,
    decimal: str | None = None,
    header: bool = True,
    missing: Literal["refuse", "skip"] = "refuse",
    encode: bool | Names = False,
) -> Table:
    """Read a file or a data frame. `sepnb.check_table` describes the arguments."""
    options = Options(
        label=tidy(label),
        header=header,
        sheet=sheet,
        decimal=decimal,
        columns=None if columns is None else as_names(columns),
        drop=as_names(drop),
        keep=as_names(keep),
        missing=missing,
        encode=True if encode is True else as_names(() if encode is False else encode),
    )
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        table, mended, problems = _mend(source if path is None else read_bytes(path), options)
    except MemoryError:
        raise ValueError("The table does not fit in memory. Save a smaller part of it.") from None
    if problems:
        command = mended.command(None if path is None else str(path))
        raise Refusal("\n".join([*problems, "This works, and keeps the most data:", command]))
    return replace(table, file=path and path.absolute())


def _mend(source: Any, options: Options) -> tuple[Table, Options, list[str]]:
    """Follow the remedies until the table reads, so that the advice is known to work."""
    loaded = lru_cache(1)(lambda header: load(source, replace(options, header=header)))
    problems: list[str] = []
    while True:
        try:
            return _interpret(loaded(options.header), options), options, problems
        except ValueError as error:
            mended = replace(options, **getattr(error, "remedy", {}))
            if mended == options:
                message = "\nAfter that: ".join(filter(None, ["\n".join(problems), str(error)]))
                raise ValueError(message) from error.__cause__
            options, problems = mended, [*problems, str(error)]


def _interpret(cells: Cells, options: Options) -> Table:
    target = find(cells.names, options.label)
    name, values = cells.names[target], cells.columns[target]
    if not len(cells.rows):
        raise ValueError("The table has no rows of data.")
    if values.ndim > 1:
        raise ValueError(
            f"The label {quote(name)} has {values.shape[1]} values in each row; give one."
        )
    labels, skip = Categories(name, values, cells.rows), options.missing == "skip"
    notes: list[str] = []
    unlabelled = labels.gaps() if skip else labels.among({""})
    if unlabelled.all():
        raise ValueError(f"The label {quote(name)} is missing in every row.")
    labels.keep(~unlabelled)
    survey = Survey(cells, _choose(cells, target, options, notes), ~unlabelled, options)
    gaps = Gaps(survey.features, labels)
    _refuse_problems(survey, gaps, cells.rows[unlabelled].tolist(), options)

    if unlabelled.any():
        notes.append(f"Left out {_counted(cells.rows[unlabelled])}, with no label.")
    complete = ~gaps.within(list(gaps.rows) if skip else [])
    if not complete.all():
        notes.append(
            f"Left out {_counted(labels.rows[~complete])}, for gaps in "
            f"{gaps.counts(list(gaps.rows))}."
        )
        before = labels.levels
        labels.keep(complete)
        if lost := [level for level in before if level not in labels.levels]:
            notes.append(f"No row is left of the class {listing(lost)}.")
    elif gaps.rows:
        notes.append(f"A missing value is a category of its own in {gaps.counts(list(gaps.rows))}.")
    X, names = _expand(survey.features, complete, options, notes)
    notes = [*cells.notes, *labels.doubts(labels=True), *survey.notes, *notes]
    classes = tuple(labels.levels)
    return Table(X, labels.codes, classes, name, names, labels.rows, cells.numbering, tuple(notes))


def _choose(cells: Cells, target: int, options: Options, notes: list[str]) -> list[int]:
    """The columns that the options make features."""
    names, everything = cells.names, options.columns is None
    chosen = [j for j in range(len(names)) if j != target]
    if options.columns is not None and target in (chosen := find_each(names, options.columns)):
        raise ValueError(f"Column {quote(names[target])} is the label, so not a feature.")
    dropped = set(find_each(names, options.drop))
    chosen = [j for j in chosen if j not in dropped]
    matrices = [names[j] for j in chosen if cells.columns[j].ndim > 1]
    if everything and len(matrices) > 1:
        raise ValueError(f"There are several matrices, {listing(matrices)}. Choose with --columns.")
    if not any(cells.columns[j].size for j in chosen):
        raise ValueError("The table has no feature columns besides the label.")
    notes += [
        f"Column {quote(names[j])} is a feature, though named like the label."
        for j in chosen
        if everything and key(names[j]) == key(names[target])
    ]
    return chosen


def _refuse_problems(survey: Survey, gaps: Gaps, unlabelled: list[Any], options: Options) -> None:
    """Raise all that is wrong with the labels and the features, if anything is."""
    name, classes = quote(gaps.labels.name), gaps.labels.levels
    problems, remedy, drop = survey.problems[:_MAX_PROBLEMS], survey.remedy, survey.drop
    if more := len(survey.problems) - len(problems):
        problems.append(f"There are {more:,} more problems like these.")
    if len(classes) == 1:
        raise Problems(f"The label {name} has only one class, {quote(classes[0])}.", *problems)
    if len(classes) > MAX_CLASSES:
        raise Problems(
            f"The label {name} has {len(classes):,} different values; the limit is {MAX_CLASSES} "
            "classes. If it is a measurement, group it into classes first.",
            *problems,
        )
    skip, in_gaps = options.missing == "skip", []
    if skip and not gaps.leave_classes(gaps.within(list(gaps.rows))):
        in_gaps.append(
            f"Fewer than two classes have a complete row, for gaps in "
            f"{gaps.counts(list(gaps.rows))}. Leave columns out with --drop."
        )
    if unlabelled and not skip:
        in_gaps.append(
            f"The label {name} is missing in {name_rows(unlabelled)}. Fill it in, or leave out "
            "such rows, and any notes or totals, with --missing skip."
        )
    if gaps.numeric and not skip:
        in_gaps.append(gaps.problem())
    if in_gaps:
        skip, gappy = gaps.best(must_skip=skip or bool(unlabelled))
        remedy, drop = remedy | {"missing": "skip" if skip else "refuse"}, drop + gappy
    if problems or in_gaps:
        drop = list(dict.fromkeys([*options.drop, *drop]))
        raise Problems(*problems, *in_gaps, drop=tuple(drop), **remedy)


def _expand(
    features: list[Feature], kept: NDArray[np.bool_], options: Options, notes: list[str]
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The matrix of the kept rows, with a column for each category, and its columns' names."""
    encoded = {each.name: each.values for each in features if isinstance(each.values, Categories)}
    for each in features:
        if isinstance(each.values, Categories):
            each.values.keep(kept)
            notes += each.values.doubts(labels=False)
    rows, width = int(kept.sum()), sum(each.width for each in features)
    if not fits(rows, width):
        widest, drop, left = sorted(features, key=lambda each: each.width), [], width
        while not fits(rows, left):
            drop.append(widest[-1].column)
            left -= widest.pop().width
        raise Problems(
            f"Encoded, the table has {rows:,} rows and {width:,} columns, which is past the "
            f"limits. Leave out {listing(drop)}, with the most categories.",
            drop=(*options.drop, *drop),
        )
    X = np.zeros((rows, width))
    names: list[str] = []
    for each in features:
        if isinstance(each.values, Categories):
            X[np.arange(rows), len(names) + each.values.codes] = 1
            names += [f"{each.name}={level or '(blank)'}" for level in each.values.levels]
        else:
            X[:, len(names)] = each.values[kept]
            names.append(each.name)
    if encoded:
        counts = [f"{len(values.levels)} categories" for values in encoded.values()]
        notes.append(
            f"Encoded {listing(encoded, notes=counts)}, with a column of 0 and 1 for each."
        )
    return X, tuple(names)


def _counted(rows: NDArray[Any]) -> str:
    names = name_rows(rows.tolist(), 20)
    return names if len(rows) == 1 else f"{len(rows):,} rows ({names})"
