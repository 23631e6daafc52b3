"""The sparse graph of cosine nearest neighbours. Labels play no part in it."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from pleura.progress import track

PAIRS_AT_ONCE = 2**22
EXACT_UP_TO = 20_000  # stored nodes
CELL = 1024  # nodes, on average
CELLS_SEARCHED = 12
ROUNDS = 3  # of k-means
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
        # The nearest so far, and the first one left out.
        best = directions.new_full((len(features), count + 1), -1)
        links = torch.zeros(best.shape, dtype=torch.long)
        blocks = _blocks(directions, stored)
        for rows, columns in track(blocks, "Linking neighbours", len(blocks)):
            similarities = directions[rows] @ directions[columns].T
            gains = similarities.amax(1) > best[rows, -1]
            if not gains.all():  # sorting is the dear part
                rows, similarities = rows[gains], similarities[gains]
            similarities.masked_fill_(groups[rows, None] == groups[columns], -1)
            values, places = similarities.topk(min(count + 1, len(columns)))
            best[rows], kept = torch.cat([best[rows], values], 1).topk(count + 1)
            links[rows] = torch.cat([links[rows], columns[places]], 1).gather(1, kept)
        order, _, weights = nearest(best, count)
        links = links.gather(1, order)
        for name, tensor in {"features": features, "neighbours": links, "weights": weights}.items():
            self.register_buffer(name, tensor, persistent=False)


def _blocks(directions: torch.Tensor, stored: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Nodes, and the stored ones to compare them with: all, or in a large graph those of near cells."""
    if stored <= EXACT_UP_TO:
        searches = [(torch.arange(len(directions)), torch.arange(stored))]
    else:
        cells, centres = _cells(directions[:stored])
        searched = _closest(directions, centres, min(CELLS_SEARCHED, len(cells)))
        searches = [
            (places // turn.shape[1], cell)
            for turn in searched.tensor_split([1], 1)  # the nearest cell first, as few others then add any
            for places, cell in zip(_members(turn.flatten(), len(cells)), cells, strict=True)
        ]
    return [(part, cell) for rows, cell in searches for part in rows.split(PAIRS_AT_ONCE // len(cell))]


def _cells(directions: torch.Tensor) -> tuple[list[torch.Tensor], torch.Tensor]:
    """Sets of alike nodes, and their centres. Crowded ones are cut up, so equal nodes cost no more."""
    drawn = torch.randperm(len(directions), generator=torch.Generator().manual_seed(0))
    centres = directions[drawn[::CELL]]
    for _ in range(ROUNDS):
        members = _members(_closest(directions, centres, 1).flatten(), len(centres))
        cells = [cell for own in members if len(own) for cell in own.chunk(len(own) // (2 * CELL) + 1)]
        centres = functional.normalize(torch.stack([directions[cell].sum(0) for cell in cells]))
    return cells, centres


def _closest(directions: torch.Tensor, centres: torch.Tensor, count: int) -> torch.Tensor:
    parts = directions.split(PAIRS_AT_ONCE // len(centres))
    return torch.cat([(part @ centres.T).topk(count).indices for part in parts])


def _members(numbers: torch.Tensor, count: int) -> Sequence[torch.Tensor]:
    """The places at which each number stands."""
    return numbers.argsort(stable=True).tensor_split(numbers.bincount(minlength=count).cumsum(0)[:-1])


def nearest(similarities: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each row's nearest columns, their similarities, and weights that add up to 1.

    A neighbour weighs as much as it is nearer than the first one left out. So it fades as it drops off the
    list, and a slight change to an image cannot make its score jump.
    """
    values, columns = similarities.topk(count + 1)
    lead = values[:, :-1] - values[:, -1:]
    return columns[:, :-1], values[:, :-1], lead / (lead.sum(1, keepdim=True) + TIED)
