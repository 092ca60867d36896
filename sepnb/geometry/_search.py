"""Floating-point solvers. They only propose certificates; nothing here is trusted.

All work on the signed rows z = y (x, 1), for which exactly one of two things exists (Gordan):
a vector v with Z v > 0, or weights, not negative and not all zero, with weights @ Z = 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, blas, cho_factor, cho_solve, lstsq
from scipy.optimize import nnls

from sepnb._validation import Floats, Indices

# Lawson and Hanson's method adds one row at a time. It wins in few dimensions and its weights
# are sparse. Newton's method moves many rows at once in matrix products, so it wins in many.
_NEWTON_FROM = 48
_SPARSE_UP_TO = 600
_MAX_STEPS = 300


def spread(n: int, size: int) -> Indices:
    """At most `size` of the indices below `n`, scattered so as to miss any period in the rows."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def lowest(values: Floats, size: int) -> Indices:
    """The indices of the `size` least values, in no order."""
    return np.argpartition(values, size)[:size] if size < len(values) else np.arange(len(values))


def along_longest_axis(X: Floats) -> Floats:
    """The rows' positions from their mean along their longest principal axis, from -1 to 1.

    Symmetric data has ties, which rounding errors would break differently on each processor. So
    of equally long axes this takes the one nearest a fixed direction, and it rounds the result.
    """
    offsets = X - X.mean(axis=0)
    _, lengths, axes = np.linalg.svd(offsets, full_matrices=False)
    axes = axes[lengths >= (1 - 1e-9) * lengths[0]]
    axis = axes @ np.random.default_rng(0).normal(size=X.shape[1]) @ axes
    heights = offsets @ (axis * np.sign(axis[np.abs(axis).round(9).argmax()]))
    return (heights / (np.abs(heights).max() or 1)).round(9)


def standardise(X: Floats, *, magnify: bool = False) -> tuple[Floats, Floats, Floats]:
    """Return (X - centre) / scale, the centre and the scale, from each column's typical rows.

    If most rows of a column differ by a tiny part of its range or its size, those differences are
    usually rounding noise and stay small. They are the signal when a few rows are wild or the
    offset is huge, and `magnify` brings them out.
    """
    sample = X[spread(len(X), 101)]
    middle = len(sample) // 2
    # Dividing by a power of two is exact, and keeps the differences from overflowing.
    low, high = X.min(axis=0), X.max(axis=0)
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
    centre = np.sort(sample, axis=0)[middle] / unit
    reach = np.maximum(high / unit - centre, centre - low / unit)
    scale = np.sort(np.abs(sample / unit - centre), axis=0)[3 * len(sample) // 4]
    scale = np.where(scale > 1e-30 * reach, scale, np.where(reach > 0, reach, 1.0))
    if not magnify:
        scale = np.maximum(scale, 1e-3 * reach + 1e-6)
    points = X / unit
    points -= centre
    points /= scale
    return points, centre * unit, np.clip(scale * unit, 5e-324, 1.7e308)


def frames(X: Floats, y: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Signed rows, centre and scale: first ignoring what may be noise, then magnifying it."""
    Z, centre, own = standardise(X)
    scale = np.maximum(own, 1e-6 * own.max())  # a whole column may be noise beside the others
    if (scale > own).any():
        Z *= own / scale
    Z[:, np.ptp(Z, axis=0) < 1e-5] = 0
    yield (Z := signed_rows(Z, y)), centre, scale
    Z, centre, finer = standardise(X, magnify=True)
    if (finer < scale / 2).any():
        yield (Z := signed_rows(Z, y)), centre, finer


def signed_rows(X: Floats, y: Floats, *, intercept: float = 1.0) -> Floats:
    """The matrix whose rows are y (x, intercept)."""
    Z = np.empty((len(X), X.shape[1] + 1))
    np.multiply(X, y[:, None], out=Z[:, :-1])
    Z[:, -1] = intercept * y
    return Z


def search(Z: Floats) -> tuple[Floats, Floats]:
    """Propose v and weights, of which one should be a certificate. Overwrites `Z`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z))
    lengths[lengths == 0] = 1
    Z /= lengths[:, None]
    basis = None
    if Z.shape[1] > max(len(Z), _NEWTON_FROM):  # the rows span fewer dimensions than they have
        basis, triangle = np.linalg.qr(Z.T)
        Z = np.ascontiguousarray(triangle.T)
    n, k = Z.shape
    if k < _NEWTON_FROM:
        v, weights = least_distance(Z, spread(n, 4 * k + 48))
    else:
        v, weights, converged = _newton_on_few_rows(Z)
        if not converged or (weights.max() >= 1 and k <= _SPARSE_UP_TO):
            # Rows drawn in proportion to the weights have mean zero, so a few times k surround it.
            keys = np.random.default_rng(0).exponential(size=n) / (weights + 1e-12)
            v, weights = least_distance(Z, lowest(keys, 3 * k))
    return (v if basis is None else basis @ v), weights / lengths


