"""The default probe on data that defeat descent, and on random problems against scikit-learn."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sepnb import fit_probe, probe_layers

pytestmark = pytest.mark.filterwarnings("ignore:one class has")


def row(X, y, count=1000, **options):
    profile = probe_layers(None, (X[:count], y[:count]), (X[count:], y[count:]), **options)
    assert not profile.unconverged
    return profile.layers[0]


def recipe(X, y, count):
    with warnings.catch_warnings(action="ignore"):
        probe = make_pipeline(StandardScaler(), LogisticRegressionCV()).fit(X[:count], y[:count])
    return probe.score(X[count:], y[count:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", [[1, 1, 1], [1, 1e3, 1e3], [1e-20, 1, 1e20]])
def test_a_log_normal_signal_beside_noise_in_any_units(units, dtype):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y, X[:, 0] = X[:, 0] > 0, np.exp(2.5 * X[:, 0])
    X = (X * units).astype(dtype)
    assert row(X, y).test_accuracy > 0.99
    assert row(X, y, strength=1e-6).test_accuracy > 0.9


@pytest.mark.parametrize("rank", [8, 100])
def test_the_class_in_one_faint_column_of_1100(rank):
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    X = rng.normal(size=(2000, rank)) @ rng.normal(size=(rank, 1100))
    X[:, 1] += 0.02 * y
    assert row(X.astype(np.float32), y).test_accuracy == 1


def test_a_rare_class_in_a_faint_direction():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.1
    strong = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 50))
    faint = rng.normal(size=(4000, 50)) + np.outer(y, rng.normal(size=50) / 2)
    assert row(strong + faint / 300, y).test_balanced > 0.87


def test_a_few_huge_activations():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 2
    X = rng.normal(size=(3000, 20)) + 0.8 * y[:, None]  # the best accuracy is Φ(1.79) = 0.963
    X[rng.choice(3000, 9), rng.choice(20, 9)] *= 1e4
    assert row(X, y).test_accuracy > 0.94


def test_a_fit_in_small_uneven_blocks_is_scikit_learns(monkeypatch):
    sizes = {"BLOCK": 100, "CACHED_ROWS": 17, "CACHED_COLUMNS": 3}
    for name, size in sizes.items():
        monkeypatch.setattr(f"sepnb.probing._solvers.regression.{name}", size)
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = StandardScaler().fit_transform(rng.normal(size=(200, 7)) + np.eye(3, 7)[y])
    probe = fit_probe(None, (X, y), "input", strength=0.01)
    expected = LogisticRegression(C=1 / (0.01 * len(y)), tol=1e-10).fit(X, y)
    np.testing.assert_allclose(probe.coef_, expected.coef_, atol=2e-3)


def test_the_columns_of_a_frame_are_matched_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    y = X["a"] > 0
    profile = probe_layers(None, (X[:300], y[:300]), (X[300:][["b", "a"]], y[300:]))
    assert profile.layers[0].test_accuracy > 0.98
    with pytest.raises(ValueError, match="'b' is in only one"):
        probe_layers(None, (X, y), (X[["a"]], y))


def random_problem(seed):
    """It varies the width, the rank, the spectrum, the units, the outliers and the balance."""
    rng = np.random.default_rng(seed)
    count, features, classes = rng.choice([400, 1000]), rng.choice([5, 40, 300]), rng.choice([2, 4])
    rank, total = rng.integers(2, features + 1), count + 5000
    odds = np.r_[rng.choice([1, 8]), np.ones(classes - 1)]
    y = rng.choice(classes, total, p=odds / odds.sum())
    means = rng.normal(size=(classes, rank))
    means *= rng.uniform(1.5, 4) / np.linalg.norm(means[0] - means[1])
    spectrum = np.logspace(0, -rng.uniform(0, 3), rank)[:, None]
    X = (rng.normal(size=(total, rank)) + means[y]) @ (spectrum * rng.normal(size=(rank, features)))
    X[rng.random(X.shape) < rng.choice([0, 0.02]) / features] *= 300
    return (X * 10 ** rng.uniform(-4, 4, features)).astype(np.float32), y, count


@pytest.mark.parametrize("seed", range(4))
def test_the_default_is_within_a_point_of_scikit_learn_or_above(seed):
    problem = random_problem(seed)
    assert row(*problem).test_accuracy >= recipe(*problem) - 0.01
