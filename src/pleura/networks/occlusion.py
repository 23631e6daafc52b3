"""Class maps for any head, by occlusion: how far a logit falls when one cell has its usual features.

It asks nothing of the head but a linear first layer. Each cell's share of that layer's output is then
computed once, and only the few layers after it run again for each cell.
"""

import torch
from torch import nn
from torch.nn import functional

from pleura.engine import HANDOVER
from pleura.networks.classifier import Head, above_average

Shape = tuple[int, int, int]


class FirstLayer(nn.Module):
    """A linear layer over a grid of features."""

    def condense(self, features: torch.Tensor) -> torch.Tensor:
        """(batch, cells, values): each cell times its weights, without the bias."""
        raise NotImplementedError

    def spread(self, condensed: torch.Tensor) -> torch.Tensor:
        """(batch, cells, *output): what each cell adds to the output."""
        return condensed


class Flattened(FirstLayer):
    """A dense layer over all cells."""

    def __init__(self, shape: Shape, units: int) -> None:
        super().__init__()
        channels, rows, columns = shape
        self.dense = nn.Linear(rows * columns * channels, units)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(_cells(features).flatten(1), self.dense.weight, self.dense.bias)

    def condense(self, features: torch.Tensor) -> torch.Tensor:
        weights = torch.unflatten(self.dense.weight, 1, (-1, features.shape[1]))
        return (_cells(features).transpose(0, 1) @ weights.permute(1, 2, 0)).transpose(0, 1)


class Averaged(FirstLayer):
    """A dense layer over the cells' mean."""

    def __init__(self, shape: Shape, units: int) -> None:
        super().__init__()
        self.dense = nn.Linear(shape[0], units)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(features.mean((2, 3)), self.dense.weight, self.dense.bias)

    def condense(self, features: torch.Tensor) -> torch.Tensor:
        cells = _cells(features)
        return functional.linear(cells, self.dense.weight) / cells.shape[1]


class RowByRow(FirstLayer):
    """One dense layer over each row's cells: (batch, rows, units)."""

    def __init__(self, shape: Shape, units: int) -> None:
        super().__init__()
        channels, self.rows, self.columns = shape
        self.row = Flattened((channels, 1, self.columns), units)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.row.forward(_rows(features)).view(len(features), self.rows, -1)

    def condense(self, features: torch.Tensor) -> torch.Tensor:
        return self.row.condense(_rows(features)).reshape(len(features), self.rows * self.columns, -1)

    def spread(self, condensed: torch.Tensor) -> torch.Tensor:
        in_row = torch.eye(self.rows).repeat_interleave(self.columns, 0).to(condensed)
        return condensed[:, :, None] * in_row[..., None]


class Convolved(FirstLayer):
    """A convolution that keeps the grid's size."""

    reach: torch.Tensor

    def __init__(self, shape: Shape, filters: int, kernel: int) -> None:
        super().__init__()
        channels, *self.grid = shape
        self.convolution = nn.Conv2d(channels, filters, kernel, padding=kernel // 2)
        # (cells, taps, positions): 1 where a tap carries a cell to an output position.
        cells = torch.eye(shape[1] * shape[2]).view(-1, 1, *self.grid)
        self.register_buffer("reach", functional.unfold(cells, kernel, padding=kernel // 2))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.convolution.forward(features)

    def condense(self, features: torch.Tensor) -> torch.Tensor:
        return _cells(features) @ self.convolution.weight.transpose(0, 1).flatten(1)

    def spread(self, condensed: torch.Tensor) -> torch.Tensor:
        taps = torch.unflatten(condensed, 2, (-1, self.reach.shape[1]))
        return torch.unflatten(taps @ self.reach, 3, self.grid)


class OcclusionHead(Head):
    """A linear first layer, and whatever follows it."""

    outputs = ("logits", "maps", HANDOVER)
    usual: torch.Tensor

    def __init__(self, shape: Shape, first: FirstLayer, rest: nn.Sequential) -> None:
        super().__init__()
        self.first, self.rest = first, rest
        self.register_buffer("usual", torch.zeros(1, *shape))  # a running mean of the training features

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        if self.training:
            self.usual.lerp_(features.detach().mean(0, keepdim=True).float(), 0.05)
        logits: torch.Tensor = self.rest(self.first(features))
        return logits

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        condensed, variants = self.variants(features)
        logits = self.rest(variants.flatten(0, 1)).unflatten(0, variants.shape[:2])
        return logits[:, 0], self.falls(logits), condensed

    def variants(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The condensed features, and the first layer's output: as it is, then with each cell occluded."""
        condensed = self.first.condense(features - self.usual)
        shares = self.first.spread(condensed)
        whole = self.first(self.usual) + shares.sum(1, keepdim=True)
        return condensed, torch.cat([whole, whole - shares], 1)

    def falls(self, logits: torch.Tensor) -> torch.Tensor:
        """The class maps, from the logits of the variants."""
        falls = (logits[:, :1] - logits[:, 1:]).transpose(1, 2)
        return above_average(falls.unflatten(2, self.usual.shape[2:]))


def _cells(features: torch.Tensor) -> torch.Tensor:
    """(batch, cells, channels)."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def _rows(features: torch.Tensor) -> torch.Tensor:
    """Each row as a grid of its own."""
    return features.permute(0, 2, 3, 1).flatten(0, 1)[:, None].permute(0, 3, 1, 2)
