"""From a section through a candidate to the logit that it is a nodule."""

import torch
from torch import nn

from pleura.inference.scan.views import SIDE

STAGES = ((16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2))  # channels and stride
CELLS = (SIDE // 8) ** 2


class PatchNet(nn.Module):
    """It ends in a dense layer, not in pooling: the question is what lies at the centre."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 1
        for after, stride in STAGES:
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
            before = after
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(CELLS * before, 1))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.layers(patches.float() / 64 - 1.5)
        return logits.float()
