"""The verdicts on a table in words."""

import textwrap
from collections.abc import Iterator

import numpy as np

from sepnb.check._pair import LIKELY, PairCheck
from sepnb.check._reader import Table, listing, name_rows, quote


def report(table: Table, pairs: tuple[PairCheck, ...], warnings: tuple[str, ...]) -> str:
    """The whole report, 80 characters wide."""
    counts = zip(table.classes, np.bincount(table.y), strict=True)
    lines = [
        f"Features ({len(table.columns):,}): {listing(table.columns)}",
        f"Classes of {quote(table.label)}: "
        + ", ".join(f"{quote(name)} ({count:,})" for name, count in counts),
        table.numbering,
    ]
    for pair in pairs:
        category = pair.certificate.category.value
        status = "exact" if pair.exact else "not exact"
        lines += ["", f"{quote(pair.a)} and {quote(pair.b)}: {category} ({status})"]
        lines += [f"  {line}" for line in [*_evidence(table, pair), _separation(table, pair)]]
    for warning in warnings:
        lines += ["", f"Warning: {warning}"]
    return "\n".join(
        textwrap.fill(line, 80, subsequent_indent="    ", break_on_hyphens=False) for line in lines
    )


def _evidence(table: Table, pair: PairCheck) -> Iterator[str]:
    """The certificate in words."""
    proof, linear = pair.certificate, pair.certificate.linear
    a, b = quote(pair.a), quote(pair.b)
    if linear.separable:
        yield f"Margin {'' if linear.weights_a is not None else 'at least '}{linear.margin:.4g}."
        return
    rows = f"{name_rows(pair.rows_a, 20)} ({a}) and {name_rows(pair.rows_b, 20)} ({b})"
    if proof.shared is not None:
        yield f"The same point has both labels: {rows}."
        return
    if linear.exact:
        yield f"No hyperplane separates {rows}."
    else:
        yield f"No hyperplane with a margin above {linear.tolerance:.2g} separates {rows}."
    for own, other, verdict in [(a, pair.b, proof.enclose_a), (b, pair.a, proof.enclose_b)]:
        if verdict.separable:
            yield f"The hull of {own} holds no row of {quote(other)}."
        else:
            inside = name_rows(table.rows_of(other)[verdict.inside].tolist())
            yield f"The hull of {own} holds {inside} ({quote(other)}), and perhaps others."


def _separation(table: Table, pair: PairCheck) -> str:
    if pair.quasi is None:
        return "Whether logistic regression has a finite estimate could not be decided."
    if not pair.quasi.separable:
        return "The classes overlap, so logistic regression has a finite estimate."
    by = listing(pair.columns, 12) + (" alone" if len(pair.columns) == 1 else "")
    if pair.separation == "complete":
        return f"The separation is complete, by {by}."
    sides = [(pair.a, pair.quasi.rows_a), (pair.b, pair.quasi.rows_b)]
    rows = " and ".join(
        f"{name_rows(table.rows_of(name)[off].tolist(), 20)} ({quote(name)})"
        for name, off in sides
        if off.size
    )
    off, total = sum(len(off) for _, off in sides), len(pair.quasi.weights)
    return (
        f"There is quasi-complete separation, by {by}, so logistic regression has no finite "
        f"estimate. A hyperplane splits off {off:,} of the {total:,} rows and passes through the "
        f"rest. It splits off {rows}."
    )


def doubts(table: Table, pairs: tuple[PairCheck, ...]) -> Iterator[str]:
    """Warnings about verdicts that are true of these floats but may mean little."""
    few = [pair for pair in pairs if pair.margin is not None and pair.chance >= LIKELY]
    if few:
        worst = max(few, key=lambda pair: pair.chance)
        rows = len(table.rows_of(worst.a)) + len(table.rows_of(worst.b))
        yield (
            f"Too few rows for the dimension: {worst.a!r} and {worst.b!r} have {rows:,} rows, for "
            f"{len(table.columns):,} features. Random labels would be linearly separable too, up "
            f"to {worst.chance:.0%} of the time, so separability here is weak evidence of "
            "structure."
            + (f" This affects {len(few)} of the {len(pairs)} pairs." if len(few) > 1 else "")
        )
    rounding = 4 * np.finfo(float).eps * np.abs(table.X).max(axis=0)
    for pair in pairs:
        w, margin = pair.certificate.linear.w, pair.certificate.linear.margin
        if w is None and pair.quasi and pair.quasi.plane:
            plane = np.array(pair.quasi.plane, dtype=np.float64)
            sides = table.points(pair.a)[pair.quasi.rows_a], table.points(pair.b)[pair.quasi.rows_b]
            w, margin = plane[:-1], np.abs(np.concatenate(sides) @ plane[:-1] + plane[-1]).min()
        if w is not None and margin <= np.abs(w) @ rounding:
            yield (
                f"The margin of {pair.a!r} and {pair.b!r} is as small as the rounding of their "
                "numbers to binary, so the decimals as written may not be separable."
            )
