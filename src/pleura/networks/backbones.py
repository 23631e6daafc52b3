"""Pretrained trunks from timm, and GoogLeNet from torchvision."""

import logging
from collections import OrderedDict
from pathlib import Path

import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from timm.models import adapt_input_conv
from torch import nn
from torchvision.models import GoogLeNet, GoogLeNet_Weights

from pleura.errors import PleuraError
from pleura.networks.trunk import Trunk


def create_backbone(name: str, *, size: int, pretrained: bool, weights: str = "", channels: int = 1) -> Trunk:
    """A trunk up to its last feature map."""
    name = name.removeprefix("timm/")
    if name != "googlenet" and not timm.is_model(name):
        raise PleuraError(f"timm has no backbone {name!r}; timm.list_models() names those that it has")
    if weights and not (Path(weights).suffix == ".safetensors" and Path(weights).is_file()):
        raise PleuraError(f"weights={weights} is not a .safetensors file")
    try:
        body = (
            _googlenet(channels, pretrained, weights)
            if name == "googlenet"
            else _from_timm(name, size, channels, pretrained, weights)
        )
    except Exception as error:  # the hub's client and timm raise many kinds
        raise PleuraError(
            f"The weights of {name} could not be loaded: {error}\n"
            "Give a local copy with --set weights=FILE.safetensors, take another trunk with "
            "--set backbone=NAME, or start from random weights with --set pretrained=false."
        ) from error
    in_patches = any(hasattr(module, "patch_embed") for module in body.modules())
    try:
        return Trunk(body, channels, size, convolutional=not in_patches)
    except (AssertionError, RuntimeError) as error:
        raise PleuraError(f"{name} cannot take images of size={size}: {error}") from error


def _from_timm(name: str, size: int, channels: int, pretrained: bool, weights: str) -> nn.Module:
    logging.getLogger("timm").setLevel(logging.ERROR)  # it lists each tensor of the dropped classifier
    config = timm.get_pretrained_cfg(name)
    model = timm.create_model(
        name,
        pretrained=pretrained or bool(weights),
        pretrained_cfg_overlay={"file": weights} if weights else None,
        in_chans=channels,
        num_classes=0,
        global_pool="",
        img_size=size if config and config.fixed_input_size else None,  # timm drops what is None
    )
    model.pre_logits = model.head = nn.Identity()  # in a VGG, they hold 120 million parameters
    if weights:
        _check_complete(weights, model)
    pool_before_convolving(model)
    return _Features(model)


def _googlenet(channels: int, pretrained: bool, weights: str) -> nn.Module:
    layers = GoogLeNet(aux_logits=False, init_weights=False).named_children()
    body = nn.Sequential(OrderedDict(list(layers)[:-3]))  # up to the pooling, dropout and classifier
    if weights or pretrained:
        state = load_file(weights) if weights else GoogLeNet_Weights.DEFAULT.get_state_dict(check_hash=True)
        body.load_state_dict({name: state[name] for name in body.state_dict() if name in state})
    first = body.get_submodule("conv1.conv")
    first.weight = nn.Parameter(adapt_input_conv(channels, first.get_parameter("weight").detach()))
    return body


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


def pool_before_convolving(model: nn.Module) -> None:
    """In a DenseNet's transitions the two commute, and in this order cost a quarter as much."""
    for module in model.modules():
        if type(module).__name__.endswith("Transition") and isinstance(
            getattr(module, "pool", None), nn.AvgPool2d
        ):
            convolution = module.conv
            del module.conv
            module.conv = convolution  # now the last in the sequence
