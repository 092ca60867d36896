"""Progress bars, which appear only on a terminal and only once the work has proved long."""

from collections.abc import Iterable
from functools import partial

from tqdm import tqdm

progress = partial(tqdm, delay=1, disable=None, leave=False)


def steps(most: int, doing: str) -> Iterable[int]:
    """Count the steps of a method that should stop well before `most`."""
    return progress(range(most), desc=doing, total=float("inf"), unit=" steps")
