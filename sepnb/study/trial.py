"""One trial: train a network, probe each of its layers, and measure their geometry."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import nn

from sepnb._hardware import Device, best_device, clock, describe, fast_dtype, strict_arithmetic
from sepnb.datasets.cifar import load_cifar10
from sepnb.datasets.digits import shifted_digits
from sepnb.datasets.images import Images
from sepnb.probing import probe_layers
from sepnb.results.storage import environment
from sepnb.results.trials import Trial
from sepnb.study.measures import measure_geometry
from sepnb.study.networks import build_network, fold_batch_norm
from sepnb.study.protocol import DEPTHS, PROFILES, Protocol
from sepnb.study.training import accuracy, train

PROBED = ("conv?", "relu?", "pool?")
#: Seed 0 of a profile keeps its probes' scores for this many test images, to draw projections.
KEPT_SCORES = 600
Tensors = tuple[torch.Tensor, torch.Tensor]


def run_trial(
    protocol: Protocol,
    depth: int,
    seed: int,
    *,
    cifar: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    precision: str | None = None,
    progress: bool = False,
) -> Trial:
    """Train the network with `depth` convolutions from `seed`, and probe every layer.

    `cifar`, `device` and `precision` are as for `run_study`. The CPU uses one thread, so that the
    same seed gives the same trial however many run at once.
    """
    if depth not in DEPTHS:
        raise ValueError(f"depth must be one of {DEPTHS}, got {depth}")
    device = best_device(device)
    data = load_images(protocol.data, os.fspath(cifar) if cifar else None)
    with _reproducible():
        started, marks = time.perf_counter(), [clock(device)]
        training, testing = prepare(data, protocol.n_train, device, precision)
        network = _trained(protocol, depth, seed, data, training, progress)
        marks.append(clock(device))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            profile = probe_layers(  # the profile itself records which probes converged
                network,
                training,
                testing,
                PROBED,
                seed,
                epochs=protocol.probe_epochs,
                max_features=protocol.project or 2**31,
                reduce="project" if protocol.project else "pool",
                shuffled=protocol.shuffled,
                keep_scores=KEPT_SCORES if seed == 0 and protocol.name in PROFILES else 0,
                cache_bytes=2**30 if protocol.project else 0,
                progress=progress,
            )
        marks.append(clock(device))
        score = accuracy(network, *testing)
        wanted = protocol.name in PROFILES
        geometry = measure_geometry(network, PROBED, *testing, seed=seed) if wanted else []
        marks.append(clock(device))

    if profile.scores is not None:
        profile = replace(profile, scores=profile.scores.astype(float).round(1))
    seconds = dict(zip(("train", "probe", "measure"), np.diff(marks).tolist(), strict=True))
    seconds["wall"] = time.perf_counter() - started
    return Trial(
        protocol=protocol.to_dict(),
        depth=depth,
        seed=seed,
        data_digest=data.digest,
        accuracy=score,
        profile=replace(profile, classes=data.classes),
        geometry=geometry,
        environment=describe(device, training[0].dtype) | environment(),
        seconds={stage: round(value, 1) for stage, value in seconds.items()},
    )


@lru_cache(maxsize=1)
def load_images(data: str, cifar: str | None) -> Images:
    return load_cifar10(cifar) if data == "cifar10" else shifted_digits()


def prepare(
    data: Images, n_train: int | None, device: torch.device, precision: str | None = None
) -> tuple[Tensors, Tensors]:
    """Both splits on the device, in one fixed random order, centred and in channels-last format.

    The centre is a whole number and the unit a power of two, so bfloat16 holds each pixel exactly.
    """
    if n_train and n_train > len(data.train[1]):
        raise ValueError(f"n_train is {n_train:,}, but there are {len(data.train[1]):,} images")
    centre = round(data.train[0].mean())
    splits = []
    for (images, labels), count in ((data.train, n_train), (data.test, None)):
        rows = np.random.default_rng(0).permutation(len(labels))[:count]
        x = torch.from_numpy(images[rows]).to(device)  # as bytes, which are the fewest to copy
        x = x.to(fast_dtype(device, precision), memory_format=torch.channels_last)
        splits.append((x.sub_(centre).div_(64), torch.from_numpy(labels[rows]).to(device)))
    return splits[0], splits[1]


def _trained(
    protocol: Protocol, depth: int, seed: int, data: Images, training: Tensors, progress: bool
) -> nn.Sequential:
    """The trained network, with its batch norm folded into the convolutions."""
    images = training[0]
    generator = torch.Generator().manual_seed(100 * seed + depth)
    network = build_network(protocol, depth, images.shape[1:], len(data.classes), generator)
    train(
        network,
        *training,
        epochs=protocol.epochs,
        optimiser=protocol.optimiser,
        mirror=protocol.data == "cifar10",
        generator=generator,
        progress=progress,
    )
    return fold_batch_norm(network).to(images.dtype)


@contextmanager
def _reproducible() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1), strict_arithmetic():
            yield
    finally:
        torch.set_num_threads(threads)
