"""What the studies of generalisation share.

That is the names of their measures, how far a re-run may move each one, and the check that the
networks in a verdict have the same training loss.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from sepnb.results import Finding
from sepnb.results.rules import Effect, judge
from sepnb.runs import Quantities, Quantity

#: Networks fit equally well if each one's loss is within this share of the goal. Training aims
#: closer, so only one that ran out of epochs or stopped by an earlier rule is further off.
NEAR = 0.05


class Measure(NamedTuple):
    """A measure in words. `sign` is +1 if a larger value should generalise worse, and else −1."""

    words: str
    sign: int


#: The measures of separability, all taken on the training images with the labels as trained.
GEOMETRY = {
    "probe_relu1": Measure("probe, first rectifier", +1),
    "probe_pool1": Measure("probe, first pool", +1),
    "probe_pool2": Measure("probe, last layer", +1),
    "predicted_error": Measure("predicted few-shot error", +1),
    "margin": Measure("margin of class pairs", -1),
    "critical_dimension": Measure("critical dimension", +1),
}


#: The measures that those of `GEOMETRY` must beat.
BASELINES = {
    "parameters": Measure("parameters", +1),
    "loss": Measure("training loss", +1),
    "norm": Measure("product of norms", +1),
    "output_margin": Measure("output margin", -1),
    "normalised_margin": Measure("output margin over norms", -1),
}


def network_quantities(network: Any, points: float, percent: float) -> Quantities:
    """A trained network's errors, which may move by `points`, and its sizes, by `percent`."""
    found = {
        ("train", ""): Quantity.share(1 - network.train_error, points),
        ("test", ""): Quantity.share(1 - network.test_error, points),
    }
    for key, value in network.measures.items():
        if key.startswith("probe_") or key in ("predicted_error", "shifted", "mixed"):
            found[key, ""] = Quantity.share(value, points)
        else:
            found[key, ""] = Quantity.size(value, percent)

    # The output margin passes through zero, so its slack cannot be a share of it alone.
    margin, norm = network.measures["output_margin"], network.measures["norm"]
    least_size = 0.5
    slack = (abs(margin) + least_size) * percent / 100
    return found | {
        ("output_margin", ""): Quantity(margin, slack),
        ("normalised_margin", ""): Quantity(network.measures["normalised_margin"], slack / norm),
        ("parameters", ""): Quantity.exact(network.measures["parameters"]),
    }


def finding_at_one_loss(claim: str, effects: Sequence[Effect], networks: pd.DataFrame) -> Finding:
    """The verdict on `effects`. It is undecided unless each network's ``loss`` is its ``goal``."""
    at_the_goal = (networks["loss"] / networks["goal"] - 1).abs() <= NEAR
    if not at_the_goal.all():
        evidence = f"{(~at_the_goal).sum()} of {len(networks)} networks did not stop at the goal"
        return Finding(claim, "undecided", evidence, tuple(effects))
    held = sum(effect.supported for effect in effects)
    return Finding(claim, judge(effects), f"{held} of {len(effects)} effects hold", tuple(effects))
