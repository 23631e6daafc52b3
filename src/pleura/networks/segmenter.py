"""A small U-Net that outlines lesions."""

import torch
from torch import nn
from torch.nn import functional

WIDTHS = (24, 48, 64)
STRIDE = 2 ** len(WIDTHS)  # an input's side is a multiple of this


class Segmenter(nn.Module):
    """From uint8 frames to a logit a pixel.

    It works at half resolution and below, four pixels to a cell, which is several times cheaper than a
    U-Net's usual first level. `centred` tells it each pixel's distance from the middle, where a crop's
    lesion lies.
    """

    def __init__(self, *, centred: bool) -> None:
        super().__init__()
        self.centred = centred
        fine, middle, coarse = WIDTHS
        self.fine = nn.Sequential(convolution(1 + centred, fine, 2, kernel=4), convolution(fine, fine))
        self.middle = nn.Sequential(convolution(fine, middle, 2, kernel=4), convolution(middle, middle))
        self.coarse = nn.Sequential(
            convolution(middle, coarse, 2, kernel=4),
            convolution(coarse, coarse),
            convolution(coarse, coarse),
            convolution(coarse, middle, kernel=1),
        )
        self.up_middle = nn.Sequential(convolution(middle, middle), convolution(middle, fine, kernel=1))
        self.up_fine = nn.Sequential(convolution(fine, fine), nn.Conv2d(fine, 4, 3, padding=1))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        planes = frames.float() / 64 - 1.5
        if self.centred:
            across = torch.linspace(-2, 2, planes.shape[-1], device=planes.device)
            distance = (across**2 + across[:, None] ** 2).sqrt() - 1
            planes = torch.cat([planes, distance.expand_as(planes)], 1)
        fine = self.fine(planes)
        middle = self.middle(fine)
        middle = self.up_middle(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        cells = self.up_fine(fine + functional.interpolate(middle, scale_factor=2))
        return functional.pixel_shuffle(cells.float(), 2)


class Mirrored(nn.Module):
    """A segmenter's probabilities for one frame, averaged over the frame's four mirror images."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, frame: torch.Tensor) -> torch.Tensor:
        flips = ([2], [3], [2, 3])
        frame = frame.float()
        plain, *mirrored = self.segmenter(torch.cat([frame, *map(frame.flip, flips)])).sigmoid().split(1)
        return torch.cat([plain, *map(torch.flip, mirrored, flips)]).mean(0)[0]


def convolution(before: int, after: int, stride: int = 1, *, kernel: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )
