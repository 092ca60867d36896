"""Say what the training will cost, from a few steps on the reader's own processor.

The steps never run on a GPU. A card that this process had opened could be closed to its workers.
"""

import sys
from collections import Counter
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from sepnb._hardware import clock, seeded
from sepnb.experiments.causes.design import Design, Plan
from sepnb.experiments.causes.fitting import splits, untrained
from sepnb.runs import DataSet
from sepnb.runs.tensors import BATCH, Tensors

#: The estimate allows each network the time of so many epochs, for training, checks and measures.
USUAL_EPOCHS = 30
TIMED_STEPS = 3
CPU = torch.device("cpu")


def announce(plans: Sequence[Plan], source: DataSet, design: Design) -> None:
    if not plans:
        return
    (x, y), _, _ = splits(source, design, 0, CPU)
    batch, classes = (x[:BATCH], y[:BATCH]), len(source.images.classes)

    # Time each architecture once, and add up one step of every network.
    architectures = Counter(Plan(seed=0, depth=plan.depth, width=plan.width) for plan in plans)
    seconds = sum(
        count * _seconds_a_step(plan, batch, classes) for plan, count in architectures.items()
    )
    minutes_an_epoch = seconds * max(1, len(y) // BATCH) / 60
    print(
        f"Networks to train: {len(plans)}, on {len(y):,} images each. One after another on this "
        f"processor, they should take about {USUAL_EPOCHS * minutes_an_epoch:.1f} minutes, if each "
        f"needs {USUAL_EPOCHS} epochs to reach the goal. A run that is stopped resumes.",
        file=sys.stderr,
    )


@torch.enable_grad()
def _seconds_a_step(plan: Plan, batch: Tensors, classes: int) -> float:
    x, y = batch
    with seeded(plan.seed, [CPU]):  # which leaves the reader's random numbers alone
        network = untrained(plan, x.shape[1:], classes)
    times = []
    for _ in range(TIMED_STEPS):
        start = clock(CPU)
        F.cross_entropy(network(x), y).backward()
        times.append(clock(CPU) - start)
    return min(times)  # the first step also prepares its kernels
