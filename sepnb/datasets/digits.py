"""A small image task that needs no download and that raw pixels cannot solve linearly."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sepnb.datasets.images import Images, Split

__all__ = ["shifted_digits"]


def shifted_digits(*, copies: int = 3, seed: int = 0) -> Images:
    """scikit-learn's 8×8 digits, each placed `copies` times at random on a 16×16 canvas.

    The digits are split before they are copied, so no test digit appears in training.

    Examples
    --------
    >>> shifted_digits()
    Images(3,771 training and 1,620 test images of 1×16×16, 10 classes)
    """
    if copies < 1:
        raise ValueError(f"copies must be at least 1, got {copies}")
    digits = load_digits()
    rng = np.random.default_rng(seed)

    def place(rows: np.ndarray) -> Split:
        rows = np.repeat(rows, copies)
        canvas = np.zeros((len(rows), 1, 16, 16), np.uint8)
        offsets = rng.integers(0, 9, (len(rows), 2))
        for image, row, (top, left) in zip(canvas, rows, offsets, strict=True):
            image[0, top : top + 8, left : left + 8] = np.round(digits.images[row] * 255 / 16)
        return canvas, digits.target[rows].astype(np.int64)

    train, test = train_test_split(
        np.arange(len(digits.target)), test_size=0.3, stratify=digits.target, random_state=seed
    )
    return Images(place(train), place(test), tuple("0123456789"))
