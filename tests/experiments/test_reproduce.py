"""Re-runs of what is stored: where they go, what the book draws, and how they compare."""

import json
import shutil
from itertools import product

import pytest

from sepnb.cli import main
from sepnb.experiments import Reproduction, _reproduce, all_findings, compare_measurements
from sepnb.experiments._reproduce import measurements
from sepnb.results import data_dir, load_trials
from sepnb.runs import reruns
from sepnb.study import _book_trials, book_trials


def pretend(monkeypatch, run):
    for module in (_reproduce, _book_trials):
        monkeypatch.setattr(module, "run_study", run)


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    for name in ("SEPNB_PROFILE", "SEPNB_TRIALS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SEPNB_RUNS", str(tmp_path / "runs"))
    monkeypatch.setenv("SEPNB_DEVICE", "cpu")


def copy(name, pattern):
    """Pretend that these stored files have been run again, and return the copies."""
    reruns.stamp(folder := reruns.rerun_folder(name), name)
    files = sorted((data_dir() / name).glob(pattern))
    return [folder / shutil.copy(path, folder) for path in files]


def test_every_stored_folder_can_be_run_again():
    folders = {
        path.parent.relative_to(data_dir()).as_posix() for path in data_dir().glob("*/**/*.json")
    }
    assert folders - {"reruns/conda", "reruns/intel"} == {each.name for each in measurements()}


