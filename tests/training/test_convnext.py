import pytest
import timm
import torch
from torch import nn

from pleura.training.convnext import without_permutes


@pytest.mark.parametrize(
    ("name", "options", "linear_layers"),
    [
        ("convnext_tiny", {}, 0),
        ("convnext_tiny", {"ls_init_value": None}, 0),
        ("convnext_atto", {}, 0),
        ("convnextv2_tiny", {}, 8),
    ],
)
def test_the_rewritten_blocks_give_the_same(name, options, linear_layers):
    torch.manual_seed(0)
    network = timm.create_model(name, depths=(1,) * 4, dims=(8,) * 4, num_classes=0, **options).eval()
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.3)
    images = torch.randn(2, 3, 64, 64)
    expected = network(images)
    without_permutes(network)
    assert sum(isinstance(layer, nn.Linear) for layer in network.modules()) == linear_layers
    torch.testing.assert_close(network(images), expected, atol=1e-4, rtol=0)
