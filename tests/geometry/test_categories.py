import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import Delaunay
from sklearn.datasets import load_iris

from sepnb.datasets.toy import moons, parity, rings, xor_clouds
from sepnb.geometry import Category, categorize, convex_separability, linear_separability

T = [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("A", "B", "expected"),
    [
        ([100], [101], (True, True, True)),
        ([0, 300], [100], (False, False, True)),
        ([1e-10], [2e-10], (True, True, True)),
        ([1e10], [1e10 + 1], (True, True, True)),
        ([1e16], [1e16 + 2], (True, True, True)),
        ([-1.7e308, 1.7e308], [0, 5e-324], (False, False, True)),
        ([[0, 0], [1, 0]], [[0.5, 1e-9], [0.5, 2e-9]], (True, True, True)),
        (T, [[0.5, 0.5]], (False, False, True)),
        (T, [[0.5, 0.5 + 2**-53]], (True, True, True)),
        (T, [[0.5, 0.5 - 2**-53]], (False, False, True)),
        ([[0, 0], [1e6, 1e-6]], [[1e6, 0], [0, 1e-6]], (False, True, True)),
        ([[0, 0, 1], [2, 0, 1], [0, 2, 1], [2, 2, 1]], [[1, 1, 1]], (False, False, True)),
        ([[0, 0], [1, 0]], [[-0.0, 0], [0, 1]], (False, False, False)),
    ],
)
def test_inputs_that_break_the_usual_tools(A, B, expected):
    alone = linear_separability(A, B), convex_separability(A, B), convex_separability(B, A)
    assert tuple(v.separable for v in alone) == expected
    assert all(v.exact for v in alone)
    assert (alone[0].verify(A, B), alone[1].verify(A, B), alone[2].verify(B, A)) == (True,) * 3
    c = categorize(A, B)
    assert (c.linear.separable, c.enclose_a.separable, c.enclose_b.separable) == expected
    assert c.exact
    assert c.verify(A, B)
    assert json.loads(json.dumps(c.to_dict(), allow_nan=False))["category"] == c.name


@pytest.mark.parametrize(
    ("data", "category", "text"),
    [
        (parity(1), Category.LINEARLY_SEPARABLE, "either"),
        (parity(2), Category.CONVEXLY_SEPARABLE, "either"),
        (rings(), Category.CONVEXLY_SEPARABLE, "only A"),
        (moons(), Category.CONVEXLY_INSEPARABLE, "neither"),
        (xor_clouds(), Category.CONVEXLY_INSEPARABLE, "neither"),
        ((np.array([1, 0.0, -0.0]), np.array([0, 0, 1])), Category.NOT_DISJOINT, "row 1 of A"),
    ],
)
def test_categories(data, category, text):
    X, y = data
    c = categorize(X[y == 0], X[y == 1])
    assert c.category is category
    assert f": {text}" in repr(c)
    assert c.verify(X[y == 0], X[y == 1])


def test_iris_has_one_flower_in_the_other_hull():
    X, y = load_iris(return_X_y=True)
    assert convex_separability(X[y == 1], X[y == 2]).separable
    assert (50 + convex_separability(X[y == 2], X[y == 1]).inside).tolist() == [83]


def test_inside_agrees_with_exact_arithmetic(truly_separable):
    rng = np.random.default_rng(0)
    for _ in range(50):
        A, B = rng.integers(-2, 3, (2, 5, rng.integers(1, 4)))
        v = convex_separability(A, B)
        assert v.inside.tolist() == [j for j in range(5) if not truly_separable(A, B[[j]])]
        assert (v.exact, v.complete, v.verify(A, B)) == (True, True, True)


@pytest.mark.parametrize("d", [2, 5])
def test_inside_agrees_with_qhull(d):
    A, B = np.random.default_rng(d).lognormal(size=(2, 300, d))
    B *= 1.5
    v = convex_separability(A, B)
    assert np.array_equal(v.inside, np.flatnonzero(Delaunay(A).find_simplex(B) >= 0))
    assert v.verify(A, B)
    rows, certificate = v.certificates[v.inside[0]]
    np.testing.assert_allclose(certificate.weights_a @ A[rows], B[v.inside[0]])


def test_thousands_of_dimensions():
    A, B = np.random.default_rng(0).integers(0, 256, (2, 60, 3000)).astype(float)
    B[7] = A[:4].mean(axis=0)
    v = convex_separability(A, B)
    assert v.inside.tolist() == [7]
    assert v.exact
    assert v.verify(A, B)


def test_categorize_stops_at_the_first_witness():
    A, B = np.random.default_rng(0).normal(size=(2, 20_000, 3))
    c = categorize(A, B)
    assert (len(c.enclose_a.inside), len(c.enclose_b.inside)) == (1, 1)
    assert not c.enclose_a.complete


def test_verify_rejects_false_claims():
    B = np.array([[0.2, 0.2], [2, 2], [-1, 0.5]])
    v = convex_separability(T, B)
    assert v.verify(T, B)
    assert not v.verify(T, B[[0, 1, 0]])
    assert not v.verify([*T, [3, 3]], B)
    assert not v.verify(T, B + [[1, 1], [0, 0], [0, 0]])
    for lie in ({"separable": True}, {"exact": False}, {"complete": False}):
        assert not replace(v, **lie).verify(T, B)
    assert not replace(v, separable=True, inside=v.inside[:0], certificates={}).verify(T, B)
    assert not replace(categorize(T, B), shared=(0, 0)).verify(T, B)
