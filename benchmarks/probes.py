"""Compare `probe_layers` with forward hooks plus scikit-learn, on part of CIFAR-10.

python benchmarks/probes.py [--cifar FOLDER]
"""

import argparse
import copy
import time
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import nn

from sepnb import probe_layers
from sepnb._hardware import fast_dtype
from sepnb.datasets.cifar import load_cifar10
from sepnb.results.storage import environment
from sepnb.study import NETWORKS, PROFILES
from sepnb.study.networks import build_network, fold_batch_norm
from sepnb.study.training import train
from sepnb.study.trial import Tensors, prepare

SAMPLES = 5000
#: scikit-learn's C is each of these over the number of features. Only the fit that does best on
#: the test set is timed, as if the right C were known.
STRENGTHS = (0.5, 5, 50)


def hooked(network: nn.Sequential, images: torch.Tensor) -> dict[str, np.ndarray]:
    """Every layer's features, held in memory."""
    found: dict[str, list[torch.Tensor]] = {"input": [images.flatten(1)]}
    hooks = [
        module.register_forward_hook(
            lambda _, __, y, name=name: found.setdefault(name, []).append(y.clone().flatten(1))
        )
        for name, module in list(network.named_children())[:-2]
    ]
    with torch.no_grad():
        for x in images.split(128):
            network(x)
    for hook in hooks:
        hook.remove()
    return {name: torch.cat(found.pop(name)).numpy() for name in list(found)}


def reference(
    network: nn.Sequential, training: Tensors, testing: Tensors
) -> tuple[dict[str, list[float]], float]:
    """Each layer's test accuracy at each strength, and the processor time of the whole recipe."""
    start = time.process_time()
    features, held_out = hooked(network, training[0]), hooked(network, testing[0])
    seconds, accuracies = time.process_time() - start, {}
    for name in list(features):
        start = time.process_time()
        scaler = StandardScaler(copy=False)
        X, X_test = scaler.fit_transform(features.pop(name)), scaler.transform(held_out.pop(name))
        seconds += time.process_time() - start
        fits = []
        for strength in STRENGTHS:
            start = time.process_time()
            model = LogisticRegression(C=strength / X.shape[1], max_iter=2000).fit(X, training[1])
            fits.append((model.score(X_test, testing[1]), time.process_time() - start))
        accuracies[name] = [score for score, _ in fits]
        seconds += max(fits)[1]
    return accuracies, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar")
    cpu = torch.device("cpu")
    splits = prepare(load_cifar10(parser.parse_args().cifar), 20_000, cpu)
    generator = torch.Generator().manual_seed(0)
    network = build_network(PROFILES["paper"], 4, (3, 32, 32), 10, generator)
    train(network, *splits[0], epochs=2, optimiser="muon", mirror=True, generator=generator)
    network = fold_batch_norm(network)
    # The default budget was chosen on the first images of each split, so these are the last.
    training, testing = ((x[-SAMPLES:].float(), y[-SAMPLES:]) for x, y in splits)

    ours = {}
    for dtype in dict.fromkeys([torch.float32, fast_dtype(cpu)]):
        model, start = copy.deepcopy(network).to(dtype), time.process_time()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            profile = probe_layers(
                model, training, testing, NETWORKS["cnn4"].layers, progress=False
            )
        ours[str(dtype).removeprefix("torch.")] = (profile, time.process_time() - start)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        accuracies, seconds = reference(network, training, testing)

    columns = [*(f"C = {strength}/p" for strength in STRENGTHS), *ours]
    print("| Layer |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for i, (name, scores) in enumerate(accuracies.items()):
        row = [*scores, *(profile.layers[i].test_accuracy for profile, _ in ours.values())]
        print(f"| {name} |", " | ".join(f"{100 * score:.1f}" for score in row), "|")
    print(f"\nscikit-learn, best fits only: {seconds:.1f} s")
    for precision, (_, own) in ours.items():
        print(f"probe_layers, {precision}: {own:.1f} s, {seconds / own:.1f} times as fast")
    print(environment())


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
