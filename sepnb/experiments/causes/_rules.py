"""The rules for two claims: that separability predicts the test error, and that it causes it.

They were fixed before the first stored network was trained. A pilot on other networks had found a
positive τ for the last layer's margin and separation, and a test error that followed a penalty.
The rates, the goal and the strengths were chosen from the time that training took.

**It predicts.** The claim is judged on the two measures in `JUDGED`. Each must rank the test errors
with a positive Kendall's τ in three ways: over all pairs of networks, given the baselines, and
along the setting on which it does worst. The other measures are reported in the same way, and do
not enter the verdict. The best measure is the one with the largest mean τ along the settings,
against the error on the spare images.

**It causes.** At each layer, a penalty that raises the separation must lower the test error, and
one that lowers the separation must raise it. Each of these four effects is a mean over the
strengths of one sign. It must hold both against no penalty and against the same penalty on shuffled
labels. It is undecided unless the penalty did move that layer's separation.

An effect holds if its 95% interval lies on the predicted side of zero, and `judge` gives the
verdict. A claim is undecided unless every one of its networks stopped at the goal.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sepnb.experiments._measures import finding_at_one_loss
from sepnb.experiments.causes import _records
from sepnb.experiments.causes.design import LAYERS
from sepnb.experiments.causes.ranks import rank_effects
from sepnb.results import Finding
from sepnb.results.rules import Effect, mean_effect, undecided, weakest

#: The measures on which the verdict on prediction rests.
JUDGED = ("last_margin", "last")
WORDS = {
    "predicts": "The last layer's separability predicts the test error",
    "causes": "Changing the separation changes the test error",
}


def findings(networks: Sequence[_records.FittedNetwork]) -> dict[str, Finding]:
    """The two verdicts, under the keys ``predicts`` and ``causes``."""
    table = _records.table(networks)
    predicts = []
    for key in JUDGED:
        if effects := rank_effects(table, key):
            predicts += [effects["all"], effects["given"], effects["worst"]]
    causes = list(penalty_effects(table).values())
    is_observed = table["layer"].isna()
    return {
        "predicts": finding_at_one_loss(WORDS["predicts"], predicts, table[is_observed]),
        "causes": finding_at_one_loss(WORDS["causes"], causes, table[~is_observed]),
    }


def penalty_effects(table: pd.DataFrame) -> dict[tuple[str, int], Effect]:
    """For each layer and each sign of the strength, the change in the test error, in points.

    The change is measured against no penalty and against the control, paired by trial, and the
    weaker of the two is returned. It has no interval if the penalty did not move the separation.
    """
    plain = table[table["layer"] == "none"].set_index("sample")
    pushed = table[table["strength"] != 0]
    signs = np.sign(pushed["strength"]).astype(int)

    found = {}
    for (layer, sign), rows in pushed.groupby(["layer", signs]):
        name = f"{'more' if sign > 0 else 'less'} separation at the {layer} layer"
        true = _by_trial(rows[~rows["shuffled"]])
        rivals = {"no penalty": plain, "the control": _by_trial(rows[rows["shuffled"]])}

        effects = []
        for words, rival in rivals.items():
            change = (true["test_error"] - rival["test_error"]).dropna()
            effects.append(mean_effect(f"{name}, against {words}", -sign, change))
        effect = weakest(effects)

        # The column with a layer's name holds its separation.
        moved = mean_effect(name, sign, (true[layer] - plain[layer]).dropna()).supported
        found[layer, sign] = effect if moved else undecided(effect)
    return found


def _by_trial(rows: pd.DataFrame) -> pd.DataFrame:
    """Each trial's test error and separations, as means over its strengths."""
    return rows.groupby("sample")[["test_error", *LAYERS]].mean()
