"""A ConvNeXt cut short, whose first blocks stay as they were pretrained."""

from typing import Any

from timm.layers import DropPath
from timm.models.convnext import ConvNeXt
from torch import nn

from pleura.errors import PleuraError
from pleura.networks.trunk import Trunk

DROP_PATH = 0.006  # the chance that a block is skipped in training rises by this from block to block


def tailor(trunk: Trunk, channels: int, size: int, blocks: int, fixed: int, decay: float) -> Trunk:
    """Keep so many blocks (0 for all) and fix the first. Each layer learns `decay` as fast as the next."""
    model = getattr(trunk.body, "trunk", None)
    if not isinstance(model, ConvNeXt):
        raise PleuraError("blocks, fixed_blocks, layer_decay and early_scale are for ConvNeXt backbones only")
    layers: list[tuple[int, nn.Module]] = [(0, model.stem)]  # each with the number of blocks before it
    count = 0
    stages: list[Any] = list(model.stages)
    for number, stage in enumerate(stages):
        if blocks and count >= blocks:
            model.stages, model.norm_pre = model.stages[:number], nn.Identity()
            break
        stage.blocks = stage.blocks[: blocks - count if blocks else None]
        layers.append((count, stage.downsample))
        for block in stage.blocks:
            block.drop_path = DropPath(DROP_PATH * count * (count >= fixed))
            layers.append((count, block))
            count += 1
    for above, (before, layer) in enumerate(reversed(layers)):
        layer.pace = decay**above  # type: ignore[assignment]
        layer.requires_grad_(before >= fixed)
    return Trunk(trunk.body, channels, size)
