import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from pleura import PleuraError
from pleura.networks.backbones import create_backbone
from pleura.networks.znet import log_sum_exp_pool
from pleura.recipes import find_recipe
from pleura.training.augmentation import augment
from pleura.training.loop import learning_rate
from pleura.training.losses import many_label_loss, one_label_loss

ZNET = find_recipe("znet")


def test_pooling_follows_its_formula_and_does_not_overflow():
    maps = torch.tensor([0.0, 0.1, 0.2, 0.5]).view(1, 1, 2, 2)
    expected = np.log(np.exp(10 * np.array([0, 0.1, 0.2, 0.5])).mean()) / 10
    assert log_sum_exp_pool(maps, 10).item() == pytest.approx(expected)
    assert log_sum_exp_pool(maps + 1000, 10).item() == pytest.approx(expected + 1000)


def test_the_published_network_pools_channels_and_maps_them_with_the_same_weights():
    network = ZNET.configured({"pretrained": False}, as_published=True).network(14).eval()
    images = torch.rand(2, 1, 224, 224) * 255
    with torch.no_grad():
        logits, maps = network(images)
        activations = network.head.transition(network.trunk((images - network.mean) / network.deviation))
        weights, bias = network.head.prediction.weight.squeeze(), network.head.prediction.bias
        assert activations.shape == (2, 224, 7, 7)
        torch.testing.assert_close(logits, log_sum_exp_pool(activations, 10) @ weights.T + bias)
        torch.testing.assert_close(
            maps, torch.einsum("bdij,cd->bcij", activations, weights) + bias[:, None, None]
        )


def test_the_faster_trunk_equals_timms_on_the_same_weights(tmp_path):
    original = timm.create_model("densenet121").eval()
    save_file(original.state_dict(), tmp_path / "densenet.safetensors")
    trunk = create_backbone(
        "densenet121", size=64, pretrained=True, weights=str(tmp_path / "densenet.safetensors")
    )
    grey = torch.randn(1, 1, 64, 64)
    with torch.no_grad():
        expected = original.forward_features(grey.expand(-1, 3, -1, -1))
        torch.testing.assert_close(trunk.eval()(grey), expected, atol=1e-3, rtol=1e-3)
    assert trunk.shape == (1024, 2, 2)
    assert list(dict(trunk.body.trunk.features.transition1.named_children())) == ["norm", "pool", "conv"]
    with pytest.raises(PleuraError, match="could not be loaded"):
        create_backbone("resnet18", size=64, pretrained=True, weights=str(tmp_path / "densenet.safetensors"))


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_convnext", "test_vit", "test_mambaout", "googlenet"]
)
def test_other_backbones_give_maps(backbone):
    network = ZNET.configured({"backbone": backbone, "pretrained": False, "size": 96}).network(3)
    logits, maps = network(torch.rand(2, 1, 96, 96))
    assert logits.shape == (2, 3)
    assert maps.shape[:2] == (2, 3)
    assert network.trunk.shape[1:] == ((6, 6) if backbone == "test_vit" else (3, 3))


def test_the_weighted_loss_balances_the_batch_and_skips_masked_labels():
    logits = torch.tensor([[2.0, -1.0, 0.5], [0.0, 1.0, 99.0]])
    labels = torch.tensor([[1.0, 0, 0], [0, 0, torch.nan]])
    positives, negatives = np.logaddexp(0, -2), np.logaddexp(0, [-1, 0.5, 0, 1]).sum()
    weighted, plain = (many_label_loss(logits, labels, weighted=on).item() for on in (True, False))
    assert weighted == pytest.approx((5 / 1 * positives + 5 / 4 * negatives) / 5)
    assert plain == pytest.approx((positives + negatives) / 5)
    assert many_label_loss(logits, torch.zeros(2, 3), weighted=True).isfinite()


def test_the_one_label_loss_is_torchs_cross_entropy():
    logits, classes = torch.randn(4, 3), torch.tensor([0, 0, 0, 2])
    for weighted, weights in ((False, None), (True, torch.tensor([1 / 3, 1, 1]))):
        expected = torch.nn.functional.cross_entropy(logits, classes, weights)
        torch.testing.assert_close(one_label_loss(logits, torch.eye(3)[classes], weighted=weighted), expected)


def test_the_published_schedule_and_crop():
    recipe = ZNET.configured({}, as_published=True)
    rates = [learning_rate(recipe, epoch) for epoch in (0, 19.9, 20, 99, 500)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-7, 1e-8], rel=1e-6, abs=0)
    assert (recipe.preprocessing.side, recipe.size, recipe.batch_size, recipe.epochs) == (256, 224, 32, 100)
    torch.manual_seed(0)
    columns = torch.arange(256.0).expand(400, 1, 256, 256)
    assert set(augment(columns, recipe.augmentation, 224)[:, 0, 0, 0].tolist()) == set(
        range(16 - 12, 16 + 13)
    )
    assert augment(columns[:1], "none", 224)[0, 0, 0].tolist() == list(range(16, 240))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": "3"}, "no setting 'epoch'"),
        ({"epochs": "many"}, "epochs=many"),
        ({"lr": "nan"}, "lr=nan"),
        ({"loss": "focal"}, "'weighted', 'plain'"),
        ({"validation": 0.8}, "must be under 1"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(PleuraError, match=message):
        ZNET.configured(settings)
