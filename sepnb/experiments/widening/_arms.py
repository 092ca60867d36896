"""The ways in which a trial trains its network."""

from typing import NamedTuple

#: The margins, as `causes` measures them, and a few words for each.
MARGINS = {
    "input_margin": "Euclidean",
    "data_margin": "data's metric",
    "last_margin": "last layer",
}
TRIALS = 10
PLAIN = "plain"


class Arm(NamedTuple):
    """One way to train.

    Attributes
    ----------
    metric, distance
        Training also asks each example to be right after a move of this distance towards the
        boundary. The metric is a key of `MARGINS`, or ``"turned"`` for the data's metric in axes
        that are turned at random. With no metric, nothing moves.
    pace
        Scales the optimiser's rate.
    controls
        The arms that this one must beat, beside the plain one.
    """

    metric: str = ""
    distance: float = 0.0
    pace: float = 1.0
    controls: tuple[str, ...] = ()


#: The arms of each trial, by name. Two are controls: ``slow`` for the gain from training longer,
#: and ``turned`` for that from any uneven moves.
ARMS = {
    PLAIN: Arm(),
    "euclidean-0.2": Arm("input_margin", 0.2, controls=("slow",)),
    "euclidean-0.6": Arm("input_margin", 0.6, controls=("slow",)),
    "data-0.4": Arm("data_margin", 0.4, controls=("slow", "turned")),
    "data-1.0": Arm("data_margin", 1.0, controls=("slow", "turned")),
    "last-0.04": Arm("last_margin", 0.04, controls=("slow",)),
    "last-0.1": Arm("last_margin", 0.1, controls=("slow",)),
    "slow": Arm(pace=0.2),
    "turned": Arm("turned", 1.0),
}
