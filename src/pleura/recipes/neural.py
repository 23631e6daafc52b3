"""The settings that all neural recipes share."""

from typing import Literal

from pydantic import Field

from pleura.networks.classifier import Classifier
from pleura.preprocessing.chain import Preprocessing
from pleura.recipes.settings import Recipe


class NeuralRecipe(Recipe):
    kind = "network"

    backbone: str = "densenet121.tv_in1k"
    pretrained: bool = True
    weights: str = ""
    size: int = Field(224, ge=32, le=1024)
    margin: int = Field(0, ge=0, le=128)

    epochs: int = Field(10, ge=1)
    batch_size: int = Field(16, ge=2)
    optimizer: Literal["adamw", "adam"] = "adamw"
    lr: float = Field(3e-4, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    schedule: Literal["cosine", "step"] = "cosine"
    loss: Literal["weighted", "plain"] = "weighted"
    augmentation: Literal["affine", "shift", "none"] = "affine"
    averaging: float = Field(0.15, ge=0, le=1)

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.size, self.margin)

    def network(self, classes: int) -> Classifier:
        raise NotImplementedError
