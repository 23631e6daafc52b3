"""The input guard's network: from a thumbnail to the log probability of each pose, and of junk."""

from itertools import pairwise

import torch
from torch import nn

from pleura.inference.guard import JUNK, THUMBNAIL_SIDE

WIDTHS = (1, 16, 32, 64, 96)


class GuardNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in pairwise(WIDTHS):
            layers += _convolution(before, after, stride=2)
            if after in (32, 64):
                layers += _convolution(after, after, stride=1)
        cells = (THUMBNAIL_SIDE // 2 ** (len(WIDTHS) - 1)) ** 2
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(cells * WIDTHS[-1], JUNK + 1))

    def forward(self, thumbnails: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.layers(thumbnails.float() / 64 - 2)
        return logits.float().log_softmax(1)


def _convolution(before: int, after: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
