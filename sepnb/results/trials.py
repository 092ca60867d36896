"""One trial of the CNN experiment, and folders of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_origin

import pandas as pd

from sepnb.results.profile import Profile
from sepnb.results.storage import data_dir, read_json, reading, write_json

FORMAT, VERSION = "sepnb-trial", 1


@dataclass(frozen=True, repr=False)
class Trial:
    """One network, trained from one seed and probed at every layer.

    Attributes
    ----------
    protocol
        The fields of the `sepnb.study.Protocol` that it followed.
    depth, seed
        The number of convolutions, and the seed of everything random.
    data_digest
        The SHA-256 of the images.
    accuracy
        The network's own accuracy on the test set.
    profile
        The probes' results.
    geometry
        For each layer: the 5%, 50% and 95% quantiles of the ratios of distances to those at the
        input (``from_input``) and at the layer before (``from_previous``), and Hebb statistics
        for each pair of classes (``pairs``).
    environment
        The device, precision, processor and versions.
    seconds
        The time on the ``wall`` clock, and the processor time to ``train``, ``probe`` and
        ``measure``. On a GPU all four are wall times, with the wait for other trials on the card.
    """

    protocol: dict[str, Any]
    depth: int
    seed: int
    data_digest: str
    accuracy: float
    profile: Profile
    geometry: list[dict[str, Any]]
    environment: dict[str, str]
    seconds: dict[str, float]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the trial into `folder`, atomically, and return its path."""
        path = Path(folder) / f"cnn{self.depth}-seed{self.seed:02d}.json"
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        content["profile"] = self.profile._to_json()
        write_json(path, {"format": FORMAT, "version": VERSION, **content})
        return path

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trial":
        """Read one file. A corrupt or newer one raises a `ValueError` that names it."""
        content = read_json(Path(path), FORMAT, VERSION)
        with reading(Path(path)):
            for field in fields(cls):
                kind = dict if field.name == "profile" else get_origin(field.type) or field.type
                if not isinstance(content[field.name], kind):  # type: ignore[arg-type]
                    raise TypeError(f"{field.name} has the wrong type")
            return cls(**{**content, "profile": Profile._from_json(content["profile"])})

    def __repr__(self) -> str:
        return (
            f"Trial({self.protocol['name']!r}, depth={self.depth}, seed={self.seed}, "
            f"accuracy={self.accuracy:.4f})"
        )


def load_trials(folder: str | os.PathLike[str] | None = None) -> list[Trial]:
    """Every trial in `folder`, by depth and then seed. The default is the stored replication.

    Raises
    ------
    ValueError
        If there is none, a file is corrupt or too new, two files hold the same trial, or the
        trials differ in protocol or data. The message names the files.
    """
    folder = data_dir() / "paper" if folder is None else Path(folder)
    found: dict[tuple[int, int], tuple[Path, Trial]] = {}
    for path in trial_files(folder):
        trial = Trial.load(path)
        first_path, first = next(iter(found.values()), (path, trial))
        if change := difference(first, trial.protocol, trial.data_digest):
            raise ValueError(
                f"{first_path} and {path} follow different protocols ({change}). "
                "Keep each protocol in a folder of its own."
            )
        twin, _ = found.setdefault((trial.depth, trial.seed), (path, trial))
        if twin != path:
            raise ValueError(f"{twin} and {path} hold the same trial. Move one away.")
    if not found:
        raise ValueError(f"{folder} holds no trials. `sepnb run --out {folder}` makes some.")
    return [trial for _, (_, trial) in sorted(found.items())]


def load_controls(folder: str | os.PathLike[str] | None = None) -> dict[str, list[Trial]]:
    """The trials in each subfolder of `folder`. The default is the stored controls."""
    folder = data_dir() / "controls" if folder is None else Path(folder)
    return {sub.name: load_trials(sub) for sub in sorted(folder.glob("*/")) if trial_files(sub)}


def trial_files(folder: Path) -> list[Path]:
    """The JSON files in `folder`, without the hidden ones that file managers leave."""
    return sorted(folder.glob("[!.]*.json"))


def difference(trial: Trial, protocol: dict[str, Any], data_digest: str) -> str:
    """How `trial` departs from a protocol and its data, in words; empty if it does not."""
    old = {**trial.protocol, "data digest": trial.data_digest}
    new = {**protocol, "data digest": data_digest}
    changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    return "; ".join(f"{key}: {old.get(key)} against {new.get(key)}" for key in changed)


def layer_table(trials: Iterable[Trial]) -> pd.DataFrame:
    """A row for each layer of each trial, with accuracies in per cent and changes in points.

    The columns are depth, seed, position, layer, op, features, train, test, shuffled,
    train_change, test_change and late_gain. A change is from the layer before.
    """
    trials = list(trials)
    for trial in trials:
        if change := difference(trials[0], trial.protocol, trial.data_digest):
            raise ValueError(f"the trials follow different protocols ({change})")
    table = pd.DataFrame(
        {
            "depth": trial.depth,
            "seed": trial.seed,
            "position": position,
            "layer": row.layer,
            "op": row.layer.rstrip("0123456789"),
            "features": row.features,
            "train": row.train_accuracy,
            "test": row.test_accuracy,
            "shuffled": row.shuffled_accuracy,
            "late_gain": row.late_gain,
        }
        for trial in trials
        for position, row in enumerate(trial.profile.layers)
    )
    fractions = ["train", "test", "shuffled", "late_gain"]
    table[fractions] = 100 * table[fractions].astype(float)
    changes = table.groupby(["depth", "seed"])[["train", "test"]].diff()
    return table.join(changes.add_suffix("_change"))


def count_trials(trials: Sequence[Trial]) -> str:
    """Words for a caption, such as "one trial" or "14 or 15 trials", counted for each network."""
    counts = sorted(set(pd.Series([trial.depth for trial in trials]).value_counts()))
    return "one trial" if counts == [1] else f"{' or '.join(map(str, counts))} trials"
