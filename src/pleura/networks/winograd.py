"""Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016): a 3 x 3 convolution for a quarter of the products.

Nearly all of a VGG's time goes into such layers, and OpenVINO computes them directly.
"""

import copy
from typing import TypeVar

import torch
from timm.models import VGG
from torch import nn
from torch.nn import functional

FEWEST_CHANNELS = 128  # with fewer, moving the tiles costs what the products save
# One side's transforms: of 6 pixels, of 3 weights, and of 6 products back to 4 pixels.
OF_PIXELS = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
OF_WEIGHTS_IN_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
OF_PRODUCTS = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]

Network = TypeVar("Network", bound=nn.Module)


def with_winograd(network: Network) -> Network:
    """For export: a copy whose VGG, if it has one, gives the same for one square image, faster."""
    network = copy.deepcopy(network)
    for layers in (module.features for module in network.modules() if isinstance(module, VGG)):
        for index, layer in enumerate(layers):
            if isinstance(layer, nn.Conv2d) and layer.in_channels >= FEWEST_CHANNELS:
                layers[index] = Winograd(layer)
    return network


class Winograd(nn.Module):
    of_pixels: torch.Tensor
    of_weights: torch.Tensor
    of_products: torch.Tensor

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        # The engine transforms the weights as it loads them, so the file does not grow.
        self.weights = nn.Parameter(convolution.weight.detach().permute(2, 3, 1, 0).flatten(0, 1).flatten(1))
        self.bias = convolution.get_parameter("bias")
        sides = {"of_pixels": OF_PIXELS, "of_weights": OF_WEIGHTS_IN_24THS, "of_products": OF_PRODUCTS}
        for name, rows in sides.items():
            self.register_buffer(name, torch.kron(torch.tensor(rows), torch.tensor(rows)).float())
        self.of_weights /= 24**2

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        _, channels, side, _ = image.shape
        tiles = -(-side // 4)  # along a side
        padded = 4 * tiles + 2
        pixels = functional.pad(image.permute(0, 2, 3, 1), (0, 0, *(1, padded - side - 1) * 2))
        places = torch.arange(padded**2).view(padded, padded).unfold(0, 6, 4).unfold(1, 6, 4)
        patches = functional.embedding(places.reshape(-1, 36).T, pixels.reshape(-1, channels))
        transformed = (self.of_pixels @ patches.flatten(1)).view(36, -1, channels)
        products = transformed @ (self.of_weights @ self.weights).view(36, channels, -1)
        blocks = (self.of_products @ products.flatten(1)).view(4, 4, tiles, tiles, -1)
        whole = blocks.permute(2, 0, 3, 1, 4).reshape(1, 4 * tiles, 4 * tiles, -1)
        result: torch.Tensor = whole[:, :side, :side] + self.bias
        return result.permute(0, 3, 1, 2)