def least_distance(Z: Floats, rows: Indices, *, enough: float = 0.1) -> tuple[Floats, Floats]:
    """Seek the shortest v with Z v >= 1, and its multipliers, starting from the given rows.

    This is Lawson and Hanson's least-distance programming, applied to a working set that takes
    in the worst rows each round. It stops once Z v >= `enough`, or the working set surrounds zero.
    """
    n, k = Z.shape
    target = np.zeros(k + 1)
    target[-1] = 1
    v, weights, best = np.zeros(k), np.zeros(n), np.inf
    for _ in range(_MAX_STEPS):
        system = np.ones((k + 1, len(rows)))
        system[:-1] = Z[rows].T
        try:
            solution, distance = nnls(system, target, maxiter=30 * len(rows))
        except RuntimeError:
            break
        support = rows[solution > 0]
        weights = np.zeros(n)
        weights[rows] = solution
        if distance < 1e-14 or not support.size:
            break
        # The residual is parallel to v, but has lost its digits when the margin is narrow.
        v = lstsq(Z[support], np.ones(len(support)), lapack_driver="gelsy", check_finite=False)[0]
        scores = Z @ v
        if scores.min() >= enough or len(rows) == n or distance >= best:
            break
        best = distance
        rows = np.union1d(support, lowest(scores, 3 * k + 48))
    return v, weights


def _newton_on_few_rows(Z: Floats) -> tuple[Floats, Floats, bool]:
    """Run `_newton` on a sample of a tall matrix, adding the worst rows until it serves for all."""
    n, k = Z.shape
    rows = spread(n, 20 * k)
    while 2 * len(rows) < n:
        weights = np.zeros(n)
        v, weights[rows], converged = _newton(Z[rows])
        scores = Z @ v
        if not converged or weights.max() >= 1 or scores.min() > 0.01:
            return v, weights, converged
        scores[rows] = np.inf
        rows = np.union1d(rows, lowest(scores, 5 * k))
    return _newton(Z)


def _newton(Z: Floats) -> tuple[Floats, Floats, bool]:
    """Minimise |r|^2 for r = [1 - Z v]_+, stopping early if v separates.

    The gradient is -2 r @ Z, so at a positive minimum r holds the weights of a common point.
    """
    n, k = Z.shape
    whole = blas.dsyrk(1.0, Z.T)
    gram, active = whole.copy(order="F"), np.ones(n, dtype=bool)
    ridge = 1e-13 * (whole.diagonal() + whole.trace() / k)
    v, slack, damping = np.zeros(k), np.ones(n), 0.1
    for _ in range(_MAX_STEPS):
        # Rows past the margin keep a small weight, which stops the step from running into them.
        hessian = damping * whole
        hessian += gram
        hessian[np.diag_indices(k)] += ridge
        try:
            factor = cho_factor(hessian, overwrite_a=True, check_finite=False)
        except LinAlgError:
            ridge *= 100
            continue
        residual = np.maximum(slack, 0)
        step = cho_solve(factor, residual @ Z, check_finite=False)
        change = Z @ step
        if change @ residual <= 1e-22 * (residual @ residual):
            return v, np.where(residual > 1e-9, residual, 0), True
        length = _line_search(slack, change)
        v += length * step
        slack -= length * change
        if slack.max() < 0.99:
            return v, np.maximum(slack, 0), True
        moved = (slack > 0) != active
        for sign, rows in ((1.0, moved & ~active), (-1.0, moved & active)):
            if rows.any():
                gram = blas.dsyrk(sign, Z[rows].T, beta=1.0, c=gram, overwrite_c=True)
        active ^= moved
        damping = damping * 0.25 if length > 0.7 else min(2 * damping, 0.1)
    return v, np.maximum(slack, 0), False


def _line_search(slack: Floats, change: Floats) -> float:
    """The t that minimises |[slack - t change]_+|^2, by Newton's method in one dimension."""
    length = 1.0
    for _ in range(20):
        active = slack > length * change
        curvature = change[active] @ change[active]
        if curvature == 0:
            break
        previous, length = length, float(slack[active] @ change[active] / curvature)
        if abs(length - previous) <= 1e-6 * length:
            break
    return length


def widest(X: Floats, y: Floats, rows: Indices, gap: float) -> tuple[Floats, Floats]:
    """Propose the maximum-margin normal and its multipliers, starting from the given rows.

    The origin must lie between a point of each hull, and `gap` is their distance apart.
    """
    # A maximum margin does not penalise the intercept. The hyperplane passes within `gap` of the
    # origin, so a much longer constant feature makes the penalty negligible.
    Z = signed_rows(X / gap, y, intercept=1e4)
    # Householder reflections are accurate on badly scaled equations if the largest come first.
    Z = Z[:, np.argsort(-np.abs(Z).max(axis=0))]
    _, weights = least_distance(Z, rows, enough=1 - 1e-9)
    support = np.flatnonzero(weights)
    if len(support) < 2:
        return np.zeros(X.shape[1]), weights
    # On the support the problem is linear, and differences remove the intercept altogether.
    first, rest = support[0], support[1:]
    return lstsq((X[rest] - X[first]) / gap, y[rest] - y[first], check_finite=False)[0], weights
