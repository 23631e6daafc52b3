"""Z-Net's head: a transition layer, log-sum-exp pooling and a linear prediction layer."""

import torch
from torch import nn

from pleura.networks.classifier import Head, above_average


def log_sum_exp_pool(maps: torch.Tensor, sharpness: float) -> torch.Tensor:
    """Between each map's mean (sharpness near 0) and its maximum (large sharpness)."""
    values = maps.flatten(2)
    peak = values.amax(2, keepdim=True)
    return peak.squeeze(2) + (sharpness * (values - peak)).exp().mean(2).log() / sharpness


class ZNetHead(Head):
    """The paper pools the transition's channels. `pool_maps` pools the class maps instead.

    At depth 0 the transition is a batch norm alone, so the head is linear.
    """

    def __init__(self, channels: int, classes: int, *, depth: int, sharpness: float, pool_maps: bool) -> None:
        super().__init__()
        self.transition = (
            nn.Sequential(
                nn.Conv2d(channels, depth, 1, bias=False), nn.BatchNorm2d(depth), nn.ReLU(inplace=True)
            )
            if depth
            else nn.BatchNorm2d(channels)
        )
        self.prediction = nn.Conv2d(depth or channels, classes, 1)
        self.sharpness = sharpness
        self.pool_maps = pool_maps

    def evidence(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits, and each cell's own."""
        activations = self.transition(features).float()
        with torch.autocast(activations.device.type, enabled=False):
            maps = self.prediction(activations)
            if self.pool_maps:
                return log_sum_exp_pool(maps, self.sharpness), maps
            pooled = log_sum_exp_pool(activations, self.sharpness)
            return self.prediction(pooled[..., None, None]).flatten(1), maps

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, maps = self.evidence(features)
        return logits, above_average(maps) if self.pool_maps else maps
