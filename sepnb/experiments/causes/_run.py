"""The study as work for the runner: a job trains one network and measures it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sepnb._files import Where
from sepnb._hardware import Device, clock, describe, seeded
from sepnb.experiments._predictors import (
    OwnMeasures,
    apply_measures,
    baselines,
    forget,
    held_out,
    last_probe_error,
    own_measures,
    pair_geometry,
    probe_errors,
)
from sepnb.experiments.causes._cost import announce
from sepnb.experiments.causes._records import FOLDER, FittedNetwork
from sepnb.experiments.causes.design import LAYERS, LEAST_SIDE, Design, Plan
from sepnb.experiments.causes.fitting import fit, splits, untrained
from sepnb.experiments.causes.measures import growth, margins, mixed, separation, shifted
from sepnb.experiments.causes.ranks import KNOWN
from sepnb.runs import OWN, DataSet, Job, Work, choose_data, environment
from sepnb.runs.tensors import Tensors, accuracy, outputs
from sepnb.runs.weights import SUFFIX, pack, unpack
from sepnb.study import fold_batch_norm

STOP = "at the goal"


def run(
    out: Where,
    *,
    design: Design | None = None,
    measures: OwnMeasures | None = None,
    data: Any = "cifar10",
    cifar: Where | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    progress: bool = True,
    only: Collection[str] | None = None,
) -> list[FittedNetwork]:
    """Train and measure every network of `design` in float32, and return their records.

    Parameters
    ----------
    out
        The folder for the records and the weights. A later call makes only what it lacks.
    design
        The networks to train. The default is the book's.
    measures
        Your own, as in ``generalisation.run``. Every call computes them afresh for the observed
        networks, and saves them in their records.
    data
        ``"cifar10"``, or your own ``((X, y), (X, y))`` for training and test, with each X of shape
        (images, channels, height, width). Training needs ``n_train`` images for each trial, or for
        the observed networks alone, and as many again to spare.
    cifar, jobs, scheduler, device
        As for `run_study`.
    progress
        State the likely cost before training, and show a progress bar.
    only
        Make just the networks with these names, such as ``"observed-000"``.
    """
    design = design or Design()
    source = choose_data(data, cifar)
    data_name = data if isinstance(data, str) else OWN
    _require_images(source, design)
    taken = {*KNOWN, *LAYERS, *Plan.__annotations__, *FittedNetwork.__annotations__}
    own = own_measures(measures, taken)
    where: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "device": device}

    work = Work(
        name=FOLDER,
        kind=FittedNetwork,
        jobs={plan.name: partial(_job, source, data_name, design, plan) for plan in design},
        conditions={
            "n_train": design.n_train,
            "goal": design.loss,
            "most_epochs": design.most_epochs,
            "side": design.side,
            "stop": STOP,
            "data_digest": source.images.digest,
        },
    )
    if progress:
        done = work.records(Path(out))
        wanted = [plan for plan in design if only is None or plan.name in only]
        left = [plan for plan in wanted if plan.name not in done]
        announce(left, source, design)
    trained = work.run(out, only=only, progress=progress, **where)
    if not own:
        return trained

    # A second pass. `_own_jobs` erases earlier values, so no record is whole and every job runs.
    measuring = replace(
        work,
        name="measuring",
        jobs=_own_jobs(trained, own, out, source, design),
        whole=lambda record: own.keys() <= record.measures.keys(),
    )
    measured = {record.stem: record for record in measuring.run(out, progress=progress, **where)}
    return [measured.get(record.stem, record) for record in trained]


def _require_images(source: DataSet, design: Design) -> None:
    count, *shape = source.images.train[0].shape
    if len(shape) != 3 or min(shape[1:]) < LEAST_SIDE:
        raise ValueError(
            f"data must hold images of shape (channels, height, width), at least {LEAST_SIDE} "
            f"pixels a side, but a sample has shape {tuple(shape)}"
        )
    sets = 1 + max(design.trials, 1)
    if count < sets * design.n_train:
        raise ValueError(
            f"this design needs {sets} sets of {design.n_train:,} training images, but there are "
            f"{count:,} images. Give design=Design(n_train={count // sets}), or fewer trials."
        )


def _job(source: DataSet, data_name: str, design: Design, plan: Plan, job: Job) -> FittedNetwork:
    (x, y), spare, (test_x, test_y) = splits(source, design, plan.sample, job.device)
    build = partial(untrained, plan, x.shape[1:], len(source.images.classes))
    with seeded(plan.seed, [job.device]):
        network = build().to(job.device)
        start = clock(job.device)
        epochs = fit(network, plan, design, (x, y))
        network = fold_batch_norm(network)
        trained = clock(job.device)

        measures, features = _measure(network, x, y)
        test_features = outputs(network[:-1], test_x)
        probe_error = None
        if plan.layer is None:
            fresh = fold_batch_norm(build().to(job.device))
            measures |= _probes(network, fresh, (x, y), features, plan.seed)
            measures |= pair_geometry(nn.Identity(), features, y, plan.seed)
            probe_error = last_probe_error((features, y), (test_features, test_y), plan.seed)

    head = network[-1]
    record = FittedNetwork(
        plan=plan,
        n_train=design.n_train,
        goal=design.loss,
        most_epochs=design.most_epochs,
        data=data_name,
        side=design.side,
        stop=STOP,
        epochs=round(epochs, 2),
        measures=measures,
        train_error=round(1 - accuracy(head, features, y), 6),
        spare_error=round(1 - accuracy(network, *spare), 6),
        test_error=round(1 - accuracy(head, test_features, test_y), 6),
        probe_error=probe_error,
        test_separation=float(separation(test_features, test_y)),
        data_digest=source.images.digest,
        environment=describe(job.device, torch.float32) | environment(),
        seconds={
            "train": round(trained - start, 1),
            "measure": round(clock(job.device) - trained, 1),
        },
    )
    job.files[plan.name + SUFFIX] = pack(network.state_dict(), record)
    return record


def _measure(
    network: nn.Sequential, x: torch.Tensor, y: torch.Tensor
) -> tuple[dict[str, float], torch.Tensor]:
    """The measures that every network gets, and the images' features at the last layer."""
    # The separation at the input, and after each of the three pools.
    ends = [k + 1 for k, (name, _) in enumerate(network.named_children()) if "pool" in name]
    features = x
    separations = [float(separation(x, y))]
    for start, end in pairwise([0, *ends]):
        features = outputs(network[start:end], features)
        separations.append(float(separation(features, y)))
    features = features.flatten(1)

    _, _, middle, last = separations
    found = {
        "middle": middle,
        "last": last,
        "growth": growth(separations),
        "shifted": 1 - accuracy(network, shifted(x), y),
        "mixed": 1 - accuracy(network, mixed(x, y), y),
    }
    return found | margins(network, x, y) | baselines(network, x, y), features


