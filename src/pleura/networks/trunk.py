"""A network from images to a grid of features, and where that grid lies on the image."""

import math

import numpy as np
import torch
from torch import nn

TOLERATED_OFFSET = 0.2  # of a cell


class Trunk(nn.Module):
    """(batch, channels, size, size) -> (batch, *shape)."""

    alignment: torch.Tensor | None

    def __init__(self, body: nn.Module, channels: int, size: int, *, convolutional: bool = True) -> None:
        super().__init__()
        self.body = body.eval()
        noise = torch.randn(2, channels, size, size, generator=torch.Generator().manual_seed(0))
        features = body(noise.requires_grad_(convolutional))
        self.shape: tuple[int, int, int] = tuple(features.shape[1:])
        """Channels, rows and columns."""
        alignment = _alignment(_cell_centres(noise, features), size) if convolutional else None
        self.register_buffer("alignment", alignment)
        body.train()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.body(images)
        return features

    def align(self, maps: torch.Tensor) -> torch.Tensor:
        """Maps over the features' grid, resampled so that their cells cover the image evenly."""
        return maps if self.alignment is None else self.alignment @ maps @ self.alignment.T


def _cell_centres(images: torch.Tensor, features: torch.Tensor) -> np.ndarray:
    """In pixels. Strides and padding shift them: a ResNet's lie half a cell up and to the left."""
    size, cells = images.shape[-1], features.shape[-1]
    middle = slice((cells - 1) // 2, cells // 2 + 1)
    [gradient] = torch.autograd.grad(features[..., middle, middle].square().sum(), images)
    pull = gradient.abs().sum((0, 1)).double().numpy()
    centre = np.average(np.arange(size) + 0.5, weights=pull.sum(0) + pull.sum(1) + 1e-30)
    stride = 2 ** round(math.log2(size / cells))
    return np.asarray(centre + stride * (np.arange(cells) - (cells - 1) / 2))


def _alignment(centres: np.ndarray, size: int) -> torch.Tensor | None:
    """The matrix that interpolates from these centres to an even grid twice as fine, if one is needed."""
    cells = len(centres)

    def even(count: int) -> np.ndarray:
        return (np.arange(count) + 0.5) * size / count

    if np.abs(centres - even(cells)).max() < TOLERATED_OFFSET * size / cells:
        return None
    columns = [np.interp(even(2 * cells), centres, one) for one in np.eye(cells)]
    return torch.tensor(np.column_stack(columns), dtype=torch.float32)
