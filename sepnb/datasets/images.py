"""A labelled image data set, split for training and testing."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Images"]

Split = tuple[NDArray[Any], NDArray[np.int64]]


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """Images of shape (N, channels, height, width), and labels that index `classes`.

    `train` and `test` are each a pair ``(X, y)``. The study's own images are bytes. A reader's
    samples are floats, and may have any shape.
    """

    train: Split
    test: Split
    classes: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the training images and labels, then the test images and labels."""
        sha = hashlib.sha256()
        for images, labels in (self.train, self.test):
            sha.update(np.ascontiguousarray(images).data)
            sha.update(labels.astype("u1" if len(self.classes) <= 256 else "<i8").data)
        return sha.hexdigest()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return self.train[0].shape[1:]

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.shape))
        return (
            f"Images({len(self.train[1]):,} training and {len(self.test[1]):,} test images "
            f"of {shape}, {len(self.classes)} classes)"
        )
