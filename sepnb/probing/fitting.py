"""Fit and score one probe for each layer, all from the same passes over the data."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch

from sepnb.probing.linear import Classifier, LinearProbes, Moments
from sepnb.probing.samples import Rows, in_batches
from sepnb.probing.taps import Consume

Read = Callable[[Rows, Consume], None]

MOMENT_SAMPLES = 2048
CURVATURE_BATCHES = 4
# The step falls linearly to zero, so 30% of the steps cover half of the distance. An average of
# the weights around there stands for a probe with half of the budget.
SNAPSHOTS = np.linspace(0.2, 0.4, 9)


def fit_probes(
    read: Read,
    names: Sequence[str],
    labels: torch.Tensor,
    *,
    steps: int,
    batch_size: int,
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> list[Classifier]:
    """`labels` holds class numbers, a row for each labelling. `tick` is called after each step."""
    count, device = labels.shape[1], labels.device
    size = min(batch_size, count)
    moments = [Moments() for _ in names]
    sample = rng.permutation(count)[:MOMENT_SAMPLES]
    for part in np.array_split(sample, -(-len(sample) // batch_size)):
        read(Rows.on(device, part), lambda i, x: moments[i].update(x))
    require_finite(names, [m.squares.isfinite().all() for m in moments])

    log_prior = (torch.bincount(labels[0]) / count).log()
    alike: dict[object, list[int]] = {}
    for i, m in enumerate(moments):
        alike.setdefault((len(m.origin), m.dtype), []).append(i)
    stacks = {
        LinearProbes([moments[i] for i in layers], log_prior, len(labels), size): layers
        for layers in alike.values()
    }
    place = {i: (stack, row) for stack, layers in stacks.items() for row, i in enumerate(layers)}

    def measure(i: int, x: torch.Tensor) -> None:
        stack, row = place[i]
        stack.measure_curvature(row, x)

    def differentiate(targets: torch.Tensor, i: int, x: torch.Tensor) -> None:
        stack, row = place[i]
        stack.gradient(row, x, targets)

    batches = _shuffled_batches(count, size, rng, device)
    for rows in islice(batches, CURVATURE_BATCHES):
        read(rows, measure)
    for stack in stacks:
        stack.start()

    snapshots = set((SNAPSHOTS * steps).astype(int).tolist())
    labels, classes = labels[:, None], torch.arange(len(log_prior), device=device)[:, None]
    for step, rows in enumerate(islice(batches, steps)):
        targets = (labels.index_select(2, rows.tensor) == classes).float()
        read(rows, partial(differentiate, targets))
        for stack in stacks:
            stack.step(1 - step / steps)
            if step in snapshots:
                stack.snapshot()
        tick()
    fitted = {stack: stack.classifiers() for stack in stacks}
    probes = [fitted[stack][row] for _, (stack, row) in sorted(place.items())]
    require_finite(names, [probe.weight.isfinite().all() for probe in probes])
    return probes


class Tally:
    """Counts each probe's right answers on the probes' device, so that no batch waits for it."""

    def __init__(self, probes: Sequence[Classifier], names: Sequence[str]) -> None:
        self._probes, self._names = probes, names
        device = probes[0].weight.device
        self._hits = torch.zeros((), dtype=torch.int64, device=device)
        self._finite = torch.ones(len(probes), dtype=torch.bool, device=device)

    def add(self, run: Callable[[Consume], None], labels: torch.Tensor) -> torch.Tensor:
        """Count one batch, and return its scores: (layers, labellings, classes, samples)."""
        found: dict[int, torch.Tensor] = {}
        run(lambda i, x: found.update({i: self._probes[i].scores(x).float()}))
        scores = torch.stack([found[i] for i in range(len(self._probes))])
        self._finite &= scores.isfinite().flatten(1).all(1)
        self._hits = self._hits + (scores.argmax(2) == labels).sum(2)
        return scores

    def hits(self) -> list[list[int]]:
        """The right answers so far, for each layer and labelling."""
        require_finite(self._names, self._finite.tolist())
        return self._hits.tolist()


def require_finite(names: Sequence[str], finite: Sequence[torch.Tensor | bool]) -> None:
    for name, holds in zip(names, finite, strict=True):
        if not holds:
            raise ValueError(f"layer {name!r} gives NaN or infinity")


def _shuffled_batches(
    count: int, size: int, rng: np.random.Generator, device: torch.device
) -> Iterator[Rows]:
    """Endless full batches, with each row once in each epoch."""
    rows = np.empty(0, int)
    while True:
        rows = np.concatenate([rows, rng.permutation(count)])
        whole = len(rows) - len(rows) % size
        yield from in_batches(rows[:whole], size, device)
        rows = rows[whole:]
