"""The rules for "it predicts" and "it causes", on made-up networks."""

from dataclasses import asdict
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sepnb.experiments import causes, confirmation
from sepnb.experiments._measures import BASELINES
from sepnb.experiments.causes import MEASURES, SETTINGS, Design, penalty_effects, rank_effects
from sepnb.experiments.causes.ranks import advantage

PLANS = pd.DataFrame(map(asdict, Design()))
SECOND = pd.DataFrame({key: PLANS[key] == values[1] for key, values in SETTINGS.items()})


def networks(true=0.0, control=0.0, moves=1.0, seed=0):
    """Each setting moves the error, and so do the penalties, by so much for a unit of strength."""
    rng, table = np.random.default_rng(seed), PLANS.assign(goal=0.2)
    for key in (*MEASURES, *BASELINES, "middle"):
        table[key] = rng.normal(size=len(table))
    table["loss"] = 0.198 + table["loss"] / 1000
    pushed = table["strength"] * np.where(table["shuffled"], control, true)
    table["test_error"] = 50 + SECOND @ np.linspace(1, 2, 6) + pushed + 3 * table["sample"]
    table["test_error"] += rng.normal(0, 0.3, len(table))
    for layer in ("middle", "last"):
        table[layer] += 10 * moves * table["strength"] * (table["layer"] == layer)
    return table


def verdict(table, claim):
    with patch("sepnb.experiments.causes._records.table", lambda given: given):
        return causes.findings(table)[claim].verdict


def following(error, **more):
    return networks().assign(last=-error, last_margin=-error, **more)


def test_the_design_crosses_every_setting_and_gives_each_network_a_name_and_a_seed():
    observed = PLANS[PLANS["layer"].isna()]
    assert list(observed.groupby(list(SETTINGS)).size()) == [2] * 64
    assert observed["seed"].is_unique
    assert len({plan.name for plan in Design()}) == 128 + 5 * 17


def test_prediction_can_get_each_verdict():
    error = networks()["test_error"]
    assert verdict(following(error), "predicts") == "replicated"
    assert verdict(following(-error), "predicts") == "not replicated"
    assert verdict(following(error).iloc[:-1], "predicts") == "undecided"
    fooled = following(error - 4 * SECOND["shift"])  # right but for one setting
    assert verdict(fooled, "predicts") == "partly"
    effects = rank_effects(fooled, "last")
    assert effects["all"].supported
    assert effects["worst"] == effects["shift"]
    assert (effects["shift"].mean, effects["depth"].mean) == (-1, 1)


def test_a_measure_that_only_repeats_a_baseline_adds_nothing_given_it():
    rng, error, found = np.random.default_rng(1), networks()["test_error"], []
    for _ in range(10):
        loss = error + rng.normal(size=len(error))
        effects = rank_effects(following(loss + rng.normal(0, 0.3, len(error)), norm=loss), "last")
        found.append([effects["all"].mean, effects["given"].mean])
    assert np.mean(found, axis=0) == pytest.approx([0.65, 0], abs=0.08)


def test_tau_is_scipys_without_the_twins():
    table = networks()
    table["mine"] = table["test_error"] + 2 * table["norm"]
    rows = table[table["layer"].isna()]
    twins = rows.groupby(list(SETTINGS))[["mine", "test_error"]].diff().dropna().prod(axis=1)
    total = stats.kendalltau(rows["mine"], rows["test_error"]).statistic * 128 * 127 / 2
    wanted = (total - np.sign(twins).sum()) / (128 * 126 / 2)
    assert rank_effects(table.sample(frac=1, random_state=0), "mine")["all"].mean == pytest.approx(
        wanted
    )


def test_the_other_seed_knows_the_settings_but_not_the_noise():
    assert rank_effects(networks(), "twin")["worst"].low > 0.9
    noise = [networks(seed=seed).assign(test_error=lambda t: t["norm"]) for seed in range(10)]
    assert abs(np.mean([rank_effects(table, "twin")["width"].mean for table in noise])) < 0.12


def test_intervals_cover_zero_when_twins_share_their_luck():
    """Networks are not independent, so an interval over 128 of them would be too narrow."""
    rng, table, covered = np.random.default_rng(0), networks(), []
    table = table[table["layer"].isna() & (table["depth"] == 3)]
    cell = table.groupby(list(SETTINGS)).ngroup()
    for _ in range(100):
        mine, error = rng.normal(size=(2, 32))[:, cell] + rng.normal(0, 0.2, (2, 64))
        effects = rank_effects(table.assign(mine=mine, test_error=error), "mine")
        covered.append([effects[k].low < 0 < effects[k].high for k in ("all", "given", "width")])
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_the_best_measure_is_chosen_without_the_test_set():
    table = networks()
    table = table.assign(spare_error=table["mixed"], shifted=table["test_error"])
    assert causes.best_measure(table) == "mixed"


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ({"true": -1}, "replicated"),
        ({"true": +1}, "not replicated"),
        ({"true": -1, "control": -1}, "not replicated"),  # any push would have done
        ({"true": +1, "control": +3}, "not replicated"),  # it only beats the control
        ({"true": -1, "moves": 0}, "undecided"),
    ],
)
def test_causing_can_get_each_verdict(made, expected):
    assert verdict(networks(**made), "causes") == expected


