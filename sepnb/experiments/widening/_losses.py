"""Losses that widen a margin.

Each is the mean of two cross-entropies: that of the examples as they are, and that after each has
moved a fixed distance towards the boundary. They differ in how that distance is measured.
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

from sepnb.experiments.causes.fitting import Loss
from sepnb.experiments.causes.measures import radius
from sepnb.experiments.widening._arms import Arm
from sepnb.runs.tensors import Tensors

#: The least squared length. The head starts at zero, where a root's slope is infinite, and where
#: the images' gradients are zero and have no direction.
TINY = 1e-30


def arm_loss(arm: Arm, network: nn.Sequential, data: Tensors, seed: int) -> Loss | None:
    """The loss with which `arm` trains, or None for the plain cross-entropy."""
    if not arm.metric:
        return None
    if arm.metric == "last_margin":
        return partial(_with_moved_features, network, arm.distance)
    return partial(_with_moved_images, network, covariance(arm.metric, data, seed), arm.distance)


def covariance(metric: str, data: Tensors, seed: int) -> torch.Tensor:
    """The Σ of a metric in the input, in which a move v has the length √(vᵀΣ⁻¹v)."""
    x, y = data
    pixels = x.flatten(1).clone()
    size = pixels.shape[1]
    if metric == "input_margin":
        return torch.eye(size, device=x.device)

    for label in y.unique():
        pixels[y == label] -= pixels[y == label].mean(0)
    if metric == "turned":
        noise = torch.randn(size, size, generator=torch.Generator().manual_seed(seed))
        rotation, _ = torch.linalg.qr(noise)
        pixels = pixels @ rotation.to(x.device)
    return pixels.T @ pixels / len(pixels)


def steepest_moves(gradients: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """For each gradient g, the move of length 1 that climbs most: Σg / √(gᵀΣg)."""
    g = gradients.flatten(1)
    moves = g @ sigma
    lengths = (moves * g).sum(1, keepdim=True).clamp(min=TINY).sqrt()
    return (moves / lengths).view(gradients.shape)


def _with_moved_images(
    network: nn.Module, sigma: torch.Tensor, distance: float, batch: Tensors
) -> torch.Tensor:
    images, labels = batch
    images = images.clone().requires_grad_()
    # This pass gives the images' gradients, and leaves those of the unmoved term on the weights.
    # The caller adds those of the moved term. Both passes update the batch norms' running means.
    (F.cross_entropy(network(images), labels) / 2).backward()
    assert images.grad is not None
    moved = images.detach() + distance * steepest_moves(images.grad, sigma)
    return F.cross_entropy(network(moved), labels) / 2


def _with_moved_features(network: nn.Sequential, distance: float, batch: Tensors) -> torch.Tensor:
    """The `distance` is in units of the features' radius, as the last layer's margin is."""
    images, labels = batch
    head = network[-1]
    features = network[:-1](images)
    scores = head(features)
    # A move of length r straight at the boundary with class k adds r·|w_y - w_k| to that rival.
    weights = head.get_parameter("weight")
    apart = (weights[:, None] - weights).square().sum(-1).clamp(min=TINY).sqrt()
    moved = scores + distance * radius(features) * apart[labels]
    return (F.cross_entropy(scores, labels) + F.cross_entropy(moved, labels)) / 2
