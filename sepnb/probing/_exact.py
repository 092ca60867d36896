"""Logistic regression with a ridge, fitted to its optimum. Held-out rows choose the strength."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from sepnb.probing._task import Classifier, Solver, Task, layer_features

#: A layer's training features are held in memory. This many take 4 GiB in float32.
MAX_VALUES = 2**30
#: A fifth of the rows is held out, in up to five turns, until this many rows have been.
FOLDS, HELD_OUT = 5, 3000
#: In units of features over samples. scikit-learn's C is one over these times the features.
#: The first all but ignores them, for a layer in which any fit does worse than a guess.
STRENGTHS = np.r_[1e4, np.logspace(1, -11, 25)]
#: A fit ends when its loss is estimated to be within this share of the least.
ROUGH, FINE, FINEST = 3e-3, 1e-5, 1e-7
MAX_STEPS = 1000
#: The preconditioner knows this many principal axes, and is renewed after this many steps.
AXES, RENEWAL = 128, 10
#: A layer this narrow is cheap enough to try every strength, and to finish finest.
NARROW = 1024


@dataclass(frozen=True)
class Exact(Solver):
    """The probes are on the model's device, in its precision, but at least in float32."""

    strength: float | None = None
    advice = "the exact solver ran out of steps; a larger `strength` or float64 may help"

    def most_features(self, samples: int) -> int:
        return MAX_VALUES // samples

    def fit(self, task: Task) -> list[Classifier]:
        seed = int(task.rng.integers(2**32))
        held = torch.from_numpy(_held_out(task.labels[0].cpu().numpy(), task.rng))
        held, count = held.to(task.labels.device), task.labels.shape[1]
        layers = layer_features(task.read, lambda: task.batches("reading"), task.widths, count)
        layers = task.bar(layers, total=len(task.widths), desc="fitting probes", unit="layer")
        return [self._fit_layer(task, x, held, seed) for x in layers]

    def _fit_layer(self, task: Task, x: torch.Tensor, held: torch.Tensor, seed: int) -> Classifier:
        """`x` is overwritten. Shuffled labels get the strength that the true ones chose."""
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        mean, scale = _standardise(x)
        if not mean.isfinite().all():
            rows = len(task.labels) * task.classes
            return Classifier(mean, mean.expand(rows, -1), mean.new_zeros(rows, 1), task.classes)
        regression = Regression(x, np.random.default_rng(seed))
        targets = F.one_hot(task.labels, task.classes).mT.to(x).contiguous()
        weights = x.new_tensor(task.class_weights)[task.labels][:, None, None]
        path = [self.strength] if self.strength else (STRENGTHS * x.shape[1] / len(x)).tolist()
        strength, start, accuracy = _choose(regression, targets[0], weights[0], held, path)
        points, reached = [], []
        for y, w, point in zip(targets, weights, [start, None], strict=False):
            regression.start(y, w, point)
            reached.append(regression.fit(strength, FINE if x.shape[1] > NARROW else FINEST))
            points.append(regression.point[0])
        weight, bias = torch.cat(points).split([x.shape[1], 1], 1)
        return Classifier(
            mean, weight / scale, bias, task.classes, not reached[0], strength, accuracy
        )


