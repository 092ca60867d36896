"""The geometry of a layer, from the inner products of its features on a sample of test images."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import nn

from sepnb.probing.taps import Taps
from sepnb.results.records import LayerGeometry

#: The test images of each class that are used, and the fewest that will do.
PER_CLASS, LEAST_PER_CLASS = 100, 30
MAX_CLASSES = 20
SHOTS = (10, 50)
DRAWS = 40
QUANTILES = (0.05, 0.5, 0.95)


@torch.no_grad()
def measure_geometry(
    network: nn.Module,
    layers: Sequence[str],
    images: torch.Tensor,
    labels: torch.Tensor,
    *,
    seed: int,
) -> list[LayerGeometry]:
    """Distortion and Hebb statistics for each layer, on equally many images of each class.

    The result is empty if there are too many classes, or too few images of one.
    """
    rng = np.random.default_rng(seed)
    y = labels.cpu().numpy()
    sizes = np.unique(y, return_counts=True)[1]
    if not 2 <= len(sizes) <= MAX_CLASSES or sizes.min() < LEAST_PER_CLASS:
        return []
    size = min(PER_CLASS, sizes.min())
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(y == label), size, replace=False) for label in np.unique(y)]
    )
    grams = gram_matrices(Taps(network, {0: images[:1]}, layers, max_features=2**31), images[rows])
    return [
        {
            "from_input": distortion(gram, grams[0]),
            "from_previous": distortion(gram, previous),
            "pairs": class_pairs(gram, y[rows], rng),
        }
        for gram, previous in zip(grams, [grams[0], *grams], strict=False)
    ]


def gram_matrices(taps: Taps, images: torch.Tensor, batch_size: int = 128) -> list[np.ndarray]:
    """For each layer, the inner products of the centred features of `images`."""
    parts: list[list[torch.Tensor]] = [[] for _ in taps.layers]
    for batch in images.split(batch_size):
        taps.read({0: batch.clone()}, lambda i, x: parts[i].append(x.clone()))
    grams = []
    while parts:
        x = torch.cat(parts.pop(0))
        x -= x.mean(0)
        grams.append((x @ x.T).cpu().double().numpy())
    return grams


def distortion(gram: np.ndarray, reference: np.ndarray) -> list[float]:
    """The `QUANTILES` of the ratios of pairwise distances, each to the same in `reference`."""
    after, before = _distances(gram), _distances(reference)
    ratios = after[before > 0] / before[before > 0]
    return [_short(value) for value in np.quantile(ratios, QUANTILES)]


def _distances(gram: np.ndarray) -> np.ndarray:
    i, j = np.triu_indices(len(gram), 1)
    return np.sqrt(np.maximum(gram[i, i] + gram[j, j] - 2 * gram[i, j], 0))


def class_pairs(
    gram: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> dict[str, list[float]]:
    """`pair_statistics` for each pair of classes, in the order of `itertools.combinations`."""
    pairs = []
    for a, b in combinations(np.unique(labels), 2):
        rows = np.flatnonzero((labels == a) | (labels == b))
        signs = np.where(labels[rows] == a, 1.0, -1.0)
        pairs.append(pair_statistics(gram[np.ix_(rows, rows)], signs, rng))
    return {key: [pair[key] for pair in pairs] for key in pairs[0]}


def pair_statistics(gram: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """What the Hebb model needs to know of two equally large classes, and what the rule does.

    With Σ the covariance within the classes and 2μ the difference of their means:

    - ``signal`` is ‖μ‖² / tr Σ, so the isotropic model in p dimensions has Δ² = p · signal;
    - ``dimension`` is (tr Σ)² / tr Σ², the number of directions that the noise really fills;
    - ``along`` is the noise's variance along μ, over tr Σ;
    - ``error_m`` is the Hebb rule's error from m examples, with the origin midway between the
      means as the model assumes, on the points that were not drawn.

    The first three are corrected for the sample's size, which matters when p exceeds it.
    """
    count = len(y)
    free = count - 2
    gram = gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()
    scores = gram @ y / count  # each point's inner product with the estimate of μ
    spread = y @ scores / count
    projections = scores - spread * y  # the same for its deviation from its class's mean
    within = (gram - np.outer(y, scores) - np.outer(projections, y)) / free
    trace = max(np.trace(within), np.finfo(float).tiny)
    # Unbiased for tr Σ² under normality (Bai and Saranadasa, 1996).
    square = free**2 / ((free + 2) * (free - 1)) * (np.sum(within**2) - trace**2 / free)
    signal = max(spread - trace / count, 0.0)
    along = max(projections @ projections / free - square / count, 0.0)
    statistics = {
        "signal": signal / trace,
        "dimension": max(trace**2 / square, 1.0) if square > 0 else 1.0,
        "along": min(along / (signal * trace), 1.0) if signal > 0 else 0.0,
    }
    for shots in SHOTS:
        drawn = np.zeros((DRAWS, count), bool)
        for rows in (np.flatnonzero(y > 0), np.flatnonzero(y < 0)):
            drawn[:, rows] = rng.permuted(np.tile(np.arange(len(rows)), (DRAWS, 1)), axis=1) < (
                shots // 2
            )
        wrong = ((drawn * y) @ gram) * y <= 0
        statistics[f"error_{shots}"] = wrong[~drawn].mean()
    return {key: _short(value) for key, value in statistics.items()}


def _short(value: float) -> float:
    """Three significant digits: more than the sample supports, and short in a file."""
    return float(f"{value:.3g}")
