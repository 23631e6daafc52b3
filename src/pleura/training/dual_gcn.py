"""Builds the two sparse graphs of the training images, and trains the dual GCN on them."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, diags_array, eye_array
from torch.nn import functional

from pleura.datasets.manifest import Rows
from pleura.networks.dual_gcn import DualGCN, Linked
from pleura.recipes.dgcnn import DualGraphRecipe
from pleura.training.losses import named_loss
from pleura.training.steps import train_steps

Array = NDArray[Any]

WALKS = 100  # from each node
RAMP_EPOCHS, MOST_AGREEMENT = 120, 15
BLOCK = 512  # nodes whose distances are held at once


def train_dual_gcn(
    nodes: Array, labels: Array, groups: Rows, recipe: DualGraphRecipe, *, exclusive: bool
) -> Linked:
    """On the CPU: these graphs are too small to gain from more."""
    features, truth = torch.tensor(nodes, dtype=torch.float32), torch.tensor(labels)
    nearest = nearest_strangers(features, groups, recipe.neighbours)
    count, neighbours = nearest.shape
    own_share = recipe.own_weight / (recipe.own_weight + neighbours)
    links = csr_array(
        (np.ones(nearest.size), nearest.ravel(), np.arange(count + 1) * neighbours), (count, count)
    )
    local = _tensor(normalised(links + recipe.own_weight * eye_array(count)))
    wide = _tensor(normalised(ppmi(nearest, np.random.default_rng(recipe.seed))))
    branches = [(graph, graph @ features) for graph in (local, wide)]
    torch.manual_seed(recipe.seed)
    network = DualGCN(features.shape[1], recipe.units, labels.shape[1], recipe.dropout)

    def loss(epoch: int) -> torch.Tensor:
        logits = [network(*branch) for branch in branches]
        first, second = (each.softmax(1) if exclusive else each.sigmoid() for each in logits)
        disagreement = functional.mse_loss(first, second)
        penalty = recipe.weight_decay * (
            network.first.weight.square().sum() + network.second.weight.square().sum()
        )
        supervised = named_loss("weighted", logits[0], truth, exclusive=exclusive)
        return supervised + agreement_weight(epoch) * disagreement + penalty

    train_steps(network, loss, recipe.epochs, "Dual GCN", lr=recipe.lr, weight_decay=0)
    return Linked(network, features, local, neighbours, own_share).eval()


def agreement_weight(epoch: int) -> float:
    """Every node is labelled, so the factor of labelled over all nodes is 1."""
    return MOST_AGREEMENT * math.exp(-5 * (1 - min(epoch / RAMP_EPOCHS, 1)) ** 2)


def nearest_strangers(nodes: torch.Tensor, groups: Rows, most: int) -> Rows:
    """(nodes, neighbours): each node's nearest among other patients, which are all that a new image has."""
    count = max(min(most, len(nodes) - np.bincount(groups).max()), 1)
    blocks = []
    for start in range(0, len(nodes), BLOCK):
        rows = slice(start, start + BLOCK)
        distances = torch.cdist(nodes[rows], nodes)
        distances[torch.from_numpy(groups[rows, None] == groups)] = math.inf
        blocks.append(distances.topk(count, largest=False).indices)
    return np.asarray(torch.cat(blocks).numpy(), np.intp)


def ppmi(nearest: Rows, random: np.random.Generator) -> Any:
    """The positive pointwise mutual information of nodes that meet on random walks of 2 or 3 nodes."""
    count, neighbours = nearest.shape
    first = np.repeat(np.arange(count), WALKS)
    second = nearest[first, random.integers(neighbours, size=len(first))]
    third = nearest[second, random.integers(neighbours, size=len(first))]
    long = random.random(len(first)) < 0.5
    pairs = np.hstack([[first, second], [first[long], third[long]], [second[long], third[long]]])
    met = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count)).tocsr()
    met = (met + met.T).tocoo()
    totals = met.sum(axis=1)
    met.data = np.log(met.data * totals.sum() / (totals[met.row] * totals[met.col])).clip(0)
    met.eliminate_zeros()
    return met


def normalised(matrix: Any) -> Any:
    """D^-1/2 M D^-1/2, where D holds the rows' sums."""
    scale = diags_array(np.maximum(matrix.sum(axis=1), 1e-12) ** -0.5)
    return scale @ matrix @ scale


def _tensor(matrix: Any) -> torch.Tensor:
    rows = matrix.tocsr().sorted_indices()
    with warnings.catch_warnings(action="ignore"):  # that this layout is in beta
        return torch.sparse_csr_tensor(rows.indptr, rows.indices, rows.data, rows.shape, dtype=torch.float32)
