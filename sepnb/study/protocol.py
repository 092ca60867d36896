"""Every choice that a trial depends on, other than its depth and seed."""

from dataclasses import asdict, dataclass, replace
from typing import Any

#: The convolutions in each block, for each depth. A 2×2 pool follows every block.
BLOCKS = {4: (2, 2), 6: (2, 2, 2), 9: (3, 3, 3)}
DEPTHS = tuple(BLOCKS)
MAX_WIDTH = 512
MAX_TRIALS = 10_000


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The data, the networks, their training and their probes.

    Attributes
    ----------
    name
        A label for figures and progress bars.
    data
        ``"cifar10"`` or ``"digits"``. Only CIFAR-10 is mirrored in training.
    n_train
        Use this many training images, the same ones in every trial. None means all.
    width
        The channels in the first block. They double in each later block.
    pool
        ``"max"`` or ``"average"``.
    epochs
        Passes of training. With 0 the network keeps its random weights.
    optimiser
        ``"muon"`` or ``"sgd"``.
    probe_epochs
        The budget of the probes, in passes over the training set.
    project
        Project every layer at random to this many features before probing it.
    shuffled
        Also fit probes to shuffled labels.

    Examples
    --------
    >>> from dataclasses import replace
    >>> replace(PROFILES["paper"], width=32).width
    32
    """

    name: str
    data: str = "cifar10"
    n_train: int | None = None
    width: int = 16
    pool: str = "max"
    epochs: int = 4
    optimiser: str = "muon"
    probe_epochs: float = 4
    project: int | None = None
    shuffled: bool = False

    def __post_init__(self) -> None:
        choices = {
            "data": ("cifar10", "digits"),
            "pool": ("max", "average"),
            "optimiser": ("muon", "sgd"),
        }
        for key, allowed in choices.items():
            if getattr(self, key) not in allowed:
                raise ValueError(f"{key} must be one of {allowed}, got {getattr(self, key)!r}")
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"width must be from 1 to {MAX_WIDTH}, got {self.width}")
        for key, least in {"epochs": 0, "n_train": 128, "project": 1}.items():
            if (value := getattr(self, key)) is not None and value < least:
                raise ValueError(f"{key} must be at least {least}, got {value}")
        if not self.probe_epochs > 0:
            raise ValueError(f"probe_epochs must be positive, got {self.probe_epochs}")

    def to_dict(self) -> dict[str, Any]:
        """The fields, as a trial stores them."""
        return asdict(self)


#: ``quick`` needs no download and runs in every build. ``paper`` uses all of CIFAR-10.
PROFILES = {
    "quick": Protocol(name="quick", data="digits", epochs=5, probe_epochs=6),
    "paper": Protocol(name="paper"),
}
DEFAULT_TRIALS = {"quick": 3, "paper": 15, "controls": 3}

_BASELINE = Protocol(name="baseline", n_train=20_000)
#: Each control changes one thing in the baseline. They run on the 4-layer network.
CONTROLS = {
    name: replace(_BASELINE, name=name, **change)
    for name, change in dict[str, dict[str, Any]](
        {
            "baseline": {"shuffled": True},
            "quarter-budget": {"probe_epochs": 1},
            "fourfold-budget": {"probe_epochs": 16, "shuffled": True},
            "projected": {"project": 512, "shuffled": True},
            "untrained": {"epochs": 0},
            "average-pool": {"pool": "average"},
            "sgd": {"optimiser": "sgd"},
        }
    ).items()
}
CONTROL_DEPTHS = (4,)
