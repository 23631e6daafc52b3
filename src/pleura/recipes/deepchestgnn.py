"""DeepChestGNN's recipe. docs/deepchestgnn.md sets the defaults beside the paper's values."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from pleura.networks.deepchestgnn import GraphNetwork, dcnn, extractor_head
from pleura.networks.neighbours import Graph
from pleura.networks.occlusion import OcclusionHead, Shape
from pleura.networks.trunk import Trunk
from pleura.preprocessing.chain import Colours
from pleura.recipes.neural import (
    Balance,
    BatchSize,
    Count,
    Course,
    Dropout,
    Loss,
    NeuralRecipe,
    NotNegative,
    Optimizer,
    Positive,
)

DCNN = "dcnn"
FOR_BACKBONES = {"lr": 3e-4, "epochs": 6, "batch_size": 16}  # pretrained weights need less, and gentler


class DeepChestGNNRecipe(NeuralRecipe):
    name = "deepchestgnn"
    kind = "graph"
    published: ClassVar[Mapping[str, Any]] = {
        "denoise": 0.1,
        "standardise": False,
        "augmentation": "none",
        "balance": 4900,  # 70% of 7,000
        "epochs": 100,
        "batch_size": 64,
        "optimizer": "adam",
        "lr": 1e-3,
        "weight_decay": 0,
        "schedule": "constant",
        "averaging": 0,
        "graph_epochs": 100,
        "graph_lr": 1e-4,
        "validation": 0.07,
        "test": 0.3,
    }

    backbone: str = DCNN
    remove_text: bool = True
    denoise: NotNegative = 0.01
    clahe: NotNegative = 3
    colours: Colours = "green-fire-blue"
    balance: Balance = "mean"
    elastic: NotNegative = 100
    loss: Loss = "plain"
    epochs: Count = 30
    batch_size: BatchSize = 32
    lr: Positive = 1e-3
    dropout: Dropout = 0.5

    neighbours: int = Field(10, ge=1, le=100)
    graph_layers: int = Field(2, ge=1, le=8)
    graph_blocks: int = Field(5, ge=1, le=32)
    graph_units: Count = 64
    graph_dropout: Dropout = 0.2
    graph_epochs: Count = 15
    graph_batch_size: BatchSize = 64
    graph_loss: Loss = "plain"
    graph_optimizer: Optimizer = "adam"
    graph_lr: Positive = 1e-3

    def implied(self) -> dict[str, Any]:
        fine_tunes = self.backbone != DCNN and (self.pretrained or self.weights) and not self.freeze
        return FOR_BACKBONES if fine_tunes else {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.graph_blocks < self.graph_layers:
            raise ValueError("each graph layer needs a block, so graph_blocks cannot be under graph_layers")
        if self.backbone == DCNN and (self.freeze or self.weights):
            raise ValueError("the DCNN is trained from scratch; freeze and weights need another backbone")
        return self

    def trunk(self, channels: int) -> Trunk:
        return dcnn(channels, self.size) if self.backbone == DCNN else super().trunk(channels)

    def head(self, shape: Shape, classes: int) -> OcclusionHead:
        return extractor_head(shape, classes, self.dropout, flatten=self.backbone == DCNN)

    def graph_network(self, graph: Graph, classes: int) -> GraphNetwork:
        return GraphNetwork(
            graph,
            classes,
            layers=self.graph_layers,
            blocks=self.graph_blocks,
            units=self.graph_units,
            dropout=self.graph_dropout,
        )

    @property
    def graph_course(self) -> Course:
        own = {
            key: getattr(self, f"graph_{key}") for key in ("epochs", "batch_size", "loss", "optimizer", "lr")
        }
        return Course(**own, weight_decay=0, schedule=self.schedule, averaging=self.averaging)