def test_each_entry_asks_for_the_trials_that_are_stored(monkeypatch):
    def run(protocol, out, trials, networks, precision="bfloat16"):
        stored = chosen.pop(out).stored()
        assert protocol.to_dict() == stored[0].protocol
        assert precision == stored[0].environment["precision"]
        assert set(product(networks, range(trials))) >= {(t.network, t.seed) for t in stored}

    pretend(monkeypatch, run)
    folders = ["paper", "controls", "solvers", "networks", "reruns"]
    chosen = {reruns.rerun_folder(each.name): each for each in measurements(folders)}
    assert (Reproduction(folders).run(), chosen) == ([], {})


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a copy of a file of the package. The stamps look at the copy."""
    package = tmp_path / "sepnb"
    package.mkdir()
    monkeypatch.setattr(reruns, "code_digests", reruns.code_digests.__wrapped__)
    source, reruns.PACKAGE = reruns.PACKAGE, package

    def change(file, old, new):
        text = (source / file).read_text("utf-8")
        assert old in text
        (package / file).parent.mkdir(parents=True, exist_ok=True)
        (package / file).write_text(text.replace(old, new), "utf-8")

    yield change
    reruns.PACKAGE = source


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("experiments/certified/_records.py", "USUAL_RADIUS = 36", "USUAL_RADIUS = 72", True),
        ("study/_training.py", "nesterov=True", "nesterov=False", True),
        ("datasets/cifar.py", "= np.argsort", "= -np.argsort", True),
        ("runs/_data.py", "unseen", "strangers", False),
        ("_training.py", "Batch = TypeVar", "# A comment.\n\nBatch  =  TypeVar", False),
        ("_training.py", "Take one step", "Make a step", False),
        ("_drawing.py", "size=8.5", "size=9", False),
    ],
)
def test_an_edit_that_could_decide_a_result_makes_a_re_run_stale(edit, file, old, new, stale):
    edit(file, old, old)
    copy("robust", "linear*")
    edit(file, old, new)
    assert len(measurements(["robust"])[0].rerun()) == (0 if stale else 3)


def test_a_stale_re_run_is_not_drawn_or_resumed_until_the_reader_keeps_it(
    edit, monkeypatch, capsys
):
    monkeypatch.setenv("SEPNB_TRIALS", "1")
    monkeypatch.setattr("sepnb.datasets.cifar.load_cifar10", lambda _: None)
    pretend(monkeypatch, lambda *_, **__: None)
    copy("paper", "*seed00.json")
    edit("study/_recipes.py", "rate=0.03", "rate=0.3")
    assert book_trials()[1] == "stored"
    assert main(["prepare"]) == 0
    assert "before a change to sepnb/study/_recipes.py" in capsys.readouterr().out
    assert main(["reproduce", "--only", "paper"]) == 2
    assert "sepnb reproduce --keep --only paper" in capsys.readouterr().err
    assert main(["reproduce", "--keep", "--only", "paper"]) == 0
    assert book_trials()[1] == "re-run"


def test_results_of_unknown_code_are_stale(tmp_path):
    shutil.copy(data_dir() / "paper/cnn4-seed00.json", tmp_path)
    assert "does not say which code" in reruns.staleness(tmp_path)


def test_a_re_run_names_its_folder_and_goes_where_it_is_told(tmp_path, monkeypatch, capsys):
    asked = []
    pretend(monkeypatch, lambda protocol, out, **_: asked.append(out))
    monkeypatch.setattr("sepnb.datasets.cifar.load_cifar10", lambda _: None)
    assert main(["reproduce", "--only", "networks", "--out", str(tmp_path / "mine")]) == 0
    assert capsys.readouterr().out.startswith(f"The results go to {tmp_path / 'mine'}")
    assert (asked, (tmp_path / "runs").exists()) == ([tmp_path / "mine/networks"], False)


def test_fewer_trials_take_a_sample_of_a_study_that_has_no_seeds(monkeypatch):
    (study,) = measurements(["causes"])
    assert study.wanted() == study.stored()
    monkeypatch.setenv("SEPNB_TRIALS", "1")
    kinds = [record.stem.partition("-")[0] for record in study.wanted()]
    assert (len(kinds), set(kinds)) == (15, {"observed", "pushed"})


def test_the_book_draws_a_re_run_only_when_it_is_finished(monkeypatch):
    stored = load_trials()
    copy("paper", "*seed00.json")
    copy("paper", "cnn4-seed01.json")
    assert book_trials() == (stored, "stored")
    monkeypatch.setenv("SEPNB_TRIALS", "2")
    assert book_trials() == (stored, "stored")
    monkeypatch.setenv("SEPNB_TRIALS", "1")
    assert book_trials() == (stored[::15], "re-run")
    monkeypatch.setenv("SEPNB_PROFILE", "quick")
    assert book_trials() == (stored, "stored")


def test_asking_for_the_paper_runs_it_once(monkeypatch):
    calls = []

    def run(protocol, out, **plan):
        calls.append((out.parents[1].name, plan["trials"]))
        copy("paper", "*seed00.json")

    pretend(monkeypatch, run)
    monkeypatch.setenv("SEPNB_PROFILE", "paper")
    monkeypatch.setenv("SEPNB_TRIALS", "1")
    assert [book_trials()[1], book_trials()[1], calls] == ["re-run", "re-run", [("runs", 1)]]


@pytest.mark.parametrize(
    ("name", "value"),
    [("SEPNB_TRIALS", "many"), ("SEPNB_TRIALS", "1000000000"), ("SEPNB_PROFILE", "x")],
)
def test_a_bad_setting_is_named(monkeypatch, capsys, name, value):
    monkeypatch.setenv(name, value)
    assert main(["prepare"]) == 2
    assert f"{name} must be" in capsys.readouterr().err


def test_a_re_run_is_compared_file_by_file():
    def edit(path, change):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    def lower(row, points):
        row["test_accuracy"] -= points / 100

    first, second, _ = copy("paper", "*seed00.json")
    edit(first, lambda trial: lower(trial["profile"]["layers"][3], 0.2))
    edit(second, lambda trial: lower(trial["profile"]["layers"][-1], 12.5))
    edit(copy("pixel-pairs", "cat-*.json")[0], lambda pair: pair["verdict"].update(exact=False))
    copy("pretrained", "*0.json")
    network = copy("generalisation", "*width04-epochs03.json")[0]
    edit(network, lambda record: record.update(test_error=record["test_error"] + 0.05))
    table = compare_measurements()[["files", "re-run", "agree", "largest gap"]].fillna(-1)
    assert table.loc["paper"].tolist() == pytest.approx([45, 3, 2, 12.5], abs=0.9)
    assert table.loc["pixel-pairs"].tolist() == [45, 6, 5, -1]
    assert table.loc["pretrained"].tolist() == [12, 4, 4, 0]
    assert table.loc["controls/sgd"].tolist() == [15, 0, 0, -1]
    assert table.loc["generalisation"].tolist() == pytest.approx([60, 5, 4, 5])
    findings = all_findings(rerun=True)
    assert findings["rise-test"].evidence.startswith("a verdict needs two seeds")
    assert findings["position"] == all_findings()["position"]
    assert "of 5 certified pairs" in findings["pixels"].evidence


def test_the_estimate_counts_only_what_is_left(monkeypatch, capsys):
    copy("paper", "*seed00.json")
    monkeypatch.setenv("SEPNB_TRIALS", "3")
    left = [trial.seconds for trial in load_trials() if trial.seed in (1, 2)]
    minutes = sum(each["train"] + each["probe"] + each["measure"] for each in left) / 60
    monkeypatch.setenv("SEPNB_PRECISION", "bfloat16")
    assert main(["reproduce", "--only", "paper", "--estimate", "--jobs", "2"]) == 0
    *_, row, total = capsys.readouterr().out.splitlines()
    assert row.split() == ["paper", "6", f"{minutes:.0f}"]
    assert total.startswith(f"About {minutes / 2:.0f} minutes")


def test_the_estimate_is_longer_in_float32_only_for_what_was_stored_in_bfloat16(monkeypatch):
    def minutes(precision):
        monkeypatch.setenv("SEPNB_PRECISION", precision)
        lines = Reproduction(["controls/sgd", "causes"]).estimate(1, "cpu")
        return [int(line.split()[-1]) for line in lines.splitlines()[1:3]]

    (control, causes), (slow_control, slow_causes) = minutes("bfloat16"), minutes("float32")
    assert (slow_causes, slow_control / control) == (causes, pytest.approx(2.1, abs=0.2))


def test_one_failure_does_not_stop_the_other_measurements(monkeypatch, capsys):
    def run(protocol, out, **plan):
        if protocol.name == "projected":
            raise RuntimeError("out of memory")
        copy(f"controls/{protocol.name}", "*00.json")

    pretend(monkeypatch, run)
    monkeypatch.setattr("sepnb.datasets.cifar.load_cifar10", lambda _: None)
    assert main(["reproduce", "--only", "controls"]) == 1
    assert "controls/projected failed: out of memory" in capsys.readouterr().err
    assert compare_measurements()["re-run"].sum() == 6
    assert main(["reproduce", "--only", "control"]) == 2
    assert "'control' is not a measurement" in capsys.readouterr().err
