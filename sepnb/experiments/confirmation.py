"""Do the early probes of `causes` still predict the test error, on new networks at full size?

On small images, early probes ranked the networks and the last layer's separation did not. No rule
had singled out the probes, so this study tests them. Its rules were fixed before its first network
was trained. The goal and the rate were chosen from the training loss and its time alone.

**Early probes predict.** The probes at the first rectifier and at the first pool must each have a
positive Kendall's τ with the test error, over all pairs of networks that are not twins.

**The last layer's separation does worse.** Its τ must be less than that of the first rectifier's
probe. A failure to find a positive τ would not do, since so few networks could easily miss one.

An effect holds if its 95% interval lies above zero, and `judge` gives the verdict. A claim is
undecided until the grid is complete, and unless every network stopped at the goal. The same probe
of the untrained networks is reported as a control, and enters no verdict.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from sepnb._drawing import COLOURS, MARKERS
from sepnb._files import Where
from sepnb.experiments import causes
from sepnb.experiments._measures import finding_at_one_loss
from sepnb.experiments.causes.ranks import advantage, has_whole_grid
from sepnb.plotting.figures import Entry, Figures
from sepnb.results import Finding
from sepnb.runs import RunOptions, load_records

__all__ = ["DESIGN", "FOLDER", "figures", "findings", "load", "run"]

#: Its folder in ``data/``.
FOLDER = "confirmation"
#: Two seeds of each depth, width and shift. The small grid trained on none of these images.
DESIGN = causes.Design(
    n_train=20_000, loss=0.5, side=32, varied=("depth", "width", "shift"), trials=0
)
EARLY = ("probe_relu1", "probe_pool1")
WORDS = {
    "early": "At full size, early probes predict the test error",
    "late": "At full size, the last layer's separation predicts worse than the first probe",
}


def run(
    out: Where, *, cifar: Where | None = None, **options: Unpack[RunOptions]
) -> list[causes.FittedNetwork]:
    """``causes.run`` with this study's `DESIGN`."""
    return causes.run(out, design=DESIGN, cifar=cifar, **options)


def load(folder: Where | None = None) -> list[causes.FittedNetwork]:
    """The networks in `folder`, for ``causes.table``. The default is the stored study."""
    return list(load_records(causes.FittedNetwork, folder, FOLDER).values())


def findings(networks: Sequence[causes.FittedNetwork]) -> dict[str, Finding]:
    """The two verdicts, under the keys ``early`` and ``late``."""
    table = causes.table(networks)
    early, late = [], []
    if has_whole_grid(table):
        early = [causes.rank_effects(table, key)["all"] for key in EARLY]
        late = [advantage(table, "probe_relu1", "last")]
    return {
        "early": finding_at_one_loss(WORDS["early"], early, table),
        "late": finding_at_one_loss(WORDS["late"], late, table),
    }


def figures(networks: Sequence[causes.FittedNetwork]) -> Figures:
    """The figure's name, and the function that draws it."""
    source = f"CIFAR-10 ({networks[0].n_train:,} whole training images); {len(networks)} networks"
    draw = partial(_networks_figure, causes.table(networks))
    entry = Entry("confirmation-networks", draw, f"{source}, two trials of each kind", [FOLDER])
    return {entry.name: entry}


def _networks_figure(table: pd.DataFrame) -> Figure:
    """Each network's test error, against its first probe and against its last separation."""
    figure, (early, late) = plt.subplots(1, 2, figsize=(7, 3.7), sharey=True)
    for (depth, shift), rows in table.groupby(["depth", "shift"]):
        k = causes.SETTINGS["depth"].index(depth)
        style: dict[str, Any] = {"color": COLOURS[k], "marker": MARKERS[k], "linestyle": ""}
        style["markerfacecolor"] = COLOURS[k] if shift else "white"
        style["label"] = f"{depth} convolutions, {'with' if shift else 'no'} shift"
        early.plot(100 * rows["probe_relu1"], rows["test_error"], **style)
        late.plot(rows["last"], rows["test_error"], **style)
    early.set(xlabel="error of the first probe (%)", ylabel="test error (%)")
    late.set(xlabel="last layer's separation")
    early.grid()
    late.grid()
    figure.legend(*late.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
