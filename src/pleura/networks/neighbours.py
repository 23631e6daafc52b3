"""The sparse graph of cosine nearest neighbours. Labels play no part in it."""

import torch
from torch import nn
from torch.nn import functional

from pleura.progress import track

PAIRS_AT_ONCE = 2**22
TIED = 1e-4  # where all are as near as this, rounding would choose the neighbours, so they fade


class Graph(nn.Module):
    """Each node hears from its nearest among the first `stored` nodes, but never from its own group.

    A new patient will find none of their own images there, so training must not either.
    """

    features: torch.Tensor
    neighbours: torch.Tensor
    weights: torch.Tensor

    def __init__(self, features: torch.Tensor, groups: torch.Tensor, stored: int, neighbours: int) -> None:
        super().__init__()
        directions, count = functional.normalize(features), min(neighbours, stored - 1)
        links, weights = (
            torch.zeros(len(features), count, dtype=torch.long),
            torch.zeros(len(features), count),
        )
        chunks = torch.arange(len(features)).split(max(PAIRS_AT_ONCE // stored, 1))
        for rows in track(chunks, "Linking neighbours", len(chunks)):
            similarities = directions[rows] @ directions[:stored].T
            similarities.masked_fill_(groups[rows, None] == groups[:stored], -1)
            links[rows], _, weights[rows] = nearest(similarities, count)
        for name, tensor in {"features": features, "neighbours": links, "weights": weights}.items():
            self.register_buffer(name, tensor, persistent=False)


def nearest(similarities: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each row's nearest columns, their similarities, and weights that add up to 1.

    A neighbour weighs as much as it is nearer than the first one left out. So it fades as it drops off the
    list, and a slight change to an image cannot make its score jump.
    """
    values, columns = similarities.topk(count + 1)
    lead = values[:, :-1] - values[:, -1:]
    return columns[:, :-1], values[:, :-1], lead / (lead.sum(1, keepdim=True) + TIED)
