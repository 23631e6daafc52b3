from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from timm.models import ConvNeXt, DenseNet, ResNet, VisionTransformer
from timm.models.resnet import BasicBlock
from torch import nn
from torch.nn import functional

from pleura import PleuraError
from pleura.engine import Engine
from pleura.engine.cpu import _runtime
from pleura.inference.model_file import ModelFile
from pleura.inference.weights import unpacked
from pleura.networks.classifier import Classifier
from pleura.networks.deepchest import bigru_head
from pleura.networks.placed import PlacedHead
from pleura.networks.reclassing import with_classes
from pleura.networks.stored import StoredNetwork
from pleura.networks.trunk import Trunk
from pleura.networks.winograd import Winograd
from pleura.networks.znet import ZNetHead
from pleura.training.convnext import without_permutes
from pleura.training.export import export, to_int8
from pleura.training.probing import probe

SIZE, CLASSES = 64, 4  # as many classes as the grid has rows
IMAGES = probe(SIZE)


class SideBySide(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunks = nn.ModuleList(
            [
                DenseNet(8, (1, 1), in_chans=1, num_classes=0),
                ResNet(BasicBlock, (1, 1, 1, 1), in_chans=1, channels=(8, 8, 8, 8), num_classes=0),
                ConvNeXt(1, 0, depths=(1, 1, 1, 1), dims=(8, 8, 8, 8), ls_init_value=0.5),
            ]
        )
        without_permutes(self.trunks[2].stages[:2])  # both of the forms that a ConvNeXt is exported in
        self.transformer = VisionTransformer(SIZE, 16, 1, 0, embed_dim=96, depth=1, num_heads=2)

    def forward(self, images):
        grids = [trunk.forward_features(images) for trunk in self.trunks]
        grids = [functional.interpolate(grid, 4, mode="bilinear") for grid in grids]
        return torch.cat(
            [*grids, self.transformer.forward_features(images)[:, 1:].mT.unflatten(2, (4, 4))], 1
        )


def as_if_trained(network):
    """Fresh layers hold zeros and ones, which the exporter drops or merges."""
    for values in network.state_dict().values():
        if values.ndim == 1 and values.is_floating_point():
            values += 0.3 * torch.rand_like(values)
    return network.eval()


@pytest.fixture(scope="module")
def mixed():
    torch.manual_seed(0)
    trunk = Trunk(SideBySide(), 1, SIZE, convolutional=False)
    head = ZNetHead(trunk.shape[0], CLASSES, depth=16, sharpness=2, pool_maps=True)
    return export(as_if_trained(Classifier(trunk, head)), (1, 1, SIZE, SIZE), head.outputs, halve=True)


@pytest.fixture(scope="module")
def occluding():
    torch.manual_seed(0)
    trunk = Trunk(nn.Sequential(nn.Conv2d(3, 32, 32, 32), nn.Conv2d(32, 32, 3, padding=1)), 3, SIZE)
    trunk.body[1] = Winograd(trunk.body[1])
    network = Classifier(trunk, bigru_head(trunk.shape, CLASSES, 0), "green-fire-blue")
    return export(as_if_trained(network), (1, 1, SIZE, SIZE), network.head.outputs, halve=True)


def outputs(graph, images=IMAGES):
    engine = Engine(graph if isinstance(graph, bytes) else graph.SerializeToString())
    each = [engine(image[None].numpy())[:2] for image in images]
    return [np.concatenate(one) for one in zip(*each, strict=True)]


@pytest.mark.parametrize("kind", ["mixed", "occluding", "format-1", "chest-xray"])
def test_a_stored_graph_gives_its_own_logits_and_maps_in_torch(kind, request):
    if kind in ("mixed", "occluding"):
        graph, images = request.getfixturevalue(kind), IMAGES
    else:
        file = ModelFile.open(
            Path(__file__).parents[1] / "inference/format-1.pleura" if "1" in kind else kind
        )
        graph, images = file.network, probe(file.preprocessing.size)
    network, (logits, maps) = StoredNetwork(unpacked(graph)).train(), outputs(graph, images)
    assert np.ptp(logits, axis=0).max() > 1e-3
    with torch.no_grad():
        assert network.logits(images.float()).numpy() == pytest.approx(logits, abs=1e-4)
        assert network(images)[1].numpy() == pytest.approx(maps, abs=1e-3)


def test_every_trunk_learns_and_the_graph_gets_the_new_weights(mixed):
    network = StoredNetwork(unpacked(mixed))
    kernels = {name for name, values in network._constants().items() if values.squeeze().ndim > 1}
    assert kernels <= {*network.body.names, *network.head.names}
    assert not any("running" in name for name in network.body.names)
    with torch.autocast("cpu"):
        network.logits(IMAGES.float()).square().sum().backward()
    assert all(weight.grad.abs().max() > 0 for weight in network.parameters())
    torch.optim.Adam(network.parameters(), 1e-4).step()

    learned = network.logits(IMAGES.float()).detach().numpy()
    assert np.abs(learned).sum() < np.abs(outputs(mixed)[0]).sum() - 0.01
    assert outputs(export(network, (), (), halve=False))[0] == pytest.approx(learned, abs=1e-4)


def test_winograds_method_stays_exact_under_autocast(occluding):
    network = StoredNetwork(unpacked(occluding))
    with torch.autocast("cpu"):
        logits = network.logits(IMAGES.float())
    assert logits.detach().numpy() == pytest.approx(outputs(occluding)[0], abs=1e-3)


def test_at_no_pace_only_the_class_layer_learns(mixed):
    learning = [one.shape for one in StoredNetwork(unpacked(mixed), 0).parameters() if one.requires_grad]
    assert learning == [(CLASSES, 16, 1, 1), (CLASSES,)]


@pytest.mark.parametrize("kind", ["mixed", "occluding"])
@pytest.mark.parametrize("rows", [[2], [3, None, 0, 1], [None, 1, None, None, 2]])
def test_shared_classes_keep_their_logits_and_maps(kind, rows, request):
    graph = request.getfixturevalue(kind)
    changed = with_classes(unpacked(graph), rows, IMAGES[:1])
    onnx.checker.check_model(changed, full_check=True)
    for old, new in zip(outputs(graph), outputs(changed), strict=True):
        assert new.shape[1] == len(rows)
        for at, row in enumerate(rows):
            assert new[:, at] == pytest.approx(new[::-1, at] if row is None else old[:, row], abs=1e-4)
    grown = with_classes(changed, [None, len(rows) - 1], IMAGES[:1])  # as a second fine-tuning would
    assert outputs(grown)[0][:, 1] == pytest.approx(outputs(graph)[0][:, rows[-1]], abs=1e-4)


@pytest.mark.parametrize("classes", [1, 40])  # the exporter folds the few gains, and not the many
def test_autos_head_takes_other_classes_and_learns_on(classes):
    torch.manual_seed(0)
    head = PlacedHead(8, classes, depth=0, sharpness=1)
    nn.init.normal_(head.places, std=0.03)
    network = as_if_trained(Classifier(Trunk(nn.Conv2d(1, 8, 4, 4), 1, SIZE), head))
    graph = export(network, (1, 1, SIZE, SIZE), head.outputs, halve=True)
    changed = with_classes(unpacked(graph), [None, classes - 1, None], IMAGES[:1])
    changed = with_classes(changed, [1, None, 0], IMAGES[:1])
    onnx.checker.check_model(changed, full_check=True)
    for old, new in zip(outputs(graph), outputs(changed), strict=True):
        assert new.shape[1] == 3
        assert new[:, 0] == pytest.approx(old[:, -1], abs=1e-4)
    stored = StoredNetwork(changed)
    logits = stored.logits(IMAGES.float())
    assert logits.detach().numpy() == pytest.approx(outputs(changed)[0], abs=1e-4)
    logits.sum().backward()
    assert all(weight.grad.abs().max() > 0 for weight in stored.parameters())


def test_an_unknown_operator_is_named(mixed):
    model = unpacked(mixed)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Celu"
    with pytest.raises(PleuraError, match="Celu"):
        StoredNetwork(model)


def test_int8_kernels_are_half_the_size_and_compile_to_floats(mixed):
    network = StoredNetwork(unpacked(mixed))
    packed = export(network, (), (), halve=True, quarter=True)
    assert len(packed) < 0.7 * len(mixed)
    assert outputs(packed)[0] == pytest.approx(outputs(mixed)[0], abs=0.01)
    assert outputs(packed)[0] == pytest.approx(outputs(unpacked(packed))[0], abs=1e-5)
    core, _ = _runtime()
    compiled = core.compile_model(core.read_model(packed), "CPU").get_runtime_model()
    assert "i8" not in {one.get_output_element_type(0).get_type_name() for one in compiled.get_ops()}


def test_int8_errors_are_under_a_step_and_cancel_within_a_group():
    kernel = torch.randn(6, 64, 2, 2, generator=torch.Generator().manual_seed(0))
    kernel[0], kernel[1, :32] = 0, 1000 * kernel[1, :32]
    steps, scales = to_int8(kernel)
    errors = steps - kernel.view(steps.shape) / scales
    assert steps.shape == (6, 2, 128)
    assert errors.abs().max() <= 1.001
    assert errors.sum(2).abs().max() <= 0.501
