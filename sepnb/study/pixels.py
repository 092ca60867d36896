"""Is each pair of CIFAR-10's classes linearly separable in raw pixels?"""

import time
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sepnb.datasets.cifar import load_cifar10
from sepnb.datasets.images import Images
from sepnb.geometry import linear_separability
from sepnb.results.pairs import PixelPair, load_pixel_pairs, pair_path
from sepnb.results.storage import environment
from sepnb.study.runner import Work, run

__all__ = ["decide_pixel_pairs", "load_pixel_pairs", "verify_pixel_pair"]


def decide_pixel_pairs(cifar: Path | None, out: Path) -> None:
    """Decide every pair of classes of the training set, and write one file for each into `out`.

    Pairs that `out` already holds are kept, so an interrupted run resumes.

    Parameters
    ----------
    cifar
        Where CIFAR-10 is, as for `load_cifar10`.
    out
        The folder of results.
    """
    data = load_cifar10(cifar)
    keys = list(combinations(data.classes, 2))

    def finished(folder: Path) -> list[tuple[str, str]]:
        paths = {key: pair_path(folder, *key) for key in keys}
        return [
            key
            for key, path in paths.items()
            if path.exists() and PixelPair.load(path, data.digest)
        ]

    def decide(key: tuple[str, str], progress: bool) -> PixelPair:
        start = time.process_time()
        verdict = linear_separability(_pixels(data, key[0]), _pixels(data, key[1]))
        seconds = round(time.process_time() - start, 1)
        return PixelPair(*key, data.digest, seconds, environment(), verdict)

    work = Work(
        name="class pairs",
        unit="pair",
        identity=("pairs", data.digest),
        keys=keys,
        finished=finished,
        compute=decide,
        save=lambda pair, folder: pair.save(folder).stem,
    )
    run(work, Path(out))


def verify_pixel_pair(a: str, b: str, data: Images, *, folder: Path | None = None) -> bool:
    """Check the stored certificate of classes `a` and `b` against the images, without a solver.

    `data` is the result of `load_cifar10`.
    """
    if a == b or not {a, b} <= set(data.classes):
        raise ValueError(f"{a!r} and {b!r} must be two of the classes {', '.join(data.classes)}.")
    a, b = sorted((a, b), key=data.classes.index)
    path = pair_path(folder, a, b)
    if not path.exists():
        raise ValueError(f"{path} does not exist. Make it with `sepnb pairs`.")
    return PixelPair.load(path, data.digest).verdict.verify(_pixels(data, a), _pixels(data, b))


def _pixels(data: Images, name: str) -> NDArray[np.uint8]:
    images, labels = data.train
    return images.reshape(len(images), -1)[labels == data.classes.index(name)]
