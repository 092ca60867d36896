"""Count the operators and the blocking copies in one step of the 9-layer network.

python benchmarks/operators.py [--device DEVICE]

A step's count is the difference between a longer run and a shorter one. On CUDA, torch itself
reports each wait for the device. Elsewhere, the operators that would wait there are counted:
those that take in a NumPy array or give out a Python number.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sepnb import probe_layers
from sepnb.runs.tensors import BATCH
from sepnb.study import NETWORKS, PROFILES, fold_batch_norm, train

PROBED = NETWORKS["cnn9"].layers
WOULD_BLOCK = {"lift_fresh", "_local_scalar_dense", "nonzero"}


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operators.append(func)
        return func(*args, **(kwargs or {}))


def count(run: Callable[[int], object], steps: int, device: torch.device) -> np.ndarray:
    """All operators, those that are not mere views, and blocking copies."""
    with warnings.catch_warnings(record=True, action="always") as caught, Recorder() as seen:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
        run(steps)
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("default")
        blocking = sum("called a synchronizing" in str(each.message) for each in caught)
    else:
        blocking = sum(op.overloadpacket.__name__ in WOULD_BLOCK for op in seen.operators)
    return np.array([len(seen.operators), sum(not op.is_view for op in seen.operators), blocking])


def per_step(device: torch.device, dtype: torch.dtype, side: int = 32) -> dict[str, np.ndarray]:
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(4 * BATCH, 3, side, side, generator=generator)
    images = images.to(device, dtype, memory_format=torch.channels_last)
    labels = torch.arange(len(images), device=device) % 10

    def network() -> torch.nn.Sequential:
        return NETWORKS["cnn9"].build(images.shape[1:], 10, PROFILES["paper"], generator)

    def training(steps: int) -> None:
        data = images[: steps * BATCH], labels[: steps * BATCH]
        train(network(), *data, epochs=1, optimiser="muon", mirror=True, generator=generator)

    def probing(cache_bytes: int) -> Callable[[int], object]:
        model = fold_batch_norm(network()).to(device, dtype, memory_format=torch.channels_last)
        data = images[:16], labels[:16]
        options = {"batch_size": 2, "cache_bytes": cache_bytes, "progress": False}
        return lambda steps: probe_layers(model, data, data, PROBED, epochs=steps / 8, **options)

    # The shorter and the longer run of a probe end in the same epoch, whose start is no step.
    runs = {
        "Training": (training, 2, 4),
        "Probing, from the network": (probing(0), 45, 48),
        "Probing, from the file of features": (probing(2**31), 45, 48),
    }
    return {
        name: (count(run, more, device) - count(run, fewer, device)) / (more - fewer)
        for name, (run, fewer, more) in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(parser.parse_args().device)
    print(
        "| Step | Precision | Operators | Without views | Blocking copies |\n|---|---|--:|--:|--:|"
    )
    for dtype in (torch.bfloat16, torch.float32):
        for name, counts in per_step(device, dtype).items():
            cells = " | ".join(f"{value:.0f}" for value in counts)
            print(f"| {name} | {str(dtype).removeprefix('torch.')} | {cells} |")
    print(f"\n{device}, torch {torch.__version__}")


if __name__ == "__main__":
    main()
