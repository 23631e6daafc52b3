"""Fits DeepChestGNN: the extractor first, then the graph network on its features."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows
from pleura.inference.cases import record_cases
from pleura.networks.classifier import Classifier
from pleura.networks.deepchestgnn import AFTER_FEATURES, GraphHead, node_features
from pleura.networks.neighbours import Graph
from pleura.networks.occlusion import OcclusionHead
from pleura.progress import say, track
from pleura.recipes.deepchestgnn import DeepChestGNNRecipe
from pleura.training.examples import Draw, Examples, FilmExamples, balanced
from pleura.training.fitting import Fitted, Rival, Task
from pleura.training.hardware import mixed_precision
from pleura.training.loop import Trainer
from pleura.training.neural import describe_epochs, describe_network, train_classifier
from pleura.training.shipping import ship

WITHOUT_GRAPH = "The extractor's own head"
PRIVACY = "It stores 100 features and the class of every training image, to link new images to."


class Nodes(Examples):
    """A run of a graph's nodes, from `first` on."""

    light = True

    def __init__(self, first: int, labels: NDArray[np.float32], *, exclusive: bool) -> None:
        super().__init__(labels, exclusive=exclusive)
        self._first = first

    def read(self, rows: Rows) -> torch.Tensor:
        return torch.from_numpy(rows + self._first)


def fit(recipe: DeepChestGNNRecipe, task: Task) -> Fitted:
    network, history = train_classifier(recipe, task)
    extractor = cast("OcclusionHead", network.head)
    training, validation, test = (part.films for part in (task.training, task.validation, task.test))
    labels, exclusive = training.manifest.labels, training.manifest.exclusive

    # The nodes: the training images, the deformed copies that balance them, and the validation images.
    copies = balanced(labels, recipe.balance)
    copies = copies.take(copies.repeated)
    rows = np.concatenate([np.arange(len(training)), copies.rows])
    learned = _features(
        network, training, recipe, task.device, Draw(rows, np.arange(len(rows)) >= len(training))
    )
    validated, tested = (_features(network, films, recipe, task.device) for films in (validation, test))
    groups = torch.from_numpy(np.concatenate([task.training.groups[rows], task.validation.groups]))
    graph = Graph(torch.cat([learned, validated]), groups, len(training), recipe.neighbours)

    say(f"Training the graph network on {len(rows):,} nodes")
    gnn = recipe.graph_network(graph, labels.shape[1])
    trainer = Trainer(gnn, recipe.graph_course, Nodes(0, labels[rows], exclusive=exclusive), task.device)
    graph_history = trainer.fit(Nodes(len(rows), validation.manifest.labels, exclusive=exclusive))
    network.head = GraphHead(extractor, gnn, len(training))
    shipped = ship(network, *task.validation, recipe)

    card = describe_network(recipe, network, history)
    card |= {"precision": shipped.checks, "limits": [*card["limits"], PRIVACY]}
    card["graph"] = {"nodes": len(rows), "stored": len(training), **describe_epochs(graph_history)}
    own_head = extractor.rest[-AFTER_FEATURES:]
    rival = Rival(*(own_head(features).detach().double().numpy() for features in (validated, tested)))
    parts, files = record_cases(training.manifest.label_texts(), training.manifest.paths.tolist())
    return Fitted(
        shipped.graph, shipped.calibration, shipped.precisions, card, parts, {WITHOUT_GRAPH: rival}, files
    )


@torch.no_grad()
def _features(
    network: Classifier,
    films: Films,
    recipe: DeepChestGNNRecipe,
    device: torch.device,
    draw: Draw | None = None,
) -> torch.Tensor:
    draws = (draw or Draw.once(np.arange(len(films)))).split(recipe.batch_size)
    extractor = cast("OcclusionHead", network.to(device).head)
    features = []
    for images in track(FilmExamples(films, recipe).batches(draws, device), "Features", len(draws)):
        with mixed_precision(device):
            first_output = extractor.first(network.features(images))
        features.append(node_features(extractor, first_output.float()).cpu())
    network.cpu()
    return torch.cat(features)
