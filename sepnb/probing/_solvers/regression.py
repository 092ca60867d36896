"""Minimise the loss of several logistic regressions with a ridge, on one matrix of features."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F

#: Work on the scores is done for this many at a time, so that its copies are small and stay cached.
BLOCK = 2**18
#: A product takes so many rows or columns of the features at once, which stay in the cache.
CACHED_ROWS, CACHED_COLUMNS = 256, 1024
MAX_STEPS = 1000
#: The preconditioner knows this many principal axes, and is renewed after this many steps.
AXES, RENEWAL = 128, 10


class Regression:
    """Minimises the weighted mean cross-entropy plus strength × ‖weight‖² / 2 on the rows of `z`.

    The method is nonlinear conjugate gradients. Its line search works on the scores alone, so a
    step costs two products with `z`, and probes that weight the rows differently share them.
    `point` has shape (probes, classes, features + 1), with the bias last.
    """

    def __init__(self, z: torch.Tensor, classes: int, rng: np.random.Generator) -> None:
        self.z = z
        size = min(AXES, *z.shape)
        #: One-hot labels: (classes, samples).
        self.targets = z.new_empty(classes, len(z))
        # One round of subspace iteration finds the directions that would slow the steps most.
        axes = torch.eye(size).to(z)
        if size < z.shape[1]:
            sketch = z[torch.from_numpy(rng.permutation(len(z))[:size]).to(z.device)]
            axes = torch.linalg.qr((sketch @ z.T @ z).T.cpu())[0].to(z)
        projected = (z @ axes).cpu().double()
        variances = torch.linalg.eigvalsh(projected.T @ projected / len(z))
        #: About the largest variance along any other direction. Infinite if there is none.
        self.rest = float(variances[0] + 1e-7 * variances[-1]) if size < z.shape[1] else np.inf
        # The bias is one more axis, along which every row has the value 1.
        self._axes = torch.block_diag(axes, z.new_ones(1, 1))
        self._projected = F.pad(projected, (0, 1), value=1)

    def start(
        self, labels: torch.Tensor, weights: torch.Tensor, point: torch.Tensor | None = None
    ) -> None:
        """`weights` has shape (probes, 1, samples)."""
        self.targets.zero_().scatter_(0, labels[None], 1)
        self.shares = weights / _total(weights)
        if point is None:  # the best probes that ignore the features
            parts = _blocks(self.shares, self.targets)
            priors = _sum((shares * targets).sum(2, keepdim=True) for shares, targets in parts)
            point = F.pad(priors.log(), (self.z.shape[1], 0))
        self.point = point
        self.scores = self._scores(point)
        self._differentiate()

    def fit(self, strength: float, tolerance: float) -> bool:
        """Go on from `point` to the optimum for this strength. True if it was reached."""
        ridge = F.pad(self.z.new_full(self.z.shape[1:], strength), (0, 1))
        direction = last_gradient = checkpoint = torch.zeros_like(self.point)
        last_slope: torch.Tensor | float = torch.inf
        for step in range(MAX_STEPS):
            if step % RENEWAL == 0:
                if step and self.point.equal(checkpoint):
                    break  # rounding has hidden the way down, and every later step would repeat
                checkpoint = self.point
                inverse, gain = self._preconditioner(strength)

            # `scaled` is about H⁻¹ g: by `inverse` along the principal axes, and `gain` off them.
            gradient = self._gradient + ridge * self.point
            along = gradient @ self._axes
            scaled = gain * gradient + (along @ inverse - gain * along) @ self._axes.T

            # If the loss were quadratic, it could still fall by gᵀH⁻¹g / 2.
            slope = _total(gradient * scaled)
            if step and not (slope > 2 * tolerance * self._loss(ridge)).any():
                return True

            # Polak and Ribière's share of the last direction, which restarts if it is negative.
            keep = (slope - _total(last_gradient * scaled)) / last_slope
            direction = keep.nan_to_num(0).clamp(min=0) * direction - scaled
            last_gradient = gradient
            last_slope = slope
            self._descend(direction, ridge)
        return False

    def _loss(self, ridge: torch.Tensor) -> torch.Tensor:
        loss = _total(ridge * self.point**2) / 2
        for scores, targets, shares in _blocks(self.scores, self.targets, self.shares):
            loss -= _total(shares * targets * scores.log_softmax(1))
        return loss

    def _descend(self, direction: torch.Tensor, ridge: torch.Tensor) -> None:
        """Move each probe to the least loss along `direction`, and update scores and gradient."""
        change = self._scores(direction)
        slope = _total(ridge * self.point * direction)
        curvature = _total(ridge * direction * direction)
        length = _line_search(self.scores, change, self.targets, self.shares, slope, curvature)
        self.point = self.point + length * direction
        self.scores += change.mul_(length)
        self._differentiate()

    def _scores(self, point: torch.Tensor) -> torch.Tensor:
        weight = point[..., :-1].contiguous()
        scores = point.new_empty(*point.shape[:2], len(self.z))
        for part, rows in zip(scores.split(CACHED_ROWS, 2), self.z.split(CACHED_ROWS), strict=True):
            part.copy_(weight @ rows.T)
        return scores.add_(point[..., -1:])

    def _differentiate(self) -> None:
        """Note the gradient of the cross-entropy at `point`."""
        self._gradient = torch.zeros_like(self.point)
        done = 0
        for scores, targets, shares in _blocks(self.scores, self.targets, self.shares):
            errors = shares * (scores.softmax(1) - targets)
            rows = self.z[done : done + errors.shape[2]]
            of_weight = [errors @ columns for columns in rows.split(CACHED_COLUMNS, 1)]
            of_bias = errors.sum(2, keepdim=True)
            self._gradient += torch.cat([*of_weight, of_bias], 2)
            done += len(rows)

    def _preconditioner(self, strength: float) -> tuple[torch.Tensor, float]:
        """The inverse of the classes' mean Hessian along the axes, and a gain for the rest.

        Each row counts by its own curvature, so an outlier that is safely classified does not.
        """
        parts = []
        for scores, shares in _blocks(self.scores, self.shares):
            p = scores.softmax(1)
            parts.append((shares * p * (1 - p)).sum(1).mean(0))
        curvature = torch.cat(parts).cpu().double() / (len(self.targets) - 1)
        hessian = self._projected.T * curvature @ self._projected
        hessian.diagonal().add_(strength)
        inverse = torch.linalg.inv(hessian).to(self.z.dtype).to(self.z.device)
        return inverse, 1 / (max(float(curvature.sum()), 1e-12) * self.rest + strength)


def _total(x: torch.Tensor) -> torch.Tensor:
    """Each probe's sum over its other two axes, which stay for broadcasting."""
    return x.sum((1, 2), keepdim=True)


