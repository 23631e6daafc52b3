"""The dual graph network's recipe. docs/dgcnn.md sets the defaults beside the paper's values."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from pleura.networks.segmenter import STRIDE
from pleura.recipes.settings import Recipe


class DualGraphRecipe(Recipe):
    name = "dgcnn"
    kind = "lesion"
    published: ClassVar[Mapping[str, Any]] = {
        "segmenter": "threshold",
        "surroundings": False,
        "pretrained": False,
        "anchors": 0,
        "own_weight": 1,
        "test": 0.3,
    }

    validation: float = Field(0.15, gt=0, lt=1)

    layout: Literal["auto", "crop", "slice"] = "auto"
    size: int = Field(0, ge=0, le=512, multiple_of=STRIDE)
    filter: Literal["none", "median", "adaptive-median", "wiener", "adaptive-median+wiener"] = (
        "adaptive-median+wiener"
    )
    segmenter: Literal["auto", "learned", "threshold"] = "auto"
    segmenter_steps: int = Field(2000, ge=10)

    surroundings: bool = True
    backbone: str = "densenet121.tv_in1k"
    pretrained: bool = True
    weights: str = ""
    selector: Literal["wbfo", "woa", "bfo", "none"] = "wbfo"
    evaluations: int = Field(6000, ge=100)
    anchors: float = Field(3, ge=0)

    neighbours: int = Field(10, ge=1, le=100)
    own_weight: float = Field(10, gt=0)
    units: int = Field(32, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    epochs: int = Field(150, ge=10)
    lr: float = Field(0.02, gt=0)
    weight_decay: float = Field(0.003, ge=0)
    compare: bool = True
