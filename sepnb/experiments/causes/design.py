"""Which networks the study trains. It holds two experiments.

The *observed* networks cross the `SETTINGS`, and show whether a measure predicts the test error.
The *intervention* pushes the separation with a penalty, and shows whether that changes the error.
A plan's `layer` tells them apart: it is None in an observed network alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

#: The two values of each setting. The observed networks have every combination of them.
SETTINGS: dict[str, tuple[Any, Any]] = {
    "depth": (3, 5),
    "width": (16, 24),
    "pool": ("max", "average"),
    "optimiser": ("sgd", "adam"),
    "decay": (False, True),
    "shift": (False, True),
}
#: The layers that a penalty can push.
LAYERS = {"middle": "pool2", "last": "pool3"}
LEAST_SIDE = 8


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One network.

    Attributes
    ----------
    seed, sample
        The seed of its weights and batches, and the number of its set of training images. The sets
        share no image, and each trial of the intervention has its own.
    depth, width, pool, optimiser, decay, shift
        Its `SETTINGS`: the convolutions, the channels of the first, the kind of pool and of
        optimiser, and whether the weights decay and every other batch is shifted.
    layer, strength, shuffled
        Its penalty. A positive strength separates the classes at one of `LAYERS`, and a negative
        one mixes them. With `shuffled`, the penalty alone sees shuffled labels. The layer is
        ``"none"`` in the intervention's networks without a penalty, and None in the observed ones.
    """

    seed: int
    sample: int = 0
    depth: Literal[3, 5] = 3
    width: int = 16
    pool: Literal["max", "average"] = "max"
    optimiser: Literal["sgd", "adam"] = "sgd"
    decay: bool = False
    shift: bool = False
    layer: Literal["none", "middle", "last"] | None = None
    strength: float = 0.0
    shuffled: bool = False

    @property
    def name(self) -> str:
        if self.layer is None:
            return f"observed-{self.seed:03d}"
        ending = "-shuffled" if self.shuffled else ""
        return f"pushed-{self.sample}-{self.layer}{self.strength:+g}{ending}"


@dataclass(frozen=True, kw_only=True)
class Design:
    """The whole study. The defaults are the book's.

    Attributes
    ----------
    n_train, loss, most_epochs
        Each network trains on so many images until their cross-entropy falls to `loss`, or until
        its epochs run out.
    side
        Larger images are averaged down to so many pixels a side.
    varied
        The `SETTINGS` to cross, with two seeds for each combination. The others keep their first
        values. Ranking the networks needs two settings or more.
    strengths, trials
        The penalty has each strength at each layer, on true and on shuffled labels. A trial does
        all that, and trains one network with no penalty, from one seed and one set of images.
    """

    n_train: int = 4000
    loss: float = 0.2
    most_epochs: int = 80
    side: int = 16
    varied: tuple[str, ...] = tuple(SETTINGS)
    strengths: tuple[float, ...] = (-2.0, -1.0, 1.0, 2.0)
    trials: int = 5

    def __post_init__(self) -> None:
        if unknown := set(self.varied) - SETTINGS.keys():
            raise ValueError(f"{min(unknown)!r} is not a setting: {', '.join(SETTINGS)}")
        if not (self.n_train > 0 and self.loss > 0 and self.most_epochs > 0):
            raise ValueError("n_train, loss and most_epochs must be positive")
        if self.side < LEAST_SIDE:
            raise ValueError(f"side must be at least {LEAST_SIDE}, for the three pools")

    def __iter__(self) -> Iterator[Plan]:
        yield from self._pushed()
        yield from self._observed()

    def _pushed(self) -> Iterator[Plan]:
        """The intervention. The networks of a trial share their seed and their images."""
        layers: tuple[Literal["middle", "last"], ...] = ("middle", "last")
        for trial in range(self.trials):
            plain = Plan(seed=1000 + trial, sample=trial, layer="none")
            yield plain
            for layer, strength, shuffled in product(layers, self.strengths, (False, True)):
                yield replace(plain, layer=layer, strength=strength, shuffled=shuffled)

    def _observed(self) -> Iterator[Plan]:
        """The grid. A network's seed is its place in a list that holds the whole grid twice."""
        combinations = 2 * list(product(*SETTINGS.values()))
        fixed = [key for key in SETTINGS if key not in self.varied]
        for seed, values in enumerate(combinations):
            chosen = dict(zip(SETTINGS, values, strict=True))
            if all(chosen[key] == SETTINGS[key][0] for key in fixed):
                yield Plan(seed=seed, **chosen)
