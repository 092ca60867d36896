"""Is each pair of CIFAR-10's classes linearly separable in raw pixels?"""

import base64
import time
import zlib
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from sepnb._validation import Floats
from sepnb.datasets.cifar import load_cifar10
from sepnb.datasets.images import Images
from sepnb.geometry import LinearVerdict, linear_separability
from sepnb.results.storage import data_dir, environment, read_json, reading, write_json

__all__ = ["decide_pixel_pairs", "load_pixel_pairs", "verify_pixel_pair"]

_FORMAT, _VERSION = "sepnb pixel pair", 1
_COLUMNS = ["a", "b", "separable", "exact", "margin", "support", "seconds", "processor"]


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
    data, out = load_cifar10(cifar), Path(out)
    waiting = []
    for a, b in combinations(data.classes, 2):
        if _path(out, a, b).exists():
            read_pixel_pair(_path(out, a, b), data)
        else:
            waiting.append((a, b))
    out.mkdir(parents=True, exist_ok=True)
    for a, b in tqdm(waiting, desc="class pairs", unit="pair", disable=None):
        start = time.process_time()
        verdict = linear_separability(_pixels(data, a), _pixels(data, b))
        record = {"format": _FORMAT, "version": _VERSION, "a": a, "b": b, "digest": data.digest}
        record |= {"seconds": round(time.process_time() - start, 1), "environment": environment()}
        # As decimal text, the certificates would take twice the space.
        packed = {name: _pack(getattr(verdict, name)) for name in ("w", "weights_a", "weights_b")}
        write_json(_path(out, a, b), record | {"verdict": verdict.to_dict() | packed})


def load_pixel_pairs(folder: Path | None = None) -> pd.DataFrame:
    """Tabulate the stored verdicts; the default folder holds the ones that ship with the book.

    Returns
    -------
    DataFrame
        A row for each pair: the class names `a` and `b`; `separable` and `exact`; the `margin` of
        the stored hyperplane in grey levels (not the maximum); the `support`, or number of images
        in the common point; the CPU `seconds`; and the `processor`.

    Examples
    --------
    >>> pairs = load_pixel_pairs().set_index(["a", "b"])
    >>> bool(pairs.loc[("frog", "ship"), "separable"])
    True
    """
    folder = _folder(folder)
    rows = []
    for path in sorted(folder.glob("*.json")):
        record, verdict = read_pixel_pair(path)
        with reading(path):
            weights = [w for w in (verdict.weights_a, verdict.weights_b) if w is not None]
            rows.append(
                [record["a"], record["b"], verdict.separable, verdict.exact, verdict.margin]
                + [sum(map(np.count_nonzero, weights)), record["seconds"]]
                + [record["environment"]["processor"]]
            )
    if not rows:
        raise ValueError(f"{folder} holds no pair verdicts. Make them with `sepnb pairs`.")
    return pd.DataFrame(rows, columns=_COLUMNS)


def verify_pixel_pair(a: str, b: str, data: Images, *, folder: Path | None = None) -> bool:
    """Check the stored certificate of classes `a` and `b` against the images, without a solver.

    `data` is the result of `load_cifar10`.
    """
    if a == b or not {a, b} <= set(data.classes):
        raise ValueError(f"{a!r} and {b!r} must be two of the classes {', '.join(data.classes)}.")
    a, b = sorted((a, b), key=data.classes.index)
    path = _path(_folder(folder), a, b)
    if not path.exists():
        raise ValueError(f"{path} does not exist. Make it with `sepnb pairs`.")
    return read_pixel_pair(path, data)[1].verify(_pixels(data, a), _pixels(data, b))


def _folder(folder: Path | None) -> Path:
    return data_dir() / "pixel-pairs" if folder is None else Path(folder)


def _path(folder: Path, a: str, b: str) -> Path:
    return folder / f"{a}-{b}.json"


def _pixels(data: Images, name: str) -> NDArray[np.uint8]:
    images, labels = data.train
    return images.reshape(len(images), -1)[labels == data.classes.index(name)]


def _pack(values: Floats | None) -> str | None:
    """Little-endian float64, compressed with zlib, in Base64."""
    if values is None:
        return None
    return base64.b64encode(zlib.compress(values.astype("<f8").tobytes())).decode()


def _unpack(text: str | None) -> Floats | None:
    try:
        return (
            None if text is None else np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8")
        )
    except zlib.error as error:
        raise ValueError(error) from error


def read_pixel_pair(path: Path, data: Images | None = None) -> tuple[dict[str, Any], LinearVerdict]:
    """One file's fields and its verdict. With `data`, it must have been made from those images."""
    record = read_json(path, _FORMAT, _VERSION)
    with reading(path):
        stored, digest = record["verdict"], record["digest"]
        arrays: dict[str, Any] = {
            name: _unpack(stored[name]) for name in ("w", "weights_a", "weights_b")
        }
        verdict = replace(LinearVerdict.from_dict(stored | dict.fromkeys(arrays)), **arrays)
    if data is not None and digest != data.digest:
        raise ValueError(f"{path} was computed from other images. Move it away.")
    return record, verdict
