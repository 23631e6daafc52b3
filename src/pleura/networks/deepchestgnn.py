"""DeepChestGNN: the DCNN, the 100 features, and the graph network over them."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from pleura.engine import HANDOVER
from pleura.networks.classifier import Head
from pleura.networks.neighbours import Graph, nearest
from pleura.networks.occlusion import Averaged, Flattened, OcclusionHead, Shape
from pleura.networks.trunk import Trunk

FEATURES = 100
LANES = 32
AFTER_FEATURES = 2  # the extractor's own head: dropout and a dense layer


class NarrowBatchNorm(nn.BatchNorm2d):
    """Batch norm for fewer channels than fill a CPU's vector registers, where PyTorch's is slow.

    In training, neighbouring pixels stand in as further channels. Each is so normalised by every second or
    fourth pixel of the batch, which are still many thousands.
    """

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        side_by_side = max(LANES // self.num_features, 1)
        if not self.training or images.numel() % LANES:
            return super().forward(images)
        pixels = images.permute(0, 2, 3, 1)
        running = [self.get_buffer(name) for name in ("running_mean", "running_var")]
        mean, variance, weight, bias = (
            one.repeat(side_by_side) for one in (*running, self.weight, self.bias)
        )
        normalised = functional.batch_norm(pixels.reshape(-1, len(mean)), mean, variance, weight, bias, True)
        for kept, updated in zip(running, (mean, variance), strict=True):
            kept.copy_(updated.view(side_by_side, -1).mean(0))
        return normalised.view(pixels.shape).permute(0, 3, 1, 2)


def dcnn(channels: int, size: int) -> Trunk:
    layers: list[nn.Module] = []
    for inputs, filters in pairwise((channels, 8, 16, 32, 64)):
        convolution = nn.Conv2d(inputs, filters, 3, padding=int(filters == 64), bias=False)
        # Pooling and ReLU commute, and in this order ReLU costs a quarter as much.
        layers += [convolution, NarrowBatchNorm(filters), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return Trunk(nn.Sequential(*layers), channels, size)


def extractor_head(shape: Shape, classes: int, dropout: float, *, flatten: bool) -> OcclusionHead:
    rest = nn.Sequential(
        *(nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(dropout)),
        *(nn.Linear(128, FEATURES), nn.BatchNorm1d(FEATURES), nn.ReLU()),
        *(nn.Dropout(dropout), nn.Linear(FEATURES, classes)),
    )
    return OcclusionHead(shape, (Flattened if flatten else Averaged)(shape, 128), rest)


def node_features(extractor: OcclusionHead, first_output: torch.Tensor) -> torch.Tensor:
    return extractor.rest[:-AFTER_FEATURES].forward(first_output)  # type: ignore[no-any-return]


class GraphNetwork(nn.Module):
    """Classifies the nodes of a graph, each from its own neighbourhood alone.

    Its feed-forward blocks go first to each layer's update, then to the input, then to each layer's
    messages; any left over come before the output.
    """

    def __init__(
        self, graph: Graph, classes: int, *, layers: int, blocks: int, units: int, dropout: float
    ) -> None:
        super().__init__()
        self.graph = graph

        def block(inputs: int = units) -> nn.Module:
            return nn.Sequential(
                nn.BatchNorm1d(inputs), nn.Dropout(dropout), nn.Linear(inputs, units), nn.ReLU()
            )

        self.updates = nn.ModuleList(block(2 * units) for _ in range(layers))
        self.input = block(FEATURES) if blocks > layers else nn.Linear(FEATURES, units)
        self.messages = nn.ModuleList(
            block() if blocks > layers + 1 + layer else nn.Identity() for layer in range(layers)
        )
        spare = (block() for _ in range(blocks - 2 * layers - 1))
        self.output = nn.Sequential(*spare, nn.Linear(units, classes))

    def logits(self, nodes: torch.Tensor) -> torch.Tensor:
        with torch.autocast(nodes.device.type, enabled=False):
            return self.output.forward(self.states(nodes, len(self.updates)))  # type: ignore[no-any-return]

    def states(self, nodes: torch.Tensor, layers: int) -> torch.Tensor:
        """The states of these nodes after so many layers. Only the nodes within reach are computed."""
        if not layers:
            return self.input.forward(self.graph.features[nodes])  # type: ignore[no-any-return]
        reached, places = torch.column_stack([nodes, self.graph.neighbours[nodes]]).unique(
            return_inverse=True
        )
        before = self.states(reached, layers - 1)
        messages = self.messages[layers - 1](before)
        heard = functional.embedding_bag(
            places[:, 1:], messages, mode="sum", per_sample_weights=self.graph.weights[nodes]
        )
        return self.update(layers - 1, before[places[:, 0]], heard)

    def update(self, layer: int, states: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        return states + functional.normalize(self.updates[layer](torch.cat([states, heard], 1)))


class GraphHead(Head):
    """Links each image to the stored training nodes. They never hear from it, so their messages are fixed."""

    outputs = ("logits", "maps", "neighbours", "similarities", HANDOVER)
    directions: torch.Tensor
    messages: torch.Tensor

    @torch.no_grad()
    def __init__(self, extractor: OcclusionHead, network: GraphNetwork, stored: int) -> None:
        """The first `stored` nodes of the network's graph are kept."""
        super().__init__()
        self.extractor, self.network = extractor, network.eval()
        nodes = torch.arange(stored)
        sent = [send(network.states(nodes, layer)) for layer, send in enumerate(network.messages)]
        self.register_buffer("directions", functional.normalize(network.graph.features[nodes]))
        self.register_buffer("messages", torch.cat(sent, 1))

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        condensed, variants = self.extractor.variants(features)
        nodes = node_features(self.extractor, variants.flatten(0, 1))
        # The occluded variants keep the whole image's neighbours.
        similarities = functional.linear(functional.normalize(nodes[:: variants.shape[1]]), self.directions)
        neighbours, similarities, weights = nearest(similarities, self.network.graph.neighbours.shape[1])
        heard = (weights[:, None] @ self.messages[neighbours]).expand(-1, variants.shape[1], -1).flatten(0, 1)
        states = self.network.input(nodes)
        for layer, own in enumerate(heard.chunk(len(self.network.updates), 1)):
            states = self.network.update(layer, states, own)
        logits = self.network.output(states).unflatten(0, variants.shape[:2])
        return logits[:, 0], self.extractor.falls(logits), neighbours, similarities, condensed
