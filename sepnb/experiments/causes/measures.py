"""Measures of separability that need only a trained classifier and its training samples."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from sepnb.probing.studies import quiet_margins
from sepnb.runs.tensors import outputs

#: The margins are medians over at most so many of the training images, which are in random order.
MARGIN_IMAGES = 4000


def separation(features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The share of the features' variance that lies between the means of the classes."""
    centred = features.flatten(1) - features.flatten(1).mean(0)
    member = F.one_hot(labels).to(centred.dtype)  # (samples, classes)
    sizes = member.sum(0).clamp(min=1)
    means = member.T @ centred / sizes[:, None]
    return (member @ means).square().sum() / centred.square().sum()


def growth(separations: list[float]) -> float:
    """The slope of log(S / (1 − S)) from layer to layer, where S is the separation."""
    odds = [math.log(share / (1 - share)) for share in separations]
    return float(np.polyfit(range(len(odds)), odds, 1)[0])


def radius(features: torch.Tensor) -> torch.Tensor:
    """The root mean square distance of the features from their mean."""
    return features.var(0, correction=0).sum().sqrt()


@torch.no_grad()
def last_margin(features: torch.Tensor, head: Any, labels: torch.Tensor) -> float:
    """The median distance to the nearest of the head's boundaries, over the features' radius."""
    scores = head(features)
    own = labels[:, None]
    # The boundary between the classes k and j is (score_k - score_j) / |w_k - w_j| away.
    distances = (scores.gather(1, own) - scores) / torch.cdist(head.weight, head.weight)[labels]
    # A sample's own class gave 0 / 0, and must not count.
    nearest = distances.scatter(1, own, math.inf).amin(1)
    return float(nearest.quantile(0.5) / radius(features))


def margins(network: nn.Sequential, x: torch.Tensor, y: torch.Tensor) -> dict[str, float]:
    """The two margins in the input, and that of the last layer."""
    x, y = x[:MARGIN_IMAGES], y[:MARGIN_IMAGES]
    in_the_input = quiet_margins(network, x, y).median()
    return {
        "input_margin": float(in_the_input["euclidean"]),
        "data_margin": float(in_the_input["data_metric"]),
        "last_margin": last_margin(outputs(network[:-1], x), network[-1], y),
    }


def shifted(images: torch.Tensor) -> torch.Tensor:
    """The images moved by a pixel, in turn down, up, right and left, with reflected edges."""
    height, width = images.shape[2:]
    padded = F.pad(images, (1, 1, 1, 1), mode="reflect")
    moved = torch.empty_like(images)
    for k, (top, left) in enumerate([(0, 1), (2, 1), (1, 0), (1, 2)]):
        moved[k::4] = padded[k::4, :, top : top + height, left : left + width]
    return moved


def mixed(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The midpoint of each sample and the one before it in its class."""
    partners = torch.empty_like(x)
    for label in y.unique():
        partners[y == label] = x[y == label].roll(1, 0)
    return (x + partners) / 2
