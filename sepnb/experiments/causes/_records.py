"""What is stored of each network of the study, and the table of them all."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from sepnb._files import Where
from sepnb.experiments._measures import GEOMETRY, Measure, network_quantities
from sepnb.experiments.causes.design import Plan
from sepnb.runs import Quantities, Quantity, Record, Share, load_records

#: Its folder in ``data/``.
FOLDER = "causes"
#: The measures of separability, all taken from the training images.
MEASURES = {
    "last_margin": Measure("last layer's margin", -1),
    "last": Measure("last layer's separation", -1),
    "growth": Measure("growth of separation", -1),
    "shifted": Measure("error on shifted images", +1),
    "mixed": Measure("error on mixed images", +1),
    "input_margin": Measure("input margin, Euclidean", -1),
    "data_margin": Measure("input margin, data's metric", -1),
    # These networks have three pools, so their last layer is pool3.
    **{key.replace("pool2", "pool3"): measure for key, measure in GEOMETRY.items()},
}
ERRORS = ("train_error", "spare_error", "test_error", "probe_error")


@dataclass(frozen=True, kw_only=True)
class FittedNetwork(Record):
    """A network that was trained on true labels to a fixed loss, its measures and its errors.

    Attributes
    ----------
    plan, n_train, goal, most_epochs, side
        Its settings, seed and penalty, and the `Design`'s numbers. The goal is its ``loss``.
    stop
        The rule for stopping, even if the epochs ran out first: ``"at the goal"``.
        The networks of version 1 stopped anywhere ``"past the goal"``.
    epochs
        How long it took to get there.
    measures
        From the training images alone: the separation at the ``middle`` layer, and each key of
        `MEASURES` and of ``generalisation.BASELINES``, and your own. ``probe_untrained`` is the
        first rectifier's probe before any training. The intervention's networks lack the probes
        and the three measures of class pairs.
    train_error, spare_error, test_error
        Fractions. The spare images are one more set of training images, which no network saw.
    probe_error, test_separation
        At the last layer: the test error of the paper's probe, if the network is an observed one,
        and the test images' separation.
    data
        The name of the data set, or ``"own"``.
    data_digest, environment, seconds
        As in a `Trial`.
    """

    FORMAT, VERSION = "sepnb-causes", 2

    plan: Plan
    n_train: int
    goal: float
    most_epochs: int
    epochs: float
    measures: dict[str, float]
    train_error: Share
    spare_error: Share
    test_error: Share
    probe_error: Share | None
    test_separation: Share
    data_digest: str
    environment: dict[str, str]
    seconds: dict[str, float]
    data: str = "cifar10"
    side: int = 16
    stop: str = "past the goal"
    files: tuple[str, ...] = ()

    @property
    def stem(self) -> str:
        return self.plan.name

    @property
    def family(self) -> str:
        return repr(replace(self.plan, seed=0, sample=0))

    def conditions(self) -> dict[str, Any]:
        shared = ("n_train", "goal", "most_epochs", "side", "stop", "data_digest")
        return {key: getattr(self, key) for key in shared}

    def quantities(self) -> Quantities:
        found = network_quantities(self, points=0.5, percent=5)
        if self.probe_error is not None:
            found["probe_error", ""] = Quantity.share(self.probe_error)
        return found | {
            ("growth", ""): Quantity(self.measures["growth"], slack=0.01),  # it may be near zero
            ("epochs", ""): Quantity.size(self.epochs),
            ("spare_error", ""): Quantity.share(self.spare_error),
            ("test_separation", ""): Quantity.size(self.test_separation),
        }


def load(folder: Where | None = None) -> list[FittedNetwork]:
    """The networks in `folder`. The default is the stored study."""
    return list(load_records(FittedNetwork, folder, FOLDER).values())


def table(networks: Sequence[FittedNetwork]) -> pd.DataFrame:
    """A row for each network: its plan, goal, epochs and measures, and four errors.

    Those four are in per cent. A measure that is an error, such as a probe's, stays a fraction.
    """
    rows = []
    for network in networks:
        others = {key: vars(network)[key] for key in ("goal", "epochs", "test_separation", *ERRORS)}
        rows.append(asdict(network.plan) | network.measures | others)
    found = pd.DataFrame(rows)
    found[list(ERRORS)] = 100 * found[list(ERRORS)].astype(float)
    return found
