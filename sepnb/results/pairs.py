"""The stored verdict on one pair of CIFAR-10's classes in raw pixels, and folders of them."""

import base64
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sepnb._validation import Floats
from sepnb.geometry import LinearVerdict
from sepnb.results.records import Machine
from sepnb.results.storage import data_dir, read_json, reading, record_files, write_json

FORMAT, VERSION = "sepnb pixel pair", 1
_COLUMNS = ["a", "b", "separable", "exact", "margin", "support", "seconds", "processor"]
#: As decimal text, these parts of a certificate would take twice the space.
_PACKED = ("w", "weights_a", "weights_b")


@dataclass(frozen=True)
class PixelPair:
    """Two classes, the digest of the images, the processor's time, and the certified verdict."""

    a: str
    b: str
    digest: str
    seconds: float
    environment: Machine
    verdict: LinearVerdict

    def save(self, folder: Path) -> Path:
        packed = {name: _pack(getattr(self.verdict, name)) for name in _PACKED}
        content = vars(self) | {"verdict": self.verdict.to_dict() | packed}
        path = pair_path(folder, self.a, self.b)
        write_json(path, {"format": FORMAT, "version": VERSION, **content})
        return path

    @classmethod
    def load(cls, path: Path, digest: str | None = None) -> "PixelPair":
        """Read one file. With `digest`, it must have been made from those images."""
        content = read_json(path, FORMAT, VERSION)
        with reading(path, zlib.error):
            stored = content.pop("verdict")
            arrays: dict[str, Any] = {name: _unpack(stored[name]) for name in _PACKED}
            verdict = replace(LinearVerdict.from_dict(stored | dict.fromkeys(arrays)), **arrays)
            pair = cls(**content, verdict=verdict)
        if digest not in (None, pair.digest):
            raise ValueError(f"{path} was computed from other images. Move it away.")
        return pair


def pair_path(folder: Path | None, a: str, b: str) -> Path:
    return _folder(folder) / f"{a}-{b}.json"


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
    for path in record_files(folder):
        pair = PixelPair.load(path)
        verdict = pair.verdict
        with reading(path):
            weights = [w for w in (verdict.weights_a, verdict.weights_b) if w is not None]
            rows.append(
                [pair.a, pair.b, verdict.separable, verdict.exact, verdict.margin]
                + [sum(map(np.count_nonzero, weights)), pair.seconds, pair.environment["processor"]]
            )
    if not rows:
        raise ValueError(f"{folder} holds no pair verdicts. Make them with `sepnb pairs`.")
    return pd.DataFrame(rows, columns=_COLUMNS)


def _folder(folder: Path | None) -> Path:
    return data_dir() / "pixel-pairs" if folder is None else Path(folder)


def _pack(values: Floats | None) -> str | None:
    """Little-endian float64, compressed with zlib, in Base64."""
    if values is None:
        return None
    return base64.b64encode(zlib.compress(values.astype("<f8").tobytes())).decode()


def _unpack(text: str | None) -> Floats | None:
    return None if text is None else np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8")
