"""What a network and its training set say about its generalisation, before any test.

The first three functions check and apply a reader's own measures. The rest are the book's.
"""

import math
from collections.abc import Callable, Container, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from sepnb._files import Where
from sepnb._hardware import seeded
from sepnb._training import leads
from sepnb.probing import measure_layers
from sepnb.probing.studies import probe_quietly
from sepnb.runs import write_record
from sepnb.runs.tensors import BATCH, Tensors, outputs

#: The layers with cross-validated probes. The other measures of geometry take the last.
PROBED = ("relu1", "pool1", "pool2")
FOLDS = 4
#: The output margin is this quantile of the training images' margins.
QUANTILE = 0.1
#: The steps of each probe: so many passes over its images, but at least so many steps.
PROBE_EPOCHS, PROBE_STEPS = 3, 120
#: The least steps of a probe of the last layer. It can nearly separate the classes, which is slow.
LAST_PROBE_STEPS = 1000
#: A reader's measures by name. Each takes a network, its training images and their labels.
OwnMeasures = Mapping[str, Callable[[nn.Module, torch.Tensor, torch.Tensor], Any]]


def own_measures(measures: OwnMeasures | None, taken: Container[str]) -> OwnMeasures:
    """A reader's measures, checked. None may have a name that is `taken`."""
    for name, measure in (measures or {}).items():
        if not callable(measure) or name in taken:
            raise ValueError(f"measures[{name!r}] must be a function, under a name of its own")
    return dict(measures or {})


def apply_measures(
    own: OwnMeasures, network: nn.Module, x: torch.Tensor, y: torch.Tensor, seed: int, stem: str
) -> dict[str, float]:
    """A reader's measures. Each gets copies, which it may change."""
    values = {}
    for name, measure in own.items():
        with seeded(seed, [x.device]):
            value = measure(deepcopy(network), x.clone(), y.clone())
        if getattr(value, "shape", None) in ((), (1,)):  # a tensor or an array of one number
            value = value.item()
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{name!r} gave {value!r:.60} for {stem}, not a finite number")
        values[name] = float(value)
    return values


def forget(own: OwnMeasures, record: Any, out: Where) -> Any:
    """Take the reader's measures out of a record, so that no killed run leaves two versions."""
    kept = {name: value for name, value in record.measures.items() if name not in own}
    if kept != record.measures:
        record = replace(record, measures=kept)
        write_record(record, Path(out, f"{record.stem}.json"))
    return record


def predictors(
    network: nn.Sequential, images: torch.Tensor, labels: torch.Tensor, seed: int
) -> dict[str, float]:
    """Every measure of `generalisation`, for a network whose last step is its classifier."""
    return {
        **probe_errors(network, images, labels, seed),
        **pair_geometry(network[:-1], images, labels, seed),
        **baselines(network, images, labels),
    }


def pair_geometry(
    body: nn.Module, images: torch.Tensor, labels: torch.Tensor, seed: int
) -> dict[str, float]:
    """Means over the pairs of classes. An inseparable pair needs a dimension for each sample."""
    found = measure_layers(None, (outputs(body, images), labels), seed=seed, progress=False)
    samples_in_a_pair = 2 * found.per_class
    pairs = found.pairs.fillna({"critical_dimension": samples_in_a_pair})
    return pairs[["predicted_error", "margin", "critical_dimension"]].mean().to_dict()


def held_out(labels: torch.Tensor, turn: int) -> torch.Tensor:
    """True at the quarter of the images that a probe does not see in this turn."""
    return torch.arange(len(labels), device=labels.device) % FOLDS == turn


def probe_errors(
    network: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    seed: int,
    layers: tuple[str, ...] = PROBED,
    turns: int = FOLDS,
) -> dict[str, float]:
    """The error of the paper's probe at each layer, on a quarter held out in each of `turns`."""
    errors = []
    for turn in range(turns):
        held = held_out(labels, turn)
        train = images[~held], labels[~held]
        test = images[held], labels[held]
        epochs = _probe_epochs(len(train[1]))
        profile = probe_quietly(network, train, test, layers, seed, epochs=epochs, progress=False)
        _input, *rows = profile.layers
        errors.append([1 - row.test_accuracy for row in rows])

    means = np.mean(errors, axis=0)
    return {f"probe_{layer}": float(mean) for layer, mean in zip(layers, means, strict=True)}


def last_probe_error(train: Tensors, test: Tensors, seed: int) -> float:
    """The error on `test` of the paper's probe, given the features of the last layer."""
    epochs = _probe_epochs(len(train[1]), LAST_PROBE_STEPS)
    profile = probe_quietly(None, train, test, seed=seed, epochs=epochs, progress=False)
    return 1 - profile.layers[0].test_accuracy


def _probe_epochs(images: int, least_steps: int = PROBE_STEPS) -> float:
    """One budget for any width, so that the probes of narrow and wide networks can be compared."""
    batches = max(1, images / BATCH)
    steps = max(math.ceil(PROBE_EPOCHS * batches), least_steps)
    return (steps - 0.5) / batches  # the solver rounds its steps up


@torch.no_grad()
def baselines(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    """The parameters, the cross-entropy, the product of Frobenius norms, and two margins.

    An image's margin is the lead of its label's score over the best other score.
    """
    scores = outputs(network, images)
    margin = float(leads(scores, labels).quantile(QUANTILE))
    norm = math.prod(float(p.norm()) for p in network.parameters() if p.ndim > 1)
    return {
        "parameters": sum(p.numel() for p in network.parameters()),
        "loss": float(F.cross_entropy(scores, labels)),
        "norm": norm,
        "output_margin": margin,
        "normalised_margin": margin / norm,
    }
