"""Fits the appearance features to the training lesions, and takes them of every crop."""

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.datasets.manifest import evenly
from pleura.engine import Engine, workers
from pleura.networks.appearance import Appearance
from pleura.parallel import thread_map
from pleura.progress import track
from pleura.training.export import export
from pleura.training.surveying import Surveyed

MOST_LESIONS = 2000  # that settle the components


def learn_appearance(network: Appearance, parts: list[Surveyed]) -> tuple[bytes, list[NDArray[np.float32]]]:
    """The graph, and each part's features as that graph gives them. The first part is for training."""
    outlined = [view for view in parts[0].views if view[1].any()]
    network.fit(torch.tensor(np.array([outlined[row] for row in evenly(len(outlined), MOST_LESIONS)])))
    graph = export(network, (1, *outlined[0].shape), ["appearance"], halve=True)
    engine = Engine(graph)

    def features(part: Surveyed) -> NDArray[np.float32]:
        rows = thread_map(lambda view: engine(view[None])[0][0], part.views, workers())
        return np.array(list(track(rows, "Appearance", len(part.views))))

    return graph, [features(part) for part in parts]
