"""Time, memory and recall of DeepChestGNN's graph, on random features, with every node stored. Linux only.

python benchmarks/graph.py [NODES...]
"""

import resource
import sys
import time

import numpy as np
import torch

from pleura.networks.deepchestgnn import FEATURES
from pleura.networks.neighbours import Graph
from pleura.recipes import find_recipe
from pleura.training.graph import Nodes
from pleura.training.loop import Trainer

RECIPE = find_recipe("deepchestgnn").configured({})


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def recall(graph, sample=500):
    """The share of the true nearest neighbours that the graph has."""
    directions = torch.nn.functional.normalize(graph.features)
    true = torch.stack(
        [(directions @ one).topk(RECIPE.neighbours + 1).indices[1:] for one in directions[:sample]]
    )
    return (true[:, :, None] == graph.neighbours[:sample, None]).any(2).float().mean().item()


if __name__ == "__main__":
    print(f"Before any graph: {peak_megabytes():.0f} MB")
    for count in sorted(map(int, sys.argv[1:])) or (7000, 70_000):
        classes = torch.arange(count) % 10
        features = (torch.randn(10, FEATURES)[classes] + torch.randn(count, FEATURES)).relu()
        start = time.perf_counter()
        graph = Graph(features, torch.arange(count), count, RECIPE.neighbours)
        linking = time.perf_counter() - start
        nodes = Nodes(0, np.eye(10, dtype=np.float32)[classes], exclusive=True)
        trainer = Trainer(RECIPE.graph_network(graph, 10), RECIPE.graph_course, nodes, torch.device("cpu"))
        start = time.perf_counter()
        trainer.train_epoch(1)
        epoch = time.perf_counter() - start
        print(
            f"{count:,} nodes: linking {linking:.1f} s, recall {recall(graph):.3f}, "
            f"epoch {epoch:.1f} s, peak {peak_megabytes():.0f} MB"
        )
