"""The study's two figures: does separability predict the test error, and does it cause it?"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sepnb._drawing import COLOURS, MARKERS, plain
from sepnb.experiments.causes import _records
from sepnb.experiments.causes.design import LAYERS, SETTINGS
from sepnb.experiments.causes.ranks import KNOWN, has_whole_grid, rank_effects
from sepnb.plotting.figures import DATA_NAMES, Entry, Figures
from sepnb.results.rules import Effect, half_width

#: The rows of the figure of ranks, apart from a reader's own.
LEADING = ("last", "last_margin", "input_margin", "data_margin", "probe_relu1")
COMPARISONS = ("probe_untrained", "epochs", "probe_error")
TITLES = {"all": "all pairs", "given": "given baselines"}
COLUMNS = 4


def figures(networks: Sequence[_records.FittedNetwork]) -> Figures:
    """The figures that these networks allow: each one's name, and the function that draws it."""
    table = _records.table(networks)
    observed = table[table["layer"].isna()]
    pushed = table[table["layer"].notna()]
    first = networks[0]
    name = DATA_NAMES.get(first.data, first.data)
    data = f"{name} ({first.n_train:,} training images, at most {first.side} pixels a side)"

    entries = []
    if has_whole_grid(table):
        names = dict.fromkeys(key for network in networks for key in network.measures)
        own = [key for key in names if key not in KNOWN and key not in LAYERS]
        source = f"{data}; {len(observed)} networks, two trials of each kind"
        draw = partial(ranks_figure, observed, own)
        entries.append(Entry("causes-ranks", draw, source, [_records.FOLDER]))
    if pushed["strength"].any():
        source = f"{data}; {pushed['sample'].nunique()} trials, each on images of its own"
        draw = partial(penalty_figure, pushed)
        entries.append(Entry("causes-penalty", draw, source, [_records.FOLDER]))
    return {entry.name: entry for entry in entries}


def ranks_figure(observed: pd.DataFrame, own: Sequence[str] = ()) -> Figure:
    """A row for each leading measure, and a panel for each kind of τ. Comparisons are shaded."""
    measured = observed.dropna(axis="columns")
    keys = [key for key in (*own, *LEADING, *COMPARISONS) if key in measured]
    effects = {key: rank_effects(observed, key) for key in keys}
    scopes = [scope for scope in (*TITLES, *SETTINGS) if scope in effects["last"]]

    rows = math.ceil(len(scopes) / COLUMNS)
    size = (7, 0.5 + rows * (0.8 + 0.24 * len(keys)))
    figure, axes = plt.subplots(rows, COLUMNS, figsize=size, sharey=True, squeeze=False)
    for ax, scope in zip(axes.flat, scopes, strict=False):
        _draw_scope(ax, {key: effects[key][scope] for key in keys})
        ax.set_title(TITLES.get(scope, f"along {scope}"), fontsize="medium")
    for ax in axes.flat[len(scopes) :]:
        ax.remove()

    words = [plain(KNOWN[key].words if key in KNOWN else key) for key in keys]
    axes[0, 0].set_yticks(range(len(keys)), words)
    return figure


def _draw_scope(ax: Axes, effects: dict[str, Effect]) -> None:
    keys = list(effects)
    comparisons = [key for key in keys if key in COMPARISONS]
    measures = [key for key in keys if key not in COMPARISONS]
    for label, shown, k in (("measures", measures, 0), ("comparisons", comparisons, 2)):
        mean, high = np.transpose([(effects[key].mean, effects[key].high) for key in shown])
        rows = [keys.index(key) for key in shown]
        style: dict[str, Any] = {"fmt": MARKERS[k], "color": COLOURS[k], "capsize": 0}
        ax.errorbar(mean, rows, xerr=high - mean, label=label, gid="95% interval", **style)

    ax.axhspan(len(measures) - 0.5, len(keys) - 0.5, color="#efefef", zorder=0)
    ax.axvline(0, color="black", lw=0.8)
    ax.set(xlabel="Kendall's τ", xlim=(-1.1, 1.1), ylim=(len(keys) - 0.5, -0.5))
    ax.set_xticks([-1, -0.5, 0, 0.5, 1], ["−1", "", "0", "", "1"])
    ax.grid(axis="x")


def penalty_figure(pushed: pd.DataFrame) -> Figure:
    """Against the strength: the pushed layer's separation, and the change in the test error."""
    unpushed = pushed[pushed["layer"] == "none"]
    own_trials_error = pushed["sample"].map(unpushed.set_index("sample")["test_error"])
    pushed = pushed.assign(change=pushed["test_error"] - own_trials_error)

    figure, axes = plt.subplots(2, 2, figsize=(7, 5), sharex=True, sharey="row")
    for (top, bottom), layer in zip(axes.T, LAYERS, strict=True):
        for shuffled in (False, True):
            arm = (pushed["layer"] == layer) & (pushed["shuffled"] == shuffled)
            rows = pushed[arm | (pushed["layer"] == "none")]
            _draw_arm(top, rows, layer, shuffled)
            _draw_arm(bottom, rows, "change", shuffled)
        top.set_title(f"{layer} layer")
        bottom.axhline(0, color="black", lw=0.8)
        bottom.set_xlabel("strength of the penalty")
    axes[0, 0].set(ylabel="separation", ylim=(0, None))
    axes[1, 0].set_ylabel("change in test\nerror (points)")
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _draw_arm(ax: Axes, rows: pd.DataFrame, column: str, shuffled: bool) -> None:
    found = rows.groupby("strength")[column].agg(["mean", half_width])
    k = int(shuffled)
    ax.errorbar(
        found.index,
        found["mean"],
        found["half_width"],
        fmt=MARKERS[k] + "-",
        color=COLOURS[k],
        label=f"penalty on {'shuffled' if shuffled else 'true'} labels",
        gid="95% interval",
        elinewidth=1.2 + 2 * k,  # the control's bars are wider and behind, so that both show
        zorder=3 - k,
    )
    ax.grid(True)
