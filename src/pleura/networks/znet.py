"""Z-Net: a trunk, a transition layer, log-sum-exp pooling and a linear prediction layer."""

import torch
from torch import nn

from pleura.networks.classifier import Classifier


def log_sum_exp_pool(maps: torch.Tensor, sharpness: float) -> torch.Tensor:
    """Between each map's mean (sharpness near 0) and its maximum (large sharpness)."""
    values = maps.flatten(2)
    peak = values.amax(2, keepdim=True)
    return peak.squeeze(2) + (sharpness * (values - peak)).exp().mean(2).log() / sharpness


class ZNet(Classifier):
    """The paper pools the transition's channels. `pool_maps` pools the class maps instead."""

    def __init__(
        self, trunk: nn.Module, channels: int, classes: int, *, depth: int, sharpness: float, pool_maps: bool
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.transition = nn.Sequential(
            nn.Conv2d(channels, depth, 1, bias=False), nn.BatchNorm2d(depth), nn.ReLU(inplace=True)
        )
        self.prediction = nn.Conv2d(depth, classes, 1)
        self.sharpness = sharpness
        self.pool_maps = pool_maps

    def classify(self, standardised: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        activations = self.transition(self.trunk(standardised)).float()
        with torch.autocast(activations.device.type, enabled=False):
            maps = self.prediction(activations)
            if self.pool_maps:
                # Only evidence above the image's average: the raw map would light up half the chest.
                return log_sum_exp_pool(maps, self.sharpness), (maps - maps.mean((2, 3), keepdim=True)).relu()
            pooled = log_sum_exp_pool(activations, self.sharpness)
            return self.prediction(pooled[..., None, None]).flatten(1), maps
