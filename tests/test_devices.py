"""The experiments and the probes keep a device's rules, on a stand-in for one."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sepnb import measure_layers, probe_layers
from sepnb.experiments import certified
from sepnb.nn import attack

HERE = Path(__file__).parent
TINY = runpy.run_path(str(HERE / "experiments/tiny.py"))


@pytest.fixture(autouse=True)
def _device():
    with TINY["shrunk"](), runpy.run_path(str(HERE / "stand_in_device.py"))["stand_in"]():
        yield


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x.double(), "no float64"),
        (lambda x: torch.ones(2, dtype=torch.float64).to(x.device), "no float64"),
        (lambda x: x.numpy(), "cannot become an array"),
        (lambda x: x + torch.ones(2, 2), "two devices"),
        (lambda x: x.normal_(generator=torch.Generator()), "generator"),
        (lambda x: F.multi_margin_loss(x, x[0].long()), "no kernel"),
    ],
)
def test_the_stand_in_refuses_what_the_device_would(mistake, message):
    x = torch.ones(2, 2).to("mps")
    assert x.cpu().double().numpy().sum() == 4
    with pytest.raises((TypeError, RuntimeError), match=message):
        mistake(x)


@pytest.mark.parametrize("name", ["study", "causes", "widening", "generalisation", "pretrained"])
def test_an_experiment_runs_there(name, tmp_path):
    for record in TINY["RUNS"][name](tmp_path, device="mps", progress=False):
        assert (vars(record).get("environment") or record.settings)["device"] == "mps"


def test_every_kind_of_certified_network_runs_there(tmp_path, monkeypatch):
    def briefly(network, x, radius, steps):
        """Later steps of an attack use the same operators."""
        return attack(network, x, radius, steps=2)

    monkeypatch.setattr("sepnb.experiments.certified.measures.attack", briefly)
    small = certified.Design(epochs=3, layers=((12, 2), (24, 1)), batch=64)
    networks = {
        "preserving": small,
        "ball": replace(small, kind="fold", constraint="ball"),
        "svm": replace(certified.DESIGNS["linear SVM"], batch=64),
        "cnn": certified.Design(kind="cnn", epochs=3),
    }
    for trial in certified.run(tmp_path, trials=1, networks=networks, device="mps", progress=False):
        assert (trial.environment["device"], trial.flips_inside) == ("mps", 0)
        assert trial.certified[0] > 0.6


def test_arrays_of_float64_are_probed_and_measured_there():
    X = np.random.default_rng(0).normal(size=(200, 3))
    data, model = (X, X[:, 0] > 0), torch.nn.Linear(3, 8).to("mps")
    halves = [(X[part], data[1][part]) for part in (slice(100), slice(100, None))]
    assert probe_layers(model, *halves, progress=False).layers[-1].test_accuracy > 0.9
    assert measure_layers(model, data, progress=False).to_frame()["margin"].min() > 0
