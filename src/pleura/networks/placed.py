"""A linear head that also learns where in the image each class's evidence counts."""

import torch
from torch import nn
from torch.nn import functional

from pleura.networks.znet import ZNetHead, log_sum_exp_pool

PLACES = 5  # along a side
SHARED = 0.3
QUICK = 10  # these few parameters have far to go, and Adam moves each by about the rate


class PlacedHead(ZNetHead):
    """Each class's map has a part that all classes share, and is scaled by a smooth field of its own."""

    def __init__(self, channels: int, classes: int, *, depth: int, sharpness: float) -> None:
        super().__init__(channels, classes, depth=depth, sharpness=sharpness, pool_maps=True)
        self.prediction = nn.Conv2d(depth or channels, classes + 1, 1, bias=False)
        self.places = nn.Parameter(torch.zeros(1, classes, PLACES, PLACES))
        self.bias = nn.Parameter(torch.zeros(classes))

    def evidence(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        activations = self.transition(features).float()
        with torch.autocast(activations.device.type, enabled=False):
            maps = self.prediction(activations)
            gains = functional.interpolate(QUICK * self.places, maps.shape[2:], mode="bilinear").exp()
            maps = (maps[:, 1:] + SHARED * maps[:, :1]) * gains
            return log_sum_exp_pool(maps, self.sharpness) + QUICK * self.bias, maps
