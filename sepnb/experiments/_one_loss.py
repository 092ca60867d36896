"""Train a network until its loss on the training images is a given goal, and no further.

Networks can be compared fairly only if they fit equally well. The loss is checked after each epoch,
by when it may be far past the goal. So the weights along that epoch are kept, and bisection finds a
point between them at which the loss is just under the goal.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import torch
import torch.nn.functional as F
from torch import nn

from sepnb._training import minimise
from sepnb.runs.tensors import BATCH, Tensors

#: A network has met its goal if its loss is below it by at most this share of it.
TOLERANCE = 0.02
#: The most sets of weights that are kept from one epoch.
SNAPSHOTS = 32
#: The most steps of bisection. Far fewer are usual.
HALVINGS = 20
State = dict[str, torch.Tensor]


def train_to(
    goal: float,
    network: nn.Module,
    data: Tensors,
    *,
    loss: Callable[[Tensors], torch.Tensor],
    batches: Iterator[Tensors],
    optimiser: torch.optim.Optimizer,
    most_epochs: int,
) -> float:
    """Lower `loss` until the plain cross-entropy on `data` is `goal`, and return the epochs.

    The rate falls in a straight line, and would reach zero with the last epoch that is allowed.
    """
    per_epoch = max(1, len(data[1]) // BATCH)
    snapshots = min(per_epoch, SNAPSHOTS)
    kept_after = [k * per_epoch // snapshots for k in range(snapshots + 1)]  # steps into an epoch
    epochs = float(most_epochs)

    def until_the_goal() -> Iterator[Tensors]:
        nonlocal epochs
        for epoch in range(most_epochs):
            network.train()
            path = [_state(network)]
            for start, end in pairwise(kept_after):
                yield from islice(batches, end - start)
                path.append(_state(network))
            if _loss_up_to(goal, network, data) <= goal:
                epochs = epoch + _go_back(goal, network, data, path)
                return

    steps = most_epochs * per_epoch
    minimise(loss, until_the_goal(), steps, [optimiser], lambda step: 1 - step / steps)
    return epochs


def _state(network: nn.Module) -> State:
    """A copy of the weights, and of the running means and variances of the batch norms."""
    everything = network.state_dict().items()
    return {key: value.clone() for key, value in everything if value.is_floating_point()}


@torch.no_grad()
def _loss_up_to(goal: float, network: nn.Module, data: Tensors) -> float:
    """The mean cross-entropy, or infinity as soon as it is sure to be above `goal`."""
    network.eval()
    x, y = data
    mean = 0.0
    for images, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
        mean += float(F.cross_entropy(network(images), labels, reduction="sum")) / len(y)
        if not mean <= goal:  # no later term is negative
            return math.inf
    return mean


def _go_back(goal: float, network: nn.Module, data: Tensors, path: list[State]) -> float:
    """Leave the network where `path` crosses the goal, and return the share of the path so far."""
    above, below = 0.0, 1.0  # shares of the path at which the loss is above and below the goal
    for _ in range(HALVINGS):
        middle = (above + below) / 2
        _move_to(middle, network, path)
        found = _loss_up_to(goal, network, data)
        if found > goal:
            above = middle
            continue
        below = middle
        if found >= (1 - TOLERANCE) * goal:
            break
    _move_to(below, network, path)
    return below


def _move_to(share: float, network: nn.Module, path: list[State]) -> None:
    """Load the weights at this share of the `path`, which runs straight between its snapshots."""
    place = share * (len(path) - 1)
    first = min(int(place), len(path) - 2)
    start, end = path[first], path[first + 1]
    between = {key: start[key].lerp(end[key], place - first) for key in start}
    network.load_state_dict(network.state_dict() | between)
