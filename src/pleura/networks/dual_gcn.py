"""Zhuang and Ma's dual graph convolutional network, and its inductive form."""

import torch
from torch import nn
from torch.nn import functional


class DualGCN(nn.Module):
    """Two graph convolutions. The two branches share these weights, and differ only in their graph."""

    def __init__(self, features: int, units: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, units), nn.Linear(units, classes)
        self.dropout = nn.Dropout(dropout)

    def hidden(self, gathered: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.first(gathered))

    def forward(self, graph: torch.Tensor, gathered: torch.Tensor) -> torch.Tensor:
        """`graph` is sparse and normalised. `gathered` is `graph @ nodes`, which training never changes."""
        messages = functional.linear(self.dropout(self.hidden(gathered)), self.second.weight)
        return graph @ messages + self.second.bias


class Linked(nn.Module):
    """The adjacency branch for one new node, which links to its nearest training nodes and changes none."""

    nodes: torch.Tensor
    states: torch.Tensor

    def __init__(
        self, network: DualGCN, nodes: torch.Tensor, graph: torch.Tensor, neighbours: int, own_share: float
    ) -> None:
        super().__init__()
        self.network, self.neighbours, self.own_share = network, neighbours, own_share
        self.register_buffer("nodes", nodes)
        self.register_buffer("states", network.hidden(graph @ nodes).detach())

    def forward(self, node: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The logits; and the neighbours, nearest first, with their mean squared differences."""
        distances, nearest = (self.nodes - node).square().mean(1).topk(self.neighbours, largest=False)

        def gather(own: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
            return self.own_share * own + (1 - self.own_share) * stored[nearest].mean(0)

        state = self.network.hidden(gather(node, self.nodes))
        return self.network.second(gather(state, self.states)), nearest, distances
