"""Deep-chest's four recipes. docs/deepchest.md sets the defaults beside the paper's values."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from pleura.networks import deepchest
from pleura.networks.classifier import Head
from pleura.networks.occlusion import Shape
from pleura.preprocessing.chain import Colours
from pleura.recipes.neural import (
    Augmentation,
    Balance,
    BatchSize,
    Count,
    Dropout,
    Loss,
    NeuralRecipe,
    NotNegative,
    Optimizer,
    Positive,
)

PUBLISHED = {
    "freeze": False,
    "standardise": False,
    "lr": 9e-5,
    "schedule": "constant",
    "averaging": 0,
    "epochs": 800,
    "steps": 8,
    "balance": 13_125,  # 70% of 75,000 images, over four classes
    "validation": 0.07,
    "test": 0.3,
}


class DeepChestRecipe(NeuralRecipe):
    published: ClassVar[Mapping[str, Any]] = PUBLISHED
    create_head: ClassVar[Callable[[Shape, int, float], Head]]

    backbone: str = "resnet152.tv_in1k"  # timm has no weights for its resnetv2_152
    freeze: bool = True
    colours: Colours = "rgb"
    augmentation: Augmentation = "skew"
    balance: Balance = "mean"
    loss: Loss = "plain"
    epochs: Count = 10
    batch_size: BatchSize = 64
    optimizer: Optimizer = "adamax"
    lr: Positive = 1e-3
    weight_decay: NotNegative = 0
    dropout: Dropout = 0.5

    def implied(self) -> dict[str, Any]:
        if not (self.pretrained or self.weights):
            return {"freeze": False}
        return {} if self.freeze else {"lr": self.published["lr"]}  # pretrained weights need it gentler

    def head(self, shape: Shape, classes: int) -> Head:
        return type(self).create_head(shape, classes, self.dropout)


class VGG19Recipe(DeepChestRecipe):
    name = "deepchest-vgg19"
    published: ClassVar[Mapping[str, Any]] = PUBLISHED | {"lr": 6e-5}
    create_head = deepchest.convolutional_head

    backbone: str = "vgg19.tv_in1k"


class ResNetRecipe(DeepChestRecipe):
    name = "deepchest-resnet152v2"
    create_head = deepchest.dense_head


class GRURecipe(DeepChestRecipe):
    name = "deepchest-gru"
    create_head = deepchest.gru_head


class BiGRURecipe(DeepChestRecipe):
    name = "deepchest-bigru"
    create_head = deepchest.bigru_head
