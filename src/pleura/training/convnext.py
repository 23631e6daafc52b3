"""ConvNeXt for export. Its blocks permute every map twice, which takes a sixth of OpenVINO's time."""

import torch
from timm.layers import LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from torch import nn


def without_permutes(network: nn.Module) -> None:
    """Rewrite its ConvNeXt blocks, if it has any, to give the same faster."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, LayerNorm2d):
                setattr(parent, name, _ChannelNorm(layer.eps, layer.weight, layer.bias))
            elif isinstance(layer, ConvNeXtBlock) and _is_plain(layer):
                _as_convolutions(layer)


def _is_plain(block: ConvNeXtBlock) -> bool:
    return not block.use_conv_mlp and isinstance(block.mlp, Mlp) and isinstance(block.norm, nn.LayerNorm)


@torch.no_grad()
def _as_convolutions(block: ConvNeXtBlock) -> None:
    """The norm's weights go into the first layer, and the block's scale into the second."""
    norm, first, second = block.norm, block.mlp.fc1, block.mlp.fc2
    bias = second.get_parameter("bias")
    scale = torch.ones_like(bias) if block.gamma is None else block.gamma
    block.mlp.fc1 = _pointwise(first.weight * norm.weight, first(norm.bias))
    block.mlp.fc2 = _pointwise(second.weight * scale[:, None], bias * scale)
    block.norm, block.gamma, block.use_conv_mlp = _ChannelNorm(norm.eps), None, True


def _pointwise(weight: torch.Tensor, bias: torch.Tensor) -> nn.Conv2d:
    layer = nn.Conv2d(weight.shape[1], weight.shape[0], 1, device="meta")
    layer.weight, layer.bias = nn.Parameter(weight[..., None, None]), nn.Parameter(bias)
    return layer


class _ChannelNorm(nn.Module):
    def __init__(
        self, eps: float, weight: nn.Parameter | None = None, bias: nn.Parameter | None = None
    ) -> None:
        super().__init__()
        self.eps, self.weight, self.bias = eps, weight, bias

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        centred = maps - maps.mean(1, keepdim=True)
        normed = centred * torch.rsqrt((centred * centred).mean(1, keepdim=True) + self.eps)
        if self.weight is None or self.bias is None:
            return normed
        return normed * self.weight[:, None, None] + self.bias[:, None, None]
