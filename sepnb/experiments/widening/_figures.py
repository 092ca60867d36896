"""The study's figure: how far each arm widened each margin, and what the test error did."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sepnb._drawing import COLOURS, MARKERS
from sepnb.experiments.widening import _records
from sepnb.experiments.widening._arms import ARMS, MARGINS, PLAIN
from sepnb.experiments.widening._rules import error_change, growth
from sepnb.plotting.figures import Entry, Figures
from sepnb.results.rules import Effect

ROWS = [name for name in ARMS if name != PLAIN]
GREY = "#666666"


def figures(networks: Sequence[_records.WidenedNetwork]) -> Figures:
    """The figure's name and the function that draws it, once every arm has a network."""
    if {network.arm for network in networks} != ARMS.keys():
        return {}
    trials = len({network.trial for network in networks})
    source = (
        f"CIFAR-10 at half size ({networks[0].n_train:,} training images); "
        f"{trials} trials, each on images of its own"
    )
    draw = partial(margins_figure, _records.table(networks))
    return {"widening-margins": Entry("widening-margins", draw, source, [_records.FOLDER])}


def margins_figure(table: pd.DataFrame) -> Figure:
    """A row for each arm. Three panels show the margins, and the last the test error."""
    widths = {"width_ratios": [1, 1, 1, 1.5]}
    figure, axes = plt.subplots(1, 4, figsize=(7, 3.9), sharey=True, gridspec_kw=widths)
    *margin_axes, error_ax = axes
    for ax, (margin, words) in zip(margin_axes, MARGINS.items(), strict=True):
        effects = {name: growth(table, name, margin) for name in ROWS}
        aimed = [name for name in ROWS if ARMS[name].metric == margin]
        others = [name for name in ROWS if name not in aimed]
        _draw(ax, effects, aimed, "widened on purpose", color=COLOURS[0], fmt=MARKERS[0])
        _draw(ax, effects, others, "side effect", color=GREY, fmt=MARKERS[0], mfc="white")
        ax.set(title=words, xticks=[0, 100])
        ax.sharex(margin_axes[0])
    margin_axes[1].set_xlabel("change in the margin (%)")

    effects = {name: error_change(table, name) for name in ROWS}
    _draw(error_ax, effects, ROWS, "test error", color=COLOURS[1], fmt=MARKERS[1])
    error_ax.set(title="test error", xlabel="change (points)", ylim=(len(ROWS) - 0.5, -0.5))
    error_ax.set_yticks(range(len(ROWS)), map(_words, ROWS))

    for ax in axes:
        for first in range(2, len(ROWS), 4):  # `ARMS` come in pairs: shade every other one
            ax.axhspan(first - 0.5, first + 1.5, color="#efefef", zorder=0)
        ax.axvline(0, color="black", lw=0.8)
        ax.grid(axis="x")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _draw(ax: Axes, effects: dict[str, Effect], names: list[str], label: str, **style: Any) -> None:
    mean, high = np.transpose([(effects[name].mean, effects[name].high) for name in names])
    rows = [ROWS.index(name) for name in names]
    ax.errorbar(mean, rows, xerr=high - mean, label=label, gid="95% interval", capsize=0, **style)


def _words(name: str) -> str:
    arm = ARMS[name]
    is_control = arm.metric not in MARGINS
    return f"control: {name}" if is_control else f"{MARGINS[arm.metric]}, {arm.distance:g}"
