"""Z-Net's recipe. docs/znet.md sets the defaults beside the paper's values."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from pleura.networks.znet import ZNetHead
from pleura.recipes.neural import NeuralRecipe


class ZNetRecipe(NeuralRecipe):
    name = "znet"
    published: ClassVar[Mapping[str, Any]] = {
        "margin": 16,
        "augmentation": "shift",
        "pool": "features",
        "sharpness": 10,
        "optimizer": "adam",
        "lr": 1e-3,
        "weight_decay": 1e-4,
        "schedule": "step",
        "batch_size": 32,
        "epochs": 100,
        "averaging": 0,
    }

    depth: int = Field(224, ge=1)
    pool: Literal["maps", "features"] = "maps"
    sharpness: float = Field(1, gt=0)

    def head(self, shape: tuple[int, int, int], classes: int) -> ZNetHead:
        return ZNetHead(
            shape[0], classes, depth=self.depth, sharpness=self.sharpness, pool_maps=self.pool == "maps"
        )
