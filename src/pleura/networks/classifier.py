"""What every network offers to training and export."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pleura.networks.trunk import Trunk
from pleura.preprocessing.colours import palette


class Head(nn.Module):
    """From a trunk's features to logits and class maps."""

    outputs: tuple[str, ...] = ("logits", "maps")
    """The names of what `forward` returns."""
    pace: float = 1
    """Its share of the learning rate."""

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        """All that training needs."""
        return self.forward(features)[0]

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        raise NotImplementedError


class Classifier(nn.Module):
    """Grey images (batch, 1, size, size) in 0..255 -> logits (batch, classes) and class maps.

    The maps are (batch, classes, rows, columns) and cover the input; higher means more evidence.
    """

    palette: torch.Tensor
    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, trunk: Trunk, head: Head, colours: str = "grey") -> None:
        super().__init__()
        self.trunk, self.head = trunk, head
        self.register_buffer("palette", torch.tensor(palette(colours)).float())
        self.register_buffer("mean", torch.tensor(0.0))
        self.register_buffer("deviation", torch.tensor(255.0))

    def standardise_like(self, images: np.ndarray) -> None:
        """Scale inputs by the mean and deviation of these, not to 0..1."""
        counts = np.bincount(images.ravel(), minlength=256).repeat(self.palette.shape[1])
        values = self.palette.numpy().ravel()
        mean = np.average(values, weights=counts)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
        # A whole number and a power of two, so that standardised values are exact in bfloat16.
        self.mean.fill_(round(mean))
        self.deviation.fill_(2 ** round(np.log2(max(deviation, 1))))

    def features(self, images: torch.Tensor) -> torch.Tensor:
        if self.palette.shape[1] == 1:
            inputs = (images.float() - self.mean) / self.deviation
        else:
            levels = (images[:, 0].round() if images.is_floating_point() else images[:, 0]).int()
            inputs = functional.embedding(levels, (self.palette - self.mean) / self.deviation)
            inputs = inputs.permute(0, 3, 1, 2)
        features: torch.Tensor = self.trunk(inputs)
        return features

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return self.head.logits(self.features(images))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, maps, *further = self.head(self.features(images))
        return logits, self.trunk.align(maps), *further


def above_average(maps: torch.Tensor) -> torch.Tensor:
    """Only the evidence above each map's mean: the raw map would light up half the chest."""
    return (maps - maps.mean((2, 3), keepdim=True)).relu()
