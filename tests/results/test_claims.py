import numpy as np
import pytest
from scipy import stats

from sepnb.results import claims, judge_claims
from sepnb.results.rules import Effect, half_width, judge, layer_effects, pooling_effects

AGREES = {"train": {"conv": -4, "relu": 9, "pool": -2}, "test": {"conv": -1, "relu": 2, "pool": 2}}
# Every sign is reversed, and no fall in training accuracy reaches a point.
DISAGREES = {
    "train": {"conv": 0.2, "relu": -0.8, "pool": 0.2},
    "test": {"conv": 0.1, "relu": -0.4, "pool": -1},
}
CLAIMS = [f"{op}-{split}" for op in ("rise", "conv", "relu", "pool") for split in ("train", "test")]


def test_each_layer_rule_can_give_each_verdict(make_trials):
    cases = {
        "replicated": make_trials(**AGREES) + make_trials(**AGREES, depth=6),
        "partly": make_trials(**AGREES) + make_trials(**DISAGREES, depth=6),
        "not replicated": make_trials(**DISAGREES),
        "undecided": make_trials(**AGREES) + make_trials(**AGREES, depth=6, count=1),
    }
    for verdict, trials in cases.items():
        found = {claim: judge(effects) for claim, effects in layer_effects(trials).items()}
        assert found == dict.fromkeys([*CLAIMS, "uneven", "swing"], verdict)


def test_early_and_late_layers_are_judged_apart(make_trials):
    trials = make_trials(test={"conv1": -1, "conv2": -3, "conv3": 5, "conv4": 7})
    early, late = layer_effects(trials)["conv-test"]
    assert (early.mean, late.mean) == pytest.approx((-2, 6), abs=0.02)
    assert judge([early, late]) == "partly"


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("half", "supported"), [(0.9, True), (1.0, False), (1.1, False)])
def test_the_whole_interval_must_have_the_predicted_sign(sign, half, supported):
    assert Effect("", sign, sign, sign - half, sign + half).supported == supported
    assert not Effect("", -sign, sign, sign - half, sign + half).supported


def test_an_effect_lost_in_noise_is_not_supported(make_trials):
    trials = make_trials(test={"pool": 0.01}, noise=2)
    assert judge(layer_effects(trials)["pool-test"]) == "not replicated"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 1, "replicated"), (1, 5, "partly"), (5, 5, "not replicated")],
)
def test_the_pooling_rule_can_give_each_verdict(make_trials, first, second, expected):
    average = make_trials(test={"pool1": first, "pool2": second}, pool="average")
    assert judge(pooling_effects(make_trials(test={"pool": 3}), average)) == expected


def test_one_convolution_that_raises_accuracy_spoils_the_claim_about_each(make_trials):
    trials = make_trials(train={"conv1": 3, "conv": -5})
    assert judge(layer_effects(trials)["conv-train"]) == "replicated"
    found = judge_claims(trials)["conv-train"]
    assert found.verdict == "partly"
    assert [e.name for e in found.effects if not e.supported] == ["4-layer, conv1"]


@pytest.mark.parametrize(
    ("first", "others", "expected"),
    [(-3, -3, "replicated"), (0, -3, "partly"), (-0.5, -0.5, "not replicated")],
)
def test_the_least_squares_rule_can_give_each_verdict(make_trials, first, others, expected):
    solvers = {
        "descent": make_trials(**AGREES),
        "least-squares": make_trials(train={"conv1": first, "conv": others}),
    }
    assert judge_claims(make_trials(), solvers=solvers)["conv-exact"].verdict == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 1, "replicated"), (1, -1, "partly"), (-1, -1, "not replicated")],
)
def test_the_position_rule_can_give_each_verdict(make_trials, first, second, expected):
    controls = {"average-pool": make_trials(test={"pool1": first, "pool2": second})}
    assert judge_claims(make_trials(), controls)["position"].verdict == expected


@pytest.mark.parametrize(
    ("untrained", "shuffled", "expected"),
    [(9, 9, "replicated"), (9, 11, "partly"), (11, 9, "partly"), (11, 11, "not replicated")],
)
def test_the_overfitting_rule_can_give_each_verdict(make_trials, untrained, shuffled, expected):
    controls = {  # the trained network's zigzag is 13 points in training and 3 in test
        "baseline": make_trials(**AGREES, on_shuffled={"conv": -5, "relu": shuffled - 5}),
        "untrained": make_trials({"conv": -5, "relu": untrained - 3}, {"relu": 2}),
    }
    assert judge_claims(make_trials(), controls)["overfitting"].verdict == expected


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [([0, 0, 0], "replicated"), ([0, 0, 0.02], "partly"), ([0.02] * 3, "not replicated")],
)
def test_the_approximation_rule_can_give_each_verdict(monkeypatch, gaps, expected):
    def exact(**model):
        return claims.hebb_risk_approx(**model) + np.reshape(gaps, (3, 1, 1))

    monkeypatch.setattr(claims, "hebb_risk", exact)
    assert claims._approximation().verdict == expected


def test_findings_quote_their_effects(make_trials):
    findings = judge_claims(make_trials(**AGREES))
    assert findings["conv-train"].evidence.startswith("4 of 4 effects hold; they run from −4.0 ±")
    small = judge_claims(make_trials(test={"pool": 0.34}, noise=0))["pool-test"]
    assert small.evidence.endswith("+0.34 ± 0.00 points")
    for claim in ("max-pool", "position", "overfitting", "conv-exact"):
        assert findings[claim].verdict == "undecided"


def test_the_interval_is_scipys():
    values = [1.0, 4.0, 2.5, 7.0]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert half_width(values) == pytest.approx((high - low) / 2)


def test_a_wide_interval_is_too_few_seeds_and_not_a_failure(make_trials):
    def judged(*gains):
        trials = [make_trials({"pool2": gain}, noise=0, count=2)[k] for k, gain in enumerate(gains)]
        return judge_claims(trials)["rise-train"]

    wide = judged(3.4, 5.2)  # 4.3 ± 11.4
    assert (wide.verdict, wide.evidence[:20]) == ("undecided", "too few seeds to say")
    assert judged(-0.02, 0.02).verdict == "not replicated"
    assert judged(4.2, 4.4).verdict == "replicated"
