"""The default recipe. docs/auto.md says what was tried; `training.planning` fits it to the data."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from pleura.networks.convnext import tailor
from pleura.networks.placed import PlacedHead
from pleura.networks.trunk import Trunk
from pleura.networks.znet import ZNetHead
from pleura.recipes.neural import NotNegative, Positive
from pleura.recipes.znet import ZNetRecipe

CONVNEXT = "convnext_tiny.fb_in22k_ft_in1k"
SMALLEST_EARLY = 160
WHOLE_TRUNK = {"blocks": 0, "fixed_blocks": 0, "layer_decay": 1, "head_pace": 1}
UNGUIDED = {"early_scale": 1, "mirror": "never", "box_weight": 0}


class AutoRecipe(ZNetRecipe):
    name = "auto"
    published: ClassVar[Mapping[str, Any]] = {
        **dict(ZNetRecipe.configured({}, as_published=True)),
        **UNGUIDED,
    }

    backbone: str = CONVNEXT
    blocks: int = Field(15, ge=0)
    fixed_blocks: int = Field(6, ge=0)
    layer_decay: float = Field(0.85, gt=0, le=1)
    head_pace: Positive = 3
    depth: int = Field(0, ge=0)
    placed: bool = True

    early_scale: float = Field(0.6, gt=0, le=1)
    mirror: Literal["never", "across", "any"] = "across"
    grain: NotNegative = 2
    box_weight: NotNegative = 0.3
    minutes: NotNegative = 0

    @property
    def has_default_backbone(self) -> bool:
        return self.backbone.removeprefix("timm/") == CONVNEXT

    def implied(self) -> dict[str, Any]:
        # Who asks for no augmentation, or shifts alone, does not want mirroring.
        unmirrored = {"mirror": "never"} if self.augmentation in ("none", "shift") else {}
        return self._implied_by_backbone() | unmirrored | (UNGUIDED if self.freeze else {})

    def _implied_by_backbone(self) -> dict[str, Any]:
        if self.has_default_backbone and self.pretrained | bool(self.weights):
            return {}
        if self.has_default_backbone:
            return WHOLE_TRUNK | {"blocks": self.blocks}
        plain = ZNetRecipe.configured({})
        return WHOLE_TRUNK | {"depth": plain.depth, "placed": False, "early_scale": 1}

    def size_in(self, epoch: int) -> int:
        """The inputs' side. All but the last third of the epochs, counted from 1, take small ones."""
        if epoch > self.epochs * 2 // 3 or self.early_scale == 1:
            return self.size
        return min(max(round(self.size * self.early_scale / 32) * 32, SMALLEST_EARLY), self.size)

    def trunk(self, channels: int) -> Trunk:
        trunk = super().trunk(channels)
        if self.blocks or self.fixed_blocks or min(self.layer_decay, self.early_scale) < 1:
            return tailor(trunk, channels, self.size, self.blocks, self.fixed_blocks, self.layer_decay)
        return trunk

    def head(self, shape: tuple[int, int, int], classes: int) -> ZNetHead:
        head = (
            PlacedHead(shape[0], classes, depth=self.depth, sharpness=self.sharpness)
            if self.placed and self.pool == "maps"
            else super().head(shape, classes)
        )
        head.pace = self.head_pace
        return head