def test_a_penalty_that_can_only_harm_gives_partly_with_scipys_paired_interval():
    table = networks(true=-1)
    table.loc[(table["strength"] > 0) & ~table["shuffled"], "test_error"] += 3
    assert verdict(table, "causes") == "partly"
    table.loc[table["shuffled"], "test_error"] -= 50
    means = table.query("layer == 'last' and strength < 0 and not shuffled").groupby("sample")
    none = table.query("layer == 'none'")["test_error"]
    wanted = stats.ttest_rel(means["test_error"].mean(), none).confidence_interval()
    effect = penalty_effects(table)["last", -1]
    assert (effect.low, effect.high) == pytest.approx(wanted)


@pytest.mark.parametrize("loss", [0.13, 0.3])
@pytest.mark.parametrize(("claim", "row"), [("causes", 0), ("predicts", 200)])
def test_one_network_that_did_not_stop_at_the_goal_leaves_its_claim_undecided(claim, row, loss):
    table = networks(true=-1)
    assert verdict(table, claim) != "undecided"
    table.loc[row, "loss"] = loss
    assert verdict(table, claim) == "undecided"


def test_a_measure_that_only_knows_the_settings_loses_most_given_them_and_all_among_twins():
    tables = [networks(seed=seed) for seed in range(5)]
    tables = [t.assign(mine=SECOND @ np.linspace(1, 2, 6) + 0.3 * t["norm"]) for t in tables]
    effects = [rank_effects(table, "mine", given=SETTINGS) for table in tables]
    assert min(each["all"].mean for each in effects) > 0.8
    assert max(each["given"].mean for each in effects) < 0.45  # ranks do not add up exactly
    assert abs(np.mean([each["twins"].mean for each in effects])) < 0.15
    assert rank_effects(tables[0].eval("mine = test_error"), "mine")["twins"].mean == 1


def at_full_size(first, pool, last, change=lambda table: table):
    """The two verdicts, when each measure ranks the errors rightly (1) or backwards (-1)."""
    table = pd.DataFrame(map(asdict, confirmation.DESIGN)).assign(goal=0.5, loss=0.495)
    error = 30 + np.random.default_rng(0).normal(size=len(table))
    table = table.assign(probe_relu1=first * error, probe_pool1=pool * error, last=-last * error)
    table = table.assign(test_error=error, **dict.fromkeys(BASELINES.keys() - {"loss"}, 1.0))
    with patch.object(causes, "table", lambda given: given):
        return [each.verdict for each in confirmation.findings(change(table)).values()]


def test_the_confirmation_can_get_each_verdict():
    assert at_full_size(1, 1, -1) == ["replicated", "replicated"]
    assert at_full_size(1, -1, 1) == ["partly", "not replicated"]
    assert at_full_size(-1, -1, 1) == ["not replicated", "not replicated"]
    assert at_full_size(1, 1, -1, lambda table: table.iloc[1:]) == ["undecided"] * 2
    assert at_full_size(1, 1, -1, lambda table: table.assign(loss=0.6)) == ["undecided"] * 2


def test_the_advantage_is_the_difference_of_two_taus():
    table = networks()
    table["probe_relu1"] += table["test_error"]
    taus = [rank_effects(table, key)["all"].mean for key in ("probe_relu1", "last")]
    assert advantage(table, "probe_relu1", "last").mean == pytest.approx(taus[0] - taus[1])


def test_too_few_networks_for_the_baselines_give_no_interval():
    """Six terms fit six networks exactly, so every jackknife value is the same."""
    small = [plan.seed for plan in Design(varied=("pool", "shift"), trials=0)]
    for seed in range(5):
        table = networks(seed=seed)[PLANS["seed"].isin(small)]
        assert np.isnan(rank_effects(table, "last")["given"].low)
        assert verdict(table, "predicts") == "undecided"
    assert np.isfinite(rank_effects(table, "last", given=["norm"])["given"].low)


def test_a_tau_says_what_it_was_given():
    found = rank_effects(networks(), "last", given=["depth", "norm"])["given"]
    assert found.name == "last layer's separation, given depth, norm"


def test_no_measure_is_best_or_better_in_a_grid_that_lacks_a_network():
    table = networks().eval("spare_error = test_error").iloc[:-1]
    with pytest.raises(ValueError, match="complete grid"):
        causes.best_measure(table)
    with pytest.raises(ValueError, match="complete grid"):
        advantage(table, "probe_relu1", "last")
