"""Train a network of the study until it reaches one training loss."""

from collections.abc import Callable, Iterator
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import nn

from sepnb._training import shuffled_batches
from sepnb.experiments._one_loss import train_to
from sepnb.experiments.causes.design import LAYERS, Design, Plan
from sepnb.experiments.causes.measures import separation
from sepnb.runs import DataSet
from sepnb.runs.tensors import BATCH, Tensors, prepare
from sepnb.study import Protocol, build_cnn

#: The convolutions before each of the three pools, for each depth.
BLOCKS = {3: (1, 1, 1), 5: (1, 2, 2)}
#: Each optimiser's rate and weight decay. Both decays shrink a weight by 0.05% in a full step,
#: since momentum lengthens SGD's steps tenfold.
RATES = {"sgd": (0.05, 0.001), "adam": (0.005, 0.1)}
MOMENTUM = 0.9
#: The rates suit images of so many pixels. Larger ones give the head more inputs, so that a step
#: moves its scores further, and the rate falls in proportion.
PIXELS = 16 * 16
#: The loss of a batch of images and their labels.
Loss = Callable[[Tensors], torch.Tensor]


def splits(source: DataSet, design: Design, sample: int, device: torch.device) -> list[Tensors]:
    """The training, spare and test images, averaged down to the design's side if they are larger.

    The training set is cut into blocks of ``n_train``. Block 0 is spare, and `sample` + 1 trains.
    """
    count = design.n_train
    (x, y), testing = prepare(source.images, (sample + 2) * count, device, "float32")
    training = x[-count:], y[-count:]
    spare = x[:count], y[:count]
    height, width = (min(length, design.side) for length in x.shape[2:])
    return [
        (F.adaptive_avg_pool2d(images, (height, width)), labels)
        for images, labels in (training, spare, testing)
    ]


def untrained(plan: Plan, shape: tuple[int, ...], classes: int) -> nn.Sequential:
    protocol = Protocol(name=plan.name, width=plan.width, pool=plan.pool)
    generator = torch.Generator().manual_seed(plan.seed)
    network = build_cnn(BLOCKS[plan.depth], shape, classes, protocol, generator)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def penalty(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The angle whose squared cosine is the separation. As it falls, the separation rises.

    Its gradient has the length 1 / ‖centred features‖, so it pushes equally hard on any labels.
    """
    return separation(features, labels).sqrt().acos()


def penalised(network: nn.Sequential, plan: Plan, y: torch.Tensor) -> tuple[Loss, torch.Tensor]:
    """The plan's loss, and two labels for each image: its own, and one for the penalty."""
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(plan.seed))
    labels = torch.stack([y, y[order.to(y.device)] if plan.shuffled else y], 1)

    # Cut the network after the layer that the penalty pushes. With no penalty, any cut will do.
    names = [name for name, _ in network.named_children()]
    cut = 1 + names.index(LAYERS.get(plan.layer or "", "pool3"))
    body, rest = network[:cut], network[cut:]

    def loss(batch: Tensors) -> torch.Tensor:
        images, both = batch
        true, pushed = both.T
        features = body(images)
        extra = plan.strength * penalty(features, pushed) if plan.strength else 0
        return F.cross_entropy(rest(features), true) + extra

    return loss, labels


def fit(
    network: nn.Sequential,
    plan: Plan,
    design: Design,
    data: Tensors,
    loss: Loss | None = None,
    pace: float = 1,
) -> float:
    """Train until the cross-entropy on the unshifted images is the goal, and return the epochs.

    A `loss` takes the place of the plan's own, and `pace` scales the optimiser's rate.
    """
    x, labels = data
    pace *= min(1, PIXELS / x[0, 0].numel())
    if loss is None:
        loss, labels = penalised(network, plan, labels)
    return train_to(
        design.loss,
        network,
        data,
        loss=loss,
        batches=_batches(plan, design, x, labels),
        optimiser=_optimiser(network, plan, pace),
        most_epochs=design.most_epochs,
    )


def _batches(
    plan: Plan, design: Design, x: torch.Tensor, labels: torch.Tensor
) -> Iterator[Tensors]:
    generator = torch.Generator().manual_seed(plan.seed)
    size = min(BATCH, len(labels))

    # With `shift`, a stream of plain batches and one of shifted batches take turns.
    streams = [
        shuffled_batches(
            x, labels, epochs=design.most_epochs, size=size, shift=shift, generator=generator
        )
        for shift in ([None, 1] if plan.shift else [None])
    ]
    for stream in cycle(streams):
        yield next(stream)


def _optimiser(network: nn.Module, plan: Plan, pace: float) -> torch.optim.Optimizer:
    rate, decay = RATES[plan.optimiser]
    rate *= pace
    decay = decay if plan.decay else 0.0
    weights = network.parameters()
    if plan.optimiser == "adam":
        return torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    return torch.optim.SGD(weights, rate, MOMENTUM, weight_decay=decay, nesterov=True, fused=True)