def _standardise(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each column mean 0 and variance 1, in place; one that only rounding varies becomes 0."""
    mean = x.mean(0)
    unit = torch.maximum(x.sub_(mean).amax(0), -x.amin(0))  # no square overflows in this unit
    deviation = (sum(torch.square(part / unit).sum(0) for part in x.split(64)) / len(x)) ** 0.5
    scale = deviation * unit
    scale = scale.where(scale > 4 * torch.finfo(x.dtype).eps * mean.abs(), torch.inf)
    x.div_(scale)
    return mean, scale


class Regression:
    """Minimises the weighted mean cross-entropy plus strength × ‖weight‖² / 2 on the rows of `z`.

    The method is nonlinear conjugate gradients. Its line search works on the scores alone, so a
    step costs two products with `z`, and probes that weight the rows differently share them.
    `point` has shape (probes, classes, features + 1), with the bias last.
    """

    def __init__(self, z: torch.Tensor, rng: np.random.Generator) -> None:
        self.z, size = z, min(AXES, *z.shape)
        # One round of subspace iteration finds the directions that would slow the steps most.
        axes = torch.eye(size).to(z)
        if size < z.shape[1]:
            sketch = z[torch.from_numpy(rng.permutation(len(z))[:size]).to(z.device)]
            axes = torch.linalg.qr((sketch @ z.T @ z).T.cpu())[0].to(z)
        projected = (z @ axes).cpu().double()
        variances = torch.linalg.eigvalsh(projected.T @ projected / len(z))
        #: About the largest variance along any other direction. Infinite if there is none.
        self.rest = float(variances[0] + 1e-7 * variances[-1]) if size < z.shape[1] else np.inf
        self._axes = torch.block_diag(axes, z.new_ones(1, 1))
        self._projected = F.pad(projected, (0, 1), value=1)

    def start(
        self, targets: torch.Tensor, weights: torch.Tensor, point: torch.Tensor | None = None
    ) -> None:
        """`targets` is one-hot, (classes, samples), and `weights` is (probes, 1, samples)."""
        self.targets, self.shares = targets, weights / _total(weights)
        if point is None:  # the best probes that ignore the features
            point = F.pad((self.shares * targets).sum(2, keepdim=True).log(), (self.z.shape[1], 0))
        self._move(point, self._scores(point))

    def fit(self, strength: float, tolerance: float) -> bool:
        """Go on from `point` to the optimum for this strength. True if it was reached."""
        ridge = F.pad(self.z.new_full(self.z.shape[1:], strength), (0, 1))
        direction = before = torch.zeros_like(self.point)
        slope_before: torch.Tensor | float = torch.inf
        renewed_at = direction
        for step in range(MAX_STEPS):
            if step % RENEWAL == 0:
                if step and self.point.equal(renewed_at):
                    break  # rounding has hidden the way down, and every later step would repeat
                renewed_at, (inverse, rest) = self.point, self._preconditioner(strength)
            gradient = self._gradient + ridge * self.point
            along = gradient @ self._axes
            scaled = rest * gradient + (along @ inverse - rest * along) @ self._axes.T
            slope = _total(gradient * scaled)
            loss = _total(ridge * self.point**2) / 2
            loss -= _total(self.shares * self.targets * self.scores.log_softmax(1))
            if step and not (slope > 2 * tolerance * loss).any():
                return True
            keep = ((slope - _total(before * scaled)) / slope_before).nan_to_num(0).clamp(min=0)
            direction, before, slope_before = keep * direction - scaled, gradient, slope
            change = self._scores(direction)
            penalty = [_total(ridge * x * direction) for x in (self.point, direction)]
            length = _line_search(self.scores, change, self.targets, self.shares, *penalty)
            self._move(self.point + length * direction, self.scores + length * change)
        return False

    def _scores(self, point: torch.Tensor) -> torch.Tensor:
        weight = point[..., :-1].contiguous()  # blocks of rows stay in a processor's cache
        return torch.cat([weight @ rows.T for rows in self.z.split(256)], 2) + point[..., -1:]

    def _move(self, point: torch.Tensor, scores: torch.Tensor) -> None:
        errors = self.shares * (scores.softmax(1) - self.targets)
        self.point, self.scores = point, scores
        self._gradient = torch.cat([errors @ self.z, errors.sum(2, keepdim=True)], 2)

    def _preconditioner(self, strength: float) -> tuple[torch.Tensor, float]:
        """The inverse of the classes' mean Hessian along the axes, and a gain for the rest.

        Each row counts by its own curvature, so an outlier that is safely classified does not.
        """
        p = self.scores.softmax(1)
        curvature = (self.shares * p * (1 - p)).sum(1).mean(0).cpu().double() / (p.shape[1] - 1)
        hessian = self._projected.T * curvature @ self._projected
        hessian.diagonal().add_(strength)
        inverse = torch.linalg.inv(hessian).to(self.z.dtype).to(self.z.device)
        return inverse, 1 / (max(float(curvature.sum()), 1e-12) * self.rest + strength)


def _total(x: torch.Tensor) -> torch.Tensor:
    return x.sum((1, 2), keepdim=True)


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
    high, first = torch.full_like(length, torch.inf), None
    for _ in range(20):
        p = (scores + length * change).softmax(1)
        slope = _total(shares * (p - targets) * change) + ridge_slope + length * ridge_curvature
        first = slope.abs() if first is None else first
        if not (slope.abs() > 0.01 * first).any():
            break
        spread = change - (p * change).sum(1, keepdim=True)
        newton = length - slope / (_total(shares * p * spread**2) + ridge_curvature)
        low, high = torch.where(slope <= 0, length, low), torch.where(slope >= 0, length, high)
        length = torch.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    return length


def _choose(
    regression: Regression,
    targets: torch.Tensor,
    weights: torch.Tensor,
    held: torch.Tensor,
    strengths: list[float],
) -> tuple[float, torch.Tensor, float]:
    """The strength with the least held-out Brier score, its mean probe, and its held-out accuracy.

    Accuracy is too noisy to choose by. The score is smooth, and is taken at the best temperature,
    so that like accuracy it does not blame a strong ridge for making a probe timid.
    """
    truth, path = targets.argmax(0), []
    single = targets.sum(1)[truth] == 1  # a class of one is scored, though it must stay in the fit
    others = (weights * held)[:, 0]
    turn, row = others.nonzero().T
    others, heats = others[turn, row] / others.sum(), torch.logspace(-1, 4, 41).to(targets)
    regression.start(targets, weights * (single | ~held))
    for strength in strengths:
        regression.fit(strength / (1 - 1 / FOLDS), ROUGH)
        scores = regression.scores[turn, :, row].T
        brier = float(_brier(heats[:, None, None] * scores, targets[:, row], others).min())
        accuracy = round(float(others @ (scores.argmax(0) == truth[row]).to(others)), 5)
        path.append((brier, strength, regression.point.mean(0, keepdim=True), accuracy))
        # A score that has turned may fall again, once the ridge lets go of a faint direction.
        released = regression.z.shape[1] > NARROW and strength < regression.rest
        turned = released and brier > 1.003 * min(score for score, *_ in path)
        if turned or _brier(regression.scores, targets, regression.shares).max() < 1e-4:
            break  # in the second case the rest would only grow surer
    least = min(score for score, *_ in path)  # accuracy settles a near tie
    return max((step[1:] for step in path if step[0] <= 1.001 * least), key=lambda step: step[2])


def _brier(scores: torch.Tensor, targets: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    return _total(shares * (scores.softmax(1) - targets) ** 2)


def _held_out(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stratified folds, as a mask of shape (folds, 1, samples)."""
    order = np.lexsort([rng.random(len(labels)), labels])
    fold = np.argsort(order) % FOLDS
    return fold == np.arange(min(FOLDS, -(-FOLDS * HELD_OUT // len(labels))))[:, None, None]
