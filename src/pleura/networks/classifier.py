"""What every network offers to training and export."""

import torch
from torch import nn


class Classifier(nn.Module):
    """Grey images (batch, 1, size, size) in 0..255 -> logits (batch, classes) and class maps.

    The maps are (batch, classes, rows, columns) and cover the input; higher means more evidence.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        # Training sets both from its images.
        self.register_buffer("mean", torch.tensor(128.0))
        self.register_buffer("deviation", torch.tensor(64.0))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.classify((images.float() - self.mean) / self.deviation)

    def classify(self, standardised: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        raise NotImplementedError
