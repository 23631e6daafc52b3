"""Other libraries' classifiers, given Pleura's input and class maps."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models import VisionTransformer

from pleura.networks.backbones import pool_before_convolving
from pleura.networks.classifier import above_average
from pleura.networks.trunk import Trunk


class Halves(NamedTuple):
    """A classifier, cut before its pooling."""

    model: nn.Module
    body: Callable[[Tensor], Tensor]
    top: Callable[[Tensor], Tensor]
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    """Of the features between them, unless they are a transformer's tokens."""
    prefix: int = 0
    """The tokens before those of the patches."""


class Adopted(nn.Module):
    """Grey images (batch, 1, size, size) in 0..255 -> the classifier's own logits, and class maps.

    A cell of a map is the logit that an image of that cell's features alone would get. After average pooling
    and one linear layer, that is the class activation map (Zhou et al. 2016).
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, halves: Halves, size: int, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.model, self.halves = halves.model.eval(), halves
        for name, values in {"mean": mean, "deviation": deviation}.items():
            self.register_buffer(name, 255 * torch.tensor(values).view(1, -1, 1, 1))
        pool_before_convolving(self.model)
        self.in_patches = isinstance(self.model, VisionTransformer) or hasattr(self.model, "patch_embed")
        trunk = Trunk(_Grid(halves), len(mean), size, convolutional=not self.in_patches)
        self.align = trunk.align

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        halves = self.halves
        features = halves.body((images.float() - self.mean) / self.deviation)
        grid = _channels_last(features, halves)
        cells = grid.flatten(0, 2)
        if features.ndim == 3:
            alone = cells[:, None].expand(-1, halves.prefix + 1, -1)
        else:
            alone = cells[:, None, None] if halves.layout == "NHWC" else cells[..., None, None]
        maps = torch.unflatten(halves.top(alone), 0, grid.shape[:3]).permute(0, 3, 1, 2)
        return halves.top(features), self.align(above_average(maps))


def timm_halves(model: nn.Module) -> Halves:
    layout: Literal["NCHW", "NHWC"] = "NHWC" if getattr(model, "output_fmt", "") == "NHWC" else "NCHW"
    body, top = (getattr(model, name) for name in ("forward_features", "forward_head"))
    return Halves(model, body, top, layout, getattr(model, "num_prefix_tokens", 0))


def torchvision_halves(model: nn.Module) -> Halves:
    """Its models have no common cut, but nearly all are their children in order."""
    if isinstance(model, VisionTransformer):

        def tokens(images: Tensor) -> Tensor:
            patches = model._process_input(images)
            first = model.class_token.expand(len(patches), -1, -1)
            return model.encoder(torch.cat([first, patches], 1))  # type: ignore[no-any-return]

        return Halves(model, tokens, lambda features: model.heads(features[:, 0]), prefix=1)
    names, layers = zip(*model.named_children(), strict=True)
    cut = names.index("avgpool") if "avgpool" in names else -1
    body, top = list(layers[:cut]), list(layers[cut:]) if cut > 0 else [nn.AdaptiveAvgPool2d(1), layers[-1]]
    if type(model).__name__ == "DenseNet":
        body.append(nn.ReLU())
    if not any(isinstance(module, nn.Flatten) for layer in top for module in layer.modules()):
        top.insert(1, nn.Flatten())
    return Halves(model, nn.Sequential(*body), nn.Sequential(*top))


class _Grid(nn.Module):
    def __init__(self, halves: Halves) -> None:
        super().__init__()
        self.halves = halves

    def forward(self, images: Tensor) -> Tensor:
        return _channels_last(self.halves.body(images), self.halves).permute(0, 3, 1, 2)


def _channels_last(features: Tensor, halves: Halves) -> Tensor:
    if features.ndim == 3:
        side = int((features.shape[1] - halves.prefix) ** 0.5)
        return torch.unflatten(features[:, halves.prefix :], 1, (side, side))
    return features if halves.layout == "NHWC" else features.permute(0, 2, 3, 1)
