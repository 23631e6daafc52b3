"""The text detector: from a grey image to a logit for each cell of 4 x 4 pixels."""

import torch
from torch import nn
from torch.nn import functional

STRIDE = 4


class TextNet(nn.Module):
    """Strokes are seen at the fine level; the coarser two tell letters from vessels and wires."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(1, 32, 6, STRIDE), _layer(32, 16, 3))
        self.middle = nn.Sequential(_layer(16, 32, 4, 2), _layer(32, 32, 3), _layer(32, 32, 3))
        self.coarse = nn.Sequential(_layer(32, 64, 4, 2), _layer(64, 64, 3), _layer(64, 32, 3))
        self.merge = _layer(32, 16, 3)
        self.head = nn.Sequential(_layer(16, 16, 1), nn.Conv2d(16, 1, 3, padding=1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        fine = self.fine(images.float() / 64 - 2)
        middle = self.middle(fine)
        middle = self.merge(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        logits: torch.Tensor = self.head(fine + functional.interpolate(middle, scale_factor=2))
        return logits.float()


def _layer(before: int, after: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - stride) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))
