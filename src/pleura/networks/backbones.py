"""Pretrained trunks from timm."""

import logging
from pathlib import Path

import timm
import torch
from safetensors import safe_open
from timm.models.densenet import DenseTransition
from torch import nn

from pleura.errors import PleuraError


def create_backbone(name: str, *, size: int, pretrained: bool, weights: str = "") -> tuple[nn.Module, int]:
    """A trunk from grey images to its last feature map, and that map's channels."""
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise PleuraError(f"timm has no backbone {name!r}; timm.list_models() names those that it has")
    if weights and not (Path(weights).suffix == ".safetensors" and Path(weights).is_file()):
        raise PleuraError(f"weights={weights} is not a .safetensors file")
    logging.getLogger("timm").setLevel(logging.ERROR)  # it lists each tensor of the dropped classifier
    config = timm.get_pretrained_cfg(name)
    try:
        trunk = timm.create_model(
            name,
            pretrained=pretrained or bool(weights),
            pretrained_cfg_overlay={"file": weights} if weights else None,
            in_chans=1,
            num_classes=0,
            global_pool="",
            img_size=size if config and config.fixed_input_size else None,  # timm drops what is None
        )
        if weights:
            _check_complete(weights, trunk)
    except Exception as error:  # the hub's client and timm raise many kinds
        raise PleuraError(
            f"The weights of {name} could not be loaded: {error}\n"
            "Give a local copy with --set weights=FILE.safetensors, "
            "or start from random weights with --set pretrained=false."
        ) from error
    _pool_before_convolving(trunk)
    return _Features(trunk), int(trunk.num_features)  # type: ignore[arg-type]


def _check_complete(weights: str, trunk: nn.Module) -> None:
    """Without its classifier, timm would leave what a file lacks at random values."""
    with safe_open(weights, "pt") as file:
        if missing := dict(trunk.named_parameters()).keys() - set(file.keys()):
            raise ValueError(f"{weights} lacks {len(missing)} of its tensors, such as {min(missing)}")


class _Features(nn.Module):
    """(batch, channels, rows, columns) from any of timm's feature layouts."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.trunk.forward_features(images)  # type: ignore[operator]
        if features.ndim == 3:  # a transformer's tokens, the patches last
            side = int((features.shape[1] - getattr(self.trunk, "num_prefix_tokens", 0)) ** 0.5)
            return torch.unflatten(features[:, -side * side :].transpose(1, 2), 2, (side, side))
        if getattr(self.trunk, "output_fmt", "NCHW") == "NHWC":
            return features.permute(0, 3, 1, 2)
        return features


def _pool_before_convolving(trunk: nn.Module) -> None:
    """DenseNet's 1 x 1 convolution and averaging commute, and in this order cost a quarter as much."""
    for module in trunk.modules():
        if isinstance(module, DenseTransition) and isinstance(module.pool, nn.AvgPool2d):
            convolution = module.conv
            del module.conv
            module.conv = convolution  # now the last in the sequence
