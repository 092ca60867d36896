import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from scipy import stats

from sepnb import Profile, compare_profiles, probe_layers
from sepnb.plotting.export import plotted_values
from sepnb.probing._results.profile import LayerResult
from sepnb.results import layer_table, load_trials


def profile(accuracies, name="layer{}", block=None):
    rows = tuple(
        LayerResult(
            name.format(i), "op", 1, a, a, 0, None, "", block=f"block{i // block}" if block else ""
        )
        for i, a in enumerate(accuracies)
    )
    return Profile(rows, (0, 1), 100, 100, 0.5, {"steps": 1})


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


A = np.array([[0.5, 0.60], [0.5, 0.70], [0.5, 0.80]])
B = np.array([[0.5, 0.62], [0.5, 0.73], [0.5, 0.82]])


def test_with_no_test_set_the_intervals_are_scipys():
    groups = {"a": A, "b": B, "fewer": B[:2]}
    groups = {k: [*map(profile, x)] for k, x in groups.items()}
    frame = compare_profiles(groups, "train_accuracy").to_frame()
    a, b, fewer = (row for _, row in frame[frame["depth"] == 1].iterrows())
    tests = [
        (b, "", stats.ttest_1samp(B[:, 1], 0)),
        (b, "difference_", stats.ttest_rel(B[:, 1], A[:, 1])),
        (fewer, "difference_", stats.ttest_ind(B[:2, 1], A[:, 1], equal_var=False)),
    ]
    for row, prefix, test in tests:
        assert (row[f"{prefix}low"], row[f"{prefix}high"]) == pytest.approx(
            test.confidence_interval()
        )
    assert [(row["group"], row["paired"]) for row in (a, b, fewer)] == [
        ("a", False),
        ("b", True),
        ("fewer", False),
    ]


def marked(marks, labels):
    """A profile with a row of `marks` for each layer. The first layer is the best."""
    blank = profile([0])
    rows = tuple(
        replace(
            blank.layers[0],
            layer=str(i),
            test_accuracy=row.mean(),
            test_balanced=(row[labels == 0].mean() + row[labels == 1].mean()) / 2,
            held_out_accuracy=0.5,
            marks=np.packbits(row).tobytes(),
        )
        for i, row in enumerate(marks)
    )
    return replace(blank, layers=rows, n_test=len(labels), test_labels=labels)


def simulated(rng, worlds, seeds, count, gap, spread, shared):
    """Two groups, in each of which a layer is one independent world; and the true difference.

    A sample is hard for both groups, for one group, or for one seed. Seeds differ by `spread`.
    """

    def test_set():
        return (rng.random(count) < 0.3).astype(int), rng.normal(size=(3, worlds, count))

    groups, (labels, hard) = {}, test_set()
    for side, number in enumerate(seeds):
        groups[side] = []
        for _ in range(number):
            labels, hard = (labels, hard) if shared else test_set()
            luck = 0.3 * rng.normal(size=(worlds, count)) + spread * rng.normal(size=(worlds, 1))
            marks = hard[2] + 0.5 * hard[side] + luck < 0.8 + gap * side
            groups[side].append(marked(marks, labels))
    return groups, np.diff(stats.norm.cdf([0.8, 0.8 + gap], scale=np.sqrt(1.34 + spread**2))).item()


@pytest.mark.parametrize(
    ("seeds", "gap", "spread", "shared", "measure"),
    [
        ((5, 5), 0, 0, True, "test_accuracy"),  # equally good, and seeds that hardly differ
        ((5, 5), 0.2, 0.05, True, "test_accuracy"),
        ((5, 5), 0.2, 0.2, False, "test_accuracy"),
        ((4, 6), 0.1, 0.1, True, "test_accuracy"),
        ((3, 3), 0.1, 0.03, True, "test_balanced"),
        ((1, 2), 0.1, 0, True, "test_accuracy"),
    ],
)
def test_intervals_of_differences_cover_the_truth(seeds, gap, spread, shared, measure):
    groups, truth = simulated(np.random.default_rng(0), 1000, seeds, 300, gap, spread, shared)
    frame = compare_profiles(groups, measure).to_frame().query("group == 1")
    assert 0.93 <= np.mean(frame.eval("difference_low < @truth < difference_high")) <= 0.97


def test_intervals_of_differences_from_the_best_cover_the_truth():
    groups, truth = simulated(np.random.default_rng(0), 500, (1, 1), 200, -0.1, 0, True)
    pairs = np.stack([group[0]._marks() > 0 for group in groups.values()], 1)
    rows = [marked(marks, groups[0][0].test_labels).to_frame().iloc[1] for marks in pairs]
    assert 0.93 <= np.mean([x.difference_low < truth < x.difference_high for x in rows]) <= 0.97
    alone = compare_profiles(groups).to_frame().query("group == 1")
    np.testing.assert_allclose(alone["difference_low"], [x.difference_low for x in rows], atol=1e-5)


