from dataclasses import replace

import numpy as np
import pytest

from sepnb import hebb_risk_approx
from sepnb.results import geometry_table, pair_table


def with_geometry(trial, **pair):
    layer = {"from_input": [0.5, 1, 1.5], "from_previous": [2, 3, 4], "pairs": pair}
    return replace(trial, geometry=[layer] * len(trial.profile.layers))


def test_the_predictions_match_a_simulation_and_the_papers_formula(make_trials):
    rng, m, runs = np.random.default_rng(0), 10, 50_000
    variances, mu = np.r_[8.0, np.ones(39)], np.r_[2.0, np.zeros(39)]
    w = mu + rng.normal(size=(runs, 40)) * np.sqrt(variances / m)
    margins = np.sum(w * (mu + rng.normal(size=(runs, 40)) * np.sqrt(variances)), axis=1)
    trace = variances.sum()
    statistics = {
        "signal": 4 / trace,
        "along": 8 / trace,
        "dimension": trace**2 / sum(variances**2),
    }
    pair = {key: [value] for key, value in (statistics | {"error_10": 0.25}).items()}
    row = pair_table([with_geometry(make_trials()[0], **pair)]).iloc[0]
    # The model keeps the margin's first two moments, and takes it to be normal.
    normal = rng.normal(margins.mean(), margins.std(), 10**6)
    assert row["anisotropic"] == pytest.approx(100 * np.mean(normal < 0), abs=0.4)
    assert (row["measured"], row["delta"]) == pytest.approx((25, np.sqrt(8 * 4 / trace)))
    assert row["isotropic"] == pytest.approx(100 * hebb_risk_approx(m=m, p=8, delta=row["delta"]))


def test_a_distortion_is_the_upper_quantile_over_the_lower(make_trials):
    pair = {"signal": [1, 1], "along": [1, 1], "dimension": [1, 3], "error_10": [0.1, 0.3]}
    measured, plain = make_trials(count=2)
    table = geometry_table([plain, with_geometry(measured, **pair)])
    columns = ["seed", "distortion", "step_distortion", "measured", "dimension"]
    assert table[columns].drop_duplicates().to_numpy().tolist() == [[0, 3, 2, 20, 2]]
    with pytest.raises(ValueError, match="no Hebb errors"):
        geometry_table([plain])
