"""The small convolutional network with which the dual graph paper compares itself."""

from itertools import pairwise

import torch
from torch import nn

from pleura.networks.segmenter import convolution

WIDTHS = (1, 16, 32, 48, 64)


class SmallCNN(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(convolution(before, after, 2) for before, after in pairwise(WIDTHS)))
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(WIDTHS[-1], classes))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.layers(frames.float() / 64 - 1.5).mean((2, 3)))
        return logits.float()
