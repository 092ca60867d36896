"""How well a measure ranks the observed networks by test error: Kendall's τ, with intervals.

The networks form a grid, with two seeds for each combination of settings. Those two are *twins*.
Every array here keeps the grid's order, so that its rows 2k and 2k + 1 are twins.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from sepnb.experiments._measures import BASELINES, Measure
from sepnb.experiments.causes._records import MEASURES
from sepnb.experiments.causes.design import SETTINGS
from sepnb.results.rules import Effect, mean_effect, undecided, weakest

#: Two rivals of the early probes. They were added after the first study, and are in no rule.
RIVALS = {
    "probe_untrained": Measure("first probe, untrained", +1),
    "epochs": Measure("epochs to the goal", -1),
}
#: Two measures that use the test images, and so show how large τ could be.
CEILINGS = {
    "twin": Measure("twin's test error", +1),
    "probe_error": Measure("paper's held-out probe", +1),
}
KNOWN = MEASURES | RIVALS | BASELINES | CEILINGS


def rank_effects(
    table: pd.DataFrame,
    key: str,
    target: str = "test_error",
    *,
    given: Iterable[str] = tuple(BASELINES),
) -> dict[str, Effect]:
    """Kendall's τ between two columns of a `table`, among the networks of the observed grid.

    The column `key` is signed so that its theory predicts a positive τ. One of your own should be
    larger for a worse network.

    With ``key="twin"`` the measure is the `target` of the other seed.

    Returns
    -------
    dict
        Under each setting, τ for pairs that differ in it alone, and under ``worst`` the least sure
        of those. ``twins`` takes the pairs that differ only in their seeds, and ``all`` every other
        pair. ``given`` does so after subtracting, from the ranks of both columns, their
        least-squares fit by the ranks of the columns `given`. Those are the baselines unless you
        name others, such as `SETTINGS`. Each interval treats a combination of settings, with both
        its seeds, as one observation. ``given`` has none unless the networks far outnumber its
        columns. The result is empty unless the grid is complete, and varies two settings or more.
    """
    if not has_whole_grid(table):
        return {}
    rows, varied = _grid(table)

    # The measure x and the target y, with an axis for each setting and the last for the seed.
    shape = (2,) * (len(varied) + 1)
    measure = KNOWN.get(key, Measure(key, +1))
    y = rows[target].to_numpy(float).reshape(shape)
    twins_y = y[..., ::-1]
    x = twins_y if key == "twin" else measure.sign * rows[key].to_numpy(float).reshape(shape)

    found = {}
    for axis, setting in enumerate(varied):
        # Changing one setting compares either seed with either seed, which makes four pairs.
        agreement = np.sign(_changes(x, axis) * _changes(y, axis)).mean((-2, -1))
        name = f"{measure.words}, along {setting}"
        found[setting] = mean_effect(name, +1, pd.Series(agreement.ravel()))
    found["worst"] = weakest(found.values())
    agreement = np.sign(np.diff(x) * np.diff(y))
    found["twins"] = mean_effect(f"{measure.words}, twins", +1, pd.Series(agreement.ravel()))

    both = np.column_stack([x.ravel(), y.ravel()])
    found["all"] = _jackknife(f"{measure.words}, all pairs", _tau, both)
    found["given"] = _effect_given(measure.words, both, rows[list(given)])
    return found


def advantage(table: pd.DataFrame, better: str, worse: str) -> Effect:
    """By how much one measure's τ over all pairs exceeds another's, in a complete grid."""
    _require_whole_grid(table)
    rows, _ = _grid(table)
    signed = [KNOWN[key].sign * rows[key] for key in (better, worse)]
    columns = np.column_stack([*signed, rows["test_error"]])

    def difference(part: np.ndarray) -> float:
        return _tau(part[:, [0, 2]]) - _tau(part[:, [1, 2]])

    return _jackknife(f"{KNOWN[better].words}, less {KNOWN[worse].words}", difference, columns)


def best_measure(table: pd.DataFrame) -> str:
    """The key of `MEASURES` that best ranks the errors on the spare images, along the settings."""
    _require_whole_grid(table)

    def score(key: str) -> float:
        effects = rank_effects(table, key, "spare_error")
        return sum(effects[setting].mean for setting in SETTINGS if setting in effects)

    return max(MEASURES, key=score)


def has_whole_grid(table: pd.DataFrame) -> bool:
    """Whether two settings or more vary, and each of their combinations has its twins."""
    rows, varied = _grid(table)
    if len(varied) < 2:  # the jackknife would leave one pair of twins, with no other to compare
        return False
    seeds = rows.groupby(varied).size()
    return len(seeds) == 2 ** len(varied) and bool((seeds == 2).all())


def _require_whole_grid(table: pd.DataFrame) -> None:
    if not has_whole_grid(table):
        raise ValueError(
            "measures can be compared only in a complete grid: two seeds for each combination "
            "of two settings or more"
        )


def _grid(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The observed networks in order, and the settings that vary among them."""
    is_observed = table["layer"].isna()
    rows = table[is_observed].sort_values([*SETTINGS, "seed"])
    return rows, [setting for setting in SETTINGS if rows[setting].nunique() > 1]


def _changes(values: np.ndarray, axis: int) -> np.ndarray:
    """Each seed at a setting's first value, less each seed at its second: the last two axes."""
    first, second = values.take(0, axis), values.take(1, axis)
    return first[..., :, None] - second[..., None, :]


def _tau(columns: np.ndarray) -> float:
    """τ between the first two columns. A tie counts as zero.

    Twins are not compared, since the measure ``"twin"`` would always put them in the wrong order.
    """
    x, y = (np.sign(np.subtract.outer(v, v)) for v in columns.T[:2])
    combination = np.arange(len(columns)) // 2
    return float((x * y)[combination[:, None] != combination].mean())


def _effect_given(words: str, both: np.ndarray, given: pd.DataFrame) -> Effect:
    """τ between the columns of `both`, the measure and the target, with those `given` removed."""
    removed = "the baselines" if list(given) == list(BASELINES) else ", ".join(given)
    numbered = given.rank()  # the values of some settings are words
    columns = np.column_stack([both, numbered])
    effect = _jackknife(f"{words}, given {removed}", _tau_given, columns)

    # A fit with nearly as many terms as networks leaves no residuals, and an interval of no width.
    terms = 1 + len(given.columns)
    networks_in_a_fit = len(both) - 2
    return effect if networks_in_a_fit >= 2 * terms else undecided(effect)


def _tau_given(columns: np.ndarray) -> float:
    """τ between what the other columns leave unexplained of the ranks of the first two."""
    ranks = rankdata(columns, axis=0) / len(columns)
    both = ranks[:, :2]
    terms = np.column_stack([np.ones(len(ranks)), ranks[:, 2:]])
    residuals = both - terms @ np.linalg.lstsq(terms, both)[0]
    return _tau(residuals.round(9))  # floating-point noise must not break a tie


def _jackknife(name: str, statistic: Callable[[np.ndarray], float], rows: np.ndarray) -> Effect:
    """The statistic, with the interval that comes from leaving out each pair of twins in turn."""
    count = len(rows) // 2
    without = np.array([statistic(np.delete(rows, [2 * k, 2 * k + 1], 0)) for k in range(count)])
    # Tukey's pseudo-values, moved so that their mean is the statistic of the whole sample.
    values = statistic(rows) + (count - 1) * (without.mean() - without)
    return mean_effect(name, +1, pd.Series(values))
