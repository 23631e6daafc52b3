"""The settings that all neural recipes share."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field, field_validator

from pleura.inference.model_file import Kind
from pleura.networks.backbones import create_backbone
from pleura.networks.classifier import Classifier, Head
from pleura.networks.trunk import Trunk
from pleura.preprocessing.chain import Colours, Preprocessing
from pleura.preprocessing.colours import palette
from pleura.recipes.settings import Recipe

Optimizer = Literal["adamw", "adam", "adamax", "rmsprop", "nadam"]
Loss = Literal["weighted", "plain", "asymmetric", "binary", "mse", "mae"]
Augmentation = Literal["affine", "skew", "shift", "none"]
Balance = Literal["off", "mean"] | Annotated[int, Field(ge=2)]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Course(BaseModel):
    """What the training loop needs to know."""

    epochs: Count = 10
    steps: int = Field(0, ge=0)
    batch_size: BatchSize = 16
    optimizer: Optimizer = "adamw"
    lr: Positive = 3e-4
    weight_decay: NotNegative = 0.05
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    loss: Loss = "weighted"
    balance: Balance = "off"
    averaging: float = Field(0.15, ge=0, le=1)


class NeuralRecipe(Recipe, Course):
    """A trunk and a head."""

    kind: ClassVar[Kind] = "network"

    backbone: str = "densenet121.tv_in1k"
    pretrained: bool = True
    weights: str = ""
    freeze: bool = False
    views: Count = 3

    size: int = Field(224, ge=32, le=1024)
    margin: int = Field(0, ge=0, le=128)
    remove_text: bool = False
    denoise: NotNegative = 0
    clahe: NotNegative = 0
    colours: Colours = "grey"
    standardise: bool = True

    augmentation: Augmentation = "affine"
    elastic: NotNegative = 0
    elastic_sigma: Positive = 8
    elastic_kernel: Count = 33

    tolerance: float = Field(0.02, ge=0.001, le=1)

    @field_validator("elastic_kernel")
    @classmethod
    def _odd(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("it must be odd")
        return kernel

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.size, self.margin, self.remove_text, self.denoise, self.clahe, self.colours)

    def network(self, classes: int) -> Classifier:
        trunk = self.trunk(channels=palette(self.colours).shape[1])
        return Classifier(trunk, self.head(trunk.shape, classes), self.colours)

    def trunk(self, channels: int) -> Trunk:
        return create_backbone(
            self.backbone, size=self.size, pretrained=self.pretrained, weights=self.weights, channels=channels
        )

    def head(self, shape: tuple[int, int, int], classes: int) -> Head:
        """For features of these channels, rows and columns."""
        raise NotImplementedError