def _probes(
    network: nn.Sequential, fresh: nn.Sequential, data: Tensors, features: torch.Tensor, seed: int
) -> dict[str, float]:
    """Each probe's error on a quarter of the training images. `fresh` is the network untrained."""
    x, y = data
    found = probe_errors(network, x, y, seed, ("relu1", "pool1"), turns=1)
    found["probe_untrained"] = probe_errors(fresh, x, y, seed, ("relu1",), turns=1)["probe_relu1"]
    held = held_out(y, turn=0)
    fitted, scored = (features[~held], y[~held]), (features[held], y[held])
    return found | {"probe_pool3": last_probe_error(fitted, scored, seed)}


def _own_jobs(
    records: list[FittedNetwork], own: OwnMeasures, out: Where, source: DataSet, design: Design
) -> dict[str, Callable[[Job], FittedNetwork]]:
    """A job for each observed network. Its record first loses its earlier values of `own`."""
    jobs: dict[str, Callable[[Job], FittedNetwork]] = {}
    for record in records:
        if record.plan.layer is None:
            _, state = unpack(FittedNetwork, out, record.stem)
            cleared = forget(own, record, out)
            jobs[record.stem] = partial(_own_job, source, design, cleared, state, own)
    return jobs


def _own_job(
    source: DataSet,
    design: Design,
    record: FittedNetwork,
    state: dict[str, torch.Tensor],
    own: OwnMeasures,
    job: Job,
) -> FittedNetwork:
    """The record with the reader's measures of the network that has this `state`."""
    (x, y), _, _ = splits(source, design, record.plan.sample, job.device)
    network = fold_batch_norm(untrained(record.plan, x.shape[1:], len(source.images.classes)))
    network.load_state_dict(state)
    values = apply_measures(own, network.to(job.device), x, y, record.plan.seed, record.stem)
    return replace(record, measures=record.measures | values)