def _sum(terms: Iterable[torch.Tensor]) -> torch.Tensor:
    return reduce(torch.add, terms)


def _blocks(*tensors: torch.Tensor) -> Iterable[tuple[torch.Tensor, ...]]:
    """Views of the same samples, the last axis, in each tensor: about `BLOCK` scores at a time."""
    shape = np.broadcast_shapes(*(x.shape for x in tensors))  # torch's own would import SymPy
    samples = max(1, BLOCK // math.prod(shape[:-1]))
    if samples >= shape[-1]:  # small fits would spend a twentieth of their time on splitting
        return [tensors]
    return zip(*(x.split(samples, -1) for x in tensors), strict=True)


def _line_search(
    scores: torch.Tensor,
    change: torch.Tensor,
    targets: torch.Tensor,
    shares: torch.Tensor,
    ridge_slope: torch.Tensor,
    ridge_curvature: torch.Tensor,
) -> torch.Tensor:
    """Each probe's best step along `change`, by Newton's method, kept within a bracket."""
    length = low = torch.zeros_like(ridge_slope)
    high = torch.full_like(length, torch.inf)
    first = None
    for _ in range(20):
        # The loss's two derivatives along the line, at `length`.
        slope = curvature = torch.zeros_like(length)
        for s, d, t, w in _blocks(scores, change, targets, shares):
            p = (s + length * d).softmax(1)
            spread = d - (p * d).sum(1, keepdim=True)
            slope = slope + _total(w * (p - t) * d)
            curvature = curvature + _total(w * p * spread**2)
        slope = slope + ridge_slope + length * ridge_curvature
        first = slope.abs() if first is None else first
        if not (slope.abs() > 0.01 * first).any():
            break

        # Take Newton's step if it stays in the bracket, and otherwise halve that.
        newton = length - slope / (curvature + ridge_curvature)
        low = torch.where(slope <= 0, length, low)
        high = torch.where(slope >= 0, length, high)
        length = torch.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    return length


def least_brier(scores: torch.Tensor, targets: torch.Tensor, shares: torch.Tensor) -> float:
    """The Brier score at the best of a range of temperatures."""
    heats = torch.logspace(-1, 4, 41).to(scores)[:, None, None]
    parts = heats.split(max(1, BLOCK // scores.numel()))
    return min(float(brier(part * scores, targets, shares).min()) for part in parts)


def brier(scores: torch.Tensor, targets: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Each probe's mean squared error in its probabilities."""
    parts = _blocks(scores, targets, shares)
    return _sum(_total(w * (s.softmax(1) - t) ** 2) for s, t, w in parts)