def test_profiles_that_kept_no_marks_still_count_the_test_set():
    groups = {"a": [profile([0.5])] * 3, "b": [profile([0.5])] * 3}
    high = compare_profiles(groups).to_frame()["difference_high"][1]
    assert high == pytest.approx(1.96 * np.sqrt(2 * 0.25 / 100), rel=0.02)


def test_layers_are_matched_by_name():
    long = profile([0.26, 0.75, 0.76, 0.8, 0.9])
    short, sparse = profile([0.26, 0.74, 0.76]), replace(long, layers=long.layers[::2])
    frame = compare_profiles({"short": short, "long": long}).to_frame()
    np.testing.assert_allclose(frame["difference"][3:], [0, 0.01, 0, np.nan, np.nan], atol=1e-12)
    frame = compare_profiles({"long": long, "sparse": sparse}).to_frame()
    assert frame["difference"][5:].tolist() == [0, 0, 0]


def test_other_names_are_matched_by_depth_and_never_with_the_input():
    groups = {"short": profile([0.2, 0.7, 0.9]), "long": profile([0.2, 0.7, 0.7, 0.8, 1], "x{}")}
    comparison = compare_profiles(groups)
    assert comparison.to_frame()["against"][3:].str[-1].tolist() == list("01122")
    top, bottom = comparison.plot().axes
    assert bottom.get_xlabel() == "relative depth"
    assert top.lines[0].get_xydata().tolist() == [[0, 20], [0.5, 70], [1, 90]]
    np.testing.assert_allclose(bottom.lines[0].get_ydata(), [0, 0, 0, -10, 10], atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[profile([1])]], "dictionary"),
        ([{"a": []}], "group 'a'"),
        ([{"a": "file.json"}], "group 'a'"),
        ([{"a": profile([1]), "b": replace(profile([1]), classes=(0, 2))}], "'b' .* other classes"),
        ([{"a": profile([1])}, "loss"], "measure must be"),
        ([{"a": profile([1])}, "test_balanced"], "has no test_balanced"),
    ],
)
def test_bad_groups_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare_profiles(*arguments)


def labels(ax):
    ax.figure.canvas.draw()
    return [label for label in ax.get_xticklabels(which="both") if label.get_text()]


@pytest.mark.parametrize(("steps", "block"), [(94, 16), (600, 3), (200, None)])
def test_a_long_profile_marks_its_blocks_and_its_labels_do_not_collide(steps, block):
    ax = profile(np.linspace(0.5, 1, steps), block=block).plot()
    boxes = [label.get_window_extent() for label in labels(ax)]
    assert len(boxes) > 5
    assert not any(a.overlaps(b) for a, b in zip(boxes, boxes[1:], strict=False))
    assert labels(ax)[0].get_text() == ("block0" if block else "layer0")
    assert len(ax.patches) == (-(-steps // (2 * block)) if block else 0)
    values = plotted_values(ax.figure).query("series == 'test' and kind == 'line'")
    assert values["x_tick"].tolist() == [f"layer{i}" for i in range(steps)]


@pytest.mark.parametrize("name", ["layer{}", "other{}"])
def test_a_short_profile_over_a_long_one_leaves_both_whole_and_distinct(name):
    ax = profile(np.linspace(0.5, 1, 12)).plot(label="long")
    profile([0.5, 0.6], name).plot(ax)
    assert ax.get_xlim()[1] > 11
    assert len({line.get_color() for line in ax.lines if line.get_marker() != "None"}) == 4
    legend = {text.get_text() for text in ax.get_legend().get_texts()}
    assert legend == {
        "long, training",
        "long, test",
        "chance",
        "profile 2, training",
        "profile 2, test",
    }
    assert ("layer11" in [label.get_text() for label in labels(ax)]) == (name == "layer{}")


def test_names_stay_text():
    odd = profile([0.5, 0.6], r"$\bad{}$")
    figure = compare_profiles({"_a": odd, r"$\bad$": odd}).plot()
    odd.plot(label=r"$\bad$").figure.canvas.draw()
    figure.canvas.draw()
    assert len(figure.axes[0].get_legend().get_texts()) == 2


def test_new_fields_survive_a_file_and_default_names_keep_their_operations(tmp_path):
    data = (torch.randn(20, 1, 3, generator=torch.Generator().manual_seed(0)), np.arange(20) % 2)
    model = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 1), torch.nn.ReLU())
    found = probe_layers(model, data, data, readout="mean", class_weight="balanced", solver="exact")
    found.save(tmp_path / "profile.json")
    assert json.loads((tmp_path / "profile.json").read_text())["version"] == 3
    assert Profile.load(tmp_path / "profile.json") == found
    assert Profile.load(tmp_path / "profile.json").to_frame().equals(found.to_frame())
    table = layer_table([replace(load_trials()[0], profile=found)])
    assert table["op"].tolist() == ["input", "conv", "relu"]
