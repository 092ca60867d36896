"""Real trials of the quick profile, shortened to save time."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from sepnb.cli import main
from sepnb.results import load_trials
from sepnb.study import PROFILES, edition, run_study, running

SHORT = replace(PROFILES["quick"], width=8, epochs=2, probe_epochs=1)
PLAN = {"trials": 2, "depths": [4], "progress": False}
COMMAND = ["run", "--profile", "quick", "--width", "8", "--depths", "4", "--trials", "2"]


def results(trials):
    return [replace(trial, seconds={}) for trial in trials]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture(autouse=True)
def short_profile(monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", SHORT)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    run_study(SHORT, folder, jobs=1, **PLAN)
    return folder


def test_a_trial_separates_what_pixels_cannot(serial):
    first, second = load_trials(serial)
    pixels, *_, last = first.profile.layers
    assert pixels.test_accuracy < 0.3 < 0.7 < last.test_accuracy
    assert last.test_accuracy == pytest.approx(first.accuracy, abs=0.05)
    assert first.profile.layers != second.profile.layers


def test_two_jobs_give_the_serial_results(serial, tmp_path):
    assert main([*COMMAND, "--jobs", "2", "--out", str(tmp_path)]) == 0
    assert results(load_trials(tmp_path)) == results(load_trials(serial))


def test_a_killed_run_resumes_and_keeps_what_had_finished(serial, tmp_path):
    arguments = [*COMMAND, "--jobs", "1", "--out", str(tmp_path)]
    code = (
        "from sepnb.cli import main; from sepnb.study import PROFILES, Protocol; "
        f"PROFILES['quick'] = {SHORT!r}; main({arguments!r})"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        (kept,) = wait_for(lambda: list(tmp_path.glob("cnn*.json")))
        process.kill()
    assert len(load_trials(tmp_path)) == 1
    written = kept.stat().st_mtime_ns
    assert main(arguments) == 0
    assert kept.stat().st_mtime_ns == written
    assert results(load_trials(tmp_path)) == results(load_trials(serial))


def test_a_killed_local_worker_gives_a_message_and_loses_nothing(
    serial, tmp_path, monkeypatch, capsys
):
    shutil.copytree(serial, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(running, "_job", lambda *arguments: os._exit(1))
    assert main([*COMMAND, "--trials", "4", "--jobs", "2", "--out", str(tmp_path)]) == 1
    assert f"The finished trials are in {tmp_path}" in capsys.readouterr().err
    assert load_trials(tmp_path) == load_trials(serial)


def test_a_dask_cluster_survives_a_killed_worker(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    # Any free port for the status page: without one named, Dask takes 8787 on every interface.
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    killed = []
    with distributed.LocalCluster(n_workers=2, **options) as cluster:

        def busy():
            workers = list(cluster.scheduler.workers.values())
            return [w.pid for w in workers if any("_job" in str(t.key) for t in list(w.processing))]

        def kill():
            killed.append(wait_for(busy)[0])
            os.kill(killed[0], signal.SIGKILL)

        killer = threading.Thread(target=kill, daemon=True)
        killer.start()
        trials = run_study(SHORT, tmp_path, scheduler=cluster.scheduler_address, **PLAN)
        assert killed
    assert results(trials) == results(load_trials(serial))


def test_jobs_hold_different_slots(tmp_path):
    with running._free_slot(tmp_path) as first:
        with running._free_slot(tmp_path) as second:
            assert (first, second) == (0, 1)
        with running._free_slot(tmp_path) as third:
            assert third == 1


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--width", "4"], "another protocol (width: 8 against 4)"),
        (["--width", "0"], "width must be from 1"),
        (["--trials", "0"], "at least 1"),
        (["--profile", "paper", "--cifar", "absent"], "absent does not exist"),
    ],
)
def test_bad_requests_are_refused_before_any_work(serial, capsys, extra, message):
    assert main([*COMMAND, "--out", str(serial), *extra]) == 2
    assert message in capsys.readouterr().err


def test_figures_are_written_as_png_and_pdf(serial, tmp_path):
    assert main(["figures", str(tmp_path), "--results", str(serial)]) == 0
    for name in ("figure1-hebb-risk", "figure4-separability", "projections-4-layer", "few-shot"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_book_re_runs_only_when_asked_and_never_into_data(monkeypatch):
    monkeypatch.setattr(edition, "run_study", lambda protocol, out, **plan: (protocol, out, plan))
    monkeypatch.setenv("SEPNB_PROFILE", "quick")
    assert edition.book_trials() == (load_trials(), "stored")
    monkeypatch.setenv("SEPNB_PROFILE", "paper")
    monkeypatch.setenv("SEPNB_TRIALS", "2")
    (protocol, out, plan), origin = edition.book_trials()
    assert (protocol, out.parent.name, plan["trials"]) == (PROFILES["paper"], "runs", 2)
    assert origin == "re-run"


def test_help_loads_neither_torch_nor_matplotlib():
    code = "import sys, sepnb.cli; sepnb.cli.main(['--help'])"
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True, check=True
    )
    assert "figures" in run.stdout
    assert "torch" not in run.stderr
    assert "matplotlib" not in run.stderr
