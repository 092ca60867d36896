"""The data sets that the study can use, a reader's own included."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sepnb.datasets.cifar import load_cifar10
from sepnb.datasets.digits import shifted_digits
from sepnb.datasets.images import Images

#: A protocol's ``data``, when the reader gives the arrays.
OWN = "own"


@dataclass(frozen=True)
class DataSet:
    """`load` takes the path that ``cifar`` gives, or None. With `mirror`, training flips images."""

    load: Callable[[str | None], Images]
    mirror: bool = False

    def images(self, path: str | None) -> Images:
        """What `load` returns. The last result is kept."""
        return _remembered(self.load, path)


@lru_cache(maxsize=1)
def _remembered(load: Callable[[str | None], Images], path: str | None) -> Images:
    return load(path)


#: The data sets that a protocol's ``data`` can name.
DATASETS = {
    "cifar10": DataSet(load_cifar10, mirror=True),
    "digits": DataSet(lambda _: shifted_digits()),
}


def own_images(data: Any) -> Images:
    """Check a reader's ``((X, y), (X, y))``, and number its classes in sorted order."""
    try:
        (train_x, train_y), (test_x, test_y) = data
    except (TypeError, ValueError):
        raise ValueError("data must be (train, test), and each of those (X, y)") from None
    splits = {
        "train": _checked(train_x, train_y, "train"),
        "test": _checked(test_x, test_y, "test"),
    }
    shapes = [x.shape[1:] for x, _ in splits.values()]
    if shapes[0] != shapes[1]:
        raise ValueError(f"a sample has shape {shapes[0]} in train, but {shapes[1]} in test")
    classes = pd.Index(pd.factorize(splits["train"][1], sort=True)[1])
    if len(classes) < 2:
        raise ValueError(f"train has one class only, {classes.tolist()[0]!r}")
    if unseen := set(splits["test"][1].tolist()) - set(classes):
        raise ValueError(f"the test label {min(unseen, key=str)!r} does not occur in train")
    train, test = ((x, classes.get_indexer(y).astype(np.int64)) for x, y in splits.values())
    return Images(train, test, tuple(map(str, classes)))


def _checked(x: Any, y: Any, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    x, y = (np.asarray(v.detach().cpu() if hasattr(v, "detach") else v) for v in (x, y))
    try:
        x = x.astype(float if x.dtype == object else np.result_type(x, np.float32), order="C")
    except (TypeError, ValueError):
        raise ValueError(f"the inputs in {name} must be numbers") from None
    if x.dtype.kind != "f" or not np.isfinite(x).all():
        raise ValueError(f"the inputs in {name} must be finite real numbers")
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim < 2 or not x.size or y.shape != x.shape[:1]:
        raise ValueError(
            f"{name} has inputs of shape {x.shape} and labels of shape {y.shape}; give a row of "
            "inputs and one label for each sample"
        )
    if pd.isna(y).any() or y.dtype.kind == "f" and (y != y.round()).any():
        raise ValueError(f"some labels in {name} are missing, or are fractions")
    return x, y


def scaling(data: Images) -> tuple[Any, Any]:
    """The centre and the unit that a network's inputs are measured in, from the training set.

    For bytes the centre is a whole number and the unit a power of two, so that bfloat16 holds each
    pixel exactly. Other numbers are standardised along the second axis, the channels.
    """
    x = data.train[0]
    if x.dtype == np.uint8:
        return round(x.mean()), 64
    over: dict[str, Any] = {"axis": (0, *range(2, x.ndim)), "keepdims": True}
    centre, spread = x.mean(dtype=float, **over), x.std(dtype=float, **over)
    return centre, np.where(np.ptp(x, **over) > 0, spread, 1)
